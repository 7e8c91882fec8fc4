"""The applications, a folder each: random instances, special messages and moves, a checker and a sweep."""

import importlib

from jaxmf.sweeps import Problem
from jaxmf.sweeps.parameter import require_known

# The registry: each name's module holds a `PROBLEM`.
SWEEPS = {
    "compressed-sensing": "sensing.compressed",
    "seeded-sensing": "sensing.seeded",
    "glm": "sensing.glm",
    "spin-glass": "spin_glass.sweep",
    "ldpc": "ldpc.sweep",
    "k-sat": "k_sat.sweep",
    "xorsat": "xorsat.sweep",
    "coloring": "coloring.sweep",
    "perceptron": "perceptron.sweep",
    "block-model": "block_model.sweep",
    "low-rank": "low_rank.sweep",
}
NAMES = tuple(SWEEPS)


def find(name: str) -> Problem:
    """The built-in problem of this name."""
    require_known("problem", [name], NAMES)
    return importlib.import_module(f"{__name__}.{SWEEPS[name]}").PROBLEM
