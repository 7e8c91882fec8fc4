import jax
import numpy as np
import pytest

import jaxmf
from jaxmf import InputError
from jaxmf.problems.ldpc.sweep import coupled_checks
from jaxmf.sparse import ldpc


def sweep(problem, grid, **parameters):
    return jaxmf.sweep(problem, grid=grid, parameters=parameters, trials=2).mean("trial")


@pytest.mark.parametrize(
    ("method", "bias", "temperatures"),
    [("tap", 2.0, [1.2, 3.0]), pytest.param("bethe", 1.0, [1.2, 2.5], marks=pytest.mark.slow)],
)
def test_a_ferromagnet_orders_below_its_curie_temperature(method, bias, temperatures):
    results = sweep("spin-glass", {"temperature": temperatures}, method=method, bias=bias, n=400)
    assert results.success.values.tolist() == [1, 1]
    assert results.magnetization[0] > 0.7 and abs(results.magnetization[1]) < 0.01
    T = temperatures[1]
    paramagnet = -T * (np.log(2) + (1 / (4 * T**2) if method == "tap" else 1.5 * np.log(np.cosh(1 / T))))
    assert results.free_energy[1] == pytest.approx(paramagnet, abs=1e-3)


@pytest.mark.parametrize(
    "settings",
    [{"positions": 4, "n": 60}, pytest.param({"channel": "bsc", "n": 120}, marks=pytest.mark.slow)],
)
def test_an_accelerator_refills_its_lanes_and_gets_the_same_outcomes(settings, monkeypatch):
    monkeypatch.setattr("jaxmf.problems.ldpc.sweep.ACCELERATOR_EDGES", 2200)
    found, noise = [], [0.3, 0.5, 0.7] if "positions" in settings else [0.01, 0.03, 0.2]
    for device in ("cpu", "gpu"):
        monkeypatch.setenv("JAXMF_TUNE_FOR", device)
        found.append(jaxmf.sweep("ldpc", {"noise": noise}, settings | {"max_steps": 30}, trials=5))
    for name in ("success", "steps", "status"):
        np.testing.assert_array_equal(found[0][name], found[1][name])
    assert found[0].success.sum("trial").values[[0, 2]].tolist() == [5, 0]


def test_the_traced_chain_has_the_degrees_of_the_coupled_code():
    checks = np.asarray(coupled_checks(jax.random.key(0), 60, 3, 6, 5))
    assert (checks < 300).sum(1).tolist() == ldpc.coupled_code(0, 60, 3, 6, 5).H.sum(1).tolist()
    assert set(np.bincount(checks.ravel())[:300]) == {3}
    assert all(len(set(row[row < 300])) == (row < 300).sum() for row in checks)


@pytest.mark.accelerator
def test_codes_decode_below_their_threshold_only():
    results = sweep("ldpc", {"noise": [0.35, 0.5]}, n=1000)
    assert results.success.values.tolist() == [1, 0] and results.ber[1] == pytest.approx(0.43, abs=0.05)
    with pytest.raises(InputError, match="flip probability"):
        sweep("ldpc", {"noise": [0.7]}, channel="bsc")


@pytest.mark.slow
def test_tap_on_a_lazy_matrix_matches_theory():
    found = jaxmf.sweep("spin-glass", {"temperature": [1.0]}, {"n": 50_000, "field": 0.6}, progress=False)
    predicted = jaxmf.theory.sk_replica_symmetric(1.0, 0.6)
    assert found.attrs["matrix"] == "lazy" and found.success.all()
    assert abs(found.overlap.item() - predicted.overlap) < 0.01
    assert abs(found.free_energy.item() - predicted.free_energy) < 0.01
