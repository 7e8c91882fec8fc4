"""Edge lists and adjacency matrices, as people, spreadsheets, pandas, R and networkx write them."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from jaxmf.errors import InputError
from jaxmf.graphs.network import Network, NetworkFile
from jaxmf.io.sheet import MISSING, NUMBER, SAMPLE, Layout, Sheet, whole_numbers
from jaxmf.io.text import TOP_ROWS, FilePath, line_of

# A comment after an edge, and the attributes that networkx writes there.
_TRAILER = re.compile(r"[ \t]#[ \t].*|[ \t]\{.*\}[ \t]*$", re.M)
_DATA, _HASHTAG = re.compile(r"^[ \t]*[^#%\s]", re.M), re.compile(r"^[ \t]*#[^\s#]", re.M)
_ARROW = re.compile(r"[ \t]*(<?[-=]{1,2}>|[→↔])[ \t]*|[ \t]+(--?|[–—])[ \t]+(?=[^\n])")
# The headings of an edge's ends.
_ENDS = [
    re.compile(rf"(.*[ _.])?({words})([ _.]?(node|id|name))*|[^\W\d]{{2,}}[ _.]?{number}", re.I)
    for words, number in [
        ("source|src|from|start|origin", r"(1|(?<=[ _.])a|(?<=node)a|(?-i:(?<=[a-z])A))"),
        ("target|dst|dest|destination|to|end", r"(2|(?<=[ _.])b|(?<=node)b|(?-i:(?<=[a-z])B))"),
    ]
]
# 12.0, 1.2e+01 and 1,200: whole numbers as pandas, NumPy, R and spreadsheets also write them.
_WHOLE = re.compile(r"-?\d{1,18}\.0*|-?\d(\.\d{1,20})?[eE]\+[01]?\d|[1-9]\d{0,2}([, ]\d{3}){1,5}")
_NO_MATRIX = (
    "a matrix must be a square of numbers, with the same names at its top and left; for a list of edges, "
    "give the nodes' columns by name or number, as in --columns 1 2"
)


def read_edge_list(
    text: str, path: FilePath, layout: Layout, columns: Sequence[str] | None, weight: str | None
) -> NetworkFile:
    """The network in a table. The arguments are those of `read_network`."""
    if any(mark in text for mark in "#{"):
        if (first := _DATA.search(text)) and (doubtful := _HASHTAG.search(text, first.start())):
            cause = "is this a comment or a name? Put a space after the #, or quote the name"
            raise InputError(cause, path, line_of(doubtful))
        text = _TRAILER.sub("", text)
    sample = [line for line in text[-20_000:].split("\n") if line.strip()]
    arrows = [arrow[0] for line in sample if (arrow := _ARROW.search(line))]
    if (
        2 * len(arrows) > len(sample)
        and not layout.separator
        and not re.search(r",.*\n.*,.*\n?$", text[-999:])
    ):
        text = re.sub(r";[ \t]*$|[ \t]+(?=[-+]?[\d.]+[ \t]*$)", "\t", _ARROW.sub("\t", text), flags=re.M)
        text, layout = re.sub(r"\t[ \t]+", "\t", text), layout._replace(separator="\t")
    sheet = Sheet(text, path, layout)
    top = sheet.top()
    cells = sheet.cells()[:, sheet.margin :]
    if not columns and (matrix := _adjacency(sheet, top, cells)):
        return matrix if weight else matrix._replace(weights=None)

    for place, row in enumerate(top[: 3 * (not columns)]):
        words = {cell.lower() for cell in row if not NUMBER.fullmatch(cell)}
        for side in (0, -1):
            named = [other for other in top[place + 1 :] if other[side].lower() in words]
            if len({other[side] for other in named if sum(bool(NUMBER.fullmatch(c)) for c in other) > 1}) > 2:
                raise sheet.error(_NO_MATRIX, place)
    start, heading, ends = _header(sheet, top, cells, columns)
    start = max(start, text.startswith("%%MatrixMarket"))
    if start >= len(cells) or cells.shape[1] <= max(ends or [1]):
        raise sheet.error("no edges; expected a GML file, or two nodes on each line", start)
    shift = _index_columns(sheet, heading, top[start:], start)
    if not ends:
        ends = _unnamed_ends(sheet, cells[start:], start, shift or int(bool(heading) and not heading[0]))
    elif shift and len(heading) < max(map(len, top[start:])) and not all(map(str.isdecimal, columns or "a")):
        ends, heading = [end + 1 for end in ends], ["", *heading]
    if (
        heading
        and not heading[-1].isdecimal()
        and (again := (cells[start:, ends] == cells[start - 1, ends]).all(1)).any()
    ):
        raise sheet.error("the header is repeated here; remove this line", start + again.argmax())
    names, edges = _numbered(sheet, cells[start:, ends], start)
    if not heading and layout.header is None and _is_a_header(sheet, names, edges, start):
        start, heading, names, edges = start + 1, top[start], names[2:], edges[1:] - 2

    notes = [f"the edges are read from line {sheet.numbers[start]} on"] if start else []
    weights = None
    if weight:
        column = _column(sheet, weight, heading, cells.shape[1], start)
        weights = sheet.floats(cells[start:, column : column + 1], start, column).real.ravel()
    elif len(top[-1]) > 2:
        notes.append("columns other than the two nodes are ignored")
    directed = 2 * sum(">" in a or "→" in a for a in arrows if "<" not in a) > len(sample)
    return NetworkFile(Network(names, edges), notes + _look_alikes(names), weights, directed)


def _adjacency(sheet: Sheet, top: list[list[str]], cells: np.ndarray) -> NetworkFile | None:
    """The network, if the table is a square of numbers, with or without the nodes' names at its sides."""
    width = max(map(len, top))
    start = next(place for place, row in enumerate(top) if len(row) > 1 or place == len(top) - 1)
    row, below = top[start], len(cells) - start - 1
    if width < 3 or below > width or below < width - 2:
        return None
    column = [cell.strip() for cell in cells[start:, 0]]
    alike = "\n".join(row[-below:]).lower() == "\n".join(column[1:]).lower()
    if alike and len(set(column[1:])) == below and (row[0] != "0" or below > 3):
        names, start = column[1:], start + 1
    elif below == width or below == width - 2:
        names, start = (row, start + 1) if below == width else (column, start)
    else:
        names = list(map(str, range(width)))
    n = len(names)
    block = cells[start:, width - n : width]
    if len(set(names)) != len(block) or not all(
        NUMBER.fullmatch(c.strip() or "0") for c in block[:9].ravel()
    ):
        return None
    matrix = sheet.floats(np.where(block == "", "0", block), start, width - n)
    # A short list of weighted edges is square too.
    if n < 5 and (
        (matrix.diagonal().any() and not np.isin(matrix, (0, 1)).all()) or n < 3 or (block == "").any()
    ):
        return None
    directed = bool((matrix != matrix.T).any() and np.triu(matrix, 1).any() and np.tril(matrix, -1).any())
    edges = np.argwhere(np.triu(matrix) if (matrix == matrix.T).all() else matrix)
    return NetworkFile(Network(names, edges), ["read as an adjacency matrix"], matrix[*edges.T], directed)


