"""Run the chunks of a sweep on every local device, saving each as it finishes."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import jax

from jaxmf.numerics.machine import cores, device_memory, on_cpu
from jaxmf.sweeps.batch import Batch, batches
from jaxmf.sweeps.config import Config
from jaxmf.sweeps.problem import Problem
from jaxmf.sweeps.progress import progress_bar
from jaxmf.sweeps.results import Results, columns
from jaxmf.sweeps.store import Store, save_results

if TYPE_CHECKING:
    import xarray

# Past this many, threads that drive small compiled calls mostly wait for Python's interpreter lock.
MOST_THREADS = 16


def run(
    problem: Problem, config: Config, out: str | os.PathLike[str] | None, progress: bool
) -> "xarray.Dataset":
    """Run whatever part of the sweep the folder `out` does not hold yet; save and return all of it."""
    dataset = collect(problem, config, out, progress).dataset()
    if out is not None:
        save_results(dataset, out)
    return dataset


def collect(problem: Problem, config: Config, out: str | os.PathLike[str] | None, progress: bool) -> Results:
    """The outcome of every instance, from the chunks in the folder `out` or else by running them."""
    store = None if out is None else Store(out)
    plan = (store and store.stored_plan(config)) or problem.plan(config)
    x64 = jax.config.jax_enable_x64

    def precision(batch: Batch) -> Any:
        return jax.enable_x64(batch.static["dtype"] == "float64" if "dtype" in batch.static else x64)

    chunks: list[Batch] = []
    for batch in batches(config, problem.parameters):
        with precision(batch):
            chunks += problem.split(batch, plan)

    results, lock = Results(config, plan), threading.Lock()
    if store:
        store.claim(config, plan)
        store.read_into(results)
    shared = store is not None and jax.process_count() > 1

    def work(chunk: Batch) -> None:
        with lock:
            if store and shared:
                store.read_into(results)
            chunk = chunk.take(~results.done[chunk.index])
        if len(chunk):
            with precision(chunk):
                outcomes = columns(problem.run(chunk, plan), len(chunk), config)
            with lock:
                results.add(chunk.index, outcomes)
            if store:
                store.save_chunk(chunk.index, outcomes)
        report(int(results.done.sum()))

    with progress_bar(config.problem, int(results.done.sum()), len(results.done), progress) as report:
        _on_all_devices(work, _own_share_first(chunks) if shared else chunks, problem.threads)
    return results


def _own_share_first(chunks: list[Batch]) -> list[Batch]:
    """Each host runs its own share, then what the others have not saved, from the end that they reach last.

    So hosts never wait for each other, and the sweep finishes even if one of them dies.
    """
    hosts, host = jax.process_count(), jax.process_index()
    others = [chunk for shift in range(1, hosts) for chunk in chunks[(host + shift) % hosts :: hosts][::-1]]
    return chunks[host::hosts] + others


def _on_all_devices(work: Callable[[Batch], None], chunks: list[Batch], threads: bool) -> None:
    """A queue, not lockstep: chunks that stop early take unequal times."""
    devices = jax.local_devices() if threads else jax.local_devices()[:1]
    if threads and on_cpu():
        # XLA runs a matrix–vector product on one core, so the cores are filled with whole chunks.
        fit = device_memory() / 2 // max(1, *(chunk.memory for chunk in chunks))
        devices *= max(1, int(min(min(cores(), MOST_THREADS) // len(devices), fit)))
    queue = deque(chunks)

    def serve(device: Any) -> None:
        with jax.default_device(device):
            while True:
                try:
                    chunk = queue.popleft()
                except IndexError:
                    return
                try:
                    work(chunk)
                except BaseException:
                    queue.clear()
                    raise

    with ThreadPoolExecutor(len(devices)) as pool:
        helpers = [pool.submit(serve, device) for device in devices[1:]]
        serve(devices[0])
        for helper in helpers:
            helper.result()
