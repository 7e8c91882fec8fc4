"""The one contract by which decimation and reinforcement act on a model: an external field on each variable.

Reinforcement makes the field grow with the beliefs. Decimation makes it infinite on a few variables at once.
"""

import abc
from typing import Any, Generic, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxmf.graphs import FactorGraph, Messages
from jaxmf.numerics.logs import top_to_zero
from jaxmf.solve.driver import State
from jaxmf.sparse import bethe
from jaxmf.sparse.bp import damp

# The state of a variable that is not fixed.
FREE = -1
# Far beyond certainty, and far enough below overflow that fields can still be summed.
STRONGEST_FIELD = 1e20


class Advice(NamedTuple):
    """What the messages say about each variable, leaving aside its own external field.

    Attributes:
        allowed: For each state, the probability that it is not ruled out.
        polarization: How much the messages say at all, from 0 to 1.
    """

    allowed: Float[Array, "q n"]
    polarization: Float[Array, " n"]


class Decimable(eqx.Module, Generic[State]):
    """The part of `Steerable` that concerns infinite fields, which are the only ones that surveys know."""

    @abc.abstractmethod
    def sweep(self, messages: State, fixed: Int[Array, " n"]) -> State:
        """One update of every message. `fixed` holds each variable's state, or `FREE`."""

    @abc.abstractmethod
    def advise(self, messages: State) -> Advice:
        """What the messages say."""

    def compacted(self, messages: State, fixed: np.ndarray) -> tuple["Decimable[State]", State]:
        """The same model and messages, possibly without the factors that `fixed` has settled for good."""
        return self, messages


class Steerable(Decimable[State]):
    """Message passing that accepts an external field, and whose beliefs point to a configuration.

    It can be reinforced. If its beliefs are n log-odds or n × q log-probabilities, it can be decimated too.
    """

    @abc.abstractmethod
    def init(self) -> State:
        """The starting messages."""

    @abc.abstractmethod
    def steer(self, state: State, field: Any) -> State:
        """One update, damped if need be, under an external field that is shaped like the beliefs."""

    @abc.abstractmethod
    def belief(self, state: State) -> Any:
        """The total field on each variable, the external one included: an array or a pytree of them."""

    @abc.abstractmethod
    def decide(self, state: State) -> tuple[Any, Array]:
        """The configuration that the beliefs favor, and its cost, which is infinite if it is of no use."""

    def sweep(self, messages: State, fixed: Int[Array, " n"]) -> State:
        belief = self.belief(messages)
        states = jnp.arange(2 if belief.ndim == 1 else belief.shape[1])
        barred = (fixed[:, None] != FREE) & (fixed[:, None] != states)
        field = jnp.where(barred, -STRONGEST_FIELD, 0).astype(belief.dtype)
        return self.steer(messages, field[:, 1] - field[:, 0] if belief.ndim == 1 else field)

    def advise(self, messages: State) -> Advice:
        belief = self.belief(self.steer(messages, jnp.zeros_like(self.belief(messages))))
        p = jax.nn.softmax(jnp.stack([0 * belief, belief]) if belief.ndim == 1 else belief.T, axis=0)
        return Advice(p, (len(p) * p.max(0) - 1) / (len(p) - 1))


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
    damping: ArrayLike = 0.0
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
