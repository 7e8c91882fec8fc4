"""The layered schedule (Hocevar 2004): checks answer a layer at a time, and each layer hears the last.

    q = total[bit] − r[check → bit]       r[check → bit] = rule(q of the other bits)       total[bit] = q + r

That halves the steps. The rule is A-min* (Jones, Vallés, Smith and Villasenor 2003): the least reliable bit
gets the ⊞ of the others, and every other bit the ⊞ of all, where for a, b ≥ 0

    a ⊞ b = min(a, b) − f(|a − b|) + f(a + b)        f(x) = log(1 + exp(−x)) ≈ max(0, 0.625 − x / 4)

With f = 0 it is min-sum. It needs only sums and comparisons, so 16-bit integers serve as well as floats.
"""

import collections
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array, ArrayLike, Int
from scipy import sparse

from jaxmf.numerics.machine import on_cpu
from jaxmf.sparse.ldpc.lanes import Decoder, Step, by_lane
from jaxmf.sparse.ldpc.wiring import Block, degree_blocks, is_codeword, parity_of_signs

# Integers count LLRs in units of 1 / UNIT. They take LLRs up to NARROW_LLR, on bits up to NARROW_DEGREE.
UNIT, NARROW_LLR, NARROW_DEGREE = 16, 64, 24
# The integer that stands for a padded slot, which no total exceeds; and the greatest message among floats.
CERTAIN, WIDE_MESSAGE = 2**15 - 2**11, 2.0**66
CORRECTION = 0.625
# The share of padding that is worth one block of checks less.
PADDING = 0.1
# The slots of a layer that stay in a core's first cache; the fixed cost of a layer, as a share of the widest.
CPU_SLOTS, LAYER_COST = 100, 0.2


class Layers(eqx.Module):
    """Checks in layers within which none shares a bit, such as the block rows of a quasi-cyclic code.

    Attributes:
        bits: Per block of checks of similar degree, the bit in each slot, or n + 1 for padding.
        checks: The same blocks with their layers side by side.
        order: The code's number of each of those checks, or m for padding.
        n: The number of bits.
        degree: The greatest degree of a bit.
    """

    bits: tuple[Int[Array, "layers degree width"], ...]
    checks: tuple[Block, ...]
    order: tuple[Int[Array, " checks"], ...]
    n: int = eqx.field(static=True)
    degree: int = eqx.field(static=True)


def layers_of(H: sparse.csr_array) -> Layers:
    """The layers of a parity-check matrix."""
    (m, n), bits, checks, order = H.shape, [], [], []
    for numbers, table in degree_blocks(H.indptr, H.indices, n + 1, PADDING):
        grid = _disjoint_sets(table, n)
        slots = np.pad(table, ((0, 0), (0, 1)), constant_values=n + 1)[:, grid]
        bits.append(slots.swapaxes(0, 1))
        checks.append(Block(slots.reshape(len(table), -1), padded=False))
        order.append(np.append(numbers, m)[grid.ravel()].astype(np.int32))
    degree = int(np.bincount(H.indices).max(initial=1))
    return jax.device_put(Layers(tuple(bits), tuple(checks), tuple(order), n, degree))


