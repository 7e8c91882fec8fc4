"""Random matrices that are never drawn: only what a solver asks about them is.

The idea is Y. M. Lu's ("Householder Dice", IEEE Trans. Inf. Theory 67(12), 2021). Let the rows of V and U be
orthonormal bases of what F and Fᴴ have been applied to. By rotation invariance, F on the rest is independent
of all that has been seen, so a new direction vⱼ gets a fresh Gaussian image gⱼ, corrected to agree with the
known rows, and a new uᵢ gets hᵢ. Together,

    F = Gᵀ V̄ + Uᵀ H̄ − Uᵀ Z V̄        Zᵢⱼ = ⟨uᵢ, gⱼ⟩ if uᵢ came before vⱼ, and else ⟨hᵢ, vⱼ⟩.

The law is exact at finite N. T products take O(N T) memory and O(N T²) time.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxmf.planted.matrices import Ensemble
from jaxmf.planted.products import Route
from jaxmf.planted.span import Span


class Shape(NamedTuple):
    """What a matrix needs to know of its instance.

    Attributes:
        m: The number of rows.
        lengths: For a rotated matrix, χ(m − k) / √n for each row k, and zero from k = m on.
    """

    m: Int[Array, ""]
    lengths: Float[Array, " room"] | None


def _gaussian(spans: list[Span], route: Route, slot: Array, vector: Array, shape: Shape) -> Array:
    """Each span keeps the part of Z that was found when its own directions were."""
    target = spans[1 - route]
    source, c, drawn = spans[route].absorb(slot, vector)
    spans[route] = source = source.noted(slot, target.ahead(slot))
    return target.combine(drawn - source.table_sum(c) - target.table_dots(c), c)


def _symmetric(spans: list[Span], route: Route, slot: Array, vector: Array, shape: Shape) -> Array:
    """U = V and H = G. Z is the table plus its transpose, with a diagonal that leaves √2 ⟨vⱼ, gⱼ⟩."""
    span, c, drawn = spans[0].absorb(slot, vector)
    own = jnp.arange(len(c)) == span.row(slot)
    spans[0] = span = span.noted(slot, span.ahead(slot) * jnp.where(own, 1 - 0.5**0.5, 1).astype(c.dtype))
    return span.combine(drawn - span.table_sum(c) - span.table_dots(c), c)


def _rotated(spans: list[Span], route: Route, slot: Array, vector: Array, shape: Shape) -> Array:
    """Under isotropic noise the measurements may be rotated at will, so that each product opens one row.

    The rows not yet opened give a new vᵢ an image of length χ(rows left) / √n, which is turned onto row i.
    So F = H̄ − Z V̄ with Z triangular, and measurement vectors have an entry per product instead of M. The
    first row is the direction of the noise.
    """
    (span,), lengths = spans, shape.lengths
    assert lengths is not None
    if route == Route.BACK:
        return span.combine(-span.table_sum(vector), vector)
    rows, row = jnp.arange(len(lengths)), span.row(slot)
    opening = jnp.where(rows == row, lengths, 0).astype(span.top.ahead.dtype)
    if route == Route.NOISE:
        return opening * span.top.rows.vectors.shape[1] ** 0.5
    span, c, drawn = span.absorb(slot, vector)
    spans[0] = span = span.noted(slot, span.ahead(slot) - opening)
    return jnp.where((rows <= row) & (rows < shape.m), drawn - span.table_dots(c), 0)


def _haar(spans: list[Span], route: Route, slot: Array, vector: Array, shape: Shape) -> Array:
    """A rotation takes a new direction to a uniform one that is orthogonal to the images so far."""
    spans[route], c, _ = spans[route].absorb(slot, vector, with_draws=False)
    target = spans[route ^ 1]
    wanted = (c[target.row(slot)] != 0) & ((route < Route.LEFT) | (jnp.arange(len(vector)) < shape.m))
    spans[route ^ 1], _, _ = target.absorb(slot, jnp.where(wanted, target.draw(slot), 0), with_draws=False)
    return spans[route ^ 1].combine(c)


class Dice(NamedTuple):
    """How an ensemble is revealed.

    Attributes:
        product: Applies a route to a vector, taking a slot of the top blocks, and updates the list of spans.
        widths: The length of the vectors in each span.
        queues: For each route, the products with which it shares the slots; None if it takes no slot.
        with_draws: Whether the draws of filled blocks are still read.
    """

    product: Callable[[list[Span], Route, Array, Array, Shape], Array]
    widths: tuple[int, ...]
    queues: tuple[int | None, ...]
    with_draws: bool = True

    @classmethod
    def of(cls, ensemble: Ensemble, routes: set[Route]) -> "Dice":
        """The dice for a solver that takes these routes."""
        n, rows = ensemble.n, ensemble.rows
        left = (rows, rows) if routes & {Route.LEFT, Route.LEFT_BACK} else ()
        return {
            "gaussian": cls(_gaussian, (n, rows), (0, 1)),
            "symmetric": cls(_symmetric, (n,), (0, 0)),
            "hollow": cls(_symmetric, (n,), (0, 0)),
            "rotated": cls(_rotated, (n,), (0, None, None, None, 0)),
            "haar": cls(_haar, (n, n, *left), (0, 0, 1, 1), with_draws=False),
        }[ensemble.kind]


def row_lengths(ensemble: Ensemble, words: np.ndarray, m: int) -> np.ndarray | None:
    """`Shape.lengths`. NumPy draws them, since JAX's gamma sampler takes long to compile."""
    if ensemble.kind != "rotated":
        return None
    parts = 1 if np.dtype(ensemble.dtype).kind == "c" else 2
    freedom = np.maximum(m - np.arange(ensemble.rows), 0) / parts
    squares = parts * np.random.default_rng(words).standard_gamma(freedom) / ensemble.n
    return np.sqrt(squares).astype(np.finfo(ensemble.dtype).dtype)