def _header(
    sheet: Sheet, top: list[list[str]], cells: np.ndarray, columns: Sequence[str] | None
) -> tuple[int, list[str], list[int]]:
    """The first row of edges, the columns' names, and the columns of an edge's ends if they are known."""
    header, by_name = sheet.layout.header, columns and not all(map(str.isdecimal, columns))
    patterns = [re.compile(re.escape(name), re.I) for name in columns] if columns and by_name else _ENDS
    start, heading, ends = 0, [], []
    for place, row in enumerate(top[: TOP_ROWS * (header is not False)]):
        found = [next((k for k, cell in enumerate(row) if end.fullmatch(cell)), -1) for end in patterns]
        # Nodes may be called node1 and node2, but then others are called alike.
        others = (cell for other in top[place + 1 :] if other != row for cell in other)
        if min(found) >= 0 and found[0] != found[1] and not _shapes(row[k] for k in found) <= _shapes(others):
            start, heading, ends = place + 1, row, found
            break
    else:
        if by_name:
            raise sheet.error(f"no header names the columns {' and '.join(columns or ())}", 0)
        while start < min(TOP_ROWS, len(top) - 1) and _is_no_edge(
            top[start], top[start + 1 :], len(cells) - start
        ):
            start, heading = start + 1, top[start] if len(top[start]) > 1 else heading
        if header and not heading:
            start, heading = start + 1, top[start]
    # A row of units has no word in the nodes' columns.
    if heading and start < len(top) - 1 and not re.search(r"\w", "".join(top[start][:2])):
        start += 1
    if columns and not by_name:
        ends = [_column(sheet, name, heading, cells.shape[1], start) for name in columns]
    return start, heading, ends


