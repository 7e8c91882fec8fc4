"""Dense and sparse similarities, each with its own storage for the messages of affinity propagation.

Both hold s(i, k) for i ≠ k only; a point's messages to itself are vectors that the iteration keeps.
"""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from jaxmf.solve import blend

# How many of a point's past favorites are remembered. A further one displaces the most faded.
SLOTS = 16


def forbidden(dtype: DTypeLike) -> float:
    """Stands for −∞. It is finite so that differences are not NaN, and leaves room for sums."""
    return -float(jnp.finfo(dtype).max) / 2**27


class TopTwo(NamedTuple):
    """For each row: where its largest entry is, that entry, and the next largest."""

    place: Int[Array, " n"]
    first: Float[Array, " n"]
    second: Float[Array, " n"]


def _availability(total: Array, responsibility: Array) -> Array:
    # Written without max(0, r), which XLA would share with `support` by storing it.
    return jnp.minimum(jnp.minimum(0, total), total - responsibility)


def _top_two(values: Float[Array, "n m"]) -> TopTwo:
    place = values.argmax(1).astype(jnp.int32)
    others = jnp.where(jnp.arange(values.shape[1]) == place[:, None], forbidden(values.dtype), values)
    return TopTwo(place, values.max(1), others.max(1))


class _DenseMessages(NamedTuple):
    """r(i, k) = weight · s(i, k) − bar(i), plus `extra` at the `places` that have been i's favorite.

    Storing r in this form nearly halves the memory traffic, which is what a step costs.
    """

    appeal: Float[Array, "n m"]
    weight: Float[Array, ""]
    bar: Float[Array, " n"]
    places: Int[Array, "n slots"]
    similarity: Float[Array, "n slots"]
    extra: Float[Array, "n slots"]

    def remembered(self) -> tuple[Array, Array]:
        """r at the places, without and with the extra."""
        plain = self.weight * self.similarity - self.bar[:, None]
        return plain, plain + self.extra


def _chunk(n: int) -> int:
    return 16 * math.ceil(math.sqrt(n) / 16)


class DenseSimilarities(eqx.Module):
    """All pairs. Rows are padded to whole chunks; `appeal` in the messages is a + s."""

    matrix: Float[Array, "n m"]

    def __init__(self, matrix: Float[Array, "n n"], candidates: Bool[Array, " n"]) -> None:
        n, low = len(matrix), forbidden(matrix.dtype)
        matrix = jnp.where(candidates & ~jnp.eye(n, dtype=bool), jnp.maximum(matrix, low), low)
        self.matrix = jnp.pad(matrix, ((0, 0), (0, -n % _chunk(n))), constant_values=low)

    def _padded(self, vector: Array) -> Array:
        return jnp.pad(vector, (0, self.matrix.shape[1] - len(vector)))

    def _rows(self) -> Array:
        return jnp.arange(len(self.matrix), dtype=jnp.int32)

    def _top_two(self, values: Array) -> TopTwo:
        """The best chunk, then the best within it: on CPU an argmax costs ten times a plain maximum."""
        size = _chunk(len(values))
        chunks = values.reshape(len(values), -1, size)
        coarse = _top_two(chunks.max(2))
        fine = _top_two(chunks[self._rows(), coarse.place])
        return TopTwo(coarse.place * size + fine.place, fine.first, jnp.maximum(coarse.second, fine.second))

    def silence(self) -> _DenseMessages:
        """Responsibilities and availabilities that are all zero."""
        zeros = jnp.zeros((len(self.matrix), SLOTS), self.matrix.dtype)
        unused = jnp.full(zeros.shape, self.matrix.shape[1], jnp.int32)
        return _DenseMessages(self.matrix, zeros[0, 0], zeros[:, 0], unused, zeros, zeros)

    def favorites(self, messages: _DenseMessages) -> TopTwo:
        """The top two of a(i, k) + s(i, k) over k."""
        return self._top_two(messages.appeal)

    def respond(
        self, messages: _DenseMessages, place: Array, best: Array, lead: Array, damping: Array
    ) -> _DenseMessages:
        """Move r(i, k) toward s(i, k) − best(i), plus lead(i) at the favorite's `place`."""
        known = messages.places == place[:, None]
        slot = jnp.where(known, -1, messages.extra).argmin(1)
        chosen = (jnp.arange(SLOTS) == slot[:, None]) & (lead > 0)[:, None]
        kept = jnp.where(chosen & ~known, 0, messages.extra)
        return messages._replace(
            weight=blend(messages.weight, jnp.ones_like(messages.weight), damping),
            bar=blend(messages.bar, best, damping),
            places=jnp.where(chosen, place[:, None], messages.places),
            similarity=jnp.where(chosen, self.matrix[self._rows(), place][:, None], messages.similarity),
            extra=blend(kept, jnp.where(chosen, lead[:, None], 0), damping),
        )

    def _plain(self, messages: _DenseMessages) -> Array:
        return messages.weight * self.matrix - messages.bar[:, None]

    def support(self, messages: _DenseMessages) -> Array:
        """Σᵢ max(0, r(i, k))."""
        plain, true = messages.remembered()
        # The weight is taken out so that XLA sees no matrix in common with `offer`, which it would store.
        scaled = jnp.maximum(0, self.matrix - (messages.bar / messages.weight)[:, None]).sum(0)
        missing = jnp.maximum(0, true) - jnp.maximum(0, plain)
        return (messages.weight * scaled).at[messages.places].add(missing, mode="drop")[: len(plain)]

    def offer(self, messages: _DenseMessages, total: Array, damping: Array) -> _DenseMessages:
        """Move a(i, k) toward min(0, total(k) − max(0, r(i, k)))."""
        total, (plain, true) = self._padded(total), messages.remembered()
        appeal = blend(messages.appeal, self.matrix + _availability(total, self._plain(messages)), damping)
        there = total.at[messages.places].get(mode="clip")
        missing = (1 - damping) * (_availability(there, true) - _availability(there, plain))
        appeal = appeal.at[self._rows()[:, None], messages.places].add(missing, mode="drop")
        return messages._replace(appeal=appeal)

    def nearest(self, allowed: Array) -> tuple[Array, Array]:
        """Each point's most similar `allowed` point, and that similarity."""
        return self._top_two(jnp.where(self._padded(allowed), self.matrix, forbidden(self.matrix.dtype)))[:2]

    def centrality(self, cluster: Array) -> Array:
        """Σ s(i, k) over the other points i of k's cluster."""
        n = len(cluster)
        together = (cluster[:, None] == cluster) & ~jnp.eye(n, dtype=bool)
        return jnp.where(together, self.matrix[:, :n], 0).sum(0)


