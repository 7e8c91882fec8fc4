"""`jaxmf plot`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxmf.cli.common import Json, finish


def command(
    results: Annotated[Path, typer.Argument(help="A sweep's folder, or its results.nc.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A .png, .pdf or .svg file.")] = None,
    variable: Annotated[list[str] | None, typer.Option(help="What to draw; may be repeated.")] = None,
    as_json: Json = False,
) -> None:
    """Draw a sweep's saved results again."""
    from jaxmf import plot
    from jaxmf.sweeps.store import FIGURE, REFINED, load
    from jaxmf.sweeps.transition import fit_transition

    dataset = load(results)
    folder, fit = results if results.is_dir() else results.parent, None
    refined = load(folder / REFINED) if (folder / REFINED).exists() else None
    if refined is not None and refined.attrs["config"] == dataset.attrs["config"]:
        fit = fit_transition(refined, refined.attrs["along"])
    out = out or folder / FIGURE
    plot.save(plot.phase_diagram(dataset, variable, fit), out)
    finish({"status": "finished", "figure": str(out)}, f"figure: {out}", as_json)