def _is_no_edge(row: list[str], below: list[list[str]], rows: int) -> bool:
    """Whether a row is a title, text above columns of numbers, or Gset's counts of nodes and edges."""
    last = below[-max(1, len(below) - TOP_ROWS) :]
    numeric = [all(len(other) > k and NUMBER.fullmatch(other[k]) for other in last) for k in range(3)]
    if len(row) == 1 or not row[0]:
        return len(row) > 2 or not NUMBER.fullmatch(row[-1])
    if row[0].isdecimal() and row[1:] == [str(rows - 1)] and numeric[2]:
        return True
    if any(NUMBER.fullmatch(end) or any(end in other[:2] for other in below) for end in row[:2]):
        return False
    shorter = all(len(other) > len(row) for other in below)
    return not (len(row) > 2 and NUMBER.fullmatch(row[2])) and (all(numeric[:2]) or numeric[2] or shorter)


def _index_columns(sheet: Sheet, heading: list[str], body: list[list[str]], start: int) -> int:
    """1 if the user says that the first column names the rows, or if it has no heading, as from R."""
    if sheet.layout.index is not None:
        return int(sheet.layout.index)
    if len(heading) < 2 or any(len(row) != len(heading) + 1 for row in body):
        return 0
    labels = whole_numbers(column := [row[0] for row in body])
    counted = labels is not None and (np.diff(labels) > 0).all() and any(map(_ENDS[0].fullmatch, heading))
    quoted = all(line.startswith('"') for line in sheet.lines[start - 1 : start + 1])
    return int(counted or (quoted and len(set(column)) == len(column)))


def _unnamed_ends(sheet: Sheet, cells: np.ndarray, start: int, first: int) -> list[int]:
    """The two columns from `first`, unless the rows differ in length or other columns may be meant."""
    filled = cells != ""
    widths = filled.shape[1] - filled[:, ::-1].argmax(1)
    usual = max(int(np.bincount(widths).argmax()), first + 2)
    if usual > cells.shape[1]:
        raise sheet.error("expected two nodes", start)
    for row in np.flatnonzero((widths != usual) & (widths > 1)):
        weighted = {widths[row], usual} == {2, 3} and (
            widths[row] == 2 or NUMBER.fullmatch(cells[row, 2].strip())
        )
        if not weighted and not (start and usual > 2):
            cause = f"{widths[row]} columns, where most lines have {usual}; put names with spaces in quotes"
            raise sheet.error(cause, start + row)
    if usual > 2 and not first and sheet.layout.index is None:
        a, b, c = ([cell.strip() for cell in cells[: 50 * SAMPLE, k]] for k in range(3))
        labels, others = whole_numbers(a), {*b, *c}
        fractions = any(NUMBER.fullmatch(cell) and not re.fullmatch(r"\d+(\.0*)?", cell) for cell in c)
        if labels is not None and (np.diff(labels) > 0).all() and len({*a} - others) > 1 and not fractions:
            raise sheet.error(
                "is the first column a node, or the rows' names? Give --index or --no-index", start
            )
        linked = not {*a} & {*b} and any(not NUMBER.fullmatch(cell) for cell in {*c} & {*a, *b})
        matrix = (usual > 4 or len({*a, *b}) < 3 < len(a)) and all(map(NUMBER.fullmatch, cells[-1, 1:usual]))
        if linked or matrix:
            raise sheet.error(_NO_MATRIX, start)
    return [first, first + 1]


