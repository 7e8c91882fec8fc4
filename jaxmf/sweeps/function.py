"""A user's own function as a problem."""

import contextlib
import functools
import inspect
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmf.sweeps.batch import Batch
from jaxmf.sweeps.config import Cell, Plan, axis_values
from jaxmf.sweeps.parameter import Parameter, SettingError, Value, require_known
from jaxmf.sweeps.problem import Problem, survives_tracing
from jaxmf.sweeps.programs import same_program

# A function is traced again at least once, and up to this often while that takes no longer than this.
TRACES, TRACE_SECONDS = 32, 0.012


class FunctionProblem(Problem):
    """`function(key, **parameters)`, which returns a mapping of names to numbers or arrays, or one number.

    It is compiled and batched over its float parameters where that changes nothing, and else called instance
    by instance. Parameters that are not plain values, such as arrays or priors, are passed as they are.
    """

    checked_by_rerun = True

    def __init__(
        self, function: Callable[..., Any], grid: Mapping[str, Any], given: Mapping[str, Any]
    ) -> None:
        self._function, self.parameters, self.settings = bind(function, grid, given, keyed=True)
        self.name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)

    def instance(self, key: PRNGKeyArray, cell: Cell) -> Mapping[str, Any]:
        if self.traceable:
            return self._function(key, **cell)
        # NumPy's and Python's global generators, which networkx uses too, follow the instance's key.
        words = np.asarray(jax.random.key_data(key))
        np.random.seed(words)
        random.seed(words.tobytes())
        return self._function(key, **cell)

    def split(self, batch: Batch, plan: Plan) -> Iterable[Batch]:
        if self.traceable and not self._traces(batch):
            self.traceable = self.threads = False
        return super().split(batch, plan)

    def run(self, chunk: Batch, plan: Plan) -> Mapping[str, Any]:
        with contextlib.nullcontext() if self.traceable else _generators_kept():
            return super().run(chunk, plan)

    def _traces(self, batch: Batch) -> bool:
        """Whether compiled code would give what calls to the function give."""
        for values in (np.unique(values) for values in batch.traced.values()):
            if not (survives_tracing(values) and _stay_apart(values)):
                return False
        with _generators_kept() as untouched:
            try:
                begin, first = time.monotonic(), self._trace(batch.cell(0))
                # A trace freezes whatever the function draws outside JAX, so that it differs from the next.
                for _ in range(TRACES):
                    if not (untouched() and same_program(first, self._trace(batch.cell(0)))):
                        return False
                    if time.monotonic() - begin > TRACE_SECONDS:
                        break
            except Exception:
                # A real error recurs when the function is called.
                return False
        return True


def _stay_apart(values: np.ndarray) -> bool:
    """Whether rounding moves each of some rising values by under a hundredth of the way to the next."""
    moved = np.abs(values.astype(jax.dtypes.canonicalize_dtype(float)) - values)
    return bool((np.maximum(moved[1:], moved[:-1]) < np.diff(values) / 100).all())


@contextlib.contextmanager
def _generators_kept() -> Iterator[Callable[[], bool]]:
    """Put the global generators back afterward. Yields a test that nothing has drawn from them."""
    numpy, python = np.random.get_state(), random.getstate()
    try:
        yield lambda: random.getstate() == python and all(map(np.array_equal, np.random.get_state(), numpy))
    finally:
        np.random.set_state(numpy)
        random.setstate(python)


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
