"""The one case that needs no search: splitting a graph in two so that every edge is content."""

from typing import Any

import numpy as np
from scipy.sparse import block_array, csgraph


def two_sides(together: Any, apart: Any) -> np.ndarray | None:
    """Each node's side, 0 or 1, given sparse matrices of the pairs that must and must not share one.

    There is such a split if the graph's double cover keeps the two copies of each node apart; else None.
    """
    cover = block_array([[together, apart], [apart, together]])
    first, second = csgraph.connected_components(cover, directed=False)[1].reshape(2, -1)
    return None if (first == second).any() else (first > second).astype(np.int32)
