"""Affinity propagation: max-sum for the choice of exemplars (Frey and Dueck, 2007)."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxmf.dense.pairwise import first_twin, median, squared_distances
from jaxmf.dense.similarities import DenseSimilarities, Similarities, SparseSimilarities, forbidden
from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float, inner, select
from jaxmf.numerics.checks import require, require_damping, require_limits
from jaxmf.numerics.machine import require_memory
from jaxmf.solve import Iteration, Solution, Status, advance, blend, start

# With g points pulling on one exemplar, the messages flip at every step unless g < ((1 + λ) / (1 − λ))².
# Adaptive damping therefore shrinks 1 − λ whenever they reverse, and slowly while the exemplars wander.
FIRST_DAMPING, MOST_DAMPING = 0.7, 0.98
ON_REVERSAL, ON_CHANGE = 0.85, 0.995
# An overshoot can hold the wrong exemplars for long as it fades. So with adaptive damping a step counts as
# steady only if its trend would change no exemplar within this many times 1 / (1 − λ) steps.
HORIZON = 2
# Among many clusters, a few exemplars can trade places forever. Once no more than this share of them has been
# in doubt for so many steps, each point's evidence is fed back into its preference, at a growing rate.
FEW_IN_DOUBT, CALM_STEPS, REINFORCEMENT = 0.1, 50, 0.005
# Ties leave max-sum undecided, so preferences are lowered by up to this share of their margin.
JITTER = 1e-3
# With a given damping the iteration is the textbook one, unless over this share of the points are copies.
MOST_COPIES = 0.05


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


class AffinityState(NamedTuple):
    """The messages between points, each point's r(k, k) and a(k, k), and what steers damping and stopping."""

    messages: Any
    responsibility: Float[Array, " n"]
    availability: Float[Array, " n"]
    motion: Float[Array, " n"]
    damping: Float[Array, ""]
    held: Int[Array, ""]
    calm: Int[Array, ""]

    @property
    def evidence(self) -> Float[Array, " n"]:
        return self.responsibility + self.availability

    @property
    def is_exemplar(self) -> Bool[Array, " n"]:
        return self.evidence > 0


class Affinity(Iteration[AffinityState]):
    """Responsibilities r, then availabilities a, each damped as it is made; s(k, k) is the preference.

    r(i, k) = s(i, k) − max_{j ≠ k} [a(i, j) + s(i, j)]
    a(i, k) = min(0, r(k, k) + Σ_{j ≠ i, k} max(0, r(j, k)))         a(k, k) = Σ_{j ≠ k} max(0, r(j, k))

    The residual is the share of `patience` steps for which the exemplars have yet to hold.
    """

    similarities: Similarities
    preference: Float[Array, " n"]
    damping: Float[Array, ""] | None
    patience: Int[Array, ""]

    def init(self) -> AffinityState:
        zeros = jnp.zeros_like(self.preference)
        damping = jnp.asarray(FIRST_DAMPING if self.damping is None else self.damping, zeros.dtype)
        never = jnp.int32(0)
        return AffinityState(self.similarities.silence(), zeros, zeros, zeros, damping, never, never)

    def step(self, state: AffinityState) -> AffinityState:
        pairs, damping = self.similarities, state.damping
        place, first, second = pairs.favorites(state.messages)
        preference = (
            self.preference
            + jnp.clip(REINFORCEMENT * (state.calm - CALM_STEPS), 0, 1).astype(damping.dtype) * state.evidence
        )
        own = state.availability + preference
        best = jnp.maximum(first, own)
        messages = pairs.respond(state.messages, place, best, best - jnp.maximum(second, own), damping)
        responsibility = blend(state.responsibility, preference - first, damping)
        support = pairs.support(messages)
        messages = pairs.offer(messages, responsibility + support, damping)
        availability = blend(state.availability, support, damping)

        new = state._replace(messages=messages, responsibility=responsibility, availability=availability)
        same = (new.is_exemplar == state.is_exemplar).all() & new.is_exemplar.any()
        new = new._replace(held=jnp.where(same, state.held + 1, 1))
        return new if self.damping is not None else self._adapted(state, new)

    def _adapted(self, old: AffinityState, new: AffinityState) -> AffinityState:
        # Only signs are compared, so that no point's scale decides for the rest.
        motion = jnp.sign(new.availability - old.availability)
        reversed_ = inner(motion, old.motion) < 0
        ahead = new.evidence + HORIZON * (new.evidence - old.evidence) / (1 - old.damping)
        in_doubt = ((ahead > 0) != new.is_exemplar).sum()
        held = jnp.where(in_doubt == 0, new.held, 1)
        calm = old.calm + (in_doubt < FEW_IN_DOUBT * new.is_exemplar.sum())
        shrink = jnp.where(held > 1, 1, jnp.where(reversed_, ON_REVERSAL, ON_CHANGE))
        damping = jnp.minimum(1 - shrink * (1 - old.damping), MOST_DAMPING).astype(old.damping.dtype)
        return new._replace(motion=motion, damping=damping, held=held, calm=calm)

    def residual(self, old: AffinityState, new: AffinityState) -> Array:
        needed = self.patience.astype(new.damping.dtype)
        waiting = jnp.where(new.is_exemplar.any(), jnp.maximum(0, 1 - new.held / needed), 1)
        return jnp.where(jnp.isnan(new.evidence).any(), jnp.nan, waiting)

    def keep(self, accept: Array, new: AffinityState, old: AffinityState) -> AffinityState:
        small = select(accept, new._replace(messages=None), old._replace(messages=None))
        return small._replace(messages=new.messages)


def affinity_propagation(
    data: Any,
    *,
    precomputed: bool = False,
    preference: ArrayLike | None = None,
    damping: ArrayLike | None = None,
    max_steps: int = 1000,
    patience: int = 15,
    seed: int = 0,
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
    if preference is not None:
        preference = as_float(preference)
        require("preference", preference, np.isfinite, "finite")
        if preference.shape not in ((), (1,), (n,)):
            raise InputError(f"preference must be one number or {n}, got shape {preference.shape}")
    if listed and precomputed:
        data, typical = _listed(data)
        preference = as_float(typical) if preference is None else preference
    else:
        data = _dense(data.toarray() if listed else data, precomputed)
    damping = None if damping is None else as_float(damping)
    return _cluster(data, precomputed, preference, damping, _count(max_steps), _count(patience), _count(seed))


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
        # A common offset would use up the digits of float32.
        data = data - np.median(data, 0) if isinstance(data, np.ndarray) else data
        require("each coordinate", data, lambda x: abs(x) <= np.float64(1e10), "within 1e10 of the others")
    data = as_float(data)
    return data if data.dtype.itemsize >= 4 else data.astype(jnp.float32)


def _listed(matrix: Any) -> tuple[SparseSimilarities, float]:
    """The stored pairs of a SciPy matrix, and their median."""
    matrix = matrix.tocsr().astype(float)
    matrix.sum_duplicates()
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
    seed: Array,
) -> Clustering:
    data, preference, damping = jax.lax.stop_gradient((data, preference, damping))
    pairs, preference, twin, candidates = _model(data, precomputed, preference, damping is None)
    n, dtype = len(preference), preference.dtype

    _, closest = pairs.nearest(jnp.ones(n, bool))
    margin = jnp.where(closest > forbidden(dtype), abs(preference - closest), 0)
    jitter = 16 * jnp.finfo(dtype).eps * abs(preference) + (JITTER * margin if damping is None else 0)
    jitter *= jax.random.uniform(jax.random.key(seed), (n,), dtype)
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
