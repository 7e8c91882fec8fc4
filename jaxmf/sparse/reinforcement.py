"""Reinforcement: feed each belief back as an external field, ever more strongly, until all agree.

    field(t + 1) = r(t) · belief(t)        r(t) = min(start + rate · t, ceiling)

A belief is a log-probability, or a max-sum score, that includes the external field. So the field sums past
beliefs over about 1 / (1 − r) steps while r < 1, and grows without bound after that.

Braunstein and Zecchina (2006), "Learning by message passing in networks of discrete synapses".
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxmf.numerics.arrays import as_float, select
from jaxmf.solve.driver import Iteration
from jaxmf.sparse.steering import STRONGEST_FIELD, Steerable


class Reinforcing(NamedTuple):
    """The messages after `time` updates, and the cheapest configuration seen.

    `cost` is that of the last decision, and `unchanged` counts the decisions in a row that had this cost.
    """

    messages: Any
    time: Array
    cost: Array
    unchanged: Array
    best: Any
    best_cost: Array


class Reinforced(Iteration[Reinforcing]):
    """A `Steerable` under growing reinforcement. Run it with `tol=0`.

    It converges once a configuration costs at most `goal`, or once r ≥ 1 and `patience` decisions in a row
    have had the same cost. Either way the answer is `state.best`, and `state.best_cost` says how good it is.

    Attributes:
        model: The message passing.
        rate: The growth of r per update. Slower is better and takes longer: about 1 / rate updates.
        start: The first r.
        ceiling: The greatest r.
        goal: A cost that cannot be bettered, such as zero violated constraints.
        patience: How many equal decisions mean that the beliefs have frozen.
        period: Updates per step, and so per decision.
    """

    model: Steerable[Any]
    rate: Any = eqx.field(converter=as_float)
    start: Any = eqx.field(converter=as_float, default=0.0)
    ceiling: Any = eqx.field(converter=as_float, default=float("inf"))
    goal: Any = eqx.field(converter=as_float, default=-float("inf"))
    patience: int = eqx.field(static=True, default=10)
    period: int = eqx.field(static=True, default=1)

    def strength(self, time: Array) -> Array:
        """r(t)."""
        return jnp.minimum(self.start + self.rate * time, self.ceiling)

    def init(self) -> Reinforcing:
        messages = self.model.init()
        best, cost = self.model.decide(messages)
        return Reinforcing(messages, jnp.int32(0), cost, jnp.int32(0), best, cost)

    def step(self, state: Reinforcing) -> Reinforcing:
        def update(offset: Any, messages: Any) -> Any:
            r = self.strength(state.time + offset)
            field = jax.tree.map(
                lambda belief: r.astype(belief.dtype) * jnp.clip(belief, -STRONGEST_FIELD, STRONGEST_FIELD),
                self.model.belief(messages),
            )
            return self.model.steer(messages, field)

        messages = jax.lax.fori_loop(0, self.period, update, state.messages)
        decision, cost = self.model.decide(messages)
        unchanged = jnp.where((cost == state.cost) & jnp.isfinite(cost), state.unchanged + 1, 0)
        best = select(cost < state.best_cost, (decision, cost), (state.best, state.best_cost))
        return Reinforcing(messages, state.time + self.period, cost, unchanged, *best)

    def residual(self, old: Reinforcing, new: Reinforcing) -> Array:
        frozen = (new.unchanged >= self.patience) & (self.strength(new.time) >= jnp.minimum(1, self.ceiling))
        unfinished = jnp.where(frozen | (new.best_cost <= self.goal), 0, 1).astype(jnp.float32)
        broken = [jnp.isnan(belief).any() for belief in jax.tree.leaves(self.model.belief(new.messages))]
        return jnp.where(jnp.stack(broken).any() & (unfinished > 0), jnp.nan, unfinished)

    def keep(self, accept: Array, new: Reinforcing, old: Reinforcing) -> Reinforcing:
        # Only the best configuration outlives the run, so the messages need no rolling back.
        kept = select(accept, new._replace(messages=None), old._replace(messages=None))
        return kept._replace(messages=new.messages)
