"""The directions that a lazy matrix has been asked about, on one of its sides.

XLA copies a slice before it multiplies by it. So rows are kept whole, in levels of 1, 2, 4, … blocks, and the
bits of the number of filled blocks say which levels are in use. The cost of a product follows the number of
rows, while the shapes, and with them the compiled code, stay the same.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Inexact, Int

from jaxmf.numerics.arrays import aligned_empty, inner, matmul, select

Total = TypeVar("Total")

MOST_PASSES = 3
# A part of a vector below this many ulps is rounding error, and opens no direction.
NOISE_ULPS = 16


class Rows(NamedTuple):
    """Rows of the basis V, and of the tables in which the matrix keeps its record of each direction."""

    basis: Inexact[Array, "block n"]
    tables: tuple[Inexact[Array, "block room"], ...]


class Top(NamedTuple):
    """What a product changes.

    Attributes:
        rows: The block that is being filled.
        ahead: The coordinates of that block's draws.
        probes: Two sums of the directions with random signs, which test orthogonality to all of them at once.
        used: The number of rows of V so far. Some may be zero.
    """

    rows: Rows
    ahead: Inexact[Array, "room block"]
    probes: Inexact[Array, "2 n"]
    used: Int[Array, ""]

    @classmethod
    def empty(cls, block: int, room: int, n: int, tables: int, dtype: Any) -> "Top":
        """No direction yet."""
        rows = Rows(jnp.zeros((block, n), dtype), (jnp.zeros((block, room), dtype),) * tables)
        return cls(rows, jnp.zeros((room, block), dtype), jnp.zeros((2, n), dtype), jnp.int32(0))


class Absorbed(NamedTuple):
    """A vector that a span has taken in.

    Attributes:
        coordinates: Its coordinates in V.
        length: The last of them, along the new direction; zero if it opened none.
        known: The earlier ones times the first table.
        seen: The overlaps ⟨dᵢ, v⟩ of the draws with the new direction.
    """

    coordinates: Inexact[Array, " room"]
    length: Array
    known: Inexact[Array, " room"]
    seen: Inexact[Array, " room"]


class Span(NamedTuple):
    """An orthonormal basis V, beside Gaussian draws D of the same length.

    Attributes:
        top: The block of rows that is being filled.
        levels: The filled rows; level k holds 2ᵏ blocks.
        draws: The same levels of D, and then the block that goes with `top`.
        full: The number of filled blocks.
    """

    top: Top
    levels: tuple[Rows, ...]
    draws: tuple[Array, ...]
    full: Int[Array, ""]

    def row(self, slot: Array | int) -> Array:
        """The row of V that a slot of the top block holds."""
        return self.full * len(self.top.rows.basis) + slot

    def _fold(self, add: Callable[..., Total], total: Total, upward: bool = True, top: bool = True) -> Total:
        """Fold `add(first row, rows, draws, total)` over the levels in use and the top block."""

        def level(k: int, total: Total) -> Total:
            first = (self.full >> (k + 1) << (k + 1)) * len(self.top.rows.basis)
            used = functools.partial(add, first, self.levels[k], self.draws[k])
            return jax.lax.cond(self.full >> k & 1 == 1, used, lambda total: total, total)

        parts = [functools.partial(level, k) for k in reversed(range(len(self.levels)))]
        parts += [functools.partial(add, self.row(0), self.top.rows, self.draws[-1])] * top
        for part in parts if upward else reversed(parts):
            total = part(total)
        return total

    def _zeros(self) -> Array:
        return jnp.zeros_like(self.top.ahead[:, 0])

    def resumed(self, fresh: Array) -> "Span":
        """If the top block is `fresh`, empty it, and express its draws in the filled levels."""

        def add(first: Array, rows: Rows, _: Array, ahead: Array) -> Array:
            return _put(ahead, first, _dots(rows.basis, self.draws[-1].T))

        rows, ahead = jax.tree.map(jnp.zeros_like, self.top[:2])
        emptied = rows, self._fold(add, ahead, top=False) if rows.tables else ahead
        return self._replace(top=Top(*select(fresh, emptied, self.top[:2]), *self.top[2:]))

    def absorb(self, slot: Array, vector: Array) -> tuple["Span", Absorbed]:
        """Take in a vector at a slot of the top block.

        F stays exactly linear whatever the basis, and Fᴴ is off by the basis's lack of orthogonality. So
        Gram–Schmidt is repeated only while that may be above √ε / 4, which is seldom.
        """
        eps, size = jnp.finfo(vector.dtype).eps, jnp.sqrt(inner(vector, vector))
        slack, (rows, ahead, probes, _), row = eps**0.5 / 4, self.top, self.row(slot)

        def remove(first: Array, rows: Rows, _: Array, total: tuple[Array, ...]) -> tuple[Array, ...]:
            rest, coordinates, known = total
            along = _dots(rows.basis, rest)
            coordinates = _put(coordinates, first, _part(coordinates, first, len(along)) + along)
            return (
                rest - matmul(along, rows.basis),
                coordinates,
                known + sum(matmul(along, table) for table in rows.tables[:1]),
            )

        def project(state: tuple[Any, ...]) -> tuple[Any, ...]:
            total, before, _, passes = state
            rest, *_ = total = self._fold(remove, total)
            length = jnp.sqrt(inner(rest, rest))
            doubtful = (jnp.abs(_dots(probes, rest)).sum() / 2 > slack * length) | (length < slack * before)
            return total, length, doubtful, passes + 1

        def due(state: tuple[Any, ...]) -> Array:
            return state[2] & (state[3] < MOST_PASSES)

        first = (vector, self._zeros(), self._zeros()), size, True, 0
        (rest, coordinates, known), length, doubtful, _ = jax.lax.while_loop(due, project, first)
        length = jnp.where(doubtful | (length <= NOISE_ULPS * eps * size), 0, length)
        direction, seen = rest * jnp.where(length > 0, 1 / length, 0), self._zeros()
        if rows.tables:
            seen = self._fold(
                lambda first, _, draws, seen: _put(seen, first, _dots(draws, direction)), seen, False
            )
            ahead = _put(ahead, row, jnp.conj(_part(seen, self.row(0), ahead.shape[1]))[None])
        rows = rows._replace(basis=_put(rows.basis, slot, direction[None]))
        signs = jnp.sign(jnp.stack([self.draws[-1][slot, k].real for k in (0, -1)]))
        top = Top(rows, ahead, probes + signs[:, None] * direction, row + 1)
        return self._replace(top=top), Absorbed(
            jnp.where(self.rows == row, length, coordinates), length, known, seen
        )

    def combine(self, coordinates: Array, of_draws: Array | None = None) -> Array:
        """coordinates V + of_draws D."""

        def add(first: Array, rows: Rows, draws: Array, vector: Array) -> Array:
            vector = vector if of_draws is None else vector + _sum(of_draws, first, draws)
            return vector + _sum(coordinates, first, rows.basis)

        return self._fold(add, jnp.zeros_like(self.top.probes[0]))

    @property
    def rows(self) -> Array:
        """0, 1, 2, … for each row that there is room for."""
        return jnp.arange(len(self.top.ahead), dtype=jnp.int32)

    def draw(self, slot: Array) -> Array:
        """The row of D at a slot of the top block."""
        return _part(self.draws[-1], slot, 1)[0]

    def ahead(self, slot: Array) -> Array:
        """Its coordinates."""
        return jax.lax.dynamic_index_in_dim(self.top.ahead, slot, 1, False, allow_negative_indices=False)

    def noted(self, slot: Array, *entries: Array) -> "Span":
        """The span with these rows in its tables."""
        tables = (
            _put(table, slot, row[None]) for table, row in zip(self.top.rows.tables, entries, strict=True)
        )
        return self._replace(top=self.top._replace(rows=Rows(self.top.rows.basis, tuple(tables))))

    def table_sum(self, weights: Array) -> Array:
        """The weights times the last table."""
        return self._fold(
            lambda first, rows, _, total: total + _sum(weights, first, rows.tables[-1]), self._zeros()
        )


def stacked(
    levels: tuple[Any, ...], block: Any, full: int, blanks: tuple[Any, ...], axis: int
) -> tuple[Any, ...]:
    """The levels of `full` blocks with one more, carried as in binary addition. Rows run along `axis`."""
    k = (~full & (full + 1)).bit_length() - 1
    return (*blanks[:k], _joined([*reversed(levels[:k]), block], axis) if k else block, *levels[k + 1 :])


def blank(shape: tuple[int, ...], dtype: Any) -> Array:
    """A level that is never read. On a CPU it takes no memory, since its pages are never touched."""
    return (
        jax.device_put(aligned_empty(shape, dtype))
        if jax.default_backend() == "cpu"
        else jnp.zeros(shape, dtype)
    )


@functools.partial(jax.jit, static_argnums=1)
def _joined(parts: list[Any], axis: int) -> Any:
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays, axis), *parts)


def _dots(rows: Array, vector: Array) -> Array:
    return jnp.conj(matmul(rows, jnp.conj(vector)))


def _sum(weights: Array, first: Array, rows: Array) -> Array:
    return matmul(_part(weights, first, len(rows)), rows)


def _part(array: Array, first: Array, count: int) -> Array:
    return jax.lax.dynamic_slice_in_dim(array, first, count, allow_negative_indices=False)


def _put(array: Array, first: Array, rows: Array) -> Array:
    return jax.lax.dynamic_update_slice_in_dim(array, rows, first, 0, allow_negative_indices=False)
