"""The Gaussian draws behind a lazy matrix, made once however many instances use them."""

import functools
import threading
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmf.planted.dice import Dice
from jaxmf.planted.matrices import Ensemble, matrix_key
from jaxmf.planted.span import blank, stacked


class Draws:
    """Blocks of draws, stacked in the levels of a span.

    Args:
        words: The key, or one for each lane.
        ensemble: The law of the matrix.
        dice: How it is revealed.
        block: The rows in a block.
        depth: The number of levels.
        keep: Whether a later instance will ask for the same draws.
    """

    def __init__(
        self, words: np.ndarray, ensemble: Ensemble, dice: Dice, block: int, depth: int, keep: bool
    ) -> None:
        self.lanes, self._stacks, self._keep = words.shape[:-1], bool(dice.tables), keep
        self._draw = functools.partial(_block, words, ensemble._replace(rows=0), block, dice.widths)
        self._blanks = tuple(
            tuple(
                blank((*self.lanes, block << k, width), ensemble.dtype) if dice.tables else None
                for width in dice.widths
            )
            for k in range(depth)
        )
        self._made: dict[int, tuple[Any, ...]] = {}
        self._lock = threading.Lock()

    def at(self, full: int) -> tuple[Any, ...]:
        """The levels of `full` blocks and then the next block, each for every span. Ask in order."""
        with self._lock:
            if full not in self._made:
                levels = self._blanks
                if full and self._stacks:
                    *below, last = self._made[full - 1]
                    levels = stacked(tuple(below), last, full - 1, self._blanks, len(self.lanes))
                if not self._keep:
                    self._made.clear()
                self._made[full] = *levels, self._draw(np.int32(full))
            return self._made[full]


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _block(words: Array, ensemble: Ensemble, block: int, widths: tuple[int, ...], full: Array) -> Any:
    def one(words: Array) -> tuple[Array, ...]:
        keys, rows = (
            jax.random.split(matrix_key(words), len(widths)),
            full * block + jnp.arange(block, dtype=jnp.int32),
        )
        return tuple(ensemble.draw(key, rows, width) for key, width in zip(keys, widths, strict=True))

    return one(words) if words.ndim == 1 else jax.vmap(one)(words)
