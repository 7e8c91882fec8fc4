"""The results of any sweep, under the lines that its problem's theory predicts."""

import dataclasses
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure

from jaxmf.errors import InputError
from jaxmf.plot.style import COLORS, DASHES, MARKERS, new_figure
from jaxmf.sweeps import Config
from jaxmf.sweeps.annotations import Annotations, Layout, scale

if TYPE_CHECKING:
    import xarray

    from jaxmf.sweeps import Problem

# The pale part of one hue: lightness alone carries the value, and black lines show on all of it.
_SHADES = {
    name: ListedColormap(colormaps[name](np.linspace(0.02, 0.72, 128))) for name in ("Blues", "Oranges")
}
_HALO = [patheffects.withStroke(linewidth=3, foreground="white")]


def phase_diagram(
    results: "xarray.Dataset",
    variables: Sequence[str] | None = None,
    fit: "xarray.Dataset | None" = None,
    problem: "Problem | None" = None,
) -> Figure:
    """Draw a sweep's mean over trials, one column of panels per variable.

    Two long axes make a map; otherwise each value of the second gives a curve. Further axes give rows.
    Curves carry the standard error of the mean, and lie on top of `theory_X` where the results have it.

    Args:
        results: What `jaxmf.sweep` returned or saved, or a selection from it.
        variables: What to draw; by default the problem's success and steps.
        fit: What `jaxmf.fit_transition` returned; its positions are drawn on the first map.
        problem: A `Problem` whose labels and threshold lines replace those stored with the results.

    Returns:
        A Matplotlib figure, for `save`.
    """
    config = Config.from_json(results.attrs["config"])
    notes = _annotations(results, config, problem)
    present = [name for name in config.grid if name in results.coords]
    axes = [name for name in present if name in results.dims] or present[:1]
    results = results.expand_dims([name for name in [*axes, "trial"] if name not in results.dims])
    layout = Layout.of({name: results[name].values for name in axes})
    views = _views(results, config, notes.views, variables, layout.is_map)
    figure, panels = new_figure(len(views), len(layout.rows))
    for row, chosen in zip(panels.reshape(len(layout.rows), -1), layout.rows, strict=True):
        part = results.sel(chosen).sortby(list(layout.axes)) if axes else results
        view = _View(
            notes, layout, {name: part[name].item() for name in present if not part[name].ndim}, part
        )
        caption = {"N": config.parameters["n"]} if "n" in config.parameters else {}
        caption |= {**chosen, "trials": results.sizes["trial"]}
        for panel, (variable, label) in zip(row, views.items(), strict=True):
            (view.map if layout.is_map else view.curves)(panel, variable, label, panel is panels[0])
            title = ", ".join(f"{name} = {value}" for name, value in caption.items())
            panel.set_title(title, fontsize=10, parse_math=False)
        if fit is not None and layout.is_map:
            view.mark(row[0], fit.sel({name: value for name, value in chosen.items() if name in fit.dims}))
    return figure


def _annotations(results: "xarray.Dataset", config: Config, problem: "Problem | None") -> Annotations:
    """The stored ones. Only a built-in problem is ever looked up by the name that the results give."""
    if problem is not None:
        return Annotations.of(problem.configured(config.grid, config.parameters)[0], config)
    whole = all(np.array_equal(results.coords.get(name), axis) for name, axis in config.grid.items())
    if "probe" not in results.attrs and not (whole and "figure" in results.attrs):
        from jaxmf import problems

        if config.problem in problems.NAMES:
            return _annotations(results, config, problems.find(config.problem))
    return Annotations(**json.loads(results.attrs.get("figure", "{}")) | {"source": None})


def _views(
    results: "xarray.Dataset",
    config: Config,
    labels: Mapping[str, str],
    variables: Sequence[str] | None,
    is_map: bool,
) -> dict[str, str]:
    scalars = [str(name) for name, data in results.items() if set(data.dims) <= {*config.grid, "trial"}]
    others = [name for name in scalars if name != "status"]
    default = [name for name in labels if name in scalars] or others[:3]
    predicted = [name for name in scalars if f"theory_{name}" in scalars]
    if not is_map and not set(default) & set(predicted):
        default += predicted[:1]
    for name in variables or default or ["anything"]:
        if name not in scalars:
            raise InputError(f"cannot draw {name!r}; the results' variables with one number are {scalars}")
    return {name: labels.get(name, name) for name in variables or default}


