"""Decimation: let the messages settle, fix the most certain variables by an infinite field, and repeat.

    certainty of a free variable = P(its best state is allowed) − P(its second best is allowed)
    support of a fixed variable  = P(its state is allowed), leaving aside its own field

Each round fixes the free variables of the greatest certainty (Mézard, Parisi and Zecchina, 2002). Fixed
variables keep receiving messages, and backtracking frees those of the least support (Marino, Parisi and
Ricci-Tersenghi, 2016).
"""

import dataclasses
import enum
import math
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
MESSAGES_PER_CALL = 10**7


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
        change = self.mean(jnp.abs(new[1].allowed - old[1].allowed)).sum()
        polarization = self.mean(new[1].polarization)
        return jnp.where(polarization < TRIVIAL, 0, change / polarization**2)

    def mean(self, values: Array) -> Array:
        """The mean over the free variables, along the last axis."""
        free = (self.fixed == FREE).astype(values.dtype)
        return (inner if values.ndim == 1 else matmul)(values, free / jnp.maximum(free.sum(), 1))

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


class Decimation(Iteration[tuple[Any, Advice, Decimated]]):
    """Decimation as an iteration, which works under `jit` and `vmap`. Run it with `tol=0`.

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
        residual, began = settling.residual(state[:2], (messages, advice)), done.since.max()

        def end_round() -> Decimated:
            restless = jnp.where(residual <= self.schedule.tol, 0, done.restless + 1)
            lost = (restless > jnp.where(began == 0, 0, MOST_RESTLESS)) | ~jnp.isfinite(residual)
            silent = settling.mean(advice.polarization) < TRIVIAL
            ending = jnp.where(silent, Ending.EXHAUSTED, lost * Ending.UNSETTLED).astype(jnp.int32)
            then = select(silent | lost, done, self._fix(done, advice.allowed))
            return then._replace(ending=ending, restless=restless)

        overdue = done.sweeps - began >= self.schedule.sweeps * jnp.where(began == 0, 10, 1)
        over = ~(residual > self.schedule.tol) | overdue
        return messages, advice, jax.lax.cond(over, end_round, lambda: done)

    def residual(self, old: Any, new: Any) -> Array:
        return (new[2].ending == Ending.TIME).astype(jnp.float32)

    def keep(self, accept: Array, new: Any, old: Any) -> Any:
        return *new[:2], select(accept, new[2], old[2])

    def _fix(self, done: Decimated, allowed: Array) -> Decimated:
        free, n, share = done.fixed == FREE, len(done.fixed), self.schedule.backtracking
        gained = jnp.maximum(1, jnp.round(self.schedule.fraction * n))
        # Few are freed at the start, and none in the last round.
        room = jnp.clip(free.sum() - gained, 0, (n - free.sum()) // 8)
        freed = jnp.minimum(jnp.floor(gained * share / (1 - share)), room)
        best, second, state, support = allowed[0], 0 * allowed[0], 0 * done.fixed, allowed[0]
        for other, row in enumerate(allowed[1:], 1):
            state, support = jnp.where(row > best, other, state), jnp.where(done.fixed == other, row, support)
            best, second = jnp.maximum(best, row), jnp.maximum(second, jnp.minimum(best, row))
        chosen = self._greatest(best - second, free, gained + freed)
        fixed = jnp.where(chosen, state, jnp.where(self._greatest(-support, ~free, freed), FREE, done.fixed))
        return done._replace(fixed=fixed, since=jnp.where(chosen, done.sweeps, done.since))

    def _greatest(self, scores: Array, among: Array, count: Array) -> Array:
        """Marks the `count` greatest scores."""
        places = jax.lax.top_k(jnp.where(among, scores, -2).astype(jnp.float32), self.most)[1]
        return among & jnp.zeros_like(among).at[places].set(jnp.arange(self.most) < count)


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
    # The default schedules share one width, and so one compilation.
    share = max(SCHEDULES[0].fraction, schedule.fraction / (1 - schedule.backtracking))
    pace = Schedule(*jax.device_put(tuple(np.float32(schedule))))
    decimation, state = Decimation(model, None, pace, min(n, math.ceil(share * n) + 1)), None
    while True:
        steps = np.int32(max(1, MESSAGES_PER_CALL // sum(leaf.size for leaf in jax.tree.leaves(messages))))
        state = state or _init(dataclasses.replace(decimation, messages=messages))
        state = _advance(decimation, (messages, *state[1:]), steps)
        messages, done = state[0], jax.device_get(state[2])
        if done.ending != Ending.TIME or (deadline is not None and deadline.passed):
            return done._replace(ending=Ending(int(done.ending)), sweeps=int(done.sweeps))
        # Backtracking needs every factor, since freeing a variable brings back those that it had settled.
        if not schedule.backtracking:
            model, messages = decimation.model.compacted(messages, done.fixed)
            decimation = dataclasses.replace(decimation, model=model)


_init = jax.jit(Decimation.init)


@jax.jit
def _advance(decimation: Decimation, state: Any, steps: Array) -> Any:
    return advance(decimation, start(decimation, state), steps, 0).state
