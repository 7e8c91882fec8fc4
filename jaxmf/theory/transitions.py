"""The measurement rates at which inference changes phase.

Each effective noise s is a fixed point of state evolution at one rate α(s). A first-order transition is a
stretch on which α(s) rises: its ends are the spinodal and algorithmic thresholds. All searches run over
u = log(s / var), on two windows that close in on their targets. The thresholds are those of
Krzakala, Mézard, Sausset, Sun and Zdeborová (2012).
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmf.channels import Channel, Gaussian
from jaxmf.priors import Prior
from jaxmf.theory.potential import FixedPoints, fixed_point
from jaxmf.theory.scalar import Model, Scalar

_WINDOW = 32
_FRACTIONS = (np.arange(_WINDOW) + 0.5) / _WINDOW
# The first look is fine where transitions lie, and coarse toward no noise and toward no information.
_DEEP, _SHALLOW = -13.0, np.concatenate([np.linspace(-13, 3, 50), [4, 5, 7, 9, 11.5, 14]])


class Thresholds(eqx.Module):
    """The three rates of a first-order transition, in rising order; NaN where there is none.

    Attributes:
        spinodal: From here on a fixed point of low error exists.
        information: From here on it is the Bayes-optimal one.
        algorithmic: From here on AMP reaches it from the uninformed start.
    """

    spinodal: Float[Array, ""]
    information: Float[Array, ""]
    algorithmic: Float[Array, ""]


def _curve(model: Model, u: Array) -> FixedPoints:
    noise = jax.lax.stop_gradient(model.var) * jnp.exp(u)
    # A few points at a time keep the quadratures in cache, also under `vmap`.
    return jax.lax.map(lambda noise: fixed_point(model, noise), noise, batch_size=min(len(u), 8))


def _deepest(model: Model) -> Scalar:
    """A u below which nothing changes."""
    info = jnp.finfo(model.dtype)
    least = jnp.maximum(model.prior.resolution(model.dtype) ** 2.5, 1e4 * info.tiny / model.var)
    noise = jnp.min(getattr(model.channel, "var", 0.0)) / model.var
    wanted = jnp.where(noise > 0, jnp.minimum(noise * 1e-3, 1e-7), info.eps**1.75)
    return jnp.log(jnp.maximum(wanted, least)).astype(model.dtype)


def _zoom(pick: Callable[[Array], tuple[Array, Array, Any]], u: Array) -> tuple[Array, Any]:
    """Close in on the two places that `pick` chooses among rising points `u`; also stack its reports."""

    def closer(u: Array, _: None) -> tuple[Array, Any]:
        first, second, report = pick(u)
        index = jnp.clip(jnp.stack([first, second])[:, None] + np.arange(-1, 2), 0, len(u) - 1)
        left, at, right = u.at[index].get(mode="promise_in_bounds").T
        # Windows that never overlap keep the points in order.
        middle, is_first = (at[0] + at[1]) / 2, np.array([True, False])
        left = jnp.where(is_first, left, jnp.maximum(left, middle))
        right = jnp.where(is_first, jnp.minimum(right, middle), right)
        return (left[:, None] + (right - left)[:, None] * _FRACTIONS.astype(u.dtype)).ravel(), (at, report)

    rounds = 5 if jnp.finfo(u.dtype).bits == 64 else 4
    places, reports = jax.lax.scan(closer, u, length=rounds)[1]
    return places[-1], reports


def _turns(model: Model, deepest: Scalar) -> tuple[Array, tuple[Array, ...]]:
    """Where α(s) is least and then greatest; those rates, whether it rises between them, and α(0)."""
    eps, count = jnp.finfo(model.dtype).eps, 2 * _WINDOW
    index = np.arange(count)

    def pick(u: Array) -> tuple[Array, Array, Any]:
        alpha = _curve(model, u).alpha
        rounding = 1e-9 + 32 * eps + 5 * model.prior.resolution(model.dtype)
        lowest = jnp.min(jnp.where(index <= index[:, None], alpha * (1 + rounding), jnp.inf), 1)
        risen = alpha * (1 - rounding) > lowest
        # Near a critical point the rise may hide between two points; it is then where α falls least.
        slope = jnp.diff(jnp.log(alpha), prepend=jnp.inf) / jnp.maximum(jnp.diff(u, prepend=u[0] - 1), eps)
        peak = jnp.argmax(jnp.where(risen, alpha, jnp.where(u > _DEEP, jnp.minimum(slope, 0) - 1, -jnp.inf)))
        trough = jnp.argmin(jnp.where(index < peak, alpha, jnp.inf))
        return trough, peak, (alpha[trough], alpha[peak], risen[peak], alpha[0])

    share = np.linspace(1, 0, count - len(_SHALLOW), endpoint=False).astype(model.dtype)
    u = jnp.concatenate([_DEEP + (deepest - _DEEP) * share, _SHALLOW.astype(model.dtype)])
    places, (least, greatest, rises, first) = _zoom(
        pick, jnp.maximum(u, deepest + index.astype(model.dtype) / 16)
    )
    return places, (least[-1], greatest[-1], rises[-1], first[0])


def _tie(model: Model, deepest: Scalar, turns: Array) -> tuple[Array, Scalar]:
    """The fixed points of low and high error that have the same free entropy, and the rate at which they do.

    The low one wins once α exceeds the slope of gain against entropy from it to every high one.
    """

    def pick(u: Array) -> tuple[Array, Array, Any]:
        points = _curve(model, u)
        gain, entropy = (x[_WINDOW:] - x[:_WINDOW, None] for x in (points.gain, points.entropy))
        slopes = gain / jnp.maximum(entropy, jnp.finfo(model.dtype).eps)
        low = jnp.argmin(slopes.max(1))
        high = jnp.argmax(slopes[low])
        return low, _WINDOW + high, slopes[low, high]

    away = (_FRACTIONS**2).astype(model.dtype)
    low, high = (
        turns[0] + (deepest - turns[0]) * away[::-1],
        turns[1] + (_SHALLOW[-1].item() + 1 - turns[1]) * away,
    )
    places, rates = _zoom(pick, jnp.concatenate([low, high]))
    return places, rates[-1]


def _search(model: Model) -> tuple[Thresholds, Array, Array]:
    """The thresholds, the four values of u that give them, and whether the first two are the same."""
    deepest = _deepest(model)
    turns, (spinodal, algorithmic, exists, exact) = _turns(model, deepest)
    tied, information = _tie(model, deepest, turns)
    # Through a noiseless continuous channel the exact solution has infinite free entropy once it is stable.
    if (noise := model.channel.white_noise()) is not None:
        unbounded = noise == 0
    else:
        unbounded = model.floor * model.fisher(model.power, model.floor) > 0.01
    # A narrow slab far from zero has a branch that knows only the support, and that one ties first.
    unbounded &= exact <= 1.01 * spinodal + 1e-6
    information = jnp.where(unbounded, spinodal, jnp.clip(information, spinodal, algorithmic))
    found = Thresholds(*(jnp.where(exists, rate, jnp.nan) for rate in (spinodal, information, algorithmic)))
    return found, jnp.concatenate([turns, tied]), unbounded


@eqx.filter_custom_jvp
def _thresholds(model: Model) -> Thresholds:
    return _search(model)[0]


@_thresholds.def_jvp
def _thresholds_jvp(primals: tuple[Model], tangents: tuple[Model]) -> tuple[Thresholds, Thresholds]:
    # Each threshold is stationary in the places that give it, so those can be held still.
    found, u, unbounded = _search(jax.lax.stop_gradient(primals[0]))
    known = jax.tree.map(jnp.isfinite, found)
    u = jnp.where(known.algorithmic, u, jnp.arange(4, dtype=u.dtype))

    def rates(model: Model) -> Thresholds:
        points = _curve(model, u)
        slope = (points.gain[3] - points.gain[2]) / (points.entropy[3] - points.entropy[2])
        return Thresholds(points.alpha[0], jnp.where(unbounded, points.alpha[0], slope), points.alpha[1])

    slopes = eqx.filter_jvp(rates, primals, tangents)[1]
    return _thresholds(*primals), jax.tree.map(lambda slope, ok: jnp.where(ok, slope, 0), slopes, known)


@eqx.filter_jit
def thresholds(prior: Prior, channel: Channel) -> Thresholds:
    """The thresholds of Bayes-optimal inference, with their first derivatives.

    Of several transitions, this describes the one that AMP passes last.

    Args:
        prior: The distribution of the signal.
        channel: The distribution of the measurements.

    Returns:
        Three rates, which are NaN if there is no first-order transition.
    """
    return _thresholds(Model(prior, channel))


@eqx.filter_jit
def weak_threshold(prior: Prior, channel: Channel) -> Scalar:
    """The rate above which AMP beats a blind guess (Mondelli and Montanari 2019).

    Args:
        prior: The distribution of the signal.
        channel: The distribution of the measurements.

    Returns:
        The rate, which is zero unless the model is symmetric in ±x.
    """
    model = Model(prior, channel)
    far = -jnp.log(jnp.finfo(model.dtype).eps) * 0.75
    near, limit = _curve(model, jnp.stack([far - 2, far])).alpha
    return jnp.where(limit > near / 2, limit, 0)


@eqx.filter_jit
def critical_noise(prior: Prior) -> Scalar:
    """The variance of Gaussian noise above which no first-order transition is left: max of s mmse′ − mmse.

    Args:
        prior: The distribution of the signal.

    Returns:
        The variance.
    """
    model = Model(prior, Gaussian())

    def noise_of_turn(u: Array) -> Array:
        s = jax.lax.stop_gradient(model.var) * jnp.exp(u)
        mse, slope = jax.jvp(jax.vmap(model.mmse), (s,), (s,))
        return slope - mse

    def pick(u: Array) -> tuple[Array, Array, None]:
        best = jnp.argmax(jax.lax.stop_gradient(noise_of_turn(u)))
        return best, best, None

    u, _ = _zoom(pick, jnp.linspace(-18.0, 10, 2 * _WINDOW, dtype=model.dtype))
    return jnp.maximum(noise_of_turn(jax.lax.stop_gradient(u))[0], 0)
