"""Low-energy states of spin glasses, and large cuts, which are the same thing with J = −weight."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Literal, get_args

import equinox as eqx
import jax
import numpy as np
from jaxtyping import ArrayLike
from scipy.sparse import triu

from jaxmf.errors import InputError
from jaxmf.graphs import FactorGraph, Factors
from jaxmf.graphs.adjacency import edge_slots, symmetric_matrix
from jaxmf.graphs.network import as_network
from jaxmf.graphs.padding import padded
from jaxmf.numerics.checks import require_choice
from jaxmf.numerics.keys import Seed
from jaxmf.numerics.machine import require_memory
from jaxmf.problems.cut.anneal import Annealer
from jaxmf.problems.cut.checker import cut_weight
from jaxmf.search.attempts import Found, Search
from jaxmf.solve import Solution, Status
from jaxmf.solve.status import ending
from jaxmf.sparse.reinforcement import Reinforced
from jaxmf.sparse.rules import Ising
from jaxmf.sparse.steering import SteeredGraph

Method = Literal["auto", "max-sum", "local"]

# Temperatures in units of the typical local field: one that melts any state, and one that only mends.
HOT, WARM = 0.65, 0.15
NOISE, DAMPING, STRONGEST = 0.03, 0.3, 0.1
FIRST_UPDATES, PERIOD = 200, 10
# The search ends after this many attempts in a row without a gain.
PATIENCE = 6


class LowState(Solution):
    """The best state found, which need not be the optimum. `steps` counts updates of the messages.

    `converged` means that further attempts brought no gain; otherwise time or attempts ran out first.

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
            "auto" does both in each attempt.
        seed: Of the random choices.
        time_limit: In seconds, or None.
        attempts: The most attempts, which get slower at first.
    """
    require_choice("method", method, get_args(Method))
    search = Search(seed, time_limit, attempts)
    nodes, edges = as_network(_one_way(graph), np.size(h) if n is None and np.ndim(h) else n)
    require_memory("this graph", 100.0 * len(nodes) + 200.0 * len(edges))
    J, h = _numbers("J", J, len(edges), "edge"), _numbers("h", h, len(nodes), "node")
    matrix = symmetric_matrix(edges, J, len(nodes))
    spins = np.where(h < 0, -1, 1).astype(np.int8)
    if matrix.nnz:
        largest = np.abs(matrix.data).max()
        unit = largest * np.sqrt(
            np.sum((matrix.data / largest) ** 2) / np.count_nonzero(np.diff(matrix.indptr))
        )
        spins = _lower(matrix / unit, h / unit, method, search)
    cut = cut_weight(edges, -J, spins)
    return LowState(
        spins=spins,
        nodes=nodes if isinstance(nodes, range) else tuple(nodes),
        energy=float(-J.sum() - 2 * cut - h @ spins),
        cut=cut,
        **ending(Status.CONVERGED if search.settled else Status.MAX_STEPS, search.updates),
    )


def _lower(J: Any, h: np.ndarray, method: Method, search: Search) -> np.ndarray:
    annealer, sweeps = Annealer(J, h, search), int(np.clip(2e6 / len(h), 500, 10_000))

    def attempt(number: int) -> Iterator[Found]:
        # On a small graph, more attempts find more than slower ones do.
        effort = min(2**number, max(4, len(h) // 100))
        if method != "local":
            spins = _max_sum(J, h, FIRST_UPDATES * effort, search)
            yield from (annealer.run(spins, T, sweeps * effort // 8) for T in (WARM / 3, WARM))
        if method != "max-sum":
            yield annealer.run(search.best.answer, HOT, sweeps * effort)

    first = annealer.run(search.rng.choice([-1, 1], len(h)), HOT, sweeps // 10)
    return search.run(attempt, first, PATIENCE).answer


def _max_sum(J: Any, h: np.ndarray, updates: int, search: Search) -> np.ndarray:
    (slots, couplings), field = edge_slots(J), padded(2 * h).astype(np.float32)
    # A little noise in the fields breaks the ties of integer couplings.
    field += search.rng.normal(0, NOISE, len(field)).astype(np.float32)
    nudge = search.rng.normal(0, 1, len(field)).astype(np.float32)
    rule = Ising(jax.device_put(padded(couplings).astype(np.float32)))
    graph = FactorGraph((Factors(jax.device_put(padded(slots, len(field))), rule),), jax.device_put(field))
    model = SteeredGraph(graph, jax.device_put(nudge), DAMPING, maximize=True)
    (state,) = search.reinforce(Reinforced(model, STRONGEST / updates, period=PERIOD), updates)
    return 2 * np.asarray(state.best)[: len(h)] - 1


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
