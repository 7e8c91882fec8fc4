"""Damping that sets itself, from the path of the estimate alone.

The rate never grows again, so a run that converges ends on a stable map, as implicit gradients require. It
takes discrete values, so it has no derivative to spoil unrolled ones.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact, Int

from jaxmf.numerics.arrays import average, inner
from jaxmf.solve.driver import FLOOR_ULPS

# A move that takes back more than this share of the one before it is an oscillation.
REVERSAL = 0.7
# So is a path that keeps turning for PATIENCE steps while neither its moves nor its variance shrink.
PATIENCE = 8
TURNING_COSINE = 0.9
# Each oscillation shortens all later steps by this factor, down to the shortest.
SHORTEN = 0.8
SHORTEST = 0.05


class Throttle(NamedTuple):
    """`rate`, the factor by which oscillations have shortened the steps, with the history that sets it."""

    rate: Float[Array, ""]
    move: Inexact[Array, " n"]
    least_move: Float[Array, ""]
    least_var: Float[Array, ""]
    idle: Int[Array, ""]

    @classmethod
    def start(cls, mean: Inexact[Array, " n"]) -> "Throttle":
        """No history yet."""
        one = jnp.ones((), mean.real.dtype)
        far = jnp.full_like(one, jnp.finfo(one.dtype).max)
        return cls(one, jnp.zeros_like(mean), far, far, jnp.int32(0))

    def after(
        self, start: Inexact[Array, " n"], mean: Inexact[Array, " n"], var: Float[Array, " n"]
    ) -> "Throttle":
        """The throttle after an undamped step from `start` to this mean and variance."""
        old, start, mean, var = jax.lax.stop_gradient((self, start, mean, var))
        move, var = mean - start, average(var)
        before, overlap, now = inner(old.move, old.move), inner(old.move, move), inner(move, move)
        smaller, surer = now < 0.8 * old.least_move, var < 0.999 * old.least_var
        straight = overlap > TURNING_COSINE * jnp.sqrt(before) * jnp.sqrt(now)
        idle = jnp.where(smaller | surer, 0, old.idle + ~straight)
        beyond_rounding = now > (FLOOR_ULPS * jnp.finfo(now.dtype).eps) ** 2 * inner(mean, mean)
        oscillates = beyond_rounding & ((-overlap > REVERSAL * before) | (idle >= PATIENCE))
        return Throttle(
            jnp.where(oscillates & (old.rate > SHORTEST), SHORTEN * old.rate, old.rate),
            move,
            jnp.where(smaller | oscillates, now, old.least_move),
            jnp.where(surer | oscillates, var, old.least_var),
            jnp.where(oscillates, 0, idle),
        )
