"""Many frames on a few lanes: a lane that finishes takes the next frame.

`solve_many` would put the lanes first and copy every message to refill one. With the lanes last, a gather
moves whole vectors, and a refill writes one column of bits.
"""

import abc
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int, Shaped

from jaxmf.numerics.machine import cores, on_cpu

# Frames that advance together, and the most messages that they may hold.
CPU_LANES, CPU_MESSAGES = 64, 2**24
ACCELERATOR_LANES, ACCELERATOR_MESSAGES = 8192, 2**27
# With fewer edges, twice the lanes still fit in a core's cache.
SMALL_CODE = 2**12
# A call takes this many frames per lane, which makes its last, half-empty steps a small part.
FRAMES_PER_LANE = 64
MOST_BITS_PER_CALL = 2**25


class Step(NamedTuple):
    """A decoder's state, and for each lane its answer so far, whether that is valid, and whether to stop."""

    state: Any
    answer: Shaped[Array, "n lanes"]
    solved: Bool[Array, " lanes"]
    done: Bool[Array, " lanes"]


class Decoder(eqx.Module):
    """A decoding algorithm on arrays whose last axis is the lanes."""

    @abc.abstractmethod
    def init(self, lanes: int) -> Any:
        """Room for the messages."""

    @abc.abstractmethod
    def step(self, given: Shaped[Array, "rows lanes"], fresh: Bool[Array, " lanes"], state: Any) -> Step:
        """Update every message once. A `fresh` lane has a new frame, and must ignore its old state."""

    def load(self, frames: Shaped[Array, "frames length"]) -> Shaped[Array, "frames rows"]:
        """Frames as `step` wants them."""
        return frames

    def read(self, answers: Shaped[Array, "frames n"]) -> Shaped[Array, "frames n"]:
        """Answers as the user wants them."""
        return answers


def by_lane(mask: Bool[Array, " lanes"], chosen: ArrayLike, otherwise: Array) -> Array:
    """`jnp.where`. XLA's CPU code uses vectors only if the mask is as wide as the values."""
    wide = jax.lax.optimization_barrier(mask.astype(otherwise.dtype))
    return jnp.where(jnp.broadcast_to(wide, otherwise.shape) > 0, chosen, otherwise)


class _Pool(NamedTuple):
    given: Shaped[Array, "rows lanes"]
    place: Int[Array, " lanes"]
    steps: Int[Array, " lanes"]
    due: Bool[Array, " lanes"]
    served: Int[Array, ""]
    results: tuple[Array, Array, Array]


def decode_frames(
    decoder: Decoder, frames: Shaped[Array, "size length"], chosen: Array, limits: Array, lanes: int
) -> tuple[Array, Array, Array]:
    """The answer, the steps and the validity of each `chosen` frame within its limit of steps; else zeros."""
    size, count = len(frames), chosen.sum(dtype=jnp.int32)
    queue = jnp.flatnonzero(chosen, size=size + 1, fill_value=size).astype(jnp.int32)

    def frame_at(places: Array) -> Array:
        return queue[jnp.minimum(places, size)]

    def loaded(places: Array) -> Array:
        return decoder.load(frames.at[frame_at(places)].get(mode="clip")).T

    def refill(last: Step, pool: _Pool) -> _Pool:
        """A CPU serves one lane at a time, and an accelerator all that are due."""
        ends = jnp.argmax(pool.due)[None] if on_cpu() else jnp.arange(lanes)
        due = pool.due[ends]
        finished = decoder.read(last.answer[:, ends].T), pool.steps[ends], last.solved[ends]
        rows = frame_at(jnp.where(due, pool.place[ends], size))
        results = jax.tree.map(lambda all_, new: all_.at[rows].set(new, mode="drop"), pool.results, finished)
        following = pool.served + jnp.cumsum(due, dtype=jnp.int32) - 1

        def renewed(old: Array, new: Any) -> Array:
            return old.at[..., ends].set(new) if on_cpu() else jnp.where(due, new, old)

        given, place, steps, left = map(renewed, pool[:4], (loaded(following), following, 0, False))
        return _Pool(given, place, steps, left, pool.served + due.sum(dtype=jnp.int32), results)

    def advance(carry: tuple[_Pool, Any]) -> tuple[_Pool, Any]:
        pool, state = carry
        last, steps = decoder.step(pool.given, pool.steps == 0, state), pool.steps + 1
        due = last.done | (steps >= limits.at[frame_at(pool.place)].get(mode="clip"))
        pool = pool._replace(steps=steps, due=due & (pool.place < count))
        serve = functools.partial(refill, last)
        pool = jax.lax.while_loop(lambda pool: pool.due.any(), serve, pool) if on_cpu() else serve(pool)
        return pool, last.state

    places, state = jnp.arange(lanes, dtype=jnp.int32), decoder.init(lanes)
    given = loaded(places)
    answer = jax.eval_shape(lambda: decoder.read(decoder.step(given, places < 0, state).answer.T))
    results = jnp.zeros((size, answer.shape[1]), answer.dtype), jnp.zeros(size, jnp.int32), 0 * chosen > 0
    pool = _Pool(given, places, 0 * places, places < 0, jnp.int32(lanes), results)
    return jax.lax.while_loop(lambda carry: (carry[0].place < count).any(), advance, (pool, state))[0].results


