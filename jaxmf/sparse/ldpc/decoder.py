"""Flooding decoders for many frames at once."""

import dataclasses
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from numpy.typing import NDArray

from jaxmf.errors import InputError
from jaxmf.graphs import Rule
from jaxmf.numerics.checks import require, require_limits
from jaxmf.numerics.logs import fold
from jaxmf.numerics.machine import cores, on_cpu
from jaxmf.solve import Status
from jaxmf.sparse.ldpc.checks import ExactCheck, MinSum, SumProduct, check_rule, parity_of_signs
from jaxmf.sparse.ldpc.code import Code
from jaxmf.sparse.ldpc.wiring import Wiring

# A frame with a larger finite LLR could feel the saturation of `SumProduct`.
LARGE_LLR = 40
# Finite LLRs must stay far below the ceiling on messages, which stands for certainty.
LARGEST_LLR = 1e15
# Frames that advance together, and the most messages that they may hold.
CPU_LANES, CPU_MESSAGES = 32, 2**24
ACCELERATOR_LANES, ACCELERATOR_MESSAGES = 8192, 2**27
# A call takes this many frames per lane, which makes its last, half-empty steps a small part.
FRAMES_PER_LANE = 64
MOST_BITS_PER_CALL = 2**25


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The result of `decode`, with the frames along the leading axes.

    Attributes:
        llr: Each bit's posterior LLR; zero where nothing is known, as for an erasure that remains.
        steps: The steps that each frame took.
        converged: Whether the frame ended on a codeword, with no bit undecided.
    """

    llr: NDArray[np.float32]
    steps: NDArray[np.int32]
    converged: NDArray[np.bool_]

    @property
    def bits(self) -> NDArray[np.uint8]:
        """The hard decisions."""
        return (self.llr < 0).astype(np.uint8)

    @property
    def status(self) -> NDArray[np.int32]:
        """Each frame's `Status`."""
        return np.where(self.converged, Status.CONVERGED, Status.MAX_STEPS).astype(np.int32)


