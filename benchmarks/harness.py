"""What every benchmark shares.

A topic is a module of this package with `speed()`, which yields rows within a few minutes, and optionally
`targets()`, for checks at full scale that take longer.
"""

import dataclasses
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclasses.dataclass(frozen=True)
class Row:
    """One measurement.

    Attributes:
        feature: What was run.
        case: Its input, and the interface if not the compiled Python call.
        seconds: jaxmf's time.
        peer: What it is compared with.
        peer_seconds: The peer's time for the same work.
        result: Anything else that was measured, such as memory or accuracy.
        target: The target in words, if there is one.
        met: Whether this measurement meets it.
    """

    feature: str
    case: str
    seconds: float | None = None
    peer: str = ""
    peer_seconds: float | None = None
    result: str = ""
    target: str = ""
    met: bool | None = None


class Timing(NamedTuple):
    """Seconds of the first call, which compiles, and of the fastest later one; and what was returned."""

    first: float
    best: float
    value: Any


def timed(call: Callable[[], Any], repeats: int = 3) -> Timing:
    """Time a call, waiting for its result. With `repeats=0`, `best` is the first call.

    Quick calls are repeated for half a second, so that one disturbance cannot slow them all.
    """
    import jax

    # OpenBLAS's threads spin for a while after a call, and would take the cores from what is timed next.
    time.sleep(0.25)
    seconds = []
    while len(seconds) <= repeats or (repeats and sum(seconds[1:]) < 0.5):
        begin = time.perf_counter()
        value = jax.block_until_ready(call())
        seconds.append(time.perf_counter() - begin)
    return Timing(seconds[0], min(seconds[1:] or seconds), value)


class Process(NamedTuple):
    """A finished process: wall seconds, peak resident gigabytes, standard output and exit status."""

    seconds: float
    gigabytes: float
    stdout: str
    code: int


# A process inherits the peak memory of the one that starts it, so a small one starts and measures each.
_STARTER = """
import os, sys, time
begin = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ), 0)
print("", time.perf_counter() - begin, usage.ru_maxrss, os.waitstatus_to_exitcode(status), end="")
"""


def python(*args: Any, cache: str | Path | None = None, root: Path = ROOT) -> Process:
    """Run `python ARGS` on a checkout. Compiled code is kept only if a `cache` folder is given."""
    with tempfile.TemporaryDirectory() as scratch:
        env = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join([str(root), *filter(None, [os.environ.get("PYTHONPATH")])]),
            "PYTHONDONTWRITEBYTECODE": "",
        }
        env["JAX_COMPILATION_CACHE_DIR"] = env["XDG_CACHE_HOME"] = str(cache or scratch)
        env["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        command = [sys.executable, "-c", _STARTER, *map(str, args)]
        printed = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    stdout, seconds, peak, code = printed.rsplit(" ", 3)
    return Process(float(seconds), int(peak) * RSS_UNIT / 1e9, stdout, int(code))


def command_row(case: str, *args: Any, codes: tuple[int, ...] = (0,), outputs: Iterable[Path] = ()) -> Row:
    """`jaxmf ARGS` on a small file with an empty cache; then the median of three runs that find it filled.

    The folders in `outputs` are removed before each run, so that none resumes.
    """
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(4):
            for folder in outputs:
                shutil.rmtree(folder, ignore_errors=True)
            run = python("-m", "jaxmf", *args, cache=cache)
            if run.code not in codes:
                raise RuntimeError(f"jaxmf {' '.join(map(str, args))} exited with {run.code}")
            seconds.append(run.seconds)
    later, result = statistics.median(seconds[1:]), f"first run {seconds[0]:.1f} s"
    return Row(f"`jaxmf {args[0]}`", case, later, result=result, target="under 3 s", met=later < 3)


def data() -> Path | None:
    """The folder of public instance files, if JAXMF_DATA names one."""
    folder = os.environ.get("JAXMF_DATA")
    return Path(folder) if folder and Path(folder).is_dir() else None
