"""Where the solutions of a random constraint problem cluster and condense, from one constraint's table.

The transitions are those of Krzakala, Montanari, Ricci-Tersenghi, Semerjian and Zdeborová (2007). Each signal
h of `Reconstruction` has a fixed point at some density α(h). Clustering is the least α(h). The Kesten–Stigum
point is α(0). Condensation is where the complexity Σ turns negative, or the Kesten–Stigum point if sooner.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray
from numpy.polynomial import Polynomial
from scipy.special import xlogy

from jaxmf.errors import InputError
from jaxmf.numerics.checks import require, require_whole
from jaxmf.theory.population import BLOCK, Measured, poisson_reach, quantiles
from jaxmf.theory.reconstruction import Reconstruction

MOST_ENTRIES, MOST_STATES, MOST_DEGREE = 256, 12, 2000
# The densities in use, as multiples of the one at which the annealed entropy vanishes.
DENSITIES = np.array([0.15, 1.15])
# The scan lowers log h by STRIDE at a time, until α(h) has risen by RISE or h is below FAINT.
STRIDE, RISE, FAINT = 0.2, 1.06, 0.04
# The signal that stands for zero, and the relative error that this may leave in α.
ZERO, ZERO_ERROR = 2e-3, 2e-3
# Blocks of generations are few and not quite independent, so their spread understates the error.
SAFETY = 1.3
# Condensation gets up to three long runs to reach the relative error GOAL. XORSAT's closed forms rule out
# a bias only down to about RESOLUTION, so no smaller error is claimed.
GOAL, RESOLUTION = 2.5e-3, 4e-4
# About one message per variable carries the signal, so a population must grow with the degree. If the signal
# varies by more than MOST_NOISE between generations, it may die out by chance.
MEMBERS_PER_SQUARED_DEGREE, MOST_NOISE = 60, 0.15


class GlassTransitions(NamedTuple):
    """Densities in constraints per variable, each with `value` and standard `error`.

    Attributes:
        clustering: Where the solutions split into clusters.
        condensation: Where a few clusters come to hold most of them.
        stability: The Kesten–Stigum point, where the replica-symmetric solution turns unstable. It is exact
            if the table favors no state, and ∞ if the solution is stable wherever solutions can exist.
    """

    clustering: Measured
    condensation: Measured
    stability: Measured


def glass_transitions(
    key: PRNGKeyArray, table: ArrayLike, *, flip: bool = False, size: int | None = None, steps: int = 600
) -> GlassTransitions:
    """The glass transitions of constraints that join variables at random, by population dynamics.

    Args:
        key: The source of randomness.
        table: One constraint's weights, with an axis per variable and at most 256 entries.
        flip: Whether each constraint negates each of its binary variables with chance ½, as in K-SAT.
        size: The members of the population; by default, more the greater a variable's degree.
        steps: The generations measured for each transition. Errors fall as 1 / √(size × steps).

    Returns:
        The three transitions. A table for which the method finds no fixed point raises `InputError`.
    """
    require_whole("steps", steps, 5 * BLOCK)
    weights = _checked(table, flip)
    (q, k), pairs = (len(weights), weights.ndim), _pair_responses(weights)
    balanced = np.allclose([pair.sum(1) for pair in pairs], 0, atol=1e-9)
    symmetric = flip or np.allclose(weights, np.roll(weights, 1, tuple(range(k))), atol=1e-12)
    annealed = math.log(q) / xlogy(weights, weights * weights.size).sum()
    if k * annealed > MOST_DEGREE:
        raise InputError(f"the table is so weak that a variable would need over {MOST_DEGREE} constraints")
    if size is None:
        size = 2 ** round(np.clip(math.log2(MEMBERS_PER_SQUARED_DEGREE * (k * annealed) ** 2), 15, 18))
    require_whole("size", size, 1024)
    # A uniform bias of the messages grows by α times these factors in a generation.
    growth = np.zeros(1) if flip else np.linalg.eigvalsh(sum(pairs))
    if not (flip or balanced) or (not symmetric and -growth.min() * annealed > 1):
        raise InputError(
            "the population finds no fixed point for a table that treats its states unequally; "
            "if constraints negate their variables at random, set flip=True"
        )
    curve = _Curve(key, weights, symmetric, annealed * DENSITIES, size)
    log_signals, points = curve.scan()
    stability = _exact_stability(pairs) if balanced else curve.stability(steps // 2)
    clustering = curve.least_density(log_signals[np.argmin([point.density for point in points])], steps)
    if clustering.value + 2 * clustering.error > stability.value:
        doubt = (stability.value - min(clustering.value - 2 * clustering.error, stability.value)) / 2
        clustering = Measured(stability.value, math.hypot(stability.error, doubt))
    if clustering.value == stability.value:
        condensation = clustering
    else:
        condensation = min(max(curve.condensation(log_signals, points, steps), clustering), stability)
    if (ordering := growth.max()) * condensation.value > 1 + 1e-6:
        raise InputError(
            f"this table orders like a ferromagnet at the density {1 / ordering:.4g}, before any glass"
        )
    return GlassTransitions(clustering, condensation, stability)


def _checked(table: ArrayLike, flip: bool) -> np.ndarray:
    """The table as probabilities."""
    weights = np.asarray(table, float)
    if weights.ndim < 2 or len(set(weights.shape)) > 1 or not 2 <= len(weights) <= MOST_STATES:
        rule = f"two or more axes of one length, from 2 to {MOST_STATES}"
        raise InputError(f"the table must have {rule}; got shape {weights.shape}")
    if weights.size > MOST_ENTRIES:
        raise InputError(f"the table must have at most {MOST_ENTRIES} entries, got {weights.size}")
    if flip and len(weights) != 2:
        raise InputError(f"flip is for binary variables, and these have {len(weights)} states")
    require("a table's entry", weights, lambda f: np.isfinite(f) & (f >= 0), "finite and at least 0")
    if np.ptp(weights) <= 1e-6 * weights.max():
        raise InputError("the table is constant, so it has no transition")
    return (weights := weights / weights.max()) / weights.sum()


def _pair_responses(weights: np.ndarray) -> list[np.ndarray]:
    """For each slot and each other, how the first's message follows the second's cavity near uniform."""
    q, slots = len(weights), range(weights.ndim)
    return [q * np.einsum(weights, slots, pair) - 1 / q for pair in itertools.permutations(slots, 2)]


def _exact_stability(pairs: list[np.ndarray]) -> Measured:
    """Where the covariance of small perturbations stops shrinking."""
    growth = np.abs(np.linalg.eigvals(sum(np.kron(pair, pair) for pair in pairs))).max()
    return Measured(float(1 / growth) if growth > 1e-12 else math.inf, 0.0)


class _Point(NamedTuple):
    """A fixed point: α(h), the zero of Σ's tangent there, and their standard errors; and the noise of s."""

    density: float
    density_error: float
    root: float
    root_error: float
    noise: float


