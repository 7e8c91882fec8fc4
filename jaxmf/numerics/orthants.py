"""The average of any function of the signs of z ~ N(mean, cov), with its derivatives in the mean.

With Δᵢ f the jump of f where zᵢ changes sign, and p the density of the entries that are set to zero,

    ∂ E f / ∂ meanᵢ = p(zᵢ = 0) E[Δᵢ f | zᵢ = 0]
    ∂² E f / ∂ meanᵢ ∂ meanⱼ = p(zᵢ = zⱼ = 0) E[Δᵢ Δⱼ f | zᵢ = zⱼ = 0] = ∂ E f / ∂ covᵢⱼ

for i ≠ j. The last equality (Plackett 1954) gives E f as an integral along a path from independent entries,
over averages in two dimensions fewer. Inside this module, the axes of the entries come first.
"""

import itertools

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc
from jaxtyping import Array, Float

from jaxmf.numerics.logs import fold
from jaxmf.numerics.moments import Moments
from jaxmf.numerics.rows import Row, Square, diagonal, dot, identity, outer

# Each two dimensions more multiply the work by the number of pairs and of nodes.
MOST_SIGNS = 5


def signs(size: int) -> np.ndarray:
    """Every pattern of signs, as the rows of an array, in the order of a table."""
    return np.array(list(itertools.product((-1, 1), repeat=size)))


def log_average(table: Float[Array, "*n patterns"], mean: Row, cov: Square) -> Moments:
    """log E f, with its gradient and its Hessian in the mean, for the f ≥ 0 that `table` lists.

    E f has an absolute error, so it is raised by a floor; what is less likely than that tells nothing.
    """
    size, rank = mean.shape[-1], max(table.ndim - 1, mean.ndim - 1, cov.ndim - 2)
    table, means, covs = [
        jnp.moveaxis(x[(None,) * (rank + own - x.ndim)], tuple(range(-own, 0)), tuple(range(own)))
        for x, own in ((table.astype(mean.dtype), 1), (mean, 1), (cov, 2))
    ]
    z = jnp.maximum(_average(table, means, covs, nodes=12 if size < 4 else 6), 0)
    z += 1e-6 if jnp.finfo(mean.dtype).bits < 64 else 1e-10
    slope = jnp.moveaxis(_jumps(*_faces(table, means, covs, 1), 1, 6) / z, 0, -1)
    cross = jnp.zeros_like(outer(slope, slope))
    if size > 1:
        i, j = np.triu_indices(size, 1)
        pair = np.zeros((size, size), int)
        pair[i, j] = pair[j, i] = np.arange(len(i))
        cross = jnp.moveaxis(_jumps(*_faces(table, means, covs, 2), 2, 6) / z, 0, -1)[..., pair] * (
            1 - identity(mean)
        )
    # On the face zᵢ = 0, the Gaussian's own equation gives Σⱼ covᵢⱼ ∂ᵢ∂ⱼ = −meanᵢ ∂ᵢ.
    own = -(mean * slope + dot(cov, cross)) / diagonal(cov)
    return Moments(jnp.log(z), slope, cross + own[..., None] * identity(mean) - outer(slope, slope))


def _average(table: Array, mean: Array, cov: Array, nodes: int) -> Array:
    size, total = len(mean), table
    for k in range(size):
        h, (below, above) = mean[k] / jnp.sqrt(2 * cov[k, k]), jnp.split(total, 2)
        lesser = erfc(jnp.where(h < 0, -h, h)) / 2
        total = jnp.where(h < 0, below + lesser * (above - below), above + lesser * (below - above))
    if size < 2:
        return total[0]
    table, mean, cov = _faces(table, mean, cov, 2)
    # Along the path, each pair's correlation is sin θ, in which its integrand is smooth.
    u, weights = (x.reshape(-1, *[1] * (mean.ndim - 1)) for x in np.polynomial.legendre.leggauss(nodes))
    scale = jnp.sqrt(cov[0, 0] * cov[1, 1])
    edge = 1 - 100 * jnp.finfo(scale.dtype).eps
    end = jnp.arcsin(jnp.clip(cov[0, 1] / scale, -edge, edge))
    u, weights = ((1 + u) / 2).astype(end.dtype), (weights / 2).astype(end.dtype)
    # At end = 0 this keeps the path, and its derivative, at their limits.
    share = u * jnp.sinc(u * end / jnp.pi) / jnp.sinc(end / jnp.pi)
    is_own = np.eye(size, dtype=bool).reshape(size, size, *[1] * share.ndim)
    path = jnp.where(is_own, 1, share) * cov[:, :, None]
    terms = _jumps(table[:, None], mean[:, None], path, 2, nodes) * (weights * end * jnp.cos(u * end) * scale)
    return total[0] + fold(jnp.add, fold(jnp.add, terms, 0), 0)


def _faces(table: Array, mean: Array, cov: Array, count: int) -> tuple[Array, Array, Array]:
    """The arguments with each choice of `count` entries put first, along a new axis after their own."""
    size = len(mean)
    chosen = itertools.combinations(range(size), count)
    orders = np.array([[*first, *(k for k in range(size) if k not in first)] for first in chosen]).T
    places = np.arange(2**size).reshape((2,) * size)
    moved = np.stack([places.transpose(order).ravel() for order in orders.T], 1)
    return table[moved], mean[orders], cov[orders[:, None], orders[None]]


def _jumps(table: Array, mean: Array, cov: Array, count: int, nodes: int) -> Array:
    """The density of the first `count` entries at zero, times the average jump of f across them."""
    exponent, scale = jnp.zeros((), mean.dtype), jnp.ones((), mean.dtype)
    for _ in range(count):
        var, (below, above) = cov[0, 0], jnp.split(table, 2)
        exponent, scale = exponent - mean[0] ** 2 / (2 * var), scale / jnp.sqrt(2 * jnp.pi * var)
        gain = cov[1:, 0] / var
        table, mean, cov = above - below, mean[1:] - gain * mean[0], cov[1:, 1:] - gain[:, None] * cov[0, 1:]
    return jnp.exp(exponent) * scale * _average(table, mean, cov, nodes)
