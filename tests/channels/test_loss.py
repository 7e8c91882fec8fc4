"""Losses and penalties are their proximal maps, whether those are written out or found numerically."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxmf import InputError
from jaxmf.channels import Loss
from jaxmf.priors import Penalty

RNG = np.random.default_rng(0)
Y, V = RNG.choice([-1.0, 1.0], 500), 10 ** RNG.uniform(-4, 6, 500)
OMEGA = RNG.standard_normal(500) * (1 + V ** RNG.uniform(0, 1, 500))
TWINS = {
    "square": lambda y, z: (y - z) ** 2 / 2,
    "logistic": lambda y, z: jnp.log(1 + jnp.exp(-y * z)),
    "hinge": lambda y, z: jax.nn.relu(1 - y * z),
}


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("double", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_named_loss_equals_its_formula(name, double):
    tolerance = 1e-7 if double else 2e-3
    # The formula of the logistic loss overflows at margins below −88.
    kept = Y * OMEGA + V > -60
    with jax.enable_x64(double):
        named, own = (
            jax.jit(Loss.score)(loss, Y[kept], OMEGA[kept], V[kept])
            for loss in (Loss(name), Loss(TWINS[name]))
        )
    np.testing.assert_allclose(own.g, named.g, rtol=tolerance, atol=1e-9)
    np.testing.assert_allclose(own.dg, named.dg, rtol=tolerance, atol=1e-9 if double else 1e-7)


@pytest.mark.slow
def test_scores_are_the_derivatives_of_log_z_and_follow_a_kink(x64):
    def pinball(y, z, level):
        return jnp.maximum(level * (y - z), (level - 1) * (y - z))

    @jax.jit
    def scores(shift):
        losses = Loss("logistic"), Loss("hinge"), Loss(pinball, level=0.3 + shift[2])
        labels = Y, Y, Y + shift[1]
        return jnp.array(
            [loss.score(y, Y[::-1] + 0.3 + shift[0], V) for loss, y in zip(losses, labels, strict=True)]
        )

    found, slopes = scores(np.zeros(3)), jax.jit(jax.jacfwd(scores))(np.zeros(3))
    np.testing.assert_allclose(slopes[:, :2, :, 0], found[:, 1:], rtol=1e-6, atol=1e-9)
    for k, step in enumerate(1e-7 * np.eye(3)):
        np.testing.assert_allclose(
            slopes[..., k], (scores(step) - scores(-step)) / 2e-7, rtol=1e-3, atol=1e-5
        )


def test_a_penalty_equals_its_formula_and_may_be_a_constraint():
    a, b = jnp.asarray(np.minimum(V, 100)), jnp.asarray(Y * np.minimum(np.abs(OMEGA), 100))
    own = Penalty(function=lambda x, weight: weight * jnp.abs(x) + x**2 / 4, weight=0.7)
    np.testing.assert_allclose(
        jax.jit(Penalty.tilt)(own, a, b), Penalty(0.7, 0.5).tilt(a, b), rtol=1e-4, atol=1e-5
    )
    box = jax.jit(Penalty.tilt)(Penalty(function=lambda x: jnp.where((x < 0) | (x > 2), jnp.inf, 0)), a, b)
    np.testing.assert_allclose(box.mean, np.clip(b / a, 0, 2), rtol=1e-5, atol=1e-20)
    np.testing.assert_allclose(box.var, ((b > 0) & (b < 2 * a)) / a, rtol=1e-5)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Loss(lambda y, z: jnp.log1p((y - z) ** 2)), "loss is not convex"),
        (lambda: Loss(lambda y, z: jnp.where(y * z < 0, 1.0, 0.0)), "loss is not convex"),
        (lambda: Penalty(function=lambda x: jnp.minimum(jnp.abs(x), 3)), "penalty is not convex"),
        (lambda: Loss("huber"), "square, logistic, hinge"),
        (lambda: Loss("hinge").check(np.array([0.0, 1.0])), "−1 or \\+1"),
        (lambda: Penalty(l2=-1.0), "at least 0"),
    ],
)
def test_bad_input_is_named(build, cause):
    with pytest.raises(InputError, match=cause):
        build()
