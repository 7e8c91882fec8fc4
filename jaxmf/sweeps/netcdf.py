"""Any Dataset of numbers in classic NetCDF, which is the format that SciPy alone can write.

The format lacks 64-bit integers, empty arrays and variables of 2 GiB, and SciPy writes names in Latin-1.
Such variables are stored as their bytes, and such names in UTF-8; two attributes say how to undo it.
"""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmf.files import atomic

if TYPE_CHECKING:
    import xarray

MOST_BYTES = 2**30
_RESERVED = "byte char short ushort int uint int64 uint64 float real double bool string".split()  # noqa: SIM905


def narrow(values: np.ndarray) -> np.ndarray:
    """The same numbers in a type that the format has, if there is one."""
    if values.dtype.kind in "iu":
        for dtype, bound in ((np.int32, 2**31 - 1), (np.float64, 2**53)):
            if -bound <= int(values.min(initial=0)) and int(values.max(initial=0)) <= bound:
                return values.astype(dtype)
    return values.astype(np.float32) if values.dtype == np.float16 else values


def write(dataset: "xarray.Dataset", path: Path) -> None:
    """Write a file, whole or not at all."""
    packed = {}
    for name, data in dict(dataset.variables).items():
        if not 0 < data.nbytes <= MOST_BYTES or (data.dtype.kind in "iu" and data.dtype.itemsize == 8):
            raw, starts = data.values.ravel().view(np.int8), range(0, data.nbytes, MOST_BYTES)
            parts = {f"{name} part {k}": raw[start : start + MOST_BYTES] for k, start in enumerate(starts)}
            packed[name] = [data.dims, data.shape, data.dtype.str, list(parts), name in dataset.coords]
            dataset = dataset.drop_vars([name]).assign(
                {part: (f"{part} byte", parts[part]) for part in parts}
            )
    names = {name: _legal(str(name)) for name in [*dataset.variables, *dataset.dims]}
    names = {name: legal for name, legal in names.items() if legal != name}
    notes = {key: json.dumps(table) for key, table in (("packed", packed), ("renamed", names)) if table}
    # Made in memory: SciPy's writer, failing on a full disk, would fail again when it is collected.
    content = dataset.rename(names).assign_attrs(notes).to_netcdf(engine="scipy")
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def read(path: Path) -> "xarray.Dataset":
    """The inverse of `write`."""
    import xarray

    with path.open("rb") as file:
        dataset = xarray.load_dataset(file, engine="scipy")
    packed, names = (json.loads(dataset.attrs.pop(key, "{}")) for key in ("packed", "renamed"))
    dataset = dataset.rename({legal: name for name, legal in names.items()})
    for name, (dims, shape, dtype, parts, is_coordinate) in packed.items():
        raw: Any = np.concatenate([np.zeros(0, np.int8), *(dataset[part].values for part in parts)])
        dataset = dataset.drop_vars(parts).assign({name: (dims, raw.view(dtype).reshape(shape))})
        dataset = dataset.set_coords([name] * is_coordinate)
    return dataset


def _legal(name: str) -> str:
    name = re.sub(r"[^\w .@+-]|^\W| $", "_", name) + "_" * (name in _RESERVED)
    return name if max(name) <= "\xff" else name.encode().decode("latin1")
