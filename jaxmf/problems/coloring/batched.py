"""The search of `strategy`, traced, so that a batch of graphs stays on the device. Nothing is peeled."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmf.numerics.scalar import spawn, uniforms
from jaxmf.problems.coloring import strategy
from jaxmf.problems.coloring.messages import ColorBeliefs, ColorSurveys
from jaxmf.problems.coloring.moves import ParallelRecolorings, color_weights
from jaxmf.search.lanes import Lanes, Tally
from jaxmf.search.parallel import ParallelWalk
from jaxmf.sparse.decimation import SCHEDULES, Decimation, Schedule
from jaxmf.sparse.reinforcement import Reinforcing
from jaxmf.sparse.steering import FREE

# Padding is spread over loops on this many spare nodes, since an accelerator queues updates of one node.
SPARE_NODES = 256


class _UntilFew(strategy.Geometric):
    """Reinforcement from `begun`, until a finish is worth trying or the time is `end`."""

    begun: Any = eqx.field(default=None)
    few: Any = 0
    end: Any = 0

    def init(self) -> Reinforcing:
        return super().init() if self.begun is None else self.begun

    def residual(self, old: Reinforcing, new: Reinforcing) -> Array:
        pause = strategy.worth_finishing(
            new.cost, new.messages.beliefs, self.few, len(new.best) - SPARE_NODES
        ) & (new.time % strategy.UPDATES_PER_FINISH == 0)
        return jnp.where(pause | (new.time >= self.end), 0, super().residual(old, new))


def paint_on_device(
    edges: Array, n: int, q: int, method: strategy.Method, counter: Array, lanes: Lanes
) -> Tally:
    """Colors for n nodes, and then for the spare ones. In the 2 × M array `edges`, padding holds n."""
    spread = jnp.where(edges < n, edges, n + jnp.arange(edges.shape[1], dtype=edges.dtype) % SPARE_NODES)
    rounds, free = ParallelRecolorings(spread, q), jnp.full(n, FREE, jnp.int32)
    paces = jnp.asarray(np.float32([strategy.survey_pace(number) for number in range(len(SCHEDULES))]))

    def walks(tally: Tally, wanted: Any, noises: Any, moves: Any, counter: Array) -> Tally:
        weights = jnp.asarray(np.float32([color_weights(noise) for noise in noises]))

        def walk(tally: Tally, each: Any) -> tuple[Tally, None]:
            return ParallelWalk(rounds, tally.values, *each).added_to(tally, wanted, lanes), None

        return jax.lax.scan(walk, tally, (spawn(counter, len(noises)), weights, jnp.asarray(moves)))[0]

    def reinforce(tally: Tally, fixed: Array, growth_time: Array, counter: Array) -> Tally:
        model = ColorBeliefs.of(spread, q, fixed, SPARE_NODES, counter)
        end = strategy.UPDATES_PER_FINISH * jnp.floor(strategy.LOOKS_PER_GROWTH * growth_time)
        whole = _UntilFew(model, 1 / growth_time, strategy.WEAKEST, goal=0, period=strategy.PERIOD, end=end)
        noises, moves = zip(*strategy.finishes(n), strict=True)

        def stretch(carry: Any) -> Any:
            going, state, few, tally = carry
            state = lanes.run(dataclasses.replace(whole, begun=state, few=few), going, lambda run: run.state)
            due = going & (
                strategy.worth_finishing(state.cost, state.messages.beliefs, few, n) | (state.best_cost == 0)
            )
            tally = tally._replace(values=jnp.where(due, state.best, tally.values))
            tally = walks(tally, due, noises, np.float32(moves), counter + state.time.astype(jnp.uint32))
            return due & ~tally.solved & (state.time < end), state, jnp.minimum(state.cost, few - 1), tally

        first = ~tally.solved, whole.init(), jnp.float32(strategy.few_clashes(n)), tally
        _, state, _, tally = jax.lax.while_loop(lambda carry: carry[0], stretch, first)
        return tally._replace(updates=tally.updates + state.time)

    def attempt(number: Array, tally: Tally) -> Tally:
        effort = jnp.float32(2) ** jnp.minimum(number, 8)
        counters, fixed = spawn(counter + number.astype(jnp.uint32), 3), free
        if method in ("auto", "local"):
            moves = jnp.full(len(strategy.NOISES), strategy.moves_per_noise(n, method == "auto") * effort)
            tally = walks(tally, True, strategy.NOISES, moves, counters[0])
        if method == "local":
            return tally
        if method == "survey" or (lanes.attempts > 2 and strategy.takes_surveys(method, 2, q, n)):
            due, model = strategy.takes_surveys(method, number, q, n), ColorSurveys.of(edges, n, q)
            pace = Schedule(*paces[jnp.minimum(number // 3 if method == "auto" else number, len(paces) - 1)])
            decimation = Decimation(model, model.random_messages(counters[1]), pace, math.ceil(0.003 * n) + 1)
            decimated = lanes.run(decimation, due & ~tally.solved, lambda run: run.state[2])
            fixed, effort = jnp.where(due, decimated.fixed, free), jnp.where(due, 1, effort)
            tally = tally._replace(updates=tally.updates + decimated.sweeps)
        return reinforce(tally, fixed, strategy.GROWTH_TIME * effort, counters[2])

    return lanes.search(attempt, (q * uniforms(~counter, (n + SPARE_NODES,))).astype(jnp.int32))
