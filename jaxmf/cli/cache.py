"""The compiled code that the commands keep between runs."""

import contextlib
import os
from pathlib import Path


def cache_folder() -> Path:
    """This user's cache. Where it cannot be made or written, the commands only take longer."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jaxmf")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
