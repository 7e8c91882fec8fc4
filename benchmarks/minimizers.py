"""Minimizers beside skglm, celer and scikit-learn, and solvers trained as layers.

The rows of `l1` need skglm and celer, whose numba may want an older NumPy; put them on PYTHONPATH.
"""

import functools
import importlib.util
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse

import jaxmf
from benchmarks._matrices import iid
from benchmarks.harness import Row, timed
from jaxmf import channels, learning, priors

# A peer runs at the loosest of these tolerances that brings its objective within this share of jaxmf's.
TOLERANCES, SAME_OBJECTIVE = [10.0**-k for k in range(2, 11)], 1e-6


def lasso_cases() -> Iterator[tuple[str, Any, np.ndarray]]:
    """Matrices in the layout that the peers prefer, with noisy measurements of a sparse signal."""
    rng = np.random.default_rng(0)
    dense = rng.standard_normal((10_000, 1000))
    chained = dense.copy()
    for j in range(1, len(chained)):
        chained[j] = 0.6 * chained[j - 1] + 0.8 * chained[j]
    sparse = scipy.sparse.random(5000, 50_000, 0.002, "csc", rng=rng, data_rvs=rng.standard_normal)
    for name, F in ("iid", dense.T), ("correlated", chained.T), ("0.2% nonzero", sparse):
        z = F @ (rng.standard_normal(F.shape[1]) * (rng.random(F.shape[1]) < 0.01))
        yield f"{F.shape[0]} × {F.shape[1]}, {name}", F, z + 0.2 * z.std() * rng.standard_normal(len(z))


def at_same_objective(peer: Callable[[float], Any], objective: Callable[[Any], Any], ours: Any) -> float:
    """The peer's time."""
    for tol in TOLERANCES:
        if np.all(objective(peer(tol)) <= (1 + SAME_OBJECTIVE) * objective(np.asarray(ours, float))):
            break
    return timed(functools.partial(peer, tol), 1).best


def lasso_rows(name: str, F: Any, y: np.ndarray, shares: Any) -> Iterator[Row]:
    import celer
    import skglm

    penalty = np.abs(y @ F).max() * np.asarray(shares)
    alpha, path = penalty / len(y), penalty.ndim > 0

    def objective(x: np.ndarray) -> np.ndarray:
        return (((F @ x).T - y) ** 2).sum(-1) / 2 + penalty * np.abs(x).sum(0)

    def by_skglm(tol: float) -> np.ndarray:
        model = skglm.Lasso(alpha.max(), fit_intercept=False, tol=tol)
        return model.path(F, y, alpha)[1] if path else model.fit(F, y).coef_

    def by_celer(tol: float) -> np.ndarray:
        return celer.celer_path(F, y, "lasso", alphas=np.atleast_1d(alpha), tol=tol)[1].squeeze()

    ours = timed(lambda: jaxmf.l1(F, y, penalty).mean, 1)
    case = (
        f"{name}, "
        + (f"{len(shares)} penalties down to" if path else "penalty")
        + f" λmax / {1 / np.min(shares):g}"
    )
    for peer_name, peer in ("skglm", by_skglm), ("celer", by_celer):
        seconds, factor = at_same_objective(peer, objective, ours.value), 2 if path else 1
        target = "2× faster" if path else "level"
        yield Row(
            "`l1`", case, ours.best, peer_name, seconds, target=target, met=seconds >= factor * ours.best
        )


def lasso() -> Iterator[Row]:
    for name, F, y in lasso_cases():
        for shares in 0.1, 0.01, np.geomspace(1, 0.01, 50):
            yield from lasso_rows(name, F, y, shares)


def logistic(n: int = 4000) -> Iterator[Row]:
    """Both sides get the same float32 arrays from NumPy, and stop at the same objective."""
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    F = iid(rng, 2 * n, n).astype(np.float32)
    y = np.sign(F @ rng.standard_normal(n, np.float32))
    loss, penalties = channels.Loss("logistic"), np.geomspace(10, 0.01, 32, dtype=np.float32)

    def objective(l2: Any, x: np.ndarray) -> np.ndarray:
        margins = y * (F @ x.T.astype(np.float32)).T
        return np.logaddexp(0, -margins.astype(float)).sum(-1) + l2 * (x.astype(float) ** 2).sum(-1) / 2

    def one(F: Any, l2: Any) -> Any:
        return jaxmf.amp(F, y, priors.Penalty(l2=l2), loss, tol=1e-3).mean

    def by_sklearn(solver: str, l2: Any, tol: float) -> np.ndarray:
        model = LogisticRegression(
            solver=solver, fit_intercept=False, tol=tol, warm_start=True, max_iter=1000
        )
        return np.squeeze([model.set_params(C=1 / each).fit(F, y).coef_.copy() for each in np.ravel(l2)])

    batch = jax.jit(jax.vmap(one, (None, 0)))
    for case, l2, call, factor in (
        ("l2 = 0.1", 0.1, one, 1),
        ("32 penalties under `vmap`", penalties, batch, 3),
    ):
        ours = timed(functools.partial(call, F, l2), 2)
        peer = functools.partial(by_sklearn, "lbfgs", l2)
        seconds = at_same_objective(peer, functools.partial(objective, l2), ours.value)
        target, met = "level" if factor == 1 else f"{factor}× faster", seconds >= factor * ours.best
        case = f"logistic regression, N = {n}, α = 2, {case}"
        yield Row("`amp`", case, ours.best, "scikit-learn's L-BFGS", seconds, target=target, met=met)


def layers() -> Iterator[Row]:
    """Eight steps with a wrong density, variance and noise; then the same eight, trained."""
    n, rng = 250, np.random.default_rng(0)
    F = jnp.asarray(iid(rng, n // 2, n), jnp.float32)
    truth, noise = priors.GaussBernoulli(0.1), channels.Gaussian(1e-4)

    def error(solver: Any, matrix: Any, count: int, model: Any, key: Any) -> Any:
        signal_key, noise_key = jax.random.split(key)
        x = truth.sample(signal_key, (n, count))
        found = solver(matrix, noise.sample(noise_key, F @ x), *model, adjoint="unrolled")
        return 10 * jnp.log10(jnp.mean((found.mean - x) ** 2))

    plain = [priors.GaussBernoulli(0.3, var=2.0)] * 8, [channels.Gaussian(1e-3)] * 8
    for solver, matrix in (jaxmf.amp, F), (jaxmf.vamp, jaxmf.operators.Decomposed(F)):
        train = functools.partial(error, solver, matrix, 16)
        fit = learning.fit(train, plain, optax.adam(0.03), steps=100, freeze="mean", key=jax.random.key(0))
        before, after = (
            float(error(solver, matrix, 256, model, jax.random.key(1))) for model in (plain, fit.model)
        )
        result = f"MSE from {before:.1f} dB to {after:.1f} dB on 256 fresh signals"
        case = f"8 learned steps, N = {n}, wrong prior and noise"
        yield Row(f"`{solver.__name__}`", case, result=result, target="3 dB better", met=after <= before - 3)


def speed() -> Iterator[Row]:
    with warnings.catch_warnings(action="ignore"):
        yield from logistic()
        if all(map(importlib.util.find_spec, ("skglm", "celer"))):
            yield from lasso()


def targets() -> Iterator[Row]:
    yield from layers()
