"""The check of an answer against the input as the user gave it. It shares no code with the search."""

import numpy as np


def cut_weight(edges: np.ndarray, weights: np.ndarray, spins: np.ndarray) -> float:
    """The total weight of the edges whose ends have different spins."""
    return float(np.sum(weights[spins[edges[:, 0]] != spins[edges[:, 1]]], dtype=np.float64))
