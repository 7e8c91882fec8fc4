"""Sweeps of users' own models beside NumPy loops, and single instances with a million entries."""

import itertools
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxmf
from benchmarks import _models
from benchmarks.harness import Row, python
from jaxmf import channels, planted, priors
from jaxmf.planted.predictions import predictions

FEATURE = "`planted.problem`"
# For each model: what it is, and its second axis with that axis's largest value.
FAMILIES = {
    "own": ("a prior and a channel from log Z", "alpha", 2.0),
    "spike": ("a sparse spike", "snr", 4.0),
    "haar": ("VAMP on a Haar matrix", "alpha", 1.0),
}


def axes(family: str, side: int) -> dict[str, list[float]]:
    """The whole range of densities, against the family's other axis."""
    _, name, top = FAMILIES[family]
    return {"rho": [(k + 0.5) / side for k in range(side)], name: [top * (k + 1) / side for k in range(side)]}


def loop_time(loop: Any, n: int, cells: list[tuple[float, ...]]) -> tuple[float, float]:
    """A NumPy loop's mean seconds and steps per instance."""
    rng, begin = np.random.default_rng(0), time.perf_counter()
    with np.errstate(all="ignore"):
        steps = [loop(rng, n, *cell) for cell in cells]
    return (time.perf_counter() - begin) / len(cells), float(np.mean(steps))


def diagram(family: str, n: int, stride: int, ratio: int) -> Row:
    """A whole process with cold caches, theory and saving included, against every `stride`-th cell."""
    with tempfile.TemporaryDirectory() as folder:
        run = python("-m", "benchmarks.planted", "diagram", family, n, folder)
        results = jaxmf.load(folder)
    cells = list(itertools.product(*axes(family, 32).values()))[stride // 2 :: stride]
    ours, (theirs, steps) = (
        run.seconds / results.steps.size,
        loop_time(getattr(_models, f"{family}_loop"), n, cells),
    )
    gap = float(abs(results.mse.mean("trial") - results.theory_mse).median())
    return Row(
        FEATURE,
        f"{FAMILIES[family][0]}, N = {n}, 32 × 32 × 2, per instance",
        ours,
        f"NumPy loop, {len(cells)} instances",
        theirs,
        f"{run.seconds:.1f} s, {run.gigabytes:.2f} GB; mean steps {results.steps.mean():.0f}, peer's "
        f"{steps:.0f}; median distance of the MSE from theory {gap:.1g}",
        f"{ratio}×",
        theirs / ours >= ratio,
    )


def million(name: str) -> Row:
    """One instance with N = 10⁶, in a process of its own. Ridge with the right penalty is Bayes-optimal."""
    run, (model, alpha) = python("-m", "benchmarks.planted", "million", name), _models.large()[name]
    found = json.loads(run.stdout)
    theory = predictions(model, alpha or 1.0) or predictions(planted.GLM(model.prior, model.channel), alpha)
    gap = abs(found["mse"] / theory["theory_mse"][0] - 1)
    return Row(
        "`planted.simulate`",
        f"{name}, N = 10⁶, whole process",
        run.seconds,
        result=f"{run.gigabytes:.2f} GB; {found['steps']} steps; MSE {gap:.1%} from theory",
        target="10 s, 4 GB, 2%",
        met=run.seconds < 10 and run.gigabytes < 4 and gap < 0.02,
    )


def perceptron() -> Row:
    """The binary perceptron's transition, refined at several sizes and extrapolated."""
    begin, problem = (
        time.perf_counter(),
        planted.problem(lambda: planted.GLM(priors.Binary(), channels.Sign())),
    )
    grid = {"alpha": np.linspace(1.25, 1.7, 10), "n": [512, 2048, 8192]}
    coarse = jaxmf.sweep(problem, grid, {"independent": True}, trials=8, progress=False)
    fine = jaxmf.refine(coarse, "alpha", points=9, trials=64, function=problem, progress=False)
    limit, seconds = (
        jaxmf.finite_size_scaling(jaxmf.fit_transition(fine, "alpha")),
        time.perf_counter() - begin,
    )
    return Row(
        "`refine`",
        "binary perceptron, N = 512, 2048, 8192, 9 × 64 instances each",
        seconds,
        result=f"α = {limit.position:.3f}, interval {limit.low:.3f} to {limit.high:.3f}",
        target="holds 1.493, under 5 minutes",
        met=bool(limit.low <= 1.493 <= limit.high) and seconds < 300,
    )


def speed() -> Iterator[Row]:
    """Phase diagrams at the usual size, and large instances."""
    yield diagram("own", 4096, stride=29, ratio=15)
    yield diagram("spike", 4096, stride=29, ratio=30)
    yield diagram("haar", 4096, stride=61, ratio=100)
    yield from map(million, _models.large())


def targets() -> Iterator[Row]:
    """The larger diagram, and a measured threshold."""
    yield diagram("own", 16384, stride=89, ratio=60)
    yield perceptron()


def _child(job: str, name: str, n: str = "", folder: str = "") -> None:
    if job == "diagram":
        problem = planted.problem(getattr(_models, name))
        jaxmf.sweep(problem, axes(name, 32), {"n": int(n)}, trials=2, out=folder, progress=False)
    else:
        model, alpha = _models.large()[name]
        run = planted.simulate(0, model, 10**6, alpha)
        print(json.dumps({"mse": float(run.mse), "steps": int(run.steps)}))


if __name__ == "__main__":
    _child(*sys.argv[1:])
