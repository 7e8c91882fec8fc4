"""Belief propagation and EM for the stochastic block model (Decelle, Krzakala, Moore and Zdeborová, 2011).

Node i is in group a with probability π_a, and is joined to node j with probability θᵢ θⱼ C_ab / 2m, where m
counts the edges and Σ θ = 2m. C = 1 is a graph without groups.
"""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxmf.graphs import FactorGraph, Factors, Rule
from jaxmf.numerics.arrays import inner, matmul
from jaxmf.numerics.logs import fold, top_to_zero
from jaxmf.solve import Iteration, blend

# Edges that EM adds to each pair of groups, so that no affinity reaches zero.
PSEUDO_EDGES = 0.1
# The parameters move this much more slowly than the messages. At an equal pace, one group swallows the rest.
EM_PACE = 0.3


def estimated_affinity(joined: Any, shares: Any, ends: Any) -> Any:
    """C from the edges between each ordered pair of groups, and the groups' shares of Σ θ = `ends`."""
    return (joined + joined.T + PSEUDO_EDGES) / (ends * shares[:, None] * shares + PSEUDO_EDGES)


class Affinities(Rule):
    """f(a, b) = C_ab, the same for every edge."""

    C: Float[Array, "q q"]

    def beliefs(self, field: Array) -> Array:
        """The probabilities that a field stands for."""
        weights = jax.lax.optimization_barrier(jnp.exp(top_to_zero(field)))
        return weights / fold(jnp.add, weights)[..., None]

    def field(self, log_weights: Float[Array, " q"]) -> Array:
        """The field that has these log-weights."""
        return log_weights

    def moments(self, weights: Array, left: Array, right: Array) -> Float[Array, "q q"]:
        """Σ weights · left_a · right_b, over two arrays of beliefs."""
        return matmul((left * weights[:, None]).T, right)

    def log_heard(self, cavity: Array) -> Array:
        """log Σ_b C_ab p(b), with the groups along the last axis."""
        return jnp.log(matmul(self.beliefs(cavity), self.C))

    def z(self, beliefs: Array) -> Array:
        """Σ p(a) C_ab p′(b) on each edge."""
        return fold(jnp.add, beliefs[0] * matmul(beliefs, self.C)[1])

    def log_z(self, cavity: Array) -> Array:
        return jnp.log(self.z(self.beliefs(cavity)))

    def update(self, cavity: Array) -> Array:
        return self.log_heard(cavity)[::-1]


class TwoAffinities(Affinities):
    """Two groups. A message is one number, and so is a belief: the probability of the second group."""

    binary: ClassVar[bool] = True

    def beliefs(self, field: Array) -> Array:
        return jax.nn.sigmoid(field)

    def field(self, log_weights: Array) -> Array:
        return log_weights[1] - log_weights[0]

    def moments(self, weights: Array, left: Array, right: Array) -> Array:
        return jnp.array([[(weights * a * b).sum() for b in (1 - right, right)] for a in (1 - left, left)])

    def _heard(self, p: Array) -> list[Array]:
        return [row[0] * (1 - p) + row[1] * p for row in self.C]

    def log_heard(self, cavity: Array) -> Array:
        return jnp.log(jnp.stack(self._heard(self.beliefs(cavity)), -1))

    def z(self, beliefs: Array) -> Array:
        first, second = self._heard(beliefs[1])
        return (1 - beliefs[0]) * first + beliefs[0] * second

    def update(self, cavity: Array) -> Array:
        first, second = self._heard(self.beliefs(cavity)[::-1])
        return jnp.log(second / first)


class BlockState(NamedTuple):
    """The messages, the parameters π and C, and the field h = (C − 1) κ of the pairs without an edge.

    κ_a is group a's share of Σ θ.
    """

    messages: Array
    sizes: Float[Array, " q"]
    affinity: Float[Array, "q q"]
    h: Float[Array, " q"]


