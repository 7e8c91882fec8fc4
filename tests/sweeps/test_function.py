"""Sweeps of a user's function: whatever it draws, returns or becomes after an edit."""

import functools
import itertools
import random
import subprocess
import sys
import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import networkx
import numpy as np
import pytest
import xarray

import jaxmf
from jaxmf import InputError
from jaxmf.sweeps import netcdf, runner

sweep = functools.partial(jaxmf.sweep, progress=False)
GRID = {"x": [0.5, 1.5, 2.5]}
RNG, COUNTER = np.random.default_rng(0), itertools.count()

UNIFORMS = {
    "global": lambda: np.random.rand(),
    "python": lambda: random.random(),
    "fresh": lambda: np.random.default_rng().random(),
    "kept": lambda: RNG.random(),
    "array": lambda: jax.jit(lambda: jnp.asarray(RNG.random(3)))()[0],
    "index": lambda: jnp.arange(100)[int(RNG.integers(100)) :].size / 100,
    "counter": lambda: next(COUNTER) % 10 / 10,
    "networkx": lambda: networkx.gnp_random_graph(2, 0.5).number_of_edges(),
}


@pytest.mark.parametrize("source", UNIFORMS)
def test_randomness_from_outside_jax_is_not_frozen(source):
    found = sweep(lambda key, x: x * UNIFORMS[source](), {"x": [1.0]}, trials=30).value
    assert found.std() > 0.1


def test_the_global_generators_follow_the_key_and_are_put_back():
    def draw(key, x):
        return np.random.rand(), random.random()

    before = np.random.get_state()[1].copy(), random.getstate()
    xarray.testing.assert_equal(sweep(draw, GRID), sweep(draw, GRID, trials=2).isel(trial=[0]))
    assert (np.random.get_state()[1] == before[0]).all() and random.getstate() == before[1]


def test_a_pure_function_is_still_compiled():
    seen = set()
    weights = np.arange(3.0)
    sweep(lambda key, x: seen.add(type(x)) or x * weights * np.random.default_rng(0).random(), GRID)
    assert float not in seen


def named(body):
    return lambda key, x: body(key, x)


