"""Networks with named nodes: GML files and edge lists."""

import csv
import re
import unicodedata
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxmf.errors import InputError
from jaxmf.io.text import read_text
from jaxmf.problems.network import Network, as_network

FilePath = str | PathLike[str]

_GML_GRAPH = re.compile(r"(?:^|(?<=\s))graph\s*\[", re.I)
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


class NetworkFile(NamedTuple):
    """A network, and what in its file was set aside."""

    network: Network
    notes: list[str]


def read_network(path: FilePath, *, labels: bool = True) -> NetworkFile:
    """Read a GML file or an edge list. GML nodes go by their `labels` if all differ, else by their ids."""
    text = read_text(path)
    if Path(path).suffix.lower() == ".gml" or _GML_GRAPH.search(text, 0, 4096):
        return _gml(text, path, labels)
    return _edge_list(text, path)


def _gml(text: str, path: FilePath, labels: bool) -> NetworkFile:
    import networkx as nx

    try:
        # networkx refuses a repeated edge unless the graph calls itself a multigraph.
        graph = nx.parse_gml(_GML_GRAPH.sub("graph [ multigraph 1 ", text, count=1), label=None)
    except nx.NetworkXError as error:
        place = re.search(r" at \((\d+), \d+\)$", cause := str(error))
        cause = cause[: place.start()] if place else cause
        raise InputError(f"not valid GML: {cause[:200]}", path, int(place[1]) if place else None) from None
    except (AttributeError, IndexError, RecursionError, TypeError, ValueError):
        raise InputError("not valid GML: a graph, node or edge has the wrong form", path) from None
    network, notes = as_network(graph), []
    names = [str(label) for _, label in graph.nodes(data="label") if label is not None]
    if labels and len(set(names)) == len(graph):
        network = network._replace(nodes=names)
    elif labels and names:
        notes.append("labels are missing or repeated, so nodes go by their ids")
    if graph.is_directed():
        notes.append("the directions of the edges are ignored")
    if any("weight" in data or "value" in data for *_, data in graph.edges(data=True)):
        notes.append("the weights of the edges are ignored")
    return NetworkFile(network, notes)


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


def _rows(text: str, path: FilePath) -> tuple[list[list[str]], list[int]]:
    """The rows that hold anything, without empty cells at their ends, and their line numbers."""
    text = text.replace("\N{NO-BREAK SPACE}", " ").rstrip("\x1a")
    if (first := _DATA.search(text)) and (doubtful := _HASHTAG.search(text, first.start())):
        cause = "is this a comment or a name? Put a space after the #, or quote the name"
        raise InputError(cause, path, text.count("\n", 0, doubtful.start()) + 1)
    lines = _IGNORED.sub("", text).split("\n")
    separator = _separator(lines)
    spaced = (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines
    reader = csv.reader(spaced, delimiter=separator, skipinitialspace=True)
    rows, numbers = [], []
    try:
        for number, cells in enumerate(reader, 1):
            if reader.line_num != number:
                raise InputError("a quotation mark is not closed", path, number)
            row = list(map(str.strip, cells))
            while row and not row[-1]:
                row.pop()
            if row:
                rows.append(row)
                numbers.append(number)
    except csv.Error as error:
        raise InputError(f"not an edge list: {error}", path, reader.line_num) from None
    return rows, numbers


def _header(rows: list[list[str]]) -> tuple[int, int, int]:
    """How many rows come before the edges, and the columns of an edge's two ends."""
    for count, row in enumerate(rows[:TOP_ROWS], 1):
        first, second = (
            [i for i, cell in enumerate(row) if end.fullmatch(cell)] for end in (_FIRST_END, _SECOND_END)
        )
        # Nodes may be called node1 and node2, but then one of them occurs again.
        if first and second and sum(row[first[0]] in other or row[second[0]] in other for other in rows) == 1:
            return count, first[0], second[0]
    # Otherwise a heading is a lone phrase, or text that names no node above a column of numbers.
    top, count = rows[: 10 * TOP_ROWS], 0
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


def _opens_with_a_header(rows: list[list[str]], path: FilePath, line: int) -> bool:
    """Above named nodes, a header looks like an edge between two nodes that have no other."""
    if len(rows[0]) < 2 or any(map(_NUMBER.fullmatch, rows[0])):
        return False
    degrees = Counter(name for row in rows for name in row[:2])
    apart = (all(degrees[name] == 1 for name in row[:2]) for row in rows)
    if len(rows) < 2 or not next(apart):
        return False
    numbered = _NUMBERED.fullmatch("\n".join(rows[0][:2]))
    if numbered and sum(name.startswith(numbered[1]) for name in degrees) == 2:
        return True
    if len(rows) > TOP_ROWS and not any(apart):
        cause = "is this a header or an edge? Name the columns source and target, in this line or above it"
        raise InputError(cause, path, line)
    return False


def _edge_list(text: str, path: FilePath) -> NetworkFile:
    rows, numbers = _rows(text, path)
    skipped, first, second = (1, 0, 1) if text.startswith("%%MatrixMarket") else _header(rows)
    if skipped < len(rows) and not any(map(_FIRST_END.fullmatch, rows[skipped - 1] if skipped else ())):
        skipped += _opens_with_a_header(rows[skipped:], path, numbers[skipped])
    notes = [f"the edges are read from line {numbers[skipped]} on"] if 0 < skipped < len(rows) else []
    rows, numbers = rows[skipped:], numbers[skipped:]
    if not rows:
        raise InputError("no edges; expected a GML file, or two nodes on each line", path)
    widths = Counter(map(len, rows))
    usual = widths.most_common(1)[0][0]
    for row, number in zip(rows, numbers, strict=True):
        if len(row) <= max(first, second) or not (row[first] and row[second]):
            raise InputError("expected two nodes", path, number)
        optional_weight = {len(row), usual} == {2, 3} and (len(row) == 2 or _NUMBER.fullmatch(row[2]))
        if len(row) != usual and not optional_weight and not (skipped and usual > 2):
            cause = f"{len(row)} columns, where most lines have {usual}; put names with spaces in quotes"
            raise InputError(cause, path, number)
    if max(widths) > 2:
        notes.append("columns other than the two nodes are ignored")
    place: dict[str, int] = {}
    ends = [place.setdefault(name, len(place)) for row in rows for name in (row[first], row[second])]
    # An accent may be stored as one character or as two; the first spelling of a name stands for both.
    spelling: dict[str, str] = {}
    names = [spelling.setdefault(unicodedata.normalize("NFC", name), name) for name in place]
    number_of = {name: i for i, name in enumerate(spelling.values())}
    edges = np.array([number_of[name] for name in names], np.int64)[ends].reshape(-1, 2)
    return NetworkFile(Network(list(number_of), edges), notes)
