"""What the commands keep between runs: compiled code, and the theory lines of figures."""

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxmf.files import atomic

if TYPE_CHECKING:
    from jaxmf.plot.annotations import Annotations


def cache_folder() -> Path:
    """This user's cache. Where it cannot be made or written, the commands only take longer."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jaxmf")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def cached_annotations(problem: str) -> "Annotations":
    """A problem's annotations, each worked out once: they all need JAX, and some lines take half a minute."""
    import numpy as np

    from jaxmf.plot.annotations import Annotations

    def labels() -> dict[str, Any]:
        return {name: value for name, value in vars(Annotations.of(problem)).items() if name != "thresholds"}

    def lines(axis: str, cell: Any) -> dict[str, Any]:
        found = Annotations.of(problem).thresholds(axis, cell)
        return {name: np.asarray(line).tolist() for name, line in found.items()}

    return Annotations(
        **_remembered([problem], labels),
        thresholds=lambda axis, cell: _remembered([problem, axis, cell], lambda: lines(axis, cell)),
    )


def _remembered(question: list[Any], answer: Callable[[], Any]) -> Any:
    text = json.dumps([_version(), question], sort_keys=True, default=lambda array: array.tolist())
    path = cache_folder() / f"theory-{hashlib.blake2b(text.encode(), digest_size=16).hexdigest()}.json"
    with contextlib.suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    found = answer()
    with contextlib.suppress(OSError), atomic(path) as scratch:
        scratch.write_text(json.dumps(found), encoding="utf-8")
    return found


@functools.cache
def _version() -> int:
    """It changes with every upgrade or edit, either of which may change the theory."""
    return max(source.stat().st_mtime_ns for source in Path(__file__).parents[1].rglob("*.py"))
