"""Gauss–Jordan elimination modulo 2, at a bit per entry. It works under `jit` and `vmap`."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxmf.numerics.checks import require_whole

# The time grows as the cube of the size.
MOST = 2**14


@eqx.filter_jit
def eliminate(rows: Array, variables: Array, parities: Array, n: int) -> tuple[Array, Array, Array]:
    """n bits, whether there is any solution, and the rank. Equation rows[i] holds variables[i]."""
    require_whole("the number of variables or equations", max(n, m := len(parities)), 0, MOST)
    matrix = jnp.zeros((m + 1, n + 1), jnp.uint8).at[rows, variables].add(1).at[:m, n].add(parities > 0)

    def clear(packed: Array, row: Array) -> tuple[Array, Array]:
        pivot = jnp.unpackbits(packed[row]).argmax()
        holds = (packed[:, pivot // 8] & (128 >> pivot % 8) > 0) & (jnp.arange(m + 1) != row)
        return packed ^ holds[:, None] * packed[row], jnp.where(packed[row].any(), pivot, n + 1)

    packed, pivots = jax.lax.scan(clear, jnp.packbits(matrix & 1, axis=1), jnp.arange(m))
    bits = jnp.zeros(n, jnp.int32).at[pivots].set(packed[:m, n // 8] >> 7 - n % 8 & 1, mode="drop")
    return bits, (pivots != n).all(), (pivots < n).sum()
