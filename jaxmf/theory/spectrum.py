"""State evolution of VAMP, for a matrix with random singular vectors and given singular values."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxmf.channels import Channel, Gaussian
from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.constraints import NONNEGATIVE
from jaxmf.priors import Prior
from jaxmf.theory.recursion import Evolution, Recursion, Start, change, evolve, starting_precision
from jaxmf.theory.scalar import Model, Scalar


class _State(NamedTuple):
    precision: Scalar  # Of what the linear step tells the prior about x.
    v: Scalar  # The variance of what it tells the channel about z.
    mse: Scalar


class _Vamp(Recursion[_State]):
    """The prior and the channel each hand the linear step a Gaussian, of variance σ on x and Δ on z.

    With λ the squared singular values and t = Σ λ σ / (λ σ + Δ):  a = t / (σ (N − t)),  v = Δ t / (M − t).
    """

    squares: Float[Array, " k"]
    shape: tuple[int, int] = eqx.field(static=True)
    start: Start = eqx.field(static=True)

    @property
    def gain(self) -> Scalar:
        return self.squares.sum() / self.shape[0]

    def init(self) -> _State:
        precision = starting_precision(self.model, self.start)
        mse = self.model.mmse(1 / precision)
        return _State(precision, self.gain * mse, mse)

    def step(self, state: _State) -> _State:
        model, (m, n), eps = self.model, self.shape, jnp.finfo(self.model.dtype).eps
        sigma = (state.mse + model.floor) / jnp.maximum(1 - state.precision * state.mse, eps)
        v, floor = state.v + self.gain * model.floor, self.gain * model.floor
        if type(model.channel) is Gaussian and model.channel.var.ndim == 0:
            delta = model.channel.var + floor
        else:
            q = jnp.maximum(self.gain * model.power - v, eps * v)
            delta = jnp.maximum(1 / model.fisher(q, v) - v, eps * v)
        total = self.squares * sigma + delta
        seen, missed = jnp.sum(self.squares * sigma / total), jnp.sum(delta / total)
        precision = jnp.minimum(seen / (sigma * (n - len(total) + missed)), 1 / model.floor)
        return _State(precision, delta * seen / (m - len(total) + missed), model.mmse(1 / precision))

    def residual(self, old: _State, new: _State) -> Array:
        return change(old.precision, new.precision)

    def error(self, state: _State) -> Array:
        return state.mse


def vamp_evolution(
    prior: Prior,
    channel: Channel,
    singular_values: ArrayLike,
    shape: tuple[int, int],
    *,
    start: Start = "uninformed",
    max_steps: int = 10_000,
    tol: float | None = None,
    history: bool = False,
) -> Evolution:
    """Follow Bayes-optimal VAMP on a matrix of this `shape`, (M, N). The options are `state_evolution`'s."""
    NONNEGATIVE.check("singular_values", values := as_float(singular_values))
    if values.ndim != 1 or len(shape) != 2 or not 0 < len(values) <= min(shape):
        raise InputError(f"a matrix of shape {shape} cannot have singular values of shape {values.shape}")
    return _evolve(prior, channel, values, (int(shape[0]), int(shape[1])), start, max_steps, tol, history)


@eqx.filter_jit
def _evolve(
    prior: Prior, channel: Channel, values: Array, shape: Any, start: Start, *options: Any
) -> Evolution:
    model = Model(prior, channel, values)
    return evolve(_Vamp(model, values.astype(model.dtype) ** 2, shape, start), *options)
