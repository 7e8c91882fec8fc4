"""A table of numbers as a spreadsheet, NumPy, pandas, R or MATLAB writes it."""

import contextlib
import itertools
import re

import numpy as np

from jaxmf.io.sheet import MISSING, NUMBER, Layout, Sheet, whole_numbers
from jaxmf.io.text import FilePath, read_text

_STARTS_A_NUMBER = re.compile(r"\(?[-+−$€£]?[.,]?\d(?!.*(\s[^\W\d]{2}|[^\W\dij]{2}))|(true|false)$", re.I)
_INDEX_NAME = re.compile(r"(.*[ _.])?id|index|idx|row|sample|name|unnamed: \d+|level_\d|\.\.\.1|", re.I)
_TOTALS = re.compile(r'[\W_]*((grand )?total|sum)"?[,;|\s]', re.I)
_REMARKS = re.compile(r"(remark|note|comment)s?", re.I)
# Fewer whole numbers than this, or twice as many others, may be in order by chance.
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
    if header or not all(map(NUMBER.fullmatch, row[cornered:])):
        return start + bool(header and not start)
    labels = np.array([cell.replace(",", ".") for cell in row[cornered:]], float).clip(-1e300, 1e300)
    if rows is not None and len(sheet.lines) - start - rows in (0, 1) and row[-1] == str(len(labels) - 1):
        return len(sheet.lines) - rows
    counted = row[cornered:] == list(map(str, range(len(labels))))
    pointed = all("." in cell or "e" in cell for other in below for cell in other[cornered:100])
    ordered = bool((labels[1:] > labels[:-1]).all())
    whole, many = whole_numbers(row[cornered:]) is not None, len(labels) >= LEAST_LABELS
    if cornered and ordered and (whole or many) and _INDEX_NAME.fullmatch(row[0]):
        return start + 1
    if counted and pointed and len(labels) > 2:
        return start + 1
    regular = whole or len(labels) >= 2 * LEAST_LABELS or np.allclose(np.diff(labels, 2), 0)
    if (counted and (pointed or len(labels) > 2)) or (ordered and many and regular):
        raise sheet.error("is this row data, or the columns' names? Give --header or --no-header", start)
    return start


def _index_columns(sheet: Sheet, heading: list[str], body: list[list[str]], start: int) -> int:
    """How many of the first columns name the rows."""
    width = max(map(len, body))
    if sheet.layout.index is not None or width == 1:
        return int(bool(sheet.layout.index))
    column = [row[0] for row in body]
    labels, words = whole_numbers(column), all(column) and not any(map(NUMBER.fullmatch, column))
    headed = (
        [bool(_INDEX_NAME.fullmatch(name)) for name in heading[: width - 1]]
        if len(heading) == width
        else [False]
    )
    # pandas writes a column for each level of an index, and one more each time that it is saved again.
    levels = 0
    while headed[levels : levels + 1] == [True] and all(
        "".join(row[levels : levels + 1]).isdecimal() for row in body
    ):
        levels += 1
    # R writes no heading above the rows' names.
    short = len(heading) == width - 1 and labels is not None
    distinct = words and len(set(column)) == len(column) and (headed[0] or not all(map(_is_number, column)))
    if levels or distinct or (short and sheet.lines[start].startswith('"')):
        return max(levels, 1)
    doubtful = headed[0] or (
        words and not all(re.search(r"\d[ij]\)?$|^(true|false)$", cell, re.I) for cell in column)
    )
    if labels is not None and len(labels) > 2:
        in_order = (np.diff(labels) > 0).all() or np.ptp(labels) < len(labels)
        alone = all("." in cell for row in body for cell in row[1:100])
        doubtful |= np.array_equal(labels, np.arange(len(labels))) or (short and width > 2)
        doubtful |= len(labels) >= LEAST_LABELS and bool(in_order or alone)
    if doubtful:
        raise sheet.error("is the first column data, or the rows' names? Give --index or --no-index", start)
    return 0
