"""A matrix in the basis where its rows are orthogonal."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact

from jaxmf.numerics.arrays import abs2, in_every_lane, matmul
from jaxmf.operators.base import Operator
from jaxmf.operators.dense import Dense, as_operator

# A singular value under this many ulps of the largest is rounding error.
RANK_ULPS = 32


class Decomposed(Operator):
    """F = U B, where U has orthonormal columns and B has orthogonal rows of squared norms `energies`.

    VAMP decomposes an explicit matrix on each call; pass it this instead to pay once for many calls.

    No derivative passes through the singular vectors, which have none where singular values coincide. U is
    held fixed, so that B Bᴴ is diagonal at F but not around it; `solve` allows for that.
    """

    basis: Inexact[Array, "m k"]
    rotated: Dense
    energies: Float[Array, " k"]

    def __init__(self, F: Any) -> None:
        self.basis, self.rotated, self.energies = _decompose(as_operator(F).todense())

    @property
    def shape(self) -> tuple[int, int]:
        return self.basis.shape[-2], self.rotated.shape[1]

    def rotate(self, r: Inexact[Array, " m"]) -> Inexact[Array, " k"]:
        """Uᴴ r."""
        return jnp.conj(matmul(jnp.conj(r), self.basis))

    def solve(
        self, v: Float[Array, ""], noise: Float[Array, ""], r: Inexact[Array, " k"]
    ) -> Inexact[Array, " k"]:
        """(v B Bᴴ + noise)⁻¹ r."""

        def product(g: Array) -> Array:
            return v * self.rotated.mv(self.rotated.rmv(g)) + noise * g

        diagonal = jax.lax.stop_gradient(v * self.energies + noise)
        return jax.lax.custom_linear_solve(product, r, lambda _, r: r / diagonal, lambda _, r: r / diagonal)

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " m"]:
        return matmul(self.basis, self.rotated.mv(x))

    def rmv(self, r: Inexact[Array, " m"]) -> Inexact[Array, " n"]:
        return self.rotated.rmv(self.rotate(r))

    def mv_var(self, v: Float[Array, "*#n"]) -> Float[Array, ""]:
        return jnp.sum(self.rotated.column_energy * v) / self.shape[0]

    def rmv_var(self, w: Float[Array, "*#m"]) -> Float[Array, " n"]:
        return self.rotated.column_energy * jnp.mean(w)


@jax.jit
def _decompose(matrix: Array) -> tuple[Array, Dense, Array]:
    outer = None
    if matrix.shape[0] > matrix.shape[1]:
        outer, matrix = jnp.linalg.qr(matrix)
    fixed, eps = jax.lax.stop_gradient(matrix), jnp.finfo(matrix.dtype).eps
    energies, basis = jnp.linalg.eigh(matmul(fixed, jnp.conj(fixed).T), symmetrize_input=False)

    def by_svd() -> tuple[Array, Array]:
        _, values, vectors = jnp.linalg.svd(jnp.linalg.qr(jnp.conj(fixed).T, mode="r"))
        return jnp.where(values > RANK_ULPS * eps * values[0], values**2, 0), jnp.conj(vectors).T

    # F Fᴴ is several times cheaper to decompose, but squares the condition number.
    enough = in_every_lane(energies[0] > eps**0.6 * energies[-1])
    energies, basis = jax.lax.cond(enough, lambda: (energies, basis), by_svd)
    rotated = jnp.where(energies[:, None] > 0, matmul(jnp.conj(basis).T, matrix), 0)
    return basis if outer is None else matmul(outer, basis), Dense(rotated), _energies(rotated)


@jax.custom_jvp
def _energies(rotated: Array) -> Array:
    return abs2(rotated).sum(1)


@_energies.defjvp
def _energies_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The derivative of the eigenvalues of B Bᴴ. That of the row norms agrees with it to first order only."""
    energies = _energies(*primals)
    _, change = jax.jvp(lambda B: jnp.linalg.eigvalsh(matmul(B, jnp.conj(B).T)), primals, tangents)
    return energies, change[jnp.argsort(jnp.argsort(energies))]
