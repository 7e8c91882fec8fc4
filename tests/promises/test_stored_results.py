"""The folders in `format_1/` were written by the released commit, f8eb75b. Never write them again."""

import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray

import jaxmf
from jaxmf import plot
from jaxmf.sweeps import Config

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


def test_a_released_refinement_opens_and_fits():
    refined = jaxmf.load(STORED / "compressed-sensing" / "refined.nc")
    assert dict(refined.sizes) == {"rho": 2, "point": 3, "trial": 2}
    assert jaxmf.fit_transition(refined, "alpha").position.shape == (2,)
