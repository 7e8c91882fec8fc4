"""The check of an answer against the input as the user gave it. It shares no code with the search."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array


def unsatisfied_clauses(literals: np.ndarray, lengths: np.ndarray, assignment: np.ndarray) -> int:
    """How many clauses hold none of the signed literals in `assignment`, whose entry i is ±(i + 1)."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    satisfied = np.zeros(len(lengths), bool)
    satisfied[owner[assignment[np.abs(literals) - 1] == literals]] = True
    return int((~satisfied).sum())


def unsatisfied_rows(literals: Array, values: Array) -> Array:
    """For each row of a traced M × K array, whether the values 0 or 1 make none of its literals true."""
    return ~(values[jnp.abs(literals) - 1] == (literals > 0)).any(1)
