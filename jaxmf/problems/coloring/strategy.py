"""The search for a coloring: peel the easy nodes, then pass messages and finish by local search."""

import dataclasses
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.sparse import block_array
from scipy.sparse.csgraph import connected_components

from jaxmf.problems.coloring.messages import ColorBeliefs, ColorSurveys
from jaxmf.problems.coloring.moves import ColorSearch, color_weights, extend, peel
from jaxmf.search.clock import Deadline, attempts_until, run_until
from jaxmf.solve import Status
from jaxmf.sparse.decimation import FREE, SCHEDULES, decimate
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
PERIOD, DECISIONS_PER_FINISH = 20, 5


class _Geometric(Reinforced):
    """Graphs freeze anywhere from r = 0.01 to 0.5, and each needs r to grow slowly on its own scale."""

    def strength(self, time: Array) -> Array:
        return self.start * jnp.exp(self.rate * time)


def two_coloring(matrix: Any) -> np.ndarray | None:
    """Exact: a graph is bipartite if its double cover keeps the two copies of each node apart."""
    n = matrix.shape[0]
    parts = connected_components(block_array([[None, matrix], [matrix, None]]), directed=False)[1]
    return None if (parts[:n] == parts[n:]).any() else (parts[:n] > parts[n:]).astype(np.int32)


@dataclasses.dataclass
class ColoringSearch:
    """A search for a coloring with q ≥ 3 colors, and the work that it has done."""

    q: int
    rng: np.random.Generator
    deadline: Deadline
    sweeps: int = 0
    moves: int = 0
    method: str = "peeling"

    def run(self, matrix: Any, method: Method, attempts: int | None) -> np.ndarray | None:
        """A coloring of the graph with this symmetric CSR matrix, or None."""
        coloring, peeled = np.full(matrix.shape[0], FREE, np.int32), peel(matrix, self.q)
        core = np.delete(np.arange(len(coloring)), peeled)
        if len(core):
            if (found := self._search(matrix[core][:, core], method, attempts)) is None:
                return None
            coloring[core] = found
        return extend(matrix, coloring, peeled)

    def _search(self, core: Any, method: Method, attempts: int | None) -> np.ndarray | None:
        n, q = core.shape[0], self.q
        free = np.full(n, FREE, np.int8)
        walk = ColorSearch(core, q, free, self.rng) if method in ("auto", "local") else None
        guided = method != "local" and q <= MOST_COLORS["belief"]
        for attempt in attempts_until(self.deadline, attempts):
            effort = 2 ** min(attempt, 8)
            if walk is not None:
                moves = max(2**19, 10 * n if guided else 300 * n) * effort
                for noise in NOISES:
                    if self._walk(walk, noise, moves // len(NOISES)):
                        self.method = "local"
                        return walk.coloring
            if not guided or self.deadline.passed:
                continue
            surveys = method == "survey" or (method == "auto" and attempt % 3 == 2 and q <= 4 and n >= 5000)
            fixed = self._decimate(core, attempt // 3 if method == "auto" else attempt) if surveys else free
            if (found := self._reinforce(core, fixed, GROWTH_TIME * (1 if surveys else effort))) is not None:
                self.method = "survey" if surveys else "belief"
                return found
        return None

    def _decimate(self, core: Any, attempt: int) -> np.ndarray:
        model, plan = ColorSurveys.of(core, self.q), SCHEDULES[min(attempt, len(SCHEDULES) - 1)]
        # The first nodes break the symmetry between colors, which a large batch would do in rival ways.
        plan = plan._replace(fraction=min(plan.fraction, 0.003), backtracking=0.0, sweeps=60)
        decimated = decimate(model, model.random_messages(self.rng), core.shape[0], plan, self.deadline)
        self.sweeps += decimated.sweeps
        return decimated.fixed

    def _reinforce(self, core: Any, fixed: np.ndarray, growth_time: int) -> np.ndarray | None:
        """Reinforced beliefs. Whenever they leave few clashes, and fewer than before, local search tries."""
        if self.deadline.passed:
            return None
        model = ColorBeliefs.of(core, self.q, fixed, self.rng)
        iteration = _Geometric(model, 1 / growth_time, WEAKEST, goal=0, period=PERIOD)
        run, few, found = None, 20 + len(fixed) / 500, None
        for _ in range(int(np.log(STRONGEST / WEAKEST) * growth_time / PERIOD / DECISIONS_PER_FINISH)):
            run = run_until(iteration, self.deadline, max_steps=DECISIONS_PER_FINISH, run=run)
            if (clashes := int(run.state.cost)) < few:
                coloring = np.asarray(run.state.best)[: len(fixed)]
                walk, few = ColorSearch(core, self.q, coloring, self.rng), clashes
                if any(self._walk(walk, noise, min(moves, 100 * len(fixed))) for noise, moves in FINISHES):
                    found = walk.coloring
            if found is not None or self.deadline.passed or int(run.status) != Status.MAX_STEPS:
                break
        self.sweeps += int(run.state.time) if run else 0
        return found

    def _walk(self, walk: ColorSearch, noise: float, moves: int) -> bool:
        before = walk.steps
        solved = walk.run(color_weights(noise), moves, self.deadline)
        self.moves += walk.steps - before
        return solved
