"""The results of any sweep, under the lines that its problem's theory predicts."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure

from jaxmf.errors import InputError
from jaxmf.plot.annotations import Annotations
from jaxmf.plot.style import COLORS, DASHES, MARKERS, new_figure
from jaxmf.sweeps import Config

if TYPE_CHECKING:
    import xarray

    from jaxmf.sweeps import Problem

# An axis with this many values or fewer gives a curve per value, not the side of a map.
FEW = 4
MOST_ROWS = 6
LINE_POINTS = 97

# The pale part of one hue: lightness alone carries the value, and black lines show on all of it.
_SHADES = {
    name: ListedColormap(colormaps[name](np.linspace(0.02, 0.72, 128))) for name in ("Blues", "Oranges")
}
_HALO = [patheffects.withStroke(linewidth=3, foreground="white")]


def phase_diagram(
    results: "xarray.Dataset",
    variables: Sequence[str] | None = None,
    fit: "xarray.Dataset | None" = None,
    problem: "Problem | Annotations | None" = None,
) -> Figure:
    """Draw a sweep's mean over trials, one column of panels per variable.

    Two long axes make a map; otherwise each value of the second gives a curve. Further axes give rows.

    Args:
        results: What `jaxmf.sweep` returned or saved, or a selection from it.
        variables: What to draw; by default the problem's success and steps.
        fit: What `jaxmf.fit_transition` returned; its positions are drawn on the first map.
        problem: Your own `Problem`, for its labels and theory. A built-in one is found by its name.
    """
    config = Config.from_json(results.attrs["config"])
    notes = problem if isinstance(problem, Annotations) else Annotations.of(problem or config.problem)
    views = _views(results, config, notes.views, variables)
    means = results[list(views)].astype(float).mean([name for name in ["trial"] if name in results.dims])
    axes = [name for name in config.grid if name in means.dims] or list(config.grid)[:1]
    long = [name for name in axes if means[name].size > FEW and means[name].dtype.kind in "if"]
    ranked = long + sorted(set(axes) - set(long), key=lambda name: (-means[name].size, axes.index(name)))
    shown, rest = ranked[:2], ranked[2:]
    slices = list(itertools.islice(itertools.product(*(means[name].values for name in rest)), MOST_ROWS))
    figure, panels = new_figure(len(views), len(slices))
    for row, values in zip(panels.reshape(len(slices), -1), slices, strict=True):
        chosen = dict(zip(rest, values, strict=True))
        part = means.sel(chosen)
        fixed = {
            name: part[name].item() for name in config.grid if name in part.coords and part[name].size == 1
        }
        view = _View(notes, config.parameters | fixed, part, shown)
        for panel, (variable, label) in zip(row, views.items(), strict=True):
            (view.map if len(long) >= 2 else view.curves)(panel, variable, label, panel is panels[0])
            if fit is not None and len(long) >= 2 and panel is row[0]:
                view.mark(panel, fit.sel({name: value for name, value in chosen.items() if name in fit.dims}))
            caption = {"N": config.parameters["n"]} if "n" in config.parameters else {}
            caption |= {**chosen, "trials": results.sizes.get("trial", 1)}
            title = ", ".join(f"{name} = {value}" for name, value in caption.items())
            panel.set_title(title, fontsize=10, parse_math=False)
    return figure


def _views(
    results: "xarray.Dataset", config: Config, labels: Mapping[str, str], variables: Sequence[str] | None
) -> dict[str, str]:
    scalars = [str(name) for name, data in results.items() if set(data.dims) <= {*config.grid, "trial"}]
    others = [name for name in scalars if name != "status"]
    default = [name for name in labels if name in scalars] or others[:3]
    for name in variables or default or ["anything"]:
        if name not in scalars:
            raise InputError(f"cannot draw {name!r}; the results' variables with one number are {scalars}")
    return {name: labels.get(name, name) for name in variables or default}


class _View:
    """One slice of the results, over one or two axes."""

    def __init__(
        self, notes: Annotations, cell: Mapping[str, Any], data: "xarray.Dataset", axes: list[str]
    ) -> None:
        self.notes, self.cell, self.axes = notes, cell, axes
        self.data = data.expand_dims([name for name in axes if name not in data.dims]).sortby(axes)
        self._lines: dict[Any, Mapping[str, Any]] = {}

    def _thresholds(self, axis: str, other: str | None = None, value: Any = None) -> Mapping[str, Any]:
        """Theory along `axis`, with parameter `other` at `value`; kept, since every panel asks again."""
        key = (axis, other, np.asarray(value).tobytes() if other else None)
        if key not in self._lines:
            cell = {**self.cell, **({other: value} if other else {})}
            cell.pop(axis, None)
            self._lines[key] = self.notes.thresholds(axis, cell)
        return self._lines[key]

    def _label(self, setter: Any, name: str) -> None:
        label = self.notes.labels.get(name)
        setter(label or name, parse_math=label is not None)

    def map(self, panel: Axes, variable: str, label: str, first: bool) -> None:
        """Shade the cells, and draw the thresholds as lines across them."""
        x, y = (self.data[name].values for name in self.axes)
        values = self.data[variable].transpose(*self.axes[::-1]).values
        shades = _SHADES["Oranges" if variable == "steps" else "Blues"]
        mesh = panel.pcolormesh(
            _edges(x), _edges(y), values, cmap=shades, norm=_norm(variable, values), rasterized=True
        )
        panel.figure.colorbar(mesh, ax=panel).set_label(label, parse_math=variable in self.notes.views)
        panel.set(xscale=_scale(x), yscale=_scale(y), xlim=_edges(x)[[0, -1]], ylim=_edges(y)[[0, -1]])
        self._label(panel.set_xlabel, self.axes[0])
        self._label(panel.set_ylabel, self.axes[1])
        for flip in (1, -1):
            (other, axis), (along, across) = self.axes[::flip], (x, y)[::flip]
            if other not in self.notes.continuous:
                continue
            spacing: Any = np.geomspace if _scale(along) == "log" else np.linspace
            points = spacing(along[0], along[-1], LINE_POINTS)
            found = self._thresholds(axis, other, points)
            lines = {name: np.broadcast_to(line, points.shape) for name, line in found.items()}
            for (name, line), dash in zip(lines.items(), itertools.cycle(DASHES)):
                panel.plot(*(points, line)[::flip], color="black", linestyle=dash, linewidth=1.5, label=name)
            if lines and first:
                _name_regions(panel, self.notes.regions, lines, points, across, flip)
                panel.legend(loc="lower right", framealpha=0.95, reverse=True)
            if lines:
                return

    def mark(self, panel: Axes, fit: "xarray.Dataset") -> None:
        """Put fitted positions of the transition, with their intervals, on a map."""
        if fit.attrs["along"] not in self.axes:
            return
        upright = fit.attrs["along"] == self.axes[1]
        x, y = (fit[self.axes[not upright]], fit.position)[:: 1 if upright else -1]
        error = np.stack([fit.position - fit.low, fit.high - fit.position])
        errors = {"yerr": error} if upright else {"xerr": error}
        style: Any = {"fmt": "o", "color": "black", "markerfacecolor": "white", "markersize": 4, **errors}
        panel.errorbar(x, y, label="fitted", **style)
        panel.legend(loc="lower right", framealpha=0.95, reverse=True)

    def curves(self, panel: Axes, variable: str, label: str, first: bool) -> None:
        """A curve per value of the second axis, and the thresholds as vertical lines."""
        values = self.data[variable]
        panel.set_ylabel(label, parse_math=variable in self.notes.views)
        if not self.axes:
            panel.bar([""], [values.item()], color=COLORS[0])
            return
        axis, other = self.axes[0], self.axes[1] if len(self.axes) > 1 else None
        x = self.data[axis].values
        drawn: set[tuple[str, float]] = set()
        series = [None] if other is None else self.data[other].values.tolist()
        for value, color, marker in zip(series, itertools.cycle(COLORS), itertools.cycle(MARKERS)):
            curve = values if other is None else values.sel({other: value})
            name = None if other is None else f"{other} = {value}".replace("$", r"\$")
            ticks = [str(tick).replace("$", r"\$") for tick in x] if x.dtype.kind not in "if" else x
            panel.plot(ticks, curve.values, color=color, marker=marker, markersize=4, label=name)
            for (name, at), dash in zip(
                self._thresholds(axis, other, value).items(), itertools.cycle(DASHES)
            ):
                if np.isfinite(at) and (name, float(at)) not in drawn:
                    known = any(name == seen for seen, _ in drawn)
                    panel.axvline(
                        float(at), color=color, linestyle=dash, linewidth=1.2, label=None if known else name
                    )
                    drawn.add((name, float(at)))
        norm = _norm(variable, values.values)
        panel.set(yscale="log" if isinstance(norm, LogNorm) else "linear")
        if _scale(x) == "log":
            panel.set_xscale("log")
        if variable == "success":
            panel.set_ylim(-0.04, 1.04)
        self._label(panel.set_xlabel, axis)
        if first and panel.get_legend_handles_labels()[0]:
            panel.legend()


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


def _scale(values: np.ndarray) -> str:
    """Logarithmic for positive values that span a wide range and are spaced more evenly that way."""
    if values.dtype.kind not in "if" or len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return "linear"
    linear, log = (np.std(gaps) / np.mean(gaps) for gaps in (np.diff(values), np.diff(np.log(values))))
    return "log" if log < linear else "linear"


def _edges(centers: np.ndarray) -> np.ndarray:
    log = _scale(centers) == "log"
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
