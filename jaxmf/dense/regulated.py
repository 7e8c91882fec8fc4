"""What AMP and VAMP share around their textbook steps: damping, EM, and a way into and out of the driver."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxmf.channels import Channel
from jaxmf.dense.damping import Throttle
from jaxmf.dense.em import Learner, Values
from jaxmf.dense.measurements import Estimate, run_solver
from jaxmf.dense.verdict import is_minimizer, verdict
from jaxmf.numerics.arrays import as_float, inner, relative_change
from jaxmf.numerics.checks import require_damping
from jaxmf.numerics.parameters import assign
from jaxmf.operators import Operator
from jaxmf.priors import Prior
from jaxmf.solve import Run
from jaxmf.solve.adjoint import Singular
from jaxmf.solve.driver import State

# The default step limit with a penalty. Kinks and weak penalties take more steps than a posterior does.
MINIMIZER_STEPS = 2000


class Regulated(Singular[State]):
    """A textbook algorithm with damping and EM. Its state ends in a throttle and the learned values.

    Attributes:
        plain: The algorithm, which holds `y` and the `prior` and `channel` that EM starts from.
        first: The mean and variance to start from.
        least_noise: A noise that stands in for none when the fixed point is differentiated.
    """

    plain: Any
    first: tuple[Array, ...]
    damping: Float[Array, ""]
    adaptive: bool = eqx.field(static=True)
    learner: Learner = eqx.field(static=True)
    least_noise: Float[Array, ""] | None = None

    def controls(self) -> tuple[Throttle, Values, Values]:
        """The first throttle, and the first values for the prior and the channel."""
        values = self.learner.start(self.plain.prior, self.plain.channel)
        return Throttle.start(self.damping, self.first[0]), *values

    def model(self, state: Any) -> Any:
        """The plain algorithm with the values learned so far."""
        prior, channel = assign(self.plain.prior, state.prior), assign(self.plain.channel, state.channel)
        if self.least_noise is not None:
            channel = channel.with_least_noise(self.least_noise)
        return dataclasses.replace(self.plain, prior=prior, channel=channel)

    def throttled(self, throttle: Throttle, start: Array, mean: Array, var: Array) -> Throttle:
        """The throttle after an undamped step from `start` to this mean and variance."""
        return throttle.after(start, mean, var) if self.adaptive else jax.lax.stop_gradient(throttle)

    def weight(self, throttle: Throttle) -> Array:
        """The weight of the old messages. The throttle only multiplies 1 − damping, by a discrete factor."""
        rate, first = jax.lax.stop_gradient((throttle.rate, 1 - self.damping))
        return 1 - rate * ((1 - self.damping) / first)

    def settled(self, old: Any, new: Any, start: Array, duals: tuple[Array, Array]) -> Array:
        """The residual of a step from the mean `start`; `duals` are what the prior read before and after."""
        change = self.learner.residual(start, old.var, new.mean, new.var)
        if is_minimizer(self.plain.prior):
            # Kinks can hold every entry still while the pull on them keeps growing.
            change = jnp.where(change == 0, relative_change(*duals), change)
        # Damping shortened the move by the rate, which must not pass for convergence.
        return change / old.throttle.rate

    def smoothed(self, state: Any, tol: ArrayLike) -> tuple["Regulated[State]", Array]:
        """If x came out exact, a noise well above its error. That gives least squares on the support."""
        y, (mean, var) = self.plain.y, state[:2]
        resolution = jnp.clip(100 * tol, 1000 * jnp.finfo(var.dtype).eps, 0.01) ** 2
        exact = var.sum() < resolution * inner(mean, mean)
        least = jnp.where(exact, resolution * inner(y, y) / len(y), 0).astype(var.dtype)
        return dataclasses.replace(self, least_noise=jax.lax.stop_gradient(least)), least > 0

    def estimate(self, run: Run, g: Array, history: Any) -> Estimate:
        """The result of a finished run."""
        final = self.model(run.state)
        fields = {"prior": final.prior, "channel": final.channel, "g": g, "history": history}
        run = run._replace(status=verdict(final, run.state.mean, run.state.var, run.status))
        return Estimate(mean=run.state.mean, var=run.state.var, **fields, **run.outcome())


def run_checked(
    solver: Callable[..., Estimate],
    F: Any,
    y: ArrayLike,
    prior: Prior,
    channel: Channel,
    least_steps: int = 0,
    **options: Any,
) -> Estimate:
    """`run_solver`, after the checks that need concrete values."""
    if options["loop"]["max_steps"] is None:
        usual = MINIMIZER_STEPS if is_minimizer(prior) else Operator.usual_steps
        options["loop"]["max_steps"] = max(usual, least_steps)
    require_damping(options["damping"])
    y = as_float(y)
    # The base class only asks for finite values, which `run_solver` looks into if the run fails.
    if type(channel).check is not Channel.check:
        channel.check(y)
    return run_solver(solver, F, y, prior, channel, **options)
