"""The compressed-sensing phase diagram, on a CPU, beside a NumPy loop and beside the last release."""

import io
import itertools
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxmf
from benchmarks._models import sensing_loop
from benchmarks.harness import ROOT, Row, command_row, python, timed
from benchmarks.planted import loop_time
from jaxmf import channels, priors, theory
from jaxmf.sweeps.store import load

RELEASED = "f8eb75b"
FEATURE = "`jaxmf sweep`"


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
    cells = list(itertools.product(*axes(side)))[stride // 2 :: stride]
    peer, (theirs, steps) = f"NumPy loop, {len(cells)} instances", loop_time(sensing_loop, n, cells)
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


def against_release(n: int, side: int) -> Row:
    """The same command on this checkout and on the released commit, each with a cold cache."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(
            ["git", "archive", RELEASED, "jaxmf"], cwd=ROOT, capture_output=True, check=True
        )
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extractall(folder, filter="data")
        config = write_config(folder, n, *axes(side), 8)
        ours, theirs = (
            python("-P", "-m", "jaxmf", "sweep", config, "--out", Path(folder, name), root=root).seconds
            for name, root in (("now", ROOT), ("then", Path(folder)))
        )
    case = f"N = {n}, {side} × {side} × 8, whole command, cold"
    return Row(FEATURE, case, ours, f"commit {RELEASED}", theirs, target="1.5×", met=theirs / ours >= 1.5)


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
    yield diagram(4096, 32, 2, stride=7, ratio=15)
    yield diagram(16384, 16, 2, stride=13, ratio=40, memory=6)
    yield diagram(512, 32, 8, stride=3, ratio=None)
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
    """The transition at N = 16384 lies within 0.04 of theory, and the sweep beats the last release."""
    yield against_release(4096, 32)
    yield against_release(16384, 16)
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
