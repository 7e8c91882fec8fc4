"""Whether an estimate that is not exact can be trusted, judged without the signal."""

import numpy as np

from jaxmf.problems.recovery.certificate import NEGLIGIBLE
from jaxmf.problems.recovery.result import Answer
from jaxmf.solve import Status

# A step under this share of the expected error counts as convergence.
SETTLED = 1e-3
# Below this many rows or columns, a matrix is too small for AMP's averages, and cheap to decompose.
SMALL = 100
# An answer that is not exact must look like one limited by noise, and not by a lack of measurements: it
# spends at most this share of the rank on fitting y, leaves this many degrees of freedom to measure the
# noise, and is unsure of at most this share of its energy.
MOST_FREEDOM = 0.7
LEAST_SPARE = 30
MOST_ERROR = 0.25
AMPLE = 200
# Too few measurements leave an error near the unmeasured share 1 − rank / N. One this far under it comes from
# noise or from small entries; the second figure is for a posterior that has weighed the two.
SURE, SURE_IF_AVERAGED = 0.02, 0.15


def judged(
    shape: tuple[int, int], misfit: np.ndarray, answer: Answer, rank: int, averaged: bool = False
) -> Answer:
    """The answer with its status and the reason for it, given `misfit` = y − F x̂."""
    status, error = answer.status, answer.error
    # EM creeps where the data leave a parameter open; steps far inside the error bars no longer matter.
    settled = not averaged and answer.residual**2 * (1 - error) < SETTLED**2 * error
    if status == Status.STALLED or (status == Status.MAX_STEPS and settled):
        status = Status.CONVERGED
    if status != Status.DIVERGED and (doubt := _doubt(shape, misfit, answer, rank, averaged)):
        reason = f"{Status.UNVERIFIED.message}: {doubt}; x needs more measurements, or is not sparse"
        return answer._replace(status=Status.UNVERIFIED, reason=reason)
    return answer._replace(status=status, reason=status.message)


def _doubt(
    shape: tuple[int, int], misfit: np.ndarray, answer: Answer, rank: int, averaged: bool
) -> str | None:
    (m, n), error = shape, answer.error
    if rank == n and (m > n or n >= SMALL):
        return None
    if answer.noise < NEGLIGIBLE**2 / 10:
        return "it fits y exactly, but another signal may do so too"
    # On few measurements, EM can fit noise or dense signal with a sparse one by luck; so ask for more there.
    spare = m - rank >= LEAST_SPARE
    if error > MOST_ERROR * min((m if spare and averaged else rank) / AMPLE, 1) ** 2:
        return f"its expected error is {error:.0%} of the signal's energy"
    sure = error < (SURE_IF_AVERAGED if averaged else SURE) * (1 - rank / n)
    if averaged and (spare or (sure and rank >= SMALL)):
        return None
    # The residual holds one noise variance per degree of freedom that was not fitted.
    freedom = m - np.linalg.norm(misfit) ** 2 / answer.noise
    most_freedom = 1 if sure and rank >= AMPLE else MOST_FREEDOM - max(3 / rank**0.5 - 0.1, 0)
    if freedom > min(most_freedom * rank, rank - LEAST_SPARE):
        return f"it fits {min(freedom, rank):.0f} degrees of freedom to {rank} independent measurements"
    return None
