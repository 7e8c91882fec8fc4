"""Turn a nearly exact estimate of a noiseless signal into the exact one, with evidence that it is."""

import math

import numpy as np
from numpy.linalg import norm

from jaxmf.problems.recovery.design import Design, LeastSquares

# The rounding error of y, in ulps of its norm; and the relative noise that no solver can tell from it.
RESIDUAL_ULPS = 32
NEGLIGIBLE = 1e-11
# A column joins the support if its correlation with the residual is this many standard deviations.
SIGNIFICANT = 4.0
ROUNDS = 6
REFINEMENTS = 4
# The share of its own size that a correction is taken to be off by.
GAIN = 1e-6
# The accepted odds that some support of this size fits y so well by luck.
LUCK = 1e-4


def exact_solution(
    design: Design, y: np.ndarray, support: np.ndarray, x: np.ndarray, eps: float
) -> np.ndarray | None:
    """The solution of F x = y to rounding error `eps` near this support and x, if no other is as sparse.

    Fewer than M columns of a generic matrix span y only if they hold the signal. Two random probes check that
    this matrix is generic enough: the columns of the support are independent, and span no other column.
    """
    m = len(y)
    for _ in range(ROUNDS):
        if not 0 < support.sum() < m:
            return None
        try:
            solver = design.on_support(support)
        except np.linalg.LinAlgError:
            return None
        x, residual = _least_squares(solver, y, x * support, REFINEMENTS, eps)
        size = max(norm(y), norm(x) * math.sqrt(m / len(x)))
        if norm(residual) <= max(RESIDUAL_ULPS * eps, NEGLIGIBLE) * size:
            if not _is_unique(design, solver, support, max(norm(residual) / size, eps)):
                return None
            return np.where(np.abs(x) > eps * norm(x), x, 0)
        missed = ~support & (np.abs(design.rmv(residual)) > SIGNIFICANT * norm(residual) / math.sqrt(len(x)))
        if not missed.any():
            return None
        support = support | missed
    return None


def _least_squares(
    solver: LeastSquares, y: np.ndarray, x: np.ndarray, steps: int, eps: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Iterative refinement from x, which wins back the digits that the normal equations lose."""
    product, correction = solver
    for _ in range(steps):
        change = correction(y - product(x))
        x = x + change
        if GAIN * norm(change) <= eps * norm(x):
            break
    return x, y - product(x)


def _is_unique(design: Design, solver: LeastSquares, support: np.ndarray, fit: float) -> bool:
    (m, n), k = design.shape, int(support.sum())
    probe = np.random.default_rng(0).standard_normal(n)
    inside, zero = probe * support, np.zeros(n)
    if np.abs(_least_squares(solver, solver[0](inside), zero, 1)[0] - inside).max() > 1e-2:
        return False
    if k == n:
        return True
    outside = design.mv(probe * ~support)
    rest = _least_squares(solver, outside, zero, 2)[1]
    overlaps = np.abs(design.rmv(rest))
    # The support's own overlaps are zero but for rounding, and so are those of any column in its span.
    floor = max(100 * overlaps[support].max(), 1e-13 * norm(outside) / math.sqrt(n))
    if overlaps[~support].min() <= floor:
        return False
    supports = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    return supports + (m - k) * math.log(fit * norm(outside) / norm(rest)) < math.log(LUCK)
