"""From a user's points or similarities to the iteration, and from its messages to clusters."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.checks import require, require_damping, require_limits
from jaxmf.numerics.keys import Seed, key_from, seed_words
from jaxmf.numerics.machine import require_memory
from jaxmf.problems.affinity.iteration import Affinity
from jaxmf.problems.affinity.pairwise import first_twin, median, squared_distances
from jaxmf.problems.affinity.similarities import (
    DenseSimilarities,
    Similarities,
    SparseSimilarities,
    forbidden,
)
from jaxmf.solve import Solution, Status, advance, start

# Ties leave max-sum undecided, so preferences are lowered by up to this share of their margin.
JITTER = 1e-3
# With a given damping the iteration is the textbook one, unless over this share of the points are copies.
MOST_COPIES = 0.05
# Data are shifted if their middle is this many spreads from zero, as judged from about so many entries.
FAR, SAMPLE = 16, 2**13


class Clustering(Solution):
    """Clusters, each represented by one of its points.

    Attributes:
        labels: Each point's cluster, numbered in the order of the exemplars; −1 if none has emerged.
        is_exemplar: Whether each point represents its cluster.
        net_similarity: The objective: the points' similarities to their exemplars, plus the preferences.
        preference: The preferences that were used.
        damping: The damping at the last step.
    """

    labels: Int[Array, " n"]
    is_exemplar: Bool[Array, " n"]
    net_similarity: Float[Array, ""]
    preference: Float[Array, " n"]
    damping: Float[Array, ""]

    @property
    def exemplars(self) -> Int[np.ndarray, " clusters"]:
        """The index of each cluster's exemplar; not for use under `jit`."""
        return np.flatnonzero(self.is_exemplar)


def affinity_propagation(
    data: Any,
    *,
    precomputed: bool = False,
    preference: ArrayLike | None = None,
    damping: ArrayLike | None = None,
    max_steps: int = 1000,
    patience: int = 15,
    seed: Seed = 0,
) -> Clustering:
    """Cluster points around exemplars, which are chosen among them. Dense input works under `jit` and `vmap`.

    Args:
        data: n × d points, whose similarity is minus their squared distance; or, if `precomputed`, an n × n
            matrix of how well point k (column) represents point i (row). There, −∞ or a missing entry of a
            SciPy sparse matrix forbids the pair.
        precomputed: Whether `data` holds similarities.
        preference: The gain from making a point an exemplar, for all points or for each; lower gives fewer
            clusters. By default, the median of the similarities.
        damping: The weight of the old messages, in [0, 1). By default it rises as they oscillate.
        max_steps: The most steps to take.
        patience: Stop once the exemplars have held for this many steps.
        seed: Seed of the perturbation that breaks ties.

    Returns:
        The exemplars and each point's cluster.
    """
    require_limits(max_steps, least=1)
    require("patience", patience, lambda steps: steps >= 1, "at least 1")
    if damping is not None:
        require_damping(damping)
    listed = hasattr(data, "tocoo")
    data = data if listed or isinstance(data, jax.Array) else np.asarray(data)
    if data.ndim != 2 or 0 in data.shape or data.dtype.kind not in "biuf":
        raise InputError(f"expected a matrix of real numbers, got {data.dtype} of shape {data.shape}")
    n = data.shape[0]
    if precomputed and data.shape[1] != n:
        raise InputError(f"a matrix of similarities must be square, got shape {data.shape}")
    if listed and precomputed:
        data = data.tocsr().astype(float)
        data.sum_duplicates()
    elif listed:
        data = data.toarray()
    origin, unit = _frame(data.data if listed and precomputed else data, precomputed)
    # Similarities are measured from `level` in units of `scale`, which changes no cluster.
    level, scale = (origin, unit) if precomputed else (0.0, unit**2)
    if preference is not None:
        preference = preference if isinstance(preference, jax.Array) else np.asarray(preference, float)
        require("preference", preference, np.isfinite, "finite")
        if preference.shape not in ((), (1,), (n,)):
            raise InputError(f"preference must be one number or {n}, got shape {preference.shape}")
        preference = as_float(_measured(preference, level, scale))
    if listed and precomputed:
        data.data = _measured(data.data, origin, unit)
        data, typical = _listed(data)
        preference = as_float(typical) if preference is None else preference
    else:
        data = _dense(_measured(data, origin, unit), precomputed)
    damping = None if damping is None else as_float(damping)
    found = _cluster(
        data, precomputed, preference, damping, _count(max_steps), _count(patience), seed_words(seed)
    )
    if (level, scale) == (0, 1):
        return found
    wide = jnp.asarray if isinstance(found.preference, jax.core.Tracer) else np.float64
    return dataclasses.replace(
        found,
        net_similarity=wide(found.net_similarity) * scale + n * level,
        preference=wide(found.preference) * scale + level,
    )


