"""Basis pursuit, the lasso and its path."""

from jaxmf.problems.lasso.solver import l1

__all__ = ["l1"]
