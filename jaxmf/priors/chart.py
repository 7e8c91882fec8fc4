"""What a prior's log Z reveals: where its mass lies, its atoms and edges, and how to draw from it.

All of it comes from P(r), the density of x + N(0, noise), and from the posterior at r.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import abs2
from jaxmf.numerics.landmarks import Landmarks, invert, locate
from jaxmf.numerics.quadrature import BUMP, spread, unsorted_panels

if TYPE_CHECKING:
    from jaxmf.priors.base import Prior

MOST_FEATURES = 24
_PANELS = 96
# Distances from the mean, in standard deviations, at which the tails are looked for.
_LADDER = np.outer([-1, 1], np.geomspace(0.5, 4000, 80)).ravel()
# A sparse or heavy-tailed prior has mass many standard deviations out.
_FAR = np.array([12, 16, 22, 30, 42, 60, 90, 140, 220])
HEAVY_BUMP = np.concatenate([-_FAR, BUMP, _FAR])
# Beyond this many widths of the noise, an atom adds nothing to P(r).
_CLEAR = 7.5


class Chart(NamedTuple):
    """A prior's `landmarks`, its `mean` and `var`, and the `size` x² of the entries that carry its power."""

    landmarks: Landmarks
    mean: Float[Array, ""]
    var: Float[Array, ""]
    size: Float[Array, ""]

    def resolved(self, r: Array, noise: ArrayLike, resolution: float) -> Array:
        """The noise, raised to what log Z can bear at r."""
        return _resolved(r, noise, resolution, self.size)

    def panel_ends(self, noise: Array, resolution: float) -> Float[Array, " ends"]:
        """Points between which P(r) is smooth."""
        blur = jnp.sqrt(self.resolved(self.landmarks.places, noise, resolution))
        wide = spread(self.mean, jnp.sqrt(self.var + noise), HEAVY_BUMP)
        return jnp.concatenate([self.landmarks.panel_ends(blur, _PANELS), wide])


def _resolved(r: Array, noise: ArrayLike, resolution: float, size: Array) -> Array:
    return jnp.maximum(noise, jax.lax.stop_gradient(resolution * (abs2(r) + resolution**1.5 * size)))


def digits_kept(dtype: DTypeLike) -> float:
    """The least noise / r² at which log P(r) survives as a difference of terms of order r² / noise."""
    return float(jnp.finfo(dtype).eps) ** 0.6


def survey(prior: "Prior", dtype: DTypeLike) -> Chart:
    """Look for the extent of a prior and for its features."""
    prior = jax.lax.stop_gradient(prior)
    _, mean, var = jax.lax.stop_gradient(prior.moments(dtype))
    kept = digits_kept(dtype)
    mean, var = mean.real, jnp.maximum(var, kept * jnp.abs(mean) ** 2)

    def density(r: Array, noise: Array) -> Array:
        return jnp.exp(jax.lax.stop_gradient(prior.log_density(r + 0j if prior.is_complex else r, noise)))

    away = jnp.sqrt(var) * _LADDER.astype(var.dtype)
    power = jnp.nan_to_num(jnp.abs(away) ** 3 * density(mean + away, away**2 / 200) / var, posinf=0)
    reach = 1.2 * jnp.max(jnp.where(power > 1e-7, jnp.abs(away), 0), initial=jnp.sqrt(var))
    size = mean**2 + jnp.maximum(var, jnp.sum(power * away**2) / (3 * power.sum() + 1e-6))

    def profile(r: Array, sigma: Array) -> Array:
        return sigma ** (2 if prior.is_complex else 1) * density(r, sigma**2)

    def finest(r: Array) -> Array:
        return jnp.sqrt(_resolved(r, 0, kept, size))

    return Chart(locate(profile, mean - reach, mean + reach, finest, MOST_FEATURES), mean, var, size)


def draw(prior: "Prior", key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Draws from the atoms and from a table of the rest; NaN if their masses do not add up to 1."""
    if prior.moments(dtype).var.ndim:
        raise InputError(
            f"{type(prior).__name__} has parameters per entry; add a method sample(key, shape, dtype)"
        )
    chart = prior.chart(dtype)
    marks, kept = chart.landmarks, digits_kept(chart.size.dtype)

    sigma = jnp.sqrt(chart.resolved(marks.places, 0, kept))

    def climb(step: Array, x: Array) -> Array:
        """The posterior mean at r = x moves to an atom."""
        a = 10.0 ** jnp.maximum(step - 1, 0).astype(x.dtype) / sigma**2
        moved = prior.tilt(a, a * x).mean
        return jnp.where(jnp.abs(moved - marks.places) < 3 * sigma, moved, x)

    atoms = jax.lax.fori_loop(0, 6, climb, marks.places)
    atoms = jnp.where(jnp.abs(atoms) < sigma / 10, 0, atoms)
    ends = chart._replace(landmarks=marks._replace(places=atoms))
    r, widths = unsorted_panels(ends.panel_ends(0 * chart.var, kept))

    beside = atoms + _CLEAR * sigma * np.array([[0], [-1], [1]], atoms.dtype)
    points = jnp.concatenate([beside.ravel(), r])
    noise = chart.resolved(points, 0, kept)
    _, mean, var = prior.tilt(1 / noise, points / noise)
    density = jnp.nan_to_num(jnp.exp(prior.log_density(points, noise)))
    (top, left, right), count = density[: beside.size].reshape(beside.shape), beside.size
    is_atom = marks.found & (var[: len(atoms)] < sigma**2 / 2) & (top > 1.5 * jnp.maximum(left, right))
    is_atom &= ~jnp.tril(is_atom & (jnp.abs(atoms[:, None] - atoms) < sigma), -1).any(1)
    masses = jnp.where(is_atom, math.sqrt(2 * math.pi) * sigma * (top - (left + right) / 2), 0)

    # Under an atom, the rest has the density that it has on that side of it.
    under = is_atom & (jnp.abs(r[:, None] - atoms) < _CLEAR * sigma)
    hidden = jnp.where(under, jnp.where(r[:, None] < atoms, left, right), 0).max(1)
    chances = widths * jnp.where(under.any(1), hidden, density[count:])
    values = jnp.where(under.any(1) | ~jnp.isfinite(mean[count:]), r, mean[count:])

    steps, total = jnp.cumsum(masses), masses.sum() + chances.sum()
    uniform = total * jax.random.uniform(key, shape, r.dtype)
    rest = invert(chances, values, (uniform - steps[-1]) / jnp.maximum(chances.sum(), 1e-30))
    atom = atoms[jnp.searchsorted(steps, jnp.minimum(uniform, steps[-1] * (1 - 1e-6)), "right")]
    x = jnp.where((uniform < steps[-1]) | (chances.sum() < 1e-6), atom, rest)
    return jnp.where(jnp.abs(total - 1) < 0.01, x, jnp.nan).astype(dtype)
