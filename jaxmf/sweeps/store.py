"""A sweep's folder. Every file in it appears whole or not at all, so a killed sweep resumes.

DIR/chunks/sweep.json     the header; whoever creates `chunks` first owns the folder
DIR/chunks/*.npz          finished chunks
DIR/results.nc            the finished sweep, with the header as its attributes
"""

import hashlib
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmf.errors import InputError
from jaxmf.files import atomic
from jaxmf.sweeps import netcdf

if TYPE_CHECKING:
    import xarray

    from jaxmf.sweeps.results import Results

FORMAT_VERSION = 1
RESULTS, REFINED, FIGURE = "results.nc", "refined.nc", "phase_diagram.png"
_INDEX = "instance index"

Header = Mapping[str, Any]


class _UnreadableError(InputError):
    """Not a whole NetCDF file."""


def load(path: str | os.PathLike[str]) -> "xarray.Dataset":
    """Open saved results.

    Args:
        path: A sweep's folder, or a `results.nc` or `refined.nc`.

    Returns:
        What `sweep` or `refine` returned.
    """
    path = Path(path) / RESULTS if Path(path).is_dir() else Path(path)
    try:
        dataset = netcdf.read(path)
    except (TypeError, ValueError, LookupError, OverflowError, MemoryError):
        raise _UnreadableError("not the results of a sweep: this is not a whole NetCDF file", path) from None
    _check_version(dataset.attrs, path)
    return dataset


def _check_version(header: Header, path: Path) -> None:
    if not {"format_version", "config", "plan"} <= header.keys():
        raise InputError("not the results of a sweep: the configuration is missing", path)
    if header["format_version"] != FORMAT_VERSION:
        raise InputError(f"written in format {header['format_version']}; upgrade jaxmf to read it", path)


class Store:
    """The folder of one sweep.

    Attributes:
        finished: The results that it held when it was opened, if any.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._chunks = self.folder / "chunks"
        self._manifest = self._chunks / "sweep.json"
        self._read: set[str] = set()
        self.finished = self._load()

    def _load(self) -> "xarray.Dataset | None":
        try:
            return load(self.folder / RESULTS) if (self.folder / RESULTS).exists() else None
        except _UnreadableError:
            # Cut short from outside, as by a failed copy. Without chunks, it may be someone's own file.
            if self._manifest.exists():
                return None
            raise

    def headers(self) -> list[Header]:
        """What the folder says of its sweep: in the results, if it is finished, and beside the chunks."""
        found: list[Header] = [] if self.finished is None else [self.finished.attrs]
        if self._manifest.exists():
            try:
                found.append(dict(json.loads(self._manifest.read_text(encoding="utf-8"))))
            except (ValueError, TypeError):
                raise InputError("damaged; use another folder", self._manifest) from None
            _check_version(found[-1], self._manifest)
        return found

    def claim(self, header: Header) -> None:
        """Make the folder this sweep's, unless another run got there first."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self._manifest.exists():
            draft = self.folder / f".{uuid.uuid4().hex}"
            try:
                draft.mkdir()
                with atomic(draft / self._manifest.name) as scratch:
                    scratch.write_text(json.dumps(header), encoding="utf-8")
                # Renaming onto a folder that has files fails, so of two runs exactly one succeeds.
                draft.rename(self._chunks)
            except OSError:
                shutil.rmtree(draft, ignore_errors=True)
                if not self._manifest.exists():
                    raise

    def read_into(self, results: "Results") -> None:
        """Enter whatever has been saved since the last call, by this run or any other."""
        if self.finished is not None and RESULTS not in self._read:
            results.add_dataset(self.finished)
            self._read.add(RESULTS)
        for name in sorted({path.name for path in self._chunks.glob("chunk-*")} - self._read):
            self._read.add(name)
            try:
                with (self._chunks / name).open("rb") as file, np.load(file, allow_pickle=False) as chunk:
                    table = {name.strip(): values for name, values in chunk.items()}
            except (ValueError, EOFError, zipfile.BadZipFile):
                continue  # Damaged from outside; its instances are simply run again.
            results.add(table.pop(_INDEX), table)

    def save_chunk(self, index: np.ndarray, outcomes: Mapping[str, np.ndarray]) -> None:
        """Keep a finished chunk."""
        name = f"chunk-{hashlib.blake2b(index.tobytes(), digest_size=10).hexdigest()}.npz"
        # The space keeps an outcome such as `file` apart from the arguments of `savez`.
        arrays: Any = {f" {name}": values for name, values in {_INDEX: index, **outcomes}.items()}
        with atomic(self._chunks / name) as scratch:
            np.savez(scratch, **arrays)
        self._read.add(name)

    def save(self, dataset: "xarray.Dataset") -> None:
        """Keep a finished sweep, unless the folder already holds as much of it."""
        if (stored := self._load()) is None or stored.sizes["trial"] < dataset.sizes["trial"]:
            netcdf.write(dataset, self.folder / RESULTS)
