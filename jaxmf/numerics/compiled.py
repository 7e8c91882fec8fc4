"""Let go of compiled code before it ends the process.

JAX keeps the code for every input shape that it has seen. On CPU each piece holds a few hundred of the memory
maps that Linux allows a process, 65,530 by default, and the compilation that finds none left aborts. So once
half of them are taken, JAX's caches are emptied; what is still in use then compiles again.
"""

import itertools
from pathlib import Path

import jax

_LIMIT, _MAPS = Path("/proc/sys/vm/max_map_count"), Path("/proc/self/maps")
# Counting 30,000 maps takes as long as a small compilation.
COMPILATIONS_PER_COUNT = 8


class MapWatcher:
    """A listener for `jax.monitoring` that keeps the process below `limit` memory maps."""

    def __init__(self, limit: int) -> None:
        self._limit, self._ceiling, self._compilations = limit, limit // 2, itertools.count(1)

    def __call__(self, event: str, duration_secs: float, **_: object) -> None:
        compiled = event.endswith("/backend_compile_duration")
        if compiled and next(self._compilations) % COMPILATIONS_PER_COUNT == 0 and maps() > self._ceiling:
            jax.clear_caches()
            # Maps that something else holds must not empty the caches again and again.
            self._ceiling = (maps() + self._limit) // 2


def maps() -> int:
    """How many memory maps this process holds."""
    return _MAPS.read_bytes().count(b"\n")


def watch_maps() -> None:
    """Start watching, on a system that has such a limit."""
    if _LIMIT.exists() and _MAPS.exists():
        jax.monitoring.register_event_duration_secs_listener(MapWatcher(int(_LIMIT.read_text())))
