"""A second process that saves and draws a finished sweep.

It loads xarray and Matplotlib while the first loads JAX and computes, which is half of a small sweep's time.
"""

import contextlib
import dataclasses
import multiprocessing
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jaxmf.cli.cache import cached_annotations
from jaxmf.cli.common import spare_the_collector
from jaxmf.errors import InputError

FIGURE = "phase_diagram.png"


@contextlib.contextmanager
def publisher() -> Iterator[Callable[[Any, Path], None]]:
    """Yield a function that writes finished `Results`, and their figure, into a folder."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    theirs.close()

    def publish(results: Any, folder: Path) -> None:
        from jaxmf.plot.annotations import no_thresholds

        notes = cached_annotations(results.config.problem)
        try:
            ours.send((results, folder, dataclasses.replace(notes, thresholds=no_thresholds)))
            # The theory needs JAX, so its lines are computed here as the figure asks for them.
            while isinstance(message := ours.recv(), tuple):
                ours.send(notes.thresholds(*message))
        except (EOFError, ConnectionError):
            raise OSError(f"{folder}: saving was cut short; the same command finishes the sweep") from None
        if message is not None:
            raise message

    try:
        yield publish
    finally:
        process.kill()
        process.join()
        ours.close()


def _serve(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    spare_the_collector()

    import scipy.io  # noqa: F401
    import xarray  # noqa: F401

    from jaxmf.plot.style import save, warm_up
    from jaxmf.plot.sweep import phase_diagram
    from jaxmf.sweeps.store import save_results

    def ask(*question: Any) -> Any:
        pipe.send(question)
        return pipe.recv()

    warm_up()
    # The pipe closes if the first process is killed, and then this one ends too.
    with contextlib.suppress(EOFError, ConnectionError):
        results, folder, notes = pipe.recv()
        try:
            save_results(dataset := results.dataset(), folder)
            save(phase_diagram(dataset, problem=dataclasses.replace(notes, thresholds=ask)), folder / FIGURE)
        except (InputError, OSError) as error:
            pipe.send(error)
        else:
            pipe.send(None)
