"""Graph coloring: a user's graph, and random graphs."""

import functools
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, get_args

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmf.errors import InputError
from jaxmf.graphs import random_factors
from jaxmf.graphs.adjacency import symmetric_matrix
from jaxmf.graphs.network import as_network
from jaxmf.numerics.checks import require_choice, require_whole
from jaxmf.numerics.keys import Seed, generator
from jaxmf.numerics.machine import require_memory
from jaxmf.problems.checkers import coloring_faults
from jaxmf.problems.coloring.strategy import MOST_COLORS, ColoringSearch, Method, two_coloring
from jaxmf.problems.search_sweep import ATTEMPTS, SearchProblem
from jaxmf.search.clock import Deadline
from jaxmf.solve import Solution, Status
from jaxmf.solve.status import ending
from jaxmf.sweeps import Cell, Parameter


class Coloring(Solution):
    """`converged` means colored and checked. `steps` counts updates of the messages.

    The status is otherwise `GAVE_UP`, or `CONTRADICTION` if one or two colors are provably too few.

    Attributes:
        coloring: Each node's color, from 0; None without a solution.
        nodes: The nodes in that order.
        moves: The moves of local search.
        method: What found the answer: "exact", "peeling", "local", "belief" or "survey".
    """

    coloring: np.ndarray | None
    nodes: Sequence[Hashable] = eqx.field(static=True)
    moves: int
    method: str = eqx.field(static=True)

    def as_dict(self) -> dict[Hashable, int] | None:
        """{node: color}, or None without a solution."""
        return None if self.coloring is None else dict(zip(self.nodes, self.coloring.tolist(), strict=True))


def color(
    graph: Any,
    colors: int,
    *,
    n: int | None = None,
    method: Method = "auto",
    seed: Seed = 0,
    time_limit: float | None = 60.0,
    attempts: int | None = None,
) -> Coloring:
    """Look for a coloring in which neighbors differ. Failing to find one proves nothing.

    Args:
        graph: An E × 2 array of nodes, a networkx graph or a SciPy sparse matrix. Loops are dropped, with a
            warning.
        colors: How many colors may be used.
        n: The number of nodes, for an array of edges; by default the largest node plus one.
        method: Reinforced "belief" propagation, decimation by "survey" propagation, or "local" search alone.
            "auto" takes them in turn.
        seed: Of the random choices.
        time_limit: In seconds, or None.
        attempts: The most attempts, each more careful than the last; None goes on until time is up.
    """
    require_choice("method", method, get_args(Method))
    require_whole("colors", colors, 1)
    if colors > MOST_COLORS.get(method, colors):
        raise InputError(f"the {method} method handles at most {MOST_COLORS[method]} colors, got {colors}")
    deadline, (nodes, edges) = Deadline(time_limit), as_network(graph, n)
    if (loops := edges[:, 0] == edges[:, 1]).any():
        warnings.warn(f"dropped the loop at node {nodes[edges[loops][0, 0]]!r}, and any other", stacklevel=2)
        edges = edges[~loops]
    q = int(min(colors, len(nodes)))
    require_memory("this graph", _memory(len(nodes), len(edges), q))
    search = ColoringSearch(q, generator(seed), deadline, method="exact")
    matrix, failure = symmetric_matrix(edges, True, len(nodes)), Status.CONTRADICTION
    found: np.ndarray | None = np.zeros(len(nodes), np.int32)
    if len(edges) and q <= 2:
        found = two_coloring(matrix) if q == 2 else None
    elif len(edges):
        search.method, failure = "peeling", Status.GAVE_UP
        found = search.run(matrix, method, attempts)
    faults = np.nan if found is None else coloring_faults(edges, found, q)
    return Coloring(
        coloring=None if faults else found,
        nodes=nodes if isinstance(nodes, range) else tuple(nodes),
        moves=search.moves,
        method=method if found is None and q > 2 else search.method,
        **ending(
            failure if found is None else Status.UNVERIFIED if faults else Status.CONVERGED,
            search.sweeps,
            faults,
        ),
    )


def _memory(nodes: float, edges: float, q: int) -> float:
    return 60 * nodes + edges * (100 + (40 * q if q <= MOST_COLORS["belief"] else 0))


class RandomColoring(SearchProblem):
    """Colorings of Erdős–Rényi graphs."""

    name = "coloring"
    parameters = {
        "degree": Parameter(4.0, "mean degree $c$", low=0),
        "n": Parameter(5000, "nodes $N$", low=10),
        "colors": Parameter(3, "colors $q$", low=2, high=MOST_COLORS["belief"]),
        "method": Parameter("belief", choices=get_args(Method)),
        "attempts": ATTEMPTS,
    }

    def instance(self, key: PRNGKeyArray, cell: Cell) -> Mapping[str, Any]:
        n, m = cell["n"], round(cell["n"] * cell["degree"] / 2)
        edges = np.asarray(random_factors(key, n, 1 << m.bit_length(), 2))[:m]
        options = {"method": cell["method"], "seed": key, "time_limit": None, "attempts": cell["attempts"]}
        result = color(edges, cell["colors"], n=n, **options)
        return {**self.outcome(result), "moves": np.float64(result.moves)}

    def memory(self, cell: Cell) -> float:
        return _memory(cell["n"], cell["n"] * cell["degree"] / 2, cell["colors"])

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        return _threshold(cell["colors"]) if axis == "degree" else {}


@functools.cache
def _threshold(q: int) -> Mapping[str, float]:
    from jaxmf.theory.surveys import MOST, coloring_threshold

    if q > MOST:
        return {}
    found = 1.0 if q == 2 else coloring_threshold(jax.random.key(0), q, size=4096, steps=100).value
    return {"threshold $c_s$": found}


PROBLEM = RandomColoring()
