"""Simulated annealing of spins, one after the other, with each spin's local field kept up to date.

A flip that raises the energy by Δ = 2 s × field is made with the chance exp(−Δ / T) (Kirkpatrick, Gelatt and
Vecchi, 1983).
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmf.graphs.adjacency import Adjacency
from jaxmf.numerics import scalar
from jaxmf.numerics.arrays import take
from jaxmf.numerics.scalar import get, on_host, one_kernel, over_row, put, spawn, uniform, uniforms
from jaxmf.problems.cut.clusters import Glass
from jaxmf.search.attempts import Search
from jaxmf.search.parallel import replicas_for

QUENCH_SWEEPS, ROUNDS_PER_SWEEP = 10, 2
# Each sweep reads this many exponential draws in a ring, from a random place: far cheaper than fresh ones.
DRAWS = 2**15


class Annealer:
    """Lowers the energy of a normalized glass."""

    def __init__(self, glass: Glass, search: Search) -> None:
        self._glass, self._search = glass, search
        self._model = on_host(
            (Adjacency.of(glass.J), glass.J.data.astype(np.float32), np.int32(len(glass.h)))
        )

    def run(self, spins: np.ndarray, temperature: float, sweeps: int) -> np.ndarray:
        """Cool linearly to zero by Metropolis sweeps, or until the deadline; then descend."""
        (J, h), rng = self._glass, self._search.rng
        fields = (J @ spins + h).astype(np.float32)
        state = on_host((spins.astype(np.float32), fields, self._search.counter(), np.int32(0)))
        draws = on_host(rng.standard_exponential(DRAWS, np.float32))

        def work(state: Any, count: int, hot: float = temperature) -> tuple[Any, bool]:
            state = _sweeps(state, *self._model, draws, np.float32(hot), np.float32(sweeps), np.int32(count))
            return jax.block_until_ready(state), False

        state = self._search.deadline.in_slices(work, state, sweeps, max(1, 10**6 // len(spins)))
        return np.asarray(work(state, QUENCH_SWEEPS, 0.0)[0][0])[: len(spins)].astype(np.int8)


class ReplicaAnnealer:
    """`Annealer` where JAX has no CPU device: many replicas, whose spins flip in independent sets."""

    def __init__(self, glass: Glass, search: Search) -> None:
        self._glass, self._search = glass, search
        parts = glass.rows.astype(np.int32), glass.J.indices.astype(np.int32), np.float32(glass.J.data)
        self._model = jax.device_put([_widened(part) for part in (*parts, np.float32(glass.h))])

    def run(self, spins: np.ndarray, temperature: float, sweeps: int) -> np.ndarray:
        """As in `Annealer`, with the best replica as the result."""
        counter, length = self._search.counter(), ROUNDS_PER_SWEEP * sweeps
        replicas = np.tile(_widened(np.float32(spins)), (replicas_for(self._model), 1))

        def work(state: Any, count: int, hot: float = temperature) -> tuple[Any, bool]:
            state = _rounds(
                state, *self._model, counter, np.float32(hot), np.float32(length), np.int32(count)
            )
            return jax.block_until_ready(state), False

        state = self._search.deadline.in_slices(work, (replicas, np.uint32(0)), length)
        found = np.asarray(work(state, 10 * QUENCH_SWEEPS, 0.0)[0][0])[:, : len(spins)]
        return min(found.astype(np.int8), key=self._glass.frustration)


def annealer_for(glass: Glass, search: Search) -> Annealer | ReplicaAnnealer:
    """The annealer that suits JAX's devices."""
    return (Annealer if scalar.has_cpu() else ReplicaAnnealer)(glass, search)


def _widened(values: np.ndarray) -> np.ndarray:
    """Padded to a power of four, so that the models of clusters share a few compilations."""
    return np.pad(values, (0, 4 ** max(4, (len(values).bit_length() + 1) // 2) - len(values)))


@jax.jit
def _rounds(
    state: Any,
    rows: Array,
    columns: Array,
    J: Array,
    h: Array,
    counter: Array,
    hot: Array,
    length: Array,
    count: Array,
) -> Any:
    rows = jnp.where(J == 0, len(h), rows)

    def flipped(spins: Array, counter: Array, temperature: Array) -> Array:
        u, fields = uniforms(counter, (2, len(h))), h.at[rows].add(J * take(spins, columns), mode="drop")
        # Of the neighbors that Metropolis would flip, only the one of the highest rank does.
        rank = jnp.where(2 * spins * fields < -temperature * jnp.log1p(-u[0]), u[1], -1)
        rivals = jnp.full_like(rank, -1).at[rows].max(take(rank, columns), mode="drop")
        return jnp.where(rank > rivals, -spins, spins)

    def once(_: Array, state: Any) -> Any:
        spins, done = state
        counters, temperature = spawn(counter + done, len(spins)), hot * (1 - done / length)
        return jax.vmap(flipped, (0, 0, None))(spins, counters, temperature), done + 1

    return jax.lax.fori_loop(0, count, once, state)


@one_kernel
def _sweeps(
    state: Any, graph: Adjacency, J: Array, n: Array, draws: Array, hot: Array, length: Array, count: Array
) -> Any:
    def sweep(_: Array, state: Any) -> Any:
        temperature = hot * (1 - state[3] / length)
        counter, u = uniform(state[2])
        offset = (u * DRAWS).astype(jnp.int32)

        def next_flip(spins: Array, fields: Array, first: Array) -> Any:
            def refused(i: Array) -> Array:
                cost = 2 * get(spins, i) * get(fields, i)
                return (i < n) & (cost >= temperature * get(draws, (offset + i) & (DRAWS - 1)))

            return spins, fields, jax.lax.while_loop(refused, lambda i: i + 1, first)

        def flip(carry: Any) -> Any:
            spins, fields, i = carry
            spins = put(spins, i, -get(spins, i))

            def tell(place: Array, fields: Array) -> Array:
                other = get(graph.neighbors, place)
                return put(fields, other, get(fields, other) + 2 * get(spins, i) * get(J, place))

            return next_flip(spins, over_row(graph.starts, i, tell, fields), i + 1)

        done = jax.lax.while_loop(
            lambda carry: carry[2] < n, flip, next_flip(state[0], state[1], jnp.int32(0))
        )
        return *done[:2], counter, state[3] + 1

    return jax.lax.fori_loop(0, count, sweep, state)
