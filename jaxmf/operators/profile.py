"""The block structure of a seeded matrix, which its operator and its theory share."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.checks import require
from jaxmf.numerics.constraints import NONNEGATIVE, POSITIVE, Parametrized, parameter


class Profile(Parametrized):
    """A matrix in blocks. Its N columns form L equal blocks, and row block q has `rates[q]` · N / L rows.

    The entries of block (q, p) have variance `variances[q, p]` / N.
    """

    rates: Float[Array, " rows"] = parameter(POSITIVE, rank=1)
    variances: Float[Array, "rows blocks"] = parameter(NONNEGATIVE, rank=1)

    def __check_init__(self) -> None:
        if self.rates.ndim != 1 or self.variances.shape[:-1] != self.rates.shape or self.variances.size == 0:
            raise InputError(
                f"variances must have a row for each rate, got shapes {self.variances.shape} and "
                f"{self.rates.shape}"
            )
        for axis, name in enumerate(("column", "row")):
            require(
                "variances",
                self.variances,
                lambda j, axis=axis: j.any(axis, keepdims=True) | (j > 0),  # type: ignore[misc]
                f"positive somewhere in each {name}",
            )

    @classmethod
    def banded(
        cls,
        blocks: int,
        seed: ArrayLike,
        bulk: ArrayLike,
        lower: ArrayLike = 1.0,
        upper: ArrayLike = 0.1,
        width: int = 1,
    ) -> "Profile":
        """The lecture's profile.

        Args:
            blocks: L.
            seed: The rate of the first row block.
            bulk: The rate of the others.
            lower: J₁, the variance on `width` diagonals below the main one, whose variance is 1.
            upper: J₂, the variance on the diagonal above.
            width: W.
        """
        require("blocks", blocks, lambda blocks: blocks >= 1, "at least 1")
        lag = np.arange(blocks)[:, None] - np.arange(blocks)
        variances = (lag == 0) + lower * ((lag > 0) & (lag <= width)) + upper * (lag == -1)
        return cls(as_float(seed * (lag[:, 0] == 0) + bulk * (lag[:, 0] > 0)), as_float(variances))

    @property
    def blocks(self) -> int:
        """L, the number of column blocks."""
        return self.variances.shape[-1]

    @property
    def alpha(self) -> Float[Array, ""]:
        """M / N, counting every row."""
        return jnp.sum(self.rates, -1) / self.blocks

    def at_rate(self, alpha: ArrayLike) -> "Profile":
        """The same blocks with all rates scaled to the total `alpha`."""
        return Profile(self.rates * (alpha / self.alpha), self.variances)

    def row_counts(self, n: int) -> np.ndarray:
        """The rows of each row block for `n` columns. They add up to α n, rounded down.

        All but the last are even, since fast blocks make rows in pairs.
        """
        ends = np.cumsum(np.asarray(self.rates, float)) * n / self.blocks
        slack = 1 + 4 * float(jnp.finfo(self.rates.dtype).eps)
        ends = np.floor(np.minimum(ends * slack, ends + 0.1)).astype(int)
        ends[:-1] -= ends[:-1] % 2
        return np.diff(ends, prepend=0)
