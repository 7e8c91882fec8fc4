import jax
import jax.numpy as jnp
import optax
import pytest

from jaxmf import InputError, channels, learning, priors


def test_fit_stays_in_each_domain_and_leaves_frozen_parameters():
    def loss(model):
        prior, channel = model["prior"], model["channel"]
        return -prior.rho + channel.var + (prior.mean + 2) ** 2 + prior.var

    start = {"prior": priors.GaussBernoulli(0.5), "channel": channels.Gaussian(1.0)}
    fit = learning.fit(loss, start, optax.adam(0.3), steps=200, freeze="prior.var")
    assert 0.99 < fit.model["prior"].rho < 1
    assert 0 < fit.model["channel"].var < 0.01
    assert fit.model["prior"].mean == pytest.approx(-2, abs=0.01)
    assert fit.model["prior"].var == 1
    assert not fit.skipped.any()


def test_a_step_into_trouble_is_taken_back_and_the_fit_goes_on():
    fit = learning.fit(lambda x: x - jnp.log(x), jnp.float32(2), optax.adam(3.0, b1=0.5), steps=3)
    assert fit.skipped.tolist() == [False, True, False]
    assert fit.model > 0


def test_a_fit_that_can_take_no_step_names_the_cause():
    def loss(model):
        return jnp.sqrt(model["edge"]) + model["fine"]

    with pytest.raises(InputError, match="because its gradient in edge is"):
        learning.fit(loss, {"edge": jnp.float32(0), "fine": jnp.float32(1)}, steps=2)
    with pytest.raises(InputError, match="because the loss is"):
        learning.fit(loss, {"edge": jnp.float32(-1), "fine": jnp.float32(1)}, steps=2)
    assert jnp.isnan(jax.jit(lambda x: learning.fit(jnp.sqrt, x, steps=2).model)(-1.0))
