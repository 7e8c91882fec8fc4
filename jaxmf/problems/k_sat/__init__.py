"""Satisfiability: a user's formula, and random k-SAT."""

from jaxmf.problems.k_sat.ensemble import random_formula

__all__ = ["random_formula"]
