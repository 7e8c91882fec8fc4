"""Seeded, or spatially coupled, matrices (Krzakala, Mézard, Sausset, Sun and Zdeborová 2012)."""

import functools
import math
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Inexact, Int, PRNGKeyArray

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import matmul, take
from jaxmf.numerics.checks import require_choice
from jaxmf.numerics.fft import safe
from jaxmf.numerics.keys import fast_key
from jaxmf.numerics.machine import require_memory
from jaxmf.operators.base import Operator, on_parts
from jaxmf.operators.profile import Profile

# Indices into a few layers of transforms must fit in 32 bits.
MOST_ENTRIES = 2**28


class Seeded(Operator):
    """A matrix whose entries' variance is constant on blocks.

    Attributes:
        variances: The variance of an entry in each block.
        counts: The rows of each row block. Any rows after them are zero.
        row_block: The row block of each row.
        n: The number of columns. Each column block has ⌈n / L⌉ of them, except the last.
        depth: A bound on `counts`.
    """

    # The wave must cross every block, which takes up to a thousand steps on a default design.
    usual_steps = 3000

    variances: Float[Array, "rows blocks"]
    counts: Int[Array, " rows"]
    row_block: Int[Array, " m"]
    n: int = eqx.field(static=True)
    depth: int = eqx.field(static=True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_block.shape[-1], self.n

    @property
    def block_size(self) -> int:
        """The columns in a block."""
        return -(-self.n // self.variances.shape[-1])

    def by_block(self, x: Inexact[Array, " n"]) -> Inexact[Array, "blocks size"]:
        """`x` with a row for each column block, padded with zeros."""
        blocks = self.variances.shape[-1]
        return jnp.pad(x, (0, blocks * self.block_size - self.n)).reshape(blocks, -1)

    def mv_var(self, v: Float[Array, "*#n"]) -> Float[Array, " m"]:
        totals = _row_sums(self.by_block(jnp.broadcast_to(v, (self.n,))))
        return take(jnp.append(matmul(self.variances, totals), 0), self.row_block)

    def rmv_var(self, w: Float[Array, "*#m"]) -> Float[Array, " n"]:
        padded = jnp.pad(jnp.broadcast_to(w, self.shape[:1]), (0, self.depth))
        starts = jnp.cumsum(self.counts) - self.counts
        windows = jax.vmap(lambda start: jax.lax.dynamic_slice(padded, (start,), (self.depth,)))(starts)
        totals = _row_sums(jnp.where(jnp.arange(self.depth) < self.counts[:, None], windows, 0))
        return jnp.repeat(matmul(totals, self.variances), self.block_size)[: self.n]


def _row_sums(x: Array) -> Array:
    return matmul(x, jnp.ones(x.shape[1], x.dtype))


class SeededGaussian(Seeded):
    """Independent Gaussian entries. Each row block stores its columns from the first nonzero to the last."""

    strips: tuple[Float[Array, "rows columns"], ...]
    starts: tuple[int, ...] = eqx.field(static=True)

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " m"]:
        pairs = zip(self.strips, self.starts, strict=True)
        return jnp.concatenate([matmul(strip, x[start : start + strip.shape[1]]) for strip, start in pairs])

    def rmv(self, r: Inexact[Array, " m"]) -> Inexact[Array, " n"]:
        parts = jnp.split(r, np.cumsum([len(strip) for strip in self.strips])[:-1])
        x = jnp.zeros(self.n, jnp.result_type(r, self.variances))
        for part, strip, start in zip(parts, self.strips, self.starts, strict=True):
            x = x.at[start : start + strip.shape[1]].add(matmul(part, strip))
        return x


class SeededFast(Seeded):
    """Each column block is Fourier transformed after random signs; a pair of rows holds the real and the
    imaginary part of a sum of modes, one from each neighboring block.

    A block's modes are shuffled and shared out among the row blocks. When they run out, a further layer of
    signs gives new ones: a mode read twice would make rows alike, and AMP would leave its state evolution.

    Attributes:
        picks: The mode that each term of each pair reads.
        weights: Its factor.
        readers: For each mode, the pair that reads it, which spares Fᵀ a scatter.
        reader_weights: Its factor, with the inverse transform's scale; zero if none reads it.
    """

    signs: Int[Array, "layers blocks size"]
    picks: Int[Array, "neighbors pairs"]
    weights: Float[Array, "neighbors pairs"]
    readers: Int[Array, "layers blocks modes"]
    reader_weights: Float[Array, "layers blocks modes"]

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " m"]:
        if jnp.iscomplexobj(x):
            return on_parts(self.mv, x)
        modes = safe(jnp.fft.rfft)(self.signs * self.by_block(x)).ravel()
        terms = (
            weights * take(modes, picks) for picks, weights in zip(self.picks, self.weights, strict=True)
        )
        pairs = _stored(functools.reduce(jnp.add, terms))
        return _stored(
            self._without_padding(jnp.stack([pairs.real, pairs.imag], -1).ravel()[: self.shape[0]])
        )

    def rmv(self, r: Inexact[Array, " m"]) -> Inexact[Array, " n"]:
        if jnp.iscomplexobj(r):
            return on_parts(self.rmv, r)
        pairs = jnp.pad(self._without_padding(_stored(r)), (0, len(r) % 2)).reshape(-1, 2)
        modes = self.reader_weights * take(_stored(jax.lax.complex(pairs[:, 0], pairs[:, 1])), self.readers)
        layers = safe(lambda modes: jnp.fft.irfft(modes, self.block_size))(modes)
        return functools.reduce(jnp.add, map(jnp.multiply, self.signs, layers)).ravel()[: self.n]

    def _without_padding(self, r: Float[Array, " m"]) -> Float[Array, " m"]:
        """An odd number of rows leaves half a pair in the padding."""
        return jnp.where(jnp.arange(len(r)) < self.counts.sum(), r, 0)


