"""A job for each feature, at any size. `python -m benchmarks._sizes NAME` times one at two sizes."""

import json
import resource
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import networkx as nx
import numpy as np
import scipy.sparse

import jaxmf
from benchmarks._matrices import sparse_signal
from benchmarks.graphs import chain_file
from benchmarks.harness import RSS_UNIT, timed
from benchmarks.steiner import random_instance
from jaxmf import channels, graphs, io, operators, priors, sparse, theory
from jaxmf.problems.block_model.sweep import planted_partition
from jaxmf.problems.k_sat import random_formula
from jaxmf.problems.perceptron import random_patterns
from jaxmf.sparse import ldpc

Call = Callable[[], Any]


class Job(NamedTuple):
    """`prepare(size)` makes the input and returns the call. Its work and its memory grow as these powers."""

    prepare: Callable[[int], Call]
    unit: str
    usual: int
    work: float
    memory: float


JOBS: dict[str, Job] = {}
KEY, RNG = jax.random.key(0), np.random.default_rng(0)
MODEL = priors.GaussBernoulli(0.1), channels.Gaussian(1e-4)
FILE = Path()


def job(
    name: str, unit: str, usual: int, work: float = 1, memory: float | None = None
) -> Callable[..., None]:
    return lambda prepare: JOBS.update({name: Job(prepare, unit, usual, work, memory or work)})


def measured(F: Any, *columns: int) -> tuple[Any, np.ndarray]:
    x = sparse_signal(RNG, F.shape[1] * int(np.prod(columns)), 0.1).reshape(-1, *columns).astype(np.float32)
    z = np.asarray(F @ x)
    return F, z + 0.01 * RNG.standard_normal(z.shape, np.float32)


def gaussian(m: int, n: int) -> np.ndarray:
    F = RNG.standard_normal((m, n), np.float32)
    return np.multiply(F, n**-0.5, out=F)


def symmetric(n: int) -> np.ndarray:
    J = gaussian(n, n)
    return (J + J.T) / np.float32(2**0.5)


def calling(function: Callable[..., Any], *args: Any, **options: Any) -> Call:
    return lambda: function(*args, **options)


def reading(reader: Callable[[Path], Any], suffix: str, write: Callable[[Path], Any]) -> Call:
    write(path := FILE.with_suffix(suffix))
    return calling(reader, path)


def listed(n: int, form: str, head: str = "") -> Callable[[Path], Any]:
    """Writes a line of this form for each of the 3 n edges of a random graph."""
    return lambda path: path.write_text(head + "".join(form.format(*e) for e in edges(n, 6).tolist()))


def edges(n: int, degree: float) -> np.ndarray:
    return 1 + np.asarray(graphs.erdos_renyi(KEY, n, degree))


