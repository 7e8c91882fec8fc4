"""Belief and survey propagation for graph coloring.

Parallel updates make all nodes swing toward one color and back, with a gain of about degree / (q − 1).
Both models damp just enough to cancel that.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxmf.graphs import FactorGraph, Factors
from jaxmf.graphs.adjacency import edge_slots
from jaxmf.graphs.padding import padded
from jaxmf.numerics.arrays import IN_BOUNDS, take
from jaxmf.numerics.logs import fold
from jaxmf.sparse.bp import damp
from jaxmf.sparse.rules.survey import TINY, ColorSurvey
from jaxmf.sparse.steering import FREE, Advice, Decimable, Steerable, Steered

# The weight of two equal neighbors: small enough to act as zero, and still a safe divisor.
CLASH = 1e-6


class ColorState(NamedTuple):
    """For each color, the message to each slot and each node's probability."""

    messages: list[Float[Array, "2 m"]]
    beliefs: list[Float[Array, " n"]]


class ColorBeliefs(Steerable[ColorState]):
    """An edge tells a node m(c) = 1 − p(c), where p is the cavity distribution of its other end.

    This is the Potts rule at J = log `CLASH`. With products in place of logarithms and an array per color, it
    runs four times faster. The cost of a coloring is its number of clashes.

    Attributes:
        edges: The two ends of each edge. Loops on a spare node pad it.
        first: For each color, each node's first belief, which breaks the symmetry. Zero bars the color.
        damping: The weight of the old message.
    """

    edges: Int[Array, "2 m"]
    first: list[Float[Array, " n"]]
    damping: Float[Array, ""]

    @classmethod
    def of(cls, matrix: Any, q: int, fixed: np.ndarray, rng: np.random.Generator) -> "ColorBeliefs":
        """The model of a symmetric CSR matrix, with the nodes in `fixed` held at their colors."""
        first = (1 - rng.random((q, len(fixed)), np.float32)) * (
            (fixed == FREE) | (fixed == np.arange(q)[:, None])
        )
        edges = padded(edge_slots(matrix)[0], len(fixed))
        return cls(*jax.device_put((edges, list(padded(first, 1)), _damping(matrix, q))))

    def init(self) -> ColorState:
        return ColorState([jnp.ones(self.edges.shape, jnp.float32)] * len(self.first), self.first)

    def steer(self, state: ColorState, field: list[Array]) -> ColorState:
        q, edges = len(field), self.edges
        cavities = [take(b, edges) / m for m, b in zip(*state, strict=True)]
        scale = 1 / sum(cavities)
        # Messages of mean 1 keep the products of a node with many neighbors in range.
        step = (1 - self.damping) * q / (q - 1)
        messages = [
            self.damping * old + step * (1 + CLASH - cavity * scale)[::-1]
            for old, cavity in zip(state.messages, cavities, strict=True)
        ]
        weights = [
            jnp.where(first > 0, jnp.clip(jnp.exp(h).at[edges].multiply(m, **IN_BOUNDS), TINY, 1 / TINY), 0)
            for first, h, m in zip(self.first, field, messages, strict=True)
        ]
        scale = 1 / sum(weights)
        return ColorState(messages, [weight * scale for weight in weights])

    def belief(self, state: ColorState) -> list[Array]:
        return [jnp.log(belief + TINY) for belief in state.beliefs]

    def decide(self, state: ColorState) -> tuple[Array, Array]:
        colors = jnp.stack(state.beliefs).argmax(0).astype(jnp.int32)
        ends = take(colors, self.edges)
        return colors, ((ends[0] == ends[1]) & (self.edges[0] != self.edges[1])).sum().astype(jnp.float32)


class ColorSurveys(Decimable[Steered]):
    """Survey propagation on a factor graph whose one rule is a `ColorSurvey`."""

    graph: FactorGraph
    rule: ColorSurvey
    damping: Float[Array, ""]

    @classmethod
    def of(cls, matrix: Any, q: int) -> "ColorSurveys":
        """The model of a symmetric CSR matrix."""
        rule, field = ColorSurvey(q), np.zeros((matrix.shape[0], 2**q - 1), np.float32)
        edges, field, damping = jax.device_put((edge_slots(matrix)[0], field, _damping(matrix, q)))
        return cls(FactorGraph((Factors(edges, rule),), field), rule, damping)

    def random_messages(self, rng: np.random.Generator) -> Steered:
        """A start from which the surveys find their nontrivial fixed point, if there is one."""
        eta = 0.9 * rng.dirichlet(np.full(self.rule.colors, 10.0), self.graph.factors[0].variables.shape)
        messages: Any = (np.log1p(-eta @ self.rule.members.T).astype(np.float32),)
        return Steered(messages, _total(self.graph, messages))

    def sweep(self, messages: Steered, fixed: Int[Array, " n"]) -> Steered:
        # Of a fixed node's sets, only that of its own color can be all allowed.
        sets = np.arange(1, 2**self.rule.colors, dtype=np.int32)
        possible = (fixed[:, None] == FREE) | (1 << fixed[:, None].astype(jnp.int32) == sets)
        cavities = self.graph.cavities(jnp.where(possible, messages.total, -jnp.inf), messages.messages)
        sent = damp(messages.messages, self.graph.send(cavities), self.damping)
        return Steered(sent, self.graph.total(sent))

    def advise(self, messages: Steered) -> Advice:
        frozen, log_z = self.rule.frozen(messages.total)
        alone = messages.total[:, 2 ** np.arange(self.rule.colors) - 1]
        return Advice(jnp.exp(alone - log_z[:, None]).T, fold(jnp.add, frozen))


_total = jax.jit(FactorGraph.total)


def _damping(matrix: Any, q: int) -> np.float32:
    degrees = np.diff(matrix.indptr).astype(float)
    gain = degrees @ (degrees - 1) / degrees.sum() / (q - 1)
    return np.float32(1 - min(0.7, 1.6 / (1 + gain)))
