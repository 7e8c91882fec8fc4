"""Any linear JAX function as an operator."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Inexact

from jaxmf.numerics.arrays import inner
from jaxmf.numerics.checks import require
from jaxmf.numerics.keys import fast_key
from jaxmf.operators.base import Operator, Spread
from jaxmf.operators.fast import Shape, as_shape

# Random vectors with this many entries in all measure the size of the operator to about a percent.
PROBE_ENTRIES = 2**14


class _Function(Spread):
    function: Callable[..., Array]
    captured: list[Array]
    energy: Float[Array, ""]
    grid: tuple[int, ...] = eqx.field(static=True)
    rows: int = eqx.field(static=True)
    is_complex: bool = eqx.field(static=True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, math.prod(self.grid)

    def row_energy(self) -> Array:
        return self.energy

    def _real_or_complex(self, x: Array) -> Any:
        return jnp.promote_types(x.dtype, jnp.complex64) if self.is_complex else x.dtype

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " m"]:
        dtype = self._real_or_complex(x)
        return self.function(x.astype(dtype).reshape(self.grid), *self.captured).ravel().astype(dtype)

    def rmv(self, r: Inexact[Array, " m"]) -> Inexact[Array, " n"]:
        dtype = self._real_or_complex(r)
        pull_back = jax.vjp(self.mv, jnp.zeros(self.shape[1], dtype))[1]
        return jnp.conj(pull_back(jnp.conj(r).astype(dtype))[0])


def linear(function: Callable[[Array], Array], shape: Shape, dtype: DTypeLike = float) -> Operator:
    """The operator of a linear function of arrays of this shape. Its transpose comes from autodiff.

    Gradients reach the arrays that the function closes over, and those of an Equinox module.
    """
    grid = as_shape(shape)
    example = jnp.zeros(grid, dtype)
    output = jax.eval_shape(lambda x: function(x), example)
    example = example.astype(jnp.promote_types(example.dtype, output.dtype))
    n = math.prod(grid)
    count = min(max(PROBE_ENTRIES // min(n, output.size), 2), 256)
    probes = jax.random.rademacher(fast_key(jax.random.key(0)), (count, *grid), jnp.int8).astype(
        example.dtype
    )
    images = jax.vmap(lambda x: function(x))(probes)
    excess = (function(0.3 * probes[0] - 2 * probes[1]) - 0.3 * images[0] + 2 * images[1]).ravel()
    energy = inner(images, images) / images.size
    require(
        "the function's relative departure from linearity",
        jnp.sqrt(inner(excess, excess) / output.size / jnp.where(energy > 0, energy, 1)),
        lambda departure: departure < 0.05,
        "close to zero",
    )
    converted, captured = jax.closure_convert(lambda x: function(x), example)
    return _Function(
        converted if captured else function, captured, energy, grid, output.size, jnp.iscomplexobj(example)
    )
