"""Derivatives on factor graphs, in every float argument and under every transformation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import jaxmf
from jaxmf import InputError, graphs, theory
from jaxmf.sparse import ldpc, weiss
from jaxmf.sparse.rules import Clause, Parity, Table

pytestmark = pytest.mark.usefixtures("x64")
EDGES, TRIPLES = graphs.grid(2, 3), [[0, 1, 2], [2, 3, 4], [4, 5, 0]]
CODE = ldpc.Code([[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 0], [1, 0, 0, 0, 1, 1]])


def tables(p):
    factors = [(EDGES, Table(p["pair"])), (TRIPLES, jnp.exp(p["triple"]))]
    return jaxmf.factor_graph(6, factors, states=3, field=p["field"])


def logic(p):
    factors = [(TRIPLES[:1], Parity()), (TRIPLES[1:], Clause([[0, 1, 0], [1, 1, 0]]))]
    return jaxmf.factor_graph(6, factors, field=p["field"])


MODELS = {
    "ising": (lambda p: jaxmf.ising(EDGES, p["J"], p["h"]), {"J": (7,), "h": (6,)}),
    "potts": (lambda p: jaxmf.potts(EDGES, p["J"], 3, p["field"]), {"J": (), "field": (6, 3)}),
    "tables": (tables, {"pair": (3, 3), "triple": (3, 3, 3, 3), "field": (6, 3)}),
    "logic": (logic, {"field": (6, 2)}),
    "code": (lambda p: CODE.graph(p["llr"]), {"llr": (6,)}),
}
SOLVERS = {
    "bp": jaxmf.bp,
    "evidence": lambda graph, **options: jaxmf.bp(graph, evidence={1: 0}, **options),
    "max-product": lambda graph, **options: jaxmf.bp(graph, maximize=True, **options),
    "weiss": weiss,
}


def scanned(f):
    return lambda rows: jax.lax.scan(lambda _, row: (None, f(row)), None, rows)[1]


def of_the_sum(f):
    return jax.grad(lambda rows: f(rows).sum())


ORDERS = {
    "grad vmap": lambda f: of_the_sum(jax.vmap(f)),
    "jit vmap grad": lambda f: jax.jit(jax.vmap(jax.grad(f))),
    "grad jit vmap jit": lambda f: of_the_sum(jax.jit(jax.vmap(jax.jit(f)))),
    "grad scan": lambda f: of_the_sum(scanned(f)),
    "scan grad": lambda f: scanned(jax.grad(f)),
    "grad scan vmap": lambda f: of_the_sum(lambda rows: scanned(jax.vmap(f))(rows[None])),
    "grad vmap scan": lambda f: of_the_sum(lambda rows: jax.vmap(scanned(f))(rows[:, None])),
}


def assert_slopes(f, rows, order="grad vmap"):
    """The gradient at each row, against central differences in each coordinate."""
    steps = 1e-5 * np.eye(rows.shape[1])
    points = rows[:, None] + np.stack([steps, -steps])[:, None]
    above, below = np.reshape(jax.jit(jax.vmap(f))(points.reshape(-1, len(steps))), (2, *rows.shape))
    np.testing.assert_allclose(ORDERS[order](f)(rows), (above - below) / 2e-5, atol=2e-6, rtol=1e-5)


def check(model, solver, order, **options):
    build, shapes = MODELS[model]
    start, unravel = ravel_pytree({name: np.zeros(shape) for name, shape in (shapes | {"mix": ()}).items()})
    options = {"tol": 1e-13, "max_steps": 300} | options

    def f(row):
        p = unravel(row)
        found = SOLVERS[solver](build(p), damping=0.4 + p["mix"] / 8, **options)
        return found.log_z + (found.marginals[:, 0] ** 2).sum()

    assert_slopes(f, np.random.default_rng(0).normal(0, 0.3, (2, len(start))), order)


@pytest.mark.slow
def test_a_coupling_that_a_batch_shares():
    fields = np.random.default_rng(0).normal(size=(2, 6, 3))

    def f(J):
        found = jax.vmap(lambda field: jaxmf.bp(jaxmf.potts(EDGES, J, 3, field), tol=1e-13))(fields)
        return found.marginals[:, 0, 0].sum()

    assert jax.grad(f)(0.3) == pytest.approx(float(f(0.30001) - f(0.29999)) / 2e-5, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("adjoint", ["implicit", "unrolled"])
@pytest.mark.parametrize(
    ("model", "solver", "order"),
    [
        *(("potts", "bp", order) for order in ORDERS),
        *((model, "bp", "grad vmap") for model in ("ising", "tables", "logic", "code")),
        *((model, "weiss", "grad vmap") for model in ("ising", "potts", "tables")),
        ("ising", "weiss", "grad scan"),
        ("ising", "evidence", "grad vmap scan"),
        ("tables", "evidence", "scan grad"),
        ("ising", "max-product", "grad vmap"),
        ("potts", "max-product", "grad scan vmap"),
    ],
)
def test_fixed_points(model, solver, order, adjoint):
    check(model, solver, order, adjoint=adjoint)


@pytest.mark.slow
@pytest.mark.parametrize("adjoint", ["implicit", "unrolled"])
@pytest.mark.parametrize("solver", ["bp", "weiss"])
def test_a_run_cut_short_has_the_slopes_of_its_own_answer(solver, adjoint):
    check("ising", solver, "grad vmap", adjoint=adjoint, max_steps=3)


@pytest.mark.slow
@pytest.mark.parametrize("adjoint", ["implicit", "unrolled"])
def test_slopes_in_a_warm_start(adjoint):
    def f(row):
        graph = jaxmf.ising(EDGES, 0.4, 0.1)
        found = jaxmf.bp(graph, init=(row.reshape(2, 7),), max_steps=2, adjoint=adjoint)
        return found.log_z + found.factor_marginals(graph)[0][0, 0, 0]

    assert_slopes(f, np.random.default_rng(0).normal(size=(2, 14)))


@pytest.mark.slow
def test_the_theory_of_spin_glasses():
    def symmetric(row):
        return sum(theory.sk_replica_symmetric(*row))

    # The last rows have no field: a paramagnet and a glass, whose magnetization responds all the same.
    assert_slopes(symmetric, np.array([[0.7, -0.2, 1.3], [1.5, 0.0, 0.5], [0.6, 0.0, -0.4]]))
    assert_slopes(lambda row: theory.at_temperature(*row), np.array([[0.5, 0.3], [-0.2, 1.4]]))
    assert_slopes(lambda row: theory.bethe_temperature(*row), np.array([[4.0, 0.7]]), "grad scan")

    def cavity(row):
        return theory.cavity_solution(jax.random.key(0), 3, *row, size=100, steps=20).free_energy.value

    assert_slopes(cavity, np.array([[2.0, 0.3]]))


def test_a_derivative_through_discrete_draws_is_refused():
    key = jax.random.key(0)
    with pytest.raises(InputError, match="no derivative in bias"):
        jax.grad(lambda bias: theory.cavity_solution(key, 3, 2.0, 0.1, bias).energy.value)(0.5)
    with pytest.raises(InputError, match="no derivative in noise"):
        jax.grad(lambda noise: theory.density_evolution(key, 3, 6, "awgn", noise)[-1])(0.8)
