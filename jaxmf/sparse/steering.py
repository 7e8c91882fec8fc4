"""Any factor graph under the external field of reinforcement."""

from typing import NamedTuple

import equinox as eqx
from jaxtyping import Array, Float

from jaxmf.graphs import FactorGraph, Messages
from jaxmf.numerics.logs import top_to_zero
from jaxmf.sparse import bethe
from jaxmf.sparse.bp import damp
from jaxmf.sparse.reinforcement import Steerable


class Steered(NamedTuple):
    """The messages, and each variable's sum of them, of the graph's own field and of the external one."""

    messages: Messages
    total: Float[Array, "n *q"]


class SteeredGraph(Steerable[Steered]):
    """Belief propagation on any factor graph. A configuration costs minus its log-weight.

    Attributes:
        graph: The model. Its factors must be soft, since a hard one would make most costs infinite.
        nudge: A field for the first update alone, which breaks the model's symmetries.
        damping: The weight of the old message.
        maximize: Whether to use max-sum.
    """

    graph: FactorGraph
    nudge: Float[Array, "n *q"]
    damping: float = eqx.field(static=True, default=0.0)
    maximize: bool = eqx.field(static=True, default=False)

    def init(self) -> Steered:
        return Steered(self.graph.no_messages(), self.graph.field + self.nudge)

    def steer(self, state: Steered, field: Array) -> Steered:
        sent = self.graph.send(self.graph.cavities(state.total, state.messages), self.maximize)
        messages = damp(state.messages, sent, self.damping)
        return Steered(messages, self.graph.with_field(self.graph.field + field).total(messages))

    def belief(self, state: Steered) -> Array:
        return state.total if self.graph.binary else top_to_zero(state.total)

    def decide(self, state: Steered) -> tuple[Array, Array]:
        states = self.graph.likeliest(state.total)
        return states, -bethe.log_weight(self.graph, states)
