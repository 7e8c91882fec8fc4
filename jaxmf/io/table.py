"""A table of numbers as a spreadsheet, NumPy, pandas, R or MATLAB writes it."""

import contextlib
import csv
import re
from os import PathLike

import numpy as np

from jaxmf.errors import InputError
from jaxmf.io.text import read_text

_STARTS_A_NUMBER = re.compile(
    r"\(?[-+−]?(\d|[.,]\d|(nan|n/?a|null|none|inf|infinity)$|#\S*[!?]|#N/A)", re.IGNORECASE
)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")
_NOT_THOUSANDS = re.compile(r",(\d{1,2}|\d{4,})(?!\d)|(?<!\d)0,")


def read_table(path: str | PathLike[str]) -> np.ndarray:
    """The numbers of a text table, as a matrix.

    Cells are separated by commas, semicolons, tabs or spaces. Titles, a header, comments, empty rows and
    empty columns at the sides are skipped, and so is a first column of row names under an empty heading.
    """
    numbered = enumerate(read_text(path).replace("−", "-").split("\n"), 1)
    lines = [
        (number, line)
        for number, line in numbered
        if line.strip(' \t,;"')[:1] not in ("", "#", "%") or _SPREADSHEET_ERROR.match(line)
    ]
    if not lines:
        raise InputError("holds no numbers", path)
    separator = next((mark for mark in ";\t|," if mark in lines[-1][1]), None)
    start, skip, heading = _find_body(lines, separator)
    lines = lines[start:]
    if not lines:
        raise InputError("holds no row that starts with a number", path)

    if separator == "," and len(heading) < 2 and _may_be_one_column(lines):
        cause = (
            f"{lines[-1][1].strip()!r} may be two numbers or one with a decimal comma; write a decimal point"
        )
        raise InputError(cause, path, lines[-1][0])
    # NumPy's reader is the fastest on a plain table; whatever it refuses is read, or explained, below.
    with contextlib.suppress(ValueError):
        plain = np.loadtxt([line for _, line in lines], delimiter=separator, comments=None, ndmin=2)
        if np.isfinite(plain).all():
            return plain[:, skip:]
    rows = [_cells(line, separator)[skip:] for _, line in lines]
    quoted = separator != "," or '"' in lines[-1][1]
    if quoted and "," in (text := "\n".join(map("\0".join, rows))):
        if "." in text or not _NOT_THOUSANDS.search(text):
            number, cell = next(
                (n, c) for (n, _), row in zip(lines, rows, strict=True) for c in row if "," in c
            )
            raise InputError(
                f"the comma in {cell!r} may mark decimals or thousands; write neither", path, number
            )
        rows = [row.split("\0") for row in text.replace(",", ".").split("\n")]

    table = []
    for (number, _), row in zip(lines, rows, strict=True):
        if len(row) != len(rows[0]):
            raise InputError(f"{len(row)} cells, but line {lines[0][0]} has {len(rows[0])}", path, number)
        table.append(_numbers(row, path, number))
    return np.array(table)


def _cells(line: str, separator: str | None) -> list[str]:
    """A line's cells, without the empty ones at its end."""
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
    else:
        cells = line.split(separator)
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _find_body(lines: list[tuple[int, str]], separator: str | None) -> tuple[int, int, list[str]]:
    """The index of the first row of numbers, how many cells to skip in each, and the header's cells."""
    last = _cells(lines[-1][1], separator)
    skip = margin = next((k for k, cell in enumerate(last) if cell.strip()), 0)
    heading: list[str] = []
    for start, (_, line) in enumerate(lines):
        cells = [cell.strip() for cell in _cells(line, separator)]
        # pandas names columns 0, 1, 2, …, which only the decimals below tell from data.
        counted = len(cells) > 2 and cells == list(map(str, range(len(cells)))) and "." in lines[-1][1]
        if not heading[1:] and len(cells) == len(last) > margin + 1 and not cells[margin]:
            numbers = [cell for cell in cells if _is_number(cell)]
            is_header = not numbers or numbers == list(map(str, range(len(numbers))))
            if is_header and _are_row_names(
                [_cells(row, separator)[margin:][:1] for _, row in lines[start + 1 :]]
            ):
                return start + 1, margin + 1, cells
            return start, skip, heading
        # A row with a typo in its first cell is still data, and must be reported instead of skipped.
        numeric = [_is_number(cell) for cell in cells[skip:]]
        if not counted and (
            any(numeric[:1]) or (len(cells) == len(last) and 2 * sum(numeric) >= len(numeric))
        ):
            return start, skip, heading
        heading = cells
    return len(lines), skip, heading


def _is_number(cell: str) -> bool:
    return bool(_STARTS_A_NUMBER.match(cell)) and not re.search(r"\d\s+[^\W\d]{2}", cell)


def _are_row_names(column: list[list[str]]) -> bool:
    """Whether a column holds distinct words or whole numbers, as names do."""
    names = [cell.strip() for cells in column for cell in cells]
    return len(set(names)) == len(column) and all(name.isdigit() or not _is_number(name) for name in names)


def _may_be_one_column(lines: list[tuple[int, str]]) -> bool:
    return all(_DECIMAL_COMMA.fullmatch(line.strip()) for _, line in lines)


def _numbers(row: list[str], path: str | PathLike[str], line: int) -> np.ndarray:
    try:
        values: np.ndarray = np.array(list(map(float, row)))
    except ValueError:
        values = np.array([_complex(cell) for cell in row])
    if not (finite := np.isfinite(values)).all():
        column = int(finite.argmin())
        raise InputError(f"cell {column + 1} is {row[column].strip()!r}, not a finite number", path, line)
    return values


def _complex(cell: str) -> complex:
    try:
        # Without an imaginary part, brackets are an accountant's minus sign, which `complex` would drop.
        return complex(cell.strip().replace("i", "j")) if {"i", "j"} & set(cell) else float(cell)
    except ValueError:
        return complex("nan")
