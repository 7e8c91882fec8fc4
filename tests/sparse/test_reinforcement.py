import jax
import numpy as np
import pytest

import jaxmf
from jaxmf import Status
from jaxmf.solve import solve
from jaxmf.sparse import Reinforced, Schedule
from jaxmf.sparse.decimation import decimate
from jaxmf.sparse.steering import SteeredGraph

CHAIN = np.stack([np.arange(29), np.arange(1, 30)], 1)


def chain(J):
    return SteeredGraph(jaxmf.ising(CHAIN, J, n=30), np.eye(30, dtype=np.float32)[0], maximize=True)


def test_a_batch_of_chains_freezes_in_its_ground_states():
    J = np.random.default_rng(0).normal(size=(3, 29)).astype(np.float32)
    runs = jax.jit(jax.vmap(lambda J: solve(Reinforced(chain(J), 0.01), max_steps=300, tol=0)[0]))(J)
    spins = 2 * np.asarray(runs.state.best) - 1
    assert (np.asarray(runs.status) == Status.CONVERGED).all()
    assert (J * spins[:, 1:] * spins[:, :-1] > 0).all()
    np.testing.assert_allclose(runs.state.best_cost, -np.abs(J).sum(1), rtol=1e-5)


def test_a_run_stops_at_its_goal_and_reports_broken_messages():
    run = jax.jit(lambda J: solve(Reinforced(chain(J), 1e-6, goal=-28.5), max_steps=300, tol=0)[0])
    reached = run(-np.ones(29, np.float32))
    assert reached.status == Status.CONVERGED and 20 < reached.steps < 40
    assert run(np.full(29, np.nan, np.float32)).status == Status.DIVERGED


@pytest.mark.parametrize("q", [2, 3])
def test_a_model_that_can_be_reinforced_can_be_decimated(q):
    """In a cold chain, the state that the first variable leans to spreads to all."""
    h = np.zeros((30, q), np.float32)
    h[0, 1] = 1
    graph = jaxmf.ising(CHAIN, 2.0, h[:, 1]) if q == 2 else jaxmf.potts(CHAIN, 4.0, q, h)
    model = SteeredGraph(graph, 0 * graph.field)
    assert (decimate(model, model.init(), 30, Schedule(0.1, backtracking=0.3)).fixed == 1).all()
