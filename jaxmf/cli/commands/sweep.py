"""`jaxmf sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxmf.cli.cluster import join
from jaxmf.cli.common import Json, finish


def command(
    config: Annotated[
        Path | None, typer.Argument(help="A TOML file; by default, compressed sensing.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results and the figure go.")] = Path(
        "results"
    ),
    trials: Annotated[int | None, typer.Option(help="Replaces the file's; finished trials are kept.")] = None,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Share the sweep among the tasks of a Slurm or MPI job.")
    ] = False,
    coordinator: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Share it without a scheduler: where process 0 listens."),
    ] = None,
    processes: Annotated[
        int, typer.Option(min=1, help="With --coordinator: how many processes there are.")
    ] = 1,
    process_id: Annotated[int, typer.Option(min=0, help="With --coordinator: which one this is.")] = 0,
    as_json: Json = False,
) -> None:
    """Measure a phase diagram. Run it again to resume."""
    if distributed or coordinator:
        join(coordinator, processes, process_id)

    from jaxmf import plot
    from jaxmf.experiments import DEFAULT_CONFIG, sweep
    from jaxmf.sweeps.store import FIGURE, RESULTS

    results, figure = sweep(config or DEFAULT_CONFIG, trials=trials, out=out), out / FIGURE
    plot.save(plot.phase_diagram(results), figure)
    report = {"status": "finished", "results": str(out / RESULTS), "figure": str(figure)}
    finish(report, f"results: {out / RESULTS}\nfigure:  {figure}", as_json)