# XLA would otherwise repeat a gather, or what feeds it, inside each of its consumers.
_stored = jax.lax.optimization_barrier


def _complex_modes(size: int) -> int:
    """How many modes of a real FFT have an imaginary part."""
    return (size - 1) // 2


def seeded(
    key: PRNGKeyArray,
    profile: Profile,
    n: int,
    *,
    blocks: Literal["fast", "gaussian"] = "fast",
    dtype: DTypeLike = float,
    pad_to: int | None = None,
) -> Seeded:
    """Draw a matrix with `n` columns and the blocks of `profile`.

    Args:
        key: The randomness. It may be traced; the profile may not.
        profile: The rates and variances of the blocks.
        n: The number of columns.
        blocks: `"fast"` transforms take O(N log N) time and O(N) memory; `"gaussian"` entries are stored.
        dtype: The precision.
        pad_to: For fast blocks, add zero rows up to this count, so that many rates share one compilation.

    Returns:
        The operator.
    """
    require_choice("blocks", blocks, ("fast", "gaussian"))
    if not isinstance(profile, Profile):
        raise InputError(f"profile must be a Profile, got a {type(profile).__name__}")
    if not (least := profile.blocks * max(profile.blocks, 4)) <= n <= MOST_ENTRIES or n != int(n):
        raise InputError(f"n must be a whole number from {least} to {MOST_ENTRIES}, got {n}")
    if dtype is not float and jax.dtypes.canonicalize_dtype(dtype) != np.dtype(dtype):
        raise InputError("float64 needs JAX's x64 mode; in float32 a design for float64 would stall")
    n, dtype = int(n), np.dtype(jax.dtypes.canonicalize_dtype(dtype))
    if blocks == "fast":
        return draw_fast(key, *fast_layout(profile, n, dtype, pad_to))
    if pad_to is not None:
        raise InputError("pad_to needs fast blocks")
    return _gaussian(
        key, _row_counts(profile, n), (np.asarray(profile.variances, float) / n).astype(dtype), n
    )


def _row_counts(profile: Profile, n: int) -> np.ndarray:
    counts = profile.row_counts(n)
    if counts.min() == 0:
        raise InputError(f"n = {n} is too small for this profile: row block {counts.argmin()} has no rows")
    return counts


