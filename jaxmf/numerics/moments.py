"""The first three cumulants of a measure, and of sums of measures."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxmf.numerics.arrays import abs2
from jaxmf.numerics.logs import fold


class Moments(NamedTuple):
    """The log normalizer, mean and variance of a measure, such as a tilted prior."""

    log_z: Array
    mean: Array
    var: Array


def stack(*parts: Moments) -> Moments:
    """The parts along a new first axis."""
    values = jnp.broadcast_arrays(*(value for part in parts for value in part))
    return Moments(*(jnp.stack(values[k::3]) for k in range(3)))


def mix(parts: Moments) -> Moments:
    """Moments of the sum of the measures along the first axis."""
    log_z, mean, var = parts

    # XLA may round a recomputed log Z differently, and one ulp of a huge one would overflow the weights.
    log_z = jax.lax.optimization_barrier(log_z)
    top = jax.lax.stop_gradient(fold(jnp.maximum, log_z, 0))
    weight = jnp.exp(log_z - top)
    z = fold(jnp.add, weight, 0)
    center = fold(jnp.add, weight * mean, 0) / z
    # A sum of positive terms: E[x²] − E[x]² cancels in float32.
    return Moments(top + jnp.log(z), center, fold(jnp.add, weight * (var + abs2(mean - center)), 0) / z)


def gaussian_tilt(mean: Array, var: Array, a: Array, b: Array) -> Moments:
    """Moments of N(x; mean, var) exp(b x − a x² / 2)."""
    shrink = 1 / (1 + a * var)
    return Moments(_gaussian_log_z(mean, var, a, b), (mean + b * var) * shrink, var * shrink)


@jax.custom_jvp
def _gaussian_log_z(mean: Array, var: Array, a: Array, b: Array) -> Array:
    shrink = 1 / (1 + a * var)
    return (b * ((mean + b * var) * shrink) + mean * (b - a * mean) * shrink + jnp.log(shrink)) / 2


@_gaussian_log_z.defjvp
def _gaussian_log_z_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # Automatic differentiation would subtract terms of order a, and EM needs these slopes as a → ∞.
    mean, var, a, b = primals
    d_mean, d_var, d_a, d_b = tangents
    tilted, shrink = gaussian_tilt(*primals), 1 / (1 + a * var)
    pull = (b - a * mean) * shrink
    slope = pull * d_mean + (pull**2 - a * shrink) / 2 * d_var
    return tilted.log_z, slope + tilted.mean * d_b - (tilted.var + tilted.mean**2) / 2 * d_a
