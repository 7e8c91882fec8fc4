"""Low-energy states of spin glasses, and large cuts, which are the same thing with J = −weight."""

from collections.abc import Hashable, Sequence
from typing import Any, get_args

import equinox as eqx
import numpy as np
from jaxtyping import ArrayLike
from scipy.sparse import triu

from jaxmf.errors import InputError
from jaxmf.graphs.adjacency import symmetric_matrix
from jaxmf.graphs.network import as_network
from jaxmf.numerics.checks import require_choice
from jaxmf.numerics.keys import Seed
from jaxmf.numerics.machine import require_memory
from jaxmf.problems.cut.checker import cut_weight
from jaxmf.problems.cut.clusters import Glass
from jaxmf.problems.cut.strategy import Method, lower
from jaxmf.search.attempts import Search, best_effort
from jaxmf.solve import Solution, Status
from jaxmf.solve.status import ending


class LowState(Solution):
    """The best state found, which need not be the optimum. `steps` counts updates of the messages.

    `converged` means that further attempts brought no gain, or that nothing is frustrated; otherwise time or
    attempts ran out first.

    Attributes:
        spins: ±1 for each node.
        nodes: The nodes in that order.
        energy: −Σ J s s′ − Σ h s, where for a cut J = −weight.
        cut: The total of −J over the edges whose spins differ.
    """

    spins: np.ndarray
    nodes: Sequence[Hashable] = eqx.field(static=True)
    energy: float
    cut: float

    @property
    def message(self) -> str:
        """How good the state is known to be."""
        return best_effort(self.converged)

    def as_dict(self) -> dict[Hashable, int]:
        """{node: spin}."""
        return dict(zip(self.nodes, self.spins.tolist(), strict=True))


def maxcut(graph: Any, weights: Any = None, *, n: int | None = None, **options: Any) -> LowState:
    """Split the nodes in two so that the edges between the parts weigh as much as can be found.

    Args:
        graph: An E × 2 array of nodes, a networkx graph or a SciPy sparse matrix.
        weights: Of either sign, one per edge. By default the graph's own, or else 1.
        n: The number of nodes, for an array of edges; by default the largest node plus one.
        **options: Those of `low_energy_state`.

    Returns:
        The best split found, as spins.
    """
    graph = _one_way(graph)
    if weights is None and hasattr(graph, "adj"):
        weights = [weight for *_, weight in graph.edges(data="weight", default=1)]
    elif weights is None:
        weights = graph.data if hasattr(graph, "tocoo") else 1
    network = as_network(graph, n)
    return low_energy_state(network, -_numbers("weights", weights, len(network.edges), "edge"), **options)


def low_energy_state(
    graph: Any,
    J: ArrayLike,
    h: ArrayLike = 0.0,
    *,
    n: int | None = None,
    method: Method = "auto",
    seed: Seed = 0,
    time_limit: float | None = 60.0,
    attempts: int | None = None,
) -> LowState:
    """Look for the spins ±1 with the least energy −Σ J s s′ − Σ h s.

    Args:
        graph: An E × 2 array of nodes, a networkx graph or a SciPy sparse matrix.
        J: One coupling, or one per edge.
        h: One field, or one per node.
        n: The number of nodes, for an array of edges; by default that of `h`, or the largest node plus one.
        method: Reinforced "max-sum" with a cool annealing as its finish, or "local" annealing alone.
            "auto" does both in each attempt. Cluster moves follow either.
        seed: Of the random choices.
        time_limit: In seconds, or None.
        attempts: The most attempts, which get slower at first.

    Returns:
        The best state found.
    """
    require_choice("method", method, get_args(Method))
    search = Search(seed, time_limit, attempts)
    nodes, edges = as_network(_one_way(graph), np.size(h) if n is None and np.ndim(h) else n)
    require_memory("this graph", 100.0 * len(nodes) + 200.0 * len(edges))
    J, h = _numbers("J", J, len(edges), "edge"), _numbers("h", h, len(nodes), "node")
    spins = lower(Glass(symmetric_matrix(edges, J, len(nodes)), h), method, search).astype(np.int8)
    cut = cut_weight(edges, -J, spins)
    return LowState(
        spins=spins,
        nodes=nodes if isinstance(nodes, range) else tuple(nodes),
        energy=float(-J.sum() - 2 * cut - h @ spins),
        cut=cut,
        **ending(Status.CONVERGED if search.settled else Status.MAX_STEPS, search.updates),
    )


def _one_way(graph: Any) -> Any:
    """A symmetric sparse matrix lists each edge twice; any other graph is taken as it is."""
    if not hasattr(graph, "tocoo"):
        return graph
    symmetric = graph.shape[0] == graph.shape[-1] and not (graph != graph.T).nnz
    matrix = (triu(graph) if symmetric else graph).tocsr(copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _numbers(name: str, values: Any, count: int, per: str) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind not in "biuf" or values.shape not in ((), (count,)) or not np.isfinite(values).all():
        raise InputError(f"{name} must be one finite number, or {count} of them: one per {per}")
    return np.broadcast_to(values.astype(float), count)
