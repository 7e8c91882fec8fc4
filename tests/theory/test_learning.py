"""Students, minimizers and generalization, against independent values and closed forms."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxmf import channels, priors, theory
from jaxmf.solve import Status

pytestmark = pytest.mark.usefixtures("x64")
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def known(data):
    return json.loads((data.parent / "learning.json").read_text())


def signal(name, case):
    rho = case.get("rho", 1.0)
    if name == "ternary":
        return priors.Discrete([-1.0, 0.0, 1.0], [rho / 2, 1 - rho, rho / 2])
    return priors.GaussBernoulli(rho) if "bernoulli" in name else getattr(priors, name.title())()


def channel_of(case):
    if case["channel"] == "door":
        return channels.Door(case["K"])
    return {"sign": channels.Sign, "gaussian": channels.Gaussian, "relu": channels.ReLU}[case["channel"]](
        case["var"]
    )


@pytest.mark.parametrize("loss", ["hinge", *(pytest.param(x, marks=slow) for x in ("square", "logistic"))])
def test_minimizers(known, loss):
    names = {
        "m": "overlap",
        "q": "self_overlap",
        "mse": "mse",
        "generalization_error": "generalization_error",
    }
    for case in (case for case in known["erm"]["cases"] if case["loss"] == loss):
        student = priors.Penalty(l2=case["l2"]), channels.Loss(loss)
        found = theory.state_evolution(priors.Gaussian(), channel_of(case), case["alpha"], student=student)
        assert found.converged
        for key in names.keys() & case.keys():
            assert getattr(found, names[key]) == pytest.approx(case[key], rel=1e-6)


@slow
def test_a_loss_and_a_penalty_of_the_users_own():
    def errors(penalty, loss):
        found = theory.state_evolution(
            priors.Gaussian(), channels.Sign(0.1), 2.0, student=(penalty, loss), tol=1e-7
        )
        assert found.converged
        return found.mse, found.generalization_error

    own = (
        priors.Penalty(l2=0.5, function=lambda x: 0.2 * jnp.abs(x)),
        channels.Loss(lambda y, z: jnp.maximum(0, 1 - y * z)),
    )
    np.testing.assert_allclose(
        errors(*own), errors(priors.Penalty(0.2, 0.5), channels.Loss("hinge")), rtol=5e-4
    )


@slow
def test_bayes_optimal_generalization(known):
    for case in known["bayes_generalization"]["cases"]:
        found = theory.state_evolution(signal(case["prior"], case), channels.Sign(case["var"]), case["alpha"])
        expected = case["mse"], 1 - case["mse"], case["generalization_error"]
        np.testing.assert_allclose(
            [found.mse, found.overlap, found.generalization_error], expected, rtol=1e-6
        )


@slow
def test_thresholds(known):
    for case in known["thresholds"]["cases"]:
        model = signal(case["prior"], case), channel_of(case)
        found = theory.thresholds(*model)
        expected = np.array([case["information"], case["algorithmic"]], float)
        np.testing.assert_allclose([found.information, found.algorithmic], expected, rtol=1e-4)
        if "uninformed_instability" in case:
            assert theory.weak_threshold(*model) == pytest.approx(case["uninformed_instability"], rel=1e-4)


@pytest.mark.parametrize("index", [0, 1, *(pytest.param(x, marks=slow) for x in (2, 3))])
def test_wrong_students_on_discrete_signals(known, index):
    case = known["mismatch"]["cases"][index]
    model = signal(case["signal"], case), channels.Gaussian(case["var"]), case["alpha"]
    if case["student"] == "lasso":
        found = theory.lasso_evolution(*model, case["l1"])
    else:
        student = priors.GaussBernoulli(case["student_rho"]), channels.Gaussian(case["student_var"])
        found = theory.state_evolution(*model, student=student)
    assert found.converged and found.mse == pytest.approx(case["mse"], rel=1e-6, abs=1e-20)


def test_vamp_with_ridge_has_its_closed_form():
    values, noise, l2 = np.geomspace(2, 0.1, 30), 0.1, 0.3
    student = priors.Penalty(l2=l2), channels.Loss("square")
    found = theory.vamp_evolution(
        priors.Gaussian(), channels.Gaussian(noise), values, (30, 50), student=student
    )
    exact = (20 + np.sum((l2**2 + noise * values**2) / (l2 + values**2) ** 2)) / 50
    assert found.converged and found.mse == pytest.approx(exact, rel=1e-7)


@slow
def test_vamp_learns_the_true_model():
    model = priors.GaussBernoulli(0.3), channels.Probit(0.05), np.geomspace(3, 0.3, 40), (60, 40)
    student = priors.GaussBernoulli(0.6), channels.Probit(0.05)
    found = theory.vamp_evolution(*model, student=student, learn=True, freeze=["var", "mean"], tol=1e-9)
    assert found.student[0].rho == pytest.approx(0.3, rel=1e-4)
    assert found.mse == pytest.approx(float(theory.vamp_evolution(*model).mse), rel=1e-5)


def test_orthogonal_columns_allow_weak_phase_retrieval_from_three_halves():
    def error(rows):
        values = np.full(100, (rows / 100) ** 0.5)
        return theory.vamp_evolution(priors.Gaussian(), channels.Abs(), values, (rows, 100)).mse

    np.testing.assert_allclose([error(148), error(155)], [1, 0.8593], atol=1e-4)


@slow
def test_separable_data_without_a_penalty_has_no_fixed_point():
    student = priors.Penalty(), channels.Loss("logistic")
    found = theory.state_evolution(
        priors.Gaussian(), channels.Sign(1e12), [1.9, 2.2], student=student, tol=1e-9
    )
    assert found.status.tolist() == [Status.UNBOUNDED, Status.CONVERGED] and np.isnan(found.mse[0])


def ternary(a, b, rho):
    return jnp.logaddexp(jnp.log1p(-rho), jnp.log(rho / 2) - a / 2 + jnp.logaddexp(b, -b))


def _minimizer(p):
    student = priors.Penalty(p[0], p[1]), channels.Loss("hinge")
    return theory.state_evolution(
        priors.Gaussian(), channels.Sign(0.1), 5 * p[2], student=student
    ).generalization_error


def _spectrum(p, student=None):
    model = priors.GaussBernoulli(p[0]), channels.Probit(p[1]), jnp.stack([p[2], 1.0, 2.0])
    return theory.vamp_evolution(*model, (5, 4), student=student).mse


FUNCTIONS = {
    "minimizer": _minimizer,
    "lasso": lambda p: (
        theory.lasso_evolution(priors.GaussBernoulli(p[0]), channels.Gaussian(0.01), p[2], p[1]).mse
    ),
    "own prior": lambda p: (
        theory.state_evolution(priors.Custom(ternary, rho=p[0]), channels.Gaussian(p[1]), p[2]).mse
    ),
    "door": lambda p: theory.state_evolution(priors.Binary(p[0]), channels.Door(p[1] + 0.5), p[2]).overlap,
    "vamp": _spectrum,
    "vamp student": lambda p: _spectrum(p, (priors.Penalty(l2=p[1]), channels.Loss("square"))),
    "spike": lambda p: (
        theory.low_rank_evolution(priors.Binary(p[0]), priors.Gaussian(), var=p[1], alpha=p[2], tol=1e-13).mse
    ),
    "free entropy": lambda p: theory.free_entropy(
        priors.GaussBernoulli(p[2]), channels.ReLU(p[1]), 1.0, p[0]
    ),
    "lines": lambda p: (
        theory.l1_threshold(p[0])
        + theory.critical_noise(priors.GaussBernoulli(p[1]))
        + theory.weak_threshold(priors.Gaussian(), channels.Abs(p[2]))
    ),
}


@slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_under_transformations(name):
    f, points = FUNCTIONS[name], np.array([[0.2, 0.3, 0.5], [0.25, 0.2, 0.6]])
    moves = 1e-5 * np.r_[np.eye(3), -np.eye(3)]
    values = jax.jit(jax.vmap(f))((points[:, None] + moves).reshape(-1, 3)).reshape(2, 2, 3)
    expected = (values[:, 0] - values[:, 1]) / 2e-5
    of_batch = jax.jit(jax.grad(lambda points: jax.vmap(f)(points).sum()))
    of_scan = jax.grad(lambda points: jax.lax.map(f, points).sum())
    for slopes in (of_batch, of_scan, jax.vmap(jax.grad(f)))[: 3 if name in ("minimizer", "vamp") else 1]:
        np.testing.assert_allclose(slopes(points), expected, rtol=2e-4, atol=1e-6)
