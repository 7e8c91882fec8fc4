"""Random matrices that are never drawn: only what a solver asks about them is.

The idea is Y. M. Lu's ("Householder Dice", IEEE Trans. Inf. Theory 67(12), 2021). Let the rows of V and U be
orthonormal bases of what F and Fᴴ have been applied to. By rotation invariance, F on the rest is independent
of all that has been seen. So a new direction vⱼ gets a fresh Gaussian image gⱼ, corrected to agree with the
rows that are known, and a new uᵢ likewise gets hᵢ:

    F vⱼ = gⱼ + Σᵢ uᵢ (⟨hᵢ, vⱼ⟩ − ⟨uᵢ, gⱼ⟩), over the uᵢ that came before vⱼ.

The law is exact at finite N. T products take O(N T) memory and O(N T²) time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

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
    """A span's table holds the brackets, a row for each of its directions."""
    target = spans[1 - route]
    source, new = spans[route].absorb(slot, vector)
    brackets = jnp.where(target.rows < target.top.used, new.seen - target.ahead(slot), 0)
    spans[route] = source.noted(slot, brackets)
    return target.combine(new.known + new.length * brackets, new.coordinates)


def _symmetric(spans: list[Span], route: Route, slot: Array, vector: Array, shape: Shape) -> Array:
    """U = V and H = G; and ⟨vⱼ, F vⱼ⟩ = √2 ⟨vⱼ, gⱼ⟩."""
    span, new = spans[0].absorb(slot, vector)
    diagonal = jnp.where(span.rows == span.row(slot), (2**0.5 - 1) * new.seen, 0)
    brackets = jnp.where(span.rows < span.row(slot), new.seen - span.ahead(slot), diagonal)
    spans[0] = span.noted(slot, brackets)
    return span.combine(new.known + new.length * brackets, new.coordinates)


def _rotated(spans: list[Span], route: Route, slot: Array, vector: Array, shape: Shape) -> Array:
    """Under isotropic noise the measurements may be rotated at will, so that each product opens one row.

    The rows not yet opened give a new vⱼ an image of length χ(rows left) / √n, which is turned onto row j.
    That row is χ vⱼ + hⱼ less its part in V, and measurement vectors have an entry per product instead of M.
    The tables hold F vⱼ, and the coordinates of row j − hⱼ. The first row is the direction of the noise.
    """
    (span,), lengths = spans, shape.lengths
    assert lengths is not None
    if route == Route.BACK:
        return span.combine(span.table_sum(vector), vector)
    opening = jnp.where(span.rows == span.row(slot), lengths, 0).astype(span.top.ahead.dtype)
    if route == Route.NOISE:
        return opening * span.top.probes.shape[1] ** 0.5
    span, new = span.absorb(slot, vector)
    image = jnp.where(span.rows < jnp.minimum(span.row(slot), shape.m), new.seen, opening)
    spans[0] = span.noted(slot, image, opening - span.ahead(slot))
    return new.known + new.length * image


def _haar(spans: list[Span], route: Route, slot: Array, vector: Array, shape: Shape) -> Array:
    """A rotation takes a new direction to a uniform one that is orthogonal to the images so far."""
    spans[route], new = spans[route].absorb(slot, vector)
    wanted = (new.length > 0) & ((route < Route.LEFT) | (jnp.arange(len(vector)) < shape.m))
    spans[route ^ 1], _ = spans[route ^ 1].absorb(slot, jnp.where(wanted, spans[route ^ 1].draw(slot), 0))
    return spans[route ^ 1].combine(new.coordinates)


class Dice(NamedTuple):
    """How an ensemble is revealed.

    Attributes:
        product: Applies a route to a vector, taking a slot of the top blocks, and updates the list of spans.
        widths: The length of the vectors in each span.
        queues: For each route, the products with which it shares the slots; None if it takes no slot.
        tables: How many tables each span keeps. With none, the draws of filled blocks are not read again.
    """

    product: Callable[[list[Span], Route, Array, Array, Shape], Array]
    widths: tuple[int, ...]
    queues: tuple[int | None, ...]
    tables: int = 1

    @classmethod
    def of(cls, ensemble: Ensemble, routes: set[Route]) -> "Dice":
        """The dice for a solver that takes these routes."""
        n, rows = ensemble.n, ensemble.rows
        left = (rows, rows) if routes & {Route.LEFT, Route.LEFT_BACK} else ()
        return {
            "gaussian": cls(_gaussian, (n, rows), (0, 1)),
            "symmetric": cls(_symmetric, (n,), (0, 0)),
            "hollow": cls(_symmetric, (n,), (0, 0)),
            "rotated": cls(_rotated, (n,), (0, None, None, None, 0), tables=2),
            "haar": cls(_haar, (n, n, *left), (0, 0, 1, 1), tables=0),
        }[ensemble.kind]


def row_lengths(ensemble: Ensemble, words: np.ndarray, m: Any) -> np.ndarray | None:
    """`Shape.lengths`, for one instance or for lanes. JAX's gamma sampler would take long to compile."""
    if ensemble.kind != "rotated":
        return None
    if np.ndim(m):
        return np.stack([row_lengths(ensemble, *lane) for lane in zip(words, m, strict=True)])
    parts = 1 if np.dtype(ensemble.dtype).kind == "c" else 2
    freedom = np.maximum(m - np.arange(ensemble.rows), 0) / parts
    squares = parts * np.random.default_rng(words).standard_gamma(freedom) / ensemble.n
    return np.sqrt(squares).astype(np.finfo(ensemble.dtype).dtype)
