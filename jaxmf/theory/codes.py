"""Density evolution and the thresholds of LDPC ensembles."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from numpy.polynomial import Polynomial
from scipy.optimize import brentq, minimize_scalar
from scipy.special import entr

from jaxmf.errors import InputError
from jaxmf.graphs import Rule
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.keys import fast_key
from jaxmf.solve import Iteration, advance, start
from jaxmf.solve.driver import unroll
from jaxmf.sparse.ldpc.channels import channel_named, zero_llr
from jaxmf.sparse.ldpc.checks import check_rule
from jaxmf.sparse.ldpc.ensembles import Degrees, edge_fractions, node_fractions
from jaxmf.theory.population import Ensemble, no_derivative, quantiles, stratified

POPULATIONS, HALVINGS = 4, 11


class Threshold(float):
    """A noise level. It is a plain number that also has `value` and the standard `error`."""

    error: float = 0.0

    @property
    def value(self) -> float:
        """The number itself."""
        return float(self)


def ldpc_threshold(
    bit_degrees: Degrees,
    check_degrees: Degrees,
    channel: str = "bec",
    *,
    decoder: str = "sum-product",
    key: PRNGKeyArray | None = None,
    size: int = 2**15,
    max_steps: int = 300,
) -> Threshold:
    """The greatest noise level at which a long random code decodes.

    The erasure channel has a closed form. For the others, four populations each bisect on the level.

    Args:
        bit_degrees: A degree, or {degree: fraction of edges}.
        check_degrees: The same for the checks.
        channel: `"bec"`, `"bsc"` or `"awgn"`; the level is a probability or a standard deviation.
        decoder: `"sum-product"` or `"min-sum"`; `"map"`, for the optimal decoder on the erasure channel,
            which coupled codes reach; or `"shannon"`, for the best code of the same design rate.
        key: The source of the populations' randomness; by default a fixed one.
        size: The size of each population.
        max_steps: A level fails if errors remain after this many generations.
    """
    channel = channel_named(channel)
    rate = 1 - node_fractions(check_degrees).sum() / node_fractions(bit_degrees).sum()
    if rate <= 0:
        raise InputError(f"these degrees give the design rate {rate:.3g}; the checks need the higher degree")
    if decoder == "shannon":
        return Threshold(_shannon_limit(channel, rate))
    if decoder == "map" and channel != "bec":
        raise InputError("the MAP threshold is available for the erasure channel only")
    rule = check_rule("sum-product" if decoder == "map" else decoder)
    if channel == "bec":
        return Threshold(_erasure_threshold(bit_degrees, check_degrees, decoder == "map"))
    if edge_fractions(bit_degrees)[0] > 0:
        return Threshold(0)
    limit = _shannon_limit(channel, rate)
    degrees = _hashable(bit_degrees, check_degrees, size)
    with jax.enable_x64(False):
        keys = jax.random.split(jax.random.key(0) if key is None else key, POPULATIONS)
        found = np.array(_bisect(keys, degrees, rule, channel, as_float(limit), size, max_steps).tolist())
    threshold = Threshold(found.mean())
    threshold.error = float(np.hypot(found.std(ddof=1) / np.sqrt(POPULATIONS), limit / 2 ** (HALVINGS + 1)))
    return threshold


def density_evolution(
    key: PRNGKeyArray,
    bit_degrees: Degrees,
    check_degrees: Degrees,
    channel: str,
    noise: ArrayLike,
    *,
    steps: int = 100,
    decoder: str = "sum-product",
    size: int = 2**16,
) -> Float[Array, " steps"]:
    """After each step, the probability that a bit's message is wrong; an erasure counts as half."""
    channel, degrees = channel_named(channel, noise), _hashable(bit_degrees, check_degrees, size)
    return _evolve(
        key, degrees, check_rule(decoder), channel, no_derivative("noise", as_float(noise)), steps, size
    )


Fractions = tuple[tuple[float, ...], tuple[float, ...]]


def _hashable(bit_degrees: Degrees, check_degrees: Degrees, size: int) -> Fractions:
    if size < 100:
        raise InputError(f"size must be at least 100, got {size}")
    return tuple(edge_fractions(bit_degrees).tolist()), tuple(edge_fractions(check_degrees).tolist())


