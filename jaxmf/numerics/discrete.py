"""Arguments that act through discrete decisions."""

from typing import Any

import jax
from jaxtyping import Array

from jaxmf.errors import InputError


def no_derivative(value: Array, message: str) -> Array:
    """`value`, whose derivative would come out as zero and be wrong. Asking for it raises `message`."""
    identity = jax.custom_jvp(lambda value: value)

    @identity.defjvp
    def refuse(*_: Any) -> Any:
        raise InputError(message)

    return identity(value)
