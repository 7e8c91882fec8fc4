import jax
import numpy as np
import pytest
from scipy.special import softmax

from jaxmf import priors, theory


def test_a_gaussian_spike_has_the_overlap_of_pca():
    variances = np.array([0.1, 0.5, 0.9, 1.5], np.float32)
    found = jax.vmap(lambda var: theory.low_rank_evolution(priors.Gaussian(), var=var))(variances)
    assert found.converged.all()
    np.testing.assert_allclose(found.overlap, np.maximum(1 - variances, 0), atol=1e-4)
    np.testing.assert_allclose(found.mse, np.minimum(variances, 1), atol=1e-4)


def test_a_rectangular_gaussian_model_has_its_closed_form():
    found = theory.low_rank_evolution(priors.Gaussian(), priors.Gaussian(), var=0.5, alpha=2.0)
    assert found.overlap == pytest.approx((2 - 0.25) / (2 + 0.5), abs=1e-4)


@pytest.mark.parametrize("snr", [1e-4, 0.05, 2.0, 40.0])
def test_the_overlap_of_clusters_matches_sampling(snr):
    clusters = priors.Clusters(5)
    corners = np.asarray(clusters.corners())
    fields = snr * corners[0] + snr**0.5 * np.random.default_rng(0).standard_normal((50_000, 4))
    sampled = np.mean((softmax(fields @ corners.T, 1) @ corners) ** 2)
    assert jax.jit(clusters.overlap)(np.float32(1 / snr)) == pytest.approx(sampled, rel=0.02)


def test_only_a_sparse_spike_has_a_hard_phase():
    rho = np.array([0.05, 0.6], np.float32)
    found = jax.vmap(lambda rho: theory.low_rank_thresholds(priors.GaussBernoulli(rho)))(rho)
    np.testing.assert_allclose(found.algorithmic, rho**2, rtol=1e-5)
    assert found.information[1] == pytest.approx(rho[1] ** 2, rel=1e-3)

    # At the threshold, the best informative point of the mutual information ties with the blind one.
    prior, var = priors.GaussBernoulli(rho[0]), float(found.information[0])
    q = np.linspace(0.4, 1, 200, dtype=np.float32) * rho[0]
    informed = (rho[0] - q) ** 2 / (4 * var) + jax.jit(jax.vmap(prior.information))(var / q)
    assert var > 2 * rho[0] ** 2 and informed.min() == pytest.approx(rho[0] ** 2 / (4 * var), rel=2e-3)
