"""A sweep's folder. Every file in it appears whole or not at all, so a killed sweep resumes.

DIR/chunks/sweep.json     the configuration and the plan; whoever creates `chunks` first owns the folder
DIR/chunks/*.npz          finished chunks
DIR/results.nc            the finished sweep
"""

import hashlib
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxmf.errors import InputError
from jaxmf.files import atomic
from jaxmf.sweeps.config import Config, Plan
from jaxmf.sweeps.results import FORMAT_VERSION, Results

if TYPE_CHECKING:
    import xarray

RESULTS, REFINED, FIGURE = "results.nc", "refined.nc", "phase_diagram.png"
_INDEX = "instance index"


def load(path: str | os.PathLike[str]) -> "xarray.Dataset":
    """Saved results, given their file or their folder."""
    import xarray

    path = Path(path) / RESULTS if Path(path).is_dir() else Path(path)
    try:
        dataset = xarray.load_dataset(path, engine="scipy")
    except (TypeError, ValueError, IndexError):
        raise InputError("not the results of a sweep: this is not a whole NetCDF file", path) from None
    _check_version(dataset.attrs, path)
    return dataset


def save(dataset: "xarray.Dataset", path: Path) -> None:
    """Write a NetCDF file, whole or not at all."""
    # Made in memory: SciPy's writer, failing on a full disk, would fail again when it is collected.
    content = dataset.to_netcdf(engine="scipy")
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def save_results(dataset: "xarray.Dataset", folder: str | os.PathLike[str]) -> None:
    """Keep a finished sweep, unless its folder already holds as much of it."""
    path = Path(folder, RESULTS)
    if not path.exists() or load(path).sizes["trial"] < dataset.sizes["trial"]:
        save(dataset, path)


def _check_version(header: Mapping[str, object], path: Path) -> None:
    if not {"format_version", "config", "plan"} <= header.keys():
        raise InputError("not the results of a sweep: the configuration is missing", path)
    if header["format_version"] != FORMAT_VERSION:
        raise InputError(f"written in format {header['format_version']}; upgrade jaxmf to read it", path)


class Store:
    """The folder of one sweep."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._chunks = self.folder / "chunks"
        self._manifest = self._chunks / "sweep.json"
        self._read: set[str] = set()
        self._finished = load(self.folder) if (self.folder / RESULTS).exists() else None

    def stored_plan(self, config: Config) -> Plan | None:
        """The plan of the sweep already here, if there is one; an error if it is a different sweep."""
        if self._finished is not None:
            self._require_same(config, self._finished.attrs)
            if (trials := self._finished.sizes["trial"]) > config.trials:
                raise InputError(
                    f"holds {trials} trials, more than {config.trials}; use another folder", self.folder
                )
        if self._manifest.exists():
            try:
                header = json.loads(self._manifest.read_text(encoding="utf-8"))
            except ValueError:
                raise InputError("damaged; use another folder", self._manifest) from None
            _check_version(header, self._manifest)
            return self._require_same(config, header)
        return None if self._finished is None else json.loads(self._finished.attrs["plan"])

    def _require_same(self, config: Config, header: Mapping[str, str]) -> Plan:
        if change := _difference(Config.from_json(header["config"]), config):
            raise InputError(f"holds a different sweep ({change}); use another folder", self.folder)
        return json.loads(header["plan"])

    def claim(self, config: Config, plan: Plan) -> None:
        """Make the folder this sweep's, unless another run got there first with a different one."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self._manifest.exists():
            header = {"format_version": FORMAT_VERSION, "config": config.to_json(), "plan": json.dumps(plan)}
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
        if self.stored_plan(config) != plan:
            raise InputError(
                "another run has just begun this sweep on another device; run again", self.folder
            )

    def read_into(self, results: Results) -> None:
        """Enter whatever has been saved since the last call, by this run or any other."""
        if self._finished is not None and RESULTS not in self._read:
            results.add_dataset(self._finished)
            self._read.add(RESULTS)
        for name in sorted(
            {name for name in os.listdir(self._chunks) if name.startswith("chunk-")} - self._read
        ):
            self._read.add(name)
            try:
                with (self._chunks / name).open("rb") as file, np.load(file, allow_pickle=False) as chunk:
                    table = dict(chunk)
            except (ValueError, EOFError, zipfile.BadZipFile):
                continue  # Damaged from outside; its instances are simply run again.
            results.add(table.pop(_INDEX), table)

    def save_chunk(self, index: np.ndarray, outcomes: Mapping[str, np.ndarray]) -> None:
        """Keep a finished chunk."""
        name = f"chunk-{hashlib.blake2b(index.tobytes(), digest_size=10).hexdigest()}.npz"
        with atomic(self._chunks / name) as scratch:
            np.savez(scratch, **{_INDEX: index, **outcomes})  # type: ignore[arg-type]
        self._read.add(name)


def _difference(stored: Config, wanted: Config) -> str | None:
    """The first setting that differs. More trials of the same sweep are no difference."""
    old, new = (
        {"problem": c.problem, "seed": c.seed, "the order of axes": list(c.grid), **c.parameters, **c.grid}
        for c in (stored, wanted)
    )
    for name in old | new:
        if old.get(name) != new.get(name):
            return f"axis {name} differs" if name in stored.grid else f"{name} was {old.get(name)!r}"
    return None
