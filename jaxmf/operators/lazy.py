"""A dense Gaussian matrix that is never drawn: only what a solver asks about it is.

The idea is Y. M. Lu's ("Householder Dice", IEEE Trans. Inf. Theory 67(12), 2021). Here it is taken one step
further. Gaussian noise is isotropic, so the measurements may be rotated at will; rotate them so that each
product F v opens just one new row. After t products, the rows not yet opened vanish on the span V of the
vectors seen, and are plain Gaussian on the rest. For a new unit vector v ⟂ V they give a vector of length
χ(rows left) / √N, which is turned onto the next row. That row is χ v / √N + (1 − VᵀV) h with a fresh
h ~ N(0, 1/N). So the opened rows are

    F = H + C V,

with H the fresh draws and C a small triangular matrix. The law is exactly that of a rotated dense matrix at
finite M and N, in O(N t) memory, and measurement vectors have t entries instead of M.

H and V are kept in blocks of rows, and a product loops over just the blocks in use. So its cost follows t,
while the shapes, and with them the compiled code, stay the same.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxmf.numerics.arrays import average, inner, matmul
from jaxmf.operators.base import Operator

BLOCK = 24
MOST_PASSES = 3


class Block(NamedTuple):
    """`BLOCK` rows of H and of V. Row k of V is the direction that opened row k of F, or zero."""

    draws: Float[Array, "block n"]
    basis: Float[Array, "block n"]


class Front(NamedTuple):
    """What opening a row changes.

    Attributes:
        opened: How many rows are open. Row 0 is from the start, and stands for the direction of the noise.
        basis: The block of V that is being filled.
        images: Row k is F applied to direction k: V Hᵀ below the diagonal, and a χ on it.
        corrections: Cᵀ, which is `images` − V Hᵀ.
        probe: The sum of the directions with random signs, which tests orthogonality to all of them at once.
        point: The vector seen last.
        image: F @ point.
    """

    opened: Int[Array, ""]
    basis: Float[Array, "block n"]
    images: Float[Array, "rows rows"]
    corrections: Float[Array, "rows rows"]
    probe: Float[Array, " n"]
    point: Float[Array, " n"]
    image: Float[Array, " rows"]

    @classmethod
    def empty(cls, rows: int, n: int, dtype: Any) -> "Front":
        """Nothing seen yet, with room for `rows` rows."""
        shapes = (BLOCK, n), (rows, rows), (rows, rows), (n,), (n,), (rows,)
        return cls(jnp.int32(1), *(jnp.zeros(shape, dtype) for shape in shapes))

    def widened(self, extra: int) -> "Front":
        """The same with room for `extra` more rows."""
        images, corrections, image = (
            jnp.pad(a, (0, extra)) for a in (self.images, self.corrections, self.image)
        )
        return self._replace(images=images, corrections=corrections, image=image)


class LazyGaussian(Operator):
    """The rows opened so far of an M × N matrix of N(0, 1/N) entries.

    The matrix depends on the vectors that it has seen, so it serves one simulation with Gaussian noise, and
    no gradient.

    Attributes:
        m: The number of rows M of the whole matrix.
        lengths: χ(M − k) / √N for each row k, and zero from k = M on.
        blocks: The first `full` of these are the filled blocks; the rest are never read.
        full: How many blocks are filled.
        draws: The block of H that goes with `front.basis`.
        front: The part that changes.
    """

    m: Array
    lengths: Float[Array, " rows"]
    blocks: tuple[Block, ...]
    full: Int[Array, ""]
    draws: Float[Array, "block n"]
    front: Front

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.front.image), len(self.front.point)

    def _fold(self, add: Callable[[Array, Callable[..., Any], Any], Any], total: Any) -> Any:
        """Fold `add(first row, apply, total)` over the blocks in use; `apply(f)` is f(block)."""
        total = self._fold_filled(add, total)
        return add(self.full * BLOCK, lambda f: f(Block(self.draws, self.front.basis)), total)

    def _fold_filled(self, add: Callable[[Array, Callable[..., Any], Any], Any], total: Any) -> Any:
        # A switch reads its block in place, where slicing one large array would copy it.
        def one(k: Array, total: Any) -> Any:
            def apply(f: Callable[[Block], Any]) -> Any:
                return jax.lax.switch(k, [functools.partial(f, block) for block in self.blocks])

            return add(k * BLOCK, apply, total)

        return jax.lax.fori_loop(0, self.full, one, total) if self.blocks else total

    def _over_rows(self, add: Callable[[Array, Array], Array]) -> Array:
        """Fold `add(first row, vector)` over the blocks in use, for products with the small matrices."""
        zeros = jnp.zeros_like(self.front.image)
        return jax.lax.fori_loop(0, self.full + 1, lambda k, total: add(k * BLOCK, total), zeros)

    def begin_block(self) -> "LazyGaussian":
        """Take in new `draws`: the filled directions must cancel on them."""

        def add(first: Array, apply: Callable[..., Any], corrections: Array) -> Array:
            overlaps = apply(lambda block: matmul(block.basis, self.draws.T))
            return jax.lax.dynamic_update_slice(corrections, -overlaps, (first, self.full * BLOCK))

        corrections = self._fold_filled(add, self.front.corrections)
        return dataclasses.replace(self, front=self.front._replace(corrections=corrections))

    def reveal(self, x: Float[Array, " n"]) -> "LazyGaussian":
        """Open one more row, which settles F x. The current block must have room."""
        front = self.front
        along, direction, length = self._split(x - front.point)

        def add(first: Array, apply: Callable[..., Any], overlaps: Array) -> Array:
            return _put(overlaps, first, apply(lambda block: matmul(block.draws, direction)))

        overlaps = self._fold(add, jnp.zeros_like(front.image))
        row = jnp.arange(len(overlaps))
        image = jnp.where(row < jnp.minimum(front.opened, self.m), overlaps, 0)
        image = jnp.where(row == front.opened, self.lengths, image)
        place = front.opened % BLOCK
        images = _put(front.images, front.opened, image[None])
        along = jnp.where(row == front.opened, length, along)
        moved = self._over_rows(
            lambda first, total: total + matmul(_rows(along, first), _rows(images, first))
        )
        front = Front(
            opened=front.opened + 1,
            basis=_put(front.basis, place, direction[None]),
            images=images,
            corrections=_put(front.corrections, front.opened, (image - overlaps)[None]),
            probe=front.probe + jnp.sign(self.draws[place, 0]) * direction,
            point=x,
            image=front.image + moved,
        )
        return dataclasses.replace(self, front=front)

    def _split(self, vector: Array) -> tuple[Array, Array, Array]:
        """The coordinates of `vector` in V; then the direction and length of the rest.

        F stays exactly linear whatever the basis, and Fᵀ is off by the basis's lack of orthogonality. So
        Gram–Schmidt is repeated only while the probe finds that above √ε / 4, which is seldom.
        """
        slack = jnp.finfo(vector.dtype).eps ** 0.5 / 4

        def remove(
            first: Array, apply: Callable[..., Any], state: tuple[Array, Array]
        ) -> tuple[Array, Array]:
            along, rest = state

            def projection(block: Block) -> tuple[Array, Array]:
                found = matmul(block.basis, rest)
                return found, matmul(found, block.basis)

            found, within = apply(projection)
            return _put(along, first, _rows(along, first) + found), rest - within

        def project(state: tuple[Array, ...]) -> tuple[Array, ...]:
            along, rest = self._fold(remove, state[:2])
            length = jnp.sqrt(inner(rest, rest))
            return along, rest, length, jnp.abs(inner(self.front.probe, rest)) > slack * length, state[4] + 1

        first: Any = jnp.zeros_like(self.front.image), vector, jnp.zeros((), vector.dtype), True, 0
        along, rest, length, inside, _ = jax.lax.while_loop(
            lambda s: s[3] & (s[4] < MOST_PASSES), project, first
        )
        new = ~inside & (length > 0)
        return along, rest * jnp.where(new, 1 / length, 0), jnp.where(new, length, 0)

    def mv(self, x: Float[Array, " n"]) -> Float[Array, " rows"]:
        """F x, where x is the vector passed to `reveal` last."""
        return self.front.image

    def rmv(self, r: Float[Array, " rows"]) -> Float[Array, " n"]:
        """Fᵀ r, where r vanishes outside the open rows."""
        corrections = self.front.corrections
        mix = self._over_rows(lambda first, mix: _put(mix, first, matmul(_rows(corrections, first), r)))

        def add(first: Array, apply: Callable[..., Any], total: Array) -> Array:
            own, weights = _rows(r, first), _rows(mix, first)
            drawn, corrected = apply(lambda block: (matmul(own, block.draws), matmul(weights, block.basis)))
            return total + drawn + corrected

        return self._fold(add, jnp.zeros_like(self.front.point))

    def mv_var(self, v: Float[Array, "*#n"]) -> Float[Array, ""]:
        return average(v)

    def rmv_var(self, w: Float[Array, ""]) -> Float[Array, ""]:
        return w * self.m / self.shape[1]


def _rows(array: Array, first: Array) -> Array:
    return jax.lax.dynamic_slice_in_dim(array, first, BLOCK, allow_negative_indices=False)


def _put(array: Array, first: Array, rows: Array) -> Array:
    return jax.lax.dynamic_update_slice_in_dim(array, rows, first, 0, allow_negative_indices=False)
