"""`jaxmf infer`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from jaxmf.cli.common import Json, Seed, finish, note, status_name


def command(
    model: Annotated[Path, typer.Argument(help="A UAI or libDAI (.fg) file.")],
    evidence: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Observed states, in UAI's format.")
    ] = None,
    task: Annotated[
        str, typer.Option(metavar="mar|pr|map", help="Marginals, Z, or the best configuration.")
    ] = "mar",
    method: Annotated[
        str, typer.Option(metavar="auto|exact|loopy", help="auto is exact where the budget allows.")
    ] = "auto",
    budget: Annotated[float, typer.Option(min=0, help="Most table entries of the junction tree.")] = 3e8,
    starts: Annotated[int, typer.Option(min=1, help="Starts of loopy BP.")] = 8,
    max_steps: Annotated[int, typer.Option(min=1, max=2**31 - 1, help="Most steps from each start.")] = 2000,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Marginals, the partition function or the most probable configuration of a graphical model."""
    from jaxmf.io.models import read_evidence, read_model

    tables = read_model(model)
    observed = read_evidence(evidence, tables) if evidence else {}
    if evidence and not observed:
        note("the evidence file observes no variable")

    from jaxmf.problems.inference.solver import infer
    from jaxmf.solve import Status

    result = infer(
        tables,
        observed,
        task=task.lower(),
        method=method.lower(),
        budget=budget,
        starts=starts,
        seed=seed,
        max_steps=max_steps,
    )
    report = {
        "status": status_name(result.status),
        "exact": result.exact,
        "log10_z": result.log10_z,
        "variables": list(tables.names),
        "marginals": result.marginals,
    }
    if task.lower() == "map":
        weight = None if result.log_weight is None else result.log_weight / math.log(10)
        report |= {"assignment": result.assignment, "log10_weight": weight}
    if result.status == Status.CONTRADICTION:
        message = "Z = 0: no configuration has any weight" + " given the evidence" * bool(observed)
        finish(report | {"z": 0, "message": message}, message, as_json)
    if not result.exact:
        reason = (
            ""
            if method.lower() == "loopy"
            else f"no junction tree was found within {budget:.3g} entries, so "
        )
        note(f"{reason}the answer is approximate: loopy BP, the best of {starts} starts")
    if not result.converged:
        note(f"loopy BP {result.message}")
    lines = [f"log10 Z = {result.log10_z:.6f} ({'exact' if result.exact else 'approximate'})"]
    if result.marginals is not None:
        rows = (" ".join(f"{p:.6g}" for p in marginal) for marginal in result.marginals)
        lines += [f"x{name}: {row}" for name, row in zip(tables.names, rows, strict=True)]
    if result.assignment is not None:
        lines.append(f"log10 weight = {report['log10_weight']:.6f}")
        lines += [f"x{name} = {state}" for name, state in zip(tables.names, result.assignment, strict=True)]
    finish(report, "\n".join(lines), as_json, code=0 if result.converged else 1)
