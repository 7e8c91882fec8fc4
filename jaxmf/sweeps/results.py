"""The outcomes of a sweep: of one instance, of a chunk, and as an xarray Dataset."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmf.errors import InputError
from jaxmf.solve import Status
from jaxmf.sweeps.config import Config
from jaxmf.sweeps.netcdf import narrow

if TYPE_CHECKING:
    import xarray

_STATUS_FLAGS = {
    "flag_values": np.array(list(Status), np.int32),
    "flag_meanings": " ".join(status.name.lower() for status in Status),
}


class Table:
    """Named columns that are filled in any order. A row that never gets a column's value holds NaN."""

    def __init__(self, rows: int) -> None:
        self.done = np.zeros(rows, bool)
        self._columns: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def add(self, index: np.ndarray, outcomes: Mapping[str, np.ndarray]) -> None:
        """Enter the rows at `index`. Those past the end, from a sweep with more trials, are passed over."""
        wanted = index < len(self.done)
        for name, values in outcomes.items():
            if name not in self._columns:
                column = np.zeros((len(self.done), *values.shape[1:]), values.dtype)
                self._columns[name] = column, np.zeros_like(self.done)
            column, given = self._columns[name]
            if column.shape[1:] != values.shape[1:]:
                raise InputError(f"{name} changes shape: {column.shape[1:]} and {values.shape[1:]}")
            column = column.astype(_common_type(column, values), copy=False)
            column[index[wanted]], given[index[wanted]] = values[wanted], True
            self._columns[name] = column, given
        self.done[index[wanted]] = True

    def rows(self, index: Any = slice(None)) -> dict[str, np.ndarray]:
        """Each column at `index`."""
        return {
            name: column[index] if given[index].all() else np.where(given[index], column[index].T, np.nan).T
            for name, (column, given) in self._columns.items()
        }


def _common_type(a: np.ndarray, b: np.ndarray) -> Any:
    """NumPy would round a mixture of signed and unsigned 64-bit integers, such as hashes, to floats."""
    common = np.result_type(a, b)
    if {a.dtype.kind, b.dtype.kind} == {"i", "u"} and common.kind == "f" and min(a.min(), b.min()) >= 0:
        return np.uint64
    return common


class Results(Table):
    """A table with a row per instance, in the order of `Batch.index`."""

    def __init__(self, config: Config) -> None:
        super().__init__(config.trials * math.prod(config.shape))
        self.config = config

    def add_dataset(self, dataset: "xarray.Dataset") -> None:
        """Enter every instance in finished results of the same sweep, or in a selection from them."""
        axes, index = ["trial", *self.config.grid], dataset["trial"].values.astype(int)
        for name, axis in self.config.grid.items():
            places = {value: place for place, value in enumerate(axis)}
            if not set(values := dataset[name].values.tolist()) <= places.keys():
                raise InputError(f"axis {name} of the results has values that were not swept")
            index = np.add.outer(index * len(axis), [places[value] for value in values]).ravel()
        measured = {str(name): x.transpose(*axes, ...) for name, x in dataset.items() if "trial" in x.dims}
        self.add(index, {k: x.values.reshape(len(index), *x.shape[len(axes) :]) for k, x in measured.items()})

    def dataset(self) -> "xarray.Dataset":
        """The finished sweep, with the axes and then `trial` as its dimensions."""
        import xarray

        config, table = self.config, self.rows()
        coords = {name: narrow(np.array(axis)) for name, axis in config.grid.items()}
        dataset = xarray.Dataset(coords=coords | {"trial": np.arange(config.trials, dtype=np.int32)})
        for name, column in table.items():
            by_trial = narrow(column).reshape(config.trials, *config.shape, *column.shape[1:])
            extra = [f"{name}_{axis}" for axis in range(column.ndim - 1)]
            dims = [*config.grid, "trial", *(dim + "_" * (dim in table or dim in coords) for dim in extra)]
            flags = _STATUS_FLAGS if name == "status" else {}
            dataset[name] = dims, np.moveaxis(by_trial, 0, len(config.grid)), flags
        return dataset


def flattened(outcome: Any, as_array: Any = np.asarray, prefix: str = "") -> dict[str, Any]:
    """One instance's outcome as arrays by name: nested names are joined by `_`, and None is left out."""
    if hasattr(outcome, "_asdict"):
        outcome = outcome._asdict()
    if not isinstance(outcome, Mapping):
        try:
            return {} if outcome is None else {prefix[:-1] or "value": as_array(outcome)}
        except ValueError:
            raise InputError(f"the parts of {prefix[:-1] or 'a result'} differ in shape; name each") from None
    parts = (flattened(part, as_array, f"{prefix}{name}_") for name, part in outcome.items())
    return {name: values for part in parts for name, values in part.items()}


def stack(outcomes: Sequence[Any]) -> dict[str, np.ndarray]:
    """The outcomes of single instances as those of a chunk."""
    table = Table(len(outcomes))
    for row, outcome in enumerate(outcomes):
        table.add(np.array([row]), {name: values[None] for name, values in flattened(outcome).items()})
    return table.rows()


def columns(outcomes: Mapping[str, Any], count: int | None, config: Config) -> dict[str, np.ndarray]:
    """The first `count` rows of a chunk's outcomes, as real arrays under names that the results can hold."""
    table: dict[str, np.ndarray] = {}
    for name, given in outcomes.items():
        values = np.asarray(given)[:count]
        if name in (*config.grid, "trial") or not str(name).isidentifier():
            raise InputError(f"an outcome needs a plain name that is not an axis's, got {name!r}")
        if values.dtype.kind == "c":
            table |= {f"{name}_real": values.real, f"{name}_imag": values.imag}
        elif values.dtype.kind in "biuf" or values.dtype.name == "bfloat16":
            table[name] = values if values.dtype.kind != "V" else values.astype(np.float32)
        else:
            raise InputError(f"outcome {name} must be numbers of at most 64 bits, got {values.dtype}")
    return table