def _frame(values: Any, precomputed: bool) -> tuple[Any, float]:
    """An origin and a unit for coordinates or similarities that float32 could not hold as they are."""
    if isinstance(values, jax.core.Tracer):
        return 0.0, 1.0
    sample = np.asarray(values[:: 1 + values.size // SAMPLE], float)
    sample = sample.reshape(-1, 1) if precomputed else sample
    if not len(sample := sample[np.isfinite(sample).all(1)]):
        return 0.0, 1.0
    middle = np.median(sample, 0)
    gaps = np.abs(sample - middle)
    spread = np.median(gaps[gaps > 0]) if gaps.any() else 1.0
    origin = np.where(np.abs(middle) > FAR * spread, middle, 0)
    unit = 1.0 if FAR**-2 < spread < FAR**2 else 2.0 ** np.round(np.log2(spread))
    return float(origin[0]) if precomputed else origin, float(unit)


def _measured(values: Any, origin: Any, unit: float) -> Any:
    return (values - origin) / unit if np.any(origin) or unit != 1 else values


def _count(value: Any) -> Array:
    return value if isinstance(value, jax.Array) else jax.device_put(np.int32(min(value, 2**31 - 1)))


def _require_similarities(values: Any) -> None:
    limit = -forbidden(jax.dtypes.canonicalize_dtype(np.result_type(values.dtype, np.float32))) / 2**27
    meaning = f"−inf or at most {limit:.0e} in size"
    require("each similarity", values, lambda s: (abs(s) <= np.float64(limit)) | (s == -np.inf), meaning)


def _dense(data: Any, precomputed: bool) -> Array:
    require_memory(f"clustering {len(data)} points with dense similarities", 12 * len(data) ** 2)
    if precomputed:
        _require_similarities(data)
    else:
        require("each coordinate", data, np.isfinite, "finite")
        require(
            "each coordinate",
            data,
            lambda x: abs(x) <= np.float64(1e10),
            "within 1e10 of the others, in units of their spread",
        )
    data = as_float(data)
    return data if data.dtype.itemsize >= 4 else data.astype(jnp.float32)


def _listed(matrix: Any) -> tuple[SparseSimilarities, float]:
    """The stored pairs of a SciPy matrix, and their median."""
    pairs = matrix.tocoo()
    _require_similarities(pairs.data)
    typical = np.median(finite) if len(finite := pairs.data[pairs.data > -np.inf]) else 0.0
    kept = (pairs.row != pairs.col) & (pairs.data > -np.inf)
    # A forbidden last pair keeps the arrays from being empty.
    last, low = matrix.shape[0] - 1, forbidden(jax.dtypes.canonicalize_dtype(float))
    rows, columns = (
        jax.device_put(np.append(ends[kept], np.int32(last)).astype(np.int32)) for ends in pairs.coords
    )
    return SparseSimilarities(rows, columns, as_float(np.append(pairs.data[kept], low)), last + 1), typical


@eqx.filter_jit
def _cluster(
    data: Array | SparseSimilarities,
    precomputed: bool,
    preference: Array | None,
    damping: Array | None,
    max_steps: Array,
    patience: Array,
    seed: ArrayLike,
) -> Clustering:
    data, preference, damping = jax.lax.stop_gradient((data, preference, damping))
    pairs, preference, twin, candidates = _model(data, precomputed, preference, damping is None)
    n, dtype = len(preference), preference.dtype

    _, closest = pairs.nearest(jnp.ones(n, bool))
    margin = jnp.where(closest > forbidden(dtype), abs(preference - closest), 0)
    jitter = 16 * jnp.finfo(dtype).eps * abs(preference) + (JITTER * margin if damping is None else 0)
    jitter *= jax.random.uniform(key_from(seed), (n,), dtype)
    iteration = Affinity(
        pairs, jnp.where(candidates, preference - jitter, forbidden(dtype)), damping, patience
    )
    run = advance(iteration, start(iteration), max_steps, 0)

    found = run.state.is_exemplar.any()
    usable = jnp.where(twin == jnp.arange(n), preference, forbidden(dtype))
    exemplar, _ = _assign(pairs, usable, twin, jnp.zeros(n, bool).at[twin].max(run.state.is_exemplar))
    exemplar, gain = _assign(pairs, usable, twin, _most_central(pairs, usable, exemplar))
    is_exemplar = found & (exemplar == jnp.arange(n))
    # A fading overshoot leaves nearly every point its own exemplar, though most would gain by joining up.
    needless = (
        is_exemplar & (jnp.bincount(exemplar, length=n) == 1) & (pairs.nearest(is_exemplar)[1] > preference)
    )
    stale = (run.status == Status.CONVERGED) & (2 * needless.sum() > is_exemplar.sum())
    run = run._replace(status=jnp.where(stale, jnp.int32(Status.UNVERIFIED), run.status))
    return Clustering(
        labels=(jnp.cumsum(is_exemplar, dtype=jnp.int32) - 1)[exemplar],
        is_exemplar=is_exemplar,
        net_similarity=jnp.where(found, gain.sum(), jnp.nan),
        preference=preference,
        damping=run.state.damping,
        **run.outcome(),
    )


def _model(
    data: Array | SparseSimilarities, precomputed: bool, preference: Array | None, adaptive: bool
) -> tuple[Similarities, Array, Array, Array]:
    """The similarities, the preferences, the first of each point's identical copies, and the candidates.

    Later copies are no candidates for exemplar: among equals max-sum cannot choose, and takes all or none.
    """
    if isinstance(data, SparseSimilarities):
        assert preference is not None
        each = jnp.broadcast_to(preference, data.n).astype(data.values.dtype)
        return data, each, jnp.arange(data.n, dtype=jnp.int32), jnp.ones(data.n, bool)
    n, diagonal = len(data), jnp.eye(len(data), dtype=bool)
    matrix = data if precomputed else jnp.where(diagonal, 0, -squared_distances(data))
    each = jnp.broadcast_to(median(matrix) if preference is None else preference, n).astype(data.dtype)
    twin = first_twin(jnp.concatenate([data, each[:, None]], 1))
    if precomputed:
        # Equal rows may belong to points that serve others differently, or that cannot serve each other.
        alike = (matrix[:, twin] == matrix).all(0) & (matrix[jnp.arange(n), twin] == matrix.max(1))
        twin = jnp.where(alike & (matrix.max(1) > -jnp.inf), twin, jnp.arange(n, dtype=jnp.int32))
    copy = twin != jnp.arange(n)
    candidates = ~(copy & (adaptive | (copy.mean() > MOST_COPIES)))
    return DenseSimilarities(matrix, candidates), each, twin, candidates


def _assign(pairs: Similarities, preference: Array, twin: Array, is_exemplar: Array) -> tuple[Array, Array]:
    """Each point's exemplar and its gain from it. A point that no exemplar may serve stands alone."""
    nearest, similarity = pairs.nearest(is_exemplar)
    alone = is_exemplar | (similarity <= forbidden(similarity.dtype))
    exemplar = jnp.where(alone, jnp.arange(len(twin)), nearest)[twin]
    return exemplar, jnp.where(exemplar == jnp.arange(len(twin)), preference, jnp.where(alone, 0, similarity))


def _most_central(pairs: Similarities, preference: Array, cluster: Array) -> Array:
    """Marks the point of each cluster that represents it best."""
    n = len(cluster)
    score = pairs.centrality(cluster) + preference
    best = score == jax.ops.segment_max(score, cluster, n)[cluster]
    return jax.ops.segment_min(jnp.where(best, jnp.arange(n), n), cluster, n)[cluster] == jnp.arange(n)
