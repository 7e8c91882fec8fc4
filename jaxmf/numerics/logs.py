"""Arithmetic on logarithms in which −∞ is an exact zero, and no gradient is NaN."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxmf.numerics.arrays import in_every_lane

# Up to this length, XLA's CPU code for a chain of elementwise operations beats its code for a reduction.
SHORT_AXIS = 12


def fold(operation: Any, x: Array, axis: int = -1) -> Array:
    """Reduce an axis with one of JAX's ufuncs, such as `jnp.add` or `jnp.maximum`."""
    if 0 < x.shape[axis] <= SHORT_AXIS:
        slices = (jax.lax.index_in_dim(x, i, axis, keepdims=False) for i in range(x.shape[axis]))
        return functools.reduce(operation, slices)
    return operation.reduce(x, axis)


def finite_part(x: Array) -> Array:
    """x, with zero in place of ±∞."""
    return jnp.where(jnp.isinf(x), 0, x)


def safe_log(x: Array) -> Array:
    """log x, which from x = 0 down is −∞ with gradient zero."""
    return jnp.where(x <= 0, -jnp.inf, jnp.log(jnp.where(x <= 0, 1, x)))


def log_sum(x: Array, axis: int = -1) -> Array:
    """log Σ exp x."""
    top = finite_part(fold(jnp.maximum, jax.lax.stop_gradient(x), axis))
    return top + safe_log(fold(jnp.add, jnp.exp(x - jnp.expand_dims(top, axis)), axis))


@jax.custom_jvp
def log_add(a: Array, b: Array) -> Array:
    """log(exp a + exp b)."""
    return jnp.maximum(a, b) + jnp.log1p(jnp.exp(-jnp.abs(gap(a, b))))


@log_add.defjvp
def _log_add_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    lead = gap(*primals)
    return log_add(*primals), jax.nn.sigmoid(lead) * tangents[0] + jax.nn.sigmoid(-lead) * tangents[1]


def gap(a: Array, b: Array) -> Array:
    """a − b, which is zero where they are the same infinity."""
    return jnp.where((a == b) & jnp.isinf(a), 0, a - b)


def log_sigmoid(x: Array) -> Array:
    """log P(1) of a bit with log-odds x."""
    return -log_add(jnp.zeros_like(x), -x)


@jax.custom_jvp
def box_plus(a: Array, b: Array) -> Array:
    """2 atanh(tanh(a/2) tanh(b/2)), in a form that neither saturates nor overflows."""
    x, y = jnp.abs(a), jnp.abs(b)
    apart = jnp.where(x == y, 0, jnp.abs(x - y))
    size = jnp.minimum(x, y) + jnp.log((1 + jnp.exp(-(x + y))) / (1 + jnp.exp(-apart)))
    return jnp.where(a * b < 0, -size, size)


@box_plus.defjvp
def _box_plus_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    a, b = primals
    along, against = jnp.tanh(gap(a, -b) / 2), jnp.tanh(gap(a, b) / 2)
    return box_plus(a, b), ((along - against) * tangents[0] + (along + against) * tangents[1]) / 2


def box_min(a: Array, b: Array) -> Array:
    """The limit of `box_plus` at large arguments: sign(a) sign(b) min(|a|, |b|)."""
    size = jnp.minimum(jnp.abs(a), jnp.abs(b))
    return jnp.where((a < 0) != (b < 0), -size, size)


def top_to_zero(x: Array) -> Array:
    """Log-weights shifted so that the greatest along the last axis is zero; NaN if all are −∞."""
    return x - fold(jnp.maximum, x)[..., None]


def large_constant(top: Any) -> Any:
    """What to take out of log-weights whose greatest is `top`, before their differences drown in rounding.

    It is a multiple of 64, so ordinary weights stay as they are. A NumPy array keeps its precision.
    """
    xp = top.__array_namespace__()
    return 64 * xp.round(xp.where(xp.isfinite(top), top, 0) / 64)


def normalized(x: Array) -> Array:
    """Log-weights along the last axis as log-probabilities; all −∞ stays so."""
    x = x - finite_part(fold(jnp.maximum, jax.lax.stop_gradient(x)))[..., None]
    return x - finite_part(safe_log(fold(jnp.add, jnp.exp(x))))[..., None]


def unless_underflowed(sums: Array, fast: Callable[[], Array], in_logs: Callable[[], Array]) -> Array:
    """`fast()` if all `sums` are so far above the least float that no lost term matters; else `in_logs()`."""
    safe = jax.lax.stop_gradient(sums).min(initial=1) > 1e10 * jnp.finfo(sums.dtype).tiny
    return jax.lax.cond(in_every_lane(safe), fast, jax.checkpoint(in_logs))


def bit_weights(odds: Array) -> tuple[Array, Array]:
    """The log-weights ∓odds/2 of states 0 and 1. Infinite odds leave one state, with weight 1."""
    return jnp.where(odds == -jnp.inf, 0, -odds / 2), jnp.where(odds == jnp.inf, 0, odds / 2)
