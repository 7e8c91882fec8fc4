import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxmf import InputError
from jaxmf.numerics.arrays import relative_change
from jaxmf.solve import Iteration, Status, advance, blend, solve, solve_many, start


class Affine(Iteration):
    """x ← rate · x + shift, with fixed point shift / (1 − rate)."""

    rate: jax.Array
    shift: jax.Array
    damping: float = 0.0

    def init(self):
        return jnp.zeros_like(self.shift)

    def step(self, state):
        return self.rate * state + self.shift

    def residual(self, old, new):
        return relative_change(old, new)

    def relax(self, old, new):
        return blend(old, new, self.damping)


def run(rate, damping=0.0, **options):
    return solve(
        Affine(jnp.asarray(rate), jnp.arange(1.0, 4), damping), **{"max_steps": 200, "tol": 1e-6, **options}
    )


def test_both_modes_stop_at_the_same_step_with_the_same_state():
    early, _ = run(0.5)
    scanned, history = run(0.5, record=lambda state: state[0])
    chex.assert_trees_all_close(early, scanned)
    assert early.status == Status.CONVERGED and early.steps == 20
    np.testing.assert_allclose(history[:3], [1, 1.5, 1.75])
    assert (history[19:] == early.state[0]).all()


@pytest.mark.accelerator
def test_checking_every_few_steps_changes_nothing():
    iteration = Affine(jnp.asarray(0.6), jnp.ones(3))
    for limit in (7, 200):
        chex.assert_trees_all_equal(
            *(advance(iteration, start(iteration), limit, 1e-6, block) for block in (1, 4))
        )


def test_a_diverged_run_keeps_its_last_finite_state():
    result, _ = run(1e6)
    assert result.status == Status.DIVERGED and jnp.isfinite(result.state).all() and result.state[0] > 1e10


def test_heavy_damping_does_not_fake_convergence():
    assert run(0.5, damping=1 - 1e-7, tol=1e-3)[0].status == Status.MAX_STEPS


class Jitter(Affine):
    def step(self, state):
        return self.shift * jnp.where(state > self.shift, 1 - 2e-6, 1 + 2e-6)


@pytest.mark.parametrize(("tol", "status"), [(1e-6, Status.CONVERGED), (1e-9, Status.STALLED)])
def test_rounding_error_meets_only_a_tolerance_that_the_dtype_can_express(tol, status):
    result, _ = solve(Jitter(jnp.zeros(()), jnp.ones(3)), max_steps=200, tol=tol)
    assert result.status == status and result.steps < 30


@pytest.mark.parametrize("adjoint", ["implicit", "unrolled"])
def test_gradients_are_exact_and_a_diverged_lane_spares_the_others(adjoint):
    def total(rates):
        return jax.vmap(lambda rate: run(rate, adjoint=adjoint)[0].state[0])(rates).sum()

    np.testing.assert_allclose(jax.grad(total)(jnp.array([0.5, 1e30, 0.2])), [4, 0, 1 / 0.64], rtol=1e-4)


@pytest.mark.parametrize("limit", [13, *(pytest.param(limit, marks=pytest.mark.slow) for limit in (0, 1, 8))])
def test_a_run_that_is_cut_off_has_the_gradient_of_its_steps_beside_one_that_is_not(limit):
    def total(rates, first, adjoint):
        def one(rate):
            iteration = Affine(rate, jnp.ones(()))
            return solve(iteration, max_steps=limit, tol=1e-6, state=first, adjoint=adjoint)[0].state

        return jax.jit(jax.vmap(one))(rates).sum()

    slopes = (
        jax.grad(total, (0, 1))(jnp.array([0.9, -1.1, 0.01]), 2.0, way) for way in ("implicit", "unrolled")
    )
    chex.assert_trees_all_close(*slopes, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("adjoint", ["implicit", "unrolled"])
def test_lanes_that_share_a_parameter_add_their_gradients(adjoint):
    @jax.jit
    def one(rate, shift):
        return solve(Affine(rate, shift), max_steps=50, tol=1e-6, adjoint=adjoint)[0].state

    slope = jax.grad(lambda rate: jax.vmap(one, (None, 0))(rate, jnp.array([1, jnp.nan, 2])).sum())(0.5)
    assert slope == pytest.approx(3 / 0.25, rel=1e-4)


def test_a_run_that_starts_on_its_fixed_point_has_the_right_gradient_or_none():
    def slopes(rate):
        def first(rate, shift):
            return solve(Affine(rate, shift), max_steps=10, tol=1e-6)[0].state

        return jax.grad(first, (0, 1))(rate, 0.0)

    in_rate, in_shift = jax.vmap(slopes)(jnp.array([0.5, 0.98, 0.9999, 1.5]))
    np.testing.assert_allclose(in_shift, [2, 50, np.nan, np.nan], rtol=1e-4)
    np.testing.assert_array_equal(in_rate, 0)


@pytest.mark.accelerator
def test_a_pool_equals_a_loop():
    rates, limits = (
        jnp.array([0.9, 0.1, 1e20, 0.5, 0.99, 0.0, 0.7]),
        jnp.array([200, 200, 200, 5, 50, 200, 200]),
    )
    pooled = eqx.filter_jit(solve_many)(
        lambda rate: Affine(rate, jnp.arange(1.0, 4)),
        lambda _, run: run,
        rates,
        lanes=3,
        max_steps=limits,
        tol=1e-6,
        count=6,
    )
    alone = jax.vmap(lambda rate, limit: run(rate, max_steps=limit)[0])(rates, limits)
    np.testing.assert_array_equal(pooled.steps, [*alone.steps[:6], 0])
    np.testing.assert_array_equal(pooled.status[:6], alone.status[:6])
    np.testing.assert_allclose(pooled.state[:6], alone.state[:6], rtol=1e-6)


@pytest.mark.parametrize("options", [{"tol": -1.0}, {"max_steps": -1}, {"adjoint": "backward"}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        run(0.5, **options)
