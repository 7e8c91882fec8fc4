"""The top eigenpair of a Hermitian map A, by Lanczos's recurrence βₖ qₖ₊₁ = A qₖ − αₖ qₖ − βₖ₋₁ qₖ₋₁."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Inexact, Int

from jaxmf.numerics.arrays import inner, matmul
from jaxmf.numerics.keys import fast_key


class Lanczos(NamedTuple):
    """After k steps: βₖ₋₁ qₖ₋₁ and qₖ, the earlier q, and the tridiagonal matrix of α and β."""

    k: Int[Array, ""]
    behind: Inexact[Array, " n"]
    current: Inexact[Array, " n"]
    basis: Inexact[Array, "steps n"]
    alpha: Float[Array, " steps"]
    beta: Float[Array, " steps"]

    @classmethod
    def start(cls, n: int, dtype: DTypeLike, steps: int) -> "Lanczos":
        """A fixed random unit vector, and room for `steps` steps."""
        first = jax.random.normal(fast_key(jax.random.key(0)), (n,), jnp.float32).astype(dtype)
        none = jnp.zeros(steps, first.real.dtype)
        first /= jnp.sqrt(inner(first, first))
        return cls(jnp.int32(0), jnp.zeros_like(first), first, jnp.zeros((steps, n), dtype), none, none)

    def after(self, image: Inexact[Array, " n"]) -> "Lanczos":
        """One step, given A qₖ."""
        alpha = inner(self.current, image)
        rest = image - alpha * self.current - self.behind
        beta = jnp.sqrt(inner(rest, rest))
        # Once the Krylov space is exhausted, what is left is rounding error.
        alive = beta > jnp.finfo(beta.dtype).eps ** 0.5 * jnp.sqrt(inner(image, image))
        beta, following = jnp.where(alive, beta, 0), jnp.where(alive, rest / jnp.where(alive, beta, 1), 0)
        kept = (
            old.at[self.k].set(new) for old, new in zip(self[3:], (self.current, alpha, beta), strict=True)
        )
        return Lanczos(self.k + 1, beta * self.current, following, *kept)

    def ritz(self) -> tuple[Array, Array]:
        """The eigenvalues and eigenvectors of the tridiagonal matrix."""
        beside = self.beta[:-1]
        return jnp.linalg.eigh(jnp.diag(self.alpha) + jnp.diag(beside, 1) + jnp.diag(beside, -1))

    def top(self) -> tuple[Array, Array]:
        """The largest eigenvalue, from below, and its unit vector."""
        values, vectors = self.ritz()
        vector = matmul(vectors[:, -1].astype(self.basis.dtype), self.basis)
        size = jnp.sqrt(inner(vector, vector))
        return values[-1], vector / jnp.where(size > 0, size, 1)


def top_eigenpair(
    apply: Callable[[Array], Array], n: int, dtype: DTypeLike, steps: int
) -> tuple[Array, Array]:
    """`Lanczos.top` after `steps` steps. The basis takes memory only if the vector is used."""
    first = Lanczos.start(n, dtype, steps := min(steps, n))
    return jax.lax.scan(lambda now, _: (now.after(apply(now.current)), None), first, length=steps)[0].top()