def _ensembles(
    key: PRNGKeyArray, degrees: Fractions, rule: Rule, channel: str, size: int
) -> Callable[[Array], Ensemble]:
    """The ensemble at each noise level, when the zero word is sent. Its messages are LLRs."""
    noise_key, bit_key, check_key = jax.random.split(key, 3)
    bits, checks = degrees
    levels = quantiles(noise_key, size).astype(jnp.float32)
    others = None if bits[-1] == 1 else stratified(bit_key, np.array(bits), size)
    arities = None if checks[-1] == 1 else 1 + stratified(check_key, np.array(checks), size)
    return lambda noise: Ensemble(
        rule, zero_llr(channel, noise, levels), len(checks), len(bits) - 1, arities, others
    )


class _Density(Iteration[tuple[Array, Array, Array]]):
    """The state is a generation's number, its messages and their error rate, which is the residual."""

    ensemble: Ensemble
    key: PRNGKeyArray

    def init(self) -> tuple[Array, Array, Array]:
        return jnp.int32(0), self.ensemble.field, jnp.float32(1)

    def step(self, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        factor_key, variable_key = jax.random.split(jax.random.fold_in(self.key, state[0]))
        cavities = self.ensemble.cavities(variable_key, self.ensemble.answers(factor_key, state[1]))
        return state[0] + 1, cavities, ((1 - jnp.sign(cavities)) / 2).mean()

    def residual(self, old: tuple[Array, Array, Array], new: tuple[Array, Array, Array]) -> Array:
        return new[2]


@eqx.filter_jit
def _evolve(
    key: PRNGKeyArray, degrees: Fractions, rule: Rule, channel: str, noise: Array, steps: int, size: int
) -> Array:
    disorder_key, key = jax.random.split(fast_key(key))
    iteration = _Density(_ensembles(disorder_key, degrees, rule, channel, size)(noise), key)
    return unroll(iteration, start(iteration), steps, 0, lambda state: state[2])[1]


@eqx.filter_jit
def _bisect(
    keys: PRNGKeyArray, degrees: Fractions, rule: Rule, channel: str, limit: Array, size: int, max_steps: int
) -> Array:
    def population(key: PRNGKeyArray) -> Array:
        disorder_key, key = jax.random.split(fast_key(key))
        ensemble_at = _ensembles(disorder_key, degrees, rule, channel, size)

        def halve(_: Array, search: tuple[Array, Array]) -> tuple[Array, Array]:
            level, stride = search
            iteration = _Density(ensemble_at(level), key)
            decodes = advance(iteration, start(iteration), max_steps, 0).residual == 0
            return level + jnp.where(decodes, stride, -stride), stride / 2

        return jax.lax.fori_loop(0, HALVINGS, halve, (limit / 2, limit / 4))[0]

    return jax.lax.map(population, keys)


def _erasure_threshold(bit_degrees: Degrees, check_degrees: Degrees, optimal: bool) -> float:
    """The least ε at which x = ε λ(g(x)), g = 1 − ρ(1 − x), has a root x > 0.

    For the optimal decoder, the least ε at which the potential x g − ∫g − ε ∫λ(g) goes below zero.
    """
    lam, rho = Polynomial(edge_fractions(bit_degrees)), Polynomial(edge_fractions(check_degrees))
    degrees = np.arange(1, len(rho.coef) + 1)

    def level(log_x: np.ndarray) -> np.ndarray:
        x = np.exp(log_x)
        lost = np.log1p(-x)[..., None]
        g = -(rho.coef * np.expm1((degrees - 1) * lost)).sum(-1)
        if not optimal:
            return x / np.maximum(lam(g), 1e-300)
        area = x + (rho.coef / degrees * np.expm1(degrees * lost)).sum(-1)
        return (x * g - area) / np.maximum(lam.integ()(g), 1e-300)

    grid = np.linspace(np.log(1e-8), -1e-9, 4000)
    best = int(level(grid).argmin())
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(minimize_scalar(level, bounds=bounds, method="bounded", options={"xatol": 1e-10}).fun)


def _shannon_limit(channel: str, rate: float) -> float:
    """The noise level at which the capacity equals the rate."""
    if channel == "bec":
        return 1 - rate
    z = np.linspace(-10, 10, 2001)
    weights = np.exp(-z * z / 2)

    def lost_bits(level: float) -> float:
        if channel == "bsc":
            return (entr(level) + entr(1 - level)) / np.log(2)
        return np.average(np.logaddexp(0, -2 * (1 + level * z) / level**2), weights=weights) / np.log(2)

    return brentq(lambda level: 1 - lost_bits(level) - rate, 1e-9, 0.5 if channel == "bsc" else 1e6)
