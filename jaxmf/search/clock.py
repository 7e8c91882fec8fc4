"""Time limits. Compiled code cannot read a clock, so long loops run in slices and the host looks between."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import equinox as eqx
import numpy as np

from jaxmf.errors import InputError
from jaxmf.solve.driver import Iteration, Run, advance, start

Carry = TypeVar("Carry")

SLICE_SECONDS = 0.1


class Deadline:
    """The moment `seconds` from now; `None` never comes."""

    def __init__(self, seconds: float | None) -> None:
        if seconds is not None and not seconds >= 0:
            raise InputError(f"time_limit must be at least 0, got {seconds}")
        self._end = time.monotonic() + (math.inf if seconds is None else seconds)

    @property
    def left(self) -> float:
        """Seconds to go."""
        return max(0.0, self._end - time.monotonic())

    @property
    def passed(self) -> bool:
        """Whether the time is up."""
        return self.left == 0


def attempts_until(deadline: Deadline, most: int | None) -> Iterator[int]:
    """0, 1, 2, … while there is time, and up to `most` of them."""
    if most is not None and most < 1:
        raise InputError(f"attempts must be at least 1, got {most}")
    return itertools.takewhile(lambda _: not deadline.passed, itertools.islice(itertools.count(), most))


def in_slices(
    work: Callable[[Carry, int], tuple[Carry, bool]],
    carry: Carry,
    steps: int,
    deadline: Deadline,
    first: int = 1,
) -> Carry:
    """Call `work(carry, count)`, which returns the carry and whether it has finished, for `steps` in all.

    The counts start at `first` and adapt to the clock, so the result must not depend on how steps are split.
    """
    count, finished = first, False
    while steps > 0 and not finished and not deadline.passed:
        count, begin = min(count, steps), time.monotonic()
        carry, finished = work(carry, count)
        steps -= count
        fits = count * SLICE_SECONDS / max(time.monotonic() - begin, 1e-6)
        count = int(min(max(fits, count / 2, 1), 8 * count, 2**30))
    return carry


_start, _advance = eqx.filter_jit(start), eqx.filter_jit(advance)


def run_until(
    iteration: Iteration[Any], deadline: Deadline, *, max_steps: int, tol: float = 0.0, run: Run | None = None
) -> Run:
    """Start an iteration, or continue `run`, until it stops, has taken `max_steps` more, or time is up."""

    def work(run: Run, count: int) -> tuple[Run, bool]:
        limit = int(run.steps) + count
        run = _advance(iteration, run, np.asarray(limit, np.int32), np.asarray(tol, np.float32))
        return run, int(run.steps) < limit

    return in_slices(work, _start(iteration) if run is None else run, max_steps, deadline)
