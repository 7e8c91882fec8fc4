"""The flooding schedule (Gallager 1962): all checks answer at once, and then all bits add up.

r[check → bit] = rule(total[other bits] − r[check → them])        total[bit] = LLR + Σ r[checks → bit]
"""

import itertools

import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array

from jaxmf.graphs import Rule
from jaxmf.numerics.logs import fold
from jaxmf.sparse.ldpc.lanes import Decoder, Step, by_lane
from jaxmf.sparse.ldpc.wiring import Wiring, is_codeword


class Flooding(Decoder):
    """The state is the totals and the messages, in the orders of `wiring`."""

    wiring: Wiring
    rule: Rule

    def init(self, lanes: int) -> tuple[Array, Array]:
        bits = sum(block.neighbors.shape[1] for block in self.wiring.bits)
        edges = sum(block.neighbors.size for block in self.wiring.checks)
        return jnp.zeros((bits, lanes), jnp.float32), jnp.zeros((edges, lanes), jnp.float32)

    def load(self, frames: Array) -> Array:
        return frames if self.wiring.order is None else frames[:, self.wiring.order]

    def read(self, answers: Array) -> Array:
        return answers if self.wiring.places is None else answers[:, self.wiring.places]

    def step(self, given: Array, fresh: Array, state: tuple[Array, Array]) -> Step:
        checks, bits, lanes = self.wiring.checks, self.wiring.bits, len(fresh)
        total, sent, sums = barrier(by_lane(fresh, given, state[0])), [], []
        for block, rows in zip(checks, _spans([block.neighbors.size for block in checks]), strict=True):
            own = by_lane(fresh, 0, state[1][rows]).reshape(*block.neighbors.shape, lanes)
            sent.append(self.rule.update(block.gather(total, jnp.inf) - own).reshape(-1, lanes))
        messages = jnp.concatenate(barrier(sent))
        for block, rows in zip(bits, _spans([block.neighbors.shape[1] for block in bits]), strict=True):
            sums.append(given[rows] + fold(jnp.add, block.gather(messages, 0), 0))
        total = barrier(jnp.concatenate(barrier(sums)))
        solved = is_codeword(checks, total)
        return Step((total, messages), total, solved, solved)


def _spans(lengths: list[int]) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *lengths]))))
