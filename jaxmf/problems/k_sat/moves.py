"""Focused search for clauses: flip a variable of a violated clause, favoring those that break few others.

This is probSAT (Balint and Schöning, 2012). A flip that breaks b clauses has the weight (0.9 + b)^(−2.06) in
3-SAT, and c^(−b) in longer clauses.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmf.numerics.scalar import get, over_row, put, uniform
from jaxmf.search.attempts import Search
from jaxmf.search.focused import MOST_BREAKS, FocusedSearch, Moves, Walk, weight_of
from jaxmf.sparse.formula import Formula, Incidence


class Flips(Moves):
    """The state holds each variable's value, 0 or 1, and each clause's number of true literals."""

    incidence: Incidence

    def violated(self, state: Any, item: Array) -> Array:
        return get(state[1], item) == 0

    def repair(self, walk: Walk, item: Array, weights: Array) -> Walk:
        clause_starts, codes, code_starts, clauses = self.incidence
        values, support = walk.state

        def critical(place: Array, breaks: Array) -> Array:
            return breaks + (get(support, get(clauses, place)) == 1)

        def consider(place: Array, carry: Any) -> Any:
            counter, total, chosen = carry
            code = get(codes, place)
            weight = weight_of(weights, over_row(code_starts, code ^ 1, critical, jnp.int32(0)))
            counter, u = uniform(counter)
            return counter, total + weight, jnp.where(u * (total + weight) <= weight, code, chosen)

        def gain(place: Array, support: Array) -> Array:
            clause = get(clauses, place)
            return put(support, clause, get(support, clause) + 1)

        def lose(place: Array, carry: Any) -> Any:
            support, suspects = carry
            clause = get(clauses, place)
            support = put(support, clause, get(support, clause) - 1)
            return support, suspects.add(clause, get(support, clause) == 0)

        counter, _, code = over_row(
            clause_starts, item, consider, (walk.counter, jnp.float32(0), jnp.int32(0))
        )
        gained = over_row(code_starts, code, gain, support)
        left, suspects = over_row(code_starts, code ^ 1, lose, (gained, walk.suspects))
        return Walk((put(values, code >> 1, code & 1), left), suspects, counter)


def clause_search(formula: Formula, values: np.ndarray, search: Search) -> FocusedSearch:
    """A walk on a tidied formula without empty clauses, from values ±1; those that are 0 are drawn."""
    values = np.where(values == 0, search.rng.integers(2, size=formula.n), values > 0).astype(np.int8)
    support = formula.count(formula.truth(2 * values - 1) > 0)
    return FocusedSearch(Flips(formula.incidence), (values, support), support == 0, search)


def flip_weights(length: float, greed: float = 1.0) -> np.ndarray:
    """The weights that suit random clauses of this mean length, to the power `greed`."""
    breaks = np.arange(MOST_BREAKS + 1.0)
    if length < 3.5:
        return (0.9 + breaks) ** (-2.06 * greed)
    return np.interp(length, [4, 5, 6, 7], [2.85, 3.7, 5.1, 5.4]) ** (-breaks * greed)
