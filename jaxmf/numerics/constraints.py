"""Where a model's parameters may lie, declared once per field so that checks and learning are generic."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.checks import require


class Constraint(NamedTuple):
    """A set of allowed values.

    Attributes:
        domain: How learning moves a value inside the set; see `jaxmf.numerics.parameters`.
        meaning: The set in words, for error messages.
        holds: Which entries of a NumPy array lie in the set.
    """

    domain: str
    meaning: str
    holds: Callable[[np.ndarray], Any]

    def check(self, name: str, value: Any) -> None:
        """Raise `InputError` if `value` is concrete and lies outside the set."""
        require(name, value, self.holds, self.meaning)


REAL = Constraint("real", "finite", np.isfinite)
FIXED = Constraint("fixed", "finite", np.isfinite)
POSITIVE = Constraint("positive", "positive and finite", lambda x: (x > 0) & np.isfinite(x))
NONNEGATIVE = Constraint("positive", "finite and at least 0", lambda x: (x >= 0) & np.isfinite(x))
UNIT = Constraint("probability", "between 0 and 1", lambda x: (x >= 0) & (x <= 1))
SIMPLEX = Constraint(
    "simplex", "at least 0 and sum to 1", lambda x: (x >= 0) & (np.abs(x.sum(-1, keepdims=True) - 1) < 1e-4)
)


def parameter(constraint: Constraint, default: Any = dataclasses.MISSING, *, rank: int = 0) -> Any:
    """A field that holds a floating array. Learning leaves a `FIXED` one alone.

    Args:
        constraint: Where its values lie.
        default: Its value if none is given.
        rank: The number of trailing axes of one value; any axes before them run over entries or groups.

    Returns:
        The field, to assign in the body of a prior or a channel.
    """
    metadata = {"constraint": constraint, "domain": constraint.domain, "rank": rank}
    return eqx.field(converter=as_float, default=default, metadata=metadata)


class Parametrized(eqx.Module):
    """A module whose `parameter` fields are checked on construction."""

    def __check_init__(self) -> None:
        for field in dataclasses.fields(self):
            if constraint := field.metadata.get("constraint"):
                value = getattr(self, field.name)
                if value.ndim < field.metadata["rank"]:
                    raise InputError(f"{field.name} must be a list, got a single number")
                constraint.check(field.name, value)


def ranks(model: Parametrized) -> Any:
    """`model` with each leaf replaced by the rank of one value of it. An undeclared leaf is one value."""
    declared = {field.name: field.metadata.get("rank") for field in dataclasses.fields(model)}

    def rank(path: Any, leaf: Any) -> int:
        own = declared[path[0].name]
        return np.ndim(leaf) if own is None else own

    return jax.tree.map_with_path(rank, model)
