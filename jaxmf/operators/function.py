"""Any linear JAX function as an operator."""

import functools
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
from jaxmf.numerics.fft import safe
from jaxmf.numerics.keys import fast_key
from jaxmf.operators.base import Operator, Spread, on_parts
from jaxmf.operators.fast import Shape, as_shape

# Random vectors with this many entries in all measure the size of the operator to about a percent.
PROBE_ENTRIES = 2**14


class _Function(Spread):
    """A function, split into its arrays and the rest, so that the operator is a pytree of arrays alone."""

    arrays: Any
    rest: Any = eqx.field(static=True)
    energy: Float[Array, ""]
    grid: tuple[int, ...] = eqx.field(static=True)
    rows: int = eqx.field(static=True)
    is_complex: bool = eqx.field(static=True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, math.prod(self.grid)

    def row_energy(self) -> Array:
        return self.energy

    def _apply(self, x: Array) -> Array:
        function = safe(eqx.combine(self.arrays, self.rest))
        return function(x.reshape(self.grid)).ravel().astype(x.dtype)

    def _pull_back(self, r: Array) -> Array:
        return jnp.conj(jax.vjp(self._apply, jnp.zeros(self.shape[1], r.dtype))[1](jnp.conj(r))[0])

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " m"]:
        return self._apply(x + 0j) if self.is_complex else on_parts(self._apply, x)

    def rmv(self, r: Inexact[Array, " m"]) -> Inexact[Array, " n"]:
        return self._pull_back(r + 0j) if self.is_complex else on_parts(self._pull_back, r)


def linear(function: Callable[[Array], Array], shape: Shape, dtype: DTypeLike = float) -> Operator:
    """The operator of a linear function of arrays of this shape. Its transpose comes from autodiff.

    Args:
        function: It may return any shape. Gradients reach the arrays that it closes over, and those of an
            Equinox module.
        shape: The shape of its argument.
        dtype: The type of its argument; complex if the function must be given complex numbers.

    Returns:
        The operator, which takes and returns flat vectors.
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
    combination = 0.3 * probes[:1] - 2 * probes[1:2]
    images = jax.vmap(safe(function))(jnp.concatenate([probes, combination]))
    images, excess = images[:-1], images[-1] - 0.3 * images[0] + 2 * images[1]
    energy = inner(images, images) / images.size
    require(
        "the function's relative departure from linearity",
        jnp.sqrt(inner(excess, excess) / output.size / jnp.where(energy > 0, energy, 1)),
        lambda departure: departure < 0.05,
        "close to zero",
    )
    converted, captured = jax.closure_convert(lambda x: function(x), example)
    if captured:
        types = [array.dtype for array in (*captured, example)]

        def in_own_types(*arrays: Array) -> Array:
            *closed_over, x = map(jnp.astype, arrays, types)
            return converted(x, *closed_over)

        function = jax.tree_util.Partial(in_own_types, *captured)
    elif not isinstance(function, eqx.Module):
        # A new identity, or a solver compiled for this function would keep what it closed over back then.
        function = functools.partial(function)
    parts = eqx.partition(function, eqx.is_array)
    return _Function(*parts, energy, grid, output.size, jnp.iscomplexobj(example))
