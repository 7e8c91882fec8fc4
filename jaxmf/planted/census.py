"""How many products an instance takes in each of its parts, and the blocks of rows that will hold them."""

import collections
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxmf.dense.start import LANCZOS_STEPS
from jaxmf.planted.dice import Dice
from jaxmf.planted.instance import Instance
from jaxmf.planted.matrices import Ensemble
from jaxmf.planted.products import Call, calls, placeholder
from jaxmf.solve import Iteration, start
from jaxmf.solve.driver import take_step

# The least rows in a block. A product reads all of the top block, and each block costs a trip to the host.
BLOCK = 16


class Census(NamedTuple):
    """The products of each part of an instance. Those of building the solver are in `build` alone."""

    ensemble: Ensemble
    dice: Dice
    draw: list[Call]
    search: list[Call]
    build: list[Call]
    init: list[Call]
    step: list[Call]
    outcome: list[Call]

    @classmethod
    def of(cls, make: Callable[..., Instance], *given: Any) -> "Census":
        """Trace `make(*given)`, which raises whatever running it would."""
        found = []

        def count(*given: Any) -> None:
            instance = make(*given)
            draw, data = calls(lambda: instance.draw(placeholder))

            def solver() -> Iteration[Any]:
                return instance.iteration(data, placeholder)

            search = instance.search(data, placeholder)
            searching = [] if search is None else calls(lambda: search.step(search.init()))[0]
            build, _ = calls(lambda: solver() and None)
            init, run = calls(lambda: start(solver()))
            step, _ = calls(lambda: take_step(solver(), run, 1, 0.0))
            outcome, _ = calls(lambda: instance.outcome(data, run, placeholder))
            parts = draw, searching, build, init[len(build) :], step[len(build) :], outcome
            dice = Dice.of(instance.ensemble, {call.route for part in parts for call in part})
            found.append(cls(instance.ensemble, dice, *parts))

        jax.eval_shape(count, *given)
        return found[0]

    def slots(self, products: list[Call]) -> int:
        """The rows of a block that these products take, and at least one."""
        queues = collections.Counter(self.dice.queues[call.route] for call in products)
        return max((count for queue, count in queues.items() if queue is not None), default=1)

    @property
    def opening(self) -> int:
        """The rows that are taken before the first step."""
        return self.slots(self.draw + self.build + self.init)

    def layout(self, most_steps: int) -> tuple[int, int]:
        """The rows in a block, and the most blocks. Slightly larger blocks may spare a level."""
        stride, searching = self.slots(self.step), self.slots(self.search)

        def blocks(block: int) -> int:
            count = math.ceil((most_steps + math.ceil(self.opening / stride)) / (block // stride))
            count += (2 + math.ceil(LANCZOS_STEPS / (block // searching))) if self.search else 0
            return count + bool(self.outcome)

        least = max(BLOCK, self.opening, searching, self.slots(self.outcome))
        sizes = [stride * math.ceil(size / stride) for size in range(least, least + BLOCK // 2 + 1)]
        block = min(sizes, key=lambda size: (blocks(size) - 1).bit_length())
        return block, blocks(block)
