"""The sweeps of generalized linear models and of seeded sensing change phase where theory says."""

import numpy as np
import pytest

import jaxmf
from jaxmf.problems.sensing import glm
from jaxmf.problems.sensing import seeded as seeded_sensing


def success(problem, alphas, **parameters):
    results = jaxmf.sweep(problem, {"alpha": alphas}, parameters, trials=4, progress=False)
    return results.success.mean("trial").values.tolist()


def test_the_perceptron_learns_its_teacher_above_the_threshold():
    assert success("glm", [1.0, 2.2], n=400) == [0, 1]


@pytest.mark.slow
def test_phase_retrieval_succeeds_with_either_sign():
    assert success("glm", [0.9, 2.0, 3.0], n=500, prior="gaussian", channel="abs") == [0, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize(("prior", "channel"), list(zip([*glm.PRIORS][::-1] * 2, glm.CHANNELS, strict=False)))
def test_every_model_runs_and_has_a_theory(prior, channel):
    settings = {"prior": prior, "channel": channel, "rho": 0.3, "noise": 1e-3}
    results = jaxmf.sweep("glm", {"alpha": [0.3, 8.0]}, settings | {"n": 300}, trials=8, progress=False)
    assert results.mse.sel(alpha=8.0).mean() < 0.8 * results.mse.sel(alpha=0.3).mean()
    np.testing.assert_allclose(results.mse.mean("trial"), results.theory_mse, rtol=0.25, atol=2e-3)
    lines = [at for name, at in glm.PROBLEM.thresholds("alpha", settings).items() if "weak" not in name]
    assert lines == sorted(lines)


@pytest.mark.slow
def test_seeded_sensing_succeeds_between_its_line_and_amps():
    settings = {"rho": 0.4, "n": 2**13, "max_steps": 400, "dtype": "float64"}
    limit, seeded, plain = map(float, seeded_sensing.PROBLEM.thresholds("alpha", settings).values())
    assert limit < seeded < 0.52 < plain
    assert success("seeded-sensing", [0.38, 0.52], **settings) == [0, 1]
