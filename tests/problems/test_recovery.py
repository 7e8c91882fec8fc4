"""`recover` is right, or says that it is not."""

import warnings

import jax
import numpy as np
import pytest
import scipy.sparse

import jaxmf
from benchmarks._battery import GOOD, trials
from benchmarks._matrices import FAMILIES, iid, sparse_signal
from jaxmf import InputError, Status, operators
from jaxmf.problems.recovery import RecoveryWarning
from jaxmf.problems.recovery.design import as_design

N, M = 400, 240
RNG = np.random.default_rng(0)
F, X, NOISE = iid(RNG, M, N), sparse_signal(RNG, N, 0.15), RNG.standard_normal(M)


def assert_exact(matrix, x, bound=1e-24):
    solution = jaxmf.recover(matrix, matrix @ x)
    assert np.all(solution.converged)
    assert np.all(solution.exact)
    assert np.sum(np.abs(solution.mean - x) ** 2) <= bound * np.sum(np.abs(x) ** 2)
    return solution


@pytest.mark.accelerator
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_of_matrices_gives_float64_accuracy_without_the_x64_flag(family):
    assert_exact(FAMILIES[family](np.random.default_rng(1), M, N), X)
    assert not jax.config.jax_enable_x64


def test_scales_types_and_columns():
    for x in 0 * X, 1e6 * X, 1e-6 * X, np.stack([X, -X], 1):
        assert_exact(F, x)
    assert_exact(1e200 * F, 1e-100 * X)
    assert_exact(np.rint(60 * F).astype(int), np.rint(3 * X).astype(int))
    assert_exact(F.astype(np.float32), X.astype(np.float32), 1e-12)
    assert_exact(scipy.sparse.csc_array(F * (np.abs(F) > 0.08)), X)
    assert_exact(F + 10, X, 1e-20)


def test_a_zero_column_is_reported_as_unknown():
    solution = assert_exact(np.insert(F, 3, 0, axis=1), np.insert(X, 3, 0))
    assert np.flatnonzero(solution.var).tolist() == [3]


@pytest.mark.slow
def test_tall_complex_and_matrix_free_problems():
    assert_exact(F.T, NOISE)
    assert_exact(F + 1j * F[::-1], X * np.exp(1j * np.arange(N)))
    with jax.enable_x64(True):
        transform = operators.subsampled(jax.random.key(0), operators.DCT(N), M)
        y = np.asarray(transform @ X)
    np.testing.assert_allclose(jaxmf.recover(transform, y).mean, X, atol=1e-12)


@pytest.mark.parametrize("noise", [1e-3, pytest.param(1e-18, marks=pytest.mark.slow)])
def test_noise_is_learned_in_the_users_units(noise):
    drawn = np.linalg.lstsq(F[:, X != 0], NOISE)[1][0] / (M - np.count_nonzero(X))
    solution = jaxmf.recover(50 * F, 1000 * (F @ X + noise**0.5 * NOISE))
    assert solution.converged
    assert not solution.exact
    assert solution.channel.var == pytest.approx(1e6 * noise * drawn, rel=0.15)
    assert solution.prior.var == pytest.approx(400 * X[X != 0].var(), rel=0.2)
    assert solution.var.mean() == pytest.approx(np.mean((solution.mean - 20 * X) ** 2), rel=0.4)


def test_below_the_threshold_it_warns_and_says_why():
    with pytest.warns(RecoveryWarning, match="more measurements"):
        solution = jaxmf.recover(F, F @ sparse_signal(np.random.default_rng(1), N, 0.5), max_steps=100)
    assert solution.status == Status.UNVERIFIED


def test_an_ambiguous_answer_is_not_called_exact():
    twins = F.copy()
    twins[:, np.flatnonzero(X == 0)[0]] = F[:, np.flatnonzero(X)[0]]
    with pytest.warns(RecoveryWarning):
        assert not jaxmf.recover(twins, twins @ X, max_steps=100).converged


@pytest.mark.slow
@pytest.mark.parametrize(("m", "n", "rho"), [(6, 10, 0.25), (24, 40, 0.35), (60, 100, 0.4)])
def test_small_problems_are_right_or_fail_openly(m, n, rho):
    rng, solved = np.random.default_rng(0), 0
    for _ in range(60):
        matrix, x = iid(rng, m, n), sparse_signal(rng, n, rho)
        with warnings.catch_warnings(action="ignore", category=RecoveryWarning):
            solution = jaxmf.recover(matrix, matrix @ x)
        if solution.converged:
            np.testing.assert_allclose(solution.mean, x, atol=1e-9)
            solved += 1
    assert 10 < solved < 60


