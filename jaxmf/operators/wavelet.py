"""Orthonormal wavelets (Daubechies 1988) with periodic edges, by Mallat's pyramid (1989).

A level splits each axis into low and high coefficients, cᵢ = Σₖ hₖ x₂ᵢ₊ₖ and dᵢ = Σₖ (−1)ᵏ h_{K−k} x₂ᵢ₊ₖ, and
the next level splits the corner that is low on every axis. On an axis of odd length, the last entry joins the
low coefficients as it is, which keeps the transform orthonormal.
"""

import functools
import itertools
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Inexact

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import matmul
from jaxmf.operators.fast import Orthonormal, Shape, as_shape

# Beyond this order, root finding no longer gives filters that are orthonormal to rounding error.
MAX_ORDER = 10
# The default number of levels leaves this many coarse coefficients, enough to learn their prior from.
COARSE_ENTRIES = 32
# Filtering is a matrix product over windows of this many entries.
BLOCK = 16


@functools.cache
def daubechies(order: int) -> np.ndarray:
    """The minimum-phase low-pass filter with `order` vanishing moments, by spectral factorization."""
    half_band = [math.comb(order - 1 + k, k) for k in range(order)]
    middle = 1 - 2 * np.roots(half_band[::-1]).astype(complex)
    pairs = middle + np.sqrt(middle**2 - 1) * np.array([[1], [-1]])
    taps = np.poly([-1] * order + list(pairs[np.abs(pairs) < 1])).real
    return taps / np.linalg.norm(taps)


class Wavelet(Orthonormal):
    """Synthesis: from wavelet coefficients to the flattened signal or image. `W.H` is the analysis.

    The coefficients run by subband from the coarsest to the finest.

    Args:
        grid: The shape of the signal, with any lengths and any number of axes.
        order: The number of vanishing moments: 1 is Haar, and 4 is "db4".
        levels: How often every axis is halved.
    """

    order: int = eqx.field(static=True)
    levels: int = eqx.field(static=True)

    def __init__(self, grid: Shape, order: int = 4, levels: int | None = None) -> None:
        self.grid, self.order = as_shape(grid), order
        if not 1 <= order <= MAX_ORDER:
            raise InputError(f"order must be from 1 to {MAX_ORDER}, got {order}")
        possible = max((max(self.grid) - 1).bit_length(), 1)
        useful = int(math.log2(math.prod(self.grid) / COARSE_ENTRIES) // len(self.grid))
        self.levels = max(1, min(possible, useful)) if levels is None else levels
        if not 1 <= self.levels <= possible:
            raise InputError(f"the shape {self.grid} can be halved {possible} times, not {self.levels}")

    def _shapes(self, level: int) -> list[tuple[int, ...]]:
        """The subbands that a level makes, from level 0 for the finest. The first is the low one."""
        lengths = [-(-n >> level) for n in self.grid]
        return list(itertools.product(*((n - n // 2, n // 2) for n in lengths)))

    def _bands(self) -> list[np.ndarray]:
        """The positions of each subband's coefficients, in the subband's own shape."""
        details = [shape for level in reversed(range(self.levels)) for shape in self._shapes(level)[1:]]
        bands = _split(np.arange(self.shape[0], dtype=np.int32), [self._shapes(self.levels - 1)[0], *details])
        return [band for band in bands if band.size]

    def groups(self) -> np.ndarray:
        """The subband of each coefficient, for `priors.Grouped`."""
        sizes = [band.size for band in self._bands()]
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)

    def neighbors(self) -> np.ndarray:
        """Each coefficient and those that touch it in its subband, for `priors.LocalGaussian`."""
        bands, axes = self._bands(), range(len(self.grid))
        shifts = itertools.product((-1, 0, 1), repeat=len(axes))
        return np.stack(
            [np.concatenate([np.roll(band, by, axes).ravel() for band in bands]) for by in shifts]
        )

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " n"]:
        dims = len(self.grid)
        signal = x[: math.prod(self._shapes(self.levels - 1)[0])]
        for level in reversed(range(self.levels)):
            shapes = self._shapes(level)
            low, whole = np.array(shapes[0]), np.add(shapes[0], shapes[-1])
            bands = _split(jnp.concatenate([signal, x[len(signal) : whole.prod()]]), shapes)
            stacked = jnp.stack([_resize(band, low) for band in bands]).reshape(*[2] * dims, *low)
            mixed = stacked.transpose([axis + k for axis in range(dims) for k in (dims, 0)])
            signal = self._filter(_resize(mixed.reshape(*2 * low), whole), transposed=True).ravel()
        return signal

    def rmv(self, r: Inexact[Array, " n"]) -> Inexact[Array, " n"]:
        r = r.reshape(self.grid)
        details: list[Array] = []
        for _ in range(self.levels):
            mixed = self._filter(r, transposed=False)
            starts = itertools.product((0, 1), repeat=r.ndim)
            r, *bands = (mixed[tuple(slice(first, None, 2) for first in start)] for start in starts)
            details = bands + details
        return jnp.concatenate([band.ravel() for band in (r, *details)])

    def _filter(self, x: Array, transposed: bool) -> Array:
        """One level along every axis, with the low and high coefficients interleaved."""
        low = daubechies(self.order)
        taps = np.stack([low, low[::-1] * (-1) ** np.arange(len(low))])
        for length in x.shape[::-1]:
            n = length - length % 2
            block, reach = math.gcd(n, BLOCK), len(low) - 2
            window = np.arange(block + reach) - reach * transposed
            pair = window[:, None], np.arange(block)
            coefficient, entry = pair if transposed else pair[::-1]
            lag = entry - coefficient // 2 * 2
            bank = np.where((lag >= 0) & (lag < len(low)), taps[coefficient % 2, lag % len(low)], 0)
            index = (block * jnp.arange(n // block)[:, None] + window) % max(n, 1)
            windows = jnp.take(x, index, axis=-1, mode="clip")
            filtered = matmul(windows, bank.astype(x.dtype)).reshape(*x.shape[:-1], n)
            x = jnp.moveaxis(jnp.concatenate([filtered, x[..., n:]], -1), -1, 0)
        return x


def _split(flat: Any, shapes: list[tuple[int, ...]]) -> list[Any]:
    ends = itertools.accumulate(map(math.prod, shapes))
    return [
        flat[end - math.prod(shape) : end].reshape(shape) for shape, end in zip(shapes, ends, strict=True)
    ]


def _resize(x: Array, shape: np.ndarray) -> Array:
    """Cut, or pad with zeros, at the end of each axis."""
    return jax.lax.pad(x, x.dtype.type(0), [(0, int(more), 0) for more in shape - x.shape])
