"""Rows of a few numbers: their priors and channels against derivatives, sums and samples."""

import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import multivariate_normal

from jaxmf import InputError, channels, priors
from jaxmf.channels.vector import by_rows
from jaxmf.numerics.orthants import log_average, signs


def coupling(size, strength=1.0):
    root = np.random.default_rng(size).standard_normal((size, 3 * size))
    return strength * root @ root.T / (3 * size)


def field(size):
    return np.random.default_rng(0).standard_normal(size)


def with_derivatives(function, x):
    """What a function returns, and the derivatives that its second and third results claim to be."""
    slope, curvature = jax.jit(jax.jacfwd(lambda x: function(x)[:2]))(x)
    return jax.jit(function)(x), slope, curvature


class Opaque(priors.Prior):
    """A prior that shows only its tilt."""

    inside: priors.Prior

    def tilt(self, a, b):
        return self.inside.tilt(a, b)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("shared", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_sparse_row_has_the_moments_of_its_log_z_and_of_its_samples(shared):
    prior, a, b = priors.Vector(priors.GaussBernoulli(0.4, 0.3, 2.0), 3, shared), coupling(3), field(3)
    found, slope, curvature = with_derivatives(lambda b: prior.tilt(a, b), b)
    np.testing.assert_allclose(found.mean, slope, atol=1e-10)
    np.testing.assert_allclose(found.var, curvature, atol=1e-10)
    x = np.asarray(prior.sample(jax.random.key(0), (200_000,)))
    assert ((x == 0).all(1) == (x == 0).any(1)).all() == shared
    assert found.log_z == pytest.approx(np.log(np.exp(x @ b - (x @ a * x).sum(1) / 2).mean()), abs=0.01)


def test_a_sparse_row_keeps_its_support_at_a_precision_that_rounding_would_swamp():
    a, x = np.float32(coupling(2, 1e9)), np.float32([1.5, 0])
    found = eqx.filter_jit(priors.Vector(priors.GaussBernoulli(0.3), 2).tilt)(a, a @ x)
    np.testing.assert_allclose(found.mean, x, atol=1e-6)
    np.testing.assert_allclose(np.diag(found.var) * a[0, 0], [1, 0], atol=0.01)


@pytest.mark.parametrize(("inside", "error"), [(priors.Gaussian(0.5, 2.0), 1e-4), (priors.Binary(0.6), 0.03)])
def test_any_other_prior_is_solved_closely(inside, error):
    a, b = np.float32(coupling(4, 0.7)), np.float32(field(4))
    for found, exact in zip(
        *(eqx.filter_jit(priors.Vector(p, 4).tilt)(a, b) for p in (Opaque(inside), inside)), strict=True
    ):
        np.testing.assert_allclose(found, exact, atol=error)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("size", [2, *(pytest.param(size, marks=pytest.mark.slow) for size in (1, 3, 4, 5))])
def test_an_orthant_has_scipys_probability_and_its_own_derivatives(size):
    mean, cov, table = field(size), coupling(size), jnp.asarray((signs(size) > 0).all(1))
    found, slope, curvature = with_derivatives(lambda mean: log_average(table, mean, cov), mean)
    expected = multivariate_normal(-mean, cov, seed=0, abseps=1e-7, releps=1e-7).cdf(np.zeros(size))
    assert np.exp(found.log_z) == pytest.approx(expected, abs=2e-6)
    np.testing.assert_allclose(found.mean, slope, atol=1e-4)
    np.testing.assert_allclose(found.var, curvature, atol=1e-4)


@pytest.mark.parametrize(
    ("channel", "size"),
    [
        (channels.Committee(), 2),
        pytest.param(channels.Committee(0.3), 3, marks=pytest.mark.slow),
        (channels.Argmax(), 3),
        pytest.param(channels.Argmax(0.1), 6, marks=pytest.mark.slow),
    ],
)
def test_a_label_has_the_chance_and_the_posterior_of_its_samples(channel, size):
    omega, v = np.float32(field(size) / 2), np.float32(coupling(size))
    z = np.float32(np.random.default_rng(1).multivariate_normal(omega, v, 200_000))
    y, labels = np.asarray(channel.sample(jax.random.key(0), z)), channel.row_labels(size)
    assert set(np.unique(y)) == set(labels)
    scores = eqx.filter_jit(channel.score_rows)(np.float32(labels), omega, v)
    for label, log_z, g, dg in zip(labels, *scores, strict=True):
        assert np.exp(log_z) == pytest.approx((y == label).mean(), abs=0.005)
        np.testing.assert_allclose(omega + v @ g, z[y == label].mean(0), atol=0.03)
        np.testing.assert_allclose(v + v @ dg @ v, np.cov(z[y == label].T), atol=0.04)


@pytest.mark.slow
def test_a_channel_of_one_number_reads_each_number_of_a_row():
    y, omega, v = np.float32([1, -1, 1]), np.float32(field(3)), np.float32(coupling(3))
    white, each = (
        eqx.filter_jit(by_rows(channels.Gaussian(var)).score_rows)(y[None], omega[None], v)
        for var in (0.2, [0.2])
    )
    assert white.log_z == pytest.approx(multivariate_normal(omega, v + 0.2 * np.eye(3)).logpdf(y), abs=1e-5)
    orthant = jax.jit(log_average)(jnp.asarray((signs(3) == y).all(1)), omega, v)
    pairs = (
        zip(white, each, strict=True),
        zip(orthant, eqx.filter_jit(by_rows(channels.Sign()).score_rows)(y, omega, v), strict=True),
    )
    for exact, found in itertools.chain(*pairs):
        np.testing.assert_allclose(np.squeeze(found), np.squeeze(exact), atol=0.02)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: priors.Vector(priors.Gaussian(), 0), "size"),
        (lambda: priors.Vector(priors.ComplexGaussBernoulli(0.1), 2), "real prior"),
        (lambda: priors.Vector(priors.Vector(priors.Binary(), 2), 2), "one number"),
        (lambda: priors.Vector(priors.Laplace(), 2, shared_support=True), "shared support"),
    ],
)
def test_a_bad_vector_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
