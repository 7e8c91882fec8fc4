"""Clauses, the factors of satisfiability."""

from collections.abc import Callable, Sequence

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Shaped

from jaxmf.errors import InputError
from jaxmf.graphs.rule import Rule, leave_one_out
from jaxmf.numerics.checks import require
from jaxmf.numerics.logs import log_add, log_sigmoid

Pair = tuple[Array, Array]


class Clause(Rule):
    """f = 1 if some literal is true, and else 0. State 1 is true.

    A clause tells a literal: true has weight 1, and false has weight P(another literal is true).

    Attributes:
        negated: Which literals are negated, with a row per clause. A padded slot must not be.
    """

    negated: Shaped[Array, "m k"] = eqx.field(converter=jnp.asarray)
    binary = True

    def log_z(self, cavity: Array) -> Array:
        first = self._flip(cavity)[0]
        return log_add(log_sigmoid(first), log_sigmoid(-first) + self._another(cavity, log_add)[0])

    def update(self, cavity: Array) -> Array:
        return self._flip(-self._another(cavity, log_add))

    def update_max(self, cavity: Array) -> Array:
        return self._flip(-self._another(cavity, jnp.maximum))

    def states(self, k: int, m: int) -> Sequence[int]:
        if self.negated.shape != (m, k):
            raise InputError(f"negated must have the variables' shape, {(m, k)}; got {self.negated.shape}")
        require("negated", self.negated, lambda flag: (flag == 0) | (flag == 1), "true or false")
        return (2,) * k

    def _flip(self, odds: Array) -> Array:
        return jnp.where(self.negated.T, -odds, odds)

    def _another(self, cavity: Array, add: Callable[[Array, Array], Array]) -> Array:
        """log P(another literal is true), as a sum of positive terms: 1 − Π P(false) would cancel."""

        def either(a: Pair, b: Pair) -> Pair:
            """Each pair holds log P(some is true) and log P(all are false)."""
            return add(a[0], a[1] + b[0]), a[1] + b[1]

        odds = self._flip(cavity)
        zero = jnp.zeros_like(odds)
        return leave_one_out(either, (-add(zero, -odds), -add(zero, odds)), (-jnp.inf, 0.0))[0]
