"""A problem's parameters, and the errors that name them."""

import difflib
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxmf.errors import InputError

Value = bool | int | float | str

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class SettingError(InputError):
    """A bad setting. `key` lets the reader of a file point to its line."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


def require_known(what: str, keys: Iterable[str], known: Collection[str], setting: str = "") -> None:
    """Refuse a key that is not `known`, and suggest the nearest one. It is the value of `setting`, if any."""
    for key in keys:
        if key not in known:
            near = difflib.get_close_matches(str(key).lower(), known, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"expected one of {', '.join(known)}"
            raise SettingError(setting or key, f"unknown {what} {key!r}; {hint}")


@dataclass(frozen=True)
class Parameter:
    """One setting of a problem. Its type is that of its default.

    Attributes:
        default: The value when none is given.
        label: Its name on a plot's axis; may hold mathtext.
        low: The least value allowed.
        high: The greatest value allowed.
        positive: Whether zero and below are refused.
        choices: The only values allowed, if given.
        static: Whether each value needs its own compilation, as a shape does. By default, all but floats do.
    """

    default: Value
    label: str | None = None
    low: float = -math.inf
    high: float = math.inf
    positive: bool = False
    choices: tuple[Value, ...] = ()
    static: bool | None = None

    @property
    def traced(self) -> bool:
        """Whether cells that differ in this parameter may share a batch."""
        return isinstance(self.default, float) if self.static is None else not self.static

    def check(self, name: str, given: Any) -> Value:
        """`given` in this parameter's type, or a `SettingError`."""
        kind, value = type(self.default), given.item() if isinstance(given, np.generic) else given
        if kind is float and type(value) is int:
            value = float(value)
        if kind is int and type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is not kind:
            raise SettingError(name, f"{name} must be {_KINDS[kind]}, got {value!r}")
        if rule := self._broken_rule(value):
            raise SettingError(name, f"{name} must be {rule}, got {value!r}")
        return value

    def _broken_rule(self, value: Any) -> str | None:
        if self.choices and value not in self.choices:
            return f"one of {', '.join(map(repr, self.choices))}"
        if isinstance(value, str):
            return None
        if not math.isfinite(value):
            return "finite"
        if self.positive and value <= 0:
            return "greater than 0"
        if value < self.low or value > self.high:
            if math.isfinite(self.low) and math.isfinite(self.high):
                return f"between {self.low:.10g} and {self.high:.10g}"
            return f"at least {self.low:.10g}" if value < self.low else f"at most {self.high:.10g}"
        return None
