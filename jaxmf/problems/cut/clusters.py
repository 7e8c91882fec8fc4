"""Cluster moves by renormalization (Houdayer and Martin, 1999): spins that should flip together become one.

With P the indicator of the clusters times the present spins, the clusters' own spins have

    J′ = Pᵀ J P        h′ = Pᵀ h

and the present state is all +1.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array


class Glass(NamedTuple):
    """The energy −½ sᵀ J s − h · s, where J is a symmetric CSR matrix without a diagonal."""

    J: Any
    h: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """The row of each stored coupling."""
        return np.repeat(np.arange(len(self.h)), np.diff(self.J.indptr))

    def bonds(self, spins: np.ndarray) -> np.ndarray:
        """s s′ for each stored coupling."""
        return np.repeat(spins, np.diff(self.J.indptr)) * spins[self.J.indices]

    def frustration(self, spins: np.ndarray) -> float:
        """The energy above that of satisfying every coupling and field. Its terms cannot cancel."""
        bonds = self.J.data * self.bonds(spins.astype(np.int8))
        return -np.minimum(bonds, 0, out=bonds).sum() - 2 * np.minimum(self.h * spins, 0).sum()

    def normalized(self) -> "Glass":
        """The same model in units of the typical field from a spin's neighbors."""
        largest = np.abs(self.J.data).max()
        squares = np.sum((self.J.data / largest) ** 2) / np.count_nonzero(np.diff(self.J.indptr))
        J = self.J.copy()
        J.data = J.data / largest / np.sqrt(squares)
        J.eliminate_zeros()
        # Any field that outweighs all couplings has the same effect.
        bound = 2.0 * self.J.nnz * largest
        return Glass(J, np.clip(self.h, -bound, bound) / largest / np.sqrt(squares))

    def clusters(self, joined: np.ndarray) -> np.ndarray:
        """Each spin's cluster, if the stored couplings that are marked join their ends."""
        starts = np.pad(np.cumsum(joined), (1, 0))[self.J.indptr]
        graph = csr_array((np.ones(starts[-1]), self.J.indices[joined], starts), self.J.shape)
        return csgraph.connected_components(graph, directed=False)[1]

    def renormalized(self, spins: np.ndarray, clusters: np.ndarray) -> "Glass":
        """The model of the clusters' spins."""
        h, ends = np.bincount(clusters, self.h * spins), clusters[np.stack([self.rows, self.J.indices])]
        between = ends[0] != ends[1]
        J = csr_array(((self.J.data * self.bonds(spins))[between], tuple(ends[:, between])), (len(h), len(h)))
        J.eliminate_zeros()
        return Glass(J, h)

    def merged(self, spins: np.ndarray, other: np.ndarray) -> np.ndarray:
        """`spins`, with each connected part that `other` or its reverse has flipped, unless that loses."""
        agree, spins = spins == other, spins.astype(np.int8)
        border = self.bonds(2 * agree.astype(np.int8) - 1) < 0
        clusters, J, columns = self.clusters(~border), self.J.data[border], self.J.indices[border]
        rows = self.rows[border]
        # Two parts on one side never touch, so each can be judged alone.
        for side in (~agree, agree):
            fields = np.bincount(rows, J * spins[columns], len(spins)) + self.h
            gains = np.bincount(clusters, fields * spins)[clusters] <= 0
            spins = spins * (1 - 2 * (gains & side).astype(np.int8))
        return spins

    def strong_clusters(self) -> np.ndarray:
        """Each spin's cluster under the strongest third of the couplings that close no loop."""
        ranks = np.empty(self.J.nnz)
        ranks[np.argsort(-np.abs(self.J.data), kind="stable")] = np.arange(1, self.J.nnz + 1)
        matrix = csr_array((ranks, self.J.indices, self.J.indptr), self.J.shape)
        forest = np.sort(csgraph.minimum_spanning_tree(matrix).data)
        return self.clusters(ranks <= forest[len(forest) // 3])
