"""The factor on an edge of a block model, C_ab, with what EM needs of it."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmf.graphs import Rule
from jaxmf.numerics.arrays import matmul
from jaxmf.numerics.logs import fold, top_to_zero


class Affinities(Rule):
    """f(a, b) = C_ab, the same for every edge. For arrows, `C` holds that matrix and its transpose."""

    C: Float[Array, "*ends q q"]

    def beliefs(self, field: Array) -> Array:
        """The probabilities that a field stands for."""
        weights = jax.lax.optimization_barrier(jnp.exp(top_to_zero(field)))
        return weights / fold(jnp.add, weights)[..., None]

    def field(self, log_weights: Float[Array, " q"]) -> Array:
        """The field that has these log-weights."""
        return log_weights

    def moments(self, weights: Array, left: Array, right: Array) -> Float[Array, "q q"]:
        """Σ weights · left_a · right_b, over two arrays of beliefs."""
        return matmul((left * weights[:, None]).T, right)

    def log_heard(self, cavity: Array) -> Array:
        """log Σ_a p(a) C_ab from each end, with the groups along the last axis."""
        return jnp.log(matmul(self.beliefs(cavity), self.C))

    def z(self, beliefs: Array) -> Array:
        """Σ p(a) C_ab p′(b) on each edge."""
        return fold(jnp.add, beliefs[0] * matmul(beliefs, self.C)[1])

    def log_z(self, cavity: Array) -> Array:
        return jnp.log(self.z(self.beliefs(cavity)))

    def update(self, cavity: Array) -> Array:
        return self.log_heard(cavity)[::-1]


class TwoAffinities(Affinities):
    """Two groups. A message is one number, and so is a belief: the probability of the second group."""

    binary: ClassVar[bool] = True

    def beliefs(self, field: Array) -> Array:
        return jax.nn.sigmoid(field)

    def field(self, log_weights: Array) -> Array:
        return log_weights[1] - log_weights[0]

    def moments(self, weights: Array, left: Array, right: Array) -> Array:
        return jnp.array([[(weights * a * b).sum() for b in (1 - right, right)] for a in (1 - left, left)])

    def _heard(self, p: Array) -> list[Array]:
        return [self.C[..., 0, b, None] * (1 - p) + self.C[..., 1, b, None] * p for b in range(2)]

    def log_heard(self, cavity: Array) -> Array:
        return jnp.log(jnp.stack(self._heard(self.beliefs(cavity)), -1))

    def z(self, beliefs: Array) -> Array:
        first, second = (each[1] for each in self._heard(beliefs))
        return (1 - beliefs[0]) * first + beliefs[0] * second

    def update(self, cavity: Array) -> Array:
        first, second = TwoAffinities(self.C[::-1] if self.C.ndim == 3 else self.C)._heard(
            self.beliefs(cavity)[::-1]
        )
        return jnp.log(second / first)
