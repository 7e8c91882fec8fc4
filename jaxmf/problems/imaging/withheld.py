"""What the withheld measurements say of an estimate and of its error map."""

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from jaxmf.problems.imaging.passing import Passed
from jaxmf.solve import Status

# The estimate must predict the withheld measurements better than a flat image does: by this many standard
# errors, or with at most this share of its error.
SIGNIFICANCE, CLEAR_GAIN = 3.0, 0.7
# With more measurements than this per pixel, what is missing is mostly holes.
MOST_MEASURED = 0.75
# A hole holds a square this wide, on which the diagonal of 1 − R is this close to 1.
HOLE_WIDTH, UNRESOLVED = 5, 0.05


def verdict(passed: Passed, y: np.ndarray, finite: bool) -> tuple[Status, float, str]:
    """The status, the error on the withheld measurements as a share of a flat image's, and the reason."""
    flat, ours = np.abs(y)[passed.withheld], np.abs(y - passed.predicted)[passed.withheld]
    share, gains = ours.sum() / max(flat.sum(), 1e-30), flat - ours
    status = Status(int(passed.settling.status)) if finite else Status.DIVERGED
    check = f"on {len(ours)} withheld measurements, the error is {share:.1%} of a flat image's"
    significant = gains.mean() * len(gains) ** 0.5 > SIGNIFICANCE * gains.std()
    if status != Status.DIVERGED and not (significant or share < CLEAR_GAIN):
        cause = "A or the shape may not match y, or there may be too few measurements for this much noise"
        return Status.UNVERIFIED, share, f"failed its check: {check}; {cause}"
    return status, share, f"{status.message}; {check}"


def calibrated(
    var: np.ndarray, unresolved: np.ndarray, passed: Passed, y: np.ndarray, noise: float
) -> np.ndarray:
    """The error map, scaled down if the withheld measurements show the error to be smaller.

    They show it if A's spectrum is as flat as a random matrix's, so that a withheld row is like a direction
    that was never measured, and if the pixel is not in a hole. A row's squared norm is 1 / α.
    """
    (values, counts), alpha = map(np.asarray, passed.spectrum), len(y) / var.size
    if alpha > MOST_MEASURED or counts.sum() * (counts @ values**2) > (1.1 + alpha) * (counts @ values) ** 2:
        return var
    square = 1, HOLE_WIDTH, HOLE_WIDTH
    outside = ~maximum_filter(minimum_filter(np.abs(unresolved - 1) < UNRESOLVED, square), square)
    if not outside.any():
        return var
    squares = (y - passed.predicted)[passed.withheld] ** 2
    most = squares.mean() + squares.std() / len(squares) ** 0.5
    bound = alpha * ((1 - alpha) * max(most - noise, most / 3) + alpha * min(noise, most))
    return np.where(outside, var * min(bound / var[outside].mean(), 1), var)
