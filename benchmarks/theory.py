"""State evolution, thresholds and seeded matrices."""

import json
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import scipy.fft
from scipy.optimize import minimize_scalar
from scipy.special import expit

import jaxmf
from benchmarks._models import own
from benchmarks.harness import Row, python, timed
from jaxmf import channels, operators, priors, theory
from jaxmf.planted import GLM
from jaxmf.planted.predictions import predictions, transitions

_Z = np.linspace(-9, 9, 73)
_WEIGHTS = np.exp(-(_Z**2) / 2) / np.exp(-(_Z**2) / 2).sum()


# Bits, ρ, α, log₂ N, whether EM learns the model, and instances.
CASES = (
    (64, 0.4, 0.44, 18, False, 10),
    (32, 0.4, 0.47, 18, False, 10),
    (32, 0.1, 0.135, 18, False, 10),
    (64, 0.4, 0.45, 18, True, 10),
    (64, 0.4, None, 20, False, 2),
)


def numpy_mmse(rho: float, s: float) -> float:
    """The same quadrature as jaxmf's."""
    odds = _Z**2 / (2 * (1 + s)) + np.log(rho / (1 - rho)) - np.log1p(1 / s) / 2
    return s / (1 + s) * (rho + (1 - rho) / (1 + s) * (_WEIGHTS @ (_Z**2 * expit(odds))))


def scipy_threshold(rho: float) -> float:
    """α_BP by Brent's method."""
    return -minimize_scalar(lambda u: -numpy_mmse(rho, np.exp(u)) / np.exp(u), bounds=(-14, 3)).fun


def numpy_evolution(rho: float, noise: float, alpha: float) -> float:
    """State evolution to the same tolerance."""
    old, mse = np.inf, rho
    while abs(old - mse) > 2e-15 * mse:
        old, mse = mse, numpy_mmse(rho, (noise + mse) / alpha)
    return mse


def scipy_amp(F: Any, y: np.ndarray, rho: float, steps: int) -> np.ndarray:
    """Undamped AMP on the same seeded matrix, with scipy.fft on all cores and one variance per block."""
    signs, picks, weights, variances, counts = (
        np.asarray(x) for x in (F.signs, F.picks, F.weights, F.variances, F.counts)
    )
    picks, signs, size = picks.astype(np.intp), signs.astype(y.dtype), signs.shape[-1]
    mean, total, g = np.zeros(signs.shape[1:], y.dtype), np.full(len(counts), rho * size, y.dtype), 0 * y
    for _ in range(steps):
        v = variances @ total
        modes = scipy.fft.rfft(signs * mean, workers=-1)
        outputs = modes.ravel()
        g += (y - (weights * outputs[picks]).sum(0).view(y.dtype)) * np.repeat(1 / v, counts)
        outputs[:] = 0
        outputs[picks] = weights * (g * (size / 2)).view(modes.dtype)
        a = ((counts / v) @ variances)[:, None].astype(y.dtype)
        b = np.einsum("lbs,lbs->bs", signs, scipy.fft.irfft(modes, size, workers=-1)) + a * mean
        slab = b / (1 + a)
        on = expit(b * slab / 2 + (float(np.log(rho / (1 - rho))) - np.log1p(a) / 2))
        mean = on * slab
        total = on.sum(1) / (1 + a[:, 0]) + np.einsum("bs,bs->b", mean, slab - mean)
    return mean.ravel()


