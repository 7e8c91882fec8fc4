"""Matrices of independent N(0, 1/N) entries, for simulations."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxmf.numerics.arrays import average, matmul
from jaxmf.numerics.keys import fast_key
from jaxmf.operators.base import Operator


def gaussian_rows(key: PRNGKeyArray, rows: Int[Array, " m"], n: int, dtype: DTypeLike) -> Float[Array, "m n"]:
    """The given rows of the endless N(0, 1/n) matrix that `key` stands for."""
    key = fast_key(key)
    return jax.vmap(lambda row: jax.random.normal(jax.random.fold_in(key, row), (n,), dtype))(rows) / n**0.5


class LeadingRows(Operator):
    """The first `m` rows of a Gaussian matrix, padded with zero rows to the matrix's shape.

    Instances with different `m` thus have one shape, and a batch of them multiplies by the matrix at once.
    """

    matrix: Float[Array, "rows n"]
    m: Int[Array, ""] = eqx.field(converter=jnp.asarray)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[-2], self.matrix.shape[-1]

    def _mask(self, r: Array) -> Float[Array, " rows"]:
        return jnp.where(jnp.arange(self.shape[0]) < self.m, r, 0)

    def mv(self, x: Float[Array, " n"]) -> Float[Array, " rows"]:
        return self._mask(matmul(x, self.matrix.T))

    def rmv(self, r: Float[Array, " rows"]) -> Float[Array, " n"]:
        return matmul(self._mask(r), self.matrix)

    def mv_var(self, v: Float[Array, "*#n"]) -> Float[Array, ""]:
        return average(v)

    def rmv_var(self, w: Float[Array, "*#rows"]) -> Float[Array, ""]:
        return self._mask(w).sum() / self.shape[1]
