"""The binary perceptron against its load: storing patterns, and learning from a teacher."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmf import channels, priors, theory
from jaxmf.dense.amp import amp
from jaxmf.numerics.keys import generator
from jaxmf.problems.perceptron.ensemble import random_patterns
from jaxmf.problems.perceptron.solver import learn_patterns
from jaxmf.problems.search_sweep import ATTEMPTS, SearchProblem
from jaxmf.sweeps import Cell, Parameter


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
