"""A table of numbers as a spreadsheet, NumPy, pandas, R or MATLAB writes it."""

import contextlib
import itertools
import re

import numpy as np

from jaxmf.io.sheet import MISSING, NUMBER, Layout, Sheet, whole_numbers
from jaxmf.io.text import FilePath, read_text

_STARTS_A_NUMBER = re.compile(r"\(?[-+−]?[.,]?\d(?!.*(\s[^\W\d]{2}|[^\W\dij]{2}))|(true|false)$", re.I)
_INDEX_NAME = re.compile(r"(.*[ _.])?id|index|idx|row|sample|name|unnamed: \d+|\.\.\.1|", re.I)
_TOTALS = re.compile(r'[\W_]*((grand )?total|sum)"?[,;|\s]', re.I)
_REMARKS = re.compile(r"(remark|note|comment)s?", re.I)
# Fewer whole numbers than this may be in order by chance.
LEAST_LABELS = 5


def read_table(path: FilePath, layout: Layout, rows: int | None = None) -> np.ndarray:
    """The numbers of a text table, as a matrix. The expected number of `rows` settles a doubtful header."""
    sheet = Sheet(read_text(path), path, layout)
    if sheet.separator == "," and not layout.separator and _may_be_one_column(sheet):
        sheet.separator = ";"
    top = sheet.top()
    start = _first_row(sheet, top, rows)
    if start == len(top):
        raise sheet.error("holds no row of numbers", start)
    body = top[start:]
    width = max(map(len, body))
    heading = next((row for row in reversed(top[:start]) if len(row) >= max(width - 1, 1)), [])
    first = sheet.margin + _index_columns(sheet, heading, body, start)

    end = max(sheet.margin + max(width, len(heading) * (width > 1)), first + 1)
    if first > sheet.margin and _TOTALS.match(sheet.lines[-1]):
        raise sheet.error("this row of totals is no measurement; remove it", len(sheet.lines))
    # NumPy's reader is the fastest on a plain table; whatever it refuses is read, or explained, below.
    with contextlib.suppress(ValueError):
        delimiter, names = sheet.separator.strip(" ") or None, dict.fromkeys(range(first), len)
        plain = np.loadtxt(sheet.lines[start:], float, None, delimiter, names, ndmin=2, quotechar='"')
        if layout.decimal != "," and plain.shape[1] == end and np.isfinite(plain).all():
            return plain[:, first:]
    cells = sheet.cells(start)
    cells = np.pad(cells, ((0, 0), (0, max(end - cells.shape[1], 0))), constant_values="")
    end += sum(
        1 for _ in itertools.dropwhile(lambda column: not "".join(column).strip(), cells.T[: end - 1 : -1])
    )
    remarks = len(heading) > 1 and end - first > 1 and bool(_REMARKS.fullmatch(heading[-1]))
    return sheet.floats(cells[:, first : end - remarks], start, first)


def _is_number(cell: str) -> bool:
    """Whether a cell is meant as a number: a faulty one must be reported, and not skipped as a heading."""
    return bool(_STARTS_A_NUMBER.match(cell) or MISSING.fullmatch(cell))


def _may_be_one_column(sheet: Sheet) -> bool:
    """Whether lines such as `0,5` hold one number each. Only a header or the user can tell."""
    heading = list(itertools.takewhile(lambda line: not _is_number(line.strip(' ",')), sheet.lines))
    body = sheet.lines[len(heading) :]
    if any("," in line for line in heading[-1:]) or not all(NUMBER.fullmatch(line.strip()) for line in body):
        return False
    if body and sheet.layout.decimal is None:
        cause = "may be two numbers or one with a decimal comma; give --decimal . or ,"
        raise sheet.error(f"{body[-1].strip()[:30]!r} {cause}", len(sheet.lines))
    return sheet.layout.decimal == ","


def _first_row(sheet: Sheet, top: list[list[str]], rows: int | None) -> int:
    """The number of rows above the numbers: titles, a header, units."""
    width, header = len(top[-1]), sheet.layout.header

    def is_data(row: list[str]) -> bool:
        numeric = [_is_number(cell) for cell in row]
        if len(row) < width or width == 1:
            return all(numeric[k] or not cell for k, cell in enumerate(row))
        return 2 * sum(numeric) >= sum(map(bool, row)) > 0

    start = next((place for place, row in enumerate(top) if is_data(row)), len(top))
    if width == 1 and start > 1 and re.search(r"\s-?[\d.]+$", " ".join(top[start - 1])):
        # Below the heading, "about 1.5" is a faulty first value.
        return start - 1
    if start >= len(top) - 1 or (start and len(top[start - 1]) >= width and width > 1) or header is False:
        return start
    # The first row of numbers may name the columns: 0, 1, 2, … from pandas, or years, or wavelengths.
    row, below = top[start], top[start + 1 :]
    cornered = len(row) > 1 and not _is_number(row[0])
    labels = whole_numbers(row[cornered:])
    if header or labels is None:
        return start + bool(header and not start)
    counted = np.array_equal(labels, np.arange(len(labels)))
    pointed = all("." in cell or "e" in cell for other in below for cell in other[cornered:100])
    if rows is not None and len(sheet.lines) - start - rows in (0, 1):
        return len(sheet.lines) - rows
    ordered = (np.diff(labels) > 0).all()
    if (cornered and ordered and _INDEX_NAME.fullmatch(row[0])) or (counted and pointed and len(labels) > 2):
        return start + 1
    if (counted and (pointed or len(labels) > 2)) or (ordered and len(labels) >= LEAST_LABELS):
        raise sheet.error("is this row data, or the columns' names? Give --header or --no-header", start)
    return start


def _index_columns(sheet: Sheet, heading: list[str], body: list[list[str]], start: int) -> int:
    """How many of the first columns name the rows."""
    width = max(map(len, body))
    if sheet.layout.index is not None or width == 1:
        return int(bool(sheet.layout.index))
    column = [row[0] for row in body]
    labels = whole_numbers(column)
    if all(column) and not any(map(NUMBER.fullmatch, column)) and not all(map(_is_number, column)):
        named = True
    else:
        # R writes no heading above the rows' names.
        short = len(heading) == width - 1 and labels is not None and sheet.lines[start].startswith('"')
        whole = len(heading) == width and all(map(str.isdecimal, column))
        named = short or (
            whole and (not heading[0] or labels is not None) and bool(_INDEX_NAME.fullmatch(heading[0]))
        )
    if named:
        # A table that pandas saved twice has its first index as a column.
        return 1 + (len(heading) == width > 2 and heading[1].startswith("Unnamed: "))
    doubtful = len(heading) == width and not heading[0]
    if labels is not None and len(labels) > 2:
        in_order = (np.diff(labels) > 0).all() or np.ptp(labels) < len(labels)
        doubtful |= np.array_equal(labels, np.arange(len(labels))) or len(heading) == width - 1 > 1
        doubtful |= len(labels) >= LEAST_LABELS and bool(in_order)
    if doubtful:
        raise sheet.error("is the first column data, or the rows' names? Give --index or --no-index", start)
    return 0
