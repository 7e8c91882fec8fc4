"""The messages of affinity propagation (Frey and Dueck, 2007), and the damping that they set for themselves.

With the similarities s, where s(k, k) is the preference, the responsibilities r and availabilities a are

    r(i, k) = s(i, k) − max_{j ≠ k} [a(i, j) + s(i, j)]
    a(i, k) = min(0, r(k, k) + Σ_{j ≠ i, k} max(0, r(j, k)))         a(k, k) = Σ_{j ≠ k} max(0, r(j, k))
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxmf.numerics.arrays import inner, select
from jaxmf.problems.affinity.similarities import Similarities
from jaxmf.solve import Iteration, blend

# With g points pulling on one exemplar, the messages flip at every step unless g < ((1 + λ) / (1 − λ))².
# Adaptive damping therefore shrinks 1 − λ whenever they reverse, and slowly while the exemplars wander.
FIRST_DAMPING, MOST_DAMPING = 0.7, 0.98
ON_REVERSAL, ON_CHANGE = 0.85, 0.995
# An overshoot can hold the wrong exemplars for long as it fades. So with adaptive damping a step counts as
# steady only if its trend would change no exemplar within this many times 1 / (1 − λ) steps.
HORIZON = 2
# Among many clusters, a few exemplars can trade places forever. Once no more than this share of them has been
# in doubt for so many steps, each point's evidence is fed back into its preference, at a growing rate.
FEW_IN_DOUBT, CALM_STEPS, REINFORCEMENT = 0.1, 50, 0.005


class AffinityState(NamedTuple):
    """The messages between points, each point's r(k, k) and a(k, k), and what steers damping and stopping."""

    messages: Any
    responsibility: Float[Array, " n"]
    availability: Float[Array, " n"]
    motion: Float[Array, " n"]
    damping: Float[Array, ""]
    held: Int[Array, ""]
    calm: Int[Array, ""]

    @property
    def evidence(self) -> Float[Array, " n"]:
        return self.responsibility + self.availability

    @property
    def is_exemplar(self) -> Bool[Array, " n"]:
        return self.evidence > 0


class Affinity(Iteration[AffinityState]):
    """Responsibilities, then availabilities, each damped as it is made.

    The residual is the share of `patience` steps for which the exemplars have yet to hold.
    """

    similarities: Similarities
    preference: Float[Array, " n"]
    damping: Float[Array, ""] | None
    patience: Int[Array, ""]

    def init(self) -> AffinityState:
        zeros = jnp.zeros_like(self.preference)
        damping = jnp.asarray(FIRST_DAMPING if self.damping is None else self.damping, zeros.dtype)
        never = jnp.int32(0)
        return AffinityState(self.similarities.silence(), zeros, zeros, zeros, damping, never, never)

    def step(self, state: AffinityState) -> AffinityState:
        pairs, damping = self.similarities, state.damping
        place, first, second = pairs.favorites(state.messages)
        preference = (
            self.preference
            + jnp.clip(REINFORCEMENT * (state.calm - CALM_STEPS), 0, 1).astype(damping.dtype) * state.evidence
        )
        own = state.availability + preference
        best = jnp.maximum(first, own)
        messages: Any = pairs.respond(state.messages, place, best, best - jnp.maximum(second, own), damping)
        responsibility = blend(state.responsibility, preference - first, damping)
        support = pairs.support(messages)
        messages = pairs.offer(messages, responsibility + support, damping)
        availability = blend(state.availability, support, damping)

        new = state._replace(messages=messages, responsibility=responsibility, availability=availability)
        same = (new.is_exemplar == state.is_exemplar).all() & new.is_exemplar.any()
        new = new._replace(held=jnp.where(same, state.held + 1, 1))
        return new if self.damping is not None else self._adapted(state, new)

    def _adapted(self, old: AffinityState, new: AffinityState) -> AffinityState:
        # Only signs are compared, so that no point's scale decides for the rest.
        motion = jnp.sign(new.availability - old.availability)
        reversed_ = inner(motion, old.motion) < 0
        ahead = new.evidence + HORIZON * (new.evidence - old.evidence) / (1 - old.damping)
        in_doubt = ((ahead > 0) != new.is_exemplar).sum()
        held = jnp.where(in_doubt == 0, new.held, 1)
        calm = old.calm + (in_doubt < FEW_IN_DOUBT * new.is_exemplar.sum())
        shrink = jnp.where(held > 1, 1, jnp.where(reversed_, ON_REVERSAL, ON_CHANGE))
        damping = jnp.minimum(1 - shrink * (1 - old.damping), MOST_DAMPING).astype(old.damping.dtype)
        return new._replace(motion=motion, damping=damping, held=held, calm=calm)

    def residual(self, old: AffinityState, new: AffinityState) -> Array:
        needed = self.patience.astype(new.damping.dtype)
        waiting = jnp.where(new.is_exemplar.any(), jnp.maximum(0, 1 - new.held / needed), 1)
        return jnp.where(jnp.isnan(new.evidence).any(), jnp.nan, waiting)

    def keep(self, accept: Array, new: AffinityState, old: AffinityState) -> AffinityState:
        small = select(accept, new._replace(messages=None), old._replace(messages=None))
        return small._replace(messages=new.messages)
