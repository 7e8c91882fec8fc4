"""The check of an answer against the input as the user gave it. It shares no code with the search."""

from typing import Any


def coloring_faults(edges: Any, coloring: Any, colors: int, real: Any = True) -> Any:
    """How many `real` edges join equal colors, plus how many nodes have no color from 0 to `colors` − 1."""
    clashes = (coloring[edges[:, 0]] == coloring[edges[:, 1]]) & real
    return clashes.sum() + ((coloring < 0) | (coloring >= colors)).sum()
