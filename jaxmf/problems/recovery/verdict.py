"""Whether an estimate that is not exact can be trusted, judged without the signal."""

import numpy as np

from jaxmf.dense.measurements import Estimate
from jaxmf.problems.recovery.certificate import NEGLIGIBLE
from jaxmf.problems.recovery.design import Design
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
# Too few measurements leave an error near the unmeasured share 1 − rank / N. One this far under it is noise.
SURE = 0.02


def relative_error(estimate: Estimate) -> float:
    """The share of the signal's energy that the solver expects to have missed."""
    error = estimate.var.sum(dtype=float)
    return float(error / (error + (np.abs(estimate.mean).astype(float) ** 2).sum() + np.finfo(float).tiny))


def judge(design: Design, y: np.ndarray, estimate: Estimate, rank: int) -> tuple[Status, str]:
    """Whether an answer that is not exact can be trusted, without knowing the signal."""
    (m, n), status = design.shape, Status(int(estimate.status))
    error = relative_error(estimate)
    # EM creeps where the data leave a parameter open; steps far inside the error bars no longer matter.
    settled = float(estimate.residual) ** 2 * (1 - error) < SETTLED**2 * error
    if status == Status.STALLED or (status == Status.MAX_STEPS and settled):
        status = Status.CONVERGED
    if status == Status.DIVERGED or (rank == n and (m > n or n >= SMALL)):
        return status, status.message
    mean, noise = estimate.mean.astype(y.dtype), float(estimate.channel.var)
    # Where EM has converged, the residual holds one noise variance per degree of freedom that was not fitted.
    freedom = m - np.linalg.norm(y - design.mv(mean)) ** 2 / max(noise, np.finfo(float).tiny)
    sure = rank >= AMPLE and error < SURE * (1 - rank / n)
    # On few measurements, EM can fit noise or dense signal with a sparse one by luck; so ask for more there.
    most_error = MOST_ERROR * min(rank / AMPLE, 1) ** 2
    most_freedom = 1 if sure else MOST_FREEDOM - max(3 / rank**0.5 - 0.1, 0)
    if noise < NEGLIGIBLE**2 / 10:
        doubt = "it fits y exactly, but another signal may do so too"
    elif error > most_error:
        doubt = f"its expected error is {error:.0%} of the signal's energy"
    elif freedom > min(most_freedom * rank, rank - LEAST_SPARE):
        doubt = f"it fits {min(freedom, rank):.0f} degrees of freedom to {rank} independent measurements"
    else:
        return status, status.message
    return (
        Status.UNVERIFIED,
        f"{Status.UNVERIFIED.message}: {doubt}; x needs more measurements, or is not sparse",
    )