def fast_layout(profile: Profile, n: int, dtype: np.dtype, pad_to: int | None) -> tuple[Any, tuple[int, ...]]:
    """The arrays and the sizes that `draw_fast` takes. Larger sizes serve too, so layouts can be batched."""
    counts, variances = _row_counts(profile, n), np.asarray(profile.variances, float) / n
    if pad_to is not None and pad_to < counts.sum():
        raise InputError(f"pad_to needs at least the {counts.sum()} rows of the profile")
    m, size = int(pad_to or counts.sum()), -(-n // profile.blocks)
    neighbors = np.argsort(variances == 0, axis=1, stable=True)[:, : (variances > 0).sum(1).max()]
    require_memory(f"a seeded matrix with n = {n}", (neighbors.shape[1] * m + n) * 4 * dtype.itemsize)
    taken = (variances > 0) * ((counts[:, None] + 1) // 2)
    offsets = np.cumsum(taken, 0) - taken
    layers = -(-int(taken.sum(0).max()) // _complex_modes(size))
    if max(2 * layers * n, neighbors.shape[1] * m) >= 2**31:
        raise InputError(f"n = {n} is too large for a profile with {neighbors.shape[1]} blocks in a row")
    arrays = *(x.astype(np.int32) for x in (counts, neighbors, offsets)), variances.astype(dtype)
    return arrays, (m, n, size * -(-int(counts.max()) // size), layers)


def _gaussian(key: PRNGKeyArray, counts: np.ndarray, variances: np.ndarray, n: int) -> SeededGaussian:
    scales = np.repeat(np.sqrt(variances), -(-n // variances.shape[1]), axis=1)[:, :n]
    starts, stops = (scales > 0).argmax(1), n - (scales > 0)[:, ::-1].argmax(1)
    require_memory(f"Gaussian blocks with n = {n}", 2.0 * np.sum(counts * (stops - starts)) * scales.itemsize)
    strips = tuple(
        _strip(key, q, scales[q, starts[q] : stops[q]], int(count)) for q, count in enumerate(counts)
    )
    row_block = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    layout = jnp.asarray(variances), jnp.asarray(counts.astype(np.int32)), jnp.asarray(row_block)
    return SeededGaussian(*layout, n, int(counts.max()), strips, tuple(starts.tolist()))


@functools.partial(jax.jit, static_argnums=3)
def _strip(key: PRNGKeyArray, index: Array, scales: Array, rows: int) -> Array:
    return scales * jax.random.normal(
        jax.random.fold_in(fast_key(key), index), (rows, len(scales)), scales.dtype
    )


@functools.partial(jax.jit, static_argnums=2)
def draw_fast(key: PRNGKeyArray, arrays: tuple[Array, ...], sizes: tuple[int, ...]) -> SeededFast:
    """The matrix of fast blocks with a layout from `fast_layout`."""
    (counts, neighbors, offsets, variances), (m, n, depth, layers) = arrays, sizes
    blocks = variances.shape[1]
    size = -(-n // blocks)
    sign_key, order_key, turn_key = jax.random.split(fast_key(key), 3)
    ends, pairs = jnp.cumsum(counts), jnp.arange(-(-m // 2), dtype=jnp.int32)
    row_block = jnp.searchsorted(ends, jnp.arange(m, dtype=jnp.int32), side="right").astype(jnp.int32)
    q, lengths = jnp.minimum(row_block[::2], len(counts) - 1), (counts + 1) // 2
    p = neighbors.T[:, q]
    # A random turn within each window keeps a pair from reading the same mode of all its neighbors.
    turns = jax.random.randint(turn_key, neighbors.T.shape, 0, lengths, jnp.int32)
    layer, place = jnp.divmod(offsets[q, p] + (pairs + turns[:, q]) % lengths[q], _complex_modes(size))
    order = jax.random.permutation(order_key, 1 + jnp.arange(_complex_modes(size), dtype=jnp.int32))
    shape = layers, blocks, size // 2 + 1
    used = (variances[q, p] > 0) & (2 * pairs < ends[-1])
    picks = jnp.where(used, (layer * blocks + p) * shape[2] + order[place], 0)
    weights = jnp.where(used, jnp.sqrt(2 * variances)[q, p], 0)

    def by_mode(values: Array) -> Array:
        return jnp.zeros(math.prod(shape), values.dtype).at[picks].set(values).reshape(shape)

    signs = jax.random.rademacher(sign_key, (layers, blocks, size), jnp.int8)
    reading = by_mode(jnp.where(used, pairs, 0)), by_mode(weights * (size / 2))
    return SeededFast(variances, counts, row_block, n, depth, signs, picks, weights, *reading)
