"""The junction tree against enumeration, and `infer` against published answers."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxmf
from jaxmf import InputError, Status
from jaxmf.io import read_evidence, read_model
from jaxmf.problems.inference.loopy import as_graph
from jaxmf.sparse.table_model import TableModel


@settings(max_examples=200)
@given(st.integers(0, 2**32))
def test_the_junction_tree_matches_enumeration(seed):
    rng, n = np.random.default_rng(seed), 7
    states, scale = rng.integers(1, 4, n), rng.choice([1, 1000])
    scopes = [
        tuple(rng.choice(n, rng.integers(0, 4), replace=False).tolist()) for _ in range(rng.integers(12))
    ]
    shapes = [tuple(states[list(scope)]) for scope in scopes]
    tables = [np.where(rng.random(s) < 0.1, -np.inf, scale * rng.integers(3, size=s)) for s in shapes]
    x = np.indices(states).reshape(n, -1)
    weights = np.where(x[0] == 0, 0, -np.inf) + sum(
        t[tuple(x[list(s)])] for s, t in zip(scopes, tables, strict=True)
    )
    model = TableModel(states, scopes, tables)
    sums, best = jaxmf.infer(model, {0: 0}), jaxmf.infer(model, {0: 0}, task="map")
    assert sums.exact and best.exact
    if weights.max() == -np.inf:
        assert sums.status == best.status == Status.CONTRADICTION and sums.log_z == -np.inf
        return
    assert sums.log_z == pytest.approx(np.logaddexp.reduce(weights), abs=1e-9)
    for row, marginal in zip(x, sums.marginals, strict=True):
        np.testing.assert_allclose(marginal, np.bincount(row, np.exp(weights - sums.log_z)), atol=1e-9)
    assert weights[(x == best.assignment[:, None]).all(0)] == best.log_weight == weights.max()


@pytest.mark.parametrize("task", ["mar", "map"])
@given(seed=st.integers(0, 2**32))
def test_constants_orders_and_labels_change_nothing(task, seed):
    rng, n = np.random.default_rng(seed), 6
    states = rng.integers(2, 4, n)
    scopes = [(v,) for v in range(n)] + [tuple(rng.choice(n, k, replace=False)) for k in (2, 2, 3, 3)]
    # Multiples of 2⁻¹⁶ stay exact beside the constants.
    tables = [rng.integers(2**18, size=states[list(scope)]) / 2**16 for scope in scopes]
    constants, new = rng.choice([0, -1e8, 1e10], len(scopes)), rng.permutation(n)
    moved = TableModel(
        states[np.argsort(new)],
        [tuple(new[list(scope)][::-1].tolist()) for scope in scopes[::-1]],
        [np.flip(table.T) + constant for table, constant in zip(tables[::-1], constants, strict=True)],
    )
    first, second = (jaxmf.infer(model, task=task) for model in (TableModel(states, scopes, tables), moved))
    assert second.log_z - constants.sum() == pytest.approx(first.log_z, abs=1e-3)
    for v in range(n):
        if task == "mar":
            np.testing.assert_allclose(second.marginals[new[v]][::-1], first.marginals[v], atol=1e-12)
        else:
            assert second.assignment[new[v]] == states[v] - 1 - first.assignment[v]


def public(data, name):
    model = read_model(data / "uai" / f"{name}.uai")
    return model, read_evidence(data / "uai" / f"{name}.uai.evid", model)


@pytest.mark.parametrize(
    "name",
    [
        *["Grids_11", "Promedus_24", "Alchemy_11", "pedigree1", "cancer", "ChestClinic", "simple5"],
        *[
            pytest.param(name, marks=pytest.mark.slow)
            for name in ["DBN_11", "ObjectDetection_28", "linkage_16"]
        ],
    ],
)
def test_public_models_are_solved_exactly(data, name):
    model, evidence = public(data, name)
    if known := json.loads((data / "uai" / "computed.json").read_text()).get(f"{name}.uai"):
        marginals, log10_z = np.concatenate(known["marginals"]), known["log10_z"]
    else:
        numbers, (log10_z,) = (
            np.array((data / "uai" / f"{name}.uai.{task}").read_text().split()[1:], float)
            for task in ("MAR", "PR")
        )
        marginals = np.delete(numbers[1:], np.cumsum([0, *(model.states[:-1] + 1)]))
    result = jaxmf.infer(model, evidence)
    assert result.exact and result.log10_z == pytest.approx(log10_z, abs=1e-3)
    np.testing.assert_allclose(np.concatenate(result.marginals), marginals, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "bethe"),
    [pytest.param("Promedus_24", -5.8629, marks=pytest.mark.slow), ("ObjectDetection_28", -46.7967)],
)
def test_loopy_bp_gives_the_bethe_value(data, name, bethe):
    result = jaxmf.infer(*public(data, name), method="loopy")
    assert result.converged and not result.exact and result.log10_z == pytest.approx(bethe, abs=1e-4)


def test_libdai_s_own_answers(data):
    model, text = read_model(data / "fg" / "testfast.fg"), (data / "fg" / "testfast.out").read_text()
    exact, loopy = jaxmf.infer(model), jaxmf.infer(model, budget=10)
    weiss = jaxmf.sparse.weiss(as_graph(model))
    for name, result, error in [("EXACT", exact, 0), ("BP", loopy, 7.187e-4), ("MF", weiss, -1.235)]:
        published = re.findall(r"\{x\d+\}, \((\S+),", text[re.search(f"^{name} ", text, re.M).end() :])[:16]
        np.testing.assert_allclose(np.array(result.marginals)[:, 0], np.array(published, float), atol=1e-4)
        assert result.log_z - exact.log_z == pytest.approx(error, rel=1e-3)
    assert exact.exact and not loopy.exact
    with pytest.raises(InputError, match="budget"):
        jaxmf.infer(model, method="exact", budget=10)


def test_public_models_with_zeros(data):
    assert jaxmf.infer(*public(data, "sat-grid-pbl-0010.cnf")).log_z == -np.inf
    zeros = jaxmf.infer(read_model(data / "fg" / "zeroes1.fg"))
    np.testing.assert_allclose([p[0] for p in zeros.marginals], [0, 2 / 3, 4 / 9])
    tied = jaxmf.infer(read_model(data / "fg" / "maxprodbug.fg"), task="map")
    assert tied.assignment.tolist() in ([0, 0, 1], [1, 1, 0])
    assert jaxmf.infer(read_model(data / "fg" / "alarm.fg"), task="pr").log_z == pytest.approx(0, abs=0.01)