class _Curve:
    """The fixed points α(h), found one after another by one population."""

    def __init__(
        self, key: PRNGKeyArray, weights: np.ndarray, shift: bool, densities: np.ndarray, size: int
    ) -> None:
        q, k = len(weights), weights.ndim
        self.keys: Iterator[PRNGKeyArray] = (jax.random.fold_in(key, index) for index in itertools.count())
        tables, views = np.unique(
            [np.moveaxis(weights, i, 0).reshape(q, -1) for i in range(k)], axis=0, return_inverse=True
        )
        slots, shifts, levels = (np.asarray(quantiles(next(self.keys), size), np.float32) for _ in range(3))
        self.population = Reconstruction(
            (tables / tables.max()).astype(np.float32),
            views.ravel()[(slots * k).astype(int)].astype(np.int32),
            (shifts * q * shift).astype(np.int32),
            levels,
            np.asarray(np.inf, np.float32),
            densities.astype(np.float32),
            k,
            poisson_reach(k * densities[1]),
        )
        self.members = self.population.revealed()

    def _run(self, signal: float, steps: int) -> np.ndarray:
        population = dataclasses.replace(self.population, signal=np.asarray(signal, np.float32))
        self.members, series = population.sample(next(self.keys), self.members, steps)
        return series.T

    def at(self, log_signal: float, steps: int, warmup: int = BLOCK) -> _Point:
        """The fixed point at this signal, reached from the last one."""
        k, signal = self.population.arity, math.exp(log_signal)
        series = self._run(signal, warmup + steps)[:4, warmup:]
        # The jackknife: the means without each of ten blocks.
        blocks = series[:, series.shape[1] % 10 :].reshape(4, 10, -1).mean(2)
        strength, site, edge, factor = np.maximum((blocks.sum(1, keepdims=True) - blocks) / 9, 1e-30)
        density = signal / (k * strength)
        root = k * density + (site - k * density * edge) / factor
        # The noise of α from one generation to the next biases both by about its variance.
        noise = float(series[0].std() / strength.mean())
        bias = density.mean() * noise**2
        density_error, root_error = (math.hypot(SAFETY * 3 * each.std(), bias) for each in (density, root))
        return _Point(float(density.mean()), density_error, float(root.mean()), root_error, noise)

    def measure(self, log_signal: float, steps: int, warmup: int = BLOCK) -> _Point:
        """`at`, for a point that the answer rests on."""
        point = self.at(log_signal, steps, warmup)
        if not (point.noise < MOST_NOISE and point.density < self.population.densities[1]):
            size = len(self.population.levels)
            raise InputError(
                f"a population of {size} loses this table's fixed point; a greater size may keep it"
            )
        return point

    def scan(self) -> tuple[np.ndarray, list[_Point]]:
        """Rough points at falling log h, from the greatest density at which the usual messages settle."""
        densities = self.population.densities
        while (series := self._run(np.inf, 3 * BLOCK))[-1, -1] > 1e-4 and densities[1] > 1.2 * densities[0]:
            densities[1] *= 0.93
            self.members = self.population.revealed()
        first = self.population.arity * densities[1] * series[0, -1]
        if not first > FAINT or series[-1, -1] > 1e-4:
            top = f"{densities[1]:.3g}"
            raise InputError(
                f"the population finds no glass below the density {top}, and no fixed point above"
            )
        log_signals, points = np.arange(math.log(first), math.log(FAINT) - STRIDE, -STRIDE), []
        for log_signal in log_signals:
            points.append(self.at(log_signal, BLOCK // 2 * 3, warmup=BLOCK // 2))
            if points[-1].density > RISE * min(points).density:
                break
        return log_signals[: len(points)], points

    def stability(self, steps: int) -> Measured:
        """α(0)."""
        point = self.at(math.log(ZERO), steps, warmup=4 * BLOCK)
        if point.density > self.population.densities[1]:
            return Measured(math.inf, 0.0)
        return Measured(point.density, math.hypot(point.density_error, ZERO_ERROR * point.density))

    def least_density(self, center: float, steps: int) -> Measured:
        """The least α(h) near this log h, from a parabola through five points."""
        # Below the least α(h) a fixed point is unstable, and in a long run the population drifts off it.
        offsets = STRIDE * np.linspace(1.4, -0.6, 5)
        for _ in range(4):
            self.restart(center + offsets[0])
            density, error = np.transpose(
                [self.measure(center + offset, steps // 5)[:2] for offset in offsets]
            )
            grid = np.linspace(offsets[-1], offsets[0], 201)
            # Each fitted value is a weighted sum of the five.
            parabola, cubic = (
                np.vander(grid, terms) @ np.linalg.pinv(np.vander(offsets, terms)) for terms in (3, 4)
            )
            fitted = parabola @ density
            best = int(np.argmin(fitted))
            noise = np.linalg.norm(parabola[best]) * np.sqrt(np.mean(error**2))
            # At an end of the window, this is how much lower the next stride may lead.
            beyond = STRIDE * abs(np.gradient(fitted, grid)[best])
            if beyond < noise or center + grid[best] < math.log(FAINT):
                break
            center += grid[best]
        return Measured(
            float(fitted[best]), math.hypot(noise, beyond / 2, fitted[best] - (cubic @ density).min())
        )

    def restart(self, log_signal: float) -> None:
        """Come down to this signal from full knowledge."""
        self.members = self.population.revealed()
        self._run(math.exp(log_signal), BLOCK)

    def condensation(self, log_signals: np.ndarray, points: list[_Point], steps: int) -> Measured:
        """Newton's method on Σ, along the branch above the least α(h)."""
        count = max(int(np.argmin([point.density for point in points])) + 1, 3)
        densities, _, guesses, *_ = np.transpose(points[:count])
        grid = np.linspace(log_signals[count - 1], log_signals[0], 400)
        branch = Polynomial.fit(log_signals[:count], densities, min(count - 1, 3))(grid)
        root = guesses[np.argmin(np.abs(guesses - densities))]
        self.restart(log_signals[0])
        roots, weights = [], []
        for length in (max(steps // 8, BLOCK), steps // 4, steps, steps, steps):
            place = np.argmin(np.abs(branch - root))
            point = self.measure(grid[place], length, warmup=2 * BLOCK)
            root, branch = point.root, branch + point.density - branch[place]
            if length == steps:
                # The slope of Σ changes along the method's step.
                roots.append(root)
                weights.append(math.hypot(point.root_error, 0.2 * (root - point.density)) ** -2)
                root = float(np.average(roots, weights=weights))
                if sum(weights) ** -0.5 < GOAL * root:
                    break
        bias = root * max(point.noise**2, RESOLUTION)
        return Measured(root, math.hypot(sum(weights) ** -0.5, bias))