def _curves() -> Iterator[Row]:
    def found(rho: Any, noise: float = 1e-6) -> Any:
        return theory.thresholds(priors.GaussBernoulli(rho), channels.Gaussian(noise))

    curve = jax.jit(jax.vmap(lambda rho: found(rho, 0).algorithmic))
    for points in (100, 1000):
        rho = np.linspace(0.01, 0.95, points)
        ours, peer = timed(lambda r=rho: curve(r)), timed(lambda r=rho: [scipy_threshold(x) for x in r], 1)
        result = (
            f"first call {ours.first:.1f} s; differ by {np.abs(ours.value - np.array(peer.value)).max():.0e}"
        )
        target = {"target": "under 0.1 s", "met": ours.best < 0.1} if points == 100 else {}
        yield Row(
            "α_BP(ρ)", f"{points} points, float64", ours.best, "SciPy's Brent", peer.best, result, **target
        )
    rho = np.linspace(0.01, 0.95, 100)
    for name, f in (
        ("all three thresholds", found),
        ("their gradient", jax.grad(lambda r: found(r).algorithmic)),
    ):
        ours = timed(lambda f=jax.jit(jax.vmap(f)): f(rho))  # noqa: B008
        yield Row(
            "`thresholds`",
            f"{name}, 100 points, noise 1e-6",
            ours.best,
            result=f"first call {ours.first:.1f} s",
        )
    ours = timed(lambda: theory.thresholds(priors.Binary(), channels.Sign()))
    yield Row("`thresholds`", "binary perceptron", ours.best, result=f"first call {ours.first:.1f} s")

    alphas, model = np.linspace(0.1, 1, 100), (priors.GaussBernoulli(0.4), channels.Gaussian(1e-4))
    for case, alpha in ("one rate", 0.55), ("100 rates", alphas):
        ours = timed(lambda alpha=alpha: theory.state_evolution(*model, alpha))
        peer = timed(lambda alpha=alpha: [numpy_evolution(0.4, 1e-4, x) for x in np.ravel(alpha)], 1)
        yield Row(
            "`state_evolution`", case, ours.best, "NumPy loop", peer.best, f"first call {ours.first:.1f} s"
        )
    slope = jax.jit(jax.grad(lambda model: theory.state_evolution(*model, 0.55).mse))
    ours = timed(lambda: slope(model))
    yield Row("`grad(state_evolution)`", "in the model", ours.best, result=f"first call {ours.first:.1f} s")


def sweep_theory(name: str) -> None:
    """Print the CPU seconds that the theory of 32 models at 32 rates takes, with its compilation."""
    builders = {
        "noiseless": lambda rho: GLM(priors.GaussBernoulli(rho), channels.Gaussian()),
        "noisy": lambda rho: GLM(priors.GaussBernoulli(rho), channels.Gaussian(1e-4)),
        "own": own,
    }
    builders[name](0.5)
    start = time.process_time()
    for rho in np.linspace(0.02, 0.95, 32).tolist():
        predictions(builders[name](rho), np.linspace(0.05, 2, 32)), transitions(builders[name](rho))
    print(time.process_time() - start)


def learning() -> Iterator[Row]:
    """The theory that comes with a sweep, learning curves, and draws from log Z."""
    for name, limit in ("noiseless", 1), ("noisy", 3), ("own", 6):
        call = f"from benchmarks.theory import sweep_theory; sweep_theory({name!r})"
        seconds = float(python("-c", call).stdout)
        case = f"32 models × 32 rates, {name}; CPU time with compilation"
        yield Row("a sweep's theory", case, seconds, target=f"under {limit} s", met=seconds < limit)
    teacher, rates = (priors.Gaussian(), channels.Sign()), np.linspace(0.1, 10, 100)
    for loss in ("logistic", "hinge"):
        student = priors.Penalty(l2=0.05), channels.Loss(loss)
        ours = timed(lambda student=student: theory.state_evolution(*teacher, rates, student=student))
        result = f"first call {ours.first:.1f} s"
        yield Row(
            "learning curve",
            f"{loss}, 100 rates",
            ours.best,
            result=result,
            target="under 1 s",
            met=ours.best < 1,
        )
    model, key, z = own(0.2), jax.random.key(0), jax.random.normal(jax.random.key(1), (4096,))
    draws = {
        "prior": lambda: model.prior.sample(key, (4096,)),
        "channel": lambda: model.channel.sample(key, z),
    }
    for part, draw in draws.items():
        ours = timed(draw)
        yield Row(
            "`sample` from log Z", f"a {part}, 4096 draws", ours.best, result=f"first call {ours.first:.1f} s"
        )


