"""The check of an answer against the input as the user gave it. It shares no code with the search."""

import numpy as np


def coloring_faults(edges: np.ndarray, coloring: np.ndarray, colors: int) -> int:
    """How many edges join equal colors, plus how many nodes have none of the colors 0 to `colors` − 1."""
    clashes = coloring[edges[:, 0]] == coloring[edges[:, 1]]
    return int(clashes.sum() + ((coloring < 0) | (coloring >= colors)).sum())
