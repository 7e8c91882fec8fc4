"""Storing a user's patterns in binary weights."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxmf.errors import InputError
from jaxmf.graphs.padding import padded
from jaxmf.numerics.checks import require
from jaxmf.numerics.keys import Seed
from jaxmf.numerics.machine import on_cpu, require_memory
from jaxmf.problems.perceptron.checker import misclassified
from jaxmf.problems.perceptron.messages import DenseMessages, PackedSigns, SweptMessages
from jaxmf.search.attempts import Found, Search
from jaxmf.solve import Solution, Status
from jaxmf.solve.status import ending
from jaxmf.sparse.reinforcement import Reinforced, Reinforcing

# Weaker reinforcement changes nothing that the first steps at this strength do not.
START, STOP = 0.22, 1.0
RATE, SLOWING, LEAST_RATE = 1e-3, 3, 2e-5
PERIOD, UPDATES_PER_LOOK = 10, 50
# A first attempt that gets this share of the patterns wrong has met correlations that the dense form ignores.
ASTRAY = 0.02
# Entries from which a matrix of floats no longer fits in a CPU's cache.
PACKED_FROM = 2**21


class Learned(Solution):
    """`converged` means that every pattern is stored, and checked. `steps` counts updates of the messages.

    Attributes:
        weights: ±1 for each input: the best found, also if the search gave up.
        errors: How many patterns they misclassify.
    """

    weights: np.ndarray
    errors: int


def learn_patterns(
    patterns: ArrayLike,
    labels: ArrayLike,
    *,
    seed: Seed = 0,
    time_limit: float | None = 60.0,
    attempts: int | None = 6,
) -> Learned:
    """Look for weights ±1 with label × (weights · pattern) > 0 for every pattern, by reinforced BP.

    Args:
        patterns: An M × N array of real numbers, of any scale. There is no bias term.
        labels: M values that are all ±1, or all 0 or 1.
        seed: Of the random choices.
        time_limit: In seconds, or None.
        attempts: The most attempts, each slower than the last; None goes on until time is up.

    Returns:
        The best weights found, and their errors.
    """
    search = Search(seed, time_limit, attempts)
    patterns, labels = _checked(patterns, labels)
    m, n = patterns.shape
    require_memory(f"{m} patterns of {n} inputs", 16.0 * m * n)
    kind: Any = DenseMessages
    X, rate, count = None, RATE, np.asarray(m, np.int32)

    def judged(weights: Any) -> Found:
        return Found(
            np.asarray(weights).astype(np.int8), misclassified(patterns, labels, np.asarray(weights))
        )

    def attempt(number: int) -> Iterator[Found]:
        nonlocal kind, X, rate
        if number == 0:
            X = _signed(patterns, labels, packing=on_cpu())
        elif number == 1 and search.best.cost > ASTRAY * m:
            kind, X = SweptMessages, _signed(patterns, labels, packing=False)
        else:
            rate = max(rate / SLOWING, LEAST_RATE)
        model = kind(X, count, jax.device_put(search.rng.standard_normal(n, np.float32) / 10))
        for state in search.reinforce(Freezing.of(model, rate), (STOP - START) / rate):
            yield judged(state.best)

    weights, errors, _ = search.run(attempt, judged(np.ones(n)))
    status = Status.GAVE_UP if errors else Status.CONVERGED
    return Learned(weights=weights, errors=int(errors), **ending(status, search.updates, errors))


class Freezing(Reinforced):
    """A run that also ends once nearly all weights have frozen, or r has reached `STOP`."""

    @classmethod
    def of(cls, model: Any, rate: Any) -> "Freezing":
        """The run whose r grows at this rate."""
        return cls(model, rate, START, goal=0, period=PERIOD)

    def residual(self, old: Reinforcing, new: Reinforcing) -> Array:
        frozen = (1 - jnp.tanh(new.messages.h) ** 2).mean() < 3e-4
        return jnp.where(
            frozen & (new.time % UPDATES_PER_LOOK == 0) | (self.strength(new.time) >= STOP),
            0,
            super().residual(old, new),
        )


def _checked(patterns: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    patterns, labels = np.asarray(patterns), np.asarray(labels)
    if patterns.ndim != 2 or not patterns.shape[1] or patterns.dtype.kind not in "biuf":
        raise InputError(
            f"patterns must be an M × N array of real numbers, got {patterns.dtype} {patterns.shape}"
        )
    if labels.shape != patterns.shape[:1]:
        raise InputError(f"there are {len(patterns)} patterns, but labels has shape {labels.shape}")
    if patterns.dtype.kind == "f":
        require("patterns", patterns, np.isfinite, "finite")
    if not (np.isin(labels, (-1, 1)).all() or np.isin(labels, (0, 1)).all()):
        raise InputError(
            f"labels must all be ±1, or all 0 or 1; got the values {np.unique(labels)[:5].tolist()}"
        )
    return patterns, np.where(labels == 1, 1, -1)


def _signed(patterns: np.ndarray, labels: np.ndarray, packing: bool) -> Any:
    """Each pattern times its label, at a mean square of about 1. A power of two scales without rounding."""
    if packing and patterns.size >= PACKED_FROM and (np.abs(patterns) == 1).all():
        return PackedSigns.of((patterns > 0) == (labels[:, None] > 0))
    if patterns.dtype.kind == "f" and patterns.itemsize > 4:
        # Squares of such numbers may leave the range of floats.
        patterns = np.ldexp(patterns, -np.frexp(np.abs(patterns).max(1, keepdims=True))[1])
    squares = np.einsum("ij,ij->i", patterns, patterns, dtype=np.float64) / patterns.shape[1]
    scale = labels * 2.0 ** -np.round(np.log2(np.where(squares > 0, squares, 1)) / 2)
    # Rows of zeros let similar numbers of patterns share compiled code.
    signed = np.zeros((len(padded(labels, least=128)), patterns.shape[1]), np.float32)
    np.multiply(patterns, scale[:, None], out=signed[: len(labels)], casting="unsafe")
    return jax.device_put(signed)
