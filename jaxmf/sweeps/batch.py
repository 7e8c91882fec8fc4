"""The instances of a sweep, each with a key that does not depend on its place in a batch."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmf.numerics.keys import key_from
from jaxmf.sweeps.config import Config
from jaxmf.sweeps.parameter import Parameter, Value


@dataclasses.dataclass(frozen=True)
class Batch:
    """Instances that share their static parameters, and so their compiled code.

    Attributes:
        config: The whole sweep.
        static: The parameters that the instances share.
        traced: The other parameters, with a value per instance.
        index: Each instance's place in the sweep: trial × number of cells + cell.
        trials: Each instance's trial.
        key_data: Each instance's key, as two 32-bit words.
        width: The length to pad to, so that batches share one shape.
        memory: Roughly how many bytes running this batch takes.
    """

    config: Config
    static: dict[str, Any]
    traced: dict[str, np.ndarray]
    index: np.ndarray
    trials: np.ndarray
    key_data: np.ndarray
    width: int = 0
    memory: float = 0

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Any) -> "Batch":
        """The instances at `rows`, an index array, mask or slice."""
        traced = {name: values[rows] for name, values in self.traced.items()}
        return dataclasses.replace(
            self,
            traced=traced,
            index=self.index[rows],
            trials=self.trials[rows],
            key_data=self.key_data[rows],
        )

    def pieces(self, most: int, memory: float) -> Iterator["Batch"]:
        """Nearly equal batches of at most `most` instances, all of one width, each needing `memory`."""
        parts = np.array_split(np.arange(len(self)), -(-len(self) // most))
        return (dataclasses.replace(self.take(rows), width=len(parts[0]), memory=memory) for rows in parts)

    def by_trial(self) -> Iterator["Batch"]:
        """A batch per trial. The instances must be in order of trial, as `batches` gives them."""
        return map(self.take, np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.trials)) + 1))

    def padded(self) -> "Batch":
        """This batch with its last instance repeated up to `width`."""
        return self.take(np.minimum(np.arange(max(self.width, len(self))), len(self) - 1))

    def cell(self, row: int) -> dict[str, Any]:
        """All the parameters of one instance, as Python values."""
        return self.static | {name: values[row].item() for name, values in self.traced.items()}

    def extremes(self) -> set[int]:
        """The rows where some traced parameter is least or greatest."""
        return {0, *(int(end(values)) for values in self.traced.values() for end in (np.argmin, np.argmax))}

    def keys(self, rows: Any = slice(None)) -> PRNGKeyArray:
        """The keys of the instances at `rows`."""
        return key_from(self.key_data[rows])

    def trial_key_data(self) -> np.ndarray:
        """The words of a key for what all the cells of the first instance's trial share."""
        return _with_trial(np.array([_digest(self.config.seed, "trial")]), self.trials[:1])[0]


def batches(config: Config, known: Mapping[str, Parameter]) -> Iterator[Batch]:
    """Every instance of the sweep, in one batch per choice of the static parameters."""
    cells = config.cells()
    digests = np.array([_digest(config.seed, cell) for cell in cells])
    groups: dict[tuple[Value, ...], list[int]] = {}
    for place, cell in enumerate(cells):
        groups.setdefault(tuple(value for name, value in cell.items() if not known[name].traced), []).append(
            place
        )
    for places in groups.values():
        first = config.parameters | cells[places[0]]
        trials, members = np.repeat(np.arange(config.trials), len(places)), np.tile(places, config.trials)
        traced = {
            name: np.tile([cells[place].get(name, value) for place in places], config.trials)
            for name, value in first.items()
            if known[name].traced
        }
        static = {name: value for name, value in first.items() if name not in traced}
        yield Batch(
            config,
            static,
            traced,
            trials * len(cells) + members,
            trials,
            _with_trial(digests[members], trials),
        )


def _digest(seed: int, place: Any) -> np.uint64:
    text = json.dumps([seed, place], sort_keys=True)
    return np.uint64(int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little"))


def _with_trial(digests: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Counter-based generators need keys that differ, not keys that look random, so a sum is enough."""
    words = digests + trials.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return np.stack([words >> np.uint64(32), words], axis=-1).astype(np.uint32)
