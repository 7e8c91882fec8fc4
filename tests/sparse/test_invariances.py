"""What must not change an answer on a factor graph: constants, order and names. All in single precision."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmf
from jaxmf.sparse import ldpc, weiss
from jaxmf.sparse.rules import Table

EDGES = jaxmf.graphs.grid(2, 3)
max_product = pytest.param(lambda graph: jaxmf.bp(graph, maximize=True), marks=pytest.mark.slow)
each_solver = pytest.mark.parametrize("solver", [jaxmf.bp, weiss, max_product])
seeds = st.integers(0, 2**32)


def solve(solver, edges, tables, field):
    return jax.device_get(solver(jaxmf.factor_graph(6, [(edges, Table(tables))], states=3, field=field)))


def draw(rng):
    return rng.normal(0, 0.3, (7, 3, 3)), rng.normal(0, 1, (6, 3))


@each_solver
@given(seed=seeds, size=st.sampled_from([30, 1e3, 1e8]))
def test_constants_in_tables_and_fields_only_add_to_log_z(solver, seed, size):
    rng = np.random.default_rng(seed)
    tables, field = draw(rng)
    a, b = size * rng.normal(size=(7, 1, 1)), size * rng.normal(size=(6, 1))
    plain, moved = solve(solver, EDGES, tables, field), solve(solver, EDGES, tables + a, field + b)
    assert moved.status == plain.status
    np.testing.assert_allclose(moved.marginals, plain.marginals, atol=2e-5)
    assert moved.log_z == pytest.approx(float(plain.log_z) + a.sum() + b.sum(), abs=1e-4, rel=1e-6)


@each_solver
@given(seed=seeds)
def test_the_order_of_variables_states_factors_and_slots_is_immaterial(solver, seed):
    rng = np.random.default_rng(seed)
    tables, field = draw(rng)
    variables, states, factors = rng.permutation(6), rng.permutation(3), rng.permutation(7)
    edges = np.argsort(variables)[EDGES][factors, ::-1]
    plain = solve(solver, EDGES, tables, field)
    moved = solve(solver, edges, tables[np.ix_(factors, states, states)].mT, field[np.ix_(variables, states)])
    np.testing.assert_allclose(moved.marginals, plain.marginals[np.ix_(variables, states)], atol=2e-5)
    assert moved.log_z == pytest.approx(plain.log_z, abs=1e-4)


def test_a_shared_table_counts_its_constant_once_per_factor_that_is_present():
    table = Table(np.log([[1.0, 2.0], [3.0, 4.0]]) - 1e8)
    found = jaxmf.infer(jaxmf.factor_graph(4, [([[0, 1], [4, 4], [2, 3]], table)], padded=True))
    np.testing.assert_allclose(found.marginals[0], [0.3, 0.7], atol=1e-5)
    assert found.log_z == pytest.approx(-2e8 + 2 * np.log(10), abs=1e-4)


@given(seed=seeds)
def test_decoding_does_not_depend_on_the_codeword_or_the_order_of_frames(seed):
    rng, code = np.random.default_rng(seed), ldpc.regular_code(0, 48, 3, 6)
    llr, order = rng.normal(3, 6**0.5, (32, 48)), rng.permutation(32)
    signs = 1 - 2.0 * code.encode(rng.integers(2, size=(32, code.k)))
    plain, moved = ldpc.decode(code, llr), ldpc.decode(code, (signs * llr)[order])
    np.testing.assert_array_equal(moved.steps, plain.steps[order])
    np.testing.assert_array_equal(moved.llr, (signs * plain.llr)[order])
