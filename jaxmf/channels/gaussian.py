"""Additive Gaussian noise, with or without outliers."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Inexact, PRNGKeyArray

from jaxmf.channels.base import Channel, Score
from jaxmf.numerics.arrays import abs2, reciprocal
from jaxmf.numerics.constraints import NONNEGATIVE, POSITIVE, UNIT, parameter
from jaxmf.numerics.logs import safe_log
from jaxmf.numerics.moments import Moments, mix, stack
from jaxmf.numerics.quadrature import rings, spread, unsorted_panels


def add_noise(key: PRNGKeyArray, z: Array, var: Array) -> Array:
    """z + N(0, var); circular if `z` is complex."""
    return z + jnp.sqrt(var).astype(z.dtype) * jax.random.normal(key, z.shape, z.dtype)


def normal_score(residual: Array, var: Array) -> Score:
    """The score of N(y; ω, var), given y − ω."""
    precision = reciprocal(var)
    g = residual * precision
    if jnp.iscomplexobj(residual):
        return Score(jnp.log(precision / jnp.pi) - abs2(residual) * precision, g, -precision)
    return Score((jnp.log(precision / (2 * jnp.pi)) - g * residual) / 2, g, -precision)


def _outcomes(channel: Channel, omega: Array, v: Array, variances: Array) -> tuple[Array, Array]:
    """`outcomes` for noise with these scales. Complex noise is circular, so one node stands for its ring."""
    noise, weights = (rings if jnp.iscomplexobj(omega) else unsorted_panels)(spread(0.0, jnp.sqrt(variances)))
    noise = noise.astype(omega.dtype)[:, None]
    return omega + noise, weights[:, None] * jnp.exp(channel.log_z(noise, jnp.zeros_like(noise), v))


class Gaussian(Channel):
    """y = z + N(0, var); `var=0` is the noiseless case. For complex data, var = E|y − z|²."""

    is_additive: ClassVar[bool] = True
    is_log_concave: ClassVar[bool] = True
    has_own_quadrature: ClassVar[bool] = True

    var: Float[Array, "*#m"] = parameter(NONNEGATIVE, 0.0)

    def score(self, y: Inexact[Array, "*m"], omega: Inexact[Array, "*m"], v: Float[Array, "*#m"]) -> Score:
        return normal_score(y - omega, v + self.var)

    def white_noise(self) -> Float[Array, ""] | None:
        # A subclass with a score of its own is another likelihood.
        return self.var if self.var.ndim == 0 and type(self).score is Gaussian.score else None

    def sample(self, key: PRNGKeyArray, z: Inexact[Array, "*m"]) -> Array:
        return add_noise(key, z, self.var)

    def prediction_error(self, q: Array, v: Array, gain: ArrayLike, is_complex: bool) -> Float[Array, ""]:
        return self.var + v + (gain - 1) ** 2 * q

    def outcomes(self, omega: Float[Array, " k"], v: Float[Array, ""]) -> tuple[Array, Float[Array, "j k"]]:
        return _outcomes(self, omega, v, v + self.var)


class Outliers(Channel):
    """y = z + N(0, var), with a further N(0, outlier_var) on a `fraction` of the measurements."""

    is_additive: ClassVar[bool] = True
    has_own_quadrature: ClassVar[bool] = True

    var: Float[Array, "*#m"] = parameter(NONNEGATIVE, 0.0)
    fraction: Float[Array, "*#m"] = parameter(UNIT, 0.05)
    outlier_var: Float[Array, "*#m"] = parameter(POSITIVE, 1.0)

    def score(self, y: Inexact[Array, "*m"], omega: Inexact[Array, "*m"], v: Float[Array, "*#m"]) -> Score:
        clean, wild = (
            normal_score(y - omega, v + self.var),
            normal_score(y - omega, v + self.var + self.outlier_var),
        )
        parts = stack(
            Moments(clean.log_z + safe_log(1 - self.fraction), clean.g, clean.dg),
            Moments(wild.log_z + safe_log(self.fraction), wild.g, wild.dg),
        )
        return Score(*mix(parts))

    def sample(self, key: PRNGKeyArray, z: Inexact[Array, "*m"]) -> Array:
        choice_key, noise_key = jax.random.split(key)
        wild = jax.random.uniform(choice_key, z.shape, z.real.dtype) < self.fraction
        return add_noise(noise_key, z, self.var + wild * self.outlier_var)

    def outcomes(self, omega: Float[Array, " k"], v: Float[Array, ""]) -> tuple[Array, Float[Array, "j k"]]:
        return _outcomes(self, omega, v, jnp.stack([v + self.var, v + self.var + self.outlier_var]))

    def resolution(self, power: Float[Array, ""]) -> float:
        """Below this, the squared scores of the two kinds of noise overflow."""
        return float(jnp.finfo(self.var.dtype).tiny) ** 0.4
