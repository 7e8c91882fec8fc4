import errno
import functools
import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray

import jaxmf
from jaxmf import InputError, Status
from jaxmf.solve import Iteration
from jaxmf.sweeps import Parameter, Problem

sweep = functools.partial(jaxmf.sweep, progress=False)


def draw(key, mean, scale=1.0, size=2):
    values = mean + scale * jax.random.normal(key, (size,))
    return {"first": values[0], "success": values[0] > 0}


class Counted(Problem):
    """Runs on the host, notes what it ran, and fails on request."""

    name, traceable, threads = "counted", False, False
    parameters = {"x": Parameter(0.0), "label": Parameter("a")}

    def __init__(self, fail_after=None):
        self.calls, self.fail_after = 0, fail_after

    def instance(self, key, cell):
        if self.calls == self.fail_after:
            raise KeyboardInterrupt
        self.calls += 1
        return {"word": np.asarray(jax.random.key_data(key))[0], "twice": 2 * cell["x"]}


GRID = {"x": [0.5, 1.5, 2.5]}


def test_an_instance_depends_on_seed_coordinates_and_trial_alone():
    wide = sweep(draw, {"mean": [0.0, 1.0, 2.0], "scale": [1.0, 3.0]}, trials=3)
    narrow = sweep(draw, {"scale": [3.0], "mean": [2.0, 0.0]}, trials=2)
    assert wide["first"].dims == ("mean", "scale", "trial")
    xarray.testing.assert_allclose(wide["first"].sel(narrow.coords), narrow["first"].transpose("mean", ...))
    noise = (wide["first"] - wide["mean"]) / wide["scale"]
    assert len(np.unique(noise.round(5))) == 18
    assert (sweep(draw, {"mean": [0.0]}, seed=1)["first"] != sweep(draw, {"mean": [0.0]})["first"]).all()


def test_a_function_may_use_numpy_shapes_text_and_arrays(tmp_path):
    def plain(key, fraction, kind, weights):
        kept = np.asarray(weights)[: int(fraction * 4)]
        return {"total": getattr(kept, kind)(), "pair": np.array([fraction, 1j]), "big": 2**40}

    grid = {"fraction": {"start": 0.25, "stop": 1, "num": 4}, "kind": ["sum", "max"]}
    result = sweep(plain, grid, {"weights": np.arange(1, 5)}, out=tmp_path)
    np.testing.assert_array_equal(result.total.squeeze(), [[1, 1], [3, 2], [6, 3], [10, 4]])
    assert result.pair_imag.dims[-1] == "pair_imag_0" and (result.big == 2**40).all()
    xarray.testing.assert_equal(jaxmf.load(tmp_path), result)


def test_a_static_axis_and_a_bare_number():
    result = sweep(lambda key, size, level: jnp.full(size, level).sum(), {"size": [2, 5], "level": [1, 0.5]})
    np.testing.assert_array_equal(result.value.squeeze(), [[2, 1], [5, 2.5]])


def test_an_interrupted_sweep_resumes_and_more_trials_redo_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        sweep(Counted(fail_after=4), GRID, trials=2, out=tmp_path)
    for trials, calls in ((2, 2), (2, 0), (5, 9)):
        problem = Counted()
        result = sweep(problem, GRID, trials=trials, out=tmp_path)
        assert problem.calls == calls
        xarray.testing.assert_identical(result, sweep(Counted(), GRID, trials=trials))
    xarray.testing.assert_equal(jaxmf.load(tmp_path), result)


def test_results_alone_are_enough_to_add_trials(tmp_path):
    sweep(Counted(), GRID, trials=2, out=tmp_path)
    shutil.rmtree(tmp_path / "chunks")
    problem = Counted()
    xarray.testing.assert_equal(
        sweep(problem, GRID, trials=3, out=tmp_path), sweep(Counted(), GRID, trials=3)
    )
    assert problem.calls == 3


def test_a_damaged_chunk_is_run_again(tmp_path):
    expected = sweep(Counted(), GRID, out=tmp_path)
    (tmp_path / "results.nc").unlink()
    chunk = next((tmp_path / "chunks").glob("chunk-*"))
    chunk.write_bytes(chunk.read_bytes()[:100])
    xarray.testing.assert_equal(sweep(Counted(), GRID, out=tmp_path), expected)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed was 0"),
        ({"grid": {"x": [0.5, 1.5]}}, "axis x differs"),
        ({"parameters": {"label": "b"}}, "label was 'a'"),
        ({"trials": 1}, "holds 2 trials"),
    ],
)
def test_a_changed_configuration_leaves_the_folder_alone(tmp_path, change, cause):
    settings = {"grid": GRID, "trials": 2, "out": tmp_path}
    sweep(Counted(), **settings)
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=cause):
        sweep(Counted(), **settings | change)
    assert snapshot(tmp_path) == before


def test_a_foreign_results_file_is_not_overwritten(tmp_path):
    (tmp_path / "results.nc").write_text("mine")
    with pytest.raises(InputError, match="not the results of a sweep"):
        sweep(Counted(), GRID, out=tmp_path)
    assert snapshot(tmp_path) == {tmp_path / "results.nc": b"mine"}


@pytest.mark.parametrize("room", [0, 2, 4])
def test_a_full_disk_corrupts_nothing(tmp_path, monkeypatch, room):
    """Five files are written: the manifest, three chunks and the results."""
    left = iter(range(room))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fsync)
        with pytest.raises(OSError, match="No space left"):
            sweep(Counted(), GRID, out=tmp_path)
    assert len(snapshot(tmp_path)) == room
    xarray.testing.assert_equal(sweep(Counted(), GRID, out=tmp_path), sweep(Counted(), GRID))


def test_a_second_run_in_the_same_folder_corrupts_nothing(tmp_path):
    class Overtaken(Counted):
        def instance(self, key, cell):
            if self.calls == 1:
                sweep(Counted(), GRID, trials=3, out=tmp_path)
            return super().instance(key, cell)

    assert sweep(Overtaken(), GRID, out=tmp_path).sizes["trial"] == 1
    xarray.testing.assert_equal(jaxmf.load(tmp_path), sweep(Counted(), GRID, trials=3))


def test_a_diverged_cell_is_recorded():
    class Descent(Iteration):
        F: object
        y: jax.Array
        rate: jax.Array

        def init(self):
            return jnp.zeros(self.F.shape[1])

        def step(self, x):
            return x + self.rate * self.F.rmv(self.y - self.F.mv(x))

        def residual(self, old, new):
            return jnp.abs(new - old).max()

    def model(rate):
        parts = jaxmf.priors.Gaussian(), jaxmf.channels.Gaussian()
        return jaxmf.planted.GLM(*parts, solver=lambda F, y: Descent(F, y, rate))

    settings = {"n": 50, "alpha": 4, "max_steps": 200}
    result = sweep(jaxmf.planted.problem(model), {"rate": [0.15, 0.3]}, settings).squeeze()
    assert result.status.values.tolist() == [Status.CONVERGED, Status.DIVERGED]
    assert result.success.values.tolist() == [True, False] and result.mse[1] > 100


def test_results_of_format_1_open_whole():
    stored = jaxmf.load(Path(__file__).parents[1] / "promises" / "format_1.nc")
    assert json.loads(stored.attrs["config"])["grid"] == {"rho": [0.1, 0.6], "alpha": [0.4, 1.2]}
    assert stored.success.all("trial").values.tolist() == [[True, True], [False, True]]
    assert {"mse", "steps", "status"} <= set(stored)
