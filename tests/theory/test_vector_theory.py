"""The theory of vector-valued entries, against independent values and against the scalar theory."""

import json

import jax
import numpy as np
import pytest

from jaxmf import InputError, channels, priors, theory

WEIGHTS, COMMITTEE = priors.Vector(priors.Gaussian(), 2), channels.Committee()


def test_the_committee_of_two_has_its_overlaps(data):
    _, *cases = json.loads((data.parent / "learning.json").read_text())["committee"]["cases"]
    found = theory.state_evolution(WEIGHTS, COMMITTEE, np.array([case["alpha"] for case in cases]))
    assert found.converged.all()
    np.testing.assert_allclose(found.overlap[:, 0], [[c["q_d"], c["q_a"]] for c in cases], rtol=2e-4)
    np.testing.assert_allclose(found.mse, 1 - found.overlap[:, 1, 1], atol=1e-5)


@pytest.mark.slow
def test_the_committee_of_two_specializes():
    assert theory.specialization(WEIGHTS, COMMITTEE) == pytest.approx(2.0523824, rel=1e-5)


@pytest.mark.slow
def test_two_classes_are_a_perceptron_on_the_difference_of_their_weights():
    two = theory.state_evolution(WEIGHTS, channels.Argmax(0.1), 3.0)
    one = theory.state_evolution(priors.Gaussian(), channels.Sign(0.1), 3.0)
    np.testing.assert_allclose(two.overlap, (1 - one.mse) / 2 * np.array([[1, -1], [-1, 1]]), rtol=1e-4)
    angle = np.arctan2(np.sqrt(one.mse + 0.1), np.sqrt(1 - one.mse))
    assert two.generalization_error == pytest.approx(angle / np.pi, rel=1e-3)


@pytest.mark.slow
def test_independent_columns_have_the_scalar_theory_and_a_shared_support_does_better():
    prior, channel, alpha = priors.GaussBernoulli(0.3), channels.Gaussian(1e-3), np.array([0.42, 0.7])
    alone, mse = theory.state_evolution(prior, channel, alpha), np.array([0.1, 1e-3])
    np.testing.assert_allclose(
        theory.state_evolution(priors.Vector(prior, 2), channel, alpha).mse, alone.mse, 1e-3
    )
    both, one = (theory.free_entropy(p, channel, alpha, mse) for p in (priors.Vector(prior, 2), prior))
    np.testing.assert_allclose(both, one, atol=2e-4)
    assert theory.state_evolution(priors.Vector(prior, 2, True), channel, alpha).mse[0] < alone.mse[0] / 2


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("alpha", [1.5, 3.0])
def test_the_fixed_point_is_stationary_and_has_its_gradient(alpha):
    def error(alpha):
        return theory.state_evolution(WEIGHTS, COMMITTEE, alpha).mse

    slope = (error(alpha + 1e-4) - error(alpha - 1e-4)) / 2e-4
    assert float(jax.grad(error)(alpha)) == pytest.approx(float(slope), rel=1e-4)
    v, way = np.eye(2) - theory.state_evolution(WEIGHTS, COMMITTEE, alpha).overlap, np.ones((2, 2))
    below, at, above = theory.free_entropy(
        WEIGHTS, COMMITTEE, alpha, v + np.array([-1, 0, 1])[:, None, None] * way / 1e3
    )
    assert abs(above - below) < 0.05 * (2 * at - above - below)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: theory.state_evolution(WEIGHTS, COMMITTEE, 1.0, learn=True), "no student"),
        (lambda: theory.state_evolution(WEIGHTS, channels.Sign(), 1.0), "takes Committee"),
        (
            lambda: theory.state_evolution(priors.Vector(priors.Laplace(), 2), COMMITTEE, 1.0),
            "needs a Gaussian",
        ),
        (lambda: theory.state_evolution(priors.Vector(priors.Binary(), 6), COMMITTEE, 1.0), "at most 5"),
        (lambda: theory.state_evolution(priors.Gaussian(), COMMITTEE, 1.0), "Committee"),
        (lambda: theory.thresholds(WEIGHTS, COMMITTEE), "serves amp"),
    ],
)
def test_what_has_no_such_theory_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
