"""A MkDocs hook that lists every public name on the API page, where mkdocstrings then renders it."""

import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any


def public(package: str) -> Iterator[Any]:
    """A package's functions and classes, each followed by the result types that it is the first to return."""
    module, seen = importlib.import_module(package), set()
    values = [getattr(module, name) for name in sorted(module.__all__, key=str.lower)]
    for value in values:
        if not callable(value) or not value.__module__.startswith("jaxmf."):
            continue
        yield value
        result = None if inspect.isclass(value) else inspect.signature(value).return_annotation
        ours = inspect.isclass(result) and result.__module__.startswith("jaxmf.")
        if ours and result not in values and result not in seen:
            seen.add(result)
            yield result


def entries(heading: re.Match[str]) -> str:
    """A package's heading, followed by a directive for each of its functions and classes."""
    lines = [heading[0], inspect.getdoc(importlib.import_module(heading[1])) or ""]
    return "\n\n".join(lines + [f"::: {value.__module__}.{value.__name__}" for value in public(heading[1])])


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Expand the headings of the API page."""
    return (
        re.sub(r"^## `(.+)`$", entries, markdown, flags=re.M) if page.file.src_uri == "api.md" else markdown
    )
