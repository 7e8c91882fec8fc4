"""What to sweep: checked once, then trusted."""

import dataclasses
import itertools
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxmf.sweeps.parameter import Parameter, SettingError, Value, require_known

Cell = Mapping[str, Any]
Plan = dict[str, str]

MAX_INSTANCES = 10**7

_COUNT = Parameter(1, low=1, high=MAX_INSTANCES)
_SEED = Parameter(0, low=0, high=2**63 - 1)


@dataclasses.dataclass(frozen=True)
class Config:
    """A whole sweep: the problem's name, the axes, every other parameter, the trials and the seed."""

    problem: str
    grid: dict[str, list[Value]]
    parameters: dict[str, Value]
    trials: int
    seed: int

    @classmethod
    def checked(
        cls, problem: str, known: Mapping[str, Parameter], grid: Any, parameters: Any, trials: Any, seed: Any
    ) -> "Config":
        """Check a user's settings against the `known` parameters, and fill in the defaults."""
        require_known("parameter", [*grid, *parameters], known)
        for name in grid.keys() & parameters.keys():
            raise SettingError(name, f"{name} is both an axis and a fixed parameter")
        trials = int(_COUNT.check("trials", trials))
        values = {name: axis_values(name, axis) for name, axis in grid.items()}
        if (size := trials * math.prod(map(len, values.values()))) > MAX_INSTANCES:
            raise SettingError("grid", f"the sweep has {size:,} instances; the limit is {MAX_INSTANCES:,}")
        axes = {name: [known[name].check(name, value) for value in axis] for name, axis in values.items()}
        for name, axis in axes.items():
            if len(set(axis)) < len(axis):
                raise SettingError(name, f"axis {name} repeats a value")
        fixed = {
            name: parameter.check(name, parameters.get(name, parameter.default))
            for name, parameter in known.items()
            if name not in axes
        }
        return cls(problem, axes, fixed, trials, int(_SEED.check("seed", seed)))

    @classmethod
    def from_json(cls, text: str) -> "Config":
        """The inverse of `to_json`."""
        return cls(**json.loads(text))

    def to_json(self) -> str:
        """The form in which results store their configuration."""
        return json.dumps({field.name: getattr(self, field.name) for field in dataclasses.fields(Config)})

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(len(axis) for axis in self.grid.values())

    def cells(self) -> list[dict[str, Value]]:
        """The values of the axes in each cell, the last axis running fastest."""
        return [
            dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())
        ]

    def values(self, name: str) -> list[Value]:
        """Every value that a parameter takes."""
        return self.grid[name] if name in self.grid else [self.parameters[name]]


def axis_values(name: str, axis: Any) -> list[Any]:
    """The values of an axis given as a sequence, or as a table of start, stop, num and, optionally, log."""
    if isinstance(axis, Mapping):
        try:
            return _spaced(axis)
        except SettingError as error:
            raise SettingError(name, f"axis {name}: {error}") from None
    values = axis.tolist() if hasattr(axis, "tolist") else axis
    if not isinstance(values, list | tuple | range):
        raise SettingError(name, f"axis {name} must be a list or {{start, stop, num}}, got {axis!r}")
    if not values:
        raise SettingError(name, f"axis {name} is empty")
    return list(values)


def _spaced(axis: Mapping[str, Any]) -> list[float]:
    require_known("key", axis, ("start", "stop", "num", "log"))
    for key in ("start", "stop", "num"):
        if key not in axis:
            raise SettingError(key, f"{key} is missing")
    log = Parameter(False).check("log", axis.get("log", False))
    start, stop = (
        float(Parameter(1.0, positive=bool(log)).check(key, axis[key])) for key in ("start", "stop")
    )
    spacing: Any = np.geomspace if log else np.linspace
    # Rounding makes 0.1 + 0.2 the same coordinate as 0.3, so that `sel` finds it.
    return [float(f"{value:.12g}") for value in spacing(start, stop, _COUNT.check("num", axis["num"]))]
