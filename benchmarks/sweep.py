"""The compressed-sensing phase diagram, beside the best plain loop on the same device."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxmf
from benchmarks.harness import ROOT, Row, command_row, python, timed
from jaxmf import channels, priors, theory
from jaxmf.sweeps.store import load

MAX_STEPS, TOL = 300, 1e-5
FEATURE = "`jaxmf sweep`"


def numpy_instance(rng: np.random.Generator, n: int, rho: float, alpha: float) -> int:
    """Draw and solve one instance in float32, with no squared matrix and no pass to scale it; the steps."""
    m, scale = max(1, round(alpha * n)), n**-0.5
    F = rng.standard_normal((m, n), np.float32)
    x = rng.standard_normal(n, np.float32) * (rng.random(n, np.float32) < rho)
    y = F @ x * scale
    mean, g, v = np.zeros(n, np.float32), np.zeros(m, np.float32), rho
    odds = float(np.log((1 - rho) / rho))
    for step in range(1, MAX_STEPS + 1):
        g += (y - F @ mean * scale) / v
        a = m / n / v
        b = g @ F * scale + a * mean
        slab = b / (1 + a)
        on = 1 / (1 + np.exp(odds + float(np.log1p(a)) / 2 - b * slab / 2))
        new = on * slab
        v = float(np.mean(on / (1 + a) + new * (slab - new))) + 1e-13
        change, mean = np.linalg.norm(new - mean), new
        if not change > TOL * np.linalg.norm(new):
            return step
    return MAX_STEPS


@jax.jit(static_argnums=(1, 2))
def _device_instance(key: jax.Array, n: int, m: int, rho: float) -> jax.Array:
    matrix_key, signal_key = jax.random.split(key)
    F, prior = jax.random.normal(matrix_key, (m, n), jnp.float32) / n**0.5, priors.GaussBernoulli(rho)
    y = jnp.matmul(F, prior.sample(signal_key, (n,), jnp.float32), precision="highest")
    return jaxmf.amp(F, y, prior, channels.Gaussian(0.0), max_steps=MAX_STEPS, tol=TOL).steps


def baseline(n: int, cells: list[tuple[float, float]]) -> tuple[str, float, float]:
    """The peer's name, and its mean seconds and steps per instance. Its compilation is not counted."""
    rng = np.random.default_rng(0)
    solve: Callable[[float, float], int]
    if jax.default_backend() == "cpu":
        name, solve = "NumPy loop", lambda rho, alpha: numpy_instance(rng, n, rho, alpha)
    else:
        name = "early-stopping JAX loop"

        def solve(rho: float, alpha: float) -> int:
            return int(_device_instance(jax.random.key(rng.integers(2**31)), n, round(alpha * n), rho))

        for cell in cells:
            solve(*cell)
    begin = time.perf_counter()
    with np.errstate(all="ignore"):
        steps = [solve(*cell) for cell in cells]
    return name, (time.perf_counter() - begin) / len(cells), float(np.mean(steps))


def write_config(folder: str, n: int, rho: list[float], alpha: list[float], trials: int) -> Path:
    """A configuration file with the default settings."""
    path = Path(folder, "sweep.toml")
    lines = [
        'problem = "compressed-sensing"',
        f"trials = {trials}",
        "[grid]",
        f"rho = {rho}",
        f"alpha = {alpha}",
    ]
    path.write_text("\n".join([*lines, "[parameters]", f"n = {n}"]))
    return path


def axes(side: int) -> tuple[list[float], list[float]]:
    """The whole unit square, as in the default sweep."""
    return [(k + 0.5) / side for k in range(side)], [(k + 1) / side for k in range(side)]


