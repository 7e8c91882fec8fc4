"""The two scalar problems of one model, tabulated once in float64 and then interpolated on the host.

Every fixed point of Bayes-optimal inference is arithmetic on these tables, at any rate and for any spectrum.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import expit

from jaxmf.channels import Channel
from jaxmf.numerics.arrays import cast
from jaxmf.priors import Prior
from jaxmf.theory.scalar import Scalar, Source, over_entries, varying_axes

# The input side is tabulated against log(noise / var), and the output side against log(v / q).
LOG_NOISES = np.linspace(-48, 15, 253)
LOG_RATIOS = np.concatenate([np.arange(-46.75, -10, 1.75), np.arange(-10, 6, 0.5), np.arange(6, 19, 1.25)])
# The input side is integrated at these of its points, which lie closest where transitions do.
_INTEGRATED = np.concatenate(
    [np.arange(-48, -16, 2), np.arange(-16, -11, 0.5), np.arange(-11, 6, 0.25), np.arange(6, 16)]
)
_STENCIL = 6
# An error below this share of the noise is exact recovery.
_LEAST_SHARE = 1e-40


def interpolate(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The polynomial through the nearest knots, along the last axis of `values`; a line beyond the ends."""
    inside = np.clip(x, knots[0], knots[-1])
    first = np.clip(np.searchsorted(knots, inside) - _STENCIL // 2, 0, len(knots) - _STENCIL)
    near = first + np.arange(_STENCIL)[:, None]
    at, heights = knots[near], values[..., near]
    for k in range(1, _STENCIL):  # Neville's scheme
        rise = np.diff(heights, axis=-2) / (at[k:] - at[:-k])
        heights = heights[..., :-1, :] + (inside - at[:-k]) * rise
    slopes = np.diff(values) / np.diff(knots)
    return heights[..., 0, :] + (x - inside) * np.where(x < inside, slopes[..., :1], slopes[..., -1:])


class InputTable(NamedTuple):
    """x seen through each `noise`: its `mse`, `overlap` and mutual `information`, and E x²."""

    noise: np.ndarray
    mse: np.ndarray
    overlap: np.ndarray
    information: np.ndarray
    power: float


class OutputTable(NamedTuple):
    """Rows over `LOG_RATIOS`, in forms that are straight lines toward both ends.

    They are the log-odds of v · fisher, H(y | ω) + log(fisher) / 2, and the log of the generalization error.
    """

    rows: np.ndarray

    def at(self, q: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The variance Δ of Gaussian noise with the same Fisher information, H(y | ω), and the error."""
        odds, entropy, error = interpolate(np.log(v / q), LOG_RATIOS, self.rows)
        return v * np.exp(-odds), entropy + np.log(v / expit(odds)) / 2, np.exp(error)


@eqx.filter_jit
def _input_rows(make: Callable[[], Prior]) -> Any:
    source = Source(make())

    def row(noise: Scalar) -> tuple[Array, ...]:
        return noise, *source.average(lambda prior: prior.summary(noise))

    return jax.lax.map(
        row, jnp.maximum(source.var, _LEAST_SHARE * (1 + source.power)) * np.exp(_INTEGRATED)
    ), source.power


@eqx.filter_jit
def _output_rows(make: Callable[[], Channel], power: Scalar, is_complex: bool) -> Any:
    channel = cast(make(), power.dtype)
    channel = channel if 0 in varying_axes(channel) else channel.charted(power, is_complex)

    def row(ratio: Scalar) -> tuple[Array, ...]:
        q, v = power / (1 + ratio), power * ratio / (1 + ratio)
        return over_entries(
            lambda one: (*one.output(q, v, is_complex), one.prediction_error(q, v, 1.0, is_complex)), channel
        )

    return jax.lax.map(row, jnp.asarray(np.exp(LOG_RATIOS)))


def in_double(tree: Any) -> Any:
    """The tree with its floating leaves on the host, in double precision."""

    def convert(x: Any) -> Any:
        return np.asarray(x, complex if np.iscomplexobj(x) else float) if eqx.is_inexact_array_like(x) else x

    return jax.tree.map(convert, tree)


def input_table(make: Callable[[], Prior]) -> InputTable:
    """The input side of the prior `make()`. A `jax.tree_util.Partial` compiles once for all its values."""
    with jax.enable_x64(True):
        (noise, mse, overlap, information), power = jax.device_get(_input_rows(in_double(make)))
    logs = np.log([noise, np.maximum(mse, _LEAST_SHARE * noise), np.maximum(overlap, 1e-80)])
    noise, mse, overlap = np.exp(interpolate(LOG_NOISES, _INTEGRATED, logs))
    return InputTable(
        noise, mse, overlap, interpolate(LOG_NOISES, _INTEGRATED, information), max(float(power), 1e-80)
    )


def output_table(make: Callable[[], Channel], power: float, is_complex: bool) -> OutputTable:
    """The output side of the channel `make()`, where E|z|² = `power`."""
    v = power * expit(LOG_RATIOS)
    if (noise := make().white_noise()) is not None:
        error = float(noise) + v
        fisher, entropy = 1 / error, np.log((1 if is_complex else 2) * np.pi * np.e * error) / 2
    else:
        with jax.enable_x64(True):
            fisher, entropy, error = jax.device_get(
                _output_rows(in_double(make), np.array(power), is_complex)
            )
    share = np.clip(v * fisher, _LEAST_SHARE, 1 - 1e-14)
    rows = np.log(share / (1 - share)), entropy + np.log(share / v) / 2, np.log(np.maximum(error, 1e-300))
    return OutputTable(np.stack(rows))
