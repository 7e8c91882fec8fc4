"""What the commands keep between runs: compiled code, and the theory lines of figures."""

import contextlib
import dataclasses
import hashlib
import json
import os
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
    """A problem's annotations, with each line of theory computed once: some take half a minute."""
    import numpy as np

    from jaxmf.plot.annotations import Annotations

    notes, folder = Annotations.of(problem), cache_folder()
    # An upgrade or an edit may change the theory.
    version = max(source.stat().st_mtime_ns for source in Path(__file__).parents[1].rglob("*.py"))

    def thresholds(axis: str, cell: Any) -> dict[str, Any]:
        question = json.dumps([version, problem, axis, cell], sort_keys=True, default=lambda x: x.tolist())
        path = folder / f"theory-{hashlib.blake2b(question.encode(), digest_size=16).hexdigest()}.json"
        with contextlib.suppress(OSError, ValueError):
            return json.loads(path.read_bytes())
        lines = {name: np.asarray(line).tolist() for name, line in notes.thresholds(axis, cell).items()}
        with contextlib.suppress(OSError), atomic(path) as scratch:
            scratch.write_text(json.dumps(lines), encoding="utf-8")
        return lines

    return dataclasses.replace(notes, thresholds=thresholds)