@dataclasses.dataclass
class _View:
    """One slice of the results, over one or two axes, with the other axes at `fixed`."""

    notes: Annotations
    layout: Layout
    fixed: dict[str, Any]
    data: "xarray.Dataset"

    def _label(self, setter: Any, name: str) -> None:
        label = self.notes.labels.get(name)
        setter(label or name, parse_math=label is not None)

    def _mean(self, variable: str) -> tuple["xarray.DataArray", "xarray.DataArray"]:
        """The mean over the trials that have a value, and its standard error, which one trial lacks."""
        values = self.data[variable].astype(float)
        values = values if "trial" in values.dims else values.expand_dims("trial")
        mean, count = values.mean("trial"), values.count("trial")
        return mean, (((values - mean) ** 2).sum("trial") / (count * (count - 1)).where(count > 1)) ** 0.5

    def map(self, panel: Axes, variable: str, label: str, first: bool) -> None:
        """Shade the cells, and draw the thresholds as lines across them."""
        (across, x), (up, y) = self.layout.axes.items()
        values = self._mean(variable)[0].transpose(up, across).values
        shades = _SHADES["Oranges" if variable == "steps" else "Blues"]
        mesh = panel.pcolormesh(
            _edges(x), _edges(y), values, cmap=shades, norm=_norm(variable, values), rasterized=True
        )
        panel.figure.colorbar(mesh, ax=panel).set_label(label, parse_math=variable in self.notes.views)
        panel.set(xscale=scale(x), yscale=scale(y), xlim=_edges(x)[[0, -1]], ylim=_edges(y)[[0, -1]])
        self._label(panel.set_xlabel, across)
        self._label(panel.set_ylabel, up)
        flip, points, lines = self.notes.map_lines(self.layout.axes, self.fixed)
        for (name, line), dash in zip(lines.items(), itertools.cycle(DASHES)):
            panel.plot(*(points, line)[::flip], color="black", linestyle=dash, linewidth=1.5, label=name)
        if lines and first:
            _name_regions(panel, self.notes.regions, lines, points, (x, y)[::flip][1], flip)
            panel.legend(loc="lower right", framealpha=0.95, reverse=True)

    def mark(self, panel: Axes, fit: "xarray.Dataset") -> None:
        """Put fitted positions of the transition, with their intervals, on a map."""
        axes = list(self.layout.axes)
        if fit.attrs["along"] not in axes:
            return
        upright = fit.attrs["along"] == axes[1]
        x, y = (fit[axes[not upright]], fit.position)[:: 1 if upright else -1]
        error = np.stack([fit.position - fit.low, fit.high - fit.position])
        errors = {"yerr": error} if upright else {"xerr": error}
        style: Any = {"fmt": "o", "color": "black", "markerfacecolor": "white", "markersize": 4, **errors}
        panel.errorbar(x, y, label="fitted", **style)
        panel.legend(loc="lower right", framealpha=0.95, reverse=True)

    def curves(self, panel: Axes, variable: str, label: str, first: bool) -> None:
        """A curve per value of the second axis, on top of its theory, with the thresholds upright."""
        (mean, error), theory = self._mean(variable), self.data.get(f"theory_{variable}")
        panel.set_ylabel(label, parse_math=variable in self.notes.views)
        if not self.layout.axes:
            panel.bar([""], [mean.item()], yerr=error.item(), color=COLORS[0])
            return
        axis, x = next(iter(self.layout.axes.items()))
        ticks: Any = x if x.dtype.kind in "if" else [_as_text(tick) for tick in x]
        for curve, color, marker in zip(
            self.layout.curves(), itertools.cycle(COLORS), itertools.cycle(MARKERS)
        ):
            name = "".join(_as_text(f"{other} = {value}") for other, value in curve.items())
            line = "-" if theory is None else "none"
            panel.plot(ticks, mean.sel(curve), color=color, marker=marker, markersize=4, ls=line, label=name)
            panel.errorbar(ticks, mean.sel(curve), error.sel(curve), fmt="none", color=color, linewidth=1)
            if theory is not None:
                panel.plot(ticks, theory.sel(curve), color=color, linewidth=1.2, zorder=1)
        if theory is not None:
            panel.plot([], [], color="gray", linewidth=1.2, label="theory")
        drawn: dict[str, set[float]] = {}
        for curve, color in zip(self.layout.curves(), itertools.cycle(COLORS)):
            for name, at in self.notes.thresholds(axis, self.fixed | curve).items():
                if np.isfinite(at) and float(at) not in (seen := drawn.setdefault(name, set())):
                    dash = DASHES[list(drawn).index(name) % len(DASHES)]
                    panel.axvline(float(at), color=color, ls=dash, lw=1.2, label=None if seen else name)
                    seen.add(float(at))
        if isinstance(_norm(variable, mean.values), LogNorm):
            # Theory may go to zero, and would take the axis with it.
            panel.set(
                yscale="log", ylim=(mean.min().item() / 10, mean.where(mean < np.inf).max().item() * 10)
            )
        if scale(x) == "log":
            panel.set_xscale("log")
        if variable == "success":
            panel.set_ylim(-0.04, 1.04)
        self._label(panel.set_xlabel, axis)
        if (first or theory is not None) and panel.get_legend_handles_labels()[0]:
            panel.legend()


def _as_text(value: Any) -> str:
    return str(value).replace("$", r"\$")


def _name_regions(
    panel: Axes,
    regions: Mapping[str, Any],
    lines: Mapping[str, Any],
    points: np.ndarray,
    across: np.ndarray,
    flip: int,
) -> None:
    """Write each region's name near its center of mass."""
    for name, bounds in regions.items():
        if any(bound is not None and bound not in lines for bound in bounds):
            continue
        low, high = (
            np.clip(np.full_like(points, edge) if bound is None else lines[bound], across[0], across[-1])
            for bound, edge in zip(bounds, across[[0, -1]], strict=True)
        )
        area = np.cumsum(np.nan_to_num(np.maximum(high - low, 0)))
        if area[-1] > 0.03 * len(points) * np.ptp(across):
            middle = np.searchsorted(area, area[-1] / 2)
            x, y = (points[middle], (low[middle] + high[middle]) / 2)[::flip]
            panel.text(x, y, name, ha="center", va="center", fontsize=12, style="italic", path_effects=_HALO)


def _edges(centers: np.ndarray) -> np.ndarray:
    log = scale(centers) == "log"
    values = np.log(centers) if log else centers
    padded = np.concatenate([[2 * values[0] - values[1]], values, [2 * values[-1] - values[-2]]])
    edges = (padded[1:] + padded[:-1]) / 2
    return np.exp(edges) if log else edges


def _norm(variable: str, values: np.ndarray) -> Normalize:
    finite = values[np.isfinite(values)]
    if variable == "success" or variable.startswith("overlap"):
        return Normalize(0, 1)
    return (
        LogNorm() if finite.size and finite.min() > 0 and finite.max() > 1000 * finite.min() else Normalize()
    )
