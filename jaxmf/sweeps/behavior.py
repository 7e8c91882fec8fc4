"""Whether a user's code still does what it did when results were stored, judged by the numbers it gives.

The numbers may differ by rounding, all the more on another machine, and by randomness that does not come
from the key. Where they differ, fresh runs are therefore compared with each other too.
"""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxmf.sweeps.batch import Batch
from jaxmf.sweeps.results import Results

# Instances to run again: a few if they give real numbers, more if they give only counts, which often
# coincide, and the most to compare laws.
FEW, MORE, MOST = 8, 64, 256
# After this long, only the instances that stand for a whole branch of the code are still run.
SECONDS = 5.0

Columns = Mapping[str, np.ndarray]


def gaps(old: Any, new: Any, elsewhere: bool) -> np.ndarray:
    """For each row of two columns, their largest difference that is more than rounding. None is all NaN."""
    old, new = (np.full(np.shape(b), np.nan) if a is None else a for a, b in ((old, new), (new, old)))
    if old.shape != new.shape:
        return np.full(len(new), np.inf)
    if new.dtype.kind == "f":
        rtol = 1e-2 if elsewhere else max(100 * float(np.finfo(new.dtype).eps), 1e-12)
        atol = 1e-9 * elsewhere + min(rtol, 1e-4) / 10 * np.abs(new[np.isfinite(new)]).max(initial=0)
    else:
        rtol, atol = 0.1 * elsewhere, 0
    with np.errstate(all="ignore"):
        same = np.isclose(old, new, rtol, atol, equal_nan=True) if rtol else old == new
        gap = np.nan_to_num(np.abs(old.astype(float) - new), nan=np.inf, posinf=np.inf)
    return np.where(same, 0, np.maximum(gap, np.finfo(float).tiny)).reshape(len(new), -1).max(1, initial=0)


@dataclasses.dataclass
class Rerun:
    """A sample of a sweep's stored instances, run again.

    Attributes:
        run: From a chunk to its outcomes.
        chunks: The whole sweep.
        stored: The instances that are already done.
        elsewhere: Whether those came from another device or release.
        on_host: Whether the instances run one by one in Python, where they can read a clock.
    """

    run: Callable[[Batch], Columns]
    chunks: Sequence[Batch]
    stored: Results
    elsewhere: bool
    on_host: bool

    def changed_outcome(self) -> str | None:
        """The name of an outcome that has changed, if one has."""
        if not self.stored.done.any() or not len(suspects := self._suspects()):
            return None
        others = _shuffled(self._singles(np.setdiff1d(self._spaced(MOST), suspects)))
        pieces, rows, first = self._again([*self._singles(suspects), *others], needed=2)
        # Alone, an instance rounds otherwise than in a batch, which shows how much rounding matters to it.
        alone = [next(piece.pieces(1, 0)) for piece in pieces]
        repeats = [self._again(alone, len(alone))[2] for _ in range(np.clip(MORE // len(rows), 1, FEW))]
        gap, spreads = self._gaps(self.stored.rows(rows), first), [self._gaps(first, one) for one in repeats]
        spread = {name: np.array([one.get(name, 0 * rows) for one in spreads]) for name in gap}
        # Beside outcomes that vary and repeat exactly, one that does not repeat is taken for a timing.
        repeating = [name for name in gap if not spread[name].any()]
        telling = any((first[name] != first[name][0]).any() for name in repeating if name in first)
        judged = repeating if self.on_host and telling else gap
        return next((name for name in judged if _beyond(gap[name], spread[name], self.elsewhere)), None)

    def _suspects(self) -> np.ndarray:
        """A few instances that do not come out as they were stored. Compiled chunks run whole."""
        done = self.stored.done
        held = [part for chunk in self.chunks if len(part := chunk.take(done[chunk.index]))]
        real = any(column.dtype.kind == "f" for column in self.stored.rows(held[0].index).values())
        count = max(FEW if real else MORE, min(done.sum() // 4, math.prod(self.stored.config.shape), MOST))
        pieces = self._singles(self._spaced(count)) if self.on_host else held[:: max(1, len(held) // MOST)]
        # The last piece, and the first with each value of the static parameters, run however long it takes.
        firsts = {tuple(part.static.items()): part.take([0]) if self.on_host else part for part in held[::-1]}
        needed = {int(part.index[0]): part for part in [pieces[-1], *firsts.values()]}
        rest = [part for part in pieces if int(part.index[0]) not in needed]
        _, rows, fresh = self._again([*needed.values(), *_shuffled(rest)], len(needed))
        return rows[np.any([0 * rows, *self._gaps(self.stored.rows(rows), fresh).values()], 0)][:FEW]

    def _spaced(self, count: int) -> np.ndarray:
        """Stored instances, spread across the cells first and only then across the trials."""
        pool = np.flatnonzero(self.stored.done)[: max(math.prod(self.stored.config.shape), count)]
        return pool[np.linspace(0, len(pool) - 1, min(count, len(pool))).astype(int)]

    def _singles(self, rows: np.ndarray) -> list[Batch]:
        wanted = np.zeros_like(self.stored.done)
        wanted[rows] = True
        return [part.take([row]) for part in self.chunks for row in np.flatnonzero(wanted[part.index])]

    def _again(self, pieces: list[Batch], needed: int) -> tuple[list[Batch], np.ndarray, Columns]:
        """The pieces that there was time for, their instances, and the outcomes of those."""
        fresh, deadline, ran = Results(self.stored.config), time.monotonic() + SECONDS, 0
        while ran < len(pieces) and (ran < needed or time.monotonic() < deadline):
            fresh.add(pieces[ran].index, self.run(pieces[ran]))
            ran += 1
        return pieces[:ran], np.flatnonzero(fresh.done), fresh.rows(fresh.done)

    def _gaps(self, old: Columns, new: Columns) -> dict[str, np.ndarray]:
        return {name: gaps(old.get(name), new.get(name), self.elsewhere) for name in {**old, **new}}


def _shuffled(pieces: list[Batch]) -> list[Batch]:
    return [pieces[place] for place in np.random.default_rng(0).permutation(len(pieces))]


def _beyond(gap: np.ndarray, spread: np.ndarray, elsewhere: bool) -> bool:
    """Whether stored values lie further from a fresh run than other fresh runs do, by far or too often."""
    # On another device a few instances, such as those at a transition, may end anywhere.
    largest = np.quantile(gap, 0.75 if elsewhere else 1, method="higher")
    further, nearer = (gap > spread[0]).sum(), (gap < spread[0]).sum()
    return largest > 20 * spread.max() or (not elsewhere and further - nearer > 4 * np.sqrt(further + nearer))
