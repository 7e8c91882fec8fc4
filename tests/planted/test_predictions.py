"""The theory that comes with a planted model, against published values and the iterated recursions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxmf import channels, priors, theory
from jaxmf.planted import GLM, Spiked
from jaxmf.planted.predictions import predictions, transitions

slow = pytest.mark.slow


def rates(model, *names, alpha=1.0):
    found = transitions(model, alpha)
    return [found[name] for name in names]


@pytest.mark.parametrize(
    ("noise", "expected"), [(0, [0.4, 0.589246]), (1e-4, [0.566062, 0.591130]), (1e-2, [np.nan] * 2)]
)
def test_compressed_sensing(noise, expected, x64):
    model, alpha = GLM(priors.GaussBernoulli(0.4), channels.Gaussian(noise)), np.linspace(0.05, 2, 14)
    np.testing.assert_allclose(
        rates(model, "weak", "information", "algorithmic"), [np.nan, *expected], rtol=1e-4
    )
    found, iterated = predictions(model, alpha), theory.state_evolution(model.prior, model.channel, alpha)
    for name in ("mse", "overlap", "self_overlap", "generalization_error"):
        np.testing.assert_allclose(found[f"theory_{name}"], getattr(iterated, name), rtol=1e-3, atol=1e-15)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [0.5, 1, 1.12847]), ({"solver": "vamp", "spectrum": jnp.ones_like}, [1.5, 1, 1.5839])],
)
def test_phase_retrieval(options, expected):
    model = GLM(priors.Gaussian(), channels.Abs(), **options)
    np.testing.assert_allclose(rates(model, "weak", "information", "algorithmic"), expected, rtol=2e-4)


@slow
def test_a_spectrum_agrees_with_vamps_recursion(x64):
    model = GLM(priors.GaussBernoulli(0.4), channels.Probit(0.02), solver="vamp", spectrum=lambda u: 0.1**u)
    for rows in (300, 1500):
        values = model.singular_values(rows, 500, float)[: min(rows, 500)]
        iterated = theory.vamp_evolution(model.prior, model.channel, values, (rows, 500)).mse
        assert predictions(model, [rows / 500])["theory_mse"] == pytest.approx(float(iterated), rel=1e-3)


@slow
def test_students_have_their_own_lines():
    sparse, exact = priors.GaussBernoulli(0.2), channels.Gaussian()
    pursuit = GLM(sparse, exact, student=(priors.Penalty(l1=1.0), exact))
    np.testing.assert_allclose(rates(pursuit, "information", "algorithmic"), [0.2, 0.5111], rtol=2e-3)
    wrong = priors.GaussBernoulli(0.5, 0.0, 3.0), channels.Gaussian(0.01)
    learning = GLM(sparse, exact, student=wrong, learn=True, solver="vamp", spectrum=lambda u: 1 + 3 * u)
    assert transitions(learning)["algorithmic"] == pytest.approx(0.3554, rel=5e-3)
    below, above = predictions(learning, [0.3, 0.4])["theory_mse"]
    assert below > 0.05 and above < 1e-12


def test_spikes():
    rectangular = Spiked(priors.Gaussian(), 0.5, priors.Gaussian())
    np.testing.assert_allclose(predictions(rectangular, [0.2, 2])["theory_overlap"], [0, 0.7], atol=1e-4)
    np.testing.assert_allclose(
        rates(rectangular, "weak", "information", "spectral", alpha=2), 2**0.5, rtol=1e-4
    )
    sparse = Spiked(priors.GaussBernoulli(0.05), 1.0)
    np.testing.assert_allclose(rates(sparse, "algorithmic", "information"), [0.0025, 0.00608], rtol=1e-3)


@slow
def test_a_spike_with_a_mean_jumps_at_its_algorithmic_threshold():
    prior = priors.GaussBernoulli(0.02, 1.0, 0.01)
    weak, information, algorithmic = rates(Spiked(prior, 1.0), "weak", "information", "algorithmic")
    easy, hard = (
        predictions(Spiked(prior, share * algorithmic), [1])["theory_mse"][0] for share in (0.99, 1.01)
    )
    assert np.isnan(weak) and information > algorithmic and hard > 5 * easy
    assert hard == pytest.approx(
        float(theory.low_rank_evolution(prior, var=1.01 * algorithmic).mse), rel=1e-3
    )


@slow
def test_a_closure_compiles_once():
    traces = []

    def build(var):
        if isinstance(var, jax.core.Tracer):
            traces.append(var)
        return GLM(
            priors.Custom(lambda a, b: (b**2 * var / (1 + a * var) - jnp.log1p(a * var)) / 2),
            channels.Gaussian(),
        )

    counts = []
    for var in (1.0, 2.0):
        assert predictions(jax.tree_util.Partial(build, var=var), [0.25])["theory_mse"] == pytest.approx(
            0.75 * var, rel=1e-4
        )
        counts.append(len(traces))
    assert counts[0] == counts[1]


def test_models_without_a_theory_or_a_signal():
    uneven = GLM(priors.GaussBernoulli(0.2), channels.Gaussian(), spectrum=jnp.ones_like)
    assert predictions(uneven, [1.0]) == transitions(uneven) == {}
    assert predictions(GLM(priors.GaussBernoulli(0.0), channels.Gaussian()), [0.1])["theory_mse"] < 1e-30
