"""Nodes and weights for one-dimensional integrals."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

# Panel ends, in standard deviations, that resolve a Gaussian bump and a sigmoid on its flank.
BUMP = np.linspace(-9, 9, 13)
# The same for a bump with kinks in unknown places.
FINE = np.linspace(-5.875, 5.875, 48)
LEGENDRE = np.polynomial.legendre.leggauss(8)


def standard_normal(dtype: DTypeLike) -> tuple[Float[Array, " nodes"], Float[Array, " nodes"]]:
    """The trapezoid rule for E f(z), z ~ N(0, 1). It beats Gauss–Hermite on integrands with a sigmoid."""
    z = np.linspace(-9, 9, 73)
    weights = np.exp(-(z**2) / 2)
    return jnp.asarray(z, dtype), jnp.asarray(weights / weights.sum(), dtype)


def spread(center: Array | float, width: Array, pattern: np.ndarray = BUMP) -> Float[Array, " ends"]:
    """Panel ends laid out as `pattern` around each center, in units of its width."""
    return (jnp.asarray(center)[..., None] + width[..., None] * pattern.astype(width.dtype)).ravel()


def panels(ends: Float[Array, "ends *n"]) -> tuple[Float[Array, "nodes *n"], Float[Array, "nodes *n"]]:
    """Gauss–Legendre nodes and weights between each pair of neighbors in the sorted `ends`.

    An integrand with features on several scales takes the union of a few ends for each feature.
    """
    shape = (-1, *ends.shape[1:])
    x, w = (part.reshape(-1, *[1] * (ends.ndim - 1)).astype(ends.dtype) for part in LEGENDRE)
    middle, half = (ends[1:] + ends[:-1])[:, None] / 2, (ends[1:] - ends[:-1])[:, None] / 2
    return (middle + half * x).reshape(shape), (half * w).reshape(shape)


def unsorted_panels(ends: Float[Array, " ends"], kinks: Array | None = None) -> tuple[Array, Array]:
    """`panels` for ends in any order. Only `kinks`, where the integrand may jump, pass derivatives."""
    ends = jax.lax.stop_gradient(ends)
    return panels(jnp.sort(ends if kinks is None else jnp.concatenate([ends, kinks])))


def rings(ends: Float[Array, " ends"]) -> tuple[Array, Array]:
    """Radii and areas that integrate a function of |z| over the complex plane; negative ends count as 0."""
    radii, widths = unsorted_panels(jnp.maximum(ends, 0))
    return radii, 2 * jnp.pi * radii * widths


def normal_panels(var: Array, ends: Float[Array, " ends"], is_complex: bool) -> tuple[Array, Array]:
    """Nodes and weights for N(0, var), with panels that also end at `ends`. A complex node is a ring."""
    width = jnp.sqrt(var)
    reach = BUMP[-1].item() * width
    ends = jnp.concatenate([spread(0.0, width), jnp.clip(ends, -reach, reach)])
    nodes, weights = (rings if is_complex else unsorted_panels)(ends)
    weights = weights * jnp.exp(-((nodes / width) ** 2) / (1 if is_complex else 2))
    return nodes + 0j if is_complex else nodes, weights / weights.sum()


def whole(mass: Float[Array, ""]) -> Float[Array, ""]:
    """1 if a quadrature found this mass where it should find 1, and NaN if it missed some."""
    tolerance = 1e-4 if jnp.finfo(mass.dtype).bits == 64 else 5e-3
    return jnp.where(jnp.abs(mass - 1) < tolerance, jnp.ones_like(mass), jnp.nan)