def diagram(n: int, side: int, trials: int, stride: int, ratio: int | None, memory: float = np.inf) -> Row:
    """The whole command with a cold cache, against the baseline on every `stride`-th cell."""
    with tempfile.TemporaryDirectory() as folder:
        run = python("-m", "jaxmf", "sweep", write_config(folder, n, *axes(side), trials), "--out", folder)
        results = load(folder)
    ours = run.seconds / results.steps.size
    peer, theirs, steps = baseline(n, list(itertools.product(*axes(side)))[stride // 2 :: stride])
    return Row(
        FEATURE,
        f"N = {n}, {side} × {side} × {trials}, per instance, whole command, cold",
        ours,
        peer,
        theirs,
        f"{run.seconds:.1f} s, {run.gigabytes:.2f} GB, {results.attrs['matrix']} matrix; "
        f"mean steps {results.steps.mean():.0f}, peer's {steps:.0f}",
        "" if ratio is None else f"{ratio}×" + (f", under {memory} GB" if memory < np.inf else ""),
        None if ratio is None else theirs / ours >= ratio and run.gigabytes < memory,
    )


def million() -> Row:
    """One instance with N = 10⁶, and its first five errors against state evolution."""
    with tempfile.TemporaryDirectory() as folder:
        run = python("-m", "jaxmf", "sweep", write_config(folder, 10**6, [0.2], [0.5], 1), "--out", folder)
        solved = bool(load(folder).success.all())
    cell = {"n": 10**6, "rho": 0.2, "alpha": 0.5}
    # With no axis, every call draws the same instance.
    first = [
        jaxmf.sweep("compressed-sensing", {}, cell | {"max_steps": t}, progress=False) for t in range(1, 6)
    ]
    predicted = theory.state_evolution(
        priors.GaussBernoulli(0.2), channels.Gaussian(0.0), 0.5, max_steps=5, history=True
    )
    gap = np.abs([result.mse.item() for result in first] / np.asarray(predicted.history) - 1).max()
    return Row(
        FEATURE,
        "one instance, N = 10⁶, ρ = 0.2, α = 0.5, whole command, cold",
        run.seconds,
        result=f"{run.gigabytes:.2f} GB; first five MSEs within {gap:.1%} of theory",
        target="10 s, 3 GB, 3%",
        met=solved and run.seconds < 10 and run.gigabytes < 3 and gap < 0.03,
    )


def own_function() -> Row:
    """A user's function, swept against called in a loop."""

    def overlap(key: jax.Array, field: float, noise: float) -> jax.Array:
        return jnp.tanh(field + noise * jax.random.normal(key, (1000,))).mean()

    grid = {"field": np.linspace(0, 1, 50), "noise": np.linspace(0, 2, 50)}
    ours = timed(lambda: jaxmf.sweep(overlap, grid, trials=10, progress=False), 1)
    one, key = jax.jit(overlap), jax.random.key(0)
    cells = list(itertools.product(*(axis.tolist() for axis in grid.values()), range(10)))
    loop = timed(
        lambda: [float(one(jax.random.fold_in(key, k), h, s)) for k, (h, s, _) in enumerate(cells)], 0
    )
    return Row(
        "`jaxmf.sweep`",
        "a user's function, 25,000 instances, compilation included",
        ours.best,
        "loop over the jitted function",
        loop.best,
    )


def two_devices() -> Row:
    """The queue of chunks against `shard_map`."""
    queue, lockstep = (
        float(python(ROOT / "benchmarks" / "_devices.py", way).stdout) for way in ("queue", "shard_map")
    )
    return Row(
        "`jaxmf.sweep`",
        "two CPU devices, 1024 runs of AMP, compilation included",
        queue,
        "`shard_map`",
        lockstep,
    )


def speed() -> Iterator[Row]:
    """The sweep at its usual sizes, and the start-up of the command line."""
    if jax.default_backend() == "cpu":
        yield diagram(4096, 32, 2, stride=7, ratio=15)
        yield diagram(16384, 16, 2, stride=13, ratio=40, memory=6)
    else:
        yield diagram(16384, 32, 4, stride=37, ratio=20)
        yield diagram(16384, 64, 10, stride=131, ratio=None)
    yield diagram(512, 32, 8, stride=3, ratio=None)
    yield million()
    yield own_function()
    yield two_devices()
    with tempfile.TemporaryDirectory() as folder:
        config, out = write_config(folder, 512, *axes(6), 1), Path(folder, "out")
        yield command_row("N = 512, 6 × 6", "sweep", config, "--out", out, outputs=[out])
        yield command_row("those results", "plot", out)
        finer = "--points", 5, "--trials", 4
        yield command_row("those results, 6 × 5 × 4", "refine", out, *finer, outputs=[out / "refined"])
    seconds = min(python("-m", "jaxmf", "--help").seconds for _ in range(3))
    yield Row("`jaxmf --help`", "", seconds, target="under 0.3 s", met=seconds < 0.3)


def targets() -> Iterator[Row]:
    """The transition at N = 16384 lies within 0.04 of theory."""
    solved = np.zeros(2)
    for rho in np.arange(1, 9) / 10:
        line = float(theory.thresholds(priors.GaussBernoulli(rho), channels.Gaussian(0.0)).algorithmic)
        grid, cell = {"alpha": [line - 0.04, line + 0.04]}, {"rho": rho, "n": 16384, "independent": True}
        solved += (
            jaxmf.sweep("compressed-sensing", grid, cell, trials=10, progress=False)
            .success.sum("trial")
            .values
        )
    yield Row(
        "`jaxmf.sweep`",
        "N = 16384, ρ = 0.1 … 0.8, 10 instances each at α_BP ± 0.04",
        result=f"solved: {solved[1]:.0f} of 80 above, {solved[0]:.0f} of 80 below",
        target="all above, none below",
        met=solved[1] == 80 and solved[0] == 0,
    )
