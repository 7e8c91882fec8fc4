"""Conjugate gradients."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxmf.numerics.arrays import inner


def conjugate_gradients(apply: Callable[[Array], Array], source: Array, tol: float, max_steps: int) -> Array:
    """Solve apply(x) = source from x = 0, until the residual has shrunk by `tol`. Not differentiable.

    JAX's own `cg` also applies the map to its start, which here would be a product wasted.
    """
    first = inner(source, source)

    def step(state: Any) -> Any:
        x, residual, direction, size, steps = state
        image = apply(direction)
        length = size / inner(direction, image)
        residual = residual - length * image
        new_size = inner(residual, residual)
        return x + length * direction, residual, residual + new_size / size * direction, new_size, steps + 1

    state = (jnp.zeros_like(source), source, source, first, jnp.int32(0))
    return jax.lax.while_loop(
        lambda state: (state[3] > tol**2 * first) & (state[4] < max_steps), step, state
    )[0]