def _disjoint_sets(table: np.ndarray, n: int) -> np.ndarray:
    """The table's columns in rows of one length, padded with −1, such that no row meets a bit twice."""
    # Each check joins the first set that has none of its bits. Sets are the binary digits of integers.
    met, sets = [0] * n, collections.defaultdict(list)
    for number, column in enumerate(table.T.tolist()):
        bits = [bit for bit in column if bit < n]
        closed = functools.reduce(int.__or__, [met[bit] for bit in bits], 0)
        sets[digit := ~closed & closed + 1].append(number)
        for bit in bits:
            met[bit] |= digit
    # Cutting a set into layers changes no result, so each device takes the width that suits it.
    sizes = np.array([len(members) for members in sets.values()])
    widths = np.arange(1, min(max(CPU_SLOTS // len(table), 1) if on_cpu() else sizes.max(), sizes.max()) + 1)
    costs = (-(-sizes[:, None] // widths)).sum(0) * (widths + widths[-1] * LAYER_COST)
    width = widths[costs.argmin()]
    return np.concatenate([members + [-1] * (-len(members) % width) for members in sets.values()]).reshape(
        -1, width
    )


class Layered(Decoder):
    """The state is the totals and the messages of each block. Padding reads an extra total, which is certain.

    Attributes:
        layers: The code.
        narrow: Whether messages are 16-bit integers, or else floats.
        scale: The factor on min-sum's messages, or None for A-min*.
    """

    layers: Layers
    narrow: bool = eqx.field(static=True)
    scale: ArrayLike | None = None

    def init(self, lanes: int) -> tuple[Array, list[Array]]:
        zeros = functools.partial(jnp.zeros, dtype=jnp.int16 if self.narrow else jnp.float32)
        return zeros((self.layers.n + 1, lanes)), [
            zeros((len(bits), bits[0].size * lanes)) for bits in self.layers.bits
        ]

    def load(self, frames: Array) -> Array:
        if self.narrow:
            # The least evidence stays evidence: only an exact zero is an erasure.
            size = jnp.clip(jnp.abs(frames) * UNIT + 0.5, frames != 0, UNIT * NARROW_LLR)
            frames = jnp.copysign(size, frames).astype(jnp.int16)
        return barrier(jnp.pad(frames, ((0, 0), (0, 1)), constant_values=CERTAIN if self.narrow else jnp.inf))

    def read(self, answers: Array) -> Array:
        return answers[:, :-1].astype(jnp.float32) / (UNIT if self.narrow else 1)

    def step(self, given: Array, fresh: Array, state: tuple[Array, list[Array]]) -> Step:
        state = self.sweep(by_lane(fresh, given, state[0]), state[1], fresh)
        solved = is_codeword(self.layers.checks, state[0])
        return Step(state, state[0], solved, solved)

    def sweep(
        self, total: Array, messages: list[Array], fresh: Array, odd: list[Array] | None = None
    ) -> tuple[Array, list[Array]]:
        """One pass through the layers. `odd` is negative for the checks of each block that must sum to 1."""
        keep, sent = barrier((~fresh).astype(total.dtype)), []
        for block, bits in enumerate(self.layers.bits):
            flips = None if odd is None else odd[block].reshape(len(bits), -1, len(fresh))
            visit = functools.partial(self._visit, bits, keep, flips)
            total, new = jax.lax.fori_loop(
                np.uint32(0), np.uint32(len(bits)), visit, (total, messages[block])
            )
            sent.append(new)
        return total, sent

    def _visit(self, bits: Array, keep: Array, odd: Array | None, layer: Array, carry: Any) -> Any:
        total, messages = carry
        slots = total.at[barrier(bits[layer].ravel())]
        heard = slots.get(mode="clip", wrap_negative_indices=False).reshape(*bits.shape[1:], -1)
        q = barrier(heard - keep * messages[layer].reshape(heard.shape))
        signs, size = parity_of_signs(q) if odd is None else parity_of_signs(q) ^ odd[layer], self._sizes(q)
        r = barrier(jnp.where((barrier(signs) < 0) != jnp.signbit(q), -size, size))
        return (
            slots.set((q + r).reshape(-1, len(keep)), mode="drop", wrap_negative_indices=False),
            jax.lax.dynamic_update_index_in_dim(messages, r.ravel(), layer, 0),
        )

    def _sizes(self, q: Array) -> Array:
        """The magnitude of each slot's message."""
        # With a message on every edge, a total must stay below CERTAIN.
        most = min((CERTAIN - 2**12) // (self.layers.degree + 1), 2**11 - 1) if self.narrow else WIDE_MESSAGE
        sizes = jnp.minimum(jnp.abs(q), most)
        least, rest = sizes[0], None
        for slot in range(1, len(q)):
            least, greater = jnp.minimum(least, sizes[slot]), jnp.maximum(least, sizes[slot])
            rest = greater if rest is None else self._combine(rest, greater)
        least, rest = barrier((least, jnp.full_like(least, most) if rest is None else rest))
        if self.scale is None:
            return jnp.where(sizes == least, rest, barrier(self._combine(rest, least)))
        scaled = [
            (self.scale * part.astype(jnp.float32) + self.narrow / 2).astype(q.dtype)
            for part in (rest, least)
        ]
        second, first = barrier(scaled)
        return jnp.where(sizes == least, second, first)

    def _combine(self, a: Array, b: Array) -> Array:
        def f(x: Array) -> Array:
            return jnp.maximum(int(CORRECTION * UNIT) - (x >> 2) if self.narrow else CORRECTION - x / 4, 0)

        return (
            jnp.minimum(a, b) if self.scale is not None else jnp.minimum(a, b) - f(jnp.abs(a - b)) + f(a + b)
        )
