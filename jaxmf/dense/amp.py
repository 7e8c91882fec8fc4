"""Generalized approximate message passing (GAMP)."""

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
from jaxmf.dense.measurements import NOISE_ULPS, Estimate, noise_for_gradients, run_solver, with_noise
from jaxmf.dense.start import first_estimate
from jaxmf.numerics.arrays import abs2, average, cast, relative_change
from jaxmf.numerics.checks import require_damping
from jaxmf.numerics.parameters import assign
from jaxmf.operators import Operator
from jaxmf.priors import Prior
from jaxmf.solve import Adjoint, Iteration, blend, solve
from jaxmf.solve.adjoint import Singular


class AmpState(NamedTuple):
    """The current estimate, and the channel's last score, which feeds the Onsager term."""

    mean: Inexact[Array, " n"]
    var: Float[Array, " n"]
    g: Inexact[Array, " m"]


class Amp(Iteration[AmpState]):
    """Undamped GAMP, the iteration that state evolution describes.

    V = |F|² var                ω = F mean − V g            g, g′ = ∂ log Z_out(y, ω, V), ∂² log Z_out
    a = −(|F|²)ᵀ g′             b = Fᴴ g + a mean           mean, var = moments of p(x) exp(b x − a x² / 2)
    """

    F: Operator
    y: Inexact[Array, " m"]
    prior: Prior
    channel: Channel

    def init(self) -> AmpState:
        zero = jnp.zeros(self.F.shape[1], self.y.dtype)
        _, mean, var = self.prior.tilt(zero.real, zero)
        return AmpState(mean, var, jnp.zeros_like(self.y))

    def output_cavity(self, state: "AmpState | DampedState") -> tuple[Array, Array]:
        """ω and V."""
        rounding = (NOISE_ULPS * jnp.finfo(state.var.dtype).eps) ** 2 * abs2(state.mean)
        v = self.F.mv_var(state.var + rounding)
        # Where nothing is uncertain, as on a zero row, any finite variance gives the same estimate.
        v = jnp.where(v == 0, 1, v)
        return self.F.mv(state.mean) - v * state.g, v

    def input_cavity(self, mean: Array, g: Array, dg: Array) -> tuple[Array, Array]:
        """a and b."""
        a = -self.F.rmv_var(dg)
        if not isinstance(self.channel, Gaussian):
            # A likelihood that is not log-concave can leave a ≤ 0; near the truth, g² has the same average.
            a = jnp.where(a > 0, a, self.F.rmv_var(abs2(g)))
        pull = self.F.rmv(g)
        if jnp.iscomplexobj(pull) and not jnp.iscomplexobj(mean):
            # A real signal is seen twice, by the real and by the imaginary part of each measurement.
            a, pull = 2 * a, 2 * pull.real
        return a, pull + a * mean

    def step(self, state: AmpState) -> AmpState:
        _, g, dg = self.channel.score(self.y, *self.output_cavity(state))
        _, mean, var = self.prior.tilt(*self.input_cavity(state.mean, g, dg))
        return AmpState(mean, var, g)

    def residual(self, old: AmpState, new: AmpState) -> Array:
        return relative_change(old.mean, new.mean)


class DampedState(NamedTuple):
    """`AmpState`, a damped copy of the mean, the damping itself, and the values that EM has learned."""

    mean: Inexact[Array, " n"]
    var: Float[Array, " n"]
    g: Inexact[Array, " m"]
    anchor: Inexact[Array, " n"]
    throttle: Throttle
    prior: Values
    channel: Values


