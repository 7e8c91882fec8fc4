"""What the searches for a checked answer share, as functions and as sweeps."""

from collections.abc import Mapping
from typing import Any

from jaxmf.solve import Solution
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
