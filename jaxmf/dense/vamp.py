"""Vector approximate message passing (VAMP), for matrices far from iid."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Inexact

from jaxmf.channels import Channel, Gaussian
from jaxmf.dense.damping import Throttle
from jaxmf.dense.em import Learner, Values
from jaxmf.dense.iterative_stage import Iterative
from jaxmf.dense.linear_stage import Cavity, Diagonalized, Stage, Tight, can_decompose
from jaxmf.dense.measurements import NOISE_ULPS, Estimate, noise_for_gradients, run_solver, with_noise
from jaxmf.dense.start import first_estimate
from jaxmf.errors import InputError
from jaxmf.numerics.arrays import abs2, average, cast
from jaxmf.numerics.checks import require_damping
from jaxmf.numerics.parameters import assign
from jaxmf.operators import Decomposed, Dense, Operator
from jaxmf.operators.base import RealParts
from jaxmf.priors import Grouped, LocalGaussian, Prior
from jaxmf.solve import Adjoint, blend, solve
from jaxmf.solve.adjoint import Singular

# A posterior wider than its cavity would leave a negative variance. The prior is granted this least share
# of the precision; the two stages still agree on the mean at a fixed point.
LEAST_SHARE = 0.01


class VampState(NamedTuple):
    """The estimate, and what the linear stage reads: N(r, v) on x and N(target, noise) on F x."""

    mean: Inexact[Array, " n"]
    var: Float[Array, " n"]
    r: Inexact[Array, " n"]
    v: Float[Array, "*#n"]
    measured: tuple[Array, Array] | None
    warm: Any
    throttle: Throttle
    prior: Values
    channel: Values


class Vamp(Singular[VampState]):
    """Expectation propagation between the prior, the channel and the linear stage that joins them.

    Given that stage's cavity fields (a, b) and (ω, V), with bars for averages:

    mean, var = moments of p(x) exp(b x − a x² / 2)     1 / v = 1 / var̄ − a          r = mean + v (a mean − b)
    g, g′ = ∂ log Z_out(y, ω, V), ∂² log Z_out          noise = −1 / ḡ′ − V          target = ω − g / ḡ′

    White Gaussian noise gives target = y and its own variance, so there the second line is skipped.
    """

    stage: Stage
    y: Inexact[Array, " m"]
    prior: Prior
    channel: Channel
    first: tuple[Array, Array]
    measured: tuple[Array, Array] | None
    damping: Float[Array, ""]
    adaptive: bool = eqx.field(static=True)
    learner: Learner = eqx.field(static=True)
    least_noise: Float[Array, ""] | None = None

    def init(self) -> VampState:
        mean, var = self.first
        warm = self.stage.cold(mean, self.y if self.measured is None else self.measured[0])
        throttle, values = Throttle.start(self.damping, mean), self.learner.start(self.prior, self.channel)
        return VampState(mean, var, mean, self._pooled(mean, var), self.measured, warm, throttle, *values)

    def _channel(self, state: VampState) -> Any:
        return with_noise(assign(self.channel, state.channel), self.least_noise)

    def _pooled(self, mean: Array, var: Array) -> Array:
        floor = jnp.finfo(var.dtype).tiny ** 0.75
        return self.stage.pool(var + _rounding(var) * abs2(mean)) + floor

    def cavity(self, stage: Stage, state: VampState) -> tuple[Cavity, Array, Array]:
        """The linear stage's answer, the target that it read, and the noise added there for rounding."""
        target, noise = state.measured or (self.y, self._channel(state).var)
        floor = _rounding(noise) * average(abs2(target))
        floor = jnp.where(floor + noise > 0, floor, _rounding(noise))
        return stage(state.r, state.v, target, noise + floor, state.warm), target, floor

    def step(self, state: VampState) -> VampState:
        prior, channel = assign(self.prior, state.prior), self._channel(state)
        cavity, target, floor = self.cavity(self.stage, state)
        if state.measured is None:
            seen, measured = (cavity.gap, jnp.zeros_like(cavity.gap), cavity.v + floor), None
        else:
            seen = self.y, target - cavity.gap, cavity.v + floor
            measured = _as_gaussian(channel, *seen)
        size = average(abs2(state.mean) + state.var)
        learned = self.learner.step(prior, channel, (cavity.a, cavity.b), seen, size)
        _, mean, var = assign(prior, learned[0]).tilt(cavity.a, cavity.b)
        pooled = self._pooled(mean, var)
        v = pooled / jnp.maximum(1 - cavity.a * pooled, LEAST_SHARE)
        r = mean + v * (cavity.a * mean - cavity.b)
        throttle = jax.lax.stop_gradient(state.throttle)
        if self.adaptive:
            throttle = throttle.after(state.mean, mean, var)
        return VampState(mean, var, r, v, measured, cavity.warm, throttle, *learned)

    def residual(self, old: VampState, new: VampState) -> Array:
        # The damping of the last step shortened this move by the rate, which must not pass for convergence.
        return self.learner.residual(old.mean, old.var, new.mean, new.var) / old.throttle.rate

    def smoothed(self, state: VampState, tol: ArrayLike) -> tuple["Vamp", Array]:
        least = noise_for_gradients(self.y, state.mean, state.var, tol)
        return dataclasses.replace(self, least_noise=least), least > 0

    def relax(self, old: VampState, new: VampState) -> VampState:
        damped = blend(old, new, 1 - new.throttle.rate)
        return damped._replace(mean=new.mean, var=new.var, warm=new.warm, throttle=new.throttle)


