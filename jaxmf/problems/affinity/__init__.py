"""Affinity propagation: max-sum for the choice of exemplars (Frey and Dueck, 2007)."""

from jaxmf.problems.affinity.clustering import Clustering, affinity_propagation

__all__ = ["Clustering", "affinity_propagation"]
