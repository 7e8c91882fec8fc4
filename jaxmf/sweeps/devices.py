"""Share the chunks of a sweep among hosts, devices and cores."""

import signal
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

from jaxmf.numerics.machine import cores, device_memory
from jaxmf.sweeps.batch import Batch

# Past this many, threads that drive small compiled calls mostly wait for Python's interpreter lock.
MOST_THREADS = 16


def own_share_first(chunks: list[Batch]) -> list[Batch]:
    """Each host runs its own share, then what the others have not saved, from the end that they reach last.

    So hosts never wait for each other, and the sweep finishes even if one of them dies.
    """
    # Once distributed, JAX catches SIGTERM and carries on; but a sweep can stop at any moment.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
    hosts, host = jax.process_count(), jax.process_index()
    others = [chunk for shift in range(1, hosts) for chunk in chunks[(host + shift) % hosts :: hosts][::-1]]
    return chunks[host::hosts] + others


def on_all_devices(work: Callable[[Batch], None], chunks: list[Batch], threads: bool) -> None:
    """A queue, not lockstep: chunks that stop early take unequal times."""
    devices = jax.local_devices() if threads else jax.local_devices()[:1]
    if threads and jax.default_backend() == "cpu":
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
