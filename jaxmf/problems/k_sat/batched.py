"""The search of `strategy`, traced, so that a batch of formulas stays on the device."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmf.numerics.arrays import take
from jaxmf.numerics.scalar import spawn, uniforms
from jaxmf.problems.k_sat.moves import ParallelFlips, flip_weights
from jaxmf.problems.k_sat.strategy import (
    BRIEF_FLIPS,
    FLIPS_PER_VARIABLE,
    GREEDS,
    HOPELESS,
    LEAST_FLIPS,
    SHARES,
    SURVEYS_FROM,
    SURVEYS_LEAD_FROM,
    Method,
)
from jaxmf.search.lanes import Lanes, Tally
from jaxmf.search.parallel import ParallelWalk
from jaxmf.sparse.clause_messages import ClauseMessages
from jaxmf.sparse.decimation import SCHEDULES, Decimated, Decimation, Ending, Schedule
from jaxmf.sparse.steering import FREE


def satisfy_on_device(literals: Array, n: int, method: Method, counter: Array, lanes: Lanes) -> Tally:
    """Values 0 or 1 for an M × K array of literals, in which rows of zeros are padding."""
    kind: Any = "survey" if method in ("auto", "local") else method
    model, k = ClauseMessages.of_array(literals, n, kind), literals.shape[1]
    guided = method != "local" and (method != "auto" or n >= SURVEYS_FROM)

    def attempt(number: Array, tally: Tally) -> Tally:
        effort, counters = 2.0 ** jnp.minimum(number, 8), spawn(counter + number.astype(jnp.uint32), 4)
        if method in ("auto", "local"):
            brief = guided and n >= SURVEYS_LEAD_FROM
            flips = max(FLIPS_PER_VARIABLE * n, LEAST_FLIPS) * effort
            flips = jnp.minimum((literals[:, 0] != 0).sum(), BRIEF_FLIPS) if brief else flips
            weights = _chosen([flip_weights(k, greed) for greed in GREEDS], number % len(GREEDS))
            walk = ParallelWalk(
                ParallelFlips(model, jnp.ones(n, bool)), tally.values, counters[0], weights, flips
            )
            tally = walk.added_to(tally, True, lanes)
        if not guided:
            return tally
        pace = Schedule(*_chosen(SCHEDULES, number))
        decimation = Decimation(model, model.random_messages(counters[1]), pace, math.ceil(0.01 * n) + 1)
        decimated = lanes.run(decimation, ~tally.solved, lambda run: run.state[2])
        fixed, contradicted, length = _without_contradiction(model, decimated)
        values = jnp.where(fixed == FREE, uniforms(counters[2], (n,)) < 0.5, fixed).astype(jnp.int8)
        hopeful = (decimated.ending == Ending.EXHAUSTED) | ((method == "auto") & (decimated.since == 0).all())
        flips = FLIPS_PER_VARIABLE * n * effort / jnp.where(hopeful, 1, HOPELESS)
        weights = _chosen([flip_weights(half / 2 + 0.25) for half in range(2 * k + 1)], 2 * length)
        walk = ParallelWalk(ParallelFlips(model, fixed == FREE), values, counters[3], weights, flips)
        return walk.added_to(tally._replace(updates=tally.updates + decimated.sweeps), ~contradicted, lanes)

    return lanes.search(attempt, (uniforms(~counter, (n,)) < 0.5).astype(jnp.int8))


def _without_contradiction(model: ClauseMessages, decimated: Decimated) -> tuple[Array, Array, Array]:
    """`propagated` from the greatest of `SHARES` that leads to no contradiction, or else from the least."""

    def undone(carry: Any) -> Any:
        return carry[0] + 1, model.propagated(decimated.earliest(_chosen(SHARES, carry[0])))

    first = jnp.int32(0), (decimated.fixed, jnp.bool_(True), jnp.float32(0))
    return jax.lax.while_loop(lambda carry: carry[1][1] & (carry[0] < len(SHARES)), undone, first)[1]


def _chosen(options: Any, place: Array) -> Array:
    """options[place], or the last option."""
    return take(jnp.asarray(np.float32(options)), jnp.minimum(place, len(options) - 1).astype(jnp.int32))
