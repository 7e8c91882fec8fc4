"""The search for a coloring: peel the easy nodes, then pass messages and finish by local search."""

from collections.abc import Iterator
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmf.problems.coloring.messages import ColorBeliefs, ColorSurveys
from jaxmf.problems.coloring.moves import color_search, color_weights, extend, peel
from jaxmf.search.attempts import Found, Search
from jaxmf.search.sides import two_sides
from jaxmf.sparse.decimation import FREE, SCHEDULES, Schedule
from jaxmf.sparse.reinforcement import Reinforced

Method = Literal["auto", "belief", "survey", "local"]

# Beliefs take an array per color, and surveys one per set of colors.
MOST_COLORS = {"belief": 16, "survey": 5}
# Sparse graphs want little noise, and dense ones more.
NOISES = (0.1, 0.25, 0.04, 0.35)
# The finish first settles the easy clashes quietly, then shakes the neighborhoods of the rest.
FINISHES = ((0.02, 2**17), (0.075, 2**22))
# The reinforcement at the start and the end, and the updates in which it grows e-fold at the first attempt.
WEAKEST, STRONGEST, GROWTH_TIME = 0.006, 0.6, 400
PERIOD, UPDATES_PER_FINISH = 20, 100


class _Geometric(Reinforced):
    """Graphs freeze anywhere from r = 0.01 to 0.5, and each needs r to grow slowly on its own scale."""

    def strength(self, time: Array) -> Array:
        return self.start * jnp.exp(self.rate * time)


def paint(matrix: Any, q: int, method: Method, search: Search) -> Found:
    """A coloring of the graph with this symmetric CSR matrix."""
    n = matrix.shape[0]
    if not matrix.nnz:
        return Found(np.zeros(n, np.int32), 0, "exact")
    if q <= 2:
        sides = two_sides(None, matrix) if q == 2 else None
        return Found(sides, np.inf if sides is None else 0, "exact")
    coloring, peeled = np.full(n, FREE, np.int32), peel(matrix, q)
    core = np.delete(np.arange(n), peeled)
    found = _paint_core(matrix[core][:, core], q, method, search) if len(core) else Found(0, 0, "peeling")
    if found.cost:
        return found
    coloring[core] = found.answer
    return found._replace(answer=extend(matrix, coloring, peeled))


def _paint_core(core: Any, q: int, method: Method, search: Search) -> Found:
    n, free = core.shape[0], np.full(core.shape[0], FREE, np.int8)
    walk = color_search(core, q, free, search) if method in ("auto", "local") else None
    guided = method != "local" and q <= MOST_COLORS["belief"]

    def attempt(number: int) -> Iterator[Found]:
        effort = 2 ** min(number, 8)
        moves = max(2**19, 10 * n if guided else 300 * n) * effort // len(NOISES)
        if walk and any(walk.run(color_weights(noise), moves) for noise in NOISES):
            yield Found(walk.values, 0, "local")
        if not guided or search.deadline.passed:
            return
        if method == "survey" or (method == "auto" and number % 3 == 2 and q <= 4 and n >= 5000):
            pace = survey_pace(number // 3 if method == "auto" else number)
            fixed = search.decimate(ColorSurveys.of(core, q), n, pace).fixed
            yield from _reinforce(core, q, fixed, GROWTH_TIME, "survey", search)
        else:
            yield from _reinforce(core, q, free, GROWTH_TIME * effort, "belief", search)

    return search.run(attempt)


def survey_pace(number: int) -> Schedule:
    """The first nodes break the symmetry between colors, which a large batch would do in rival ways."""
    pace = SCHEDULES[min(number, len(SCHEDULES) - 1)]
    return Schedule(min(pace.fraction, 0.003), 0.0, pace.tol, 60)


def _reinforce(
    core: Any, q: int, fixed: np.ndarray, growth_time: int, method: str, search: Search
) -> Iterator[Found]:
    """Reinforced beliefs. Whenever they leave few clashes, and fewer than before, local search tries."""
    model, n = ColorBeliefs.of(core, q, fixed, search.rng), len(fixed)
    iteration, few = _Geometric(model, 1 / growth_time, WEAKEST, goal=0, period=PERIOD), 20 + n / 500
    looks = int(np.log(STRONGEST / WEAKEST) * growth_time / UPDATES_PER_FINISH)
    for state in search.reinforce(iteration, looks * UPDATES_PER_FINISH, looks):
        if int(state.cost) < few:
            walk, few = color_search(core, q, np.asarray(state.best)[:n], search), int(state.cost)
            if any(walk.run(color_weights(noise), min(moves, 100 * n)) for noise, moves in FINISHES):
                yield Found(walk.values, 0, method)
