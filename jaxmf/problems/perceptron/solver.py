"""The binary perceptron: storing patterns, and learning from a teacher."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from jaxmf import channels, priors, theory
from jaxmf.dense.amp import amp
from jaxmf.errors import InputError
from jaxmf.graphs.padding import padded
from jaxmf.numerics.checks import require
from jaxmf.numerics.constraints import NONNEGATIVE
from jaxmf.numerics.keys import Seed, generator
from jaxmf.numerics.machine import on_cpu, require_memory
from jaxmf.problems.checkers import misclassified
from jaxmf.problems.perceptron.messages import DenseMessages, PackedSigns, SweptMessages
from jaxmf.problems.search_sweep import ATTEMPTS, SearchProblem
from jaxmf.search.clock import Deadline, attempts_until, run_until
from jaxmf.solve import Solution, Status
from jaxmf.solve.status import ending
from jaxmf.sparse.reinforcement import Reinforced
from jaxmf.sweeps import Cell, Parameter

# Weaker reinforcement changes nothing that the first steps at this strength do not.
START, STOP = 0.22, 1.0
RATE, SLOWING, LEAST_RATE = 1e-3, 3, 2e-5
PERIOD, DECISIONS_PER_LOOK = 10, 5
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
    """
    deadline, rng = Deadline(time_limit), generator(seed)
    patterns, labels = _checked(patterns, labels)
    m, n = patterns.shape
    require_memory(f"{m} patterns of {n} inputs", 16.0 * m * n)
    model: Any = None
    weights, steps = np.ones(n, np.int8), 0
    errors = misclassified(patterns, labels, weights)
    rate, count = RATE, np.asarray(m, np.int32)
    for attempt in attempts_until(deadline, attempts) if errors else ():
        first = jax.device_put(rng.standard_normal((n,), np.float32) / 10)
        if model is None:
            model = DenseMessages(_signed(patterns, labels, packing=on_cpu()), count, first)
        elif attempt == 1 and errors > ASTRAY * m:
            model = SweptMessages(_signed(patterns, labels, packing=False), count, first)
        else:
            model, rate = type(model)(model.X, count, first), max(rate / SLOWING, LEAST_RATE)
        found, updates = _reinforce(model, rate, deadline)
        steps += updates
        if (wrong := misclassified(patterns, labels, found)) < errors:
            weights, errors = found, wrong
        if not errors:
            break
    return Learned(
        weights=weights,
        errors=errors,
        **ending(Status.GAVE_UP if errors else Status.CONVERGED, steps, errors),
    )


def random_patterns(key: PRNGKeyArray, n: int, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """round(alpha × n) patterns of n inputs and their labels, all ±1 at random."""
    NONNEGATIVE.check("alpha", alpha)
    require("n", n, lambda n: n >= 1, "at least 1")
    require_memory(f"patterns of {n} inputs", 3.0 * alpha * n * n)
    signs = 2 * generator(key).integers(2, size=(round(alpha * n), n + 1), dtype=np.int8) - 1
    return signs[:, 1:], signs[:, 0]


def _reinforce(model: Any, rate: float, deadline: Deadline) -> tuple[np.ndarray, int]:
    """The best weights of one run, which ends once nearly all have frozen, and its updates."""
    iteration, run = Reinforced(model, rate, START, goal=0, period=PERIOD), None
    for _ in range(round((STOP - START) / rate / PERIOD / DECISIONS_PER_LOOK)):
        run = run_until(iteration, deadline, max_steps=DECISIONS_PER_LOOK, run=run)
        undecided = 1 - np.tanh(np.asarray(run.state.messages.h)) ** 2
        if deadline.passed or int(run.status) != Status.MAX_STEPS or undecided.mean() < 3e-4:
            break
    assert run is not None
    return np.asarray(run.state.best).astype(np.int8), int(run.state.time)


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
    squares = np.einsum("ij,ij->i", patterns, patterns, dtype=np.float64) / patterns.shape[1]
    scale = labels * 2.0 ** -np.round(np.log2(np.where(squares > 0, squares, 1)) / 2)
    # Rows of zeros let similar numbers of patterns share compiled code.
    signed = np.zeros((len(padded(labels, least=128)), patterns.shape[1]), np.float32)
    np.multiply(patterns, scale[:, None], out=signed[: len(labels)], casting="unsafe")
    return jax.device_put(signed)


class Perceptron(SearchProblem):
    """Storing random labels by reinforced BP, or finding the teacher that gave the labels by AMP."""

    name = "perceptron"
    parameters = {
        "alpha": Parameter(0.6, r"patterns per weight $\alpha$", positive=True),
        "n": Parameter(1001, "weights $N$", low=3),
        "task": Parameter("storage", choices=("storage", "teacher")),
        "attempts": ATTEMPTS,
    }

    def instance(self, key: PRNGKeyArray, cell: Cell) -> Mapping[str, Any]:
        n, alpha = cell["n"], max(cell["alpha"], 1 / cell["n"])
        if cell["task"] == "storage":
            result = learn_patterns(
                *random_patterns(key, n, alpha), seed=key, time_limit=None, attempts=cell["attempts"]
            )
            return {**self.outcome(result), "error": result.errors / round(alpha * n)}
        rng = generator(key)
        F = rng.standard_normal((round(alpha * n), n), np.float32) / np.float32(np.sqrt(n))
        teacher = rng.choice(np.float32([-1, 1]), n)
        student = amp(F, np.where(F @ teacher > 0, 1, -1).astype(F.dtype), priors.Binary(), channels.Sign())
        overlap = np.mean(np.where(np.asarray(student.mean) > 0, 1, -1) * teacher, dtype=float)
        # The error on a new pattern is the angle between student and teacher, over π.
        return {
            **self.outcome(student),
            "success": np.bool_(overlap == 1),
            "error": np.arccos(overlap) / np.pi,
        }

    def memory(self, cell: Cell) -> float:
        return 16 * cell["alpha"] * cell["n"] ** 2

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        if axis != "alpha":
            return {}
        if cell["task"] == "storage":
            return {"capacity": theory.perceptron_capacity()}
        found = theory.thresholds(priors.Binary(), channels.Sign())
        return {r"$\alpha_\mathrm{IT}$": found.information, r"$\alpha_\mathrm{AMP}$": found.algorithmic}


PROBLEM = Perceptron()
