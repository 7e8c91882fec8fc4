"""The check of an answer against the input as the user gave it. It shares no code with the search."""

import numpy as np
from scipy.sparse import coo_array, csgraph


def tree_fault(ends: np.ndarray, prizes: np.ndarray, nodes: np.ndarray) -> str | None:
    """Why these nodes and the edges with these ends are not a tree that holds the terminals; else None."""
    if not np.isin(ends, nodes).all():
        return "an edge leaves the tree's nodes"
    graph = coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(len(prizes),) * 2)
    parts = csgraph.connected_components(graph, directed=False)[0] - (len(prizes) - len(nodes))
    if len(ends) > len(nodes) - parts:
        return "it has a cycle"
    if parts > 1:
        return "it is not connected"
    return "a terminal is missing" if np.isinf(np.delete(prizes, nodes)).any() else None
