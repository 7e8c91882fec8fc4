"""Decimation: let the messages settle, fix the most certain variables by an infinite field, and repeat.

Fixed variables keep receiving messages. Backtracking frees those whose values these support least.
"""

import abc
import enum
from typing import Any, Generic, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxmf.numerics.arrays import inner, matmul
from jaxmf.numerics.checks import require
from jaxmf.search.clock import Deadline, in_slices
from jaxmf.solve.driver import Iteration, State, advance, start

FREE = -1
# Judging convergence costs about as much as an update, so it is done once in this many.
SWEEPS_PER_STEP = 2
# The messages say nothing once the free variables' mean polarization is below this.
TRIVIAL = 5e-3


class Advice(NamedTuple):
    """What the messages say about each variable, leaving aside its own external field.

    Attributes:
        allowed: For each state, the probability that it is not ruled out.
        polarization: How much the messages say at all, from 0 to 1.
    """

    allowed: Float[Array, "q n"]
    polarization: Float[Array, " n"]


class Decimable(eqx.Module, Generic[State]):
    """Message passing in which variables can be fixed. `fixed` holds each variable's state, or `FREE`."""

    @abc.abstractmethod
    def sweep(self, messages: State, fixed: Int[Array, " n"]) -> State:
        """One update of every message."""

    @abc.abstractmethod
    def advise(self, messages: State) -> Advice:
        """What the messages say."""

    def compacted(self, messages: State, fixed: np.ndarray) -> tuple["Decimable[State]", State]:
        """The same model and messages, possibly without the factors that `fixed` has settled for good."""
        return self, messages


class Settling(Iteration[tuple[Any, Advice]]):
    """The messages under a given choice of fixed variables.

    The residual is the free variables' mean change of advice, over the square of their mean polarization.
    So messages that are fading are followed to the end, and no variable is fixed on their last traces.
    """

    model: Decimable[Any]
    messages: Any
    fixed: Any

    def init(self) -> tuple[Any, Advice]:
        return self.messages, self.model.advise(self.messages)

    def step(self, state: tuple[Any, Advice]) -> tuple[Any, Advice]:
        messages = jax.lax.fori_loop(
            0, SWEEPS_PER_STEP, lambda _, m: self.model.sweep(m, self.fixed), state[0]
        )
        return messages, self.model.advise(messages)

    def residual(self, old: tuple[Any, Advice], new: tuple[Any, Advice]) -> Array:
        free = (self.fixed == FREE).astype(jnp.float32)
        share = free / jnp.maximum(free.sum(), 1)
        change = matmul(jnp.abs(new[1].allowed - old[1].allowed), share).sum()
        polarization = inner(new[1].polarization, share)
        return jnp.where(polarization < TRIVIAL, 0, change / polarization**2)

    def keep(self, accept: Array, new: Any, old: Any) -> Any:
        return new


class Schedule(NamedTuple):
    """How fast to decimate.

    Attributes:
        fraction: The share of all variables that a round fixes, less those it frees.
        backtracking: How many variables it frees for each that it fixes, below 1.
        tol: The residual at which the messages count as settled.
        sweeps: The most updates in a round, and a tenth of the most before the first.
    """

    fraction: float = 0.01
    backtracking: float = 0.0
    tol: float = 0.02
    sweeps: int = 40


# Each attempt is more careful than the one before.
SCHEDULES = (Schedule(), Schedule(0.0025, 0.5, 0.008, 60), Schedule(0.001, 0.5, 0.005, 100))


class Ending(enum.Enum):
    """Why decimation stopped."""

    EXHAUSTED = "the messages have nothing more to say"
    UNSETTLED = "the messages do not settle"
    TIME = "the time is up"


class Decimated(NamedTuple):
    """Where decimation stopped.

    Attributes:
        fixed: Each variable's state, or `FREE`.
        since: For a fixed variable, how many updates had been made when it was fixed.
        ending: Why it stopped.
        sweeps: The updates made in all.
    """

    fixed: np.ndarray
    since: np.ndarray
    ending: Ending
    sweeps: int

    def earliest(self, share: float) -> np.ndarray:
        """`fixed`, with all but this share of the fixed variables freed again, the latest first."""
        times = self.since[self.fixed != FREE]
        return (
            np.where(self.since <= np.quantile(times, share), self.fixed, FREE) if len(times) else self.fixed
        )


