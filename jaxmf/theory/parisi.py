"""Parisi's solution (1980) of the Sherrington–Kirkpatrick model, with k steps of replica symmetry breaking.

With overlaps q₀ < … < q_k, and y(q) = y_l on [q_{l−1}, q_l), zero below q₀ and β above q_k,

    −f = min  Ψ(0, h) − ½ ∫₀¹ q y(q) dq
    Ψ(q_k, x) = T log 2 cosh(β x) + β (1 − q_k) / 2
    Ψ(q_{l−1}, x) = log E exp(y_l Ψ(q_l, x + z √(q_l − q_{l−1}))) / y_l

Parisi's parameter is m = T y. At T = 0, q_k = 1 and Ψ(1, x) = |x|, while the y_l stay finite.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr
from jaxtyping import Array
from scipy.optimize import minimize

from jaxmf.numerics.arrays import matmul
from jaxmf.numerics.checks import require, require_whole

# Ten steps are within 4e-6 of the limit, and the next ones are narrower than the grid.
MOST_LEVELS = 10
# The grid resolves log cosh(β x) down to this temperature; T = 0 has its own closed form.
LOWEST_TEMPERATURE = 0.03
SPACING, REACH = 0.025, 8.0
GRADIENT_TOL = 1e-6


class ParisiSolution(NamedTuple):
    """The optimal order parameter with k steps.

    Attributes:
        free_energy: Per spin; at T = 0 it is the energy of the ground state.
        q: The k + 1 overlaps, rising to the self-overlap.
        y: The k values of β m between them.
        converged: Whether the gradient vanished.
    """

    free_energy: float
    q: np.ndarray
    y: np.ndarray
    converged: bool


def sk_parisi(levels: int, temperature: float = 0.0, field: float = 0.0) -> ParisiSolution:
    """Optimize the order parameter by BFGS, with gradients through the whole recursion, in float64.

    Args:
        levels: Steps of replica symmetry breaking; 0 is the replica-symmetric solution.
        temperature: 0, or at least 0.03. The couplings have variance 1 / N, so the transition is at 1.
        field: A uniform external field.

    Returns:
        The free energy and the order parameter.
    """
    require_whole("levels", levels, 0, MOST_LEVELS)
    cold = f"0, or finite and at least {LOWEST_TEMPERATURE}"
    require("temperature", temperature, lambda t: (t == 0) | (t >= LOWEST_TEMPERATURE) & np.isfinite(t), cold)
    require("field", field, np.isfinite, "finite")
    temperature, field = float(temperature), float(field)
    if temperature == 0 and levels == 0:
        energy = math.sqrt(2 / math.pi) * math.exp(-(field**2) / 2) + field * math.erf(field / math.sqrt(2))
        return ParisiSolution(-energy, np.ones(1), np.zeros(0), True)

    # Near the optimum at T = 0, the overlaps crowd toward 1 and y grows geometrically.
    middle = (np.arange(levels) + 1) / (levels + 1)
    gaps = np.diff(np.sin(middle * np.pi / 2) ** 2 * (1 - middle / 50), prepend=0, append=1)
    gaps = np.append(gaps, temperature) if temperature else gaps
    rises = np.diff(2.2 * (np.arange(levels) + 1) / (levels + 1) / np.sqrt(1 - middle**2), prepend=0)
    # A field leaves few spins undecided, and the breaking shrinks with their number.
    undecided = math.exp(-min(field**2 / 2, 3))
    gaps[1:], rises = gaps[1:] * undecided**2, rises / undecided
    guess = np.log(np.concatenate([gaps[:-1] / gaps[-1], rises]))
    with jax.enable_x64(True):
        model = {"temperature": temperature, "field": field, "levels": int(levels), "cold": temperature == 0}

        def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
            (value, _), gradient = _with_gradient(free, **model)
            return float(value), np.asarray(gradient)

        found = minimize(objective, guess, jac=True, method="BFGS", options={"gtol": 1e-9, "maxiter": 2000})
        (value, (q, y)), gradient = _with_gradient(found.x, **model)
        converged = bool(np.abs(gradient).max() < GRADIENT_TOL)
        return ParisiSolution(-float(value), np.asarray(q), np.asarray(y), converged)


def sk_ground_state(levels: int = 1, field: float = 0.0) -> float:
    """The energy per spin of the ground state with `levels` steps of breaking; NaN if the optimizer fails.

    Args:
        levels: From 0 to 10.
        field: The external field.

    Returns:
        The energy per spin.
    """
    solution = sk_parisi(levels, 0.0, field)
    return solution.free_energy if solution.converged else math.nan


def _functional(
    free: Array, temperature: Array, field: Array, levels: int, cold: bool
) -> tuple[Array, tuple[Array, Array]]:
    """−f and (q, y), from unconstrained parameters: the logarithms of the gaps in q and in y."""
    count = len(free) - levels
    gaps = jax.nn.softmax(jnp.append(free[:count], 0.0))
    q, y = jnp.cumsum(gaps)[: levels + 1], jnp.cumsum(jnp.exp(free[count:]))
    offsets = np.arange(-REACH, REACH + SPACING / 2, SPACING)
    x = field + offsets
    if cold:
        psi, inner = _smoothed_abs(x, y[-1], gaps[-1]), levels - 1
    else:
        y = -jnp.expm1(-temperature * y) / temperature
        psi = temperature * jnp.logaddexp(x / temperature, -x / temperature)
        psi, inner = psi + (1 - q[-1]) ** 2 / (4 * temperature), levels

    def descend(psi: Array, level: tuple[Array, Array]) -> tuple[Array, None]:
        y, var = level
        # The product of positive terms keeps its relative accuracy over hundreds of orders of magnitude.
        center = psi[len(psi) // 2]
        weights = jnp.exp(jnp.clip(y * (psi - center), -600, 600))
        mean = jnp.convolve(weights, _gaussian(offsets, var), "same", precision="highest")
        return center + jnp.log(mean) / y, None

    psi, _ = jax.lax.scan(descend, psi, (y[:inner], gaps[1 : inner + 1]), reverse=True)
    return matmul(_gaussian(offsets, q[0]), psi) - matmul(y, jnp.diff(q**2)) / 4, (q, y)


_with_gradient = jax.jit(jax.value_and_grad(_functional, has_aux=True), static_argnames=("levels", "cold"))


def _gaussian(offsets: np.ndarray, var: Array) -> Array:
    """Weights on the grid with variance `var`. Below the spacing, weight moves to the center."""
    wide = jax.nn.softmax(-(offsets**2) / (2 * jnp.maximum(var, SPACING**2)))
    share = jnp.minimum(var / SPACING**2, 1)
    return share * wide + (1 - share) * (np.abs(offsets) < SPACING / 2)


def _smoothed_abs(x: Array, y: Array, var: Array) -> Array:
    """log E exp(y |x + z √var|) / y."""
    std = jnp.sqrt(var)
    sides = (side * y * x + log_ndtr(side * x / std + y * std) for side in (1, -1))
    return y * var / 2 + jnp.logaddexp(*sides) / y
