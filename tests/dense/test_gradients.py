"""Derivatives through AMP, VAMP and L1."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmf
from benchmarks._matrices import conditioned, iid, sparse_signal
from jaxmf import channels, priors

RNG = np.random.default_rng(0)
F, X, WEIGHTS = iid(RNG, 70, 100), sparse_signal(RNG, 100, 0.15), RNG.standard_normal(100)
MATRICES = {"iid": F, "equal singular values": np.linalg.qr(F.T)[0].T, "tall": iid(RNG, 130, 100)}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def loss(inputs, solver, learn=False, **options):
    matrix, y, rho, noise = inputs
    if solver == "l1":
        return jaxmf.l1(matrix, y, 20 * noise, **options).mean @ WEIGHTS
    model = priors.GaussBernoulli(rho), channels.Gaussian(noise)
    solution = getattr(jaxmf, solver)(matrix, y, *model, learn=learn, **options)
    return solution.mean @ WEIGHTS + solution.var.sum()


def noisy(matrix):
    noise = 0.03 * np.random.default_rng(1).standard_normal(len(matrix))
    return matrix, matrix @ X + noise, np.float64(0.15), np.float64(1e-3)


@pytest.mark.parametrize(
    ("solver", "matrix", "learn", "adjoint"),
    [
        slow("vamp", "equal singular values", False, "implicit"),
        slow("amp", "iid", True, "implicit"),
        slow("amp", "iid", True, "unrolled"),
        slow("vamp", "tall", True, "implicit"),
    ],
)
def test_gradients_match_finite_differences(solver, matrix, learn, adjoint, x64):
    options = {"tol": 1e-11, "max_steps": 1000 if solver == "l1" else 200, "adjoint": adjoint}
    both = jax.jit(jax.value_and_grad(lambda inputs: loss(inputs, solver, learn, **options)))
    inputs, rng = noisy(MATRICES[matrix]), np.random.default_rng(2)
    for k, gradient in enumerate(both(inputs)[1]):
        step = 1e-5 * np.abs(inputs[k]).mean() * rng.standard_normal(inputs[k].shape)
        up, down = (both((*inputs[:k], inputs[k] + sign * step, *inputs[k + 1 :]))[0] for sign in (1, -1))
        assert np.sum(np.asarray(gradient) * step) == pytest.approx(float(up - down) / 2, rel=1e-5, abs=1e-13)


@pytest.mark.accelerator
@pytest.mark.parametrize(
    ("solver", "learn"), [("amp", False), slow("amp", True), slow("vamp", True), slow("l1", False)]
)
def test_noiseless_gradient_is_least_squares_on_the_support_beside_a_diverged_lane(solver, learn):
    gradient = jax.grad(lambda inputs: loss(inputs, solver, learn))
    lanes = np.stack([F @ X, np.full(70, np.nan)])
    gradients = jax.jit(jax.vmap(lambda y: gradient((F, y, 0.15, 0.0))))(lanes)
    assert all(np.isfinite(leaf).all() for leaf in gradients)
    np.testing.assert_allclose(gradients[1][0], np.linalg.pinv(F[:, X != 0]).T @ WEIGHTS[X != 0], atol=0.01)
    assert not gradients[1][1].any()


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["amp", "vamp"])
def test_unrolling_gives_second_derivatives(solver, x64):
    matrix, *rest = noisy(F)
    direction = iid(np.random.default_rng(2), 70, 100)

    def along(t):
        return loss((matrix + t * direction, *rest), solver, tol=1e-12, max_steps=100, adjoint="unrolled")

    both = jax.jit(lambda t: jax.jvp(jax.grad(along), (t,), (1.0,)))
    assert both(0.0)[1] == pytest.approx(float(both(1e-6)[0] - both(-1e-6)[0]) / 2e-6, rel=1e-4)


def test_implicit_gradient_keeps_nothing_per_step():
    def kept(max_steps, adjoint):
        def pull_back(y):
            return jax.vjp(
                lambda y: loss((F, y, 0.15, 1e-3), "amp", max_steps=max_steps, adjoint=adjoint), y
            )[1]

        return sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(pull_back, jnp.ones(70))))

    assert kept(10, "implicit") == kept(1000, "implicit") < kept(1000, "unrolled") / 10


@pytest.mark.slow
def test_gradients_pass_through_conjugate_gradients(x64):
    rng = np.random.default_rng(0)
    matrix = jnp.asarray(rng.standard_normal((1000, 1200)) * np.geomspace(1, 0.1, 1000)[:, None] / 35)
    F, x = (
        jaxmf.operators.linear(lambda x: matrix @ x, 1200),
        rng.standard_normal(1200) * (rng.random(1200) < 0.1),
    )
    y = F @ x + 0.03 * rng.standard_normal(1000)

    @jax.jit
    def loss(rho):
        return (
            (jaxmf.vamp(F, y, priors.GaussBernoulli(rho), channels.Gaussian(1e-3), tol=1e-10).mean - x) ** 2
        ).sum()

    assert float(jax.grad(loss)(0.15)) == pytest.approx(float(loss(0.15001) - loss(0.14999)) / 2e-5, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["l1", "vamp"])
def test_an_ill_conditioned_lane_changes_the_method_but_no_answer_of_its_batch(name, x64):
    model = (0.01,) if name == "l1" else (priors.GaussBernoulli(0.15), channels.Gaussian(1e-4))

    def loss(y, F):
        return getattr(jaxmf, name)(F, y, *model, tol=1e-11, max_steps=20_000).mean @ WEIGHTS

    matrices = np.stack([F, 10 * conditioned(np.random.default_rng(1), 70, 100, 1e6)])
    ys, both = matrices @ X + 0.01 * WEIGHTS[:70], jax.jit(jax.value_and_grad(loss))
    values, slopes = jax.vmap(both)(ys, matrices)
    for y, matrix, value, slope in zip(ys, matrices, values, slopes, strict=True):
        np.testing.assert_allclose(np.append(value, slope), np.append(*both(y, matrix)), rtol=1e-5, atol=1e-6)
        step = 1e-6 * WEIGHTS[30:]
        difference = (both(y + step, matrix)[0] - both(y - step, matrix)[0]) / 2
        assert float(slope @ step) == pytest.approx(float(difference), rel=1e-2)


def closing_over(t, adjoint):
    penalty = priors.Penalty(l2=0.5, function=lambda x: t * jnp.logaddexp(x, -x))
    loss = channels.Loss(lambda y, z, power: (t + (y - z) ** 2) ** power, power=0.6)
    return jaxmf.amp(F, F @ X, penalty, loss, tol=1e-11, adjoint=adjoint, max_steps=100).mean


def by_conjugate_gradients(t, adjoint):
    prior = priors.Grouped(priors.GaussBernoulli(t), np.arange(100) % 2)
    matrix = jaxmf.operators.Dense(F).H.H
    return jaxmf.vamp(matrix, F @ X, prior, channels.Gaussian(0.01), max_steps=3, adjoint=adjoint).mean


def from_the_spectrum(t, adjoint, prior=priors.Gaussian, turn=1):
    matrix = F[:, :20] + t * turn * F[:, 20:40]
    y = np.abs((F[:, :20] + 0.3 * turn * F[:, 20:40]) @ WEIGHTS[:20]) * (0.7 + t)
    found = jaxmf.amp(matrix, y, prior(var=0.7 + t), channels.Abs(0.01), max_steps=4, adjoint=adjoint)
    return jnp.tile(found.mean.real, 5)


def from_a_complex_spectrum(t, adjoint):
    return from_the_spectrum(t, adjoint, lambda var: priors.ComplexGaussBernoulli(0.9, var=var), 1j)


def recording(t, adjoint):
    model = priors.GaussBernoulli(t), channels.Gaussian(0.01)
    return jaxmf.amp(F, F @ X, *model, learn=True, max_steps=4, record=lambda state: t * state.mean).history[
        2
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "adjoint"),
    [
        (closing_over, "implicit"),
        (by_conjugate_gradients, "unrolled"),
        (recording, "unrolled"),
        (from_the_spectrum, "implicit"),
        (from_a_complex_spectrum, "unrolled"),
    ],
)
def test_gradients_reach_closures_and_pass_through_few_steps(function, adjoint, x64):
    both = jax.jit(jax.value_and_grad(lambda t: function(t, adjoint) @ WEIGHTS))
    assert float(both(0.3)[1]) == pytest.approx(float(both(0.3001)[0] - both(0.2999)[0]) / 2e-4, rel=1e-4)