def decode(
    code: Code, llr: ArrayLike, *, method: str = "sum-product", max_steps: int = 100, scale: float = 1.0
) -> Decoded:
    """Decode frames, each until it satisfies every check. For gradients, use `bp(code.graph(llr))`.

    Args:
        code: The code.
        llr: log P(0)/P(1) of each bit, of shape (..., n). Zero is an erasure, and ±∞ a known bit.
        method: `"sum-product"` or `"min-sum"`.
        max_steps: The most steps per frame.
        scale: A factor on the messages of min-sum, which overstates them.
    """
    rule, given = check_rule(method, scale), np.asarray(llr)
    if given.shape[-1:] != (code.n,) or given.dtype.kind not in "iuf":
        raise InputError(f"llr must be real, of shape (..., {code.n}); got {given.dtype} {given.shape}")
    frames, shape = given.reshape(-1, code.n), given.shape[:-1]
    share = max(-(-len(frames) // workers()), min(len(frames), CPU_LANES), 1)
    most = min(2 * share - 1, _most_lanes(code) * FRAMES_PER_LANE, max(MOST_BITS_PER_CALL // code.n, 1))
    result = decode_blocks(code, rule, frames, max_steps, _power_of_two_below(most))
    return Decoded(
        result.llr.reshape(given.shape), result.steps.reshape(shape), result.converged.reshape(shape)
    )


def decode_blocks(code: Code, rule: Rule, frames: np.ndarray, max_steps: int, size: int) -> Decoded:
    """Decode rows of LLRs in compiled calls that each have room for `size`."""
    require_limits(max_steps, least=1)
    wiring, lanes = code.wiring, min(_power_of_two_below(size), _most_lanes(code))
    results = np.empty(frames.shape, np.float32), np.empty(len(frames), np.int32), np.empty(len(frames), bool)

    def work(start: int) -> None:
        block = frames[start : start + size]
        for chosen, rows in _by_rule(rule, block):
            count = len(rows)
            padded = (block if count == len(block) else block[rows]).astype(np.float32, copy=False)
            padded = np.pad(padded, ((0, size - count), (0, 0))) if count < size else padded
            outputs = _decode_block(wiring, chosen, padded, np.int32(count), np.int32(max_steps), lanes)
            for whole, part in zip(results, outputs, strict=True):
                whole[start + rows] = np.asarray(part)[:count]

    in_threads(work, range(0, len(frames), size))
    return Decoded(*results)


def workers() -> int:
    """How many blocks to run at once. XLA's own threads gain little on arrays that fit in a core's cache."""
    return cores() if on_cpu() else 2


def in_threads(work: Callable[[int], Any], items: range) -> list[Any]:
    """`work` of each item, on `workers()` threads."""
    if len(items) <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(workers()) as pool:
        return list(pool.map(work, items))


def _most_lanes(code: Code) -> int:
    lanes, messages = (CPU_LANES, CPU_MESSAGES) if on_cpu() else (ACCELERATOR_LANES, ACCELERATOR_MESSAGES)
    return min(lanes, _power_of_two_below(messages // max(code.H.nnz, 1)))


def _power_of_two_below(count: int) -> int:
    """Sizes are powers of two, so that few shapes compile."""
    return 1 << (max(count, 1).bit_length() - 1)


def _by_rule(rule: Rule, block: np.ndarray) -> list[tuple[Rule, np.ndarray]]:
    """The frames that each rule should decode."""
    sizes = np.abs(block, dtype=np.promote_types(block.dtype, np.float32))
    largest = sizes.max(1)
    if np.isnan(largest).any():
        raise InputError("an LLR is NaN; use 0 for an erasure")
    certain = np.isinf(largest)
    largest[certain] = np.where(np.isinf(sizes[certain]), 0, sizes[certain]).max(1)
    require("a finite LLR", largest, lambda size: size <= LARGEST_LLR, f"at most {LARGEST_LLR:g} in size")
    if not isinstance(rule, SumProduct):
        return [(rule, np.arange(len(block)))]
    # Where every bit is known or erased, min-sum is sum-product.
    cases = (
        (MinSum(), largest == 0),
        (rule, (largest > 0) & (largest <= LARGE_LLR)),
        (ExactCheck(), largest > LARGE_LLR),
    )
    return [(chosen, np.flatnonzero(mask)) for chosen, mask in cases if mask.any()]


class _Lanes(NamedTuple):
    """Frames in progress, along the last axis, and the results so far."""

    prior: Float[Array, "n lanes"]
    total: Float[Array, "n lanes"]
    frame: Int[Array, " lanes"]
    steps: Int[Array, " lanes"]
    due: Bool[Array, " lanes"]
    served: Int[Array, ""]
    results: tuple[Array, Array, Array]


@functools.partial(jax.jit, static_argnums=5)
def _decode_block(
    wiring: Wiring, rule: Rule, llr: Float[Array, "size n"], count: Array, max_steps: Array, width: int
) -> tuple[Array, Array, Array]:
    """Decode the first `count` frames; a lane that finishes takes the next.

    `solve_many` would put the lanes first and copy every message to refill one. With the lanes last, a gather
    moves whole vectors, and a refill writes one column of bits.
    """
    size, n = llr.shape
    llr = llr if wiring.order is None else llr[:, wiring.order]
    bounds = np.cumsum([0] + [block.neighbors.size for block in wiring.checks])
    firsts = np.cumsum([0] + [block.neighbors.shape[1] for block in wiring.bits])

    def refill(lanes: _Lanes, solved: Array) -> _Lanes:
        due, ends = jax.lax.top_k(lanes.due.astype(jnp.float32), -(-width // CPU_LANES))
        ends = jnp.where(due > 0, ends, width)
        frames = lanes.frame.at[ends].get(mode="fill", fill_value=size)
        finished = lanes.total[:, ends].T, lanes.steps[ends], solved[ends]
        results = jax.tree.map(
            lambda all_, new: all_.at[frames].set(new, mode="drop"), lanes.results, finished
        )
        following = lanes.served + jnp.arange(len(ends), dtype=jnp.int32)
        fresh = llr.at[following].get(mode="clip").T
        return lanes._replace(
            prior=lanes.prior.at[:, ends].set(fresh, mode="drop"),
            frame=lanes.frame.at[ends].set(following, mode="drop"),
            steps=lanes.steps.at[ends].set(0, mode="drop"),
            due=lanes.due.at[ends].set(False, mode="drop"),
            served=lanes.served + (ends < width).sum(dtype=jnp.int32),
            results=results,
        )

    def step(carry: tuple[_Lanes, Array]) -> tuple[_Lanes, Array]:
        lanes, messages = carry
        first_step = lanes.steps == 0
        total, sent = jax.lax.optimization_barrier(jnp.where(first_step, lanes.prior, lanes.total)), []
        for block, start, end in zip(wiring.checks, bounds, bounds[1:], strict=False):
            own = jnp.where(first_step, 0, messages[start:end]).reshape(*block.neighbors.shape, width)
            sent.append(rule.update(block.gather(total, jnp.inf) - own).reshape(-1, width))
        messages = jnp.concatenate(jax.lax.optimization_barrier(sent))
        sums = [
            lanes.prior[start:end] + fold(jnp.add, block.gather(messages, 0), 0)
            for block, start, end in zip(wiring.bits, firsts, firsts[1:], strict=False)
        ]
        total = jax.lax.optimization_barrier(jnp.concatenate(jax.lax.optimization_barrier(sums)))
        solved = jnp.abs(total).min(0) > 0
        for block in wiring.checks:
            solved &= (parity_of_signs(block.gather(total, jnp.inf)) < 0).astype(jnp.float32).max(0) == 0
        steps = lanes.steps + 1
        lanes = lanes._replace(
            total=total, steps=steps, due=(solved | (steps >= max_steps)) & (lanes.frame < count)
        )
        return jax.lax.while_loop(
            lambda lanes: lanes.due.any(), lambda lanes: refill(lanes, solved), lanes
        ), messages

    results = jnp.zeros_like(llr), jnp.zeros(size, jnp.int32), jnp.zeros(size, bool)
    frames = jnp.arange(width, dtype=jnp.int32)
    start = _Lanes(
        llr[:width].T,
        jnp.zeros((n, width), llr.dtype),
        frames,
        0 * frames,
        frames < 0,
        jnp.int32(width),
        results,
    )
    carry = start, jnp.zeros((bounds[-1], width), llr.dtype)
    posterior, steps, solved = jax.lax.while_loop(lambda carry: (carry[0].frame < count).any(), step, carry)[
        0
    ].results
    return posterior if wiring.places is None else posterior[:, wiring.places], steps, solved
