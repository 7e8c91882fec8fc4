"""The check of an answer against the input as the user gave it. It shares no code with the search."""

import numpy as np


def unsatisfied_clauses(literals: np.ndarray, lengths: np.ndarray, assignment: np.ndarray) -> int:
    """How many clauses hold none of the signed literals in `assignment`, whose entry i is ±(i + 1)."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    satisfied = np.zeros(len(lengths), bool)
    satisfied[owner[assignment[np.abs(literals) - 1] == literals]] = True
    return int((~satisfied).sum())
