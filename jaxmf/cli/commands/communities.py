"""`jaxmf communities`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaxmf.cli.common import (
    Columns,
    Header,
    Index,
    Json,
    Seed,
    Separator,
    as_cell,
    blaming,
    finish,
    note,
    status_name,
)


def command(
    graph: Annotated[Path, typer.Argument(help="An edge list, an adjacency matrix or a GML file.")],
    groups: Annotated[
        int | None, typer.Option(min=1, metavar="Q", help="By default, chosen from the data.")
    ] = None,
    degree_corrected: Annotated[bool, typer.Option(help="Let degrees vary freely within a group.")] = True,
    ids: Annotated[
        bool, typer.Option("--ids", help="Name the nodes of a GML file by id, not by label.")
    ] = False,
    max_steps: Annotated[int, typer.Option(min=1, max=2**31 - 1, help="The most steps for each fit.")] = 1000,
    columns: Columns = None,
    separator: Separator = None,
    header: Header = None,
    index: Index = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Divide a network into groups, with the probability of each node's group."""
    from jaxmf.io.networks import read_network
    from jaxmf.problems.block_model.communities import communities

    layout: dict[str, Any] = {"columns": columns, "separator": separator, "header": header, "index": index}
    network, notes, _, directed = read_network(graph, labels=not ids, **layout)
    notes += ["the directions of the edges are ignored"] * directed
    with blaming(graph):
        found = communities(
            network, groups, degree_corrected=degree_corrected, seed=seed, max_steps=max_steps
        )
    for remark in notes:
        note(remark)
    if not found.converged:
        note(f"belief propagation {found.message}")
    elif not found.detected:
        note("no detectable structure" + ("; the labels are a mere guess" if found.groups > 1 else ""))
    else:
        note(f"{found.groups} groups among {len(network.nodes)} nodes")

    code = 0 if found.converged else 1
    if not as_json:
        rows = zip(found.nodes, found.labels.tolist(), found.probabilities.max(1).tolist(), strict=True)
        lines = [f"{as_cell(name)}\t{group}\t{p:.3f}" for name, group, p in rows]
        finish({}, "\n".join(["node\tgroup\tprobability", *lines]), False, code)
    report = {
        "status": "no_structure" if found.converged and not found.detected else status_name(found.status),
        "detected": found.detected,
        "groups": found.groups,
        "labels": found.as_dict(),
        "probabilities": dict(
            zip(found.nodes, found.probabilities.astype(float).round(6).tolist(), strict=True)
        ),
        "sizes": found.sizes,
        "affinity": found.affinity,
        "log_likelihood": found.log_likelihood,
        "steps": found.steps,
    }
    finish(report, "", True, code)
