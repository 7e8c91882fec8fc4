"""A channel from log p(y | z) alone.

Z = ∫ p(y | z) N(z; ω, v) dz is summed on panels in t = (z − ω) / √v. They cover the Gaussian, and close in on
the steps of p, and on its peaks if y is continuous. Then g = E t / √v and dg = (Var t − 1) / v under the
posterior, which needs no derivative of p.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxmf.channels.base import Channel, Score
from jaxmf.channels.support import LADDER, draw_by_table
from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.checks import require
from jaxmf.numerics.derivatives import derivatives
from jaxmf.numerics.landmarks import invert
from jaxmf.numerics.moments import Moments, mix
from jaxmf.numerics.quadrature import spread, unsorted_panels
from jaxmf.numerics.truncated import LOG_SQRT_2PI

_GAUSSIAN = np.array([-16, -11, -8, -5.5, -3.5, -1.75, 0, 1.75, 3.5, 5.5, 8, 11, 16])
_SCAN = np.linspace(-8, 8, 65)
# Panel ends around a step and around a peak, in units of its width.
_STEP, _PEAK = np.array([-16, -4, 0, 4, 16.0]), np.array([-40, -12, -4, 0, 4, 12, 40.0])
# An impossible y counts as this unlikely, so that an estimate that is far off still gets a score.
_LEAST_LOG = -1e12


class Custom(Channel):
    """The channel whose log p(y | z) is `log_p(y, z, **parameters)`, entry by entry; it may be −∞.

    `labels` lists the values of y where it is discrete. The parameters are learned as unconstrained numbers.
    """

    log_p: Callable[..., Array]
    listed: tuple[float, ...] | None = eqx.field(static=True)
    parameters: dict[str, Array]

    def __init__(
        self, log_p: Callable[..., Array], labels: Sequence[float] | None = None, **parameters: Any
    ) -> None:
        if not callable(log_p):
            raise InputError(f"log_p must be a function of y and z, got {type(log_p).__name__}")
        # A Partial is a pytree without the function among its leaves, so the channel passes through `jit`.
        self.log_p = jax.tree_util.Partial(log_p)
        self.listed = None if labels is None else tuple(np.ravel(labels).astype(float).tolist())
        if self.listed is not None and not 2 <= len(set(self.listed)) == len(self.listed):
            raise InputError(f"labels must list at least two values, each once; got {labels}")
        self.parameters = {name: as_float(value) for name, value in parameters.items()}

    def log_likelihood(self, y: Float[Array, "*m"], z: Float[Array, "*m"]) -> Array:
        return self.log_p(y, z, **self.parameters)

    def labels(self) -> Float[Array, " j"] | None:
        return super().labels() if self.listed is None else jnp.array(self.listed)

    def check(self, y: ArrayLike) -> None:
        super().check(y)
        if (listed := self.listed) is not None:
            require("y", y, lambda y: np.isclose(y[..., None], listed).any(-1), f"one of the labels {listed}")

    def score(self, y: Float[Array, "*m"], omega: Float[Array, "*m"], v: Float[Array, "*#m"]) -> Score:
        if jnp.iscomplexobj(omega):
            raise InputError("a Custom channel takes real signals only")
        y, omega, v = jnp.broadcast_arrays(y, omega, v)
        rows = y.astype(omega.dtype).ravel(), omega.ravel(), v.astype(omega.dtype).ravel()
        return Score(*(x.reshape(y.shape) for x in _each(self, rows)))

    def sample(self, key: PRNGKeyArray, z: Float[Array, "*m"]) -> Array:
        if self.labels() is not None or self.adds_noise():
            return super().sample(key, z)
        return _draw(*jax.lax.stop_gradient((self, z)), key)


@jax.jit
def _draw(channel: Custom, z: Array, key: PRNGKeyArray) -> Array:
    return draw_by_table(functools.partial(_quantile, channel), z, jax.random.uniform(key, z.shape, z.dtype))


@jax.jit
def _each(channel: Custom, rows: tuple[Array, ...]) -> Any:
    """The score of each entry, in equal batches that keep the nodes in cache."""
    size = len(rows[0])
    padded = [jnp.pad(x, (0, -size % min(size, 256)), "edge") for x in rows]
    found = jax.lax.map(lambda row: _score(channel, *row), padded, batch_size=256)
    return jax.tree.map(lambda x: x[:size], found)


def _bounded(channel: Custom, y: Array, z: Array) -> Array:
    value = channel.log_likelihood(*jnp.broadcast_arrays(y, z)).astype(z.dtype)
    return jnp.where(value > _LEAST_LOG, value, _LEAST_LOG)


def _score(channel: Custom, y: Array, omega: Array, v: Array) -> Score:
    frozen, center, scale = jax.lax.stop_gradient((channel, omega, jnp.sqrt(v)))
    t, widths = _nodes(lambda t: _bounded(frozen, y, center + scale * t), v.dtype, channel.listed is None)
    # The nodes stay where they are in z, so that derivatives fall on the Gaussian, and not on a step.
    precision = jax.lax.rsqrt(v)
    moved = (t * scale + (center - omega)) * precision
    terms = jnp.log(jnp.maximum(widths, 1e-30) * scale * precision) + _bounded(channel, y, center + scale * t)
    log_z, mean, var = mix(Moments(terms - moved**2 / 2 - LOG_SQRT_2PI, moved, jnp.zeros_like(t)))
    # Where p hardly varies within √v, those differences are rounding, and p's own derivatives serve.
    _, slope, bend = derivatives(lambda z: _bounded(channel, y, z), omega)
    is_flat = jnp.abs(var - 1) + mean**2 < max(float(jnp.finfo(v.dtype).eps) ** 0.5, 1e-6)
    return Score(log_z, jnp.where(is_flat, slope, mean * precision), jnp.where(is_flat, bend, (var - 1) / v))


def _quantile(channel: Custom, z: Array, uniform: Array) -> Array:
    """The quantile of a continuous y given z; NaN if its density does not integrate to 1."""
    away = (jnp.abs(z) + 1e-3) * LADDER.astype(z.dtype)
    logs = _bounded(channel, away, z) + jnp.log(jnp.abs(away))
    scale = jnp.max(jnp.where(logs >= logs.max() - 20, jnp.abs(away), 0)) / 4
    t, widths = _nodes(lambda t: _bounded(channel, scale * t, z), z.dtype, True)
    chances = scale * widths * jnp.exp(_bounded(channel, scale * t, z))
    return jnp.where(jnp.abs(chances.sum() - 1) < 0.05, scale * invert(chances, t, uniform), jnp.nan)


def _nodes(log_p: Callable[[Array], Array], dtype: Any, has_peaks: bool) -> tuple[Array, Array]:
    """Panels for a Gaussian times p, around its three likeliest steps, or two steps and two peaks."""
    t = jnp.asarray(_SCAN, dtype)
    logs, spacing = log_p(t), float(_SCAN[1] - _SCAN[0])

    def strongest(heights: Array, places: Array, count: int, beats: Any = jnp.greater) -> Array:
        around = jnp.pad(heights, 1, constant_values=-jnp.inf)
        is_top = beats(heights, around[:-2]) & (heights >= around[2:])
        return places[jax.lax.top_k(jnp.where(is_top, heights - places**2 / 2, -jnp.inf), count)[1]]

    jumps = jnp.maximum(logs[1:], logs[:-1]) + jnp.log(-jnp.expm1(-jnp.abs(jnp.diff(logs))))
    # The two edges of a narrow bin are equal jumps side by side.
    steps = strongest(jumps, t[1:] - spacing / 2, 2 if has_peaks else 3, jnp.greater_equal)
    places = jnp.concatenate([steps, strongest(logs, t, 2)]) if has_peaks else steps
    is_step = np.arange(len(places)) < len(steps)

    def halve(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        places, widths, reach = state
        near = log_p(places + reach * np.array([[-1], [0], [1]], dtype))
        left, right = jnp.abs(jnp.diff(jnp.exp(near - near.max(0)), axis=0))
        move = jnp.where(is_step, jnp.where(left > right, -0.5, 0.5), near.argmax(0) - 1).astype(dtype)
        change = jnp.where(is_step, left + right, jnp.sqrt(jnp.maximum(2 * near[1] - near[0] - near[2], 0)))
        is_sharp = change > jnp.where(is_step, 0.3, 0.7)
        return places + move * reach, jnp.where(is_sharp, reach / change, widths), reach / 2

    start = places, jnp.full_like(places, 0.5), jnp.asarray(spacing / 2, dtype)
    places, widths, _ = jax.lax.fori_loop(0, 20 if dtype == jnp.float32 else 30, halve, start)
    parts = (slice(len(steps)), _STEP), (slice(len(steps), None), _PEAK)
    ends = [spread(places[part], widths[part], pattern) for part, pattern in parts]
    return unsorted_panels(jnp.concatenate([*ends, _GAUSSIAN.astype(dtype)]))
