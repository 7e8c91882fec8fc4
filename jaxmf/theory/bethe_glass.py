"""The spin glass with couplings ±1 on a random regular graph, with one step of replica symmetry breaking.

An edge no longer sends one field u but a distribution Q(u) over pure states, each weighted by exp(−y ΔF):

    Q(u) ∝ Σ Π Qᵢ(uᵢ) Z^x δ(u − û(Σ uᵢ))        Z = 2 cosh(β Σ uᵢ) Π cosh β / cosh β uᵢ        x = y T
    −y F = E log ⟨Z_site^x⟩ − (degree / 2) E log ⟨Z_link^x⟩

and y is where F is greatest (Mézard and Parisi 2001). Each Q is a histogram, so a sum of fields is a product
of Fourier transforms, and all that follows it is one fixed matrix. No state is sampled or resampled.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from scipy.optimize import minimize_scalar

from jaxmf.numerics.arrays import matmul
from jaxmf.numerics.checks import require, require_whole
from jaxmf.theory.cavity import bethe_temperature, cavity_solution
from jaxmf.theory.population import BLOCK, Measured, Population, draw, measured

MOST_DEGREE = 12
# The histograms have this many bins per unit of field, which resolve cosh(β u) down to this temperature.
BINS, LOWEST_TEMPERATURE = 24, 0.15
# Trial values of y √degree, which bracket the optimum at every temperature.
TRIALS = np.array([0.15, 0.45, 0.8, 1.3])
_WARMUP = 60


class BetheGlass(NamedTuple):
    """Quantities per spin, each with `value` and `error`; an error of zero marks an exact result.

    Attributes:
        free_energy: −T log Z / N.
        energy: ⟨H⟩ / N.
        y: Parisi's parameter x over the temperature; zero without replica symmetry breaking.
    """

    free_energy: Measured
    energy: Measured
    y: Measured


def bethe_glass(
    key: PRNGKeyArray,
    degree: int = 3,
    temperature: float = 0.0,
    levels: int = 1,
    *,
    size: int = 4096,
    steps: int = 600,
) -> BetheGlass:
    """The free energy and the energy by the cavity method.

    At zero temperature the fields are whole numbers and, with `levels=1`, all edges send the same Q: the
    factorized solution. It is computed exactly, and `key`, `size` and `steps` play no part.

    Args:
        key: The source of randomness.
        degree: Of every spin, from 3 to 12.
        temperature: 0, or at least 0.15.
        levels: 0 for the replica-symmetric solution, 1 for one step of breaking.
        size: The number of histograms. The replica-symmetric population has 16 times as many fields.
        steps: The generations measured.

    Returns:
        The two energies and y. Where F hardly depends on y, the error of y is infinite.
    """
    require_whole("degree", degree, 3, MOST_DEGREE)
    require("levels", levels, lambda k: (k == 0) | (k == 1), "0 or 1")
    cold = f"0, or finite and at least {LOWEST_TEMPERATURE}"
    require("temperature", temperature, lambda T: (T == 0) | (T >= LOWEST_TEMPERATURE) & np.isfinite(T), cold)
    require("size", size, lambda size: size >= 128, "at least 128")
    require("steps", steps, lambda steps: steps >= BLOCK, f"at least {BLOCK}")
    degree, T = int(degree), float(temperature)
    if T == 0:
        y = (
            minimize_scalar(lambda y: -_factorized(degree, y), bounds=(1e-3, 1.5), method="bounded").x
            * levels
        )
        # Without breaking, the limit y → 0 is taken by extrapolation.
        energy = (
            _factorized(degree, y) if levels else 2 * _factorized(degree, 1e-5) - _factorized(degree, 2e-5)
        )
        return _exact(energy, energy, y)
    if float(bethe_temperature(degree, glass=True)) <= T:
        return _exact(
            -T * (math.log(2) + degree / 2 * math.log(math.cosh(1 / T))), -degree / 2 * math.tanh(1 / T), 0
        )
    if levels == 0:
        found = cavity_solution(key, degree, T, size=16 * size, steps=2 * steps)
        return BetheGlass(*(Measured(*map(float, x)) for x in (found.free_energy, found.energy, (0, 0))))
    return _one_step(key, degree, T, size, steps)


def _exact(*values: float) -> BetheGlass:
    return BetheGlass(*(Measured(float(value), 0.0) for value in values))


def _factorized(degree: int, y: float) -> float:
    """F(y) at T = 0, where an edge sends u = 0 with probability p, or else ±1."""

    def fields(p: float, edges: int) -> np.ndarray:
        """The weight of each sum of fields; adding the spin gains |Σ u| and 1 for each u that is 0."""
        one = np.array([(1 - p) / 2, p * math.exp(y), (1 - p) / 2])
        return functools.reduce(np.convolve, [one] * edges) * np.exp(y * np.abs(np.arange(-edges, edges + 1)))

    p = 1 / 3
    for _ in range(200):
        cavity = fields(p, degree - 1)
        p = (p + cavity[degree - 1] / cavity.sum()) / 2
    frustrated = (1 - p) ** 2 / 2
    link = (1 - frustrated) * math.exp(y) + frustrated * math.exp(-y)
    return -(math.log(fields(p, degree).sum()) - degree / 2 * math.log(link)) / y


def _one_step(key: PRNGKeyArray, degree: int, T: float, size: int, steps: int) -> BetheGlass:
    """Short runs trace ∂F/∂y; a long one near its zero is then carried to the zero itself."""
    keys = jax.random.split(key, len(TRIALS) + 2)
    members = np.zeros((size, 2 * BINS + 1), np.float32)
    members[np.arange(size), np.asarray(jax.random.randint(keys[0], (size,), 0, 2 * BINS + 1))] = 1

    def run(key: PRNGKeyArray, y: float, steps: int) -> np.ndarray:
        nonlocal members
        members, series = _Histograms(_tables(degree, T, y), degree).sample(key, members, _WARMUP + steps)
        log_z, slope, energy = series[_WARMUP:].T
        return np.stack([-log_z / y, log_z / y**2 - slope / y, energy])

    trials = TRIALS / math.sqrt(degree)
    means = np.array([run(part, y, BLOCK).mean(1) for part, y in zip(keys[1:-1], trials, strict=True)])
    slope_of, energy_of = (np.polynomial.Polynomial.fit(trials, values, 2) for values in means.T[1:])
    grid = np.linspace(trials[0] / 3, trials[-1], 200)
    near = grid[np.argmax(slope_of.integ()(grid))]
    free_energy, slope, energy = run(keys[-1], near, steps)
    curvature = slope_of.deriv()(near)
    if not (curvature < 0 and abs(slope.mean() / curvature) < trials[1]):
        # Just below the transition F hardly depends on y, which is then undetermined and does not matter.
        return BetheGlass(measured(free_energy), measured(energy), Measured(float(near), math.inf))
    shift = -slope / curvature
    return BetheGlass(
        measured(free_energy + slope.mean() * shift / 2),
        measured(energy + energy_of.deriv()(near) * shift),
        measured(near + shift),
    )


def _tables(degree: int, T: float, y: float) -> dict[str, np.ndarray]:
    """The linear maps of one generation. A spectrum is stored as its real parts, then its imaginary ones."""
    u, h = (np.arange(-reach * BINS, reach * BINS + 1) / BINS for reach in (1, degree))
    waves = 2 * np.pi * BINS * np.arange(degree * BINS + 1) / len(h)
    forward = np.hstack([np.cos(np.outer(u, waves)), np.sin(np.outer(u, waves))])
    counts = np.where(waves == 0, 1, 2)[:, None] / len(h)
    inverse = np.vstack([counts * np.cos(np.outer(waves, h)), counts * np.sin(np.outer(waves, h))])

    def gain(field: np.ndarray) -> np.ndarray:
        """T log 2 cosh(β field)."""
        return T * np.logaddexp(field / T, -field / T)

    edge, site = gain(np.ones(1)) - gain(u), gain(h)
    sent = (gain(h + 1) - gain(h - 1)) / 2
    to_bins = np.maximum(1 - np.abs(sent[:, None] - u) * BINS, 0) * (np.abs(h) <= degree - 1)[:, None]
    # In terms of the fields u₁, u₂ that its ends send, a link has Z = cosh β (1 + t₁ t₂ / tanh β).
    bond, pair = math.tanh(1 / T), np.outer(np.tanh(u / T), np.tanh(u / T))
    pair = np.clip(pair / bond**2, -1, 1)
    link = gain(np.ones(1)) + T * np.log((1 + bond * pair) / 2)
    weight = np.exp(y * link)
    tables = {
        "forward": np.exp(y * edge)[:, None] * forward,
        "forward_slope": (edge * np.exp(y * edge))[:, None] * forward,
        "send": inverse @ (np.exp(y * site)[:, None] * to_bins),
        "site": inverse @ np.stack([np.exp(y * site), site * np.exp(y * site)], 1),
        "link": np.hstack([weight, link * weight, -(bond + pair) / (1 + bond * pair) * weight]),
    }
    return {name: table.astype(np.float32) for name, table in tables.items()}


class _Histograms(Population):
    """Each step observes −y F, its derivative in y, and the energy."""

    tables: dict[str, np.ndarray]
    degree: int

    def step(self, key: PRNGKeyArray, members: Array) -> tuple[Array, Array]:
        keys, tables, degree = jax.random.split(key, 3), self.tables, self.degree
        partners = draw(keys[0], _spectrum(members, tables["forward"]), degree - 1)
        cavity = functools.reduce(jnp.multiply, partners)
        z, z_slope = _apply(cavity * _spectrum(members, tables["forward"]), tables["site"]).T
        # The edges of a site are alike, so one of them stands for all in the derivative.
        edge_slope = _apply(cavity * _spectrum(members, tables["forward_slope"]), tables["site"])[:, 0]
        across = matmul(members, tables["link"]).reshape(len(members), 3, -1)
        # Each partner is met through both signs of the coupling, which cancels most of the noise.
        ends = jnp.stack([side for end in draw(keys[1], members, 2) for side in (end, end[:, ::-1])], -1)
        link, link_slope, energy = jnp.moveaxis(matmul(across, ends), 0, -1)
        measures = [
            jnp.log(z).mean() - degree / 2 * jnp.log(link).mean(),
            ((z_slope + degree * edge_slope) / z).mean() - degree / 2 * (link_slope / link).mean(),
            degree / 2 * (energy / link).mean(),
        ]
        sent = jnp.maximum(_apply(cavity, tables["send"]), 0)
        sent = jnp.where(jax.random.bernoulli(keys[2], shape=(len(sent), 1)), sent, sent[:, ::-1])
        return sent / sent.sum(1, keepdims=True), jnp.stack(measures)


def _spectrum(members: Array, table: np.ndarray) -> Array:
    return jax.lax.complex(*jnp.split(matmul(members, table), 2, axis=1))


def _apply(spectrum: Array, table: np.ndarray) -> Array:
    return matmul(jnp.hstack([spectrum.real, spectrum.imag]), table)
