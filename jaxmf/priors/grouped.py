"""Parameters shared within groups of entries."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, Inexact, Int, PRNGKeyArray

from jaxmf.errors import InputError
from jaxmf.numerics.checks import require
from jaxmf.numerics.constraints import ranks
from jaxmf.numerics.moments import Moments
from jaxmf.priors.base import Prior


class Grouped(Prior):
    """Entry i follows `prior` with the parameters of group `groups[i]`, such as its wavelet level.

    A parameter of `prior` has a first axis over the groups, or else every group starts from its one value.
    """

    is_local: ClassVar[bool] = True

    prior: Prior
    groups: Int[Array, " n"]

    def __init__(self, prior: Prior, groups: ArrayLike) -> None:
        self.groups = jnp.asarray(groups)
        if self.groups.ndim != 1 or not jnp.issubdtype(self.groups.dtype, np.integer):
            raise InputError("groups must be a vector of integers")
        pairs = zip(jax.tree.leaves(prior), jax.tree.leaves(ranks(prior)), strict=True)
        counts = {len(leaf) for leaf, rank in pairs if leaf.ndim > rank}
        if len(counts) > 1:
            raise InputError(f"the parameters disagree on the number of groups: {sorted(counts)}")
        if not counts and isinstance(groups, jax.core.Tracer):
            raise InputError("with traced groups, some parameter must have a value for each group")
        count = counts.pop() if counts else int(np.max(groups)) + 1
        require("groups", groups, lambda groups: (groups >= 0) & (groups < count), f"from 0 to {count - 1}")
        self.prior = jax.tree.map(
            lambda leaf, rank: jnp.broadcast_to(leaf, (count, *leaf.shape[leaf.ndim - rank :])),
            prior,
            ranks(prior),
        )

    @property
    def is_complex(self) -> bool:  # type: ignore[override]
        return self.prior.is_complex

    def entry_groups(self) -> tuple[Array, int]:
        return self.groups, len(jax.tree.leaves(self.prior)[0])

    def by_group(self) -> tuple[Prior, Float[Array, " groups"]]:
        return self.prior, jnp.bincount(self.groups, length=self.entry_groups()[1]) / len(self.groups)

    def per_entry(self) -> Prior:
        """The same prior with a value of each parameter for every entry."""
        return jax.tree.map(lambda leaf: leaf[self.groups], self.prior)

    def tilt(self, a: Float[Array, "*#n"], b: Inexact[Array, "*n"]) -> Moments:
        return self.per_entry().tilt(a, b)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
        return self.per_entry().sample(key, shape, dtype)
