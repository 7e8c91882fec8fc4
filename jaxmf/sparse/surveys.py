"""Survey propagation on one formula, without decimation."""

from collections.abc import Iterable

import jax
import numpy as np

from jaxmf.numerics.checks import require_limits
from jaxmf.numerics.keys import Seed, generator
from jaxmf.solve import Solution, Status
from jaxmf.solve.driver import advance, start
from jaxmf.solve.status import ending
from jaxmf.sparse.clause_messages import ClauseMessages
from jaxmf.sparse.decimation import FREE, SWEEPS_PER_STEP, TRIVIAL, Settling
from jaxmf.sparse.formula import Formula, propagate_units


class Surveys(Solution):
    """What the surveys say about the clusters of solutions. After a contradiction, the numbers are NaN.

    Attributes:
        frozen: For each variable, the shares of the clusters in which it is always false and always true.
        complexity: Σ, the logarithm of the number of clusters over the number of variables.
        trivial: Whether the surveys vanish, as they do where no variable is frozen.
    """

    frozen: np.ndarray
    complexity: float
    trivial: bool


def survey_propagation(
    clauses: Formula | Iterable[Iterable[int]],
    *,
    n: int | None = None,
    seed: Seed = 0,
    max_steps: int = 1000,
    tol: float = 1e-4,
) -> Surveys:
    """Iterate the surveys from a random start.

    Args:
        clauses: Lists of literals of any lengths, an M × K array of them, or a `Formula`.
        n: The number of variables; by default the largest that occurs.
        seed: Of the start.
        max_steps: The most updates of all the surveys.
        tol: Stop once the shares change by this little, on average and relative to their size.
    """
    require_limits(max_steps, tol, least=1)
    formula = Formula.of(clauses, n).tidied()
    if propagate_units(formula) is None:
        nowhere = np.full((formula.n, 2), np.nan, np.float32)
        return Surveys(
            frozen=nowhere, complexity=np.nan, trivial=False, **ending(Status.CONTRADICTION, 0, np.inf)
        )
    model, free = ClauseMessages.of(formula), np.full(formula.n, FREE, np.int8)
    settling = Settling(model, model.random_messages(generator(seed)), free)
    run = _settle(settling, -(-max_steps // SWEEPS_PER_STEP), tol)
    (messages, advice), outcome = run.state, run.outcome() | {"steps": SWEEPS_PER_STEP * run.steps}
    frozen = np.maximum(1 - np.asarray(advice.allowed)[::-1].T, 0)
    trivial = bool(frozen.sum() <= TRIVIAL * formula.n)
    complexity = 0.0 if trivial else float(_complexity(model, messages))
    return Surveys(frozen=frozen, complexity=complexity, trivial=trivial, **jax.device_get(outcome))


_settle = jax.jit(lambda settling, steps, tol: advance(settling, start(settling), steps, tol, block=1))
_complexity = jax.jit(ClauseMessages.complexity)