def _rounding(like: Array) -> Any:
    return (NOISE_ULPS * jnp.finfo(like.dtype).eps) ** 2


def _as_gaussian(channel: Channel, y: Array, omega: Array, v: Array) -> tuple[Array, Array]:
    """The target and noise of the Gaussian measurement that has the same effect on N(ω, v) as the channel."""
    _, g, dg = channel.score(y, omega, v)
    precision = -average(dg)
    # A likelihood that is not log-concave can leave this ≤ 0; near the truth, g² has the same average.
    precision = jnp.where(precision > 0, precision, average(abs2(g)))
    precision = jnp.clip(precision * v, jnp.finfo(v.dtype).eps, 1 - 100 * jnp.finfo(v.dtype).eps) / v
    return omega + g / precision, 1 / precision - v


def vamp(
    F: Any,
    y: ArrayLike,
    prior: Prior,
    channel: Channel,
    *,
    learn: bool = False,
    freeze: str | Sequence[str] = (),
    max_steps: int = 300,
    tol: float = 1e-6,
    damping: float = 0.0,
    adaptive: bool = True,
    init: tuple[ArrayLike, ArrayLike] | None = None,
    adjoint: Adjoint = "implicit",
    record: Callable[[VampState], Any] | None = None,
) -> Estimate:
    """Estimate x from measurements y of F x, whatever the singular values of F. The options are `amp`'s.

    A matrix is decomposed once, an operator with orthonormal rows needs nothing, and any other operator is
    inverted by conjugate gradients.
    """
    require_damping(damping)
    options = {"max_steps": max_steps, "tol": tol, "adjoint": adjoint, "record": record}
    return run_solver(_vamp, F, y, prior, channel, learn, freeze, damping, adaptive, init=init, **options)


def _vamp(
    F: Operator,
    y: Array,
    prior: Prior,
    channel: Channel,
    learn: bool,
    freeze: str | Sequence[str],
    damping: float,
    adaptive: bool,
    init: Any = None,
    **options: Any,
) -> Estimate:
    prior, channel = cast((prior, channel), y.dtype)
    mean, var = first = first_estimate(F, y, prior, channel, init)
    white = isinstance(channel, Gaussian) and channel.var.ndim == 0
    dtype = jnp.result_type(y, jax.eval_shape(lambda: F.mv(mean)).dtype)
    if jnp.issubdtype(dtype, jnp.complexfloating) and not prior.is_complex:
        if not white:
            raise InputError(
                "for complex measurements of a real signal, vamp needs white Gaussian noise; use amp"
            )
        halved = _scale_noise(channel, 0.5)
        real = _vamp(
            RealParts(F), RealParts.split(y), prior, halved, learn, freeze, damping, adaptive, init, **options
        )
        return dataclasses.replace(real, channel=_scale_noise(real.channel, 2), g=RealParts.join(real.g) / 2)

    stage = cast(_choose_stage(F, prior, dtype), y.dtype)
    learner = Learner.choose(prior, channel, F.shape, freeze) if learn else Learner()
    if white:
        y, measured = y.astype(dtype), None
    else:
        measured = _as_gaussian(channel, y, F.mv(mean), average(F.mv_var(var)))
    looped = stage.for_white_noise(y) if white else stage
    iteration = Vamp(
        looped, y, prior, channel, first, measured, jnp.asarray(damping, var.dtype), adaptive, learner
    )
    run, history = solve(iteration, **options)
    return Estimate(
        mean=run.state.mean,
        var=run.state.var,
        g=iteration.cavity(stage, run.state)[0].g if run.state.warm is None else run.state.warm[0],
        prior=assign(prior, run.state.prior),
        channel=assign(channel, run.state.channel),
        history=history,
        **run.outcome(),
    )


def _choose_stage(F: Operator, prior: Prior, dtype: Any) -> Stage:
    """The cheapest stage. A structured operator sees each group differently, so each gets a variance."""
    alike = not isinstance(prior, Grouped | LocalGaussian)
    if isinstance(F, Decomposed):
        return Diagonalized(F)
    if F.orthonormal_rows and alike:
        return Tight(F)
    if can_decompose(F) and (alike or (isinstance(F, Dense) and isinstance(prior, Grouped))):
        return Diagonalized(Decomposed(F))
    return Iterative.of(F, prior, dtype)


def _scale_noise(channel: Any, factor: float) -> Channel:
    return assign(channel, {"var": factor * channel.var})
