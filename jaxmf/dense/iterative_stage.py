"""VAMP's linear stage for an operator that can only be applied."""

import dataclasses
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxmf.dense.linear_stage import Cavity, Stage
from jaxmf.numerics.arrays import abs2, average
from jaxmf.numerics.conjugate_gradients import conjugate_gradients
from jaxmf.numerics.keys import fast_key
from jaxmf.operators import Operator
from jaxmf.priors import Prior

# Conjugate gradients resume where the last step left off, so each step need only cut their residual.
CG_TOLERANCE = 0.03
CG_STEPS = 50
# Synthetic problems solved beside the real one. One is enough to average over many measurements at once.
PROBES = 4
MANY = 2**14
# The noise is taken to be at least this share of the uncertainty in F x, which bounds the condition number.
# Without noise that uncertainty vanishes as x is found, so the answer is still exact.
LEAST_NOISE = 1e-3


class Iterative(Stage):
    """Conjugate gradients on (Fᴴ F + noise / v) δ = Fᴴ (target − F r), where δ = v Fᴴ g is the move from r.

    Each of the prior's groups or neighborhoods has its own variance. Averages come from synthetic problems
    with x − r = √v u and noise √noise w, for fixed random signs u and w: their Fᴴ g has mean square e, and
    their error has mean square v (1 − v e).

    Attributes:
        energies: Roughly the squared norm of each column, for Jacobi's preconditioner.
        exact: Whether each step solves to the end, as its derivative assumes.
    """

    F: Operator
    prior: Prior
    u: Float[Array, "probes n"]
    w: Float[Array, "probes m"]
    energies: Float[Array, "*#n"]
    white: bool = eqx.field(static=True, default=False)
    exact: bool = eqx.field(static=True, default=False)

    @classmethod
    def of(cls, F: Operator, prior: Prior, dtype: DTypeLike, exact: bool = False) -> "Iterative":
        """The stage for measurements of this dtype."""
        probes = 1 if not prior.is_local and min(F.shape) >= MANY else PROBES
        signs = jax.random.bernoulli(fast_key(jax.random.key(0)), np.float32(0.5), (probes, sum(F.shape)))
        w, u = jnp.split(jnp.where(signs, 1, -1).astype(jnp.finfo(dtype).dtype), F.shape[:1], 1)
        if prior.is_local:
            energies = prior.local_average(abs2(jax.vmap(F.rmv)(w.astype(dtype))).mean(0))
        else:
            energies = F.rmv_var(jnp.ones((), w.dtype))
        return cls(F, prior, u, w, energies, exact=exact)

    def pool(self, var: Array) -> Array:
        return self.prior.pool(var)

    def cold(self, mean: Array, target: Array) -> tuple[Array, Array]:
        return jnp.zeros_like(target), jnp.pad(mean[None], ((0, len(self.u)), (0, 0)))

    def for_white_noise(self, y: Array) -> Stage:
        return dataclasses.replace(self, white=True)

    def __call__(self, r: Array, v: Array, target: Array, noise: Array, warm: Any) -> Cavity:
        ratio, spread = len(r) / len(target), self.energies * v
        # Capping the spread keeps a few entries with a huge variance, which are easy to solve for, out of it.
        typical = average(jnp.minimum(spread, 10 * jnp.exp(average(jnp.log(spread + noise)))))
        added = jnp.maximum(LEAST_NOISE * ratio * typical - noise, 0)
        noise = noise + added

        centers = jnp.concatenate([r[None], -jnp.sqrt(v) * self.u])
        targets = jnp.concatenate([target[None], jnp.sqrt(noise) * self.w])
        moves = jax.vmap(lambda *one: self._solve(noise / v, *one))(centers, targets, warm[1] - centers)
        means = centers + moves
        g = (targets - jax.vmap(self.F.mv)(means)) / noise

        kept = jnp.maximum(
            self.prior.local_average(abs2(means[1:]).mean(0) / v), jnp.finfo(noise.dtype).eps ** 2
        )
        a, d = self.prior.local_average(abs2(moves[1:] / v).mean(0)) / kept, average(abs2(g[1:]))
        b, warm = a * means[0] + moves[0] / v, (g[0], means)
        if self.white:
            # The spread of C's eigenvalues is unknown. Blaming the noise for all misfit never overshoots.
            return Cavity(a, b, g[0], g[0] * jnp.sqrt(noise / d), added, warm)
        return Cavity(a, b, g[0], g[0] / d, ratio * average(a * v / (1 + a * v)) / d + added, warm)

    def _solve(self, ridge: Array, center: Array, target: Array, guess: Array) -> Array:
        scale = jax.lax.stop_gradient(jax.lax.rsqrt(self.energies + ridge))
        tight = float(jnp.finfo(scale.dtype).eps) ** 0.6, 20 * CG_STEPS

        def gradient(move: Array) -> Array:
            return self.F.rmv(self.F.mv(center + move) - target) + ridge * move

        def curvature(move: Array) -> Array:
            return self.F.rmv(self.F.mv(move)) + ridge * move

        def invert(apply: Any, source: Array, tol: float, steps: int) -> Array:
            return scale * conjugate_gradients(lambda x: scale * apply(scale * x), scale * source, tol, steps)

        def improve(gradient: Any, move: Array) -> Array:
            move -= invert(curvature, gradient(move), *(tight if self.exact else (CG_TOLERANCE, CG_STEPS)))
            # Dividing by v magnifies the error where v is tiny; there a Jacobi step is exact.
            return move - scale**4 * ridge * gradient(move)

        def exactly(slope: Any, change: Array) -> Array:
            solve = functools.partial(invert, tol=tight[0], steps=tight[1])
            return jax.lax.custom_linear_solve(slope, change, solve, solve)

        return jax.lax.custom_root(gradient, guess, improve, exactly)
