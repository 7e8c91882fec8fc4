"""What the state evolutions share: their starts, their stopping rule and their result."""

import abc
from typing import Any, Literal, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxmf.numerics.checks import require_choice
from jaxmf.solve import Solution, solve
from jaxmf.solve.adjoint import Singular
from jaxmf.solve.driver import RESOLVED_ULPS, State
from jaxmf.theory.scalar import Model

Start = Literal["uninformed", "informed"]


class Evolution(Solution):
    """The fixed point of a state evolution.

    Attributes:
        mse: The mean squared error per entry.
        blocks: For a seeded matrix, that of each column block.
        history: If asked for, the MSE after each step; for a seeded matrix, that of each block.
        student: For a mismatched or learning student, its final prior and channel.
        overlap: E x x̂; for a `Vector` prior, the matrix E x x̂ᵀ.
        self_overlap: E x̂², likewise.
        generalization_error: The chance of a wrong label on a fresh row of F, or else y's mean squared error.
    """

    mse: Float[Array, ""]
    blocks: Float[Array, " blocks"] | None = None
    history: Float[Array, "steps *blocks"] | None = None
    student: Any = None
    overlap: Array | None = None
    self_overlap: Array | None = None
    generalization_error: Float[Array, ""] | None = None


class Recursion(Singular[State]):
    """An iteration on the order parameters of a model."""

    model: Model

    def smoothed(self, state: State, tol: ArrayLike) -> tuple["Recursion[State]", Array]:
        """At exact recovery the derivatives overflow. They are the same at a somewhat larger error."""
        exact = self.error(state).max() < 1e3 * self.model.floor
        raised = jnp.where(exact, jnp.finfo(self.model.dtype).eps ** 1.5, self.model.depth)
        return eqx.tree_at(lambda recursion: recursion.model.depth, self, raised), exact

    @abc.abstractmethod
    def error(self, state: State) -> Array:
        """The MSE, as a scalar or per block."""

    def student(self, state: State) -> Any:
        """The model that the algorithm believes, if not the true one."""
        return None


def starting_precision(model: Model, start: Start) -> Array:
    """1 / noise of an observation that tells next to nothing, or next to everything."""
    require_choice("start", start, get_args(Start))
    faint = jnp.finfo(model.dtype).eps / jax.lax.stop_gradient(jnp.where(model.var > 0, model.var, 1))
    return faint if start == "uninformed" else 1 / model.floor


def change(old: Any, new: Any) -> Array:
    """The largest relative change of any entry of a pytree."""

    def largest(old: Array, new: Array) -> Array:
        return jnp.max(jnp.abs(new - old) / jnp.maximum(jnp.abs(new), jnp.finfo(new.dtype).tiny))

    return jnp.stack(jax.tree.leaves(jax.tree.map(largest, old, new))).max()


def evolve(recursion: Recursion, max_steps: int, tol: float | None, history: bool) -> Evolution:
    """Run a recursion, by default until it moves by rounding error alone."""
    if tol is None:
        tol = RESOLVED_ULPS * float(
            jnp.finfo(jax.eval_shape(lambda: recursion.error(recursion.init())).dtype).eps
        )
    run, steps = solve(recursion, max_steps=max_steps, tol=tol, record=recursion.error if history else None)
    error = recursion.error(run.state)
    return Evolution(
        mse=error.mean(),
        blocks=error if error.ndim else None,
        history=steps,
        student=recursion.student(run.state),
        **run.outcome(),
    )
