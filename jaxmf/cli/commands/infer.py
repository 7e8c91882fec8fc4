"""`jaxmf infer`."""

import math
import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from jaxmf.cli.common import Json, Seed, as_cell, finish, note, status_name


class Parser(TyperCommand):
    """Reads `--evidence a=1 b=2` as the option twice; the parser has no lists of open length."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            goes_on = spread[-2:-1] == ["--evidence"] and "=" in word and not word.startswith("-")
            spread += ["--evidence", word] if goes_on and not os.path.isfile(word) else [word]
        return super().parse_args(ctx, spread)


def command(
    model: Annotated[Path, typer.Argument(help="A UAI, BIF or libDAI (.fg) file.")],
    evidence: Annotated[
        list[str] | None, typer.Option(metavar="FILE|NAME=STATE...", help="Observed states.")
    ] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Which sample of an evidence file.")] = None,
    order: Annotated[
        str | None, typer.Option(metavar="standard|pyagrum|reversed", help="Of a UAI table's entries.")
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
    from jaxmf.io.evidence import named_evidence, read_evidence
    from jaxmf.io.models import read_model

    tables = read_model(model, order=order and order.lower())
    pairs = []
    for given in evidence or ():
        if "=" in given and not os.path.isfile(given):
            pairs.append(given)
            continue
        for name, state in read_evidence(given, tables, sample=sample).items():
            pairs.append(f"{name}={tables.state_labels(tables.locate(name, state)[0])[state]}")
    observed = named_evidence(pairs, tables)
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
    report: dict[str, Any] = {
        "status": status_name(result.status),
        "exact": result.exact,
        "log10_z": result.log10_z,
        "variables": list(tables.names),
        "states": [list(tables.state_labels(variable)) for variable in range(len(tables.states))],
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
    names = [as_cell(name) if tables.state_names else f"x{name}" for name in tables.names]
    if result.marginals is not None:
        for name, states, marginal in zip(names, report["states"], result.marginals, strict=True):
            labels = [f"{as_cell(state)} " if tables.state_names else "" for state in states]
            lines.append(f"{name}: " + " ".join(f"{a}{p:.6g}" for a, p in zip(labels, marginal, strict=True)))
    if result.assignment is not None:
        lines.append(f"log10 weight = {report['log10_weight']:.6f}")
        chosen = zip(names, report["states"], result.assignment, strict=True)
        lines += [f"{name} = {as_cell(states[state])}" for name, states, state in chosen]
    finish(report, "\n".join(lines), as_json, code=0 if result.converged else 1)
