"""Edge lists with named nodes, as people, spreadsheets and networkx write them."""

import csv
import re
import unicodedata
from operator import methodcaller
from os import PathLike
from typing import NamedTuple

import numpy as np

from jaxmf.errors import InputError
from jaxmf.graphs.network import Network

# Comment lines, comments after a line, and the attributes that networkx writes after an edge.
_IGNORED = re.compile(r"^[ \t]*[#%].*|[ \t]#[ \t].*|[ \t]\{.*\}[ \t]*$", re.M)
_DATA, _HASHTAG = re.compile(r"^[ \t]*[^#%\s]", re.M), re.compile(r"^[ \t]*#[^\s#]", re.M)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.I)
_FIRST_END = re.compile(
    r"(source|src|from|start|origin)[ _]?(node)?[ _]?(id)?|(node|vertex|id)[ _]?[1a]", re.I
)
_SECOND_END = re.compile(
    r"(target|dst|dest|destination|to|end)[ _]?(node)?[ _]?(id)?|(node|vertex|id)[ _]?[2b]", re.I
)
# Two numbered columns, such as person1 and person2.
_NUMBERED = re.compile(r"([^\W\d]{2,})[ _.]?[1a]\n\1[ _.]?[2b]", re.I)
# A title and a header are looked for within this many rows.
TOP_ROWS = 10


class _Rows(NamedTuple):
    """The rows that hold anything, without empty cells at their ends. A list per row would be far slower."""

    cells: list[str]
    starts: np.ndarray
    widths: np.ndarray
    lines: np.ndarray

    def top(self, count: int) -> list[list[str]]:
        spans = zip(self.starts[:count], self.widths[:count], strict=True)
        return [self.cells[start : start + width] for start, width in spans]

    def after(self, count: int) -> "_Rows":
        return _Rows(self.cells, self.starts[count:], self.widths[count:], self.lines[count:])


