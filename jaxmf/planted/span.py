"""The directions that a lazy matrix has been asked about, on one of its sides.

The vectors X are stored as they came, and the orthonormal basis is V = T X with T lower triangular. So taking
in a vector reads X once. Gram–Schmidt rewrites the vector only where T would otherwise grow large.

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

from jaxmf.numerics.arrays import inner, matmul, select

Total = TypeVar("Total")

MOST_PASSES = 4
# A part of a vector below this many ulps is rounding error, and opens no direction.
NOISE_ULPS = 16


class Rows(NamedTuple):
    """Rows of X, of T, and of the table Z in which the matrix keeps its own record of each direction."""

    vectors: Inexact[Array, "block n"]
    triangle: Inexact[Array, "block room"]
    table: Inexact[Array, "block room"]


class Top(NamedTuple):
    """What a product changes: the block that is being filled, and the coordinates of that block's draws."""

    rows: Rows
    ahead: Inexact[Array, "room block"]

    @classmethod
    def empty(cls, block: int, room: int, n: int, dtype: Any) -> "Top":
        """No direction yet."""
        rows = Rows(*(jnp.zeros((block, width), dtype) for width in (n, room, room)))
        return cls(rows, jnp.zeros((room, block), dtype))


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

    def row(self, slot: Array) -> Array:
        """The row of V that a slot of the top block holds."""
        return self.full * len(self.top.rows.vectors) + slot

    def _fold(self, add: Callable[..., Total], total: Total, upward: bool = True, top: bool = True) -> Total:
        """Fold `add(first row, rows, draws, total)` over the levels in use and the top block."""

        def level(k: int, total: Total) -> Total:
            first = (self.full >> (k + 1) << (k + 1)) * len(self.top.rows.vectors)
            used = functools.partial(add, first, self.levels[k], self.draws[k])
            return jax.lax.cond(self.full >> k & 1 == 1, used, lambda total: total, total)

        parts = [functools.partial(level, k) for k in reversed(range(len(self.levels)))]
        parts += [functools.partial(add, self.row(0), self.top.rows, self.draws[-1])] * top
        for part in parts if upward else reversed(parts):
            total = part(total)
        return total

    def _zeros(self) -> Array:
        return jnp.zeros_like(self.top.ahead[:, 0])

    def resumed(self, fresh: Array, with_draws: bool) -> "Span":
        """If the top block is `fresh`, empty it, and express its draws in the filled levels."""

        def add(first: Array, rows: Rows, _: Array, total: tuple[Array, Array]) -> tuple[Array, Array]:
            dots = _put(total[0], first, _dots(rows.vectors, self.draws[-1].T))
            return dots, _put(total[1], first, _dots(rows.triangle, dots))

        zeros = jnp.zeros_like(self.top.ahead)
        ahead = self._fold(add, (zeros, zeros), top=False)[1] if with_draws else zeros
        return self._replace(
            top=select(fresh, Top(jax.tree.map(jnp.zeros_like, self.top.rows), ahead), self.top)
        )

    def _project(self, vector: Array, with_draws: bool) -> tuple[Array, Array, Array]:
        """The coordinates c = V̄ vector; c T, which combines X into the projection; and D̄ vector."""

        def add(first: Array, rows: Rows, draws: Array, total: tuple[Array, ...]) -> tuple[Array, ...]:
            dots, coordinates, weights, drawn = total
            dots = _put(dots, first, _dots(rows.vectors, vector))
            own = _dots(rows.triangle, dots)
            drawn = _put(drawn, first, _dots(draws, vector)) if with_draws else drawn
            return dots, _put(coordinates, first, own), weights + matmul(own, rows.triangle), drawn

        return self._fold(add, (self._zeros(),) * 4)[1:]

    def absorb(self, slot: Array, vector: Array, with_draws: bool = True) -> tuple["Span", Array, Array]:
        """The span with `vector` taken in at a slot of the top block; its coordinates; and D̄ vector."""
        eps, size = jnp.finfo(vector.dtype).eps, inner(vector, vector)

        def subtract(rest: Array, weights: Array) -> tuple[Array, Array]:
            rest = self._fold(
                lambda first, rows, _, rest: rest - _sum(weights, first, rows.vectors), rest, False
            )
            return rest, inner(rest, rest)

        def project(now: _Pass) -> _Pass:
            rest, square = jax.lax.cond(
                now.count == 0, lambda *_: (now.rest, size), subtract, now.rest, now.weights
            )
            last, weights, drawn = self._project(rest, with_draws)
            new = square - inner(last, last)
            # V strays from orthogonality by ε |new row of T|².
            clear = new * eps**-0.26 > square + inner(weights, weights)
            real = square > (NOISE_ULPS * eps) ** 2 * size
            first = jnp.where(now.count == 0, drawn, now.first_drawn)
            length = jnp.sqrt(jnp.where(clear & real, new, 0))
            again = real & ~clear & (now.count + 1 < MOST_PASSES)
            return _Pass(
                now.count + 1,
                again,
                rest,
                square,
                length,
                now.coordinates + last,
                last,
                weights,
                first,
                drawn,
            )

        begin = _Pass(jnp.int32(0), jnp.bool_(True), vector, size, size, *(self._zeros(),) * 5)
        end = jax.lax.while_loop(lambda now: now.again, project, begin)
        over_norm, over_length = (
            jnp.where(end.length > 0, 1 / x, 0) for x in (jnp.sqrt(end.square), end.length)
        )
        row, (rows, ahead) = self.row(slot), self.top
        here = jnp.arange(len(ahead)) == row
        triangle = jnp.where(here, jnp.sqrt(end.square), -end.weights) * over_length
        rows = rows._replace(
            vectors=_put(rows.vectors, slot, (end.rest * over_norm)[None]),
            triangle=_put(rows.triangle, slot, triangle[None]),
        )
        if with_draws:
            seen = jnp.conj(_part(end.drawn, self.row(0), ahead.shape[1])) - matmul(jnp.conj(end.last), ahead)
            ahead = _put(ahead, row, (seen * over_length)[None])
        coordinates = jnp.where(here, end.length, end.coordinates)
        return self._replace(top=Top(rows, ahead)), coordinates, end.first_drawn

    def combine(self, coordinates: Array, of_draws: Array | None = None) -> Array:
        """coordinates V + of_draws D."""

        def add(first: Array, rows: Rows, draws: Array, total: tuple[Array, Array]) -> tuple[Array, Array]:
            weights = total[0] + _sum(coordinates, first, rows.triangle)
            vector = total[1] + _sum(weights, first, rows.vectors)
            return weights, vector if of_draws is None else vector + _sum(of_draws, first, draws)

        return self._fold(add, (self._zeros(), jnp.zeros_like(self.top.rows.vectors[0])), upward=False)[1]

    def draw(self, slot: Array) -> Array:
        """The row of D at a slot of the top block."""
        return _part(self.draws[-1], slot, 1)[0]

    def ahead(self, slot: Array) -> Array:
        """Its coordinates."""
        return jax.lax.dynamic_index_in_dim(self.top.ahead, slot, 1, False, allow_negative_indices=False)

    def noted(self, slot: Array, entries: Array) -> "Span":
        """The span with this row of Z."""
        rows = self.top.rows._replace(table=_put(self.top.rows.table, slot, entries[None]))
        return self._replace(top=self.top._replace(rows=rows))

    def table_sum(self, c: Array) -> Array:
        """c Z."""
        return self._fold(lambda first, rows, _, total: total + _sum(c, first, rows.table), self._zeros())

    def table_dots(self, c: Array) -> Array:
        """Z̄ c."""
        return self._fold(
            lambda first, rows, _, total: _put(total, first, _dots(rows.table, c)), self._zeros()
        )


class _Pass(NamedTuple):
    """Gram–Schmidt in progress: what is left of a vector, and what the last pass found in it."""

    count: Array
    again: Array
    rest: Array
    square: Array
    length: Array
    coordinates: Array
    last: Array
    weights: Array
    first_drawn: Array
    drawn: Array


def stacked(levels: tuple[Any, ...], block: Any, full: int, axis: int) -> tuple[Any, ...]:
    """The levels of `full` blocks with one more, carried as in binary addition. Rows run along `axis`."""
    k = (~full & (full + 1)).bit_length() - 1
    return (*levels[:k], _joined([*reversed(levels[:k]), block], axis) if k else block, *levels[k + 1 :])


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
