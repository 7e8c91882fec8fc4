"""What the searches for a checked answer share, as functions and as sweeps."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmf.errors import InputError
from jaxmf.solve import Solution, Status
from jaxmf.sweeps import Parameter, Problem

# A sweep limits attempts rather than time, so that its results do not depend on the machine.
ATTEMPTS = Parameter(1, low=1, high=20)


class SearchProblem(Problem):
    """Random instances of a search, which runs on the host. Success means that the checker accepted."""

    traceable = False
    views = {"success": "fraction solved", "steps": "message updates"}

    @staticmethod
    def outcome(result: Solution) -> Mapping[str, Any]:
        """The variables that every sweep stores."""
        return {"success": result.converged, "steps": result.steps, "status": result.status}


def generator(seed: int | PRNGKeyArray) -> np.random.Generator:
    """The source of a search's random choices, from a seed or a JAX key."""
    if isinstance(seed, jax.Array) and jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
        return np.random.default_rng(np.asarray(jax.random.key_data(seed)))
    if np.asarray(seed).dtype.kind not in "iu" or np.min(seed) < 0:
        raise InputError(f"seed must be a whole number from 0, or a JAX key; got {seed!r}")
    return np.random.default_rng(np.ravel(seed))


def ending(status: Status, steps: int, faults: float = 0) -> dict[str, Any]:
    """The fields of a `Solution`. An answer in which the checker found `faults` is `UNVERIFIED`."""
    status = Status.UNVERIFIED if status == Status.CONVERGED and faults else status
    return {"status": np.int32(status), "steps": np.int32(steps), "residual": np.float32(faults)}
