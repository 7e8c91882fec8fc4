"""A digest of what a function computes, so that an edited function never resumes the old one's results."""

import argparse
import dataclasses
import dis
import functools
import hashlib
import types
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jaxmf.numerics.keys import is_key

_MUTATORS = {"append", "extend", "update", "setdefault", "pop"}


def fingerprint(function: Callable[..., Any]) -> str:
    """Covers the code, and the values and user's functions that it names; not the files that it reads."""
    return hashlib.blake2b(repr(_describe(function, set())).encode(), digest_size=6).hexdigest()


def _describe(value: Any, seen: set[int]) -> Any:
    if isinstance(value, bool | int | float | complex | str | bytes | range | PurePath | None):
        return value
    if eqx.is_array(value):
        if is_key(value):
            value = jax.random.key_data(value)
        return value.shape, hashlib.blake2b(np.asarray(value).tobytes()).hexdigest()
    if isinstance(value, tuple | list):
        return [_describe(item, seen) for item in value]
    if isinstance(value, dict):
        return [(str(name), _describe(item, seen)) for name, item in value.items()]
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, _describe(value.co_consts, seen)
    if isinstance(value, functools.partial):
        return _describe((value.func, value.args, value.keywords), seen)
    if isinstance(value, types.MethodType):
        return _describe((value.__func__, value.__self__), seen)
    if isinstance(value, type | types.ModuleType):
        return value.__name__
    if id(value) in seen:
        return None
    seen.add(id(value))
    if callable(value) and hasattr(value, "__wrapped__"):
        return _describe(value.__wrapped__, seen)
    if isinstance(value, types.FunctionType):
        return _describe_function(value, seen)
    if (
        callable(value)
        or dataclasses.is_dataclass(value)
        or isinstance(value, argparse.Namespace | types.SimpleNamespace)
    ):
        fields = {name: item for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_"}
        return type(value).__name__, _describe((fields, vars(type(value)).get("__call__")), seen)
    return type(value).__name__


def _describe_function(function: types.FunctionType, seen: set[int]) -> Any:
    code = function.__code__
    if len(seen) > 1 and (
        "-packages" in code.co_filename or (function.__module__ or "").startswith("jaxmf.")
    ):
        return function.__qualname__
    steps = list(_instructions(code))
    named = {
        step.argval: function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"
    }
    named |= {
        name: cell.cell_contents
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
    }
    # What a function writes to, such as a counter or a log, is no setting of it.
    written = set(_written(steps))
    settings = {name: value for name, value in named.items() if name not in written}
    return _describe((code, function.__defaults__, function.__kwdefaults__, settings), seen)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _written(steps: list[dis.Instruction]) -> Iterator[str]:
    """The names in `name = …`, `name.append(…)`, `name[key] = …` and `name[key] += …`."""
    opnames = [step.opname for step in steps]
    for place, step in enumerate(steps):
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            yield step.argval
        elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            assigned = opnames[place + 2 : place + 4]
            if (
                str(steps[place + 1].argval) in _MUTATORS
                or assigned[:1] == ["STORE_SUBSCR"]
                or assigned == ["COPY", "COPY"]
            ):
                yield step.argval
