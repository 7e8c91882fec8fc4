"""The two classical estimates: a membrane, to start from, and total variation, as a second opinion."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmf.numerics.conjugate_gradients import conjugate_gradients
from jaxmf.problems.imaging.planes import Planes

# The membrane's tension, where the columns of A have unit norm. Its far reach across a hole takes many steps.
TENSION, MEMBRANE_TOLERANCE, MEMBRANE_STEPS = 0.05, 1e-4, 100
VARIATION_STEPS, VARIATION_PRODUCTS = 50, 3

Stack = Float[Array, "planes h w"]


def slopes(x: Stack) -> Float[Array, "2 planes h w"]:
    """∇x: the differences to the next row and to the next column, and zero at the last."""
    return jnp.stack([jnp.diff(x, axis=1, append=x[:, -1:]), jnp.diff(x, axis=2, append=x[:, :, -1:])])


def from_slopes(field: Float[Array, "2 planes h w"]) -> Stack:
    """∇ᵀ, of a field that is zero where `slopes` is."""
    return -jnp.diff(field[0], axis=1, prepend=0) - jnp.diff(field[1], axis=2, prepend=0)


def steepness(x: Stack) -> Array:
    """The average of |∇x|."""
    return jnp.sqrt((slopes(x) ** 2).sum(0)).mean()


def _curvature(A: Planes, seen: Array | float, tension: Array | float) -> Callable[[Stack], Stack]:
    return lambda x: A.rmv(seen * A.mv(x)) + tension * from_slopes(slopes(x))


@eqx.filter_jit
def membrane(A: Planes, y: Array, seen: Array) -> Stack:
    """The minimum of ‖y − A x‖² + tension ‖∇x‖², on the measurements where `seen` is 1."""
    return conjugate_gradients(
        _curvature(A, seen, TENSION), A.rmv(seen * y), MEMBRANE_TOLERANCE, MEMBRANE_STEPS
    )


def total_variation(A: Planes, y: Array, x: Stack, threshold: Array, tension: Array) -> Stack:
    """From x toward the minimum of ‖y − A x‖² / 2 + threshold · tension · Σ |∇x| (Rudin, Osher and Fatemi
    1992), by the split Bregman method (Goldstein and Osher 2009)."""
    curvature, source = _curvature(A, 1.0, tension), A.rmv(y)

    def step(_: Array, state: tuple[Stack, Array]) -> tuple[Stack, Array]:
        x, dual = state
        total = slopes(x) + dual
        dual = total * threshold / jnp.maximum(jnp.sqrt((total**2).sum(0)), threshold)
        gap = source + tension * from_slopes(total - 2 * dual) - curvature(x)
        return x + conjugate_gradients(curvature, gap, 0.1, VARIATION_PRODUCTS), dual

    return jax.lax.fori_loop(0, VARIATION_STEPS, step, (x, 0 * slopes(x)))[0]
