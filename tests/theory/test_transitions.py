"""Thresholds and free entropies against independent values and against each other."""

import jax
import numpy as np
import pytest

from jaxmf import InputError, channels, priors, theory

sparse = jax.jit(
    jax.vmap(lambda rho, noise: theory.thresholds(priors.GaussBernoulli(rho), channels.Gaussian(noise)))
)
PRECISIONS = pytest.mark.parametrize(("bits", "tol"), [(64, 1e-7), (32, 1e-4)])


def rates(found):
    return np.transpose([found.spinodal, found.information, found.algorithmic])


def padded(rho, noise):
    """One shape for all calls, and so one compilation."""
    return rates(sparse(np.resize(rho, 40), np.resize(noise, 40)))[: len(rho)]


@pytest.mark.accelerator
@PRECISIONS
def test_known_thresholds_and_their_absence(bits, tol):
    with jax.enable_x64(bits == 64):
        found = padded([0.4, 0.4, 0.4, 1.0, 0.0], [0, 1e-4, 1e-2, 0, 0])
    expected = [[0.4, 0.4, 0.589246], [0.54219673, 0.56606218, 0.59112992]] + [[np.nan] * 3] * 3
    np.testing.assert_allclose(found, expected, atol=tol)


@PRECISIONS
def test_sparse_thresholds_match_the_reference(reference, bits, tol):
    rows = [[float(rho), 0, float(rho), float(rho), alpha] for rho, alpha in reference["alpha_bp"].items()]
    for rho, by_noise in reference["noisy_thresholds_by_rho_delta"].items():
        for noise, known in by_noise.items():
            names = "alpha_low_spinodal", "alpha_it", "alpha_algorithmic"
            rows.append([float(rho), float(noise), *(known[name] if known else np.nan for name in names)])
    rows, faint = np.array(rows), reference["alpha_it_rho_0.4_by_delta"]
    with jax.enable_x64(bits == 64):
        np.testing.assert_allclose(padded(rows[:, 0], rows[:, 1]), rows[:, 2:], atol=tol)
        found = padded([0.4] * len(faint), list(map(float, faint)))
    np.testing.assert_allclose(found[:, 1], list(faint.values()), atol=tol)


def test_the_transition_ends_at_the_critical_noise(x64):
    noise = float(theory.critical_noise(priors.GaussBernoulli(0.4)))
    assert noise == pytest.approx(0.0006423037, rel=1e-6)
    assert np.isfinite(padded([0.4] * 2, [0.999 * noise, 1.001 * noise])).tolist() == [
        [True] * 3,
        [False] * 3,
    ]


@pytest.mark.slow
def test_a_narrow_slab_ties_when_its_support_is_known(x64):
    prior, channel = priors.GaussBernoulli(0.3, 5.0, 0.01), channels.Gaussian()
    alpha = float(theory.thresholds(prior, channel).information)
    # Knowing the support leaves the share 1 − α/ρ of the slab's variance.
    errors = [0.01 * (0.3 - alpha), float(theory.state_evolution(prior, channel, alpha).mse)]
    low, high = theory.free_entropy(prior, channel, alpha, errors)
    assert 0.1 < alpha < 0.3 and float(low) == pytest.approx(float(high), abs=1e-6)


@pytest.mark.slow
def test_outliers_alone_cost_their_share_of_the_measurements():
    model = priors.GaussBernoulli(0.2), channels.Outliers(fraction=0.05)
    assert float(theory.thresholds(*model).information) == pytest.approx(0.2 / 0.95, abs=1e-4)
    found = theory.state_evolution(*model, 0.8)
    assert found.converged and found.mse < 1e-12


GLMS = {
    "perceptron": (priors.Binary, channels.Sign, [0, 1.24468399, 1.49263182], 0),
    "phase retrieval": (priors.Gaussian, channels.Abs, [1, 1, 1.12847141], 0.5),
    "binary signal": (priors.Binary, channels.Gaussian, [0, 0, 0.47951597], 0),
}


