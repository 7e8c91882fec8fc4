"""GML as networkx, igraph, yEd, Cytoscape and Gephi write it.

Exporters put spaces in the names of attributes and leave values unquoted, which a strict parser refuses. So
this one follows the brackets, and takes the word after each key that it needs.
"""

import html
import itertools
import re
from collections.abc import Hashable

import numpy as np

from jaxmf.errors import InputError
from jaxmf.graphs.network import Network, NetworkFile
from jaxmf.io.text import FilePath, line_of

_WORD = re.compile(r'"[^"]*"|[\[\]]|#.*|[^\s\[\]"]+|"')


def read_gml(text: str, path: FilePath, labels: bool, weight: str | None) -> NetworkFile:
    """The network in a GML file. The arguments are those of `read_network`."""
    words = _WORD.findall(text)

    def error(cause: str, index: int) -> InputError:
        found = next(itertools.islice(_WORD.finditer(text), index, None), None)
        return InputError(f"not valid GML: {cause}", path, line_of(found) if found else None)

    wanted = {"id", "label", "source", "target", "directed", "weight", "value", (weight or "").lower()}
    blocks: dict[str, list[dict[str, int]]] = {"graph": [], "node": [], "edge": []}
    nesting: list[tuple[str, dict[str, int]]] = [("", {})]
    for index, word in enumerate(words):
        if word == "[":
            kind, block = words[index - 1].lower(), {"[": index}
            if kind in blocks and nesting[-1][0] == ("" if kind == "graph" else "graph"):
                blocks[kind].append(block)
            nesting.append((kind, block))
        elif word == '"' or (word == "]" and len(nesting) == 1):
            raise error(f"a stray {word}", index)
        elif word == "]":
            nesting.pop()
        elif (key := word.lower()) in wanted:
            nesting[-1][1].setdefault(key, index + 1)
    if len(nesting) > 1 or len(blocks["graph"]) != 1 or not blocks["node"]:
        raise error("expected one graph [ … ] with nodes, and every bracket closed", max(len(words) - 1, 0))

    def value(block: dict[str, int], key: str) -> str:
        if key not in block or words[block[key]] in ("[", "]"):
            raise error(f"this {words[block['['] - 1]} has no {key}", block["["])
        word = words[block[key]].strip('"')
        return re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), word) if "&" in word else word

    def node(block: dict[str, int], key: str) -> Hashable:
        name = value(block, key)
        return int(whole[1]) if (whole := re.fullmatch(r"(0|-?[1-9]\d{0,30})(\.0*)?", name)) else name

    places: dict[Hashable, int] = {}
    for place, block in enumerate(blocks["node"]):
        if places.setdefault(node(block, "id"), place) != place:
            raise error(f"a second node with the id {value(block, 'id')[:30]}", block["id"])
    ends, weights = [], []
    for block in blocks["edge"]:
        for key in ("source", "target"):
            if (end := places.get(node(block, key))) is None:
                raise error(f"undefined {key} {value(block, key)[:30]}", block[key])
            ends.append(end)
        try:
            weights.append(float(value(block, weight.lower())) if weight and weight.lower() in block else 1.0)
        except ValueError:
            raise error(f"this edge's {weight} is not a number", block["["]) from None

    keys, notes = {key for block in blocks["edge"] for key in block}, []
    if weight and weight.lower() not in keys:
        raise InputError(f"no edge has the attribute {weight!r}", path)
    if not weight and keys & {"weight", "value"}:
        notes.append("the weights of the edges are ignored")
    names = [value(block, "label") for block in blocks["node"] if labels and "label" in block]
    if not (by_label := len(set(names)) == len(places)) and names:
        notes.append("labels are missing or repeated, so nodes go by their ids")
    network = Network(names if by_label else list(places), np.array(ends, np.int64).reshape(-1, 2))
    directed = "directed" in (graph := blocks["graph"][0]) and value(graph, "directed") == "1"
    return NetworkFile(network, notes, np.array(weights) if weight else None, directed)