@pytest.mark.parametrize(
    ("matrix", "y", "cause"),
    [
        (np.array([[1, np.nan]]), [1], r"F\[0, 1\] is nan"),
        (np.eye(2), [1, np.inf], r"y\[1\] is inf"),
        (np.eye(2), np.ma.array([1, 2], mask=[True, False]), r"y\[0\] is nan"),
        (np.eye(2), [1, 2, 3], "2 rows"),
        (np.ones(2), [1, 2], "non-empty matrix"),
        (np.zeros((2, 2)), [1, 2], "F is zero"),
        ([["a"]], [1], "array of numbers"),
        ([[1, 2], [3]], [1, 2], "array of numbers"),
    ],
)
def test_bad_input_is_named(matrix, y, cause):
    with pytest.raises(InputError, match=cause):
        jaxmf.recover(matrix, y)


def test_the_command_reads_each_format_and_reports_failure(cli, tmp_path):
    import json

    from scipy.io import savemat

    savemat(tmp_path / "data.mat", {"A": F, "b": F @ X})
    np.savetxt(tmp_path / "dense.csv", F @ np.resize(NOISE, N))
    data, out = tmp_path / "data.mat", tmp_path / "x.npy"
    done = cli("recover", data, data, "--out", out, "--json")
    assert (done.returncode, json.loads(done.stdout)["converged"]) == (0, True)
    np.testing.assert_allclose(np.load(out), X, atol=1e-12)
    done = cli("recover", data, tmp_path / "dense.csv", "--out", out, "--json", "--max-steps", 100)
    assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "unverified")
    done = cli("recover", data, out, "--out", tmp_path / "other.npy")
    assert done.returncode == 2
    assert "x.npy: y has shape (400,)" in done.stderr
    assert "replace an input" in cli("recover", data, data, "--out", data).stderr


@pytest.mark.parametrize(
    "case",
    [
        ("iid", "power law 1", 0.01),
        ("iid", "sparse on a floor", 0.01),
        ("orthogonal rows", "power law 1", 0.01),
        ("0/1 mask", "ones", 0.1),
        ("blocks at 0.98", "sparse", 0.01),
        ("equal columns", "ones", 0.01),
    ],
    ids=str,
)
def test_error_bars_hold_where_the_first_prior_or_one_shared_variance_is_wrong(case):
    (trial,) = trials([case])
    assert trial.converged and 0.5 < trial.ratio < 2


@pytest.mark.slow
def test_error_bars_and_verdicts_over_the_whole_battery():
    done = list(trials(seed=1))
    assert np.mean([not trial.converged for trial in done if trial.error < GOOD]) < 0.05
    # The error of a few dozen entries is itself random, and now and then falls outside.
    ratios = np.array([trial.ratio for trial in done if trial.converged and "floor" not in trial.message])
    assert np.mean(ratios > 2) < 0.07 and np.mean(ratios < 0.5) < 0.12
    assert np.median(ratios) == pytest.approx(1, abs=0.15)


def test_orthonormal_rows_say_what_they_cannot_tell():
    (trial,) = trials([("orthogonal rows", "sparse on a floor", 0.01)])
    assert "cannot tell a floor of tiny entries from noise" in trial.message


def test_units_and_order_change_nothing():
    y = F @ X + 0.03 * NOISE
    plain = jaxmf.recover(F, y)
    rows, columns = (np.random.default_rng(2).permutation(size) for size in F.shape)
    for matrix_unit, unit in (1e-30, 1e20), (1e9, 1e-13):
        found = jaxmf.recover(matrix_unit * F[rows][:, columns], unit * y[rows])
        np.testing.assert_allclose(found.mean * matrix_unit / unit, plain.mean[columns], atol=1e-3)
        np.testing.assert_allclose(found.var.sum() * (matrix_unit / unit) ** 2, plain.var.sum(), rtol=0.02)


def test_copies_of_a_column_are_found_without_writing_the_matrix_out():
    with jax.enable_x64(True):
        design = as_design(operators.Sparse(scipy.sparse.csr_array(np.c_[F, -1.5 * F[:, 7], F[:, 7]])))
        assert {int(i): int(design.copies()[i]) for i in np.flatnonzero(design.copies())} == {
            7: 2,
            N: 2,
            N + 1: 2,
        }
