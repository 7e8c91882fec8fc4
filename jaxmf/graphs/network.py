"""Undirected networks as users hold them, reduced to arrays."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxmf.errors import InputError

MOST_NODES = 10**8


class Network(NamedTuple):
    """A network as arrays. Loops and repeated edges may occur.

    Attributes:
        nodes: The nodes' names.
        edges: Pairs of positions among them.
    """

    nodes: Sequence[Hashable]
    edges: NDArray[np.int64]


class NetworkFile(NamedTuple):
    """A network as a file gives it.

    Attributes:
        network: Its nodes and edges.
        notes: What in the file was set aside, or deserves a look.
        weights: Each edge's weight, if weights were asked for.
        directed: Whether the file says that its edges have directions.
    """

    network: Network
    notes: list[str]
    weights: NDArray[np.float64] | None = None
    directed: bool = False


def as_network(graph: Any, n: int | None = None) -> Network:
    """From a networkx graph, a SciPy sparse adjacency matrix, or an m × 2 array of node numbers below `n`."""
    if isinstance(graph, Network):
        return graph
    if hasattr(graph, "adj"):
        place = {node: i for i, node in enumerate(graph)}
        ends = np.fromiter((place[end] for edge in graph.edges() for end in edge), np.int64)
        return Network(list(place), ends.reshape(-1, 2))
    if hasattr(graph, "tocoo"):
        if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
            raise InputError(f"an adjacency matrix must be square, got shape {graph.shape}")
        return Network(range(graph.shape[0]), np.stack(graph.nonzero(), 1).astype(np.int64))
    edges = np.asarray(graph)
    edges = edges.reshape(0, 2) if edges.size == 0 else edges
    if edges.ndim != 2 or edges.shape[1] != 2:
        raise InputError(
            f"edges must have shape (m, 2), got {edges.shape}; an adjacency matrix must be SciPy sparse"
        )
    if edges.dtype.kind not in "iuf" or not ((edges >= 0) & (edges == np.floor(edges))).all():
        raise InputError("edges must hold whole numbers from 0; for named nodes, pass a networkx graph")
    needed = float(edges.max(initial=0)) + (len(edges) > 0)
    if max(needed, n or 0) > MOST_NODES:
        raise InputError(f"node numbers must be below {MOST_NODES:,}; for sparse ids, pass a networkx graph")
    if n is not None and n < needed:
        raise InputError(f"n is {n}, but an edge names node {needed - 1:.0f}")
    return Network(range(int(needed) if n is None else n), edges.astype(np.int64))


def simple_edges(edges: NDArray[np.int64], n: int) -> NDArray[np.int64]:
    """Each joined pair once, in order and without loops."""
    first, second = edges[edges[:, 0] != edges[:, 1]].T
    keys = np.sort(np.minimum(first, second) * n + np.maximum(first, second))
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], max(n, 1)), 1)
