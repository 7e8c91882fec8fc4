"""Random k-SAT."""

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmf.graphs import random_factors
from jaxmf.numerics.constraints import NONNEGATIVE
from jaxmf.numerics.keys import generator
from jaxmf.numerics.machine import require_memory
from jaxmf.sparse.formula import Formula


def random_formula(key: PRNGKeyArray, n: int, alpha: float, k: int = 3) -> Formula:
    """round(alpha × n) independent clauses, each on k distinct variables with random signs.

    Args:
        key: A JAX key.
        n: The number of variables.
        alpha: The clauses per variable.
        k: The length of each clause.

    Returns:
        The formula.
    """
    NONNEGATIVE.check("alpha", alpha)
    m = round(alpha * n)
    require_memory(f"a formula of {m} clauses", 30.0 * m * k)
    wiring_key, sign_key = jax.random.split(key)
    # Drawing a power of two of clauses lets all densities share a few compilations.
    variables = np.asarray(random_factors(wiring_key, n, 1 << m.bit_length(), k))[:m] + 1
    return Formula.of(variables * (2 * generator(sign_key).integers(2, size=(m, k), dtype=np.int8) - 1), n)
