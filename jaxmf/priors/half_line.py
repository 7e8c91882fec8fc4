"""Priors made of exponentials and Gaussians on half-lines."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmf.numerics.constraints import POSITIVE, REAL, UNIT, parameter
from jaxmf.numerics.logs import safe_log
from jaxmf.numerics.moments import Moments, stack
from jaxmf.numerics.quadrature import spread
from jaxmf.numerics.truncated import LOG_SQRT_2PI, tail
from jaxmf.priors.mixture import Mixture, sparse_sample


def _half_line(slope: Array, curvature: Array, center: Array, a: Array, b: Array) -> Moments:
    """Moments of exp(slope x − curvature x² / 2 + b u − a u² / 2) on x ≥ 0, where u = x − center."""
    width = jax.lax.rsqrt(a + curvature)
    cut = -(b + a * center + slope) * width
    kept = tail(cut)
    # Each form measures the mass from where the density peaks: at the wall, or inside.
    at_wall = -center * (b + a * center / 2) - jnp.log(jnp.where(cut > 0, kept.mean, 1))
    pull = jnp.where(cut > 0, 0, (b + slope - curvature * center) * width)
    inside = center * (slope - curvature * center / 2) + pull**2 / 2 + LOG_SQRT_2PI + kept.log_mass
    log_z = jnp.log(width) + jnp.where(cut > 0, at_wall, inside)
    return Moments(log_z, width * kept.excess, width**2 * kept.var)


def _spike(rho: Array, center: Array, a: Array, b: Array) -> Moments:
    log_z = safe_log(1 - rho) - center * (b + a * center / 2)
    return Moments(log_z, jnp.zeros_like(log_z), jnp.zeros_like(log_z))


class NonNegative(Mixture):
    """(1 − ρ) δ(x) + ρ · a slab, which is N(x; mean, var) given x ≥ 0."""

    rho: Float[Array, "*#n"] = parameter(UNIT)
    mean: Float[Array, "*#n"] = parameter(REAL, 0.0)
    var: Float[Array, "*#n"] = parameter(POSITIVE, 1.0)

    def parts(self, center: Array, a: Array, b: Array) -> Moments:
        zero, shape = jnp.zeros_like(self.var), (self.mean / self.var, 1 / self.var)
        slab = _half_line(*shape, center, a, b)
        log_z = slab.log_z - _half_line(*shape, zero, zero, zero).log_z + safe_log(self.rho)
        return stack(_spike(self.rho, center, a, b), slab._replace(log_z=log_z))

    def reach(self, b: Array) -> Array:
        return jnp.where(b > 0, self.var, 0)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
        return sparse_sample(key, self.rho, lambda key: self._slab(key, shape, dtype), dtype)

    def _slab(self, key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        cut = -self.mean / jnp.sqrt(self.var)
        # Inverting the upper tail by Newton's method stays exact however far out the cut lies.
        drop = jax.random.exponential(key, shape, dtype)
        target = tail(cut).log_mass - drop

        def improve(_: Array, z: Array) -> Array:
            beyond = tail(z)
            return z + (beyond.log_mass - target) / jnp.maximum(beyond.mean, 1e-30)

        z = jax.lax.fori_loop(0, 20, improve, jnp.sqrt(jnp.maximum(cut, 0) ** 2 + 2 * drop + 2))
        return jnp.sqrt(self.var) * jnp.maximum(z - cut, 0)

    def panel_ends(self, noise: Float[Array, ""]) -> Float[Array, " ends"]:
        slab = spread(jnp.maximum(self.mean, 0), jnp.sqrt(self.var + noise))
        return jnp.concatenate([super().panel_ends(noise), slab])


class Laplace(Mixture):
    """exp(−|x| / scale) / (2 scale), the Bayesian lasso; with `rho` below 1, x is otherwise zero."""

    scale: Float[Array, "*#n"] = parameter(POSITIVE, 1.0)
    rho: Float[Array, "*#n"] = parameter(UNIT, 1.0)

    def parts(self, center: Array, a: Array, b: Array) -> Moments:
        # A curvature too small to see keeps the Gaussian formulas valid at a = 0.
        shape = -1 / self.scale, jnp.finfo(center.dtype).eps / (16 * self.scale**2)
        up, down = _half_line(*shape, center, a, b), _half_line(*shape, -center, a, -b)
        log_share = safe_log(self.rho) - jnp.log(2 * self.scale)
        return stack(
            _spike(self.rho, center, a, b),
            Moments(up.log_z + log_share, up.mean, up.var),
            Moments(down.log_z + log_share, -down.mean, down.var),
        )

    def reach(self, b: Array) -> Array:
        return jnp.where(jnp.abs(b) * self.scale > 1, self.scale**2, 0)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
        return sparse_sample(
            key, self.rho, lambda key: self.scale * jax.random.laplace(key, shape, dtype), dtype
        )
