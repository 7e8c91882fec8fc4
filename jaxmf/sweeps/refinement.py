"""A small sweep across the transition for each line of a finished one."""

import dataclasses
import hashlib
import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmf.errors import InputError
from jaxmf.sweeps.config import Config, axis_values
from jaxmf.sweeps.parameter import Parameter, require_known
from jaxmf.sweeps.problem import Problem
from jaxmf.sweeps.progress import progress_bar
from jaxmf.sweeps.runner import run
from jaxmf.sweeps.store import REFINED, save
from jaxmf.sweeps.transition import fit_transition

if TYPE_CHECKING:
    import xarray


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
    fit = fit_transition(results, along)
    others = {name: np.atleast_1d(results[name].values).tolist() for name in config.grid if name != along}
    fit = fit.expand_dims([name for name in others if name not in fit.dims])
    lines = [dict(zip(others, values, strict=True)) for values in itertools.product(*others.values())]
    parameters = config.parameters | ({"independent": True} if "independent" in config.parameters else {})
    parts = []
    with progress_bar(f"refining along {along}", 0, len(lines), progress) as report:
        for line in lines:
            axis = _window(fit.sel(line), results[along].values) | {"num": points}
            grid = {**{name: [value] for name, value in line.items()}, along: axis_values(along, axis)}
            fine = Config.checked(config.problem, problem.parameters, grid, parameters, trials, config.seed)
            # The fit must not count an instance that chose the window, so these come from another seed.
            fine = dataclasses.replace(fine, seed=~config.seed)
            parts.append(_by_point(run(problem, fine, _folder(out, fine), progress=False), along))
            report(len(parts))
    refined = _assemble(parts, [(name, len(values)) for name, values in others.items()]).set_coords(along)
    refined.attrs |= {"config": config.to_json(), "along": along}
    if out is not None:
        save(refined, Path(out, REFINED))
    return refined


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


def _folder(out: str | os.PathLike[str] | None, config: Config) -> Path | None:
    """Named by the configuration less its trials, so that more trials extend it and nothing else meets it."""
    text = dataclasses.replace(config, trials=0).to_json()
    return (
        None
        if out is None
        else Path(out, "refined", hashlib.blake2b(text.encode(), digest_size=8).hexdigest())
    )


def _by_point(part: "xarray.Dataset", along: str) -> "xarray.Dataset":
    """With `along` as a variable over all the axes, since each line has its own values."""
    part = part.swap_dims({along: "point"}).reset_coords(along)
    return part.assign({along: part[along].broadcast_like(part["success"].isel(trial=0, drop=True))})


def _assemble(parts: list["xarray.Dataset"], axes: list[tuple[str, int]]) -> "xarray.Dataset":
    import xarray

    for name, length in reversed(axes):
        parts = [
            xarray.concat(parts[first : first + length], name, data_vars="all")
            for first in range(0, len(parts), length)
        ]
    return parts[0]
