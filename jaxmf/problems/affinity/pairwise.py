"""Whole-matrix helpers of affinity propagation: distances, the median and identical rows."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxmf.numerics.arrays import matmul

# Up to this many coordinates, differences are as fast as a matrix product, and they do not cancel.
FEW_COORDINATES = 16


def squared_distances(points: Float[Array, "n d"]) -> Float[Array, "n n"]:
    """‖xᵢ − xₖ‖²."""
    if points.shape[1] <= FEW_COORDINATES:
        return jnp.asarray(sum((x[:, None] - x) ** 2 for x in points.T))
    points = points - points.mean(0)
    norms = (points**2).sum(1)
    return jnp.maximum(0, norms[:, None] + norms - 2 * matmul(points, points.T))


def median(values: Array) -> Float[Array, ""]:
    """The median of the entries above −∞, found bit by bit; XLA's sort takes fifty times as long."""
    bits, unsigned = jnp.finfo(values.dtype).bits, jnp.dtype(f"uint{jnp.finfo(values.dtype).bits}")
    sign = unsigned.type(1 << (bits - 1))

    def at_most(bound: Array) -> Array:
        # Rows are summed as floats, which is exact below 2²⁴ and far faster than integers.
        return jnp.where(values <= bound, 1, jnp.zeros((), values.dtype)).sum(-1).astype(jnp.uint32).sum()

    def number(rank: Array) -> Array:
        """The float at this position in the order of all floats."""
        return jax.lax.bitcast_convert_type(jnp.where(rank >= sign, rank ^ sign, ~rank), values.dtype)

    absent = at_most(jnp.array(-jnp.inf, values.dtype))
    count = np.uint32(values.size) - absent

    def refine(bit: Array, rank: Array) -> Array:
        trial = rank | (sign >> bit.astype(unsigned))
        return jnp.where(at_most(number(trial - 1)) < absent + (count + 1) // 2, trial, rank)

    lower = number(jax.lax.fori_loop(0, bits, refine, jnp.zeros((), unsigned)))
    above = jnp.where(values > lower, values, jnp.inf).min()
    middle = lower / 2 + jnp.where(at_most(lower) > absent + count // 2, lower, above) / 2
    return jnp.where(count > 0, middle, 0)


def first_twin(rows: Float[Array, "n d"]) -> Int[Array, " n"]:
    """For each row, the first row that equals it."""
    n = len(rows)
    words = jax.lax.bitcast_convert_type(jnp.where(rows == 0, 0, rows), jnp.uint32).reshape(n, -1)
    odd = np.random.default_rng(0).integers(2**32, size=words.shape[1], dtype=np.uint32) | 1
    digests = ((words ^ (words >> 15)) * odd).sum(1, dtype=jnp.uint32)
    order = jnp.argsort(digests, stable=True).astype(jnp.int32)
    first = order[jnp.searchsorted(digests[order], digests)]
    return jnp.where((rows[first] == rows).all(1), first, jnp.arange(n, dtype=jnp.int32))