class _SparseMessages(NamedTuple):
    responsibility: Float[Array, " pairs"]
    availability: Float[Array, " pairs"]


class SparseSimilarities(eqx.Module):
    """Listed pairs, in order of row; no other pair may be a point and its exemplar."""

    rows: Int[Array, " pairs"]
    columns: Int[Array, " pairs"]
    values: Float[Array, " pairs"]
    n: int = eqx.field(static=True)

    def _row_max(self, values: Array, empty: float) -> Array:
        start = jnp.full(self.n, empty, values.dtype)
        return start.at[self.rows].max(values, indices_are_sorted=True)

    def _top_two(self, values: Array) -> TopTwo:
        low, pairs = forbidden(values.dtype), jnp.arange(len(values), dtype=jnp.int32)
        first = self._row_max(values, low)
        place = -self._row_max(jnp.where(values == first[self.rows], -pairs, -len(pairs)), -len(pairs))
        return TopTwo(place, first, self._row_max(values.at[place].set(low, mode="drop"), low))

    def silence(self) -> _SparseMessages:
        return _SparseMessages(jnp.zeros_like(self.values), jnp.zeros_like(self.values))

    def favorites(self, messages: _SparseMessages) -> TopTwo:
        return self._top_two(messages.availability + self.values)

    def respond(
        self, messages: _SparseMessages, place: Array, best: Array, lead: Array, damping: Array
    ) -> _SparseMessages:
        plain = blend(messages.responsibility, self.values - best[self.rows], damping)
        return messages._replace(responsibility=plain.at[place].add((1 - damping) * lead, mode="drop"))

    def support(self, messages: _SparseMessages) -> Array:
        return jax.ops.segment_sum(jnp.maximum(0, messages.responsibility), self.columns, self.n)

    def offer(self, messages: _SparseMessages, total: Array, damping: Array) -> _SparseMessages:
        target = _availability(total[self.columns], messages.responsibility)
        return messages._replace(availability=blend(messages.availability, target, damping))

    def nearest(self, allowed: Array) -> tuple[Array, Array]:
        top = self._top_two(jnp.where(allowed[self.columns], self.values, forbidden(self.values.dtype)))
        return self.columns.at[top.place].get(mode="clip"), top.first

    def centrality(self, cluster: Array) -> Array:
        low = forbidden(self.values.dtype)
        together = (cluster[self.rows] == cluster[self.columns]) & (self.values > low)
        total = jax.ops.segment_sum(jnp.where(together, self.values, 0), self.columns, self.n)
        reached = jax.ops.segment_sum(together.astype(jnp.int32), self.columns, self.n)
        return jnp.where(reached + 1 == jnp.bincount(cluster, length=self.n)[cluster], total, low)


Similarities = DenseSimilarities | SparseSimilarities
