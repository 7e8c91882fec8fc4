"""The solvers that `recover` tries, cheapest first, until an answer passes a check."""

# Host code: NumPy values stand where the modules declare JAX arrays.
# mypy: disable-error-code="arg-type"

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxmf.channels import Gaussian
from jaxmf.dense.amp import amp
from jaxmf.dense.l1 import l1
from jaxmf.dense.measurements import Estimate, as_columns, require_shapes
from jaxmf.dense.vamp import vamp
from jaxmf.priors import ComplexGaussBernoulli, GaussBernoulli, Prior
from jaxmf.problems.recovery.certificate import exact_solution
from jaxmf.problems.recovery.design import Design, as_design, numbers, require_finite
from jaxmf.problems.recovery.result import ColumnScaled, Recovery, exact_recovery, in_user_units
from jaxmf.problems.recovery.verdict import SMALL, judge, relative_error
from jaxmf.solve import Status

# Everything below is in units where y has mean square one.
FIRST_NOISE = 0.01
# A first run stops at LOOSE. Noise under QUIET is too small for such a run to measure, and may be none.
LOOSE = 1e-4
TIGHT = 1e-13
QUIET = 1e-5


class RecoveryWarning(RuntimeWarning):
    """`recover` could not confirm its answer."""


def recover(F: Any, y: Any, *, max_steps: int = 500) -> Recovery:
    """Estimate a sparse x from y = F x + noise, learning the sparsity, the scale and the noise.

    Tries AMP where the matrix suits it, then VAMP, then L1, and returns the first answer that passes a check.
    If none does, `converged` is false, `message` says why, and a `RecoveryWarning` is issued.

    Args:
        F: An M × N array, a SciPy sparse matrix or an operator, of any scale.
        y: The M measurements, or a matrix with a column for each signal.
        max_steps: The most steps of each attempt.
    """
    with jax.enable_x64(True):
        result = recover_from(as_design(F), y, max_steps)
    if not np.all(result.converged):
        warnings.warn(f"recover: {result.message}", RecoveryWarning, stacklevel=2)
    return result


def recover_from(design: Design, y: Any, max_steps: int) -> Recovery:
    """`recover` without its warning. Call it with 64-bit types enabled."""
    y = numbers("y", y)
    require_shapes(design.shape, y)
    require_finite("y", y)
    if y.ndim == 1:
        return _recover_column(design, y, max_steps)
    columns = [_recover_column(design, column, max_steps) for column in y.T]
    reasons = tuple(column.reasons[0] for column in columns)
    return as_columns(
        jax.tree.map(lambda *x: np.stack(x), *(dataclasses.replace(one, reasons=reasons) for one in columns))
    )


class _Attempt(NamedTuple):
    """A solver's answer. `rank` is that of F, or None if the answer counts only once it is proved exact."""

    solver: str
    estimate: Estimate
    rank: int | None


def _recover_column(design: Design, y: np.ndarray, max_steps: int) -> Recovery:
    eps, peak = float(np.finfo(y.dtype).eps), float(np.abs(y).max())
    y = y.astype(complex if design.is_complex or np.iscomplexobj(y) else float)
    size = peak * np.linalg.norm(y / peak) / np.sqrt(len(y)) if peak else 1.0
    answer = _search(design, y / size, eps, max_steps)
    return in_user_units(answer, design, size)


def _search(design: Design, y: np.ndarray, eps: float, max_steps: int) -> Recovery:
    if not y.any():
        return exact_recovery(np.zeros(design.shape[1], y.dtype), 0, "y is zero, and so is x")
    steps, failures = 0, []
    for solver, estimate, rank in _attempts(design, y, max_steps):
        steps += int(estimate.steps)
        if rank is None or _is_quiet(estimate) or min(design.shape) < SMALL:
            for support in _supports(estimate, design.shape):
                if (x := exact_solution(design, y, support, estimate.mean.astype(y.dtype), eps)) is not None:
                    return exact_recovery(
                        x, steps, f"exact to rounding error, on the support that {solver} found"
                    )
        if rank is not None:
            status, reason = judge(design, y, estimate, rank)
            fields = {
                name: getattr(estimate, name) for name in ("mean", "var", "prior", "channel", "residual")
            }
            answer = Recovery(
                status=np.int32(status), steps=np.int32(steps), reasons=(f"{reason} ({solver})",), **fields
            )
            if status == Status.CONVERGED:
                return answer
            failures.append(answer)
    best = min(reversed(failures), key=lambda one: [Status.UNVERIFIED, one.status].index(one.status))
    return dataclasses.replace(best, steps=np.int32(steps))