class BlockModel(Iteration[BlockState]):
    """ψ_a(i → j) ∝ π_a exp(−θᵢ h_a) Π_{k ≠ j} Σ_b C_ab ψ_b(k → i), with an EM update at each step if `learn`.

    Attributes:
        edges: The two ends of each edge; the index n pads.
        theta: Each node's propensity for edges.
        present: One for each node, and zero for padding.
        guess: First log-weights of each node's group.
        sizes: π, or its first guess.
        affinity: C, or its first guess.
        damping: The weight of the old state.
        learn: Whether to update π and C.
    """

    edges: Int[Array, "2 m"]
    theta: Float[Array, " n"]
    present: Float[Array, " n"]
    guess: Float[Array, "q n"]
    sizes: Float[Array, " q"]
    affinity: Float[Array, "q q"]
    damping: Float[Array, ""]
    learn: bool = eqx.field(static=True)

    def _graph(self, affinity: Array) -> tuple[FactorGraph, Affinities]:
        rule = (TwoAffinities if len(affinity) == 2 else Affinities)(affinity)
        return FactorGraph((Factors(self.edges, rule),), jnp.zeros_like(rule.field(self.guess).T)), rule

    def _prior(self, rule: Affinities, sizes: Array, h: Array) -> Array:
        return rule.field(jnp.log(sizes)) - jnp.multiply.outer(self.theta, rule.field(h))

    def _on_edges(self, values: Array) -> Array:
        return jnp.where(self.edges[0] < len(self.theta), values, 0)

    def init(self) -> BlockState:
        graph, rule = self._graph(self.affinity)
        guess = rule.field(self.guess).T
        (messages,) = graph.send(graph.cavities(guess, graph.no_messages()))
        h = matmul(self.affinity - 1, self._mean(self.theta, rule.beliefs(guess)))
        return BlockState(messages, self.sizes, self.affinity, h)

    def _mean(self, weights: Array, beliefs: Array) -> Float[Array, " q"]:
        mean = matmul(weights, beliefs) / weights.sum()
        return mean if mean.ndim else jnp.stack([1 - mean, mean])

    def step(self, state: BlockState) -> BlockState:
        graph, rule = self._graph(state.affinity)
        total = graph.total((state.messages,)) + self._prior(rule, state.sizes, state.h)
        (cavity,) = graph.cavities(total, (state.messages,))
        (messages,) = graph.send((cavity,))
        # h comes from the same beliefs as the messages, so that it cancels their common drift. A step out of
        # time, it would swing all the nodes from group to group.
        nodes = rule.beliefs(total)
        shares = self._mean(self.theta, nodes)
        h = matmul(state.affinity - 1, shares)
        if not self.learn:
            return BlockState(messages, state.sizes, state.affinity, h)
        ends = rule.beliefs(cavity)
        joined = state.affinity * rule.moments(self._on_edges(1 / rule.z(ends)), *ends)
        sizes = jnp.maximum(self._mean(self.present, nodes), PSEUDO_EDGES / self.present.sum())
        return BlockState(
            messages, sizes / sizes.sum(), estimated_affinity(joined, shares, self.theta.sum()), h
        )

    def residual(self, old: BlockState, new: BlockState) -> Array:
        """The root mean square change of a log-message."""
        change = new.messages - old.messages
        return jnp.sqrt(inner(change, change) / (self.theta.sum() * change[0, 0].size))

    def relax(self, old: BlockState, new: BlockState) -> BlockState:
        slow = blend((old.sizes, old.affinity), (new.sizes, new.affinity), 1 - EM_PACE * (1 - self.damping))
        return blend(old, new, self.damping)._replace(sizes=slow[0], affinity=slow[1])

    def posterior(self, state: BlockState) -> tuple[Float[Array, "n q"], Float[Array, ""]]:
        """The marginals, and the Bethe estimate of log P(graph | π, C) − log P(graph | C = 1)."""
        graph, rule = self._graph(state.affinity)
        total = graph.total((state.messages,)) + self._prior(rule, state.sizes, state.h)
        (cavity,) = graph.cavities(total, (state.messages,))
        prior = jnp.log(state.sizes) - self.theta[:, None] * state.h
        total = prior.at[self.edges].add(rule.log_heard(cavity)[::-1], mode="drop")
        marginals = jax.nn.softmax(total)
        shares = self._mean(self.theta, marginals)
        absent = self.theta.sum() * inner(shares, state.h - matmul(state.affinity - 1, shares) / 2)
        nodes = inner(jax.nn.logsumexp(total, 1), self.present)
        return marginals, nodes - self._on_edges(rule.log_z(cavity)).sum() + absent
