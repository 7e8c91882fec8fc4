"""A problem's predictions, lines and probe, which travel with its results."""

import functools
import sys

import jax
import numpy as np
import pytest
import xarray

import jaxmf
from jaxmf import InputError, plot
from jaxmf.io.sweep_config import read_function
from jaxmf.sweeps import Parameter, Problem

sweep = functools.partial(jaxmf.sweep, progress=False)
X = {"start": 0, "stop": 4, "num": 5}


class Line(Problem):
    """A noisy value around x − slope × y, which is a success where it is positive."""

    name = "glm"
    parameters = {"x": Parameter(0.0, "$x$"), "y": Parameter(1.0), "dtype": Parameter("float64")}
    views = {"success": "won"}
    regions = {"lost": (None, "edge"), "won": ("edge", None)}

    def __init__(self, slope=1.0):
        self.slope, self.asked, self.traces = slope, [], 0

    def instance(self, key, cell):
        self.traces += 1
        value = cell["x"] - self.slope * cell["y"] + 0.2 * jax.random.normal(key)
        return {"value": value, "success": value > 0}

    def predictions(self, config):
        self.asked.append(jax.numpy.zeros(()).dtype)
        cells = [config.parameters | cell for cell in config.cells()]
        return {"theory_value": np.reshape([c["x"] - self.slope * c["y"] for c in cells], config.shape)}

    def thresholds(self, axis, cell):
        self.asked.append(axis)
        return {"edge": self.slope * cell["y"]} if axis == "x" else {}

    def probe(self, config):
        return {"slope": np.array([self.slope, 1j])}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    sweep(Line(), {"x": X, "y": X}, trials=2, out=(path := tmp_path_factory.mktemp("line")))
    return path


def test_predictions_are_stored_without_trials_and_computed_once(tmp_path):
    first, second = Line(), Line()
    sweep(first, {"x": X, "y": [1.0, 2.0]}, out=tmp_path)
    grown = sweep(second, {"x": X, "y": [1.0, 2.0]}, trials=2, out=tmp_path)
    assert first.asked == [np.float64, "x", "x"] and not second.asked
    assert grown.theory_value.dims == ("x", "y") and (grown.theory_value == grown.x - grown.y).all()
    xarray.testing.assert_identical(jaxmf.load(tmp_path), grown)


def test_the_file_alone_gives_the_lines_also_of_a_selection(folder):
    panel = plot.phase_diagram(jaxmf.load(folder)).axes[0]
    assert {text.get_text() for text in panel.texts} == {"lost", "won"} and panel.get_xlabel() == "$x$"
    np.testing.assert_allclose(*panel.lines[0].get_data())
    panel = plot.phase_diagram(jaxmf.load(folder).sel(y=3.0)).axes[0]
    assert [line.get_xdata()[0] for line in panel.lines if line.get_label() == "edge"] == [3]


def test_curves_show_the_mean_and_its_error_on_top_of_the_theory(folder):
    results = jaxmf.load(folder).sel(y=1.0)
    panel = plot.phase_diagram(results).axes[1]
    measured, theory = panel.lines[:2]
    np.testing.assert_allclose(measured.get_ydata(), results.value.mean("trial"))
    np.testing.assert_allclose(theory.get_ydata(), results.x - 1)
    bars = np.array(panel.collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(np.ptp(bars, axis=1) / 2, results.value.std("trial", ddof=1) / 2**0.5)


def test_another_behavior_neither_resumes_nor_refines(folder):
    with pytest.raises(InputError, match="no longer gives the stored slope"):
        sweep(Line(1.001), {"x": X, "y": X}, trials=2, out=folder)
    with pytest.raises(InputError, match="did not give these results"):
        jaxmf.refine(jaxmf.load(folder), "x", function=Line(1.001))


def test_a_built_in_name_in_the_results_does_not_stand_for_a_problem_of_ones_own(folder):
    with pytest.raises(InputError, match="not a built-in problem"):
        jaxmf.refine(jaxmf.load(folder), "x")


def test_refining_compiles_once_for_all_lines(folder, tmp_path):
    problem, results = Line(), jaxmf.load(folder).sel(y=[1.0, 2.0, 3.0])
    refine = functools.partial(jaxmf.refine, results, "x", function=problem, out=tmp_path, progress=False)
    refined = refine(trials=60)
    assert refined.x.dims == ("y", "point") and refined.success.dims == ("y", "point", "trial")
    # Two traces measure the memory, for the results and for the refinement; the third is compiled.
    assert problem.traces == 3
    np.testing.assert_allclose(jaxmf.fit_transition(refined, "x").position, [1, 2, 3], atol=0.1)
    xarray.testing.assert_equal(jaxmf.load(tmp_path / "refined.nc"), refined)
    xarray.testing.assert_equal(refine(trials=61).isel(trial=slice(60)), refined)


def test_a_theory_that_fails_loses_no_measurement(tmp_path):
    problem = Line()
    problem.thresholds = lambda axis, cell: 1 / 0
    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        sweep(problem, {"x": X}, out=tmp_path)
    assert {"value", "theory_value"} <= set(jaxmf.load(tmp_path))


MODEL = """
from jaxmf import channels, planted, priors

def sparse(rho):
    return planted.GLM(priors.GaussBernoulli(rho), channels.Gaussian(0.0))
"""


@pytest.mark.slow
def test_a_planted_model_in_a_file_is_swept_drawn_and_refined(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "model.py").write_text(MODEL)
    name, grid = f"{tmp_path}/model.py:sparse", {"rho": [0.2], "alpha": [0.1, 0.2, 0.5, 0.6, 0.7]}
    results = sweep(name, grid, {"n": 400}, trials=3)
    lines = plot.phase_diagram(results).axes[0].lines
    assert any(abs(line.get_xdata()[0] - 0.3555) < 1e-3 for line in lines)
    refined = jaxmf.refine(results, "alpha", function=read_function(name), trials=8, progress=False)
    assert jaxmf.fit_transition(refined, "alpha").position.item() == pytest.approx(0.36, abs=0.05)
