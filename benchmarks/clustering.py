"""Affinity propagation and low-rank AMP, beside scikit-learn and SciPy."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from scipy.sparse.linalg import eigsh
from sklearn import cluster, datasets, neighbors

import jaxmf
from benchmarks._matrices import symmetric_noise
from benchmarks.harness import Row, timed
from jaxmf import priors, theory
from jaxmf.estimators import AffinityPropagation

AFFINITY, LOW_RANK = "affinity propagation", "low-rank AMP"
RHO, SNR = 0.1, 2.0


def fit(kind: Callable[..., Any], points: np.ndarray, **options: Any) -> Any:
    """A fitted estimator, converged or not."""
    with warnings.catch_warnings(action="ignore"):
        return kind(random_state=0, **options).fit(points)


def per_step(kind: Callable[..., Any], points: np.ndarray, steps: int) -> float:
    """Seconds per step, as the difference of a long and a short fit."""
    short, long = (
        timed(lambda n=n: fit(kind, points, damping=0.9, max_iter=n, convergence_iter=steps + 9), 1).best
        for n in (2, steps + 2)
    )
    return (long - short) / steps


def affinity_rows() -> Iterator[Row]:
    """Steps, whole fits, a batch and a sparse input."""
    blobs, theirs = datasets.make_blobs(2000, 10, centers=10, random_state=0)[0], cluster.AffinityPropagation
    ours, peer = per_step(AffinityPropagation, blobs, 100), per_step(theirs, blobs, 40)
    yield Row(AFFINITY, "one step, n = 2000", ours, "scikit-learn", peer, target="5×", met=peer >= 5 * ours)

    for points in (blobs[:200], blobs):
        mine = timed(lambda points=points: fit(AffinityPropagation, points, damping=0.9), 1)
        other = timed(lambda points=points: fit(theirs, points, damping=0.9), 0)
        same = np.array_equal(mine.value.cluster_centers_indices_, other.value.cluster_centers_indices_)
        case = f"estimator, damping 0.9, n = {len(points)}"
        # The full size has been compiled above.
        result = "" if points is blobs else f"first call {mine.first:.1f} s"
        yield Row(AFFINITY, case, mine.best, "scikit-learn", other.best, result, "the same exemplars", same)

    mine, other = timed(lambda: fit(AffinityPropagation, blobs), 1), timed(lambda: fit(theirs, blobs), 0)
    counts = [len(model.cluster_centers_indices_) for model in (mine.value, other.value)]
    result = f"{counts[0]} clusters in {mine.value.n_iter_} steps; the peer gives {counts[1]}"
    case = "default settings, 10 blobs of 200"
    yield Row(
        AFFINITY, case, mine.best, "scikit-learn", other.best, result, "converges", mine.value.converged_
    )

    preferences = -np.geomspace(50, 2000, 16)
    batch = jax.jit(jax.vmap(lambda p: jaxmf.affinity_propagation(blobs[:200], preference=p, damping=0.9)))
    loop = timed(lambda: [fit(theirs, blobs[:200], preference=p, damping=0.9) for p in preferences], 0)
    seconds = timed(lambda: batch(preferences), 1).best
    yield Row(AFFINITY, "vmap over 16 preferences, n = 200", seconds, "scikit-learn", loop.best)

    near = neighbors.kneighbors_graph(np.random.default_rng(0).random((20_000, 2)), 20, mode="distance")
    run = timed(lambda: jaxmf.affinity_propagation(-near.power(2), precomputed=True), 1)
    result = f"{run.value.message} after {run.value.steps} steps"
    yield Row(AFFINITY, "sparse, n = 20000 with 20 neighbors", run.best, result=result)


def cosine(u: Any, x: Any) -> float:
    """The squared cosine of two vectors."""
    u, x = np.ravel(u).astype(float), np.asarray(x, float)
    return (u @ x) ** 2 / (u @ u * (x @ x))


def spike(n: int) -> tuple[jax.Array, jax.Array]:
    """A sparse vector of the expected norm, and its noisy matrix."""
    x = priors.GaussBernoulli(RHO).sample(jax.random.key(0), (n,))
    x *= (RHO / (x**2).mean()) ** 0.5
    return x, x[:, None] * x / n**0.5 + RHO * (n / SNR) ** 0.5 * symmetric_noise(n)


def low_rank_rows() -> Iterator[Row]:
    """Sparse PCA beside the leading eigenvector, and a gradient."""
    prior = priors.GaussBernoulli(RHO)
    predicted = float(theory.low_rank_evolution(prior, var=RHO**2 / SNR).overlap) / RHO
    for n in (600, 6000):
        x, Y = spike(n)
        run = timed(lambda Y=Y: jaxmf.low_rank_amp(Y, prior))
        pca = timed(lambda Y=Y: eigsh(np.asarray(Y), 1, which="LA", tol=1e-4)[1])
        ours, theirs = cosine(run.value.u, x), cosine(pca.value, x)
        result = f"cos² {ours:.3f} (theory {predicted:.3f}, PCA {theirs:.3f}); first call {run.first:.1f} s"
        met = abs(ours - predicted) < 0.05 and ours > theirs
        case, target = f"ρ = {RHO}, λ = {SNR:g}, n = {n}", "follows theory, beats PCA"
        yield Row(LOW_RANK, case, run.best, "PCA by SciPy's eigsh", pca.best, result, target, met)
    x, Y = spike(600)
    slope = jax.jit(jax.grad(lambda prior, Y: (jaxmf.low_rank_amp(Y, prior).u[:, 0] @ x) ** 2))
    yield Row(LOW_RANK, "gradient in the prior, n = 600", timed(lambda: slope(prior, Y)).best)


def speed() -> Iterator[Row]:
    """All rows."""
    yield from affinity_rows()
    yield from low_rank_rows()
