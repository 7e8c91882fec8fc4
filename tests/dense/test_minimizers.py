"""With a penalty and a loss, AMP and VAMP find the minimizer that other programs find, or say why not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.svm import LinearSVC

import jaxmf
from benchmarks._matrices import conditioned, iid
from jaxmf import Status
from jaxmf.channels import Loss
from jaxmf.priors import Penalty

RNG = np.random.default_rng(0)
M, N = 120, 60
F = iid(RNG, M, N)
Y = F @ RNG.standard_normal(N) + 0.5 * RNG.standard_normal(M)
LABELS = np.sign(Y)
EXACT = {"fit_intercept": False, "tol": 1e-9, "max_iter": 100_000}
pytestmark = pytest.mark.filterwarnings("ignore:'C' was deprecated")
both = pytest.mark.parametrize("solver", [jaxmf.amp, jaxmf.vamp], ids=["amp", "vamp"])


def peer(name, l1, l2):
    if name == "square":
        return ElasticNet((l1 + l2) / M, l1_ratio=l1 / (l1 + l2), **EXACT)
    if name == "hinge":
        return LinearSVC(C=1 / l2, loss="hinge", **EXACT)
    return LogisticRegression(C=1 / (l1 + l2), l1_ratio=l1 / (l1 + l2), solver="saga", **EXACT)


@pytest.mark.parametrize(
    ("solver", "name"),
    [
        pytest.param(
            solver, name, marks=() if (solver, name) == (jaxmf.amp, "logistic") else pytest.mark.slow
        )
        for solver in (jaxmf.amp, jaxmf.vamp)
        for name in ("square", "logistic", "hinge")
    ],
)
def test_the_objective_is_scikit_learns(solver, name):
    y, loss = Y if name == "square" else LABELS, Loss(name)
    # Just under this penalty, the first steps leave every entry at zero, and the minimizer does not.
    top = np.abs(F.T @ y).max() / (1 if name == "square" else 2)
    for l1, l2 in [(0, 2.0), (0, 0.1)] + [(0.2, 0), (0.2, 0.3), (0.9 * top, 0)] * (name != "hinge"):
        penalty = Penalty(l1, l2)
        found, theirs = solver(F, y, penalty, loss), peer(name, l1, l2).fit(F, y).coef_.ravel()
        ours, theirs = (
            loss.cost(y, F @ x).sum() + penalty.cost(x).sum() for x in (found.mean, jnp.asarray(theirs))
        )
        assert found.converged
        assert float(ours) == pytest.approx(float(theirs), rel=2e-5)


@pytest.mark.slow
@both
def test_a_users_loss_and_penalty(solver):
    def huber(y, z, width):
        return jnp.where(jnp.abs(y - z) < width, (y - z) ** 2 / 2, width * (jnp.abs(y - z) - width / 2))

    loss, positive = Loss(huber, width=0.3), Penalty(l2=0.1, function=lambda x: jnp.where(x < 0, jnp.inf, 0))
    objective = jax.jit(jax.value_and_grad(lambda x: loss.cost(Y, F @ x).sum() + 0.05 * x @ x))
    best = scipy.optimize.minimize(
        lambda x: tuple(map(np.float64, objective(x))), np.ones(N), jac=True, bounds=[(0, None)] * N
    )
    found = solver(F, Y, positive, loss)
    assert found.converged and found.mean.min() == 0
    assert objective(found.mean)[0] == pytest.approx(best.fun, rel=1e-5)


@pytest.mark.slow
def test_vamp_minimizes_on_correlated_features():
    matrix = 3 * conditioned(np.random.default_rng(1), N, M, 100).T + 0.1
    found = jaxmf.vamp(matrix, LABELS, Penalty(l2=0.1), Loss("logistic"))
    assert found.converged
    np.testing.assert_allclose(found.mean, peer("logistic", 0, 0.1).fit(matrix, LABELS).coef_[0], atol=2e-3)


@pytest.mark.parametrize("solver", [jaxmf.amp, pytest.param(jaxmf.vamp, marks=pytest.mark.slow)])
def test_separable_data_have_no_minimizer_without_a_penalty(solver):
    separable = np.sign(F @ np.ones(N))
    assert solver(F, separable, Penalty(), Loss("logistic")).status in (Status.UNBOUNDED, Status.DIVERGED)
    # A loose tolerance is met on the way out.
    assert not solver(F, separable, Penalty(), Loss("logistic"), tol=0.1).converged
    assert solver(F, RNG.choice([-1, 1], M), Penalty(l2=1e-2), Loss("logistic")).converged


@pytest.mark.slow
def test_a_loss_that_is_not_convex_on_these_data_is_flagged():
    def loss(y, z):
        return (z - y) ** 2 / 2 + jnp.where(y < 0, 2 * jnp.cos(z), 0)

    assert not jaxmf.amp(F, Y, Penalty(l2=5.0), Loss(loss)).converged