class DampedAmp(Singular[DampedState]):
    """`Amp` with damping and EM.

    The variance, g, and the mean in b are damped, but not the mean in ω. Damping that one too delays the
    feedback that holds back entries on the edge of the support, and sets stable runs circling.
    """

    plain: Amp
    first: AmpState
    damping: Float[Array, ""]
    adaptive: bool = eqx.field(static=True)
    learner: Learner = eqx.field(static=True)
    least_noise: Float[Array, ""] | None = None

    def init(self) -> DampedState:
        values = self.learner.start(self.plain.prior, self.plain.channel)
        return DampedState(
            *self.first, self.first.mean, Throttle.start(self.damping, self.first.mean), *values
        )

    def model(self, state: DampedState) -> Amp:
        """The plain iteration with the values learned so far."""
        F, y, prior, channel = self.plain.F, self.plain.y, self.plain.prior, self.plain.channel
        return Amp(
            F, y, assign(prior, state.prior), with_noise(assign(channel, state.channel), self.least_noise)
        )

    def step(self, state: DampedState) -> DampedState:
        now, throttle = self.model(state), jax.lax.stop_gradient(state.throttle)
        omega, v = now.output_cavity(state)
        _, g, dg = now.channel.score(now.y, omega, v)
        g = blend(state.g, g, 1 - throttle.rate)
        a, b = now.input_cavity(state.anchor, g, dg)
        _, mean, var = now.prior.tilt(a, b)
        learned = self.learner.step(
            now.prior, now.channel, (a, b), (now.y, omega, v), average(abs2(mean) + var)
        )
        if self.adaptive:
            throttle = throttle.after(state.anchor, mean, var)
        return DampedState(mean, var, g, mean, throttle, *learned)

    def residual(self, old: DampedState, new: DampedState) -> Array:
        # The damping of g shortened the move by the rate, which must not pass for convergence.
        return self.learner.residual(old.anchor, old.var, new.mean, new.var) / old.throttle.rate

    def smoothed(self, state: DampedState, tol: ArrayLike) -> tuple["DampedAmp", Array]:
        least = noise_for_gradients(self.plain.y, state.mean, state.var, tol)
        return dataclasses.replace(self, least_noise=least), least > 0

    def relax(self, old: DampedState, new: DampedState) -> DampedState:
        damped = blend(old, new, 1 - new.throttle.rate)
        return damped._replace(mean=new.mean, g=new.g, throttle=new.throttle)


def amp(
    F: Any,
    y: ArrayLike,
    prior: Prior,
    channel: Channel,
    *,
    learn: bool = False,
    freeze: str | Sequence[str] = (),
    max_steps: int | None = None,
    tol: float = 1e-6,
    damping: float = 0.0,
    adaptive: bool = True,
    init: tuple[ArrayLike, ArrayLike] | None = None,
    adjoint: Adjoint = "implicit",
    record: Callable[[DampedState], Any] | None = None,
) -> Estimate:
    """Estimate x from measurements y of F x.

    Args:
        F: An M × N matrix, a SciPy sparse matrix or an operator.
        y: The M measurements, or a matrix with a column for each signal.
        prior: The distribution of each entry of x.
        channel: The distribution of each measurement given its entry of F x.
        learn: Learn the parameters of both by EM, starting from the given ones.
        freeze: Parameters that EM leaves alone, such as `"prior.mean"` or `"channel"`.
        max_steps: The most steps to take: by default 300, or 3000 on a seeded matrix.
        tol: Stop once a step changes the estimate by at most this fraction of its norm.
        damping: The weight of the old messages in a step.
        adaptive: Raise the damping whenever the estimate oscillates.
        init: The mean and variance to start from, in place of the prior's or a spectral estimate.
        adjoint: How gradients are taken; see `jaxmf.solve.solve`.
        record: A function of the state after each step; its values are stacked in `history`.
    """
    require_damping(damping)
    max_steps = getattr(F, "usual_steps", Operator.usual_steps) if max_steps is None else max_steps
    options = {"max_steps": max_steps, "tol": tol, "adjoint": adjoint, "record": record}
    return run_solver(_amp, F, y, prior, channel, learn, freeze, damping, adaptive, init=init, **options)


def _amp(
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
    plain = cast(Amp(F, y, prior, channel), y.dtype)
    learner = Learner.choose(prior, channel, F.shape, freeze) if learn else Learner()
    mean, var = first_estimate(F, y, plain.prior, plain.channel, init)
    g = jnp.zeros(y.shape, jnp.result_type(y, jax.eval_shape(lambda: F.mv(mean)).dtype))
    first = AmpState(mean, var, g)
    iteration = DampedAmp(plain, first, jnp.asarray(damping, first.var.dtype), adaptive, learner)
    run, history = solve(iteration, **options)
    final = iteration.model(run.state)
    return Estimate(
        mean=run.state.mean,
        var=run.state.var,
        g=run.state.g,
        prior=final.prior,
        channel=final.channel,
        history=history,
        **run.outcome(),
    )
