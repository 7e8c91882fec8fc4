"""The one loop of attempts, and the tools that an attempt uses under its clock."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np

from jaxmf.numerics.checks import require_whole
from jaxmf.numerics.keys import Seed, generator
from jaxmf.search.clock import Deadline
from jaxmf.solve.driver import Run, advance, start
from jaxmf.solve.status import Status, ending
from jaxmf.sparse.decimation import Decimated, Schedule, decimate
from jaxmf.sparse.reinforcement import Reinforced, Reinforcing

_start, _advance = eqx.filter_jit(start), eqx.filter_jit(advance)


class Found(NamedTuple):
    """An answer, what it costs, and the method that found it."""

    answer: Any
    cost: float = 0
    method: str = ""


NOTHING = Found(None, math.inf)
# Given its number, from 0, an attempt yields what it finds as it goes.
Attempt = Callable[[int], Iterable[Found]]


class Search:
    """One call's limits, its random choices, and the work that it has done.

    Attributes:
        best: The cheapest answer so far.
        begun: The attempts begun.
        updates: The updates of the messages.
        moves: The moves of local search.
        settled: Whether the last `run` ended because its gains had ceased.
    """

    def __init__(self, seed: Seed, time_limit: float | None, attempts: int | None = None) -> None:
        if attempts is not None:
            require_whole("attempts", attempts, 1)
        self.deadline, self.rng, self._most = Deadline(time_limit), generator(seed), attempts
        self.best, self.begun, self.updates, self.moves, self.settled = NOTHING, 0, 0, 0, True

    def run(self, attempt: Attempt, first: Found = NOTHING, patience: int | None = None) -> Found:
        """Make attempts until one costs nothing, `patience` in a row gain nothing, or a limit is reached."""
        self.best, idle = first, 0
        for number in itertools.islice(itertools.count(), self._most):
            if self.best.cost == 0 or idle == patience or self.deadline.passed:
                break
            before, self.begun = self.best.cost, self.begun + 1
            for found in attempt(number):
                self.best = found if found.cost <= self.best.cost else self.best
                if self.best.cost == 0 or self.deadline.passed:
                    break
            idle = 0 if self.best.cost < before * (1 - 1e-12) else idle + 1
        self.settled = self.best.cost == 0 or (idle == patience and not self.deadline.passed)
        return self.best

    def counter(self) -> Any:
        """A seed for the random numbers of compiled code: see `numerics.scalar`."""
        return self.rng.integers(2**32, dtype=np.uint32)

    def decimate(self, model: Any, n: int, schedule: Schedule) -> Decimated:
        """Decimation from the model's `random_messages`."""
        decimated = decimate(model, model.random_messages(self.counter()), n, schedule, self.deadline)
        self.updates += decimated.sweeps
        return decimated

    def reinforce(self, iteration: Reinforced, updates: float, looks: int = 1) -> Iterator[Reinforcing]:
        """The state at so many even intervals of a run that takes at most so many updates."""

        def work(run: Run, count: int) -> tuple[Run, bool]:
            before = int(run.steps)
            run = _advance(iteration, run, np.asarray(before + count, np.int32), np.zeros((), np.float32))
            self.updates += iteration.period * (int(run.steps) - before)
            return run, int(run.status) != Status.MAX_STEPS

        run = _start(iteration)
        for _ in range(looks):
            run = self.deadline.in_slices(work, run, round(updates / looks / iteration.period))
            yield run.state
            if int(run.status) != Status.MAX_STEPS or self.deadline.passed:
                return

    def verdict(self, faults: float) -> dict[str, Any]:
        """The fields of a `Solution` in which the checker found so many faults; NaN if there is no answer."""
        failure = Status.GAVE_UP if math.isnan(faults) else Status.UNVERIFIED
        return ending(failure if faults else Status.CONVERGED, self.updates, faults)


def best_effort(settled: object) -> str:
    """The message of a search for an optimum, which it cannot prove."""
    when = "before the gains ceased" if settled else "before time or attempts ran out"
    return f"the best found {when}; a better one may exist"
