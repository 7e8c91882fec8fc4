"""The compiled code that the commands keep between runs."""

import contextlib
import os
from pathlib import Path

MOST_BYTES = 2**28


def cache_folder() -> Path:
    """This user's cache, cut down to size. Where it cannot be written, the commands only take longer."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jaxmf")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # JAX's own limit would lock the folder, and list it, for every piece of code that it stores.
        files, kept = [(entry.stat(), entry.path) for entry in os.scandir(folder) if entry.is_file()], 0
        for stat, path in sorted(files, key=lambda file: -max(file[0].st_atime, file[0].st_mtime)):
            if (kept := kept + stat.st_size) > MOST_BYTES:
                os.unlink(path)
    return folder
