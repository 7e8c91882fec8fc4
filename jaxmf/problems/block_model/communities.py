"""Community detection: a block model fitted by belief propagation, from a spectral start."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from jaxmf.errors import InputError
from jaxmf.graphs.network import as_network, simple_edges
from jaxmf.graphs.padding import padded
from jaxmf.numerics.checks import require_limits, require_whole
from jaxmf.numerics.keys import Seed, generator
from jaxmf.numerics.machine import require_memory
from jaxmf.problems.block_model.messages import BlockModel, estimated_affinity
from jaxmf.problems.block_model.spectrum import Spectrum, spectral_groups, spectrum
from jaxmf.solve import Solution, Status, advance, start
from jaxmf.solve.status import ending

MOST_GROUPS = 256
# A run that has not converged goes on with the next of these, each for its share of the steps.
DAMPINGS = (0.15, 0.5, 0.8)
# Below this second eigenvalue, BP would have to amplify noise alone.
PROMISING = 0.85
# A small clique can outrank the large groups in the spectrum. If a vector extends over under this share of
# an average group, so many more are examined.
LOCALIZED, MORE_MODES = 0.05, 12
# Random graphs seldom gain this much log-likelihood from groups; the benchmarks count how often.
SIGNIFICANT = 2.0
# Fits with fewer edges × groups than this are cheap, and get several starts.
SMALL_FIT, SMALL_STARTS = 20_000, 3


class Communities(Solution):
    """Groups of nodes, numbered from the largest.

    Attributes:
        nodes: The nodes, in the order of the arrays.
        labels: Each node's likeliest group.
        probabilities: For each node, the probability of each group.
        detected: Whether the graph has structure beyond chance. If not, the probabilities are uniform,
            and the labels are one group or, if the number of groups was given, a mere guess.
        sizes: The probability of each group.
        affinity: How many times likelier an edge between two groups is than without groups.
        log_likelihood: The Bethe log-likelihood, less that of a graph without groups.
    """

    nodes: Sequence[Hashable] = eqx.field(repr=False)
    labels: Int[np.ndarray, " n"]
    probabilities: Float[np.ndarray, "n q"]
    detected: bool
    sizes: Float[np.ndarray, " q"]
    affinity: Float[np.ndarray, "q q"]
    log_likelihood: float

    @property
    def groups(self) -> int:
        """The number of groups."""
        return len(self.sizes)

    def as_dict(self) -> dict[Hashable, int]:
        """{node: group}."""
        return dict(zip(self.nodes, self.labels.tolist(), strict=True))


class Fit(NamedTuple):
    """A block model with its marginals, and how its iteration ended."""

    probabilities: Any
    log_likelihood: Any
    sizes: Any
    affinity: Any
    outcome: dict[str, Any]


def fit_blocks(
    edges: NDArray[np.integer],
    theta: np.ndarray,
    guess: np.ndarray,
    parameters: tuple[np.ndarray, np.ndarray],
    *,
    learn: bool,
    max_steps: int,
    tol: float,
) -> Fit:
    """Run `BlockModel` from the q × n field `guess` and the sizes and affinities in `parameters`."""
    n, real = len(theta), jax.dtypes.canonicalize_dtype(float)
    ends = padded(edges.T.astype(np.int32), len(padded(theta)))
    floats = [*map(padded, (theta, np.ones(n), guess)), *parameters, DAMPINGS[0]]
    fields: list[Any] = [*jax.device_put([ends, *(np.asarray(each, real) for each in floats)]), learn]
    model = BlockModel(*fields)
    fit = jax.device_get(_fit(model, np.asarray(max_steps, np.int32), np.asarray(tol, real)))
    return fit._replace(probabilities=fit.probabilities[:n])


@eqx.filter_jit
def _fit(model: BlockModel, max_steps: np.ndarray, tol: np.ndarray) -> Fit:
    dampings = jnp.asarray(DAMPINGS, model.damping.dtype)

    def stage(index: Array, run: Any) -> Any:
        limit = max_steps - max_steps // len(dampings) * (len(dampings) - 1 - index)
        return advance(dataclasses.replace(model, damping=dampings[index]), run, limit, tol)

    run = jax.lax.fori_loop(0, len(dampings), stage, start(model))
    return Fit(*model.posterior(run.state), run.state.sizes, run.state.affinity, run.outcome())


def communities(
    graph: Any,
    groups: int | None = None,
    *,
    degree_corrected: bool = True,
    max_groups: int = 32,
    n: int | None = None,
    seed: Seed = 0,
    max_steps: int = 1000,
    tol: float = 1e-3,
) -> Communities:
    """Divide a network into groups. Directions, weights, loops and repeated edges are ignored.

    Args:
        graph: A networkx graph, a SciPy sparse adjacency matrix, or an m × 2 array of node numbers.
        groups: The number of groups; by default it is chosen from the data.
        degree_corrected: Whether degrees may vary freely within a group. If not, they are evidence of groups.
        max_groups: The most groups to choose.
        n: The number of nodes of an array of edges; by default, one more than its greatest number.
        seed: Seed of the spectral start.
        max_steps: The most steps for each number of groups that is tried.
        tol: Stop once a step changes the log-messages by at most this, in root mean square.
    """
    nodes, edges = as_network(graph, n)
    if not nodes:
        raise InputError("the graph has no nodes")
    if groups is not None:
        require_whole("groups", groups, 1, min(len(nodes), MOST_GROUPS))
    require_whole("max_groups", max_groups, 1, MOST_GROUPS)
    require_limits(max_steps, tol, least=1)
    edges = simple_edges(edges, len(nodes))
    degrees = np.bincount(edges.ravel(), minlength=len(nodes))
    # Once degrees are given, a node without edges says nothing.
    used = degrees > 0 if degree_corrected else np.ones(len(nodes), bool)
    theta = degrees[used] if degree_corrected else np.full(len(nodes), degrees.mean())
    search = _Search((np.cumsum(used) - 1)[edges], theta.astype(float), seed, max_steps, tol)
    fit, labels, detected = search.best(groups, max_groups, by_degree=not degree_corrected)

    order = np.argsort(-np.bincount(labels, minlength=len(fit.sizes)), kind="stable")
    probabilities = np.tile(fit.sizes[order], (len(nodes), 1))
    probabilities[used] = fit.probabilities[:, order]
    everyone = probabilities.argmax(1)
    everyone[used] = np.argsort(order)[labels]
    return Communities(
        nodes=nodes,
        labels=everyone,
        probabilities=probabilities,
        detected=detected,
        sizes=fit.sizes[order],
        affinity=fit.affinity[np.ix_(order, order)],
        log_likelihood=float(fit.log_likelihood),
        **fit.outcome,
    )


@dataclasses.dataclass
class _Search:
    """The choice among block models of one simple graph."""

    edges: NDArray[np.int64]
    theta: np.ndarray
    seed: Seed
    max_steps: int
    tol: float

    def best(self, groups: int | None, max_groups: int, by_degree: bool) -> tuple[Fit, np.ndarray, bool]:
        """The chosen fit, its labels, and whether it beats a graph without groups."""
        n, rng = len(self.theta), generator(self.seed)
        most = min(groups or max_groups, n)
        if most <= 1 or not len(self.edges):
            return self._factorized(groups or 1), np.zeros(n, int), False
        self._require_memory(groups or 2)
        modes = spectrum(self.edges, n, most if groups else 2, most, rng)
        views = [modes]
        if groups and modes.outliers == most and modes.spreads.min() < LOCALIZED / most:
            views.append(spectrum(self.edges, n, most, min(most + MORE_MODES, n), rng).weightiest(most))
        best = None
        for q in [most] if groups else range(max(min(modes.outliers + by_degree, most), 2), 1, -1):
            tries = SMALL_STARTS if len(self.edges) * q < SMALL_FIT else 1
            guesses = [(spectral_groups(view.vectors, q, rng), view) for view in views * tries]
            fits = [
                self._from(each, groups or q, view) for each, view in guesses if view.values[1] > PROMISING
            ]
            if by_degree:
                fits.append(self._from(self._split_by_degree(modes, q, rng), groups or q, None))
            if not fits or (best and self._score(best) >= max(map(self._score, fits))):
                break
            best = max(fits, key=self._score)
        if best and best.log_likelihood > SIGNIFICANT:
            return best, best.probabilities.argmax(1), True
        nothing = self._factorized(groups or 1)
        if best and modes.outliers > 1:
            nothing = nothing._replace(outcome=best.outcome)
        if not groups:
            return nothing, np.zeros(n, int), False
        return (
            nothing,
            best.probabilities.argmax(1) if best and best.log_likelihood > 0.1 else guesses[0][0],
            False,
        )

    def _require_memory(self, q: int) -> None:
        require_memory(f"fitting {q} groups", 48 * q * (len(self.theta) + len(self.edges)))

    def _factorized(self, q: int) -> Fit:
        outcome = ending(Status.CONVERGED, 0)
        return Fit(np.full((len(self.theta), q), 1 / q), 0.0, np.full(q, 1 / q), np.ones((q, q)), outcome)

    def _split_by_degree(self, modes: Spectrum, q: int, rng: np.random.Generator) -> np.ndarray:
        """q − 1 spectral groups, and the nodes of high degree as one more."""
        degrees = np.bincount(self.edges.ravel(), minlength=len(self.theta))
        return np.where(degrees > degrees.mean(), q - 1, spectral_groups(modes.vectors, q - 1, rng))

    def _from(self, labels: np.ndarray, q: int, modes: Spectrum | None) -> Fit:
        """EM from the parameters that the labels suggest."""
        self._require_memory(q)
        ends = labels[self.edges]
        joined = np.bincount(ends[:, 0] * q + ends[:, 1], minlength=q * q).reshape(q, q)
        shares = np.bincount(labels, self.theta, q) / self.theta.sum()
        affinity = estimated_affinity(joined, shares, self.theta.sum())
        if modes is not None:
            # The labels were fitted to these very edges, so they overstate how much the groups differ.
            claimed = abs(np.linalg.eigvalsh((affinity - 1) * np.sqrt(np.outer(shares, shares)))).max()
            affinity = 1 + (affinity - 1) * min(1, modes.strengths[1] / max(claimed, 1e-9))
        sizes = (np.bincount(labels, minlength=q) + 1) / (len(labels) + q)
        guess = (2 + math.log(q)) * (labels == np.arange(q)[:, None])
        return fit_blocks(
            self.edges,
            self.theta,
            guess,
            (sizes, affinity),
            learn=True,
            max_steps=self.max_steps,
            tol=self.tol,
        )

    def _score(self, fit: Fit) -> float:
        """The log-likelihood, less half the log of the number of observations behind each parameter."""
        shares = self.theta @ fit.probabilities / self.theta.sum()
        joined = (self.theta.sum() * fit.affinity * np.outer(shares, shares))[np.triu_indices(len(shares))]
        members = len(self.theta) * fit.sizes
        return float(fit.log_likelihood - (np.log(2 + joined).sum() + np.log(2 + members).sum()) / 2)
