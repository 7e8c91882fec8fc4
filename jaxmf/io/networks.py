"""Networks with named nodes: GML files and edge lists."""

import re
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from jaxmf.errors import InputError
from jaxmf.graphs.network import Network, as_network
from jaxmf.io.edge_list import edge_list
from jaxmf.io.text import read_text

FilePath = str | PathLike[str]

_GML_GRAPH = re.compile(r"(?:^|(?<=\s))graph\s*\[", re.I)


class NetworkFile(NamedTuple):
    """A network, and what in its file was set aside."""

    network: Network
    notes: list[str]


def read_network(path: FilePath, *, labels: bool = True) -> NetworkFile:
    """Read a GML file or an edge list. GML nodes go by their `labels` if all differ, else by their ids."""
    text = read_text(path)
    if Path(path).suffix.lower() == ".gml" or _GML_GRAPH.search(text, 0, 4096):
        return _gml(text, path, labels)
    return NetworkFile(*edge_list(text, path))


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