job("`amp`", "N", 2000, 2)(lambda n: calling(jaxmf.amp, *measured(gaussian(n // 2, n)), *MODEL))
job("`vamp`", "N", 500, 3, 2)(lambda n: calling(jaxmf.vamp, *measured(gaussian(n // 2, n)), *MODEL))
job("`l1`", "N", 1000, 2)(lambda n: calling(jaxmf.l1, *measured(gaussian(n // 2, n)), 0.01))
job("`recover`", "N", 1000, 2)(lambda n: calling(jaxmf.recover, *measured(gaussian(n // 2, n))))
job("`recover`, many signals", "columns", 20)(
    lambda k: calling(jaxmf.recover, *measured(gaussian(250, 500), k))
)
job("`recover`, tall", "M", 10_000)(lambda m: calling(jaxmf.recover, *measured(gaussian(m, 200) + 0.1)))
job("`tap`", "N", 1000, 2)(lambda n: calling(jaxmf.tap, symmetric(n) / 1.5, 0.3))
job("`affinity_propagation`", "points", 1000, 2)(
    lambda n: calling(jaxmf.affinity_propagation, RNG.random((n, 4)), damping=0.9, max_steps=50, patience=50)
)
job("`state_evolution`", "rates", 100)(
    lambda k: calling(theory.state_evolution, *MODEL, np.linspace(0.1, 1, k))
)
job("`state_evolution`, coupled", "blocks", 32, 2)(
    lambda k: calling(
        theory.state_evolution, *MODEL, operators.Profile.banded(k, 0.4, 0.15), max_steps=200, tol=0
    )
)
job("`cavity_solution`", "members", 20_000)(lambda n: calling(theory.cavity_solution, KEY, 3, 1.0, size=n))
job("`bp`", "spins", 10**5)(lambda n: calling(jaxmf.bp, jaxmf.ising(edges(n, 3), 0.3, 0.1)))
job("`bp`, Potts", "states", 10)(
    lambda q: calling(jaxmf.bp, jaxmf.potts(graphs.grid(50, 50), 0.5, q, RNG.normal(size=(2500, q))))
)
job("`bp`, max-product with ties", "spins", 10**4)(
    lambda n: calling(jaxmf.bp, jaxmf.ising(edges(n, 3), 0.3), maximize=True)
)
job("`weiss`", "spins", 10**4)(lambda n: calling(sparse.weiss, jaxmf.ising(edges(n, 3), 0.1, 0.1)))
job("`infer`, chain", "variables", 3000)(
    lambda n: calling(jaxmf.infer, jaxmf.ising(graphs.grid(1, n), 0.3, 0.1))
)
job("`infer`, star", "variables", 3000)(
    lambda n: calling(jaxmf.infer, jaxmf.ising([(0, i) for i in range(1, n)], 0.3, 0.1))
)
job("`infer`, too wide to be exact", "variables", 2000)(
    lambda n: calling(jaxmf.infer, jaxmf.ising(edges(n, 4), 0.2, 0.1))
)
job("`ldpc.error_rates`", "bits", 6480)(
    lambda n: calling(ldpc.error_rates, ldpc.regular_code(0, n, 3, 6), ebn0=2.0, frames=256)
)
# The checks that peeling leaves are a fixed share of all, and form a dense system.
job("a code and its encoder", "bits", 6480, 2)(lambda n: lambda: ldpc.regular_code(0, n, 3, 6).k)
job("`survey_propagation`", "N", 10**4)(
    lambda n: calling(sparse.survey_propagation, random_formula(KEY, n, 4.2), max_steps=50, tol=0)
)
job("`solve_sat`", "N", 20_000)(lambda n: calling(jaxmf.solve_sat, random_formula(KEY, n, 4.1)))
job("`color`", "N", 10_000)(lambda n: calling(jaxmf.color, edges(n, 4.3), 3))
job("`maxcut`, one attempt", "N", 10_000)(lambda n: calling(jaxmf.maxcut, edges(n, 4), attempts=1))
job("`learn_patterns`", "N", 1001, 2)(lambda n: calling(jaxmf.learn_patterns, *random_patterns(KEY, n, 0.6)))
job("`communities`", "N", 20_000)(lambda n: calling(jaxmf.communities, planted_partition(n, 4, 8, 0.1)[0]))
job("`steiner_tree`, without rounds", "nodes", 2000)(
    lambda n: calling(jaxmf.steiner_tree, *random_instance(n), patience=0)
)
job("`read_model`", "variables", 10**4)(
    lambda n: reading(io.read_model, ".uai", lambda path: chain_file(path, n))
)
job("`read_cnf`", "N", 10**5)(
    lambda n: reading(io.read_cnf, ".cnf", lambda path: io.write_cnf(random_formula(KEY, n, 4.2), path))
)
job("`read_alist`", "bits", 6480)(
    lambda n: reading(
        io.read_alist, ".alist", lambda path: io.write_alist(ldpc.regular_code(0, n, 3, 6), path)
    )
)
job("`read_col`", "nodes", 30_000)(
    lambda n: reading(io.read_col, ".col", listed(n, "e {} {}\n", f"p edge {n} {3 * n}\n"))
)
job("`read_gset`", "nodes", 30_000)(
    lambda n: reading(io.read_gset, ".txt", listed(n, "{} {} -1\n", f"{n} {3 * n}\n"))
)
job("`read_stp`", "nodes", 30_000)(
    lambda n: reading(io.read_stp, ".stp", listed(n, "E {} {} 2\n", f"Nodes {n}\n"))
)
job("`read_network`, edge list", "nodes", 30_000)(
    lambda n: reading(io.read_network, ".csv", listed(n, "n{},n{}\n"))
)
job("`read_network`, GML", "nodes", 2000)(
    lambda n: reading(
        io.read_network, ".gml", lambda path: nx.write_gml(nx.Graph(edges(n, 6).tolist()), path)
    )
)
job("`read_array`, CSV", "rows", 300)(
    lambda m: reading(io.read_array, ".csv", lambda path: np.savetxt(path, gaussian(m, 1000), delimiter=","))
)


@job("`amp`, subsampled DCT", "N", 10**5)
def _(n: int) -> Call:
    return calling(jaxmf.amp, *measured(operators.subsampled(KEY, operators.DCT(n), n // 2)), *MODEL)


@job("`amp`, seeded", "N", 10**5)
def _(n: int) -> Call:
    F = operators.seeded(KEY, operators.Profile.banded(8, 0.4, 0.15), n)
    return calling(jaxmf.amp, *measured(F), *MODEL, max_steps=30, tol=0)


@job("`recover`, sparse matrix", "N", 10**4)
def _(n: int) -> Call:
    F = scipy.sparse.random_array((n // 2, n), density=30 / n, rng=RNG, data_sampler=RNG.standard_normal)
    return calling(jaxmf.recover, *measured(F.tocsr() / 30**0.5))


@job("`vamp`, an image", "pixels", 2**14)
def _(n: int) -> Call:
    W = operators.Wavelet((128, n // 128), levels=4)
    F, y = measured(operators.subsampled(KEY, operators.DCT(W.grid), n // 2) @ W)
    return calling(
        jaxmf.vamp, F, y, priors.LocalGaussian(W.neighbors(), 0.1), MODEL[1], learn=True, max_steps=5
    )


@job("`low_rank_amp`", "N", 1000, 2)
def _(n: int) -> Call:
    x = sparse_signal(RNG, n, 0.1).astype(np.float32)
    return calling(jaxmf.low_rank_amp, np.outer(x, x / n**0.5) + symmetric(n) * (0.004 * n) ** 0.5, MODEL[0])


@job("`affinity_propagation`, sparse", "points", 5000)
def _(n: int) -> Call:
    near = scipy.sparse.random_array((n, n), density=20 / n, rng=RNG)
    return calling(jaxmf.affinity_propagation, -near, precomputed=True, max_steps=50, patience=50)


def walk(key: jax.Array, drift: float, spread: float) -> dict[str, jax.Array]:
    return {"success": drift + spread * jax.random.normal(key, (10,)).mean() > 0}


def walks(rows: int, **options: Any) -> Any:
    grid = {"drift": np.linspace(-1, 1, 64), "spread": np.linspace(0.1, 1, rows)}
    return jaxmf.sweep(walk, grid, trials=10, progress=False, **options)


job("`sweep`, saved", "rows of 64 × 10", 64)(
    lambda k: lambda: walks(k, out=tempfile.mkdtemp(dir=FILE.parent))
)
job("`fit_transition`", "lines", 32)(lambda k: calling(jaxmf.fit_transition, walks(k), "drift"))


@job("`plot.phase_diagram`", "rows of 64", 64)
def _(rows: int) -> Call:
    results = walks(rows)
    return lambda: jaxmf.plot.save(jaxmf.plot.phase_diagram(results), FILE.with_suffix(".png"))


@job("`sweep`, compressed sensing", "N", 4096)
def _(n: int) -> Call:
    grid = {"rho": [0.1, 0.2, 0.3], "alpha": [0.2, 0.6, 0.7]}
    return calling(jaxmf.sweep, "compressed-sensing", grid, {"n": n}, trials=2, progress=False)


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT


if __name__ == "__main__":
    prepare, _, usual, *_ = JOBS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        FILE, runs, idle = Path(folder, "file"), [], peak_bytes()
        for size, repeats in ((usual, 2), (10 * usual, 1)):
            run = timed(prepare(size), repeats)
            steps = int(np.max(getattr(run.value, "steps", 0)))
            runs.append({"seconds": run.best, "steps": steps, "bytes": peak_bytes() - idle})
    print(json.dumps(runs))
