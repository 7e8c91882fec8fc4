"""Belief propagation for weights w = ±1 with X w > 0, where X holds the patterns times their labels.

Braunstein and Zecchina (2006). The two forms below give their equations.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from jaxmf import channels
from jaxmf.numerics.arrays import inner, matmul, take
from jaxmf.sparse.steering import Steerable

# Frozen weights leave no variance. A little keeps the scores finite, and lets a wrong weight thaw.
LEAST_VARIANCE = 0.5
_SIGNS_OF_BYTES = 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0).astype(np.float32) - 1
_BYTES_PER_PASS = 8


class PackedSigns(eqx.Module):
    """A matrix of ±1 at a bit per entry, once by rows and once by columns.

    A product tabulates the 256 signed sums of each 8 entries of the vector, then looks up each byte. On a CPU
    that beats a float matrix that has outgrown the cache.
    """

    rows: UInt8[Array, "passes 8 m"]
    columns: UInt8[Array, "passes 8 n"]

    @classmethod
    def of(cls, positive: np.ndarray) -> "PackedSigns":
        """From a Boolean matrix."""

        def pack(bits: np.ndarray) -> Array:
            packed = np.packbits(np.ascontiguousarray(bits), axis=1).T
            packed = np.pad(packed, ((0, -len(packed) % _BYTES_PER_PASS), (0, 0)))
            return jax.device_put(np.ascontiguousarray(packed).reshape(-1, _BYTES_PER_PASS, len(bits)))

        return cls(pack(positive), pack(positive.T))

    @staticmethod
    def product(packed: Array, vector: Array) -> Array:
        """`rows` give X · vector, and `columns` vector · X."""
        vector = jnp.pad(vector, (0, 8 * _BYTES_PER_PASS * len(packed) - len(vector)))
        tables = matmul(vector.reshape(-1, 8), _SIGNS_OF_BYTES).reshape(len(packed), _BYTES_PER_PASS, 256)

        def add(total: Array, part: tuple[Array, Array]) -> tuple[Array, None]:
            return sum((take(t, b.astype(jnp.int32)) for t, b in zip(*part, strict=True)), total), None

        return jax.lax.scan(add, jnp.zeros(packed.shape[-1], vector.dtype), (tables, packed))[0]


class PerceptronState(NamedTuple):
    """The total field on each weight, and what the patterns last sent."""

    h: Float[Array, " n"]
    sent: Array


class _Perceptron(Steerable[PerceptronState]):
    """X has `count` rows of mean square about 1, then zeros that pad it. `first` is the first field."""

    X: Any
    count: Any
    first: Float[Array, " n"]

    def stabilities(self, w: Array) -> Array:
        """X w."""
        return PackedSigns.product(self.X.rows, w) if isinstance(self.X, PackedSigns) else matmul(self.X, w)

    def belief(self, state: PerceptronState) -> Float[Array, " n"]:
        return state.h

    def decide(self, state: PerceptronState) -> tuple[Array, Array]:
        weights = jnp.where(state.h < 0, -1, 1).astype(jnp.float32)
        return weights, self.errors(weights)

    def errors(self, weights: Array) -> Array:
        """How many patterns these weights get wrong."""
        return (self.count - (self.stabilities(weights) > 0).sum()).astype(jnp.float32)


class DenseMessages(_Perceptron):
    """The form that needs no message per entry of X, which holds if the patterns are uncorrelated.

        m = tanh h        V = Σ (1 − m²)        ω = X m − V g        g, g′ = ∂ log Φ(ω / √V), ∂² log Φ
        h = Xᵀ g − m Σ g′ + external field

    This is AMP with the binary prior and the sign channel, keeping h, which m loses once it rounds to ±1.
    """

    def init(self) -> PerceptronState:
        return PerceptronState(self.first, jnp.zeros_like(self.stabilities(self.first)))

    def steer(self, state: PerceptronState, field: Float[Array, " n"]) -> PerceptronState:
        m = jnp.tanh(state.h)
        v = jnp.maximum(inner(1 - m, 1 + m), LEAST_VARIANCE)
        scores = _score(self.stabilities(m) - v * state.sent, v)
        g, dg = (jnp.where(jnp.arange(len(score)) < self.count, score, 0) for score in scores)
        pull = (
            PackedSigns.product(self.X.columns, g) if isinstance(self.X, PackedSigns) else matmul(g, self.X)
        )
        return PerceptronState(pull - dg.sum() * m + field, g)


class SweptMessages(_Perceptron):
    """A message u per entry, and one pattern x after the other: slower, but stable on correlated patterns.

    m = tanh(h − u)        V = Σ x² (1 − m²)        ω = x · m        u = x g − x² m g′
    """

    def init(self) -> PerceptronState:
        return PerceptronState(self.first, jnp.zeros_like(self.X))

    def steer(self, state: PerceptronState, field: Float[Array, " n"]) -> PerceptronState:
        def present(h: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            x, cavity = row[0], h - row[1]
            m = jnp.tanh(cavity)
            g, dg = _score(inner(x, m), inner(x * x, 1 - m * m) + LEAST_VARIANCE)
            u = x * (g - x * m * dg)
            return cavity + u, u

        h = matmul(jnp.ones(len(self.X), jnp.float32), state.sent) + field
        return PerceptronState(*jax.lax.scan(present, h, (self.X, state.sent)))


def _score(omega: Array, v: Array) -> tuple[Array, Array]:
    _, g, dg = channels.Sign(jnp.float32(0)).score(jnp.ones_like(omega), omega, v)
    return g, dg
