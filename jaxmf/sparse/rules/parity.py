"""Parity checks, the factors of LDPC codes and of XORSAT."""

from collections.abc import Callable, Sequence

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Shaped

from jaxmf.graphs.rule import Rule, leave_one_out, require_per_factor
from jaxmf.numerics.checks import require
from jaxmf.numerics.logs import box_min, box_plus, log_sigmoid


class Parity(Rule):
    """f = 1 if the bits sum to `odd` modulo 2, and else 0. Max-product on it is the min-sum decoder.

    With λ = log P(0)/P(1), a sum of bits has tanh(λ/2) = Π tanh(λⱼ/2).
    """

    odd: Shaped[Array, "*m"] = eqx.field(converter=jnp.asarray, default=False)
    binary = True

    def log_z(self, cavity: Array) -> Array:
        return log_sigmoid(box_plus(cavity[0], self.update(cavity)[0]))

    def update(self, cavity: Array) -> Array:
        return self._send(cavity, box_plus)

    def update_max(self, cavity: Array) -> Array:
        return self._send(cavity, box_min)

    def states(self, k: int, m: int) -> Sequence[int]:
        require_per_factor("odd", self.odd, m)
        require("odd", self.odd, lambda odd: (odd == 0) | (odd == 1), "0 or 1")
        return (2,) * k

    def _send(self, cavity: Array, combine: Callable[[Array, Array], Array]) -> Array:
        others = leave_one_out(combine, -cavity, jnp.inf)
        return jnp.where(self.odd, others, -others)
