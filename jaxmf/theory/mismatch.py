"""State evolution of AMP that is given a wrong model, and perhaps learns it by EM."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from jaxmf.channels import Channel
from jaxmf.dense.em import Learner, Values
from jaxmf.errors import InputError
from jaxmf.numerics.arrays import abs2, cast
from jaxmf.numerics.parameters import assign
from jaxmf.priors import Denoiser, Grouped, Prior
from jaxmf.theory.recursion import Recursion, Start, change, starting_precision
from jaxmf.theory.scalar import Model, Scalar, over_entries, varying_axes

# EM weighs its steps by the number of entries; this many stand for infinity.
_ENTRIES = 1e6


class _State(NamedTuple):
    """Averages over entries, with x̂ the student's estimate, and the values that it has learned."""

    mse: Scalar  # E|x̂ − x|²
    bias: Scalar  # E (x̂ − x) x̂, which is zero for the true model
    size: Scalar  # E|x̂|²
    var: Scalar  # The error that the student believes in.
    prior: Values
    channel: Values


class Mismatched(Recursion[_State]):
    """The student is tilted by a and b = m x + N(0, c). With g its score and g* that of the true `model`:

    a = −α E g′         m = α E g g*         c = α E g²
    """

    prior: Prior
    channel: Channel
    alpha: Scalar
    start: Start = eqx.field(static=True)
    learner: Learner = eqx.field(static=True)

    @classmethod
    def of(
        cls,
        teacher: Model,
        alpha: Scalar,
        start: Start,
        student: tuple[Prior, Channel],
        learn: bool,
        freeze: str | Sequence[str],
    ) -> "Mismatched":
        """The recursion for a student's prior and channel."""
        Model(*student)
        prior, channel = cast(student, teacher.dtype)
        if isinstance(prior, Denoiser) or prior.is_complex != teacher.prior.is_complex:
            raise InputError("the student's prior must be a distribution, and complex if the true one is")
        for part in (prior, channel, *((teacher.prior, teacher.channel) if learn else ())):
            if isinstance(part, Grouped) or 0 in varying_axes(part):
                raise InputError(
                    "the theory of a student, and of learning, takes one value of each parameter"
                )
        learner = Learner.choose(prior, channel, (-1, -1), freeze) if learn else Learner()
        return cls(teacher, prior, channel, alpha, start, learner)

    @property
    def floor(self) -> Scalar:
        """The error is a difference of two estimates here, so rounding hides what is below this."""
        return (32 * jnp.finfo(self.model.dtype).eps) ** 2 * self.model.power

    def student(self, state: _State) -> tuple[Prior, Channel]:
        return assign(self.prior, state.prior), assign(self.channel, state.channel)

    def _input(self, student: Prior, a: Scalar, m: Scalar, c: Scalar) -> tuple[Any, ...]:
        """The four averages, and the student's next parameters."""
        noise = c / m / m

        def one(teacher: Prior) -> tuple[Any, ...]:
            reach = 12 * jnp.sqrt(noise + self.model.power)
            r, weights = teacher.observations(
                noise, jnp.clip(student.panel_ends(1 / a) * a / m, -reach, reach)
            )
            _, truth, doubt = teacher.tilt(1 / noise, r / noise)
            _, mean, var = student.tilt(a, m * r)
            terms = doubt + abs2(mean - truth), ((mean - truth) * jnp.conj(mean)).real, abs2(mean), var
            averages = [jnp.sum(weights * term) for term in terms]
            values = self.learner.prior_step(student, a, m * r, averages[2] + averages[3], _ENTRIES * weights)
            return *averages, values

        mse, bias, size, var, values = self.model.average(one)
        return jnp.maximum(mse, self.floor), bias, size, jnp.maximum(var, self.floor), values

    def _output(self, student: Channel, state: _State) -> tuple[Any, ...]:
        """E(−g′), E g g*, E g², and the student's next parameters."""
        is_complex, q = self.prior.is_complex, jnp.maximum(state.size, self.model.floor)

        def one(teacher: Channel) -> tuple[Any, ...]:
            if additive := teacher.is_additive and student.is_additive:
                omega, weights = (
                    jnp.zeros(1, jnp.result_type(q, 1j if is_complex else 1)),
                    jnp.ones(1, q.dtype),
                )
                center, v = omega, state.mse
            else:
                # Given ω, z has mean κ ω and variance v.
                kappa, v = 1 - state.bias / q, jnp.maximum(state.mse - state.bias**2 / q, self.floor)
                ends = jnp.concatenate([teacher.panel_ends(v) / kappa, student.panel_ends(state.var)])
                omega, weights = teacher.fields(q, v, is_complex, ends)
                center = kappa * omega
            y, chances = teacher.outcomes(center, v)
            y, omega, weights = jnp.broadcast_arrays(y, omega, weights * chances)
            _, g, dg = student.score(y, omega, state.var)
            response = -dg if additive else (g * jnp.conj(teacher.score(y, center, v).g)).real
            flat = y.ravel(), omega.ravel(), state.var, _ENTRIES * weights.ravel()
            return *(jnp.sum(weights * term) for term in (-dg, response, abs2(g))), self.learner.channel_step(
                student, *flat
            )

        return over_entries(one, self.model.channel)

    def init(self) -> _State:
        a = jnp.minimum(starting_precision(self.model, self.start), 1 / self.floor)
        return _State._make(
            [*self._input(self.prior, a, a, a)[:4], *self.learner.start(self.prior, self.channel)]
        )

    def step(self, state: _State) -> _State:
        prior, channel = self.student(state)
        a, m, c, channel_values = self._output(channel, state)
        least = starting_precision(self.model, "uninformed")
        # As in AMP, g² stands in where a likelihood that is not log-concave leaves a ≤ 0.
        a, m, c = (jnp.maximum(self.alpha * x, least) for x in (jnp.where(a > 0, a, c), m, c))
        return _State._make([*self._input(prior, a, m, c), channel_values])

    def residual(self, old: _State, new: _State) -> Array:
        return change(*((state.mse, state.size, state.var) for state in (old, new)))

    def error(self, state: _State) -> Array:
        return state.mse
