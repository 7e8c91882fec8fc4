"""The engine for a matrix that is never drawn.

Compiled code runs until a block of the matrix's rows is full. The host then stacks that block and goes on, so
memory follows the steps that are taken, and not the most that are allowed.
"""

import collections
import functools
import math
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmf.dense.start import LANCZOS_STEPS
from jaxmf.numerics.arrays import in_every_lane
from jaxmf.numerics.keys import key_from
from jaxmf.planted.dice import Dice, Shape, row_lengths
from jaxmf.planted.instance import Instance
from jaxmf.planted.matrices import Ensemble
from jaxmf.planted.products import Call, Route, Sent, calls, filled_in, placeholder
from jaxmf.planted.span import Rows, Span, Top, stacked
from jaxmf.solve import Iteration, Run, start
from jaxmf.solve.driver import take_step

# The least rows in a block. A product reads all of the top block, and each block costs a trip to the host.
BLOCK = 16


class _Work(NamedTuple):
    """An instance in progress.

    Attributes:
        given: The arguments of `make`.
        shape: What the matrix knows of the instance.
        data: What it drew.
        built: The products that building its solver took, which are not taken again.
        run: The solver, or the search that precedes it.
        sent: The sums of each product of a step.
    """

    given: Any
    shape: Shape
    data: Any
    built: Any = ()
    run: Any = None
    sent: Any = ()


class _Products:
    """The `Multiply` of one stretch of compiled code. It holds the spans as they change during the trace."""

    def __init__(self, dice: Dice, spans: Iterable[Span], slot: Any, shape: Shape) -> None:
        self.dice, self.spans, self.slot, self.shape = dice, list(spans), slot, shape
        self._taken: collections.Counter[int | None] = collections.Counter()

    def __call__(self, route: Route, vector: Array, size: int) -> Array:
        queue = self.dice.queues[route]
        self._taken[queue] += 1
        return self.dice.product(self.spans, route, self.slot + self._taken[queue] - 1, vector, self.shape)

    def run(self, function: Callable[[], Any], built: Any = (), sent: list[Sent] | None = None) -> Any:
        """`function()`, whose first products are `built`. The others update `sent`, if it is given."""
        known, places = list(built), iter(range(len(sent or ())))

        def multiply(route: Route, vector: Array, size: int) -> Array:
            if known:
                return known.pop(0)
            if sent is None or self.dice.queues[route] is None:
                return self(route, vector, size)
            place = next(places)
            sent[place] = sent[place].moved(vector, lambda change: (change, self(route, change, size)))
            return sent[place].image

        return filled_in(function, multiply)


class _Census(NamedTuple):
    """The products of each part of an instance. Those of building the solver are in `build` alone."""

    ensemble: Ensemble
    draw: list[Call]
    search: list[Call]
    build: list[Call]
    init: list[Call]
    step: list[Call]
    outcome: list[Call]

    @classmethod
    def of(cls, make: Callable[..., Instance], given: Any) -> "_Census":
        found = []

        def count(given: Any) -> None:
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
            later = init[len(build) :], step[len(build) :]
            found.append(cls(instance.ensemble, draw, searching, build, *later, outcome))

        jax.eval_shape(count, given)
        return found[0]


