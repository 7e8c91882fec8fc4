"""A code's edges arranged for the decoder, in which every sum is a gather of whole rows."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from jaxmf.numerics.logs import SHORT_AXIS, fold
from jaxmf.numerics.machine import on_cpu
from jaxmf.sparse.ldpc.checks import parity_of_signs

# Each block is compiled apart, so nodes of similar degrees share one, at the price of padding.
MOST_BLOCKS = 4
# Joining the checks' blocks costs a pass over the messages, which is worth this fraction of padding.
CHECK_PADDING = 0.15


class Block(eqx.Module):
    """Nodes of similar degree: a column per node, listing its neighbors' rows."""

    neighbors: Int[Array, "degree nodes"]
    padded: bool = eqx.field(static=True)

    def gather(self, rows: Float[Array, "rows lanes"], fill: float) -> Float[Array, "degree nodes lanes"]:
        """The neighbors' rows, with `fill` for padding."""
        places = self.neighbors.ravel()
        found = rows.at[places].get(mode="clip", wrap_negative_indices=False)
        found = jnp.where(places[:, None] < len(rows), found, fill) if self.padded else found
        return found.reshape(*self.neighbors.shape, rows.shape[1])


class Wiring(eqx.Module):
    """Messages are rows in the order of the slots of `checks`; bits are rows in the order of `bits`.

    Attributes:
        checks: Each check's bits.
        bits: Each bit's messages.
        order: The code's position of each bit row, or None if that is its own number.
        places: The inverse of `order`.
    """

    checks: tuple[Block, ...]
    bits: tuple[Block, ...]
    order: Int[Array, " n"] | None
    places: Int[Array, " n"] | None


def broken_checks(checks: tuple[Block, ...], total: Array, odd: list[Array] | None = None) -> Array:
    """For each lane, whether the signs of the totals fail a check. `odd` is negative where one sums to 1."""
    broken = jnp.zeros(total.shape[1], bool)
    for place, block in enumerate(checks):
        signs = parity_of_signs([Block(slot, block.padded).gather(total, 1) for slot in block.neighbors])
        broken |= down_columns(jnp.bitwise_or, signs if odd is None else signs ^ odd[place]) < 0
    return broken


def is_codeword(checks: tuple[Block, ...], total: Array) -> Array:
    """For each lane, whether the totals decide every bit and satisfy every check."""
    return (down_columns(jnp.minimum, jnp.abs(total)) > 0) & ~broken_checks(checks, total)


def down_columns(operation: Any, rows: Array) -> Array:
    """Reduce the rows with a ufunc. On a CPU, XLA's own reduction would not use vectors."""
    while on_cpu() and len(rows) > SHORT_AXIS:
        whole = len(rows) // 8 * 8
        parts = fold(operation, rows[:whole].reshape(8, -1, rows.shape[1]), 0)
        rows = jnp.concatenate([jax.lax.optimization_barrier(parts), rows[whole:]])
    return fold(operation, rows, 0)


def wire(H: sparse.csr_array) -> Wiring:
    """The wiring of a parity-check matrix."""
    n = H.shape[1]
    check_tables = [table for _, table in degree_blocks(H.indptr, H.indices, n, CHECK_PADDING)]
    owners = np.concatenate([table.ravel() for table in check_tables])
    bounds = np.concatenate([[0], np.cumsum(np.bincount(H.indices, minlength=n))])
    bit_blocks = degree_blocks(bounds, np.argsort(owners, kind="stable"), len(owners), 0)
    order = np.concatenate([nodes for nodes, _ in bit_blocks]).astype(np.int32)
    places = np.concatenate([np.argsort(order), [n]]).astype(np.int32)
    checks = tuple(Block(jax.device_put(places[table]), bool((table == n).any())) for table in check_tables)
    bits = tuple(Block(jax.device_put(table), bool((table == len(owners)).any())) for _, table in bit_blocks)
    return Wiring(checks, bits, *((None, None) if len(bits) == 1 else jax.device_put((order, places[:n]))))


def degree_blocks(
    bounds: np.ndarray, items: np.ndarray, pad: int, spare: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Rows of a compressed sparse layout as a few padded tables, each with the rows that it holds."""
    degrees = np.diff(bounds)
    widths, counts = np.unique(np.maximum(degrees, 1), return_counts=True)
    allowance = spare * degrees.sum()
    while len(widths) > 1:
        waste = counts[:-1] * np.diff(widths)
        least = waste.argmin()
        if len(widths) <= MOST_BLOCKS and waste[least] > allowance:
            break
        allowance -= waste[least]
        counts[least + 1] += counts[least]
        widths, counts = np.delete(widths, least), np.delete(counts, least)
    blocks, kinds, items = [], np.searchsorted(widths, degrees), np.pad(items, (0, 1), constant_values=pad)
    for kind, width in enumerate(widths):
        rows, slots = np.flatnonzero(kinds == kind), np.arange(width)[:, None]
        table = items[np.where(slots < degrees[rows], bounds[rows] + slots, -1)]
        blocks.append((rows, table.astype(np.int32)))
    return blocks
