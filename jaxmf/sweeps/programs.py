"""What the trace of one instance shows: its largest array, and whether a second trace differs."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from jaxmf.numerics.keys import is_key


def largest_array(program: Any) -> int:
    """The bytes of the largest array that a jaxpr makes."""
    made = (var.aval for part in _parts(program) for equation in part.eqns for var in equation.outvars)
    sizes = [math.prod(array.shape) * array.dtype.itemsize for array in made if hasattr(array, "dtype")]
    return max(sizes, default=0)


def same_program(first: Any, second: Any) -> bool:
    """Whether two jaxprs apply the same operations to the same constants."""
    a, b = list(_contents(first)), list(_contents(second))
    return len(a) == len(b) and all(x is y or _bytes(x) == _bytes(y) for x, y in zip(a, b, strict=True))


def _parts(program: Any) -> Iterator[Any]:
    yield program
    for equation in program.eqns:
        for parameter in jax.tree.leaves(equation.params):
            if hasattr(parameter, "eqns"):
                yield from _parts(parameter)


def _contents(program: Any) -> Iterator[Any]:
    for part in _parts(program):
        yield from getattr(part, "consts", ())
        used = [*getattr(part, "jaxpr", part).outvars, *(var for one in part.eqns for var in one.invars)]
        yield from (var.val for var in used if isinstance(var, Literal))
        for equation in part.eqns:
            plain = [value for value in jax.tree.leaves(equation.params) if isinstance(value, int | float)]
            yield f"{equation.primitive} {plain}"


def _bytes(value: Any) -> Any:
    if isinstance(value, str):
        return value
    return np.asarray(jax.random.key_data(value) if is_key(value) else value).tobytes()