def _attempts(design: Design, y: np.ndarray, max_steps: int) -> Iterator[_Attempt]:
    """The solvers' answers, cheapest first."""
    m, n = design.shape
    model = _first_model(design, y, 1.0, 1.0)

    def run(solver: Any, F: Any, y: np.ndarray, tol: float, damping: float) -> Estimate:
        # NumPy scalars are traced, so every attempt of one solver shares its compiled code.
        options = {"max_steps": np.array(max_steps), "tol": np.array(tol), "damping": np.array(damping)}
        return jax.device_get(solver(F, y, *model, learn=True, **options))

    def learn(name: str, solver: Any, F: Any, rank: int | None, damping: float = 0.0) -> Iterator[_Attempt]:
        """A loose run, in single precision unless F is given; and a tight one if the noise needs it."""
        first = y if F else y.astype(np.complex64 if np.iscomplexobj(y) else np.float32)
        estimate = run(solver, F or design.operator(single=True), first, LOOSE, damping)
        if _is_quiet(estimate):
            yield _Attempt(name, estimate, None)
            estimate = run(solver, F or design.operator(single=False), y, TIGHT, damping)
        yield _Attempt(name, estimate, rank)

    if design.orthonormal_rows:
        yield from learn("VAMP", vamp, None, m)
    elif not design.decomposable or (min(m, n) >= SMALL and design.looks_iid):
        yield from learn("AMP", amp, None, min(m, n) if design.looks_iid else None)
    if not design.decomposable:
        yield from learn("VAMP", vamp, design.operator(single=False), min(m, n), 0.3)
        return
    F = design.decomposed
    energies, powers = np.asarray(F.energies), np.abs(y.conj() @ np.asarray(F.basis)) ** 2
    rank, strong = np.count_nonzero(energies), energies >= np.median(energies[energies > 0])
    # One direction, such as the mean of F, may hold nearly all of y; so take the scales from typical ones.
    scales = np.mean(powers[strong] / energies[strong]), np.median(powers[energies > 0])
    model = _first_model(design, y, *np.maximum(scales, QUIET**4))
    yield from learn("VAMP", vamp, F, rank, 0.15)
    yield from learn("VAMP", vamp, F, rank, 0.6)
    if rank == n < m:
        # Where a few entries are too few to learn a prior from, a flat one gives least squares.
        flat = type(getattr(model[0], "inner", model[0]))(1.0, var=np.max(powers / energies) * 1e3)
        estimate = vamp(F, y, flat, model[1], learn=True, freeze="prior", max_steps=max_steps, tol=LOOSE)
        yield _Attempt("least squares", jax.device_get(estimate), rank)
    model = model[0], Gaussian(0.0)
    yield _Attempt("VAMP", run(vamp, F, y, LOOSE**2, 0.4), None)
    yield _Attempt("L1", jax.device_get(l1(F, y, max_steps=np.array(2 * max_steps))), None)


def _first_model(design: Design, y: np.ndarray, signal: float, measurement: float) -> tuple[Prior, Gaussian]:
    """Where EM starts, given the mean squares of an entry of x and of y."""
    rho = min(design.shape[0] / design.shape[1] / 3, 0.5)
    prior: Prior = (ComplexGaussBernoulli if np.iscomplexobj(y) else GaussBernoulli)(rho, var=signal / rho)
    if design.scale.ndim:
        prior = ColumnScaled(prior, np.log(design.scale).mean() - np.log(design.scale), 0.0)
    return prior, Gaussian(FIRST_NOISE * measurement)


def _is_quiet(estimate: Estimate) -> bool:
    return bool(estimate.channel.var < QUIET and relative_error(estimate) < 100 * QUIET)


def _supports(estimate: Estimate, shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Where the estimate is surely not zero; failing that, everywhere, if that leaves equations to spare."""
    size = np.abs(estimate.mean)
    yield size > np.maximum(np.sqrt(estimate.var), 1e-6 * size.max())
    if shape[0] > shape[1]:
        yield np.ones(shape[1], bool)
