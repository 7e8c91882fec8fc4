"""A user's own function as a problem."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmf.sweeps.batch import Batch
from jaxmf.sweeps.config import Cell, Plan, axis_values
from jaxmf.sweeps.fingerprint import fingerprint
from jaxmf.sweeps.parameter import Parameter, SettingError, Value, require_known
from jaxmf.sweeps.problem import Problem


class FunctionProblem(Problem):
    """`function(key, **parameters)`, which returns a mapping of names to numbers or arrays, or one number.

    It is compiled and batched over its float parameters if JAX can trace it, and else called instance by
    instance. Parameters that are not plain values, such as arrays or priors, are passed through as they are.
    """

    def __init__(
        self, function: Callable[..., Any], grid: Mapping[str, Any], given: Mapping[str, Any]
    ) -> None:
        self._function, self.parameters, self.settings = bind(function, grid, given, keyed=True)
        # The name holds a digest of the code, so that an edited function is a changed configuration.
        self.name = f"{getattr(function, '__name__', type(function).__name__)}@{fingerprint(self._function)}"

    def instance(self, key: PRNGKeyArray, cell: Cell) -> Mapping[str, Any]:
        result = self._function(key, **cell)
        if hasattr(result, "_asdict"):
            return result._asdict()
        return result if isinstance(result, Mapping) else {"value": result}

    def split(self, batch: Batch, plan: Plan) -> Iterable[Batch]:
        if self.traceable:
            try:
                self.memory(batch.cell(0))
            except (TypeError, IndexError, ValueError):
                # JAX's tracing errors are of these kinds; a real error recurs when the function is called.
                self.traceable = self.threads = False
        return super().split(batch, plan)


def bind(
    function: Callable[..., Any], grid: Mapping[str, Any], given: Mapping[str, Any], keyed: bool = False
) -> tuple[Callable[..., Any], dict[str, Parameter], dict[str, Value]]:
    """Check that a user's function takes these settings, and read their types off their values.

    Args:
        function: It takes its parameters by name.
        grid: The unchecked axes that are meant for it.
        given: The fixed values that are meant for it.
        keyed: Whether it takes a key first.

    Returns:
        The function with the values that cannot be stored, such as arrays and priors, bound to it; a
        `Parameter` for each other name; and the rest of `given`.
    """
    _check_signature(function, [*grid, *given], keyed)
    given = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
    settings = {name: value for name, value in given.items() if isinstance(value, Value)}
    objects = {name: value for name, value in given.items() if name not in settings}
    examples = {name: _example(name, axis) for name, axis in grid.items()} | settings
    parameters = {name: Parameter(value) for name, value in examples.items()}
    return functools.partial(function, **objects), parameters, settings


def _example(name: str, axis: Any) -> Value:
    values = [value.item() if isinstance(value, np.generic) else value for value in axis_values(name, axis)]
    if not isinstance(values[0], Value):
        raise SettingError(name, f"axis {name} must hold numbers, text or booleans, got {values[0]!r}")
    return next((value for value in values if isinstance(value, float)), values[0])


def _check_signature(function: Callable[..., Any], names: list[str], keyed: bool) -> None:
    if "trial" in names:
        raise SettingError(
            "trial", "a parameter cannot be named 'trial', which is the results' last dimension"
        )
    signature = inspect.signature(function)
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        require_known("parameter", names, list(signature.parameters)[keyed:])
    try:
        signature.bind(*[None] * keyed, **dict.fromkeys(names))
    except TypeError as error:
        wanted = "a key, then its parameters" if keyed else "its parameters by name"
        raise SettingError("parameters", f"the function must take {wanted}: {error}") from None
