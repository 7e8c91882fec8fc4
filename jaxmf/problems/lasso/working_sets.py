"""The lasso on a stored matrix, a few columns at a time.

x minimizes ‖y − F x‖² / 2 + λ ‖x‖₁ if the pull c = Fᵀ (y − F x) is λ sign(xᵢ) on its support, and at most λ
in size elsewhere. So solve on a working set of columns, let in those whose pull is greatest, and repeat
(Johnson and Guestrin 2015; Massias, Gramfort and Salmon 2018). Along a path, the strong rule of Tibshirani et
al. (2012) foresees which will enter. The sets change in size all the time, so this runs in NumPy.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxmf.operators.dense import is_scipy_sparse

# A round lets in as many columns as the support has, or this many.
FIRST_SIZE = 100
# While more than this share of the support waits outside, a round only cuts its violation by ROUGH.
CROWD, ROUGH = 0.3, 0.1
# A column is kept at hand if its pull is within this share of the penalty.
MARGIN = 0.05
# The violation must also be small beside the penalty, or any x that fits y would pass under a weak one.
PENALTY_SLACK = 1000


class Point(NamedTuple):
    """A minimizer, the steps that it took, and its relative violation of the conditions."""

    x: np.ndarray
    steps: int
    residual: float


class WorkingSet:
    """Some columns of F, scaled to unit norm and stored as rows, with x in those units."""

    def __init__(self, columns: Any, dtype: Any) -> None:
        self.columns, self.dtype, self.sparse = columns, dtype, is_scipy_sparse(columns)
        self.index, self.rows = np.zeros(0, int), columns[:0].astype(dtype)
        self.norms, self.x = np.zeros(0), np.zeros(0, dtype)

    def exchange(self, kept: np.ndarray, entering: np.ndarray) -> None:
        """Keep the columns at these places in the set, and add these columns of F."""
        new = self.columns[entering]
        if self.sparse:
            from scipy.sparse import vstack

            norms = np.sqrt(new.multiply(new).sum(1, dtype=float)).ravel()
            new.data = (new.data / np.repeat(norms, np.diff(new.indptr))).astype(self.dtype)
            self.rows = vstack([self.rows[kept], new], "csr")
        else:
            norms = np.sqrt(np.einsum("ij,ij->i", new, new, dtype=float))
            rows = np.empty((len(kept) + len(new), new.shape[1]), self.dtype)
            self.rows.take(kept, 0, rows[: len(kept)], "clip")
            np.divide(new, norms[:, None], rows[len(kept) :])
            self.rows = rows
        self.index, self.norms = np.r_[self.index[kept], entering], np.r_[self.norms[kept], norms]
        self.x = np.r_[self.x[kept], np.zeros(len(entering), self.dtype)]

    def descend(self, y: np.ndarray, penalty: float, goal: float, share: float, limit: int) -> Any:
        """Conjugate gradients within the orthant of x; an entry that would change sign stops at zero.

        They stop once the violation is under `goal`, or under this share of what it was. Returns the misfit
        y − F x, the steps taken and the violation.
        """
        rows, columns, x = self.rows, self.rows.T, self.x
        weights, misfit = (penalty / self.norms).astype(self.dtype), y - columns @ x
        direction, before, size_before = np.zeros_like(x), np.zeros_like(x), np.inf
        for steps in range(limit + 1):
            pull, on = rows @ misfit, x != 0
            slope = pull - np.where(
                on, np.copysign(weights, x), np.minimum(np.maximum(pull, -weights), weights)
            )
            size = slope @ slope
            goal = goal if steps else max(goal, share * size**0.5)
            if not size > goal**2 or steps == limit:
                break
            direction = slope + max((size - slope @ before) / size_before, 0) * (direction * on)
            if (gain := direction @ slope) <= 0:
                direction, gain = slope, size
            image = columns @ direction
            length, before, size_before = (
                gain / (image @ image + np.finfo(self.dtype).eps * size),
                slope,
                size,
            )
            while True:
                move, change = length * direction, length * image
                if not len(crossing := np.flatnonzero((x + move) * x < 0)):
                    break
                overshoot, move[crossing] = (x + move)[crossing], -x[crossing]
                change = columns @ move if self.sparse else change - overshoot @ rows[crossing]
                if not change @ change / 2 > slope @ move:
                    break
                length /= 2
            x, misfit = x + move, misfit - change
        self.x = x
        return misfit, steps, float(size) ** 0.5


def lasso_path(F: Any, y: np.ndarray, penalties: np.ndarray, max_steps: int, tol: float) -> Iterator[Point]:
    """The minimizer at each of these decreasing, positive penalties. Its residual tells if it was reached."""
    unit = float(np.linalg.norm(y.astype(float))) or 1.0
    columns = F.T.tocsr() if is_scipy_sparse(F) else F.T
    pull = np.abs(columns @ (y / unit).astype(F.dtype))
    top = previous = float(pull.max())
    # Single precision halves the traffic to memory, wherever it resolves the conditions.
    dtype = np.float32 if tol >= 1e-6 and penalties[-1] >= 1e-3 * unit * top else np.float64
    if len(penalties) > 4 and dtype == np.float32:
        columns = columns.astype(dtype, copy=False)
    y, held = (y / unit).astype(dtype), WorkingSet(columns, dtype)
    for penalty in (penalties / unit).tolist():
        steps, residual = 0, np.inf if np.isfinite(top) else np.nan
        while residual > tol and steps < max_steps:
            on = held.x != 0
            bar = max(min(2 * penalty - previous, (1 - MARGIN) * penalty), penalty / 2)
            kept, outside = np.flatnonzero(on | (pull[held.index] > bar)), pull.copy()
            outside[held.index] = 0
            entering, room = np.flatnonzero(outside > bar), max(FIRST_SIZE, on.sum())
            crowded = (outside > penalty).sum() > CROWD * room
            if len(entering) > room:
                entering = np.sort(entering[np.argpartition(outside[entering], -room)[-room:]])
            held.exchange(kept, entering)
            scale = min(1, PENALTY_SLACK * penalty * float(np.linalg.norm(1 / held.norms))) or 1
            misfit, taken, violation = held.descend(
                y, penalty, tol * scale, ROUGH * crowded, max_steps - steps
            )
            pull, previous, steps = (
                np.abs(columns @ misfit.astype(columns.dtype)),
                penalty,
                steps + max(taken, 1),
            )
            residual = np.inf if np.delete(pull, held.index).max(initial=0) > penalty else violation / scale
        x = np.zeros(len(pull))
        x[held.index] = held.x * (unit / held.norms)
        yield Point(x, steps, residual)
