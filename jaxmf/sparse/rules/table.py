"""Factors given by the list of their values."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, ArrayLike, Float

from jaxmf.errors import InputError
from jaxmf.graphs.rule import Rule, along, contract
from jaxmf.numerics.arrays import as_float, matmul
from jaxmf.numerics.checks import require
from jaxmf.numerics.logs import (
    finite_part,
    fold,
    large_constant,
    log_sum,
    safe_log,
    top_to_zero,
    unless_underflowed,
)


def _unrounded(values: Any) -> Any:
    """NumPy's precision is kept until `centered` has taken the constants out."""
    if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values)):
        return as_float(values)
    array = np.array(values)
    return array if array.dtype.kind == "f" else array.astype(float)


class Table(Rule):
    """Any function of k variables.

    Attributes:
        log_values: log f, with −∞ for zero. It has an axis per slot, and before them an axis over the
            factors, unless they all share one table.
    """

    log_values: Float[Array, "..."] = eqx.field(converter=_unrounded)

    @classmethod
    def from_values(cls, values: ArrayLike) -> "Table":
        """The table of f itself, not of its logarithm."""
        require("a table's entry", values, lambda f: np.isfinite(f) & (f >= 0), "finite and at least 0")
        if isinstance(values, Array):
            return cls(safe_log(as_float(values)))
        with np.errstate(divide="ignore"):
            return cls(np.log(np.asarray(values, float)))

    def log_z(self, cavity: Array) -> Array:
        table, slots = self._aligned(cavity)
        for slot in reversed(range(len(slots))):
            table = log_sum(table + along(slots[slot], slot, slot + 1))
        return table

    def update(self, cavity: Array) -> Array:
        return _stacked(contract(*self._near_zero(cavity), log_sum), cavity)

    def update_max(self, cavity: Array) -> Array:
        table, slots = self._near_zero(cavity)
        return _stacked(contract(table, slots, lambda x, axis: fold(jnp.maximum, x, axis)), cavity)

    def log_table(self, like: Array) -> Array:
        table = self._aligned(like)[0]
        return jnp.broadcast_to(table, (like.shape[1], *table.shape[1:]))

    def centered(self, k: int) -> tuple[Rule, ArrayLike]:
        values = self.log_values if isinstance(self.log_values, Tracer) else np.asarray(self.log_values)
        constant = large_constant(values.max(tuple(range(-k, 0)), keepdims=True))
        return eqx.tree_at(lambda rule: rule.log_values, self, as_float(values - constant)), constant.ravel()

    def prepared(self, k: int) -> Rule:
        if k != 2 or self.log_values.shape[-1] != self.log_values.shape[-2]:
            return self
        both = jnp.stack([self.log_values.mT, self.log_values])
        shift = jax.lax.stop_gradient(both).max(-2, keepdims=True)
        weights = jnp.where(shift == -jnp.inf, 1, jnp.exp(both - finite_part(shift)))
        return _Matrix(self.log_values, weights, top_to_zero(shift.reshape(2, -1, shift.shape[-1])))

    def states(self, k: int, m: int) -> Sequence[int]:
        shape = self.log_values.shape
        if shape[: max(len(shape) - k, 0)] not in ((), (m,)) or len(shape) < k or 0 in shape[-k:]:
            raise InputError(
                f"a table for {m} factors of {k} variables needs an axis per variable, after an optional "
                f"one of length {m}; got shape {shape}"
            )
        require("a table's logarithm", self.log_values, lambda value: value < np.inf, "a number below ∞")
        return shape[-k:]

    def _near_zero(self, cavity: Array) -> tuple[Array, list[Array]]:
        """`_aligned`, less the constants that messages ignore, whose rounding would keep them moving."""
        table, slots = self._aligned(top_to_zero(cavity))
        top = jax.lax.stop_gradient(table).max(tuple(range(1, table.ndim)), keepdims=True)
        return table - finite_part(top), slots

    def _aligned(self, cavity: Array) -> tuple[Array, list[Array]]:
        """The table with an axis over the factors, and each slot's cavity cut to its number of states."""
        table = self.log_values if self.log_values.ndim > len(cavity) else self.log_values[None]
        return table, [cavity[slot, :, :size] for slot, size in enumerate(table.shape[1:])]


class _Matrix(Table):
    """A square table as matrices, one per direction: q exponentials per message rather than q².

    Attributes:
        weights: f from the other slot's state to this slot's, with each column scaled to a maximum of 1.
        shift: The logarithms of those scales, less the greatest.
    """

    weights: Float[Array, "2 *m q q"]
    shift: Float[Array, "2 #m q"]

    def update(self, cavity: Array) -> Array:
        p = jnp.exp(top_to_zero(cavity[::-1, :, : self.shift.shape[-1]]))
        shared = self.weights.ndim == 3
        sums = matmul(p, self.weights) if shared else fold(jnp.add, self.weights * p[..., None], 2)
        return unless_underflowed(
            sums,
            lambda: _stacked(list(jnp.log(sums) + self.shift), cavity),
            lambda: Table.update(self, cavity),
        )


def _stacked(messages: list[Array], like: Array) -> Array:
    q = like.shape[-1]
    padded = [jnp.pad(each, ((0, 0), (0, q - each.shape[1])), constant_values=-jnp.inf) for each in messages]
    return top_to_zero(jnp.stack(padded))
