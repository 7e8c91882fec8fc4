"""Thresholds of random satisfiability and coloring, from populations of surveys.

The complexity Σ is the logarithm of the number of clusters of solutions, per variable. Solutions exist up to
the density at which it vanishes (Mézard, Parisi and Zecchina 2002; Mulet, Pagnani, Weigt and Zecchina 2002).
With α factors of k variables per variable, and Z the probability that no warnings clash,

    Σ = E log Z_variable − α (k − 1) E log Z_factor
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxmf.numerics.checks import require, require_whole
from jaxmf.sparse.rules.survey import ClauseSurvey, ColorSurvey
from jaxmf.theory.population import (
    BLOCK,
    Ensemble,
    Measured,
    draw,
    measured,
    poisson,
    poisson_reach,
    quantiles,
)

MOST, MOST_DENSITY = 6, 60
WARMUP = 60
LEAST_SIZE = 1024


def sat_complexity(
    key: PRNGKeyArray, alpha: float, k: int = 3, *, size: int = 2**15, steps: int = 400
) -> Measured:
    """Σ of random k-SAT with `alpha` clauses per variable; zero where the surveys are trivial.

    Args:
        key: The source of randomness.
        alpha: Clauses per variable.
        k: The length of the clauses, from 3 to 6.
        size: The members of the population.
        steps: The generations measured.

    Returns:
        Σ per variable, and its standard error.
    """
    return measured(_series(key, _sat(k), alpha, size, steps)[0])


def coloring_complexity(
    key: PRNGKeyArray, degree: float, q: int = 3, *, size: int = 2**15, steps: int = 400
) -> Measured:
    """Σ of q-colorings of random graphs with this mean degree; zero where the surveys are trivial.

    Args:
        key: The source of randomness.
        degree: The mean degree.
        q: The number of colors, from 3 to 6.
        size: The members of the population.
        steps: The generations measured.

    Returns:
        Σ per node, and its standard error.
    """
    return measured(_series(key, _coloring(q), degree, size, steps)[0])


def sat_threshold(key: PRNGKeyArray, k: int = 3, *, size: int = 2**15, steps: int = 2400) -> Measured:
    """The number of clauses per variable above which random k-SAT has no solution.

    Args:
        key: The source of randomness.
        k: The length of the clauses, from 3 to 6.
        size: The members of the population.
        steps: The generations measured. The error falls as 1 / √(size × steps).

    Returns:
        The density and its standard error; NaN if the surveys are trivial there.
    """
    return _threshold(key, _sat(k), 2**k * math.log(2) - 1.15, size, steps)


def coloring_threshold(key: PRNGKeyArray, q: int = 3, *, size: int = 2**15, steps: int = 200) -> Measured:
    """The mean degree above which a random graph has no coloring with q colors, from 3 to 6.

    Args:
        key: The source of randomness.
        q: The number of colors.
        size: The members of the population.
        steps: The generations measured.

    Returns:
        The density and its standard error; NaN if the surveys are trivial there.
    """
    return _threshold(key, _coloring(q), (2 * q - 1) * math.log(q) - 0.75, size, steps)


class _Clauses(Ensemble):
    """A variable meets two independent totals, one from its clauses of each sign."""

    def inputs(self, key: PRNGKeyArray, cavities: Array) -> Array:
        sign_key, slot_key = jax.random.split(key)
        return super().inputs(slot_key, self._variable(sign_key, cavities)[0])

    def observe(self, key: PRNGKeyArray, cavities: Array, inputs: Array) -> Array:
        """The mean log-probabilities that a variable is not warned both ways, and that a clause holds."""
        return jnp.stack([self._variable(key, cavities)[1].mean(), self.rule.log_z(inputs).mean()])

    def _variable(self, key: PRNGKeyArray, totals: Array) -> tuple[Array, Array]:
        same, opposite = draw(key, totals, 2)
        forced = same + jnp.log(-jnp.expm1(opposite))
        log_z = jnp.logaddexp(opposite, forced)
        return jnp.exp(forced - log_z), log_z


class _Colors(Ensemble):
    """On a random graph the surveys treat all colors alike."""

    rule: ColorSurvey

    def observe(self, key: PRNGKeyArray, cavities: Array, inputs: Array) -> Array:
        """The mean log-probabilities that a node has a color left, and that an edge holds."""
        return jnp.stack([self.rule.frozen(cavities)[1].mean(), self.rule.log_z(inputs).mean()])


class _Problem(NamedTuple):
    """Surveys, their first value, and a variable's mean numbers of factors and of branches at density 1."""

    ensemble: Callable[..., Ensemble]
    first: ArrayLike
    factors: float
    branches: float


def _sat(k: int) -> _Problem:
    require_whole("k", k, 3, MOST)
    return _Problem(functools.partial(_Clauses, ClauseSurvey(), arity=int(k)), -(2.0 ** (2 - k)), 1, k / 2)


def _coloring(q: int) -> _Problem:
    require_whole("q", q, 3, MOST)
    ensemble = functools.partial(_Colors, ColorSurvey(int(q), symmetric=True), arity=2)
    return _Problem(ensemble, np.log1p(-0.95 * np.arange(1, q + 1) / q), 0.5, 1)


def _threshold(key: PRNGKeyArray, problem: _Problem, density: float, size: int, steps: int) -> Measured:
    """Newton's method on Σ, which is nearly linear. Two short runs place the long one."""
    for part, length in zip(jax.random.split(key, 3), (BLOCK, max(steps // 10, BLOCK), steps), strict=True):
        sigma, slope = _series(part, problem, density, size, length)
        if not slope.mean() < -1e-6:
            return Measured(math.nan, math.nan)
        found = measured(density - sigma / slope.mean())
        density = found.value
    return found


def _series(key: PRNGKeyArray, problem: _Problem, density: float, size: int, steps: int) -> np.ndarray:
    """Σ and dΣ/d(density) in each generation."""
    require(
        "the density", density, lambda x: (x > 0) & (x <= MOST_DENSITY), f"above 0 and at most {MOST_DENSITY}"
    )
    require("size", size, lambda x: x >= LEAST_SIZE, f"at least {LEAST_SIZE}")
    require("steps", steps, lambda x: x >= BLOCK, f"at least {BLOCK}")
    (degree_key, key), mean = jax.random.split(key), density * problem.branches
    degrees = poisson(quantiles(degree_key, size), mean, reach := poisson_reach(mean))
    ensemble = problem.ensemble(field=0.0, branches=reach, degrees=degrees)
    members = np.broadcast_to(problem.first, (size, *np.shape(problem.first))).astype(np.float32)
    variable, factor = ensemble.sample(key, members, WARMUP + steps)[1][WARMUP:].T
    # Σ is stationary in the surveys, so its slope is the cost of one more factor.
    slope = problem.factors * factor
    return np.stack([variable - density * (ensemble.arity - 1) * slope, slope])
