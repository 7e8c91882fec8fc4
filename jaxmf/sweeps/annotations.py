"""What a sweep's figure takes from its problem. It is stored with the results, so drawing needs no model."""

import dataclasses
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from jaxmf.sweeps import Cell, Config, Problem

# An axis with this many values or fewer gives a curve per value, not the side of a map.
FEW = 4
MOST_ROWS = 6
LINE_POINTS = 97


class Layout(NamedTuple):
    """How a figure shows a grid.

    Attributes:
        axes: The two axes, or fewer, that every panel shows, each with its values in rising order.
        rows: For each row of panels, the values of the other axes.
        is_map: Whether the panels are maps; if not, each value of the second axis gives a curve.
    """

    axes: dict[str, np.ndarray]
    rows: list[dict[str, Any]]
    is_map: bool

    @classmethod
    def of(cls, grid: Mapping[str, Any]) -> "Layout":
        """Long numeric axes come first, then the others by their length."""
        axes = {name: np.atleast_1d(values) for name, values in grid.items()}
        long = [name for name, values in axes.items() if len(values) > FEW and values.dtype.kind in "if"]
        ranked = long + sorted((name for name in axes if name not in long), key=lambda name: -len(axes[name]))
        slices = itertools.islice(itertools.product(*(axes[name].tolist() for name in ranked[2:])), MOST_ROWS)
        rows = [dict(zip(ranked[2:], values, strict=True)) for values in slices]
        return cls({name: np.sort(axes[name]) for name in ranked[:2]}, rows, len(long) >= 2)

    def curves(self) -> list[dict[str, Any]]:
        """For each curve of a panel, the value of the second axis, if there is one."""
        return [{name: value} for name in list(self.axes)[1:] for value in self.axes[name].tolist()] or [{}]


def scale(values: np.ndarray) -> str:
    """Logarithmic for positive values that span a wide range and are spaced more evenly that way."""
    if values.dtype.kind not in "if" or len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return "linear"
    linear, log = (np.std(gaps) / np.mean(gaps) for gaps in (np.diff(values), np.diff(np.log(values))))
    return "log" if log < linear else "linear"


@dataclasses.dataclass
class Annotations:
    """The labels and the threshold lines of a sweep.

    Attributes:
        views: The variables to draw, with their labels.
        labels: The label of each parameter that has one.
        continuous: The parameters along which a threshold can be drawn as a line.
        regions: As in `Problem`.
        known: The thresholds found so far: the axis, the other axes' values, and what the problem answered.
        source: The problem and the fixed parameters, which give any other threshold. They are not stored.
    """

    views: Mapping[str, str] = dataclasses.field(default_factory=dict)
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    continuous: Sequence[str] = ()
    regions: Mapping[str, tuple[str | None, str | None]] = dataclasses.field(default_factory=dict)
    known: list[tuple[str, "Cell", Mapping[str, Any]]] = dataclasses.field(default_factory=list)
    source: "tuple[Problem, Cell] | None" = None

    @classmethod
    def of(cls, problem: "Problem", config: "Config") -> "Annotations":
        """Those of a problem, which may have gained parameters since `config` was stored."""
        known = problem.parameters
        labels = {name: one.label for name, one in known.items() if one.label}
        continuous = [name for name, one in known.items() if one.traced]
        fixed = {name: one.default for name, one in known.items() if name not in config.grid}
        source = problem, fixed | config.parameters
        return cls(dict(problem.views), labels, continuous, dict(problem.regions), source=source)

    def to_json(self, grid: Mapping[str, Any]) -> str:
        """The stored form, with every threshold that the figure of `grid` shows."""
        layout = Layout.of(grid)
        for row in layout.rows:
            if layout.is_map:
                self.map_lines(layout.axes, row)
            for axis, curve in itertools.product(
                [] if layout.is_map else [*layout.axes][:1], layout.curves()
            ):
                self.thresholds(axis, row | curve)
        return json.dumps(vars(self) | {"source": None}, default=lambda array: array.tolist())

    def thresholds(self, axis: str, where: "Cell") -> Mapping[str, Any]:
        """As in `Problem`, with the other axes at `where`. A point on a known line is interpolated."""
        for known_axis, place, lines in self.known:
            if known_axis == axis and all(_covers(place.get(name), at) for name, at in where.items()):
                for name in (name for name in where if np.ndim(place[name])):
                    return {label: np.interp(where[name], place[name], line) for label, line in lines.items()}
                return lines
        if self.source is None:
            return {}
        problem, fixed = self.source
        shape = np.broadcast_shapes(*map(np.shape, where.values()))
        found = problem.thresholds(axis, {**fixed, **where})
        lines = {label: np.broadcast_to(np.asarray(line, float), shape) for label, line in found.items()}
        self.known.append((axis, where, lines))
        return lines

    def map_lines(self, axes: Mapping[str, np.ndarray], row: "Cell") -> tuple[int, Any, Mapping[str, Any]]:
        """The lines of a map: 1 if they give y against x and −1 if x against y, their points, and them."""
        for flip in (1, -1):
            other, axis = list(axes)[::flip]
            if other in self.continuous:
                spacing: Any = np.geomspace if scale(axes[other]) == "log" else np.linspace
                points = spacing(axes[other][0], axes[other][-1], LINE_POINTS)
                if lines := self.thresholds(axis, {**row, other: points}):
                    return flip, points, lines
        return 1, None, {}


def _covers(known: Any, wanted: Any) -> bool:
    if np.ndim(known):
        return known[0] <= np.min(wanted) and np.max(wanted) <= known[-1]
    return not np.ndim(wanted) and known == wanted
