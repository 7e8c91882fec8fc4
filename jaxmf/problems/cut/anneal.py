"""Simulated annealing of spins, one after the other, with each spin's local field kept up to date."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmf.graphs.adjacency import Adjacency
from jaxmf.numerics.scalar import get, on_host, one_kernel, over_row, put, uniform
from jaxmf.problems.cut.clusters import Glass
from jaxmf.search.attempts import Search

QUENCH_SWEEPS = 10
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
        state = on_host((spins.astype(np.float32), fields, rng.integers(2**32, dtype=np.uint32), np.int32(0)))
        draws = on_host(rng.standard_exponential(DRAWS, np.float32))

        def work(state: Any, count: int, hot: float = temperature) -> tuple[Any, bool]:
            state = _sweeps(state, *self._model, draws, np.float32(hot), np.float32(sweeps), np.int32(count))
            return jax.block_until_ready(state), False

        state = self._search.deadline.in_slices(work, state, sweeps, max(1, 10**6 // len(spins)))
        return np.asarray(work(state, QUENCH_SWEEPS, 0.0)[0][0])[: len(spins)].astype(np.int8)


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
