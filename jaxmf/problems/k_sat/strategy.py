"""The search for a satisfying assignment: decimation where messages help, and local search everywhere."""

import dataclasses
from typing import Literal

import numpy as np

from jaxmf.problems.k_sat.moves import ClauseSearch, flip_weights
from jaxmf.search.clock import Deadline, attempts_until
from jaxmf.sparse.clause_messages import ClauseMessages
from jaxmf.sparse.decimation import FREE, SCHEDULES, Decimated, Ending, Schedule, decimate
from jaxmf.sparse.formula import Formula, propagate_units

Method = Literal["auto", "survey", "belief", "warning", "local"]

# Below the first size surveys say little. Below the second, local search is as likely to win.
SURVEYS_FROM, SURVEYS_LEAD_FROM = 1000, 5000
# Random formulas want the first; structured ones often want more greed, or less.
GREEDS = (1.0, 1.0, 1.5, 1.0, 0.7)
FLIPS_PER_VARIABLE = 300


@dataclasses.dataclass
class SatSearch:
    """A search on a tidied formula without empty or unit clauses, and the work that it has done."""

    formula: Formula
    rng: np.random.Generator
    deadline: Deadline
    sweeps: int = 0
    flips: int = 0
    method: str = "local"

    def run(self, method: Method, attempts: int | None, schedule: Schedule | None) -> np.ndarray | None:
        """Values ±1 that satisfy the formula, or None. Each attempt works about twice as hard as the last."""
        formula, free = self.formula, np.zeros(self.formula.n, np.int8)
        used = np.count_nonzero(np.bincount(formula.codes >> 1))
        guided = method != "local" and (method != "auto" or used >= SURVEYS_FROM)
        walk = ClauseSearch(formula, free, self.rng) if method in ("auto", "local") else None
        model = None
        for attempt in attempts_until(self.deadline, attempts):
            effort = 2 ** min(attempt, 8)
            if walk is not None:
                # Large formulas get just enough flips to spare easy ones the compilation of the surveys.
                brief = guided and used >= SURVEYS_LEAD_FROM
                flips = min(len(formula), 2**18) if brief else max(FLIPS_PER_VARIABLE * used, 2**21) * effort
                if self._walk(walk, formula, flips, GREEDS[attempt % len(GREEDS)]):
                    self.method = "local"
                    return walk.values
            if not guided or self.deadline.passed:
                continue
            model = model or ClauseMessages.of(formula, "survey" if method == "auto" else method)  # type: ignore[arg-type]
            plan = schedule or SCHEDULES[min(attempt, len(SCHEDULES) - 1)]
            if schedule is None:
                plan = plan._replace(fraction=plan.fraction * used / formula.n)
            decimated = decimate(model, model.random_messages(self.rng), formula.n, plan, self.deadline)
            self.sweeps += decimated.sweeps
            if method == "auto" and (decimated.fixed == FREE).all():
                guided = False
            elif (values := self._finish(decimated, FLIPS_PER_VARIABLE * used * effort)) is not None:
                self.method = model.kind
                return values
        return None

    def _finish(self, decimated: Decimated, flips: int) -> np.ndarray | None:
        """Local search on what is left. Decisions that lead to a contradiction are undone, latest first."""
        for share in (1.0, 0.9, 0.75, 0.5):
            if self.deadline.passed:
                break
            fixed = decimated.earliest(share)
            values = np.where(fixed == FREE, 0, 2 * fixed - 1)
            rest = self.formula.given(values)
            if (forced := propagate_units(rest)) is not None:
                rest = rest.given(forced)
                walk = ClauseSearch(rest, values + forced, self.rng)
                hopeful = decimated.ending is Ending.EXHAUSTED
                return walk.values if self._walk(walk, rest, flips if hopeful else flips // 20, 1.0) else None
        return None

    def _walk(self, walk: ClauseSearch, formula: Formula, flips: int, greed: float) -> bool:
        before = walk.steps
        solved = walk.run(
            flip_weights(len(formula.literals) / max(len(formula), 1), greed), flips, self.deadline
        )
        self.flips += walk.steps - before
        return solved
