"""The search for the most probable configuration, and each of its bounds, against the junction tree."""

import itertools
import json

import numpy as np
import pytest

import jaxmf
from jaxmf import Status
from jaxmf.io import read_model
from jaxmf.problems.inference.max_sum import MaxSum
from jaxmf.problems.inference.mini_buckets import MiniBuckets
from jaxmf.search.clock import Deadline
from jaxmf.sparse.table_model import TableModel, merge_tables, reduce_model

NEVER = Deadline(None)


def random_model(seed, n=12):
    """Tables of up to three variables; by turns with ties, with zeros, and with very large entries."""
    rng = np.random.default_rng(seed)
    states = rng.integers(2, 4, n)
    scopes = [tuple(rng.choice(n, rng.integers(1, 4), replace=False).tolist()) for _ in range(3 * n)]
    tables = [rng.normal(size=states[list(scope)]) * [1, 1, 1e4][seed % 3] for scope in scopes]
    tables = [np.round(table) if seed % 4 == 0 else table for table in tables]
    zeros = [0, 0.1, 0.15, 0.2, 0][seed % 5]
    return TableModel(states, scopes, [np.where(rng.random(t.shape) < zeros, -np.inf, t) for t in tables])


def log_weight(model, x):
    return sum(table[*x[list(scope)]] for scope, table in zip(model.scopes, model.log_tables, strict=True))


@pytest.mark.parametrize("budget", [0, 1e3, 1e6])
@pytest.mark.parametrize("seed", range(20))
def test_the_optimum_lies_between_the_answer_and_the_bound(seed, budget):
    model = random_model(seed)
    best = jaxmf.infer(model, task="map", method="exact")
    found = jaxmf.infer(model, task="map", method="loopy", budget=budget, starts=2, time_limit=None)
    assert found.exact or budget < 1e6
    assert found.exact == (found.status in (Status.CONVERGED, Status.CONTRADICTION))
    if best.status == Status.CONTRADICTION:
        assert found.status in (Status.CONTRADICTION, Status.GAVE_UP) and found.assignment is None
        return
    if found.assignment is not None:
        assert found.log_weight == pytest.approx(log_weight(model, found.assignment))
    assert found.log_weight - 1e-6 <= best.log_weight <= found.log_bound + 1e-6
    assert found.exact == (found.log_weight == found.log_bound)


@pytest.mark.parametrize("seed", [0, 1, 4, 5, 6, 9])
def test_each_bound_holds(seed):
    model, rng = reduce_model(merge_tables(random_model(seed)), {}).model, np.random.default_rng(0)
    best = jaxmf.infer(model, task="map")
    max_sum = MaxSum(model)
    tables = max_sum.start()
    bounds = [max_sum.sweep(tables) for _ in range(30)]
    assert (np.diff([*bounds, best.log_weight]) <= 1e-8).all() and bounds[-1] < bounds[0]
    chosen = max_sum.state_starts + best.assignment
    shared = tables.entries[max_sum.at(best.assignment)].sum() + tables.field[chosen].sum()
    assert shared == pytest.approx(best.log_weight)
    assert (max_sum.regrets(tables)[chosen] <= bounds[-1] - best.log_weight + 1e-8).all()

    order = rng.permutation(len(model.states)).tolist()
    for width, size in itertools.product([3, 6], [1, 4, 10**5]):
        buckets = MiniBuckets(model, order, width, np.inf, NEVER)
        x, bound = buckets.beam_search(size, rng, NEVER)
        assert best.log_weight - 1e-8 <= bound <= buckets.bound + 1e-8
        if size > 4:
            assert log_weight(model, x) == pytest.approx(best.log_weight) == bound


def test_no_time_and_no_tables():
    found = jaxmf.infer(model := random_model(0), task="map", method="loopy", time_limit=0)
    assert found.log_weight == pytest.approx(log_weight(model, found.assignment)) and found.residual > 0
    free = jaxmf.infer(TableModel(np.array([2, 1, 3]), [], []), task="map", method="loopy")
    assert free.exact and free.log_weight == 0


def test_decimation_respects_the_zeros():
    # Coloring a ring: every state ties, so states chosen all at once would clash.
    n, differ = 61, np.where(np.eye(3), -np.inf, 0)
    model = TableModel(np.full(n, 3), [(v, (v + 1) % n) for v in range(n)], [differ] * n)
    max_sum = MaxSum(model)
    max_sum.sweep(tables := max_sum.start())
    assert log_weight(model, max_sum.decimate(tables, np.random.default_rng(0), NEVER)) == 0


def test_an_open_gap_shows(cli, tmp_path):
    pairs = list(itertools.combinations(range(9), 2))
    scopes = "".join(f"2 {a} {b}\n" for a, b in pairs)
    (path := tmp_path / "a.uai").write_text(f"MARKOV 9 {'2 ' * 9} 36\n{scopes}" + "4 1 10 10 1\n" * 36)
    result = jaxmf.infer(read_model(path), task="map", budget=0, starts=1)
    assert not result.converged and not result.exact and "not proven best" in result.message
    done = cli("infer", path, "--task", "map", "--budget", 0, "--starts", 1, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["status"], report["log10_z"]) == (0, "feasible", None)
    assert (report["log10_weight"], report["log10_bound"]) == pytest.approx((20, 36))
    assert "not proven best" in done.stderr


@pytest.mark.parametrize(
    "name",
    [
        "pdb1rb9",
        "GeomSurf-7-gm256",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("Grids_15", "linkage_11")),
    ],
)
def test_public_models(data, name):
    optimum = json.loads((data / "map/optimum.json").read_text())[f"{name}.uai"]["ln_value"]
    model = read_model(data / "map" / f"{name}.uai")
    found = jaxmf.infer(model, task="map", method="loopy", starts=5, time_limit=None)
    assert log_weight(model, found.assignment) == pytest.approx(optimum, rel=1e-3)
    assert found.log_bound >= optimum - 1e-6 and (found.exact or name == "linkage_11")
