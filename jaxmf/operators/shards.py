"""A dense matrix whose rows are spread over several devices."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Inexact

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import matmul
from jaxmf.operators.base import Operator
from jaxmf.operators.dense import Dense

_ROWS, _WHOLE = PartitionSpec("rows"), PartitionSpec()


class Sharded(Operator):
    """Each device holds an equal share of the rows, padded with zeros; vectors are whole on all of them."""

    padded: Dense
    m: int = eqx.field(static=True)
    mesh: Mesh = eqx.field(static=True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.m, self.padded.shape[1]

    def _pad(self, r: Array) -> Array:
        return jnp.pad(jnp.broadcast_to(r, (self.m,)), (0, self.padded.shape[0] - self.m))

    def _on_shards(self, product: Callable[[Array, Array], Array], vector: Array, specs: Any) -> Array:
        on_each = jax.shard_map(product, mesh=self.mesh, in_specs=(_ROWS, specs[0]), out_specs=specs[1])
        return on_each(self.padded.matrix, vector)

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " m"]:
        z = self._on_shards(matmul, x, (_WHOLE, _ROWS))
        return jax.lax.with_sharding_constraint(z, NamedSharding(self.mesh, _WHOLE))[: self.m]

    def rmv(self, r: Inexact[Array, " m"]) -> Inexact[Array, " n"]:
        def product(rows: Array, r: Array) -> Array:
            return jax.lax.psum(matmul(r, rows), "rows")

        return jnp.conj(self._on_shards(product, jnp.conj(self._pad(r)), (_ROWS, _WHOLE)))

    def mv_var(self, v: Float[Array, "*#n"]) -> Float[Array, " m"]:
        return self.padded.mv_var(v)[: self.m]

    def rmv_var(self, w: Float[Array, "*#m"]) -> Float[Array, " n"]:
        return self.padded.rmv_var(self._pad(w))


def sharded(F: Any, devices: Sequence[Any] | None = None) -> Operator:
    """Spread the rows of a matrix over several devices.

    Args:
        F: Anything with a `shape` whose row slices are arrays, such as a memory-mapped file: each host reads
            only its own devices' rows, and no device ever holds the whole.
        devices: By default, all.

    Returns:
        An operator, which goes wherever a matrix goes.
    """
    if len(F.shape) != 2 or 0 in F.shape:
        raise InputError(f"F must be a non-empty matrix, got shape {F.shape}")
    mesh = Mesh(np.array(jax.devices() if devices is None else devices), ("rows",))
    (m, n), share = F.shape, -(-F.shape[0] // mesh.size)

    def read(index: Any) -> np.ndarray:
        first = index[0].start or 0
        rows = np.asarray(F[first : first + share])
        rows = rows if rows.dtype.kind in "fc" else rows.astype(float)
        return rows if len(rows) == share else np.pad(rows, ((0, share - len(rows)), (0, 0)))

    matrix = jax.make_array_from_callback((share * mesh.size, n), NamedSharding(mesh, _ROWS), read)
    return Sharded(jax.jit(Dense)(matrix), m, mesh)
