"""Recovery of users' signals: AMP, VAMP, L1, `recover`, and their gradients."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy.sparse.linalg import LinearOperator
from scipy.special import expit

import jaxmf
from benchmarks._matrices import FAMILIES, conditioned, iid, sparse_signal
from benchmarks.harness import Row, command_row, python, timed
from jaxmf.channels import Gaussian
from jaxmf.priors import GaussBernoulli

FIRST_CALL = """
import time, numpy as np, jax, jaxmf
from benchmarks._matrices import iid, sparse_signal
rng = np.random.default_rng(0)
F = iid(rng, 1200, 2000)
y = F @ sparse_signal(rng, 2000, 0.2)
begin = time.perf_counter()
assert jaxmf.recover(F, y).converged
print(time.perf_counter() - begin)
"""

HUGE = """
import time, numpy as np, jax, jaxmf
from jaxmf import channels, operators, priors
n, rng = 2**22, np.random.default_rng(0)
F = operators.subsampled(jax.random.key(0), operators.DCT(n), n // 2)
x = rng.standard_normal(n, np.float32) * (rng.random(n, np.float32) < 0.1)
y = F @ x
begin = time.perf_counter()
solution = {call}
assert solution.converged
print(time.perf_counter() - begin, ((np.asarray(solution.mean) - x) ** 2).mean())
"""


def instance(n: int, rho: float, alpha: float, noise: float = 0.0, seed: int = 0, family: Any = iid) -> Any:
    rng = np.random.default_rng(seed)
    F, x = family(rng, round(alpha * n), n), sparse_signal(rng, n, rho)
    return F, x, F @ x + noise**0.5 * rng.standard_normal(len(F))


def error(estimate: Any, x: np.ndarray) -> float:
    return float(np.sum((np.asarray(estimate) - x) ** 2) / np.sum(x**2))


def numpy_amp(F: np.ndarray, y: np.ndarray, rho: float, tol: float = 1e-6) -> np.ndarray:
    """The baseline: noiseless Gauss–Bernoulli AMP with one scalar variance, stopping as `amp` does."""
    (m, n), odds = F.shape, float(np.log(rho / (1 - rho)))
    mean, v, g = np.zeros(n, F.dtype), rho, np.zeros_like(y)
    for _ in range(300):
        g = (y - F @ mean) / v + g
        a = m / n / v
        b = g @ F + a * mean
        slab = b / (1 + a)
        on = expit((b * slab - float(np.log1p(a))) / 2 + odds)
        old, mean = mean, on * slab
        v = float(np.mean(on * (1 / (1 + a) + (1 - on) * slab**2))) + 1e-14
        if np.linalg.norm(mean - old) <= tol * np.linalg.norm(mean):
            break
    return mean


def numpy_vamp(F: np.ndarray, y: np.ndarray, rho: float, noise: float, tol: float = 1e-6) -> np.ndarray:
    """The baseline: Gauss–Bernoulli VAMP on one singular value decomposition, stopping as `vamp` does."""
    (left, values, right), n, odds = (
        np.linalg.svd(F, full_matrices=False),
        F.shape[1],
        float(np.log(rho / (1 - rho))),
    )
    target, mean, r, v = y @ left, np.zeros(n, F.dtype), np.zeros(n, F.dtype), rho
    for _ in range(300):
        gains = values / (v * values**2 + noise)
        seen = float(gains @ values) / n
        a = seen / (1 - v * seen)
        b = a * r + (gains * (target - values * (right @ r))) @ right / (1 - v * seen)
        slab = b / (1 + a)
        on = expit((b * slab - float(np.log1p(a))) / 2 + odds)
        old, mean = mean, on * slab
        var = float(np.mean(on * (1 / (1 + a) + (1 - on) * slab**2)))
        v = var / (1 - a * var)
        r = mean + v * (a * mean - b)
        if np.linalg.norm(mean - old) <= tol * np.linalg.norm(mean):
            break
    return mean


def basis_pursuit(F: np.ndarray, y: np.ndarray) -> np.ndarray:
    import spgl1

    # spgl1 0.0.3 asks NumPy whether its operator is real, which needs an `imag`.
    operator = LinearOperator(F.shape, lambda x: F @ x, lambda r: r @ F, dtype=F.dtype)
    operator.imag = np.zeros(1)
    return spgl1.spg_bp(operator, y)[0]


def against(
    feature: str, case: str, x: Any, ours: Any, name: str, peer: Any, factor: float | None = None
) -> Row:
    """Time two estimates of x. A slow peer runs once."""
    mine, theirs = timed(ours, 5), timed(peer, 0)
    theirs = timed(peer, 5) if theirs.best < 0.5 else theirs
    result = f"relative squared error {error(mine.value, x):.1e} against {error(theirs.value, x):.1e}"
    target = (
        {} if factor is None else {"target": f"{factor:g}× faster", "met": theirs.best >= factor * mine.best}
    )
    return Row(feature, case, mine.best, name, theirs.best, result, **target)


def speed() -> Iterator[Row]:
    yield from _solvers()
    yield from _amp()
    yield from _batches()
    yield from _gradients()
    first = float(np.median([float(python("-c", FIRST_CALL).stdout) for _ in range(3)]))
    case = "N = 2000, first call in a new process; median of three"
    yield Row("`recover`", case, first, target="under 3 s", met=first < 3)
    F, _, y = instance(500, 0.2, 0.6)
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "data.npz"), Path(folder, "x.npy")
        np.savez(data, F=F, y=y)
        yield command_row("N = 500, .npz", "recover", data, data, "--out", out)


def _solvers() -> Iterator[Row]:
    from sklearn.linear_model import Lasso, LassoCV

    from jaxmf.estimators import AMPRegressor

    F, x, y = instance(2000, 0.2, 0.6)
    case, peer = "noiseless, N = 2000, ρ = 0.2, α = 0.6", ("spgl1", lambda: basis_pursuit(F, y))
    yield against("`recover`", case, x, lambda: jaxmf.recover(F, y).mean, *peer, 5)
    yield against("`l1`", case, x, lambda: jaxmf.l1(F, y).mean, *peer)

    F, x, y = instance(1000, 0.15, 0.6, family=conditioned)
    case = "noiseless, N = 1000, condition number 1e4"
    yield against("`recover`", case, x, lambda: jaxmf.recover(F, y).mean, *peer)

    F, x, y = instance(2000, 0.1, 0.5, 1e-3)
    case = "noise 1e-3, N = 2000, ρ = 0.1, α = 0.5"
    yield against(
        "`recover`",
        case,
        x,
        lambda: jaxmf.recover(F, y).mean,
        "LassoCV",
        lambda: LassoCV().fit(F, y).coef_,
        10,
    )
    fit = timed(lambda: AMPRegressor().fit(F, y).coef_)
    yield Row(
        "`AMPRegressor.fit`", case, fit.best, result=f"relative squared error {error(fit.value, x):.1e}"
    )
    lasso = Lasso(0.03 / len(y), fit_intercept=False, tol=1e-6)
    yield against(
        "`l1`",
        f"{case}, penalty 0.03",
        x,
        lambda: jaxmf.l1(F, y, 0.03).mean,
        "scikit-learn Lasso",
        lambda: lasso.fit(F, y).coef_,
    )


def _amp() -> Iterator[Row]:
    prior, channel = GaussBernoulli(0.2), Gaussian()
    for n in (200, 2000, 6400):
        F, x, y = (array.astype(np.float32) for array in instance(n, 0.2, 0.6))
        on_device = jax.device_put((F, y))
        yield against(
            "`amp`",
            f"noiseless, N = {n}, float32",
            x,
            lambda on_device=on_device: jaxmf.amp(*on_device, prior, channel).mean,
            "NumPy loop",
            lambda F=F, y=y: numpy_amp(F, y, 0.2),
            1 if n == 2000 else None,
        )
    F = instance(2000, 0.2, 0.6)[0].astype(np.float32)
    X = sparse_signal(np.random.default_rng(1), 2000 * 32, 0.2).reshape(2000, 32).astype(np.float32)
    Y = F @ X
    loop = "NumPy loop", lambda: np.stack([numpy_amp(F, y, 0.2) for y in Y.T], 1)
    yield against(
        "`amp`", "32 columns of y, N = 2000", X, lambda: jaxmf.amp(F, Y, prior, channel).mean, *loop
    )


def _batches() -> Iterator[Row]:
    """`vamp` alone, and each solver under `vmap` over instances that have their own matrices."""
    from sklearn.linear_model import Lasso

    model = GaussBernoulli(0.1), Gaussian(1e-3)
    F, x, y = (array.astype(np.float32) for array in instance(2000, 0.1, 0.5, 1e-3))
    peer = "NumPy loop", lambda: numpy_vamp(F, y, 0.1, 1e-3)
    yield against("`vamp`", "noise 1e-3, N = 2000, float32", x, lambda: jaxmf.vamp(F, y, *model).mean, *peer)

    lasso = Lasso(0.03 / 150, fit_intercept=False, tol=1e-6)
    for name, noise, parameters, peer_name, one in [
        ("amp", 0, (model[0], Gaussian()), "NumPy loop", lambda F, y: numpy_amp(F, y, 0.1)),
        ("vamp", 1e-3, model, "NumPy loop", lambda F, y: numpy_vamp(F, y, 0.1, 1e-3)),
        ("l1", 1e-3, (0.03,), "scikit-learn Lasso", lambda F, y: lasso.fit(F, y).coef_),
    ]:
        drawn = zip(*(instance(300, 0.1, 0.5, noise, seed) for seed in range(64)), strict=True)
        Fs, xs, ys = (np.array(arrays, np.float32) for arrays in drawn)
        batch = jax.jit(jax.vmap(lambda F, y, f=getattr(jaxmf, name), p=parameters: f(F, y, *p).mean))  # noqa: B008
        ours = functools.partial(batch, *jax.device_put((Fs, ys)))
        loop = functools.partial(lambda *args: np.stack(list(map(*args))), one, Fs, ys)
        yield against(f"`vmap({name})`", "64 matrices, N = 300", xs, ours, peer_name, loop)


def _gradients() -> Iterator[Row]:
    F, x, y = jax.device_put(instance(2000, 0.1, 0.5, 1e-3))
    model = GaussBernoulli(0.1), Gaussian(1e-3)
    for name, parameters in ("amp", model), ("vamp", model), ("l1", (jax.numpy.float32(0.03),)):

        def loss(inputs: Any, name: str = name) -> Any:
            return ((getattr(jaxmf, name)(*inputs).mean - x) ** 2).sum()

        inputs = (F, y, *parameters)
        forward, both = (
            timed(lambda f=f, inputs=inputs: f(inputs)).best
            for f in (jax.jit(loss), jax.jit(jax.value_and_grad(loss)))
        )
        case = "value and gradient in F, y and the model, N = 2000"
        yield Row(
            f"`{name}`",
            case,
            both,
            "forward solve",
            forward,
            target="at most 3 solves",
            met=both <= 3 * forward,
        )


def targets() -> Iterator[Row]:
    yield from matrices()
    yield from learned()
    yield from huge()


def matrices() -> Iterator[Row]:
    for name, family in FAMILIES.items():
        errors = []
        for seed, scale in enumerate((1, 1, 1, 1e6, 1e-6)):
            F, x, y = instance(1000, 0.15, 0.6, seed=seed, family=family)
            solution = jaxmf.recover(F, scale * y)
            errors.append(error(solution.mean, scale * x) if solution.converged else np.inf)
        result = f"worst relative squared error of 5: {max(errors):.0e}"
        yield Row(
            "`recover`",
            f"noiseless, N = 1000, {name}",
            result=result,
            target="under 1e-8",
            met=max(errors) < 1e-8,
        )


def learned() -> Iterator[Row]:
    from sklearn.linear_model import LassoCV

    table, lasso = [], []
    for seed in range(20):
        F, x, y = instance(2000, 0.1, 0.5, 1e-3, seed)
        ours, informed = jaxmf.recover(F, y), jaxmf.amp(F, y, GaussBernoulli(0.1), Gaussian(1e-3))
        table.append([np.mean((ours.mean - x) ** 2), np.mean((informed.mean - x) ** 2), ours.var.mean()])
        if seed < 5:
            lasso.append(np.mean((LassoCV().fit(F, y).coef_ - x) ** 2) / table[-1][0])
    mse, best, reported = np.mean(table, 0)
    loss, gain, case = 10 * np.log10(mse / best), 10 * np.log10(min(lasso)), "noise 1e-3, N = 2000"
    rows = [
        (f"{loss:.2f} dB behind AMP with the true parameters, 20 instances", "under 0.5 dB", loss < 0.5),
        (f"{gain:.1f} dB ahead of LassoCV, worst of 5", "3 dB", gain >= 3),
        (
            f"reported var / MSE = {reported / mse:.3f}, 20 instances",
            "within 10%",
            abs(reported / mse - 1) < 0.1,
        ),
    ]
    for result, target, met in rows:
        yield Row("`recover`", case, result=result, target=target, met=bool(met))


def huge() -> Iterator[Row]:
    model = "F, y, priors.GaussBernoulli(0.1), channels.Gaussian()"
    for name, arguments in ("amp", model), ("recover", "F, y"):
        process = python("-c", HUGE.format(call=f"jaxmf.{name}({arguments})"))
        seconds, mse = map(float, process.stdout.split())
        result = f"peak {process.gigabytes:.2f} GB, MSE {mse:.0e}"
        case = "subsampled DCT, N = 2²², first call"
        yield Row(f"`{name}`", case, seconds, result=result, target="under 2 GB", met=process.gigabytes < 2)