def _step(bits: int, n: int) -> Row:
    prior, steps = priors.GaussBernoulli(0.4), 20
    with jax.enable_x64(bits == 64):
        F = operators.seeded(jax.random.key(0), operators.Profile.banded(8, 0.625, 0.4375, 4, 0.003), n)
        y = F @ prior.sample(jax.random.key(1), (n,))
        ours = timed(lambda: jaxmf.amp(F, y, prior, channels.Gaussian(), max_steps=steps, tol=0), 2)
    peer = timed(lambda: scipy_amp(F, np.array(y), 0.4, steps), 1)
    mine, theirs = ours.best / int(ours.value.steps), peer.best / steps
    result = f"estimates differ by {np.abs(np.asarray(ours.value.mean) - peer.value).mean():.0e}"
    case = f"one step, N = 2^{n.bit_length() - 1}, float{bits}"
    return Row("`amp`, seeded", case, mine, "scipy.fft", theirs, result, "twice as fast", 2 * mine <= theirs)


def speed() -> Iterator[Row]:
    """Each feature beside a NumPy or SciPy baseline that uses the same formulas."""
    yield from learning()
    with jax.enable_x64(True):
        yield from _curves()
        design = timed(lambda: theory.design_seeding(priors.GaussBernoulli(0.4), None, 2**20), 0)
    result = f"lowest α = {np.mean(np.asarray(design.value.rates)):.3f}"
    case = "ρ = 0.4, N = 2^20, float64, first call"
    yield Row(
        "`design_seeding`", case, design.first, result=result, target="under 30 s", met=design.first < 30
    )
    yield from (_step(bits, n) for bits, n in ((64, 2**20), (32, 2**20), (64, 2**17)))


def recoveries(bits: int, rho: float, alpha: float | None, n: int, learn: bool, trials: int) -> None:
    """Print the rate, and each instance's seconds and MSE. EM starts from ρ = 0.5, variance 3, noise 1e-3."""
    with jax.enable_x64(bits == 64):
        prior = priors.GaussBernoulli(rho)
        profile = theory.design_seeding(prior, alpha, n)
        model = (
            (priors.GaussBernoulli(0.5, var=3), channels.Gaussian(1e-3))
            if learn
            else (prior, channels.Gaussian())
        )
        runs = []
        for trial in range(trials):
            matrix_key, signal_key = jax.random.split(jax.random.key(1000 + trial))
            F, x = operators.seeded(matrix_key, profile, n), prior.sample(signal_key, (n,))
            run = timed(lambda F=F, x=x: jaxmf.amp(F, F @ x, *model, learn=learn, max_steps=1500), 0)
            runs.append((run.first, float(np.mean((run.value.mean - x) ** 2))))
    print(json.dumps([F.shape[0] / n, runs]))


def recovery_row(bits: int, rho: float, alpha: float | None, power: int, learn: bool, trials: int) -> Row:
    """`recoveries` in a process of its own, for its peak memory. No `alpha` means the lowest."""
    call = f"recoveries({bits}, {rho}, {alpha}, 2**{power}, {learn}, {trials})"
    process = python("-c", f"from benchmarks.theory import recoveries; {call}")
    rate, runs = json.loads(process.stdout)
    seconds, solved = max(run[0] for run in runs), sum(run[1] < 1e-8 for run in runs)
    return Row(
        "seeded recovery" + ", with EM" * learn,
        f"ρ = {rho}, α = {rate:.4f}, N = 2^{power}, float{bits}; slowest solve",
        seconds,
        result=f"{solved} of {trials} recovered, {process.gigabytes:.1f} GB",
        target="9 in 10, under 60 s and 4 GB",
        met=solved >= 0.9 * trials and seconds < 60 and process.gigabytes < 4,
    )


def targets() -> Iterator[Row]:
    """Designed matrices near the information limit."""
    yield from (recovery_row(*case) for case in CASES)
