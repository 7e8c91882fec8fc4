"""The standard Gaussian restricted to a half-line or an interval, accurate far into its tails.

JAX's `erfcx` has holes and the derivatives of its `log_ndtr` lose all their digits, so neither is used.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import erfc
from jaxtyping import Array

from jaxmf.numerics.moments import Moments, mix
from jaxmf.numerics.quadrature import panels

LOG_SQRT_2PI = math.log(2 * math.pi) / 2
_FRACTION_DEPTH = 14


class Tail(NamedTuple):
    """z ~ N(0, 1) given z > x.

    Attributes:
        log_mass: log P(z > x).
        mean: E z, which is also the hazard φ(x) / P(z > x).
        excess: E z − x.
        var: The variance, 1 − mean · excess.
    """

    log_mass: Array
    mean: Array
    excess: Array
    var: Array


@jax.jit
def tail(x: Array) -> Tail:
    """The Gaussian beyond `x`, each field to nearly full relative precision."""
    switch = 5.0 if jnp.finfo(x.dtype).bits == 64 else 2.0
    is_far = x > switch
    near, far = jnp.where(is_far, switch, x), jnp.where(is_far, x, switch)

    lesser = erfc(jnp.where(near < 0, -near, near) / math.sqrt(2)) / 2
    mass = jnp.where(near < 0, 1 - lesser, lesser)
    mean = jnp.exp(-(near**2) / 2 - LOG_SQRT_2PI) / mass
    log_mass = jnp.where(near < 0, jnp.log1p(-lesser), jnp.log(mass))
    direct = Tail(log_mass, mean, mean - near, 1 - mean * (mean - near))

    # Laplace's continued fraction: excess = 1 / (x + 2 / (x + 3 / ...)), closed by its own fixed point.
    rest = 2 * _FRACTION_DEPTH / (far + jnp.sqrt(far**2 + 4 * _FRACTION_DEPTH + 2))
    for k in range(_FRACTION_DEPTH - 1, 1, -1):
        rest = k / (far + rest)
    excess = 1 / (far + rest)
    log_mass = -(far**2) / 2 - LOG_SQRT_2PI - jnp.log(far + excess)
    fraction = Tail(log_mass, far + excess, excess, excess * (rest - excess))
    return Tail(*(jnp.where(is_far, a, b) for a, b in zip(fraction, direct, strict=True)))


@jax.custom_jvp
def log_cdf(x: Array) -> Array:
    """log P(z < x), with two derivatives that hold in the tail."""
    return tail(-x).log_mass


@jax.custom_jvp
def _hazard(x: Array) -> Array:
    return tail(x).mean


log_cdf.defjvps(lambda step, _, x: step * _hazard(-x))
_hazard.defjvps(lambda step, hazard, x: step * hazard * tail(x).excess)


@jax.jit
def interval(low: Array, width: Array) -> tuple[Array, Array, Array]:
    """log P, mean and 1 − variance of z ~ N(0, 1) given low < z < low + width.

    The interval's middle must be at least 0, which a reflection arranges. `width` may be infinite.
    """
    low, width = jnp.broadcast_arrays(low, width)
    is_open = jnp.isinf(width)
    is_narrow = width * jnp.maximum(low + width / 2, 1) < 1

    wide = jnp.where(is_open | is_narrow, 1 + 2 * jnp.abs(low), width)
    inner, outer = tail(low), tail(low + wide)
    hazards = jnp.where(low > 0, inner.mean, 1) / outer.mean
    ratio = hazards * jnp.exp(-wide * (low + wide / 2))
    ratio = jnp.where(is_open, 0, jnp.where(low > 0, ratio, jnp.exp(outer.log_mass - inner.log_mass)))
    odds, gap = ratio / (1 - ratio), wide + outer.excess - inner.excess
    lost = (inner.mean * inner.excess - ratio * outer.mean * outer.excess + odds * gap**2) / (1 - ratio)
    difference = (inner.log_mass + jnp.log1p(-ratio), inner.mean - odds * gap, lost)

    # Two tails that nearly cancel leave no digits, but the density between them is then almost flat.
    u, weights = panels(jnp.stack([jnp.zeros_like(low), jnp.where(is_narrow, width, 1)]))
    flat = mix(Moments(jnp.log(weights) - u * (low + u / 2), u, jnp.zeros_like(u)))
    direct = (flat.log_z - low**2 / 2 - LOG_SQRT_2PI, low + flat.mean, 1 - flat.var)
    log_mass, mean, lost = (jnp.where(is_narrow, a, b) for a, b in zip(direct, difference, strict=True))
    return log_mass, mean, lost
