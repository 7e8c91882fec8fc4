"""A matrix that is revealed by adaptive questions has the law of one that is drawn beforehand."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxmf.planted.dice import Dice, Shape, row_lengths
from jaxmf.planted.matrices import Ensemble
from jaxmf.planted.products import Route
from jaxmf.planted.span import Span, Top

N, M, STEPS, DRAWS = 5, 4, 4, 6000
ROOM = STEPS + N


def question(answer):
    """Depends on all that has been seen, and breaks rotation invariance."""
    return jnp.tanh(3 * answer) + jnp.arange(1.0, len(answer) + 1) / 5


def interrogate(multiply, state, dtype):
    """Adaptive products both ways, then each column. Returns the questions, the answers and the matrix."""

    def step(carry, slot):
        state, x = carry
        x = jnp.where(slot < STEPS, x, jnp.arange(N) == slot - STEPS).astype(dtype)
        state, image = multiply(state, Route.FORWARD, slot, x)
        state, back = multiply(
            state, Route.BACK, slot, r := image * (1 + jnp.tanh(jnp.vdot(image, image).real))
        )
        return (state, question(back.real) + back / 3), (x, image, r, back)

    x, images, r, backs = jax.lax.scan(step, (state, jnp.ones(N, dtype)), jnp.arange(ROOM))[1]
    return x, images, r, backs, images[STEPS:].T


@functools.cache
def revealed(kind, dtype):
    rows = {"gaussian": M, "rotated": ROOM}.get(kind, N)
    ensemble = Ensemble(kind, N, rows, np.dtype(dtype))
    dice = Dice.of(ensemble, {Route.FORWARD})
    both = dice.queues[0] == dice.queues[1]
    block = ROOM * (1 + both)

    def one(key, lengths):
        draws = (
            ensemble.draw(k, jnp.arange(block), w)
            for k, w in zip(jax.random.split(key), dice.widths, strict=False)
        )
        spans = [
            Span(Top.empty(block, block, d.shape[1], dice.tables, dtype), (), (d,), jnp.int32(0))
            for d in draws
        ]

        def multiply(spans, route, slot, vector):
            spans = list(spans)
            return spans, dice.product(
                spans, route, 2 * slot + route if both else slot, vector, Shape(M, lengths)
            )

        return interrogate(multiply, spans, dtype)

    lengths = [row_lengths(ensemble, np.array([k]), M) for k in range(DRAWS)]
    keys = jax.random.split(jax.random.key(0), DRAWS)
    return [
        np.asarray(part)
        for part in jax.jit(jax.vmap(one))(keys, np.array(lengths) if kind == "rotated" else None)
    ]


def statistics(x, images, r, backs, matrix):
    """None changes when the measurements are rotated."""
    late = STEPS - 1
    gram = np.einsum("kij,kil->kjl", matrix.conj(), matrix)
    return (
        backs[:, late, 0].real,
        np.linalg.norm(images[:, late], axis=1),
        gram[:, 0, 0].real,
        gram[:, 0, 1].real,
    )


def drawn(matrices):
    def one(F):
        return interrogate(
            lambda _, route, slot, v: (None, F.conj().T @ v if route else F @ v), None, F.dtype
        )

    return [np.asarray(part) for part in jax.jit(jax.vmap(one))(matrices)]


def right_and_wrong(kind, dtype):
    """The ensemble, and one that has the same limit at large N."""
    rng = np.random.default_rng(0)
    shape = DRAWS, M if kind in ("gaussian", "rotated") else N, N
    noise = rng.standard_normal(shape) / N**0.5
    if dtype == "complex64":
        noise = (noise + 1j * rng.standard_normal(shape) / N**0.5) / 2**0.5
    if kind == "symmetric":
        noise = (noise + noise.swapaxes(1, 2)) / 2**0.5
        return noise, noise * np.where(np.eye(N), 0.5**0.5, 1)
    if kind == "haar":
        q, r = np.linalg.qr(noise)
        return q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None], q
    return noise, noise / np.linalg.norm(noise, axis=2, keepdims=True)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        *((kind, "float32") for kind in ("gaussian", "rotated", "symmetric", "haar")),
        ("gaussian", "complex64"),
        *(pytest.param(kind, "complex64", marks=pytest.mark.slow) for kind in ("rotated", "haar")),
    ],
)
def test_the_revealed_matrix_is_one_linear_map_with_the_right_law(kind, dtype):
    x, images, r, backs, matrix = lazy = revealed(kind, dtype)
    np.testing.assert_allclose(np.einsum("kij,ktj->kti", matrix, x), images, atol=2e-3, rtol=2e-3)
    scale = np.linalg.norm(r, axis=2, keepdims=True) + 1e-6
    np.testing.assert_allclose(np.einsum("kij,kti->ktj", matrix.conj(), r) / scale, backs / scale, atol=2e-3)

    def least_p(matrices):
        other = drawn(matrices.astype(dtype))
        pairs = [*zip(statistics(*lazy), statistics(*other), strict=True)]
        if kind == "haar":
            # Only rounding tells the norms of a rotation apart.
            pairs = [(part[:, 0, 0].real, other[k][:, 0, 0].real) for k, part in ((1, images), (4, matrix))]
            pairs.append((images[:, STEPS - 1, 2].real, other[1][:, STEPS - 1, 2].real))
        return min(stats.ks_2samp(*pair, method="asymp").pvalue for pair in pairs)

    right, wrong = right_and_wrong(kind, dtype)
    assert least_p(right) > 1e-3
    assert least_p(wrong) < 1e-5
