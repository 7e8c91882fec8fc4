"""Satisfiability: a user's formula, and random k-SAT."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmf.graphs import random_factors
from jaxmf.numerics.checks import require_choice
from jaxmf.numerics.constraints import NONNEGATIVE
from jaxmf.numerics.keys import Seed, generator
from jaxmf.numerics.machine import require_memory
from jaxmf.problems.checkers import unsatisfied_clauses
from jaxmf.problems.k_sat.strategy import Method, SatSearch
from jaxmf.problems.search_sweep import ATTEMPTS, SearchProblem
from jaxmf.search.clock import Deadline
from jaxmf.solve import Solution, Status
from jaxmf.solve.status import ending
from jaxmf.sparse.decimation import Schedule
from jaxmf.sparse.formula import Formula, propagate_units
from jaxmf.sweeps import Cell, Parameter

BYTES_PER_LITERAL = 130


class SatResult(Solution):
    """`converged` means satisfied and checked. `steps` counts updates of the messages.

    The status is otherwise `GAVE_UP`, or `CONTRADICTION` if unit propagation proves one.

    Attributes:
        assignment: For each variable v in turn, v if it is true and else −v; None without a solution.
        flips: The moves of local search.
        method: What found the answer: "propagation", "local", or the kind of message that guided decimation.
    """

    assignment: np.ndarray | None
    flips: int
    method: str = eqx.field(static=True)


def solve_sat(
    clauses: Formula | Iterable[Iterable[int]],
    *,
    n: int | None = None,
    method: Method = "auto",
    seed: Seed = 0,
    time_limit: float | None = 60.0,
    attempts: int | None = None,
    schedule: Schedule | None = None,
) -> SatResult:
    """Look for an assignment that satisfies every clause. Failing to find one proves nothing.

    Args:
        clauses: Lists of literals, an M × K array of them, or a `Formula`. Variables count from 1.
        n: The number of variables; by default the largest that occurs.
        method: Decimation guided by "survey", "belief" or "warning" propagation, or "local" search alone.
            "auto" uses surveys where they say something, and local search elsewhere.
        seed: Of the random choices.
        time_limit: In seconds, or None.
        attempts: The most attempts, each more careful than the last; None goes on until time is up.
        schedule: A pace of decimation for every attempt, in place of the default ones.
    """
    require_choice("method", method, get_args(Method))
    deadline, rng, given = Deadline(time_limit), generator(seed), Formula.of(clauses, n)
    require_memory("this formula", BYTES_PER_LITERAL * (len(given.literals) + given.n))
    formula = given.tidied()
    if (forced := propagate_units(formula)) is None:
        return SatResult(
            assignment=None, flips=0, method="propagation", **ending(Status.CONTRADICTION, 0, np.nan)
        )
    search = SatSearch(
        formula.given(forced) if forced.any() else formula, rng, deadline, method="propagation"
    )
    values = search.run(method, attempts, schedule) if len(search.formula) else np.ones(given.n, np.int8)
    if values is None:
        gave_up = ending(Status.GAVE_UP, search.sweeps, np.nan)
        return SatResult(assignment=None, flips=search.flips, method=method, **gave_up)
    assignment = np.where(forced == 0, values, forced) * np.arange(1, given.n + 1)
    faults = unsatisfied_clauses(given.literals, given.lengths, assignment)
    checked = ending(Status.UNVERIFIED if faults else Status.CONVERGED, search.sweeps, faults)
    return SatResult(
        assignment=None if faults else assignment, flips=search.flips, method=search.method, **checked
    )


def random_formula(key: PRNGKeyArray, n: int, alpha: float, k: int = 3) -> Formula:
    """round(alpha × n) independent clauses, each on k distinct variables with random signs."""
    NONNEGATIVE.check("alpha", alpha)
    m = round(alpha * n)
    require_memory(f"a formula of {m} clauses", 30.0 * m * k)
    wiring_key, sign_key = jax.random.split(key)
    # Drawing a power of two of clauses lets all densities share a few compilations.
    variables = np.asarray(random_factors(wiring_key, n, 1 << m.bit_length(), k))[:m] + 1
    return Formula.of(variables * (2 * generator(sign_key).integers(2, size=(m, k), dtype=np.int8) - 1), n)


class KSat(SearchProblem):
    """Random k-SAT."""

    name = "k-sat"
    parameters = {
        "alpha": Parameter(4.0, r"clauses per variable $\alpha$", low=0),
        "n": Parameter(5000, "variables $N$", low=10),
        "k": Parameter(3, "clause length $K$", low=2, high=10),
        "method": Parameter("survey", choices=get_args(Method)),
        "attempts": ATTEMPTS,
    }

    def instance(self, key: PRNGKeyArray, cell: Cell) -> Mapping[str, Any]:
        formula = random_formula(key, cell["n"], cell["alpha"], cell["k"])
        result = solve_sat(
            formula, method=cell["method"], seed=key, time_limit=None, attempts=cell["attempts"]
        )
        return {**self.outcome(result), "flips": np.float64(result.flips)}

    def memory(self, cell: Cell) -> float:
        return BYTES_PER_LITERAL * cell["n"] * (cell["alpha"] * cell["k"] + 1)

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        return _threshold(cell["k"]) if axis == "alpha" else {}


@functools.cache
def _threshold(k: int) -> Mapping[str, float]:
    from jaxmf.theory.surveys import MOST, sat_threshold

    if k > MOST:
        return {}
    return {r"threshold $\alpha_s$": 1.0 if k == 2 else sat_threshold(jax.random.key(0), k, steps=400).value}


PROBLEM = KSat()
