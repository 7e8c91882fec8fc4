"""A small sweep across the transition for each line of a finished one."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmf.errors import InputError
from jaxmf.sweeps import netcdf
from jaxmf.sweeps.config import MAX_INSTANCES, Config, axis_values
from jaxmf.sweeps.parameter import Parameter, Value, require_known
from jaxmf.sweeps.problem import Problem
from jaxmf.sweeps.runner import Sweep
from jaxmf.sweeps.store import REFINED
from jaxmf.sweeps.transition import fit_transition

if TYPE_CHECKING:
    import xarray


@dataclasses.dataclass(frozen=True)
class _Lines(Config):
    """A sweep whose last axis takes other values, its `points`, on each line; `grid` just counts them."""

    points: list[Value]

    def cells(self) -> list[dict[str, Value]]:
        along = list(self.grid)[-1]
        return [cell | {along: value} for cell, value in zip(super().cells(), self.points, strict=True)]

    def values(self, name: str) -> list[Value]:
        return self.points if name == list(self.grid)[-1] else super().values(name)


def refine_transition(
    problem: Problem,
    config: Config,
    results: "xarray.Dataset",
    along: str,
    points: int,
    trials: int,
    out: str | os.PathLike[str] | None,
    progress: bool,
) -> "xarray.Dataset":
    """See `jaxmf.refine`."""
    require_known("axis", [along], list(config.grid))
    if not isinstance(config.grid[along][0], float) or len(config.grid[along]) < 2:
        raise InputError(f"refining needs an axis of two or more real numbers, which {along} is not")
    Parameter(2, low=2, high=1000).check("points", points)
    results = results.expand_dims([name for name in [*config.grid, "trial"] if name not in results.dims])
    if not problem.built_in:
        _require_same_problem(Sweep(problem, config, None, results.attrs["plan"]), results)

    fit = fit_transition(results, along)
    # The results may be a selection.
    others = {
        name: [problem.parameters[name].check(name, value) for value in results[name].values]
        for name in config.grid
        if name != along
    }
    windows = [_window(fit.sel(line), results[along].values) for line in Config("", others, {}, 1, 0).cells()]
    values = [value for window in windows for value in axis_values(along, window | {"num": points})]
    trials = int(Parameter(1, low=1, high=MAX_INSTANCES // len(values)).check("trials", trials))
    parameters = config.parameters | ({"independent": True} if "independent" in config.parameters else {})
    # The fit must not count an instance that chose the window, so these come from another seed.
    fine = _Lines(
        config.problem, others | {along: [*range(points)]}, parameters, trials, ~config.seed, values
    )
    refined = Sweep(problem, fine, _folder(out, fine)).measure(f"refining along {along}", progress)
    refined = refined.drop_vars(along).rename_dims({along: "point"})
    refined = refined.assign_coords({along: ([*others, "point"], np.reshape(values, fine.shape))})
    refined.attrs |= {"config": results.attrs["config"], "along": along}
    if out is not None:
        netcdf.write(refined, Path(out, REFINED))
    return refined


def _require_same_problem(sweep: Sweep, results: "xarray.Dataset") -> None:
    sweep.results.add_dataset(results)
    name, stored = sweep.config.problem, results.attrs["problem"]
    judged = sweep.problem.checked_by_rerun or json.loads(results.attrs.get("probe", "{}"))
    if change := sweep.changed_behavior(results.attrs) or (not judged and name != stored and f"{stored} did"):
        raise InputError(f"{name} did not give these results: {change}")


def _window(fit: "xarray.Dataset", axis: np.ndarray) -> dict[str, Any]:
    """The fitted interval and the width of the transition, with half a grid step to spare."""
    if np.isnan(fit.position):
        return {"start": axis.min(), "stop": axis.max()}
    gaps, ordered = np.diff(np.sort(axis)), np.sort(axis)
    gap = gaps[np.clip(np.searchsorted(ordered, fit.position.item()) - 1, 0, len(gaps) - 1)]
    margin = max(2 * abs(fit.width.item()), gap / 2)
    return {
        "start": max(fit.low.item() - margin, axis.min()),
        "stop": min(fit.high.item() + margin, axis.max()),
    }


def _folder(out: str | os.PathLike[str] | None, config: _Lines) -> Path | None:
    """Named by the configuration less its trials, so that more trials extend it and nothing else meets it."""
    digest = hashlib.blake2b(repr(dataclasses.replace(config, trials=0)).encode(), digest_size=8).hexdigest()
    return None if out is None else Path(out, "refined", digest)