def decimate(
    model: Decimable[Any], messages: Any, n: int, schedule: Schedule, deadline: Deadline
) -> Decimated:
    """Fix variables until the messages turn trivial, stop settling, or none is free."""
    require("fraction", schedule.fraction, lambda x: (x > 0) & (x <= 1), "above 0 and at most 1")
    require("backtracking", schedule.backtracking, lambda x: (x >= 0) & (x < 1), "at least 0 and below 1")
    require("sweeps", schedule.sweeps, lambda x: x >= 1, "at least 1")
    fixed, sweeps, unsettled = np.full(n, FREE, np.int8), 0, 0
    since = np.zeros(n, np.int32)
    gained = max(1, round(schedule.fraction * n))
    freed = int(gained * schedule.backtracking / (1 - schedule.backtracking))
    while True:
        first = sweeps == 0
        most = schedule.sweeps * (10 if first else 1)
        messages, advice, residual, taken = settle(model, messages, fixed, most, schedule.tol, deadline)
        sweeps += taken
        if deadline.passed:
            return Decimated(fixed, since, Ending.TIME, sweeps)
        free = np.flatnonzero(fixed == FREE)
        allowed, polarization = map(np.asarray, advice)
        if not len(free) or polarization[free].mean() < TRIVIAL:
            return Decimated(fixed, since, Ending.EXHAUSTED, sweeps)
        # A few rounds with restless messages do no harm; many mean that no solution is left nearby.
        unsettled = 0 if residual <= schedule.tol else unsettled + 1
        if unsettled > (0 if first else 4) or not np.isfinite(residual):
            return Decimated(fixed, since, Ending.UNSETTLED, sweeps)

        taken_back = _least(np.flatnonzero(fixed != FREE), allowed, fixed, min(freed, (n - len(free)) // 8))
        best, second = _two_best(allowed[:, free])
        chosen = free[_smallest(second - best, gained + len(taken_back))]
        fixed = fixed.copy()
        fixed[chosen], fixed[taken_back] = allowed[:, chosen].argmax(0), FREE
        since[chosen] = sweeps
        # Backtracking needs every factor, since freeing a variable brings back those that it had settled.
        if not freed:
            model, messages = model.compacted(messages, fixed)


def settle(
    model: Decimable[Any], messages: Any, fixed: np.ndarray, sweeps: int, tol: float, deadline: Deadline
) -> tuple[Any, Any, float, int]:
    """The messages after up to `sweeps` updates, their advice, their residual and the updates taken."""

    def work(carry: Any, count: int) -> tuple[Any, bool]:
        run = _advance(Settling(model, carry[0], fixed), np.int32(count), np.float32(tol))
        residual = float(run.residual)
        return (*run.state, residual, carry[3] + SWEEPS_PER_STEP * int(run.steps)), not residual > tol

    # A slice of this many steps takes a fraction of a second.
    first = max(1, 2 * 10**7 // sum(leaf.size for leaf in jax.tree.leaves(messages)))
    return in_slices(work, (messages, None, np.inf, 0), -(-sweeps // SWEEPS_PER_STEP), deadline, first)


@jax.jit
def _advance(settling: Settling, steps: Array, tol: Array) -> Any:
    return advance(settling, start(settling), steps, tol, block=1)


def _two_best(allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    best, second = allowed[0], np.zeros_like(allowed[0])
    for row in allowed[1:]:
        best, second = np.maximum(best, row), np.maximum(second, np.minimum(best, row))
    return best, second


def _least(variables: np.ndarray, allowed: np.ndarray, fixed: np.ndarray, count: int) -> np.ndarray:
    """The `count` fixed variables whose states are the least likely to be allowed."""
    return variables[_smallest(allowed[fixed[variables], variables], count)] if count else variables[:0]


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(values, min(count, len(values)) - 1)[:count]
