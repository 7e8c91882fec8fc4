"""Random patterns."""

import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmf.numerics.checks import require
from jaxmf.numerics.constraints import NONNEGATIVE
from jaxmf.numerics.keys import generator
from jaxmf.numerics.machine import require_memory


def random_patterns(key: PRNGKeyArray, n: int, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """round(alpha × n) patterns of n inputs and their labels, all ±1 at random.

    Args:
        key: A JAX key.
        n: The number of inputs.
        alpha: The patterns per input.

    Returns:
        The M × N patterns and the M labels.
    """
    NONNEGATIVE.check("alpha", alpha)
    require("n", n, lambda n: n >= 1, "at least 1")
    require_memory(f"patterns of {n} inputs", 3.0 * alpha * n * n)
    signs = 2 * generator(key).integers(2, size=(round(alpha * n), n + 1), dtype=np.int8) - 1
    return signs[:, 1:], signs[:, 0]
