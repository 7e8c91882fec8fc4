"""Priors on complex entries."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from jaxmf.numerics.arrays import abs2
from jaxmf.numerics.constraints import POSITIVE, UNIT, parameter
from jaxmf.numerics.logs import safe_log
from jaxmf.numerics.moments import Moments, gaussian_tilt
from jaxmf.numerics.quadrature import BUMP, spread
from jaxmf.priors.base import Prior
from jaxmf.priors.gauss_bernoulli import spike_and_slab
from jaxmf.priors.mixture import sparse_sample


class ComplexGaussBernoulli(Prior):
    """(1 − ρ) δ(x) + ρ · a circular complex Gaussian with E|x|² = var.

    The tilt is exp(2 Re(b̄ x) − a |x|²), so that r = b / a has noise E|r − x|² = 1 / a as in the real case.
    """

    is_complex: ClassVar[bool] = True

    rho: Float[Array, "*#n"] = parameter(UNIT)
    var: Float[Array, "*#n"] = parameter(POSITIVE, 1.0)

    def tilt(self, a: Float[Array, "*#n"], b: Complex[Array, "*n"]) -> Moments:
        zero = jnp.zeros_like(self.var)
        real, imag = (gaussian_tilt(zero, self.var / 2, 2 * a, 2 * part) for part in (b.real, b.imag))
        slab = Moments(real.log_z + imag.log_z, jax.lax.complex(real.mean, imag.mean), 2 * real.var)
        return spike_and_slab(self.rho, slab)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
        """Independent draws, complex with the precision of `dtype`."""
        dtype = jnp.result_type(dtype, jnp.complex64)
        return sparse_sample(
            key, self.rho, lambda key: jnp.sqrt(self.var) * jax.random.normal(key, shape, dtype), dtype
        )

    def log_density(self, r: Complex[Array, "*n"], noise: Float[Array, ""]) -> Float[Array, "*n"]:
        spike, slab = (-abs2(r) / var - jnp.log(jnp.pi * var) for var in (noise, noise + self.var))
        return jnp.logaddexp(safe_log(1 - self.rho) + spike, safe_log(self.rho) + slab)

    def panel_ends(self, noise: Float[Array, ""]) -> Float[Array, " ends"]:
        return spread(0.0, jnp.sqrt(jnp.stack([noise, noise + self.var])), (BUMP + 9) / 2.5)
