"""The replica-symmetric cavity solution of Ising models on random graphs.

H = −Σ Jᵢⱼ sᵢ sⱼ − field Σ sᵢ over the edges, with J = ±1 of mean `bias`: 1 is a ferromagnet, and 0 the
symmetric spin glass. With β = 1 / T, a spin with d other edges sends (Mézard and Parisi 2001)

    u = T atanh(tanh βJ tanh βh)        h = field + u₁ + … + u_d

The messages here are the log-odds 2βu, and the free energy is Bethe's.
"""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.checks import require
from jaxmf.numerics.constraints import POSITIVE
from jaxmf.numerics.discrete import no_derivative
from jaxmf.numerics.keys import fast_key
from jaxmf.numerics.logs import box_plus, log_add, log_sigmoid
from jaxmf.sparse.rules import Ising
from jaxmf.theory import population
from jaxmf.theory.population import (
    Ensemble,
    Measured,
    Population,
    draw,
    mean_and_error,
    poisson_reach,
    quantiles,
)

MOST_DEGREE = 100


class CavitySolution(NamedTuple):
    """Quantities per spin, each with `value` and `error`.

    Attributes:
        magnetization: The mean of ⟨s⟩.
        overlap: The mean of ⟨s⟩².
        energy: ⟨H⟩ / N.
        free_energy: −T log Z / N.
        instability: The factor by which a step multiplies a small perturbation's variance. Above 1, replica
            symmetry is broken and the other values are only approximations.
    """

    magnetization: Measured
    overlap: Measured
    energy: Measured
    free_energy: Measured
    instability: Measured


def bethe_temperature(
    degree: ArrayLike, bias: ArrayLike = 1.0, *, poisson: bool = False, glass: bool = False
) -> Array:
    """Where the paramagnet at zero field gives way, by the Bethe–Peierls argument; 0 if it never does.

    With c = degree − 1 onward edges, or c = degree on a Poisson graph, ferromagnetic order sets in at
    c × bias × tanh(1/T) = 1. With `glass`, this is the spin-glass instability instead, c tanh²(1/T) = 1.

    Args:
        degree: The degree, or with `poisson` its mean.
        bias: The mean coupling, between −1 and 1.
        poisson: Whether the degrees are Poisson.
        glass: Whether to give the spin-glass temperature.

    Returns:
        The temperature. Arguments broadcast.
    """
    require("degree", degree, lambda degree: degree >= (0 if poisson else 1), f"at least {int(not poisson)}")
    require("bias", bias, lambda bias: np.abs(bias) <= 1, "between −1 and 1")
    branching = as_float(degree) - (not poisson)
    gain = jnp.sqrt(branching) + 0 * as_float(bias) if glass else branching * as_float(bias)
    return jnp.where(gain > 1, 1 / jnp.arctanh(1 / jnp.where(gain > 1, gain, 2)), 0)


def cavity_solution(
    key: PRNGKeyArray,
    degree: float,
    temperature: ArrayLike,
    field: ArrayLike = 0.0,
    bias: ArrayLike = 0.0,
    *,
    poisson: bool = False,
    size: int = 20_000,
    steps: int = 400,
) -> CavitySolution:
    """Solve the cavity equations by population dynamics, starting from all spins up.

    Args:
        key: The source of randomness.
        degree: The degree of a regular graph, or with `poisson` the mean degree of an Erdős–Rényi graph.
        temperature: Greater than 0.
        field: The external field.
        bias: The mean coupling, between −1 and 1.
        poisson: Whether the degrees are Poisson.
        size: The population's size.
        steps: The generations; the second half is measured.

    Returns:
        The order parameters, the energies and the instability.
    """
    if not 0 < degree <= MOST_DEGREE or not (poisson or degree == int(degree)):
        raise InputError(
            f"degree must be above 0, at most {MOST_DEGREE}, and whole unless Poisson; got {degree}"
        )
    if size < 100 or steps < 20:
        raise InputError(f"size must be at least 100 and steps at least 20, got {size} and {steps}")
    POSITIVE.check("temperature", temperature)
    require("field", field, np.isfinite, "finite")
    require("bias", bias, lambda bias: np.abs(bias) <= 1, "between −1 and 1")
    bias = no_derivative(as_float(bias), "a population has no derivative in bias; take a difference")
    return _solve(key, float(degree), as_float(temperature), as_float(field), bias, poisson, size, steps)


class _Perturbed(Population):
    """Messages with a small perturbation, whose variance is reset to 1 before each step."""

    ensemble: Ensemble
    signs: Array

    def step(self, key: PRNGKeyArray, members: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        step_key, sign_key = jax.random.split(key)
        messages, kick = members
        # Random signs keep the perturbations independent, so that a uniform mode does not count.
        growth = (kick * kick).mean()
        kick *= draw(sign_key, self.signs, 1)[0] * jax.lax.rsqrt(jnp.where(growth > 0, growth, 1))
        return jax.jvp(lambda each: self.ensemble.step(step_key, each)[0], (messages,), (kick,)), None


@eqx.filter_jit
def _solve(
    key: PRNGKeyArray, degree: float, T: Array, h: Array, bias: Array, poisson: bool, size: int, steps: int
) -> CavitySolution:
    sign_key, degree_key, kick_key, run_key = jax.random.split(fast_key(key), 4)
    J = jnp.where(quantiles(sign_key, size) < (1 + bias) / 2, 1, -1) / T
    branches = poisson_reach(degree) if poisson else int(degree) - 1
    degrees = population.poisson(quantiles(degree_key, size), degree, branches) if poisson else None
    ensemble = Ensemble(Ising(J), jnp.full(size, 2 * h / T), 2, branches, degrees=degrees)
    # A site has one more edge than a cavity, unless the degrees are Poisson.
    site = dataclasses.replace(ensemble, branches=ensemble.branches + (not poisson))
    mean_degree = degree if ensemble.degrees is None else ensemble.degrees.mean()

    def measure(key: PRNGKeyArray, members: tuple[Array, Array]) -> tuple[Array, ...]:
        (messages, kick), (site_key, cavity_key, pair_key) = members, jax.random.split(key, 3)
        m = jnp.tanh(site.cavities(site_key, messages) / 2)
        # The same key draws the same messages for both states of the spin.
        up, down = (
            dataclasses.replace(site, field=s * site.field / 2).cavities(site_key, log_sigmoid(s * messages))
            for s in (1, -1)
        )
        pair = ensemble.inputs(pair_key, ensemble.cavities(cavity_key, messages))
        edge = log_sigmoid(box_plus(pair[0], draw(key, messages, 1)[0]))
        log_z = log_add(up, down).mean() + mean_degree * (ensemble.rule.log_z(pair) / 2 - edge).mean()
        correlation = jnp.tanh(J + box_plus(pair[0], pair[1]) / 2)
        energy = -mean_degree / 2 * (T * J * correlation).mean() - h * m.mean()
        return m.mean(), (m * m).mean(), energy, -T * log_z, (kick * kick).mean()

    signs = jnp.where(quantiles(kick_key, size) < 0.5, 1, -1).astype(J.dtype)
    series = _Perturbed(ensemble, signs).evolve(
        run_key, (jnp.where(h < 0, -2, 2) * J, signs), steps, measure
    )[1]
    return CavitySolution(*(mean_and_error(values[steps // 2 :]) for values in series))
