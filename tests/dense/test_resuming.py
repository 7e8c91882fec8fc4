"""Solvers that resume, and solvers with a model for each step."""

import chex
import jax
import numpy as np
import pytest

import jaxmf
from benchmarks._matrices import iid, sparse_signal
from jaxmf import InputError, channels, operators, priors

RNG = np.random.default_rng(0)
F, X = iid(RNG, 60, 100), sparse_signal(RNG, 100, 0.1)
Y = F @ X + 0.03 * RNG.standard_normal(60)
PRIOR, NOISE = priors.GaussBernoulli(0.3), channels.Gaussian(1e-2)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("solver", "matrix", "y", "model", "options"),
    [
        (jaxmf.amp, F, Y, (PRIOR, NOISE), {"learn": True, "damping": 0.2}),
        slow(jaxmf.vamp, F, np.sign(Y), (PRIOR, channels.Sign()), {}),
        slow(jaxmf.amp, F, np.c_[Y, -2 * Y], (PRIOR, NOISE), {}),
        slow(jaxmf.amp, F + 0.02, np.sign(Y), (priors.Penalty(0.1), channels.Loss("logistic")), {}),
        slow(jaxmf.vamp, F * np.exp(1j * np.arange(100)), Y, (PRIOR, NOISE), {"learn": True}),
        slow(jaxmf.vamp, operators.Dense(F).H.H, Y, (priors.Grouped(PRIOR, np.arange(100) % 2), NOISE), {}),
    ],
)
def test_calls_of_one_step_add_up_to_one_call(solver, matrix, y, model, options):
    whole, solution = solver(matrix, y, *model, max_steps=8, **options), None
    for _ in range(8):
        solution = solver(matrix, y, *model, max_steps=1, init=solution, **options)
    chex.assert_trees_all_close(solution.state, whole.state, rtol=1e-2, atol=1e-4)
    np.testing.assert_allclose(solution.mean, whole.mean, atol=1e-4)


@pytest.mark.slow
def test_another_solver_starts_from_the_mean_and_variance():
    first = jaxmf.vamp(F, Y, PRIOR, NOISE, max_steps=2)
    by_solution, by_pair = (jaxmf.amp(F, Y, PRIOR, NOISE, init=i) for i in (first, (first.mean, first.var)))
    np.testing.assert_array_equal(by_solution.mean, by_pair.mean)


@pytest.mark.slow
@pytest.mark.parametrize("solver", [jaxmf.amp, jaxmf.vamp])
def test_a_list_gives_each_step_its_own_model(solver):
    models, dampings = [priors.GaussBernoulli(rho) for rho in (0.5, 0.05, 0.2)], [0.0, 0.4, 0.1]
    layered, solution = solver(F, Y, models, NOISE, damping=dampings, record=lambda state: state.mean), None
    for prior, damping, mean in zip(models, dampings, layered.history, strict=True):
        solution = solver(F, Y, prior, NOISE, damping=damping, max_steps=1, init=solution)
        np.testing.assert_allclose(mean, solution.mean, atol=1e-5)
    assert layered.prior.rho == models[-1].rho


@pytest.mark.slow
@pytest.mark.parametrize("adjoint", ["implicit", "unrolled"])
def test_a_chain_of_calls_and_a_list_have_the_same_gradient(adjoint):
    def chained(rhos):
        solution = None
        for rho in rhos:
            solution = jaxmf.amp(
                F, Y, priors.GaussBernoulli(rho), NOISE, max_steps=1, init=solution, adjoint=adjoint
            )
        return solution.mean @ X

    def listed(rhos):
        return jaxmf.amp(F, Y, [priors.GaussBernoulli(rho) for rho in rhos], NOISE, adjoint=adjoint).mean @ X

    slopes = [jax.grad(loss)(np.array([0.5, 0.05, 0.2])) for loss in (chained, listed)]
    assert np.abs(slopes[0]).min() > 1e-3
    np.testing.assert_allclose(*slopes, rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (([PRIOR] * 2, [NOISE] * 3), {}, "equally long"),
        (([], NOISE), {}, "not empty"),
        (([PRIOR, priors.Gaussian()], NOISE), {}, "only in their values"),
        (([PRIOR] * 2, NOISE), {"learn": True}, "learning.fit"),
        ((NOISE, PRIOR), {}, "a prior and a channel"),
        ((PRIOR, NOISE), {"init": X}, "init must be"),
    ],
)
def test_bad_input_is_named(model, options, cause):
    with pytest.raises(InputError, match=cause):
        jaxmf.amp(F, Y, *model, **options)