def _column(sheet: Sheet, name: str, heading: list[str], width: int, start: int) -> int:
    """The place of a column that is given by its heading, in any letter case, or by its number from 1."""
    if name.isdecimal() and 1 <= int(name) <= width:
        return int(name) - 1
    if name.lower() not in (names := [cell.lower() for cell in heading]):
        raise sheet.error(
            f"there is no column {name!r}; give its heading, or its number from 1", max(start - 1, 0)
        )
    return names.index(name.lower())


def _numbered(sheet: Sheet, ends: np.ndarray, start: int) -> tuple[list[str], np.ndarray]:
    """The names in order of appearance, and the pairs of their numbers."""
    codes, spellings = pd.factorize(ends.ravel())
    same, names = pd.factorize(np.array([_name(spelling) for spelling in spellings.tolist()], object))
    codes, words = same[codes], [name for name in names.tolist() if not name.isdecimal()]
    # NA may be a country's code; among numbers, it is a gap.
    gaps = len(words) < 3 and len(names) > len(words)
    for word in words:
        if not word or "\n" in word or ((gaps or word[0] == "#") and MISSING.fullmatch(word)):
            cause = (
                "a quotation mark is not closed" if "\n" in word else f"expected two nodes, found {word!r}"
            )
            raise sheet.error(cause, start + (names[codes] == word).argmax() // 2)
    return names.tolist(), codes.reshape(-1, 2).astype(np.int64)


def _name(spelling: str) -> str:
    """One name for all the ways to write an accent or a whole number."""
    name = unicodedata.normalize("NFKC" if spelling.isdecimal() else "NFC", spelling.strip())
    if _WHOLE.fullmatch(name) and (value := Decimal(re.sub("[, ]", "", name))) == int(value):
        return str(int(value))
    return name


def _shapes(names: Iterable[str]) -> set[str]:
    """The names with any number as 0, and a lone letter as a."""
    return {"a" if len(name) == 1 and name.isalpha() else re.sub(r"\d+", "0", name) for name in names}


def _is_a_header(sheet: Sheet, names: list[str], edges: np.ndarray, start: int) -> bool:
    """Above named nodes, a header looks like an edge between two nodes that have no other."""
    apart = (np.bincount(edges.ravel())[edges] == 1).all(1)
    usual = _shapes(names[:2]) <= _shapes(names[2:]) and not all(map(re.fullmatch, _ENDS, names[:2]))
    if not apart[0] or edges[0, 1] != 1 or 2 * apart.sum() > len(edges) or usual:
        return False
    if names[:2] == ["0", "1"] or [name.lower() for name in names[:2]] in (["u", "v"], ["i", "j"]):
        return True
    raise sheet.error("is this a header or an edge? Give --header or --no-header", start)


def _look_alikes(names: list[str]) -> list[str]:
    """A note on names that may be one name typed in two ways."""
    keys = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names]
    if len(set(keys)) == len(keys):
        return []
    common = collections.Counter(keys).most_common(1)[0][0]
    first, second, *_ = (name for name, key in zip(names, keys, strict=True) if key == common)
    return [f"{first!r} and {second!r} differ only in letter case, width or a period, and are two nodes"]
