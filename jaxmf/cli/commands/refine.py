"""`jaxmf refine`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxmf.cli.common import Json, as_cell, finish


def command(
    folder: Annotated[Path, typer.Argument(help="A finished sweep's folder.")],
    along: Annotated[
        str, typer.Option(metavar="AXIS", help="The axis that crosses the transition.")
    ] = "alpha",
    points: Annotated[int, typer.Option(help="Values of the axis across the transition.")] = 9,
    trials: Annotated[int, typer.Option(help="Instances per value.")] = 16,
    problem: Annotated[
        str | None, typer.Option(metavar="FILE.py:FUNCTION", help="What was swept, if it is your own.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure finely along a sweep's transition, and fit its position."""
    from jaxmf.experiments import refine
    from jaxmf.sweeps.store import REFINED, load
    from jaxmf.sweeps.transition import finite_size_scaling, fit_transition

    results = load(folder)
    folder = folder if folder.is_dir() else folder.parent
    refined = refine(results, along, points=points, trials=trials, function=problem, out=folder)
    fit = fit_transition(refined, along)
    fits = {"transition": fit} | (
        {"infinite_size": finite_size_scaling(fit)} if fit.sizes.get("n", 0) > 1 else {}
    )
    tables = {
        name: one.expand_dims("line").to_dataframe().reset_index().drop(columns="line")
        for name, one in fits.items()
    }
    found = bool(fit.position.notnull().any())
    report = {"status": "finished" if found else "no transition", "results": str(folder / REFINED)}
    report |= {name: table.to_dict("records") for name, table in tables.items()}  # type: ignore[misc]
    text = [
        f"{name.replace('_', ' ')}, 95% intervals:\n"
        + table.rename(columns=as_cell)
        .map(lambda x: as_cell(x) if isinstance(x, str) else x)
        .to_string(index=False)
        for name, table in tables.items()
    ]
    finish(report, "\n\n".join(text), as_json, 0 if found else 1)
