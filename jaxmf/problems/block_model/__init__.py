"""Communities, by the stochastic block model."""

from jaxmf.problems.block_model.ensemble import detectability, overlap, planted_partition

__all__ = ["detectability", "overlap", "planted_partition"]
