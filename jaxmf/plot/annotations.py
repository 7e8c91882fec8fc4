"""What a sweep's figure takes from its problem."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxmf.sweeps import Cell

Thresholds = Callable[[str, Cell], Mapping[str, Any]]


def no_thresholds(axis: str, cell: Cell) -> Mapping[str, Any]:
    """The theory of a problem that has none."""
    return {}


@dataclasses.dataclass(frozen=True)
class Annotations:
    """The labels and the theory of a `Problem`. A user's own function has none.

    Attributes:
        views: The variables to draw, with their labels.
        labels: The label of each parameter that has one.
        continuous: The parameters along which a threshold can be drawn as a line.
        regions: As in `Problem`.
        thresholds: As in `Problem`.
    """

    views: Mapping[str, str] = dataclasses.field(default_factory=dict)
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    continuous: Sequence[str] = ()
    regions: Mapping[str, tuple[str | None, str | None]] = dataclasses.field(default_factory=dict)
    thresholds: Thresholds = no_thresholds

    @classmethod
    def of(cls, problem: Any) -> "Annotations":
        """Those of a `Problem`, or of a built-in problem's name. Any other name has none."""
        from jaxmf import problems

        if isinstance(problem, str):
            return cls.of(problems.find(problem)) if problem in problems.NAMES else cls()
        labels = {name: one.label for name, one in problem.parameters.items() if one.label}
        continuous = tuple(name for name, one in problem.parameters.items() if one.traced)
        return cls(problem.views, labels, continuous, problem.regions, problem.thresholds)
