"""Thresholds of random satisfiability and coloring, from populations of surveys.

The complexity Σ is the logarithm of the number of clusters of solutions, per variable. Solutions exist up to
the density at which it vanishes.
"""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from scipy.stats import poisson

from jaxmf.numerics.checks import require, require_whole
from jaxmf.numerics.keys import fast_key
from jaxmf.sparse.rules.survey import ClauseSurvey, ColorSurvey
from jaxmf.theory.population import Ensemble, Measured, draw, measured, stratified

MOST, MOST_DENSITY = 6, 60
WARMUP = 60
LEAST_SIZE = 1024
_BLOCK = 20


def sat_complexity(
    key: PRNGKeyArray, alpha: float, k: int = 3, *, size: int = 2**15, steps: int = 400
) -> Measured:
    """Σ of random k-SAT with `alpha` clauses per variable; zero where the surveys are trivial."""
    return measured(_series(key, _Clauses(_checked("k", k)), alpha, size, steps)[0])


def coloring_complexity(
    key: PRNGKeyArray, degree: float, q: int = 3, *, size: int = 2**15, steps: int = 400
) -> Measured:
    """Σ of q-colorings of random graphs with this mean degree; zero where the surveys are trivial."""
    return measured(_series(key, _Colors(_checked("q", q)), degree, size, steps)[0])


def sat_threshold(key: PRNGKeyArray, k: int = 3, *, size: int = 2**15, steps: int = 2400) -> Measured:
    """The number of clauses per variable above which random k-SAT has no solution.

    Args:
        key: The source of randomness.
        k: The length of the clauses, from 3 to 6.
        size: The members of the population.
        steps: The generations measured. The error falls as 1 / √(size × steps).
    """
    model = _Clauses(_checked("k", k))
    return _threshold(key, model, 2**k * math.log(2) - 1.15, size, steps)


def coloring_threshold(key: PRNGKeyArray, q: int = 3, *, size: int = 2**15, steps: int = 200) -> Measured:
    """The mean degree above which a random graph has no coloring with q colors, from 3 to 6."""
    model = _Colors(_checked("q", q))
    return _threshold(key, model, (2 * q - 1) * math.log(q) - 0.75, size, steps)


@dataclasses.dataclass(frozen=True)
class _Clauses:
    """A variable meets two independent totals, one from its clauses of each sign."""

    arity: int
    factors_per_density = 1.0
    totals = 2
    rule = ClauseSurvey()

    def first(self) -> np.ndarray:
        return np.array(-(2.0 ** (2 - self.arity)))

    def variable(self, key: PRNGKeyArray, total: Array) -> tuple[Array, Array]:
        """The cavities, and the log-probability that a variable is not warned both ways."""
        same, opposite = draw(key, total, 2)
        forced = same + jnp.log(-jnp.expm1(opposite))
        log_z = jnp.logaddexp(opposite, forced)
        return jnp.exp(forced - log_z), log_z


@dataclasses.dataclass(frozen=True)
class _Colors:
    """On a random graph the surveys treat all colors alike."""

    q: int
    arity = 2
    factors_per_density = 0.5
    totals = 1

    @property
    def rule(self) -> ColorSurvey:
        return ColorSurvey(self.q, symmetric=True)

    def first(self) -> np.ndarray:
        return np.log1p(-0.95 * np.arange(1, self.q + 1) / self.q)

    def variable(self, key: PRNGKeyArray, total: Array) -> tuple[Array, Array]:
        """The cavities, and the log-probability that a node has a color left."""
        return total, self.rule.frozen(total)[1]


def _threshold(
    key: PRNGKeyArray, model: _Clauses | _Colors, density: float, size: int, steps: int
) -> Measured:
    """Newton's method on Σ, which is nearly linear. Two short runs place the long one."""
    for part, length in zip(jax.random.split(key, 3), (_BLOCK, max(steps // 10, _BLOCK), steps), strict=True):
        sigma, slope = _series(part, model, density, size, length)
        if not slope.mean() < -1e-6:
            return Measured(math.nan, math.nan)
        found = measured(density - sigma / slope.mean())
        density = found.value
    return found


def _series(
    key: PRNGKeyArray, model: _Clauses | _Colors, density: float, size: int, steps: int
) -> np.ndarray:
    """Σ and dΣ/d(density) in each generation."""
    require(
        "the density", density, lambda x: (x > 0) & (x <= MOST_DENSITY), f"above 0 and at most {MOST_DENSITY}"
    )
    require("size", size, lambda x: x >= LEAST_SIZE, f"at least {LEAST_SIZE}")
    require("steps", steps, lambda x: x >= _BLOCK, f"at least {_BLOCK}")
    factors = density * model.factors_per_density
    mean = factors * model.arity / model.totals
    degrees = poisson.pmf(np.arange(8 * math.ceil((mean + 5 * math.sqrt(mean)) / 8) + 1), mean)
    members, blocks = np.broadcast_to(model.first(), (size, *model.first().shape)).astype(np.float32), []
    for part in jax.random.split(fast_key(key), -(-(WARMUP + steps) // _BLOCK)):
        members, block = _evolve(part, model, members, degrees)
        blocks.append(block)
    variable, factor = np.concatenate(blocks, axis=1, dtype=float)[:, WARMUP:]
    # Σ is stationary in the surveys, so its slope is the cost of one more factor.
    return np.stack([variable - factors * (model.arity - 1) * factor, model.factors_per_density * factor])


@functools.partial(jax.jit, static_argnums=1)
def _evolve(key: PRNGKeyArray, model: _Clauses | _Colors, members: Array, law: Array) -> tuple[Array, Array]:
    """A block of generations, with the mean log Z of a variable and of a factor in each."""
    degree_key, key = jax.random.split(key)
    degrees = stratified(degree_key, law, len(members))
    ensemble = Ensemble(model.rule, jnp.zeros_like(members), model.arity, len(law) - 1, degrees=degrees)

    def generation(members: Array, keys: PRNGKeyArray) -> tuple[Array, Array]:
        cavities, variable = model.variable(keys[0], ensemble.cavities(keys[1], members))
        inputs = ensemble.inputs(keys[2], cavities)
        return model.rule.update(inputs)[0], jnp.stack([variable.mean(), model.rule.log_z(inputs).mean()])

    members, series = jax.lax.scan(generation, members, jax.random.split(key, (_BLOCK, 3)))
    return members, series.T


def _checked(name: str, value: int) -> int:
    require_whole(name, value, 3, MOST)
    return int(value)
