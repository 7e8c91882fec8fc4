"""The check of an answer against the input as the user gave it. It shares no code with the search."""

import numpy as np


def misclassified(patterns: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> int:
    """How many patterns lack label × (weights · pattern) > 0, in float64."""
    return int((~(labels * np.einsum("ij,j->i", patterns, weights, dtype=np.float64) > 0)).sum())