def edge_list(text: str, path: str | PathLike[str]) -> tuple[Network, list[str]]:
    """The network, and what in the file was set aside."""
    every = _rows(text, path)
    skipped, first, second = (1, 0, 1) if text.startswith("%%MatrixMarket") else _header(every)
    rows = every.after(skipped)
    if not len(rows.lines):
        raise InputError("no edges; expected a GML file, or two nodes on each line", path)
    _require_one_layout(rows, max(first, second), bool(skipped), path)
    places = (rows.starts[:, None] + [first, second]).ravel()
    ends = rows.cells if len(places) == len(rows.cells) else np.array(rows.cells, object)[places].tolist()
    if "" in ends:
        raise InputError("expected two nodes", path, rows.lines[ends.index("") // 2])
    names, edges = _numbered(ends)
    labeled = skipped and any(map(_FIRST_END.fullmatch, every.top(skipped)[-1]))
    if not labeled and _opens_with_a_header(rows, names, edges, path):
        rows, names, edges = rows.after(1), names[2:], edges[1:] - 2
    notes = [f"the edges are read from line {rows.lines[0]} on"] if len(rows.lines) < len(every.lines) else []
    if rows.widths.max() > 2:
        notes.append("columns other than the two nodes are ignored")
    return Network(names, edges), notes


def _separator(lines: list[str]) -> str:
    """The separator in most of the last lines; a space if there is none."""
    sample = [re.sub(r'"[^"]*"', "name", line).strip() for line in lines[-200:] if line.strip()]
    for separator in "\t;,|":
        firsts = [line.split(separator)[0].split() for line in sample if separator in line]
        # In "1 2 0,5" the comma belongs to the weight.
        spaced = all(len(words) > 1 and all(map(_NUMBER.fullmatch, words)) for words in firsts)
        if 2 * len(firsts) > len(sample) and not spaced:
            return separator
    return " "


def _rows(text: str, path: str | PathLike[str]) -> _Rows:
    text = text.replace("\N{NO-BREAK SPACE}", " ").rstrip("\x1a")
    if any(mark in text for mark in "#%{"):
        if (first := _DATA.search(text)) and (doubtful := _HASHTAG.search(text, first.start())):
            cause = "is this a comment or a name? Put a space after the #, or quote the name"
            raise InputError(cause, path, text.count("\n", 0, doubtful.start()) + 1)
        text = _IGNORED.sub("", text)
    lines = text.split("\n")
    if (separator := _separator(lines)) == " ":
        lines = list(map(str.strip, text.replace("\t", " ").split("\n")))
    reader = csv.reader([*lines, ""], delimiter=separator, skipinitialspace=True)
    try:
        rows = list(map(str.rstrip, map("\n".join, reader)))
    except csv.Error as error:
        raise InputError(f"not an edge list: {error}", path, reader.line_num) from None
    if len(rows) <= len(lines):
        # An open quotation mark takes in the lines after it.
        reader = csv.reader([*lines, ""], delimiter=separator, skipinitialspace=True)
        line = next(number for number, _ in enumerate(reader, 1) if reader.line_num != number)
        raise InputError("a quotation mark is not closed", path, line)
    numbers, rows = 1 + np.flatnonzero(np.fromiter(map(bool, rows), bool)), list(filter(None, rows))
    widths = 1 + np.fromiter(map(methodcaller("count", "\n"), rows), np.int64)
    cells = list(map(str.strip, "\n".join(rows).split("\n")))
    return _Rows(cells, np.cumsum(widths) - widths, widths, numbers)


def _header(rows: _Rows) -> tuple[int, int, int]:
    """How many rows come before the edges, and the columns of an edge's two ends."""
    top = rows.top(10 * TOP_ROWS)
    for count, row in enumerate(top[:TOP_ROWS], 1):
        first, second = (
            [i for i, cell in enumerate(row) if end.fullmatch(cell)] for end in (_FIRST_END, _SECOND_END)
        )
        # Nodes may be called node1 and node2, but then one of them occurs again.
        if first and second and sum(rows.cells.count(row[at[0]]) for at in (first, second)) == 2:
            return count, first[0], second[0]
    # Otherwise a heading is a lone phrase, or text that names no node above a column of numbers.
    count = 0
    for place, row in enumerate(top[:TOP_ROWS]):
        below = top[place + 1 :]
        if len(row) > 1 and any(
            _NUMBER.fullmatch(end) or any(end in other[:2] for other in below) for end in row[:2]
        ):
            break
        last = below[-max(1, len(below) - TOP_ROWS) :]
        numeric = [
            all(len(other) > column and _NUMBER.fullmatch(other[column]) for other in last)
            for column in range(3)
        ]
        weighted = len(row) > 2 and _NUMBER.fullmatch(row[2])
        if not below or (len(row) > 1 and (weighted or not (all(numeric[:2]) or numeric[2]))):
            break
        count = place + 1
    return count, 0, 1


def _require_one_layout(rows: _Rows, last: int, has_header: bool, path: str | PathLike[str]) -> None:
    """Every row must reach column `last`, and differ from the others by no more than a weight."""
    usual = max(int(np.bincount(rows.widths).argmax()), last + 1)
    for row in np.flatnonzero((rows.widths != usual) | (rows.widths <= last)):
        if (width := rows.widths[row]) <= last:
            raise InputError("expected two nodes", path, rows.lines[row])
        weight = {width, usual} == {2, 3} and (
            width == 2 or _NUMBER.fullmatch(rows.cells[rows.starts[row] + 2])
        )
        if not weight and not (has_header and usual > 2):
            cause = f"{width} columns, where most lines have {usual}; put names with spaces in quotes"
            raise InputError(cause, path, rows.lines[row])


def _numbered(ends: list[str]) -> tuple[list[str], np.ndarray]:
    """The names in order of appearance, and the pairs of their numbers."""
    first_seen: dict[str, int] = {}
    places = np.fromiter(map(first_seen.setdefault, ends, range(len(ends))), np.int64, len(ends))
    # An accent may be stored as one character or as two; the first spelling of a name stands for both.
    spellings: dict[str, int] = {}
    same = np.arange(len(ends))
    same[list(first_seen.values())] = [
        spellings.setdefault(unicodedata.normalize("NFC", name), place) for name, place in first_seen.items()
    ]
    number = np.zeros(len(ends), np.int64)
    number[list(spellings.values())] = np.arange(len(spellings))
    return [ends[place] for place in spellings.values()], number[same[places]].reshape(-1, 2)


def _opens_with_a_header(rows: _Rows, names: list[str], edges: np.ndarray, path: str | PathLike[str]) -> bool:
    """Above named nodes, a header looks like an edge between two nodes that have no other."""
    apart = (np.bincount(edges.ravel())[edges] == 1).all(1)
    if len(edges) < 2 or not apart[0] or any(map(_NUMBER.fullmatch, rows.top(1)[0])):
        return False
    numbered = _NUMBERED.fullmatch("\n".join(names[:2]))
    if numbered and sum(name.startswith(numbered[1]) for name in names) == 2:
        return True
    if len(edges) > TOP_ROWS and apart.sum() == 1:
        cause = "is this a header or an edge? Name the columns source and target, in this line or above it"
        raise InputError(cause, path, rows.lines[0])
    return False
