"""Join the other processes that share a sweep."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxmf.errors import InputError


def join(coordinator: str | None, processes: int, process_id: int) -> None:
    """Connect through `coordinator`, or else through the scheduler that started this process."""
    import jax

    try:
        if coordinator is None:
            jax.distributed.initialize(local_device_ids=own_gpus(os.environ))
        else:
            # JAX would listen on every interface; listen only where the user said.
            options: Any = {"cluster_detection_method": "deactivate", "coordinator_bind_address": coordinator}
            jax.distributed.initialize(coordinator, processes, process_id, **options)
    except (ValueError, RuntimeError) as error:
        cause = "no Slurm or MPI job found; give --coordinator" if coordinator is None else "cannot join"
        raise InputError(f"{cause} ({error})") from None


def own_gpus(env: Mapping[str, str]) -> list[int] | None:
    """This task's share of its host's GPUs. Left to itself, JAX takes one, and the rest may stay idle."""
    visible = env.get("CUDA_VISIBLE_DEVICES")
    gpus = len(list(Path("/dev").glob("nvidia[0-9]*")) if visible is None else re.findall("[^,]+", visible))
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in env:
        task, tasks = int(env["OMPI_COMM_WORLD_LOCAL_RANK"]), int(env["OMPI_COMM_WORLD_LOCAL_SIZE"])
    elif "SLURM_STEP_TASKS_PER_NODE" in env and "SLURM_GPUS_PER_TASK" not in env:
        # "4(x2),3" stands for three hosts, with 4, 4 and 3 tasks.
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", env["SLURM_STEP_TASKS_PER_NODE"])
        by_host = [int(count) for count, hosts in runs for _ in range(int(hosts or 1))]
        task, tasks = int(env["SLURM_LOCALID"]), by_host[int(env.get("SLURM_NODEID", 0))]
    else:
        # The task is alone, or sees only its own.
        task, tasks = 0, 1
    return list(range(task % gpus, gpus, tasks)) if gpus and "JAX_LOCAL_DEVICE_IDS" not in env else None
