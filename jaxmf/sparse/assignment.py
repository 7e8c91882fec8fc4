"""One most probable configuration from max-product messages, even where there are ties."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxmf.graphs import FactorGraph, Messages
from jaxmf.graphs.rule import certain

# Two states tie if their max-marginals agree to this many ulps of the terms that they sum.
TIE_ULPS = 1000


def best_assignment(
    graph: FactorGraph, messages: Messages, max_steps: int, tol: float
) -> tuple[Int[Array, " n"], Bool[Array, ""]]:
    """A state per variable, and whether every tie was settled within `max_steps` edges of the first.

    Taking each variable's best state can mix two optima. So in each connected set of tied variables, one
    chooses freely, and the choice spreads outward, each variable responding to those already set.
    """
    n, total = graph.n, graph.total(messages)
    cavities = graph.cavities(total, messages)

    def at(values: Array, variables: Array, fill: int) -> Array:
        return values.at[variables].get(mode="fill", fill_value=fill)

    def merge(state: tuple[Array, Array]) -> tuple[Array, Array]:
        """Label each tied variable with the least index in its set; labels follow labels, to go faster."""
        old = label = state[0]
        for group in graph.factors:
            labels = at(old, group.variables, n)
            label = label.at[labels].min(labels.min(0), mode="drop")
        label = at(label, label, n)
        return label, (label != old).any()

    def spread(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        states, waiting, rounds = state
        due, heard = jnp.zeros(n, bool), []
        for group, cavity in zip(graph.factors, cavities, strict=True):
            open_, chosen = (at(flag, group.variables, False) for flag in (waiting, tied & ~waiting))
            next_ = open_ & chosen.any(0) & (jnp.cumsum(open_, 0) == 1)
            due = due.at[group.variables].max(next_, mode="drop")
            known = certain(at(states, group.variables, 0), cavity)
            heard.append(jnp.where(chosen if graph.binary else chosen[..., None], known, cavity))
        response = graph.likeliest(graph.total(graph.send(tuple(heard), maximize=True)))
        return jnp.where(due, response, states), waiting & ~due, rounds + 1

    sizes = jax.tree.map(lambda x: jnp.where(jnp.isinf(x), 0, jnp.abs(x)), (graph.field, messages))
    scale = 1 + graph.with_field(sizes[0]).total(sizes[1])
    slack = (TIE_ULPS * jnp.finfo(total.dtype).eps + 10 * tol) * scale
    if graph.binary:
        tied = jnp.abs(total) <= slack
    else:
        tied = (total + slack >= (total - slack).max(-1, keepdims=True)).sum(-1) > 1
    index = jnp.arange(n, dtype=jnp.int32)
    label = jax.lax.while_loop(lambda state: state[1], merge, (jnp.where(tied, index, n), tied.any()))[0]
    limit = max_steps * max((len(group.variables) for group in graph.factors), default=1)
    states, waiting, _ = jax.lax.while_loop(
        lambda state: state[1].any() & (state[2] < limit),
        spread,
        (graph.likeliest(total), tied & (label != index), jnp.int32(0)),
    )
    return states, ~waiting.any()
