"""The theory of L1 minimization."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from jaxtyping import Array, ArrayLike

from jaxmf.channels import Gaussian
from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.constraints import NONNEGATIVE, POSITIVE, UNIT
from jaxmf.numerics.roots import bisect
from jaxmf.priors import Prior
from jaxmf.theory.recursion import Evolution, Recursion, change, evolve
from jaxmf.theory.scalar import Model, Scalar


def l1_threshold(rho: ArrayLike, *, nonnegative: bool = False) -> Array:
    """The Donoho–Tanner line: the least α at which basis pursuit recovers a signal of density `rho`.

    α = min over t of ρ (1 + t²) + k (1 − ρ) [(1 + t²) Φ(−t) − t φ(t)], where k = 2, or 1 if the signal is
    known to be `nonnegative`.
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


class _State(NamedTuple):
    mse: Scalar
    threshold: Scalar


class _Lasso(Recursion[_State]):
    """AMP with soft thresholding at θ, whose fixed point is the lasso's solution.

    r = x + N(0, (Δ + E) / α)       E = E (soft(r, θ) − x)²       θ ← (penalty + θ P(|r| > θ)) / α
    """

    alpha: Scalar
    penalty: Scalar

    def _noise(self, mse: Scalar) -> Scalar:
        return (jnp.mean(self.model.channel.var) + mse) / self.alpha  # type: ignore[attr-defined]

    def init(self) -> _State:
        return _State(
            self.model.power, 2 * jnp.sqrt(self._noise(self.model.power)) + self.penalty / self.alpha
        )

    def step(self, state: _State) -> _State:
        noise, threshold = self._noise(state.mse), state.threshold

        def one(prior: Prior) -> tuple[Array, Array]:
            r, weights = prior.observations(noise, jnp.stack([-threshold, threshold]))
            _, mean, var = prior.tilt(1 / noise, r / noise)
            error = var + (r - mean - jnp.clip(r, -threshold, threshold)) ** 2
            return jnp.sum(weights * error), jnp.sum(weights * (jnp.abs(r) > threshold))

        mse, active = self.model.average(one)
        # r − mean is a rounded difference, and a threshold under the noise would let the error grow again.
        floor = (32 * jnp.finfo(mse.dtype).eps) ** 2 * self.model.power
        threshold = jnp.maximum((self.penalty + threshold * active) / self.alpha, jnp.sqrt(floor))
        exact = mse < 16 * floor / self.alpha
        return _State(jnp.where(exact, floor, mse), jnp.where(exact, state.threshold, threshold))

    def residual(self, old: _State, new: _State) -> Array:
        return change(old, new)

    def error(self, state: _State) -> Array:
        return state.mse


def lasso_evolution(
    prior: Prior,
    channel: Gaussian,
    alpha: ArrayLike,
    penalty: ArrayLike = 0.0,
    *,
    max_steps: int = 10_000,
    tol: float | None = None,
    history: bool = False,
) -> Evolution:
    """The error of the minimum of ‖y − F x‖² / 2 + penalty · ‖x‖₁; at no penalty, of basis pursuit.

    The signal is drawn from `prior`. The options are those of `state_evolution`.
    """
    if not isinstance(channel, Gaussian) or prior.is_complex:
        raise InputError("the lasso's theory takes a real prior and the Gaussian channel")
    POSITIVE.check("alpha", alpha := as_float(alpha))
    NONNEGATIVE.check("penalty", penalty := as_float(penalty))
    if alpha.ndim or penalty.ndim:
        raise InputError("alpha and penalty must be single numbers; use jax.vmap for several")
    return _evolve(prior, channel, alpha, penalty, max_steps, tol, history)


@eqx.filter_jit
def _evolve(prior: Prior, channel: Gaussian, alpha: Array, penalty: Array, *options: Any) -> Evolution:
    model = Model(prior, channel, alpha, penalty)
    return evolve(_Lasso(model, alpha.astype(model.dtype), penalty.astype(model.dtype)), *options)
