"""A factor graph as arrays, and the variables' half of message passing."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxmf.graphs.rule import Rule
from jaxmf.numerics.logs import bit_weights

# One array per group of factors, of shape (k, m) + the shape of one variable's field.
Messages = tuple[Array, ...]


class Factors(eqx.Module):
    """m factors of arity k that share a rule.

    Attributes:
        variables: The variable in each slot. The slots come first, so that a rule works on long rows. The
            index n pads: such a slot has the cavity `rule.padding`, and a factor with no other is absent.
        rule: The factors' function.
    """

    variables: Int[Array, "k m"]
    rule: Rule


class FactorGraph(eqx.Module):
    """P(x) ∝ exp(offset + Σᵢ fieldᵢ(xᵢ)) Πₐ fₐ(xₐ). The wiring is data: graphs of one shape batch.

    Attributes:
        factors: The groups of factors.
        field: Shape (n, q): the log-weight of each state, with −∞ for a state that is excluded or does not
            exist. Or shape (n,), if all rules are binary: states 0 and 1 have log-weights ∓field/2, and an
            infinite field leaves one state, with weight 1.
        offset: A constant that adds to log Z.
    """

    factors: tuple[Factors, ...]
    field: Float[Array, "n *q"]
    offset: ArrayLike = 0.0

    @property
    def n(self) -> int:
        """The number of variables."""
        return len(self.field)

    @property
    def binary(self) -> bool:
        """Whether a message is one number."""
        return self.field.ndim == 1

    @property
    def log_weights(self) -> Float[Array, "n q"]:
        """The field with a log-weight for each state, also if the graph is binary."""
        return jnp.stack(bit_weights(self.field), -1) if self.binary else self.field

    def log_tables(self) -> tuple[Array, ...]:
        """For each group, log f at every configuration of each factor."""
        pairs = zip(self.factors, self.no_messages(), strict=True)
        return tuple(group.rule.log_table(like) for group, like in pairs)

    def likeliest(self, total: Float[Array, "n *q"]) -> Int[Array, " n"]:
        """Each variable's state of greatest belief."""
        return (total > 0 if self.binary else total.argmax(-1)).astype(jnp.int32)

    def with_field(self, field: Float[Array, "n *q"]) -> "FactorGraph":
        """The same factors in another external field."""
        return dataclasses.replace(self, field=field)

    def prepared(self) -> "FactorGraph":
        """The same graph for use inside a loop; see `Rule.prepared`."""
        factors = tuple(
            Factors(group.variables, group.rule.prepared(len(group.variables))) for group in self.factors
        )
        return dataclasses.replace(self, factors=factors)

    def no_messages(self) -> Messages:
        """Messages that say nothing."""
        shape, dtype = self.field.shape[1:], self.field.dtype
        return tuple(jnp.zeros(group.variables.shape + shape, dtype) for group in self.factors)

    def total(self, messages: Messages) -> Float[Array, "n *q"]:
        """Each variable's field plus all the messages that it receives: its log-belief."""
        total = jnp.asarray(self.field)
        for group, message in zip(self.factors, messages, strict=True):
            # In any other form, XLA copies the indices or the messages in every step.
            places, rows = group.variables.reshape(-1, 1), message.reshape(-1, 1, *total.shape[1:])
            axes = jax.lax.ScatterDimensionNumbers(tuple(range(1, rows.ndim)), (), (0,))
            total = jax.lax.scatter_add(total, places, rows.astype(total.dtype), axes, mode="drop")
        return total

    def at_slots(self, total: Float[Array, "n *q"], group: Factors) -> Float[Array, "k m *q"]:
        """The total of each slot's variable; arbitrary for padding."""
        flat = total.at[group.variables.ravel()].get(mode="clip", wrap_negative_indices=False)
        return flat.reshape(group.variables.shape + total.shape[1:])

    def cavities(self, total: Float[Array, "n *q"], messages: Messages) -> Messages:
        """For each slot, its variable's total less the slot's own message.

        An infinite total stays as it is, so 0/0 = 0 as in the Hugin algorithm. A state that a factor excludes
        has no weight in any belief, so what that factor hears back about it does not matter.
        """
        cavities = []
        for group, message in zip(self.factors, messages, strict=True):
            belief = self.at_slots(total, group)
            cavity = jnp.where(jnp.isinf(belief), belief, belief - message)
            cavities.append(jnp.where(self.present(group), cavity, group.rule.padding(message)))
        return tuple(cavities)

    def send(self, cavities: Messages, maximize: bool = False) -> Messages:
        """Every factor's messages, by sum-product or max-product. Padding receives zeros."""
        messages = []
        for group, cavity in zip(self.factors, cavities, strict=True):
            update = group.rule.update_max if maximize else group.rule.update
            messages.append(jnp.where(self.present(group), update(cavity), 0).astype(cavity.dtype))
        return tuple(messages)

    def present(self, group: Factors) -> Array:
        """Which slots hold a variable, shaped to broadcast against messages."""
        return (group.variables < self.n).reshape(group.variables.shape + (1,) * (self.field.ndim - 1))
