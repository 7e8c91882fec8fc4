"""No dense solver depends on the units of x, F or y, on their order, or on the signs of its unknowns."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import jaxmf
from benchmarks._matrices import iid, sparse_signal
from jaxmf import Status, channels, priors

RNG = np.random.default_rng(0)
M, N = 60, 100
F, X = iid(RNG, M, N), sparse_signal(RNG, N, 0.1)
Y = F @ X + 0.02 * RNG.standard_normal(M)


def posterior(solver, F, y, x_unit, y_unit, **options):
    model = priors.GaussBernoulli(0.1, var=x_unit**2), channels.Gaussian((0.02 * y_unit) ** 2)
    return solver(F, y, *model, **options)


def lasso(solver, F, y, x_unit, y_unit):
    return solver(F, y, priors.Penalty(0.05 * y_unit**2 / x_unit), channels.Loss("square"))


SOLVERS = {
    "amp": functools.partial(posterior, jaxmf.amp),
    "vamp": functools.partial(posterior, jaxmf.vamp),
    "l1": lambda F, y, x_unit, y_unit: jaxmf.l1(F, y, 0.05 * y_unit**2 / x_unit),
    "amp with EM": functools.partial(posterior, jaxmf.amp, learn=True),
    "vamp with EM": functools.partial(posterior, jaxmf.vamp, learn=True),
    "amp's lasso": functools.partial(lasso, jaxmf.amp),
    "vamp's lasso": functools.partial(lasso, jaxmf.vamp),
    "basis pursuit": lambda F, y, x_unit, y_unit: jaxmf.l1(F, y, max_steps=50_000, tol=1e-5),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "l1" else pytest.mark.slow) for name in SOLVERS]
)
@settings(max_examples=8)
@given(seed=st.integers(0, 1000), x_power=st.integers(-12, 12), y_power=st.integers(-6, 6))
@example(seed=0, x_power=-13, y_power=-13)
@example(seed=0, x_power=0, y_power=12)
def test_units_order_and_signs(name, seed, x_power, y_power):
    rng, x_unit, y_unit = np.random.default_rng(seed), 10.0**x_power, 10.0**y_power
    rows, columns = rng.permutation(M), rng.permutation(N)
    turns = rng.choice([-1, 1], M)
    moved = (turns[:, None] * F)[rows][:, columns] * y_unit / x_unit
    found, plain = (
        SOLVERS[name](moved, (turns * Y)[rows] * y_unit, x_unit, y_unit),
        SOLVERS[name](F, Y, 1.0, 1.0),
    )
    assert found.converged and plain.converged
    np.testing.assert_allclose(np.float64(found.mean) / x_unit, np.asarray(plain.mean)[columns], atol=2e-3)


@pytest.mark.parametrize("name", [pytest.param("amp", marks=pytest.mark.slow), "vamp"])
def test_under_jit_small_units_give_the_answer_or_say_that_they_cannot(name):
    solve = jax.jit(lambda unit: SOLVERS[name](F, unit * Y, unit, unit))
    assert solve(1e-13).converged
    np.testing.assert_allclose(solve(1e-13).mean / 1e-13, solve(1.0).mean, atol=2e-3)
    assert solve(1e-18).status != Status.CONVERGED


@pytest.mark.slow
@settings(max_examples=5)
@given(seed=st.integers(0, 1000), power=st.integers(-6, 6))
def test_spins_and_spikes_can_be_relabeled(seed, power):
    rng, unit = np.random.default_rng(seed), 10.0**power
    order, signs, noise = rng.permutation(N), rng.choice([-1, 1], N), RNG.standard_normal((N, N))
    noise, spike = (noise + noise.T) / 2**0.5, 1 + rng.standard_normal(N)

    plain = jaxmf.tap(noise / 20, X).magnetization
    moved = jaxmf.tap(
        (noise * np.outer(signs, signs))[order][:, order] / 20, (signs * X)[order]
    ).magnetization
    np.testing.assert_allclose(moved, (signs * plain)[order], atol=1e-4)

    matrix = np.outer(spike, spike) / N**0.5 + noise
    plain = jaxmf.low_rank_amp(matrix, priors.Gaussian(1.0, 1.0), var=1.0).u
    moved = jaxmf.low_rank_amp(unit**2 * matrix[order][:, order], priors.Gaussian(unit, unit**2), var=unit**4)
    np.testing.assert_allclose(moved.u / unit, plain[order], atol=1e-2)
