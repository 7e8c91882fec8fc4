"""The check of an answer against the equations as they were given. It shares no code with the solver."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


def broken_equations(rows: ArrayLike, variables: ArrayLike, parities: Array, bits: Array) -> Array:
    """How many equations do not sum to their parity. Equation rows[i] holds variables[i]."""
    return (jnp.bincount(rows, bits[variables], length=len(parities)) % 2 != parities).sum()
