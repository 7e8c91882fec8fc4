"""What the problems with a Gaussian matrix share: how instances get their matrix, and run on it."""

import abc
import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxmf.channels import Channel
from jaxmf.dense.shared_matrix import Instance, simulate_shared
from jaxmf.numerics.keys import key_from
from jaxmf.numerics.machine import device_memory, require_memory
from jaxmf.operators.gaussian import gaussian_rows
from jaxmf.priors import Prior
from jaxmf.sweeps import Batch, Cell, Parameter, Plan, Problem
from jaxmf.sweeps.problem import stack

SENSING_PARAMETERS = {
    "alpha": Parameter(0.5, r"measurement rate $\alpha = M/N$", positive=True, high=1000),
    "n": Parameter(4096, "size $N$", low=1, high=10**9),
    "max_steps": Parameter(300, low=1, high=10**5, static=False),
    "tol": Parameter(1e-5, low=0),
    "dtype": Parameter("float32", choices=("float32", "float64")),
    "adaptive": Parameter(True),
    "independent": Parameter(False),
}

# Cells are grouped in this many bands of α, and a band multiplies by only the rows that it needs.
BANDS = 4
# Below this many matrix entries in all, compiling for several bands costs more than it saves.
BANDS_FROM = 4e9
# Instances that multiply by the matrix at once. The fewest keep the product bound by arithmetic; more are a
# little faster, but idle at the end of a chunk unless each has several instances to get through.
LANES, INSTANCES_PER_LANE = (32, 128), 16
# Vectors of length N + M that an instance holds while it runs.
VECTORS = 12

_draw_matrix = jax.jit(gaussian_rows, static_argnums=(2, 3))


def measurements(alpha: Any, n: int) -> np.ndarray:
    """M = α N, rounded, and at least 1."""
    return np.maximum(np.rint(np.asarray(alpha) * n), 1)


class SensingProblem(Problem, abc.ABC):
    """AMP on a Gaussian matrix. The cells of a trial share one, unless `independent` is set."""

    @abc.abstractmethod
    def model(self, cell: Cell) -> tuple[Prior, Channel]:
        """The prior and the channel of a cell."""

    def difficulty(self, batch: Batch) -> np.ndarray:
        """A guess at which instances take the most steps. They start first, so that no chunk ends on one."""
        return np.zeros(len(batch))

    def instance_of(self, key: PRNGKeyArray, cell: Cell) -> Instance:
        """One cell's instance; `cell["m"]` is its number of measurements."""
        return Instance(key, cell["m"], *self.model(cell), cell["max_steps"], cell["tol"], cell["adaptive"])

    def split(self, batch: Batch, plan: Plan) -> Iterable[Batch]:
        n, itemsize = batch.static["n"], np.dtype(batch.static["dtype"]).itemsize
        rows = _band_rows(batch)
        matrix = 2 * rows.max() * n * itemsize
        require_memory(f"a matrix with n = {n} and alpha = {batch.traced['alpha'].max():g}", matrix)
        if batch.static["independent"]:
            return batch.pieces(max(1, int(2**27 // matrix)), matrix)
        each = VECTORS * (n + rows.max()) * itemsize
        most = int(np.clip(device_memory() / 8 // each, 1, INSTANCES_PER_LANE * LANES[1]))
        bands = (
            trial.take(_band_rows(trial) == cut) for trial in batch.by_trial() for cut in np.unique(rows)
        )
        ordered = (band.take(np.argsort(-self.difficulty(band), kind="stable")) for band in bands)
        return [chunk for band in ordered for chunk in band.pieces(most, matrix + most * each)]

    def run(self, chunk: Batch, plan: Plan) -> Mapping[str, Any]:
        if not chunk.static["independent"]:
            return self._on_one_matrix(key_from(chunk.trial_key_data()), chunk.padded(), len(chunk))
        singles = [chunk.take([row]) for row in range(len(chunk))]
        outcomes = stack(
            [self._on_one_matrix(jax.random.fold_in(one.keys(0), 2**31), one, 1) for one in singles]
        )
        return {name: values[:, 0] for name, values in outcomes.items()}

    def _on_one_matrix(self, key: PRNGKeyArray, chunk: Batch, count: int) -> dict[str, Array]:
        n, dtype = chunk.static["n"], chunk.static["dtype"]
        matrix = _draw_matrix(key, np.arange(_band_rows(chunk).max(), dtype=np.int32), n, dtype)
        traced = {**chunk.traced, "m": measurements(chunk.traced["alpha"], n).astype(np.int32)}
        instances = jax.vmap(lambda key, cell: self.instance_of(key, chunk.static | cell))(
            chunk.keys(), traced
        )
        lanes = int(np.clip(len(chunk) // INSTANCES_PER_LANE // 32 * 32, *LANES))
        return simulate_shared(matrix, instances, np.int32(count), lanes)


def _band_rows(batch: Batch) -> np.ndarray:
    """Each instance's M, rounded up to one of the few row counts that the sweep compiles for."""
    n = batch.static["n"]
    most = measurements(max(batch.config.values("alpha")), n)
    entries = most * n * batch.config.trials * math.prod(batch.config.shape)
    band = np.ceil(most / (BANDS if entries > BANDS_FROM else 1))
    return np.ceil(measurements(batch.traced["alpha"], n) / band) * band
