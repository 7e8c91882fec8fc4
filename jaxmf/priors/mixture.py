"""Priors that are sums of simple parts."""

import abc
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmf.numerics.logs import safe_log
from jaxmf.numerics.moments import Moments, gaussian_tilt, mix
from jaxmf.numerics.quadrature import spread
from jaxmf.priors.base import Prior
from jaxmf.priors.chart import HEAVY_BUMP


class Mixture(Prior):
    """A prior whose parts are tilted around a center near the posterior mean.

    Around zero, each part's log Z would carry the same b² / 2a, whose rounding hides their differences.
    """

    @abc.abstractmethod
    def parts(self, center: Array, a: Array, b: Array) -> Moments:
        """Moments of x under each part times exp(b u − a u² / 2), u = x − center, along a first axis."""

    @abc.abstractmethod
    def reach(self, b: Array) -> Array:
        """Roughly the variance that a field `b` can pull on. It affects rounding only."""

    def tilt(self, a: Float[Array, "*#n"], b: Float[Array, "*n"]) -> Moments:
        reach = jax.lax.stop_gradient(self.reach(b))
        rest = b / (1 + a * reach)
        center = rest * reach
        log_z, mean, var = mix(self.parts(center, a, rest))
        return Moments(log_z + center * (b + rest) / 2, mean, var)

    def log_density(self, r: Float[Array, "*n"], noise: Float[Array, ""]) -> Float[Array, "*n"]:
        return mix(self.parts(r, 1 / noise, jnp.zeros_like(r))).log_z - jnp.log(2 * jnp.pi * noise) / 2

    def panel_ends(self, noise: Float[Array, ""]) -> Float[Array, " ends"]:
        """These suit an atom or a kink at zero."""
        _, mean, var = self.moments(noise.dtype)
        return jnp.concatenate(
            [spread(0.0, jnp.sqrt(noise)), spread(mean, jnp.sqrt(var + noise), HEAVY_BUMP)]
        )


class GaussianParts(Mixture):
    """Σ weight · N(x; mean, var), where a variance of zero is an atom."""

    @abc.abstractmethod
    def components(self) -> tuple[Array, Array, Array]:
        """The weights, means and variances, along a last axis."""

    def _components_first(self, ndim: int) -> list[Array]:
        """The components along a first axis, ahead of at least `ndim` others."""
        arrays = jnp.broadcast_arrays(*self.components())
        return [jnp.moveaxis(x[(None,) * (ndim + 1 - x.ndim)], -1, 0) for x in arrays]

    def parts(self, center: Array, a: Array, b: Array) -> Moments:
        weight, mean, var = self._components_first(jnp.ndim(center))
        log_z = safe_log(weight) + gaussian_tilt(mean - center, var, a, b).log_z
        return gaussian_tilt(mean, var, a, b + a * center)._replace(log_z=log_z)

    def reach(self, b: Array) -> Array:
        return self.components()[2].max(-1)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
        choice_key, value_key = jax.random.split(key)
        weight, mean, var = self._components_first(len(shape))
        choice = jnp.sum(jax.random.uniform(choice_key, shape, dtype) >= jnp.cumsum(weight, 0)[:-1], 0)
        mean, var = (jnp.take_along_axis(x, choice[None], 0)[0] for x in (mean, var))
        return (mean + jnp.sqrt(var) * jax.random.normal(value_key, shape, dtype)).astype(dtype)

    def panel_ends(self, noise: Float[Array, ""]) -> Float[Array, " ends"]:
        _, mean, var = jnp.broadcast_arrays(*self.components())
        return spread(mean, jnp.sqrt(var + noise))


def with_spike(rho: Array, weights: Array, means: Array, variances: Array) -> tuple[Array, Array, Array]:
    """The components of (1 − ρ) δ(x) + ρ Σ weight · N(x; mean, var)."""
    weights, means, variances = jnp.broadcast_arrays(rho[..., None] * weights, means, variances)
    zero = jnp.zeros_like(means[..., :1])
    return (
        jnp.concatenate([1 - rho[..., None] + zero, weights], -1),
        jnp.concatenate([zero, means], -1),
        jnp.concatenate([zero, variances], -1),
    )


def sparse_sample(
    key: PRNGKeyArray, rho: Array, slab: Callable[[PRNGKeyArray], Array], dtype: DTypeLike
) -> Array:
    """Draws of (1 − ρ) δ(x) + ρ · the distribution that `slab` draws from."""
    support_key, value_key = jax.random.split(key)
    values = slab(value_key)
    support = jax.random.uniform(support_key, values.shape, jnp.finfo(jnp.result_type(dtype)).dtype) < rho
    return jnp.where(support, values, 0).astype(dtype)
