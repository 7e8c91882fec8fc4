from pathlib import Path

import jax
import numpy as np
import pytest

import jaxmf
from jaxmf import plot

ALPHAS = {"start": 0.1, "stop": 1, "num": 5}


def texts(figure):
    return {text.get_text() for panel in figure.axes for text in panel.texts}


@pytest.mark.parametrize("order", [1, -1])
def test_the_map_has_its_lines_and_regions_either_way_up(order):
    grid = dict([("rho", {"start": 0, "stop": 1, "num": 5}), ("alpha", ALPHAS)][::order])
    figure = plot.phase_diagram(jaxmf.sweep("compressed-sensing", grid, {"n": 64}, progress=False))
    assert texts(figure) == {"impossible", "hard", "easy"}
    at_half = [np.interp(0.5, *line.get_data()[::order]) for line in figure.axes[0].lines]
    np.testing.assert_allclose(at_half, [0.5, 0.685698, 0.831300], atol=1e-4)


def test_short_axes_give_curves_with_their_thresholds():
    figure = plot.phase_diagram(jaxmf.load(Path(__file__).parents[1] / "promises" / "format_1.nc"))
    assert [line.get_label() for line in figure.axes[0].lines] == ["alpha = 0.4", "alpha = 1.2"]


@pytest.mark.parametrize(
    "grid",
    [{}, {"x": [1.0]}, {"name": [r"$\bad{", "$a$"]}, {"x": [1.0, 2.0], "name": ["$\\x$"], "k": [1, 2]}],
)
def test_any_grid_can_be_drawn_and_text_stays_text(grid, tmp_path):
    results = jaxmf.sweep(lambda key, **_: jax.random.uniform(key), grid, progress=False)
    plot.save(plot.phase_diagram(results), tmp_path / "figure.svg")
    assert (tmp_path / "figure.svg").stat().st_size > 1000
