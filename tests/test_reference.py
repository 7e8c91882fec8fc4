"""The API reference says what every public function takes and returns."""

import dataclasses
import inspect
import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"
PACKAGES = re.findall(r"^## `(.+)`$", (DOCS / "api.md").read_text(encoding="utf-8"), re.M)
public = runpy.run_path(str(DOCS / "api_hook.py"))["public"]


def described(value, title):
    """The names that a section of the docstring explains."""
    section = re.search(rf"^{title}:\n((?:(?:    .*)?\n?)*)", inspect.getdoc(value) or "", re.M)
    return set(re.findall(r"^    \**(\w+):", section[1], re.M)) if section else set()


def gaps(value, results):
    if not inspect.getdoc(value):
        yield "a docstring"
    elif not inspect.isclass(value):
        signature = inspect.signature(value)
        yield from (name for name in signature.parameters if name not in described(value, "Args"))
        if signature.return_annotation is not None and not re.search(
            "^(Returns|Yields):", inspect.getdoc(value), re.M
        ):
            yield "Returns"
    elif value in results:
        fields = (
            [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        )
        known = set().union(*(described(base, "Attributes") for base in value.__mro__))
        yield from (
            name for name in getattr(value, "_fields", fields) if name not in known and name[0] != "_"
        )


@pytest.mark.parametrize("package", PACKAGES)
def test_arguments_and_results_are_described(package):
    values = list(public(package))
    results = [inspect.signature(value).return_annotation for value in values if not inspect.isclass(value)]
    missing = {value.__name__: list(gaps(value, results)) for value in values}
    assert values and not {name: names for name, names in missing.items() if names}
