"""The outcomes of a sweep as they come in, and as an xarray Dataset."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmf import __version__
from jaxmf.errors import InputError
from jaxmf.sweeps.config import Config, Plan

if TYPE_CHECKING:
    import xarray

FORMAT_VERSION = 1


class Results:
    """A table with a row per instance, in the order of `Batch.index`."""

    def __init__(self, config: Config, plan: Plan) -> None:
        # Loaded here alone, so that a finished table can be saved and drawn by a process without JAX.
        import jax

        from jaxmf.solve import Status

        self.config, self.plan = config, plan
        self._machine = {"jax_version": jax.__version__, "device": jax.local_devices()[0].device_kind}
        self._flags = {
            "flag_values": np.array(list(Status), np.int32),
            "flag_meanings": " ".join(status.name.lower() for status in Status),
        }
        self.done = np.zeros(config.trials * math.prod(config.shape), bool)
        self._columns: dict[str, np.ndarray] = {}

    def add(self, index: np.ndarray, outcomes: Mapping[str, np.ndarray]) -> None:
        """Enter finished instances. Those of trials past this sweep's last are passed over."""
        wanted = index < len(self.done)
        if self._columns and self._columns.keys() != outcomes.keys():
            raise InputError(f"the instances return different names: {[*self._columns]} and {[*outcomes]}")
        for name, values in outcomes.items():
            if name not in self._columns:
                self._columns[name] = np.zeros((len(self.done), *values.shape[1:]), values.dtype)
            column = self._columns[name]
            if column.shape[1:] != values.shape[1:]:
                raise InputError(f"{name} changes shape: {column.shape[1:]} and {values.shape[1:]}")
            self._columns[name] = column = column.astype(np.result_type(column, values), copy=False)
            column[index[wanted]] = values[wanted]
        self.done[index[wanted]] = True

    def add_dataset(self, dataset: "xarray.Dataset") -> None:
        """Enter everything in the finished results of the same sweep."""
        rows = dataset.transpose("trial", *self.config.grid, ...)
        count, rank = rows.sizes["trial"] * math.prod(self.config.shape), 1 + len(self.config.grid)
        columns = {str(name): data.values.reshape(count, *data.shape[rank:]) for name, data in rows.items()}
        self.add(np.arange(count), columns)

    def dataset(self) -> "xarray.Dataset":
        """The finished sweep, with the axes and then `trial` as its dimensions."""
        import xarray

        config, variables = self.config, {}
        for name, column in self._columns.items():
            values = np.moveaxis(
                column.reshape(config.trials, *config.shape, *column.shape[1:]), 0, len(config.grid)
            )
            extra = [f"{name}_{axis}" for axis in range(column.ndim - 1)]
            variables[name] = (
                [*config.grid, "trial", *extra],
                _narrow(values),
                self._flags if name == "status" else {},
            )
        coords = {name: _narrow(np.array(axis)) for name, axis in config.grid.items()}
        attrs = {
            "format_version": FORMAT_VERSION,
            "problem": config.problem,
            "config": config.to_json(),
            "plan": json.dumps(self.plan),
            **self.plan,
            "jaxmf_version": __version__,
            "numpy_version": np.__version__,
            **self._machine,
        }
        return xarray.Dataset(variables, {**coords, "trial": np.arange(config.trials, dtype=np.int32)}, attrs)


def columns(outcomes: Mapping[str, Any], count: int, config: Config) -> dict[str, np.ndarray]:
    """The first `count` rows of a chunk's outcomes, as arrays that NetCDF can hold."""
    table: dict[str, np.ndarray] = {}
    for name, given in outcomes.items():
        values = np.asarray(given)[:count]
        if name in (*config.grid, "trial") or not str(name).isidentifier():
            raise InputError(f"an outcome needs a plain name that is not an axis's, got {name!r}")
        if values.dtype.kind not in "biufc":
            raise InputError(f"outcome {name} must be numbers or booleans, got {values.dtype}")
        table |= (
            {f"{name}_real": values.real, f"{name}_imag": values.imag}
            if values.dtype.kind == "c"
            else {name: values}
        )
    return table


def _narrow(values: np.ndarray) -> np.ndarray:
    """Classic NetCDF has no 64-bit or unsigned integers, and no half floats."""
    if values.dtype.kind in "iu":
        narrow = values.astype(np.int32)
        return narrow if (narrow == values).all() else values.astype(np.float64)
    return values.astype(np.float32) if values.dtype == np.float16 else values