@functools.cache
def compiled(traced: bool = False) -> Callable[..., Any]:
    """`decode_frames`, jitted. Only an outermost program takes options.

    Each core has a block of its own, and handing half a layer to another thread takes ten times the work.
    """
    options = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner", "xla_cpu_prefer_vector_width": 512}
    alone = not traced and jax.default_backend() == "cpu"
    return jax.jit(decode_frames, static_argnums=4, compiler_options=options if alone else None)


def lanes_for(frames: int, edges: int) -> int:
    """How many of these frames advance together."""
    lanes, messages = (CPU_LANES, CPU_MESSAGES) if on_cpu() else (ACCELERATOR_LANES, ACCELERATOR_MESSAGES)
    lanes *= 2 if on_cpu() and edges < SMALL_CODE else 1
    return _power_of_two_below(min(lanes, frames, messages // max(edges, 1)))


def block_size(frames: int, bits: int, edges: int) -> int:
    """How many of these frames one compiled call takes."""
    share = max(-(-frames // workers()), min(frames, CPU_LANES), 1)
    most = lanes_for(ACCELERATOR_LANES, edges) * FRAMES_PER_LANE
    return _power_of_two_below(min(2 * share - 1, most, MOST_BITS_PER_CALL // bits))


def in_blocks(
    decode: Callable[[np.ndarray, np.ndarray], Any], frames: np.ndarray, size: int, like: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`decode(block, chosen)` of the frames, in blocks that are padded to `size`. `like` is one answer."""
    count = len(frames)
    results = np.empty((count, len(like)), like.dtype), np.empty(count, np.int32), np.empty(count, bool)

    def work(start: int) -> None:
        block = frames[start : start + size]
        padded = block if len(block) == size else np.pad(block, ((0, size - len(block)), (0, 0)))
        for whole, part in zip(results, decode(padded, np.arange(size) < len(block)), strict=True):
            whole[start : start + size] = np.asarray(part)[: len(block)]

    in_threads(work, range(0, count, size))
    return results


def workers() -> int:
    """How many blocks to run at once. XLA's own threads gain little on arrays that fit in a core's cache."""
    return cores() if on_cpu() else 2


def in_threads(work: Callable[[int], Any], items: range) -> list[Any]:
    """`work` of each item, on `workers()` threads."""
    if len(items) <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(workers()) as pool:
        return list(pool.map(work, items))


def _power_of_two_below(count: int) -> int:
    """Sizes are powers of two, so that few shapes compile."""
    return 1 << (max(count, 1).bit_length() - 1)
