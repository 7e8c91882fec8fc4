"""Decimation: let the messages settle, fix the most certain variables by an infinite field, and repeat.

    certainty of a free variable = P(its best state is allowed) − P(its second best is allowed)
    support of a fixed variable  = P(its state is allowed), leaving aside its own field

Each round fixes the free variables of the greatest certainty (Mézard, Parisi and Zecchina, 2002). Fixed
variables keep receiving messages, and backtracking frees those of the least support (Marino, Parisi and
Ricci-Tersenghi, 2016).
"""

import enum
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmf.numerics.arrays import inner, matmul, select
from jaxmf.numerics.checks import require
from jaxmf.solve.driver import Iteration, advance, start
from jaxmf.sparse.steering import FREE, Advice, Decimable

# Judging convergence costs about as much as an update, so it is done once in this many.
SWEEPS_PER_STEP = 2
# The messages say nothing once the free variables' mean polarization is below this.
TRIVIAL = 5e-3
# A few rounds with restless messages do no harm; many mean that no solution is left nearby.
MOST_RESTLESS = 4
# `decimate` comes back to the host after about this many messages, which take a fraction of a second.
MESSAGES_PER_CALL = 2 * 10**7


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


class Ending(enum.IntEnum):
    """Why decimation stopped: it was cut short, or the messages say nothing more, or they do not settle."""

    TIME = 0
    EXHAUSTED = 1
    UNSETTLED = 2


