"""A sweep's TOML file, and the Python file that it may name."""

import contextlib
import re
import sys
import tomllib
import types
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from jaxmf.errors import InputError
from jaxmf.io.text import read_text
from jaxmf.sweeps.parameter import SettingError, require_known


@contextlib.contextmanager
def settings_from(path: str | PathLike[str]) -> Iterator[dict[str, Any]]:
    """Yield the file's settings. A `SettingError` raised in the block gains the file's name and the line."""
    text = read_text(path)
    try:
        settings = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}", path) from None
    if isinstance(name := settings.get("problem"), str) and names_function(name):
        settings["problem"] = str(Path(path).parent / name)
    try:
        yield settings
    except SettingError as error:
        word = re.compile(rf"^[^#]*(?<![\w-]){re.escape(str(error.key))}(?![\w-])")
        lines = (number for number, line in enumerate(text.split("\n"), 1) if word.search(line))
        raise InputError(str(error), path, next(lines, None)) from None


def names_function(name: str) -> bool:
    """Whether a problem's name has the form `model.py:function`, or means to."""
    return name.lower().endswith(".py") or ".py:" in name.lower()


def read_function(name: str) -> Any:
    """Run the file that `model.py:function` names, as an import would, and return that function."""
    file, _, function = name.rpartition(":")
    if not function.isidentifier():
        raise SettingError("problem", f"name the function too, as in {Path(name).name}:my_model")
    if not (path := Path(file).absolute()).is_file():
        raise SettingError("problem", f"there is no file {file}")
    # As for a script, the modules beside it can be imported.
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    module = sys.modules[f"_jaxmf_{path.stem}"] = types.ModuleType(f"_jaxmf_{path.stem}")
    module.__file__ = str(path)
    # From the source: Python's cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    require_known(
        "function", [function], [name for name in vars(module) if not name.startswith("__")], "problem"
    )
    return getattr(module, function)
