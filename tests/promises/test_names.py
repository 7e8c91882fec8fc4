"""A program that follows the released manual keeps working."""

import inspect
import pkgutil
from pathlib import Path

# A line for each name that the released manual or its examples show, followed by its arguments.
RELEASED = [line.split() for line in Path(__file__).with_name("released_names.txt").read_text().splitlines()]


def test_every_released_name_imports_and_keeps_its_arguments():
    assert len(RELEASED) > 150
    for name, *arguments in RELEASED:
        value = pkgutil.resolve_name(name)
        if arguments:
            kept = [argument for argument in inspect.signature(value).parameters if argument in arguments]
            assert kept == arguments, name
