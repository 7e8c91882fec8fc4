"""The sparse prior of compressed sensing."""

import jax
import jax.numpy as jnp
from jax.nn import sigmoid
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmf.numerics.arrays import abs2
from jaxmf.numerics.constraints import POSITIVE, REAL, UNIT, parameter
from jaxmf.numerics.logs import safe_log
from jaxmf.numerics.moments import Moments, gaussian_tilt
from jaxmf.numerics.quadrature import standard_normal
from jaxmf.priors.mixture import GaussianParts, sparse_sample, with_spike


def spike_and_slab(rho: Array, slab: Moments) -> Moments:
    """Moments of (1 − ρ) δ(x) + ρ slab."""
    log_slab, log_spike = safe_log(rho) + slab.log_z, safe_log(1 - rho)
    on, off = sigmoid(log_slab - log_spike), sigmoid(log_spike - log_slab)
    # A sum of positive terms: E[x²] − E[x]² cancels in float32 as a grows.
    var = on * (slab.var + off * abs2(slab.mean))
    return Moments(jnp.logaddexp(log_slab, log_spike), on * slab.mean, var)


class GaussBernoulli(GaussianParts):
    """The spike-and-slab prior (1 − ρ) δ(x) + ρ N(x; mean, var)."""

    rho: Float[Array, "*#n"] = parameter(UNIT)
    mean: Float[Array, "*#n"] = parameter(REAL, 0.0)
    var: Float[Array, "*#n"] = parameter(POSITIVE, 1.0)

    def components(self) -> tuple[Array, Array, Array]:
        return with_spike(self.rho, jnp.ones(1, self.rho.dtype), self.mean[..., None], self.var[..., None])

    def tilt(self, a: Float[Array, "*#n"], b: Float[Array, "*n"]) -> Moments:
        return spike_and_slab(self.rho, gaussian_tilt(self.mean, self.var, a, b))

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
        return sparse_sample(
            key,
            self.rho,
            lambda key: self.mean + jnp.sqrt(self.var) * jax.random.normal(key, shape, dtype),
            dtype,
        )

    def _seen_from_spike(self, noise: Array) -> tuple[Moments, Array]:
        """The tilted slab at observations of the spike alone, with their weights.

        Averaging over the spike leaves one scale in the integrand, where the trapezoid rule is exact.
        """
        z, weights = standard_normal(noise.dtype)
        slab = gaussian_tilt(self.mean, self.var, 1 / noise, z * jax.lax.rsqrt(noise))
        return slab._replace(log_z=slab.log_z + safe_log(self.rho) - safe_log(1 - self.rho)), weights

    def mmse(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        """ρ · slab variance + (1 − ρ) E[P(slab | r) · slab mean²], over the spike."""
        slab, weights = self._seen_from_spike(noise)
        return self.rho * slab.var + (1 - self.rho) * jnp.sum(weights * sigmoid(slab.log_z) * slab.mean**2)

    def overlap(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        """ρ E[P(slab | r) · slab mean²] over the slab where that is smooth, and else the difference."""
        z, weights = standard_normal(noise.dtype)
        r = self.mean + z * jnp.sqrt(noise + self.var)
        slab = gaussian_tilt(self.mean, self.var, 1 / noise, r / noise)
        on = sigmoid(slab.log_z + safe_log(self.rho) - safe_log(1 - self.rho))
        rest = self.rho * (self.var + self.mean**2) - self.mmse(noise)
        return jnp.where(
            noise > self.var + self.mean**2, self.rho * jnp.sum(weights * on * slab.mean**2), rest
        )

    def information(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        """ρ · the slab's information + the support's entropy − what r leaves of that entropy."""
        slab, weights = self._seen_from_spike(noise)
        odds = jnp.clip(slab.log_z, -60, 1e4)
        lesser = jnp.exp(-jnp.minimum(jnp.abs(odds), 40))
        # The binary entropy of P(slab | r), divided by P(spike | r).
        doubt = ((1 + lesser) * jnp.log1p(lesser) / lesser + jnp.abs(odds)) * jnp.where(odds > 0, 1, lesser)
        entropy = -sum(p * jnp.log(jnp.where(p > 0, p, 1)) for p in (self.rho, 1 - self.rho))
        return (
            self.rho * jnp.log1p(self.var / noise) / 2 + entropy - (1 - self.rho) * jnp.sum(weights * doubt)
        )
