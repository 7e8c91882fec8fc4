"""Reverse-mode differentiation of a loop that has kept none of its states.

They are computed again from checkpoints (Griewank 1992). The state after s steps is stored in the slot whose
index is the number of ones in s, so that every binary prefix of s stays at hand: T steps take log₂ T slots,
and T log₂ T / 2 steps to replay.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


def backward(
    first: Callable[[Any], Any], step: Callable[[Any, Any], Any], data: Any, cotangent: Any, steps: Any
) -> Any:
    """The cotangent of `data`, from that of the floating leaves of `first(data)` after `steps` steps."""

    def read(slots: Any, done: ArrayLike) -> Any:
        return jax.tree.map(lambda leaf: leaf[jax.lax.population_count(done)], slots)

    def forward(done: Array, slots: Any) -> Any:
        state, slot = step(data, read(slots, done)), jax.lax.population_count(done + 1)
        return jax.tree.map(lambda leaf, new: leaf.at[slot].set(new), slots, state)

    def undo(carry: Any) -> Any:
        left, known, slots, cotangent, total = carry
        slots = jax.lax.fori_loop(known, left - 1, forward, slots)
        messages, counters = eqx.partition(read(slots, left - 1), eqx.is_inexact_array)
        pull_back = jax.vjp(
            lambda data, messages: floats(step(data, eqx.combine(messages, counters))), data, messages
        )[1]
        share, cotangent = pull_back(cotangent)
        return left - 1, (left - 1) & (left - 2), slots, cotangent, jax.tree.map(jnp.add, total, share)

    count = 31 if isinstance(steps, jax.core.Tracer) else max(int(steps).bit_length(), 1)
    slots = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *jnp.shape(leaf))), first(data))
    carry = jnp.asarray(steps, jnp.int32), jnp.int32(0), slots, cotangent, jax.tree.map(jnp.zeros_like, data)
    *_, cotangent, total = jax.lax.while_loop(lambda carry: carry[0] > 0, undo, carry)
    return jax.tree.map(jnp.add, total, jax.vjp(lambda data: floats(first(data)), data)[1](cotangent)[0])


def floats(state: Any) -> Any:
    """The leaves that have cotangents."""
    return eqx.filter(state, eqx.is_inexact_array)
