"""The lasso by working sets: its conditions hold, and it agrees with the iteration that is traced."""

import jax
import numpy as np
import pytest
import scipy.sparse

import jaxmf
from benchmarks._matrices import FAMILIES, iid, sparse_signal
from jaxmf import InputError, Status, operators
from jaxmf.problems.lasso import solver

RNG = np.random.default_rng(0)
F = iid(RNG, 150, 600)
Y = F @ sparse_signal(RNG, 600, 0.05) + 0.05 * RNG.standard_normal(150)
TOP = np.abs(Y @ F).max()
HOLES = F * (RNG.random(F.shape) < 0.02)
MATRICES = {
    "float32": F.astype(np.float32),
    "tall": F[:, :40],
    "one column": F[:, :1],
    "equal and empty columns": np.c_[F[:, :50], F[:, :50], -F[:, :50], 0 * F[:, :5]],
    "integers": (F > 0).astype(np.int8),
    "csr": scipy.sparse.csr_matrix(HOLES),
    "coo": scipy.sparse.coo_array(HOLES > 0),
    **{name: family(np.random.default_rng(1), 150, 300) for name, family in FAMILIES.items()},
}


def assert_optimal(matrix, y, penalty, x):
    x = np.asarray(x, float)
    pull = (y - matrix @ x) @ matrix / penalty
    assert np.abs(pull).max() < 1.002
    np.testing.assert_allclose(pull[x != 0], np.sign(x[x != 0]), atol=2e-3)


@pytest.mark.parametrize("name", MATRICES)
def test_every_point_of_a_path_in_any_order_is_a_minimizer(name):
    matrix = MATRICES[name]
    penalties = np.abs(Y @ matrix).max() * RNG.permutation(np.geomspace(2, 0.01, 8))
    path = jaxmf.l1(matrix, Y, list(penalties))
    assert path.mean.shape == (matrix.shape[1], 8) and path.converged.all()
    for penalty, x in zip(penalties, np.asarray(path.mean).T, strict=True):
        assert_optimal(matrix, Y, penalty, x)
    assert_optimal(matrix, Y, penalties.min(), jaxmf.l1(matrix, Y, penalties.min()).mean)


def test_columns_are_solved_apart():
    found = jaxmf.l1(F, np.c_[Y, 0 * Y, -Y], TOP / 20)
    assert found.converged.all()
    np.testing.assert_allclose(found.mean, np.outer(jaxmf.l1(F, Y, TOP / 20).mean, [1, 0, -1]), atol=1e-6)


@pytest.mark.slow
def test_a_traced_path_and_one_on_a_function_agree_with_working_sets():
    penalties = TOP * np.array([0.5, 0.05, 0.2])
    function = operators.linear(lambda x: np.float32(F) @ x, 600)
    for other in jax.jit(jaxmf.l1)(F, Y, penalties), jaxmf.l1(function, Y, penalties):
        assert other.converged.all()
        np.testing.assert_allclose(other.mean, jaxmf.l1(F, Y, penalties).mean, atol=2e-4)


@pytest.mark.slow
def test_the_iteration_takes_over_the_penalties_that_working_sets_miss(monkeypatch):
    whole, path = jaxmf.l1(F, Y, [2 * TOP, TOP / 10]), solver.lasso_path
    monkeypatch.setattr(solver, "lasso_path", lambda F, y, penalties, _, tol: path(F, y, penalties, 2, tol))
    mixed = jaxmf.l1(F, Y, [2 * TOP, TOP / 10])
    assert mixed.converged.all() and mixed.steps[1] > whole.steps[1]
    np.testing.assert_allclose(mixed.mean, whole.mean, atol=2e-4)
    assert jaxmf.l1(F, Y, TOP / 10, max_steps=3).status == Status.MAX_STEPS


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((F, Y, [1.0, -1.0]), "at least 0"),
        ((F, Y, []), "list of them"),
        ((F, np.c_[Y, Y], [1.0, 2.0]), "one column"),
        ((F, Y[1:], 1.0), "150 rows"),
        pytest.param((np.where(F[0, 0] == F, np.nan, F), Y, 1.0), "F must be finite", marks=pytest.mark.slow),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        jaxmf.l1(*arguments)