@pytest.mark.parametrize(("bits", "tol"), [(64, 1e-7), pytest.param(32, 1e-4, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", GLMS)
def test_thresholds_of_generalized_linear_models(name, bits, tol):
    prior, channel, expected, weak = GLMS[name]
    with jax.enable_x64(bits == 64):
        np.testing.assert_allclose(rates(theory.thresholds(prior(), channel())), expected, atol=tol)
        if weak or bits == 32:
            assert float(theory.weak_threshold(prior(), channel())) == pytest.approx(weak, abs=tol)


@pytest.mark.slow
def test_complex_phase_retrieval_has_its_known_thresholds(x64):
    model = priors.ComplexGaussBernoulli(1.0), channels.Abs()
    assert float(theory.weak_threshold(*model)) == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(rates(theory.thresholds(*model)), [2, 2, 2.027], atol=1e-3)


@pytest.mark.slow
def test_a_prior_given_by_log_z_has_the_same_thresholds(x64):
    custom = priors.Custom(lambda a, b, rho: priors.GaussBernoulli(rho).log_z(a, b), rho=0.4)
    found = theory.thresholds(custom, channels.Gaussian(1e-4))
    np.testing.assert_allclose(rates(found), padded([0.4], [1e-4])[0], atol=1e-6)


@pytest.mark.slow
def test_gradients_match_finite_differences(x64):
    def stacked(point):
        found = theory.thresholds(priors.GaussBernoulli(point[0]), channels.Gaussian(point[1] * 1e-4))
        return jax.numpy.stack(jax.tree.leaves(found))

    slopes = jax.jit(jax.vmap(jax.jacrev(stacked)))(np.array([[0.4, 1], [0.4, 0], [0.4, 100]]))
    h = 1e-4
    near = padded([0.4 + h, 0.4 - h, 0.4, 0.4, 0.4 + h, 0.4 - h], 1e-4 * np.array([1, 1, 1 + h, 1 - h, 0, 0]))
    differences = (near[::2] - near[1::2]) / (2 * h)
    np.testing.assert_allclose(slopes[0].T, differences[:2], rtol=1e-5)
    np.testing.assert_allclose(slopes[1, :, 0], differences[2], rtol=1e-5)
    np.testing.assert_array_equal(slopes[2], 0)


def test_the_free_entropy_has_two_equal_maxima_at_the_information_threshold(x64):
    model, mse = (
        (priors.GaussBernoulli(0.4), channels.Gaussian(1e-4)),
        np.array([5.761752484e-4, 0.073696254]),
    )
    values = np.asarray(theory.free_entropy(*model, 0.5660621776085217, mse[:, None] * [0.99, 1, 1.01]))
    assert values.argmax(1).tolist() == [1, 1]
    assert values[0, 1] == pytest.approx(values[1, 1], abs=1e-10)


def test_the_free_entropy_is_the_evidence_of_ridge_regression(x64):
    n, noise = 600, 0.1
    F = np.random.default_rng(0).normal(size=(n // 2, n)) / n**0.5
    evidence = -np.linalg.slogdet(2 * np.pi * np.e * (F @ F.T + noise * np.eye(n // 2)))[1] / (2 * n)
    found = theory.free_entropy(priors.Gaussian(), channels.Gaussian(noise), 0.5, np.linspace(0.4, 0.8, 60))
    assert np.max(found) == pytest.approx(evidence, abs=3e-3)


def test_remaining_reference_values(reference, x64):
    for name, nonnegative in ("alpha_l1_signed", False), ("alpha_l1_nonnegative", True):
        found = theory.l1_threshold(np.array(list(reference[name]), float), nonnegative=nonnegative)
        np.testing.assert_allclose(found, list(reference[name].values()), atol=1e-9)
    for rho, known in reference["mmse_by_rho_sigma2"].items():
        found = theory.fixed_points(
            priors.GaussBernoulli(float(rho)), channels.Gaussian(), np.array(list(known), float)
        )
        np.testing.assert_allclose(found.mse, list(known.values()), rtol=1e-7)
    for rho, known in reference["delta_critical"].items():
        assert float(theory.critical_noise(priors.GaussBernoulli(float(rho)))) == pytest.approx(
            known, rel=1e-6
        )


def test_swapped_arguments_are_refused():
    with pytest.raises(InputError, match="expected a prior and a channel, got Gaussian and GaussBernoulli"):
        theory.thresholds(channels.Gaussian(), priors.GaussBernoulli(0.1))