class LazyEngine:
    """Solves instances whose matrix is revealed as they go, one at a time or in lanes that keep in step.

    Args:
        make: From a key's two words, a cell and the number of rows to pad to, an `Instance`. It is called
            under `jit`. The cell holds at least `m`.
        cell: An example of a cell.
        rows: The number of rows to pad to.
        most_steps: The largest step limit of any instance.
    """

    def __init__(
        self, make: Callable[[Any, Any, int], Instance], cell: Any, rows: int, most_steps: int
    ) -> None:
        census = _Census.of(lambda *given: make(*given, rows), (np.zeros(2, np.uint32), cell))
        self._census, self._dice = (
            census,
            Dice.of(census.ensemble, {call.route for part in census[1:] for call in part}),
        )
        self._first = self._slots(census.draw + census.build + census.init)
        self._stride = max(1, self._slots(census.step))
        least = max(BLOCK, self._first, self._slots(census.search), self._slots(census.outcome))
        self.block = math.ceil(least / self._stride) * self._stride

        def blocks(steps: int, stride: int) -> int:
            return math.ceil(steps / (self.block // stride))

        count = blocks(most_steps + math.ceil(self._first / self._stride), self._stride) + bool(
            census.outcome
        )
        if census.search:
            count += 1 + blocks(LANCZOS_STEPS, self._slots(census.search))
        self.room, self._depth = count * self.block, (count - 1).bit_length()
        self.ensemble = census.ensemble._replace(
            rows=self.room if census.ensemble.kind == "rotated" else rows
        )
        self._make = lambda words, cell: make(words, cell, self.ensemble.rows)
        self._draws: weakref.WeakValueDictionary[Any, _Draws] = weakref.WeakValueDictionary()
        self._compiled: dict[Any, Any] = {}
        self._lock = threading.Lock()

    def _slots(self, products: list[Call]) -> int:
        queues = collections.Counter(self._dice.queues[call.route] for call in products)
        return max((count for queue, count in queues.items() if queue is not None), default=0)

    @property
    def memory(self) -> float:
        """Bytes that an instance needs if it takes all its steps."""
        widths = self._dice.widths
        per_row = (2 + self._dice.with_draws) * sum(widths) + 4 * len(widths) * self.room
        return (self.room + 2 * self.block) * per_row * np.dtype(self.ensemble.dtype).itemsize

    def __call__(
        self, words: np.ndarray, cells: Any, shared: np.ndarray | None, lanes: int
    ) -> dict[str, np.ndarray]:
        """The outcomes of the instances with these keys and cells, along a first axis.

        Args:
            words: Each instance's key.
            cells: Each instance's cell.
            shared: The key of Gaussian draws that they all share, or None to give each its own.
            lanes: How many advance together.
        """
        count, outcomes = len(words), []
        draws = None
        if shared is not None:
            with self._lock:
                name = shared.tobytes(), jax.config.jax_default_device
                draws = self._draws.setdefault(name, _Draws(self, shared, keep=count > lanes))
        blanks = self._blanks(() if lanes == 1 else (lanes,))
        for first in range(0, count, lanes):
            rows = first if lanes == 1 else np.minimum(np.arange(first, first + lanes), count - 1)
            given = jax.tree.map(lambda leaf, rows=rows: leaf[rows], (words, cells))
            lengths = [row_lengths(self.ensemble, words[row], cells["m"][row]) for row in np.ravel(rows)]
            shape = Shape(
                given[1]["m"], None if lengths[0] is None else np.reshape(lengths, (*np.shape(rows), -1))
            )
            outcomes.append(
                self._solve(_Work(given, shape, None), blanks, draws or _Draws(self, given[0], False))
            )
        join = np.stack if lanes == 1 else np.concatenate
        return {name: join([one[name] for one in outcomes])[:count] for name in outcomes[0]}

    def _blanks(self, lanes: tuple[int, ...]) -> tuple[tuple[Rows, ...], ...]:
        """Levels that are not in use yet, for each span."""

        def level(rows: int, width: int) -> Rows:
            return Rows(
                *(_blank((*lanes, rows, each), self.ensemble.dtype) for each in (width, self.room, self.room))
            )

        return tuple(
            tuple(level(self.block << k, width) for width in self._dice.widths) for k in range(self._depth)
        )

    def _solve(self, work: _Work, blanks: Any, draws: "_Draws") -> dict[str, Array]:
        """The host's part: the order of the compiled phases, and a new block whenever one is full."""
        lanes, own_draws = np.ndim(work.shape.m), draws.words.ndim - 1
        levels, full = blanks, 0

        def phase(name: str, slot: int) -> Any:
            nonlocal work, tops, levels, full
            if slot == 0:
                levels = stacked(levels, tuple(top.rows for top in tops), full, lanes)
                full += 1
                # Levels that have been merged are let go.
                levels = tuple(level if full >> k & 1 else blanks[k] for k, level in enumerate(levels))
            place = np.array([full, slot], np.int32)
            work, tops, answer = self._program(name, lanes, own_draws)(
                work, tops, levels, draws.at(full), place
            )
            return answer

        def loop(name: str, slot: int) -> None:
            while np.asarray(phase(name, slot)).any():
                slot = 0

        work, tops, search = self._program("_begin", lanes, own_draws)(work, None, (), draws.at(0)[-1:], None)
        slot = self._first
        if search is not None and np.asarray(search).any():
            work = self._program("_begin_search", lanes, own_draws)(work, None, (), (), None)[0]
            loop("_search", 0)
            phase("_restart", 0)
            slot = self._slots(self._census.build + self._census.init) or self.block
        loop("_steps", slot if slot + self._stride <= self.block else 0)
        if self._census.outcome:
            return phase("_outcome", 0)
        return self._program("_outcome", lanes, own_draws)(work, None, (), (), None)[2]

    def _program(self, name: str, lanes: int, own_draws: int) -> Any:
        """A phase, compiled: from the work, the top blocks, the levels, the draws and (full, slot)."""

        def program(work: _Work, tops: Any, levels: Any, draws: Any, place: Any) -> Any:
            (full, slot), dice, spans = (np.int32(0), np.int32(0)) if place is None else place, self._dice, []
            for k, width in enumerate(dice.widths if draws else ()):
                top = (
                    Top.empty(self.block, self.room, width, self.ensemble.dtype) if tops is None else tops[k]
                )
                span = Span(top, *(tuple(level[k] for level in part) for part in (levels, draws)), full)
                spans.append(span if tops is None else span.resumed(slot == 0, dice.with_draws))
            products = _Products(dice, spans, slot, work.shape)
            work, answer = getattr(self, name)(self._make(*work.given), work, products)
            return work, tuple(span.top for span in products.spans), answer

        with self._lock:
            if (name, lanes, own_draws) not in self._compiled:
                program.__name__ = f"lazy{name}"
                batched = jax.vmap(program, (0, 0, 0, 0 if own_draws else None, None)) if lanes else program
                self._compiled[name, lanes, own_draws] = jax.jit(batched)
            return self._compiled[name, lanes, own_draws]

    def _nothing_sent(self, step: list[Call]) -> list[Sent]:
        sized = [_with_rows(call, self._census.ensemble, self.ensemble) for call in step]
        return [Sent.nothing(call) for call in sized if self._dice.queues[call.route] is not None]

    def _start(self, instance: Instance, work: _Work, products: _Products) -> _Work:
        images = []

        def multiply(route: Route, vector: Array, size: int) -> Array:
            images.append(products(route, vector, size))
            return images[-1]

        run = filled_in(lambda: start(instance.iteration(work.data, placeholder)), multiply)
        return work._replace(
            built=images[: len(self._census.build)], run=run, sent=self._nothing_sent(self._census.step)
        )

    def _begin(self, instance: Instance, work: _Work, products: _Products) -> tuple[_Work, Any]:
        work = work._replace(data=products.run(lambda: instance.draw(placeholder)))
        search = instance.search(work.data, placeholder)
        return self._start(instance, work, products), search and search.is_needed()

    def _begin_search(self, instance: Instance, work: _Work, products: _Products) -> tuple[_Work, None]:
        run = start(instance.search(work.data, placeholder))
        return work._replace(built=(), run=run, sent=None), None

    def _search(self, instance: Instance, work: _Work, products: _Products) -> tuple[_Work, Array]:
        stride = self._slots(self._census.search)
        return self._fill(
            lambda: instance.search(work.data, placeholder), LANCZOS_STEPS, 0.0, stride, work, products
        )

    def _restart(self, instance: Instance, work: _Work, products: _Products) -> tuple[_Work, None]:
        found = instance.search(work.data, placeholder).estimate(work.run.state)
        return self._start(instance, work._replace(data=instance.started(work.data, found)), products), None

    def _steps(self, instance: Instance, work: _Work, products: _Products) -> tuple[_Work, Array]:
        solver = functools.partial(instance.iteration, work.data, placeholder)
        return self._fill(solver, instance.max_steps, instance.tol, self._stride, work, products)

    def _outcome(self, instance: Instance, work: _Work, products: _Products) -> tuple[None, Any]:
        return None, products.run(lambda: instance.outcome(work.data, work.run, placeholder))

    def _fill(
        self,
        iteration: Callable[[], Iteration[Any]],
        max_steps: Any,
        tol: Any,
        stride: int,
        work: _Work,
        products: _Products,
    ) -> tuple[_Work, Array]:
        """Step until the top blocks are full or every lane has stopped; also say whether to go on."""

        def step(carry: tuple[Array, list[Top], Run, Any]) -> tuple[Array, list[Top], Run, Any]:
            slot, tops, run, sent = carry
            spans = (span._replace(top=top) for span, top in zip(products.spans, tops, strict=True))
            now = _Products(self._dice, spans, slot, work.shape)
            run = now.run(lambda: take_step(iteration(), run, max_steps, tol), work.built, sent)
            return slot + stride, [span.top for span in now.spans], run, sent

        def due(carry: tuple[Array, list[Top], Run, Any]) -> Array:
            return (carry[0] + stride <= self.block) & ~in_every_lane(~carry[2].active(max_steps))

        first = products.slot, [span.top for span in products.spans], work.run, work.sent
        _, tops, run, sent = jax.lax.while_loop(due, step, first)
        products.spans = [span._replace(top=top) for span, top in zip(products.spans, tops, strict=True)]
        return work._replace(run=run, sent=sent), run.active(max_steps)


class _Draws:
    """The Gaussian draws behind a lazy matrix, in the levels of a span. They are made once for all users."""

    def __init__(self, engine: LazyEngine, words: np.ndarray, keep: bool) -> None:
        self.words, self._engine, self._keep = words, engine, keep
        self._made: dict[int, tuple[Any, ...]] = {}
        self._lock = threading.Lock()

    def at(self, full: int) -> tuple[Any, ...]:
        """The levels of `full` blocks and then the next block, each for every span."""
        engine, lanes = self._engine, self.words.shape[:-1]
        widths, depth = engine._dice.widths, engine._depth
        with self._lock:
            if full not in self._made:
                if not engine._dice.with_draws:
                    levels: Any = ((None,) * len(widths),) * depth
                elif full - 1 in self._made:
                    *levels, last = self._made[full - 1]
                    levels = stacked(tuple(levels), last, full - 1, len(lanes))
                elif full == 0:
                    levels = [
                        tuple(
                            _blank((*lanes, engine.block << k, width), engine.ensemble.dtype)
                            for width in widths
                        )
                        for k in range(depth)
                    ]
                else:
                    raise AssertionError
                if not self._keep:
                    self._made.clear()
                self._made[full] = (
                    *levels,
                    _draw_block(
                        self.words, np.int32(full), engine.ensemble._replace(rows=0), engine.block, widths
                    ),
                )
            return self._made[full]


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _draw_block(words: Array, full: Array, ensemble: Ensemble, block: int, widths: tuple[int, ...]) -> Any:
    def one(words: Array) -> tuple[Array, ...]:
        keys = jax.random.split(jax.random.fold_in(key_from(words), 2**31), len(widths))
        rows = full * block + jnp.arange(block, dtype=jnp.int32)
        return tuple(ensemble.draw(key, rows, width) for key, width in zip(keys, widths, strict=True))

    return one(words) if words.ndim == 1 else jax.vmap(one)(words)


def _blank(shape: tuple[int, ...], dtype: Any) -> Array:
    """An array that is never read. On a CPU it takes no memory, since JAX adopts aligned, untouched pages."""
    if jax.default_backend() != "cpu":
        return jnp.zeros(shape, dtype)
    buffer = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    first = -buffer.ctypes.data % 64
    return jax.device_put(buffer[first : first - 64].view(dtype).reshape(shape))


def _with_rows(call: Call, counted: Ensemble, real: Ensemble) -> Call:
    """A rotated matrix has as many rows as the census finds room for."""
    return (
        call._replace(size=real.rows) if counted.kind == "rotated" and call.route == Route.FORWARD else call
    )
