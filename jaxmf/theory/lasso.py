"""The theory of L1 minimization (Donoho and Tanner 2005; Bayati and Montanari 2012)."""

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from jaxtyping import Array, ArrayLike

from jaxmf.channels import Channel, Gaussian
from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.constraints import NONNEGATIVE, UNIT
from jaxmf.numerics.roots import bisect
from jaxmf.priors import Penalty, Prior
from jaxmf.theory.evolution import state_evolution
from jaxmf.theory.recursion import Evolution


def l1_threshold(rho: ArrayLike, *, nonnegative: bool = False) -> Array:
    """The Donoho–Tanner line: the least α at which basis pursuit recovers a signal of density `rho`.

    α = min over t of ρ (1 + t²) + k (1 − ρ) [(1 + t²) Φ(−t) − t φ(t)], where k = 2, or 1 if the signal is
    known to be `nonnegative`.

    Args:
        rho: The share of nonzero entries, or an array of shares.
        nonnegative: Whether the solver knows that x ≥ 0.

    Returns:
        The rate for each `rho`.
    """
    UNIT.check("rho", rho := as_float(rho))
    return _l1_threshold(rho, 1 if nonnegative else 2)


@jax.jit
@jnp.vectorize
def _l1_threshold(rho: Array, tails: Array) -> Array:
    def slope(t: Array) -> Array:
        return rho * t - tails * (1 - rho) * (norm.pdf(t) - t * norm.sf(t))

    t = jax.lax.stop_gradient(bisect(slope, jnp.full_like(rho, -1), jnp.full_like(rho, 12)))
    return rho * (1 + t**2) + tails * (1 - rho) * jnp.maximum((1 + t**2) * norm.sf(t) - t * norm.pdf(t), 0)


def lasso_evolution(
    prior: Prior,
    channel: Channel,
    alpha: ArrayLike,
    penalty: ArrayLike = 0.0,
    *,
    max_steps: int = 10_000,
    tol: float | None = None,
    history: bool = False,
) -> Evolution:
    """The error of the minimum of ‖y − F x‖² / 2 + penalty · ‖x‖₁; at no penalty, of basis pursuit.

    Args:
        prior: The distribution of the signal.
        channel: The distribution of the measurements.
        alpha: The measurement rate M / N, or an array of rates.
        penalty: The weight of the L1 norm.
        max_steps: The most steps to take.
        tol: Stop at this relative change of a step; by default, at rounding error.
        history: Keep the MSE after each of `max_steps` steps.

    Returns:
        The errors of the minimum.
    """
    if prior.is_complex:
        raise InputError("the lasso's theory takes a real prior")
    NONNEGATIVE.check("penalty", penalty := as_float(penalty))
    if penalty.ndim:
        raise InputError("penalty must be a single number; use jax.vmap for several")
    # Dividing the objective by the penalty turns that into a noise, which may be zero.
    student = Penalty(l1=1.0), Gaussian(penalty)
    return state_evolution(
        prior, channel, alpha, student=student, max_steps=max_steps, tol=tol, history=history
    )