EDITS = {
    "a factor": (lambda key, x: 2 * x, lambda key, x: 2.001 * x),
    "one cell": (lambda key, x: x, lambda key, x: jnp.where(x == 1.5, 0, x)),
    "on the host": (lambda key, x: float(x), lambda key, x: float(x) + (x == 1.5)),
    "a name": (lambda key, x: {"a": x}, lambda key, x: {"b": x}),
    "a shape": (lambda key, x: (x, x), lambda key, x: (x, x, x)),
    "a coin": (lambda key, x: np.random.rand() < 0.5, lambda key, x: np.random.rand() < 0.7),
    "a law": (lambda key, x: RNG.normal(x), lambda key, x: RNG.normal(x + 3)),
    "a timed one": (
        lambda key, x: {"a": float(x), "clock": time.perf_counter()},
        lambda key, x: {"a": 2 * float(x), "clock": time.perf_counter()},
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_function_resumes_and_its_edit_does_not(edit, tmp_path):
    old, new = map(named, EDITS[edit])
    first = sweep(old, GRID, trials=20, out=tmp_path)
    xarray.testing.assert_equal(sweep(old, GRID, trials=21, out=tmp_path).isel(trial=slice(20)), first)
    with pytest.raises(InputError, match="no longer gives the stored"):
        sweep(new, GRID, trials=21, out=tmp_path)


def test_an_edit_that_changes_no_number_resumes_and_few_instances_run_again(tmp_path):
    log = []
    sweep(named(lambda key, x: 2 * float(x)), GRID, trials=30, out=tmp_path)
    sweep(named(lambda key, x: log.append(float(x)) or x + x), GRID, trials=30, out=tmp_path)
    assert len(log) == 8 and set(log) == set(GRID["x"])


def test_another_device_may_round_otherwise_but_not_compute_otherwise(tmp_path, monkeypatch):
    def value(error):
        return named(lambda key, x: x * (1 + error) + (error > 0) * (jax.random.uniform(key) < 0.1))

    sweep(value(0), GRID, trials=10, out=tmp_path)
    machine = runner._machine()
    monkeypatch.setattr(runner, "_machine", lambda: machine | {"device": "other"})
    assert sweep(value(1e-3), GRID, trials=11, out=tmp_path).attrs["device"] == f"{machine['device']}; other"
    with pytest.raises(InputError, match="no longer gives"):
        sweep(value(0.1), GRID, trials=11, out=tmp_path)


def test_refine_takes_only_the_function_that_was_swept():
    def step(key, x, y, edge=1.0):
        return {"success": x + 0.1 * jax.random.normal(key) > edge * y}

    results = sweep(step, {**GRID, "y": [1.0, 2.0]}, trials=3).sel(y=2.0, trial=[1, 2])
    refined = jaxmf.refine(results, "x", function=lambda key, x, y: step(key, x, y), progress=False)
    assert abs(jaxmf.fit_transition(refined, "x").position.item() - 2) < 0.1
    with pytest.raises(InputError, match="did not give these results"):
        jaxmf.refine(results, "x", function=functools.partial(step, edge=0.5))


class Pair(NamedTuple):
    low: float
    high: float


@pytest.mark.parametrize("number", [lambda x: x, float], ids=["traced", "on the host"])
def test_any_outcome_under_any_name_is_saved_as_it_is(number, tmp_path):
    def outcomes(key, α):
        a = number(α)
        return {
            "ε": (a, 10 * a),
            "ε_0": [[a], [0]],
            "pair": Pair(a, -a),
            "int": jnp.bfloat16(a),
            "file": jnp.zeros((2, 0)),
            "größe": {"μ": a > 1},
            "nothing": None,
        }

    found = sweep(outcomes, {"α": [1.0, 2.0]}, trials=2, out=tmp_path)
    one = found.sel(α=2.0, trial=1)
    assert one["ε"].values.tolist() == [2, 20] and one["ε_0"].values.tolist() == [[2], [0]]
    assert one.pair_high == -2 and one["int"] == 2 and one["file"].shape == (2, 0) and one["größe_μ"]
    xarray.testing.assert_identical(jaxmf.load(tmp_path), found)
    xarray.testing.assert_identical(sweep(outcomes, {"α": [1.0, 2.0]}, trials=2, out=tmp_path), found)


@pytest.mark.parametrize("value", [np.int64(2**40 + 1), -(2**62) - 1, np.uint64(2**64 - 1), 1e-60, 1e60])
def test_a_number_too_wide_for_32_bits_is_kept(value, tmp_path):
    sweep(lambda key, size: value, {"size": [2**60 + 1]}, out=tmp_path)
    assert jaxmf.load(tmp_path).value.item() == value and jaxmf.load(tmp_path)["size"].item() == 2**60 + 1


@pytest.mark.parametrize("axis", [[1 + 1e-9, 1 + 2e-9], [1.7e9, 1.7e9 + 1], [1e-60, 1.0], [1.0, 1e60]])
def test_grid_values_that_32_bits_would_spoil_reach_the_function(axis):
    assert sweep(lambda key, t: t, {"t": axis}).value.values.ravel().tolist() == axis


def test_an_outcome_that_some_instances_lack_is_nan_there(tmp_path):
    def sometimes(key, x):
        return {"late": [x, 1]} if x % 2 else {"early": True}

    found = sweep(sometimes, {"x": np.arange(600.0)}, out=tmp_path).squeeze("trial")
    np.testing.assert_equal(found.late[:2].values, [[np.nan, np.nan], [1, 1]])
    np.testing.assert_equal(found.early.values, np.tile([1, np.nan], 300))


def test_a_variable_too_large_for_the_format_is_saved_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(netcdf, "MOST_BYTES", 100)
    found = sweep(lambda key, x: x * jnp.arange(30), GRID, out=tmp_path)
    assert max(x.nbytes for x in xarray.load_dataset(tmp_path / "results.nc").values()) == 100
    xarray.testing.assert_identical(jaxmf.load(tmp_path), found)


def test_a_cut_results_file_is_rebuilt_from_its_chunks(tmp_path):
    first, path = sweep(lambda key, x: float(x), GRID, out=tmp_path), tmp_path / "results.nc"
    whole = path.read_bytes()
    for length in (0, 3, 40, len(whole) // 2, len(whole) - 4):
        path.write_bytes(whole[:length])
        sweep(lambda key, x: float(x), GRID, out=tmp_path)
        xarray.testing.assert_equal(jaxmf.load(tmp_path), first)


FFTS = """
import jax, jax.numpy as jnp, jaxmf

def two(key, scale):
    x = jax.random.normal(key, (512, 512), jnp.complex64)
    turn = lambda _, pair: (jnp.fft.fft2(pair[0]) / 512, jnp.fft.ifft2(pair[1]) * 512)
    return [jnp.abs(side).mean() for side in jax.lax.fori_loop(0, 10, turn, (x, scale * x))]

jaxmf.sweep(two, {"scale": [1.0, 2.0]}, trials=4)
"""


def test_large_ffts_side_by_side_do_not_deadlock(environment):
    assert subprocess.run([sys.executable, "-c", FFTS], env=environment, timeout=300).returncode == 0
