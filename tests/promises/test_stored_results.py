"""The folders in `format_1/` were written by the released commit, f8eb75b. Never write them again."""

import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray

import jaxmf
from jaxmf import plot
from jaxmf.sweeps import Config, Parameter

STORED = Path(__file__).with_name("format_1")
NAMES = sorted(path.name for path in STORED.iterdir())


def walk(key, drift, steps=100):
    end = jnp.sum(drift + jax.random.normal(key, (steps,)))
    return {"end": end, "success": end > 0}


def run_again(name, folder, trials):
    """The call that made the folder: it names only what differs from the released defaults."""
    config = Config.from_json(jaxmf.load(STORED / name).attrs["config"])
    problem = walk if name == "function" else config.problem
    return jaxmf.sweep(problem, config.grid, config.parameters, trials=trials, out=folder, progress=False)


def assert_holds(found, stored):
    for name, values in stored.data_vars.items():
        np.testing.assert_array_equal(found[name].sel(trial=stored.trial), values, err_msg=name)


@pytest.mark.parametrize("name", NAMES)
def test_a_released_folder_opens_whole_and_draws(name, tmp_path):
    stored = jaxmf.load(STORED / name)
    assert_holds(stored, xarray.load_dataset(STORED / name / "results.nc", engine="scipy"))
    figure = plot.phase_diagram(stored)
    assert figure.axes[0].lines


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in ("seeded-sensing", "block-model", "coloring")))
        for name in NAMES
    ],
)
def test_a_released_folder_grows(name, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / "out")
    grown = run_again(name, folder, 3)
    assert grown.sizes["trial"] == jaxmf.load(folder).sizes["trial"] == 3
    assert_holds(jaxmf.load(folder), jaxmf.load(STORED / name))


@pytest.mark.parametrize("name", ["compressed-sensing", "compressed-sensing-lazy", "function"])
def test_a_released_folder_resumes_from_its_chunks(name, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / "out")
    (folder / "results.nc").unlink()
    assert_holds(run_again(name, folder, 2), jaxmf.load(STORED / name))

    (folder / "results.nc").unlink()
    sorted((folder / "chunks").glob("chunk-*"))[0].unlink()
    resumed, stored = run_again(name, folder, 2), jaxmf.load(STORED / name)
    assert (resumed.success == stored.success).mean() > 0.7


def test_a_problem_that_gained_a_parameter_an_outcome_and_a_choice_keeps_its_folders(tmp_path, monkeypatch):
    problem, plans = jaxmf.problems.find("spin-glass"), []
    monkeypatch.setattr(problem, "parameters", {**problem.parameters, "added": Parameter(1.0)})
    monkeypatch.setattr(problem, "plan", lambda config: {"added": "yes"})
    monkeypatch.setattr(problem, "run", lambda chunk, plan: plans.append(plan) or {"new": chunk.trials})
    folder, stored = (
        shutil.copytree(STORED / "spin-glass", tmp_path / "out"),
        jaxmf.load(STORED / "spin-glass"),
    )
    grown = run_again("spin-glass", folder, 3)
    assert_holds(grown, stored)
    assert grown.new.sel(trial=[0, 1]).isnull().all() and (grown.new.sel(trial=2) == 2).all()
    assert plans[0] == json.loads(stored.attrs["plan"])
    config = Config.from_json(stored.attrs["config"])
    with pytest.raises(jaxmf.InputError, match=r"added was 1\.0"):
        jaxmf.sweep("spin-glass", config.grid, config.parameters | {"added": 2.0}, trials=4, out=folder)


def test_a_released_folder_of_a_function_refuses_another(tmp_path):
    def walk(key, drift, steps=100):
        return {"end": drift * steps, "success": drift > 0}

    config = Config.from_json(jaxmf.load(STORED / "function").attrs["config"])
    folder = shutil.copytree(STORED / "function", tmp_path / "out")
    with pytest.raises(jaxmf.InputError, match="no longer gives"):
        jaxmf.sweep(walk, config.grid, config.parameters, trials=3, out=folder)


def test_a_released_refinement_opens_and_fits():
    refined = jaxmf.load(STORED / "compressed-sensing" / "refined.nc")
    assert dict(refined.sizes) == {"rho": 2, "point": 3, "trial": 2}
    assert jaxmf.fit_transition(refined, "alpha").position.shape == (2,)