class Decimated(NamedTuple):
    """How far decimation has come.

    Attributes:
        fixed: Each variable's state, or `FREE`.
        since: For a fixed variable, how many updates had been made when it was fixed.
        ending: An `Ending`, which is `TIME` as long as decimation could go on.
        sweeps: The updates made in all.
        restless: The rounds in a row in which the messages did not settle.
    """

    fixed: Any
    since: Any
    ending: Any
    sweeps: Any
    restless: Any = 0

    def earliest(self, share: Any) -> Any:
        """`fixed`, with all but this share of the fixed variables freed again, the latest first."""
        xp = self.fixed.__array_namespace__()
        count = (self.fixed != FREE).sum()
        times = xp.sort(xp.where(self.fixed == FREE, self.sweeps, self.since))
        return xp.where(self.since <= times[(share * (count - 1)).astype(np.int32)], self.fixed, FREE)

    def sweeps_left(self, schedule: Schedule) -> Any:
        """How many more updates the present round may take."""
        began = self.since.max()
        return began + schedule.sweeps * (1 + 9 * (began == 0)) - self.sweeps

    def after_round(self, advice: Advice, residual: Any, schedule: Schedule, greatest: Any) -> "Decimated":
        """The next variables fixed, unless decimation ends. The arrays may be NumPy's or JAX's.

        `greatest(scores, count)` marks the greatest scores.
        """
        xp, free, n = self.fixed.__array_namespace__(), self.fixed == FREE, len(self.fixed)
        restless = (self.restless + 1) * ~(residual <= schedule.tol)
        lost = (restless > MOST_RESTLESS * (self.since.max() > 0)) | ~xp.isfinite(residual)
        left = xp.count_nonzero(free)
        silent = (advice.polarization * free).sum() <= TRIVIAL * left
        ending = xp.where(silent, Ending.EXHAUSTED, lost * Ending.UNSETTLED).astype(np.int32)

        gained = xp.maximum(1, xp.round(schedule.fraction * n)) * (ending == Ending.TIME)
        # Few are freed at the start, and none in the last round.
        room = xp.clip(left - gained, 0, (n - left) // 8)
        freed = xp.minimum(xp.floor(gained * schedule.backtracking / (1 - schedule.backtracking)), room)
        best, second, state = advice.allowed[0], 0, 0 * self.fixed
        for other, row in enumerate(advice.allowed[1:], 1):
            state += (row > best) * (other - state)
            best, second = xp.maximum(best, row), xp.maximum(second, xp.minimum(best, row))
        chosen = free & greatest((best - second + 1) * free, gained + freed)
        support = sum(row * (self.fixed == own) for own, row in enumerate(advice.allowed))
        released = ~free & greatest((2 - support) * ~free, freed)
        fixed = xp.where(chosen, state, xp.where(released, FREE, self.fixed))
        return Decimated(fixed, xp.where(chosen, self.sweeps, self.since), ending, self.sweeps, restless)


class Decimation(Iteration[tuple[Any, Advice, Decimated]]):
    """Decimation as an iteration for `jit` and `vmap`, where nothing is compacted. Run it with `tol=0`.

    Attributes:
        model: The message passing.
        messages: Its start.
        schedule: The pace, whose numbers may be traced.
        most: The most variables that a round can fix.
    """

    model: Decimable[Any]
    messages: Any
    schedule: Schedule
    most: int = eqx.field(static=True)

    def init(self) -> tuple[Any, Advice, Decimated]:
        advice, zero = self.model.advise(self.messages), jnp.int32(0)
        since = jnp.zeros(len(advice.polarization), jnp.int32)
        return self.messages, advice, Decimated(since + FREE, since, zero, zero, zero)

    def step(self, state: tuple[Any, Advice, Decimated]) -> tuple[Any, Advice, Decimated]:
        done = state[2]._replace(sweeps=state[2].sweeps + SWEEPS_PER_STEP)
        settling = Settling(self.model, None, done.fixed)
        messages, advice = settling.step(state[:2])
        residual = settling.residual(state[:2], (messages, advice))
        over = ~(residual > self.schedule.tol) | (done.sweeps_left(self.schedule) <= 0)
        after = done.after_round(advice, residual, self.schedule, self._greatest)
        return messages, advice, select(over, after, done)

    def residual(self, old: Any, new: Any) -> Array:
        return (new[2].ending == Ending.TIME).astype(jnp.float32)

    def keep(self, accept: Array, new: Any, old: Any) -> Any:
        return *new[:2], select(accept, new[2], old[2])

    def _greatest(self, scores: Array, count: Array) -> Array:
        places = jax.lax.top_k(scores, self.most)[1]
        return jnp.zeros(len(scores), bool).at[places].set(jnp.arange(self.most) < count)


def decimate(
    model: Decimable[Any], messages: Any, n: int, schedule: Schedule, deadline: Any = None
) -> Decimated:
    """Fix variables until the messages turn trivial, stop settling, or none is free.

    Args:
        model: The message passing. It is compacted on the way.
        messages: Its start.
        n: The number of variables.
        schedule: The pace.
        deadline: Anything whose `passed` turns true when decimation should be cut short.

    Returns:
        The fixed variables, on the host.
    """
    require("fraction", schedule.fraction, lambda x: (x > 0) & (x <= 1), "above 0 and at most 1")
    require("backtracking", schedule.backtracking, lambda x: (x >= 0) & (x < 1), "at least 0 and below 1")
    require("sweeps", schedule.sweeps, lambda x: x >= 1, "at least 1")
    done = Decimated(np.full(n, FREE, np.int32), np.zeros(n, np.int32), Ending.TIME, 0)
    while done.ending == Ending.TIME and not (deadline is not None and deadline.passed):
        most = max(1, MESSAGES_PER_CALL // sum(leaf.size for leaf in jax.tree.leaves(messages)))
        steps = np.int32(min(most, -(-done.sweeps_left(schedule) // SWEEPS_PER_STEP)))
        run = _settle(Settling(model, messages, done.fixed), steps, np.float32(schedule.tol))
        (messages, advice), residual = run.state, np.asarray(run.residual)
        done = done._replace(sweeps=done.sweeps + SWEEPS_PER_STEP * int(run.steps))
        if residual > schedule.tol and np.isfinite(residual) and done.sweeps_left(schedule) > 0:
            continue
        done = done.after_round(Advice(*map(np.asarray, advice)), residual, schedule, _greatest_on_host)
        # Backtracking needs every factor, since freeing a variable brings back those that it had settled.
        if not schedule.backtracking and done.ending == Ending.TIME:
            model, messages = model.compacted(messages, done.fixed)
    return done._replace(ending=Ending(int(done.ending)))


@jax.jit
def _settle(settling: Settling, steps: Array, tol: Array) -> Any:
    return advance(settling, start(settling), steps, tol, block=1)


def _greatest_on_host(scores: np.ndarray, count: float) -> np.ndarray:
    marks = np.zeros(len(scores), bool)
    if count:
        # Selection is slow among many ties, and the scores that do not compete are all zero.
        places = np.flatnonzero(scores)
        marks[places[np.argpartition(-scores[places], min(int(count), len(places)) - 1)[: int(count)]]] = True
    return marks
