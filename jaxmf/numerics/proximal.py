"""The proximal map of a convex function of one variable (Moreau 1965), from the function alone:

    z = argmin f(z) + (z − r)² / 2v,        pull = (z − r) / v ∈ −∂f(z),        stiffness = −∂ pull / ∂r.

The function may have kinks, and may be infinite outside an interval that holds zero.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmf.errors import InputError

Entrywise = Callable[[Array], Array]

# Points at which a function's shape is probed. None is a round number, where kinks tend to lie.
_SIDE = 1.1 * 1.25 ** np.arange(-40, 63)
PROBES = np.concatenate([-_SIDE[::-1], _SIDE])
# The minimizer is on a kink if the slope jumps by this share within KINK_ULPS of it.
KINK_SHARE = 1e-3
KINK_ULPS = 8


class Proximal(NamedTuple):
    """The minimizer z, its pull and stiffness, and ∂z/∂r = 1 − v · stiffness."""

    z: Array
    pull: Array
    stiffness: Array
    response: Array


def as_pytree(
    function: Callable[..., Array], count: int, parameters: dict[str, Array]
) -> Callable[..., Array]:
    """An entrywise function of `count` arrays, whose leaves are the traced values that it closes over."""
    names, example = list(parameters), jnp.zeros(())

    def positional(*arrays: Array) -> Array:
        return function(*arrays[:count], **dict(zip(names, arrays[count:], strict=True)))

    examples = [example] * count + list(parameters.values())
    converted, captured = jax.closure_convert(positional, *examples)
    if not captured or jax.eval_shape(positional, *examples).ndim:
        return jax.tree_util.Partial(function)
    types = [array.dtype for array in (*examples, *captured)]

    def opened(captured: list[Array], *arrays: Array, **values: Array) -> Array:
        rest = [*(values[name] for name in names), *captured]
        return jnp.vectorize(lambda *one: converted(*map(jnp.astype, (*one, *rest), types)))(*arrays)

    return jax.tree_util.Partial(opened, captured)


def slope(f: Entrywise, z: Array) -> Array:
    """f′(z), entry by entry."""
    return jax.jvp(f, (z,), (jnp.ones_like(z),))[1]


def proximal(f: Entrywise, r: Array, v: Array) -> Proximal:
    """The proximal map. Derivatives reach r, v and what f closes over, but not the ends of f's domain."""
    z = _bisect(lambda z: jax.lax.stop_gradient(z - r + v * _outward_slope(f, z)), r)
    gap = jax.lax.stop_gradient(
        KINK_ULPS * jnp.finfo(r.dtype).eps * jnp.abs(z) + jnp.finfo(r.dtype).tiny ** 0.5
    )
    left, right = (jax.lax.stop_gradient(_outward_slope(f, side)) for side in (z - gap, z + gap))
    wall = ~jnp.isfinite(right - left)
    # A slope that is smooth, but passes through zero, changes by no more than the curvature allows.
    curved = 4 * gap * jax.lax.stop_gradient(slope(lambda z: slope(f, z), z))
    kink = wall | (right - left > KINK_SHARE * (jnp.abs(left) + jnp.abs(right)) + jnp.abs(curved))
    # A kink lies where the tangents on its two sides cross, so it moves with the difference of their heights.
    inside = jnp.where(wall, z, z - gap), jnp.where(wall, z, z + gap)
    rise = f(inside[1]) - f(inside[0])
    pinned = z - (rise - jax.lax.stop_gradient(rise)) / jnp.where(kink & ~wall, right - left, 1)
    smooth = _polished(f, z, jnp.where(kink, z, r), jnp.where(kink, 0, v))
    at_kink = Proximal(pinned, (pinned - r) / v, 1 / v, jnp.zeros_like(r))
    return Proximal(*(jnp.where(kink, *pair) for pair in zip(at_kink, smooth, strict=True)))


def _polished(f: Entrywise, z: Array, r: Array, v: Array) -> Proximal:
    """Two Newton steps from a minimizer z that has no derivatives, which give it the first three."""
    for _ in range(2):
        gradient, curvature = jax.jvp(lambda z: slope(f, z), (z,), (jnp.ones_like(z),))
        response = 1 / (1 + v * curvature)
        z, pull = z - (z - r + v * gradient) * response, (curvature * (z - r) - gradient) * response
    return Proximal(z, pull, curvature * response, response)


def is_convex(f: Entrywise, z: Array) -> Array:
    """Whether, on points that increase along the first axis, f lies above its neighbors' tangents."""
    value, gradient = jax.jvp(f, (z,), (jnp.ones_like(z),))
    rise, run = jnp.diff(value, axis=0), jnp.diff(z, axis=0)
    size = jnp.abs(value) + jnp.abs(gradient * z) + jnp.abs(z) * jnp.abs(gradient[len(z) // 2])
    slack = 100 * jnp.finfo(z.dtype).eps * (size[1:] + size[:-1] + jnp.abs(value[len(z) // 2]) + 1)
    return ~((rise < gradient[:-1] * run - slack) | (rise > gradient[1:] * run + slack)).any()


def require_convex(name: str, f: Entrywise) -> None:
    """Refuse a function that is seen not to be convex. One with traced parameters cannot be seen."""
    with jax.ensure_compile_time_eval():
        convex = is_convex(f, jnp.asarray(PROBES, float)[:, None])
    if not isinstance(convex, jax.core.Tracer) and not convex:
        raise InputError(f"the {name} is not convex, so a fixed point of the solvers need not minimize it")


def _outward_slope(f: Entrywise, z: Array) -> Array:
    """f′(z), but infinite, and pointing away from zero, where f overflows or is not defined."""
    value, gradient = jax.jvp(f, (z,), (jnp.ones_like(z),))
    return jnp.where(
        jnp.isfinite(value) & ~jnp.isnan(gradient), gradient, jnp.where(z > 0, jnp.inf, -jnp.inf)
    )


def _bisect(increasing: Entrywise, like: Array) -> Array:
    """The float next to the root, on the side of zero, found one bit at a time and so on any scale."""
    bits, whole = jnp.finfo(like.dtype).bits, f"int{jnp.finfo(like.dtype).bits}"
    tiny = jnp.full_like(like, jnp.finfo(like.dtype).tiny)
    sign = jnp.where(increasing(tiny) < 0, 1, -1).astype(like.dtype)

    def try_bit(k: Array, known: Array) -> Array:
        trial = known | (jnp.ones((), whole) << (bits - 2 - k).astype(whole))
        short = sign * increasing(sign * jax.lax.bitcast_convert_type(trial, like.dtype)) <= 0
        return jnp.where(short, trial, known)

    size = jax.lax.fori_loop(0, bits - 1, try_bit, jnp.zeros(sign.shape, whole))
    return sign * jax.lax.bitcast_convert_type(size, like.dtype)
