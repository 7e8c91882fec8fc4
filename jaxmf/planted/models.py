"""Planted models: how an instance is made from a hidden signal, and who is asked to find it."""

from collections.abc import Callable
from typing import Any, TypeAlias

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxmf.channels import Channel
from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float, inner
from jaxmf.numerics.constraints import POSITIVE
from jaxmf.operators import Operator
from jaxmf.priors import Prior
from jaxmf.solve import Iteration

Solver: TypeAlias = str | Callable[[Operator, Array], Iteration[Any]]


class GLM(eqx.Module):
    """y ~ channel(F x), with N entries x ~ prior and a random matrix F whose entries have variance 1/N.

    Attributes:
        prior: The distribution of each entry of x. With a complex one, F is complex too.
        channel: The distribution of each measurement given its entry of F x.
        student: The prior and the channel that the solver is given, if not the true ones.
        learn: Whether the solver learns their parameters by EM.
        solver: `"amp"`, `"vamp"`, or a function of `(F, y)` that returns a `jaxmf.solve.Iteration` and uses
            only `F.shape`, `F.mv` and `F.rmv`. Its estimate is its state, or else the state's `mean`.
        spectrum: None for a Gaussian matrix. A function from quantiles in (0, 1) to singular values gives a
            matrix with Haar singular vectors; `jnp.ones_like` gives orthogonal rows, or columns.
        adaptive: Whether `"amp"` and `"vamp"` raise their damping when the estimate oscillates.
    """

    prior: Prior
    channel: Channel
    student: tuple[Prior, Channel] | None = None
    learn: bool = eqx.field(static=True, default=False)
    solver: Solver = eqx.field(static=True, default="amp")
    spectrum: Callable[[Array], Array] | None = eqx.field(static=True, default=None)
    adaptive: bool = eqx.field(static=True, default=True)

    def __check_init__(self) -> None:
        for what, pair in (("GLM", (self.prior, self.channel)), ("student", self.believed)):
            kinds = zip(pair, (Prior, Channel), strict=False) if isinstance(pair, tuple | list) else ()
            if [isinstance(*kind) for kind in kinds] != [True, True] or len(pair) != 2:
                raise InputError(f"{what} must be a prior and then a channel, got {pair!r:.80}")
        if not callable(self.solver) and self.solver not in ("amp", "vamp"):
            raise InputError(f"solver must be 'amp', 'vamp' or a function of (F, y), got {self.solver!r}")
        if callable(self.solver) and (self.learn or self.student is not None):
            raise InputError("student and learn serve 'amp' and 'vamp'; give your own solver its model")
        if self.prior.row_shape != self.believed[0].row_shape:
            raise InputError("the student's prior must be a Vector of the same size, if the true one is")
        if self.prior.row_shape and (self.learn or self.solver == "vamp"):
            raise InputError(
                "a model with a Vector prior is solved by 'amp' or your own solver, without learn"
            )
        if self.spectrum is not None and not callable(self.spectrum):
            raise InputError("spectrum must be a function from quantiles in (0, 1) to singular values")

    @property
    def believed(self) -> tuple[Prior, Channel]:
        """The prior and the channel that the solver starts from."""
        return (self.prior, self.channel) if self.student is None else self.student

    @property
    def is_isotropic(self) -> bool:
        """Whether rotating the measurements changes neither their law nor the solver's estimate."""
        white = not self.prior.row_shape and all(
            channel.white_noise() is not None for channel in (self.channel, self.believed[1])
        )
        # AMP's EM weighs each measurement by its own size.
        return white and (self.solver == "vamp" or (self.solver == "amp" and not self.learn))

    def singular_values(self, m: ArrayLike, n: int, dtype: Any) -> Float[Array, " n"]:
        """The min(m, n) singular values of a matrix of m rows, then zeros. Their squares sum to m."""
        rank, place = jnp.minimum(m, n), jnp.arange(n, dtype=dtype)
        quantiles = ((jnp.minimum(place, rank - 1) + 0.5) / rank).astype(dtype)
        if self.spectrum is None:
            values = _marchenko_pastur(quantiles, (rank / jnp.maximum(m, n)).astype(dtype))
        else:
            values = self.spectrum(quantiles)
        values = jnp.where(place < rank, values, 0).astype(dtype)
        return jnp.abs(values) * jnp.sqrt(m / inner(values, values)).astype(dtype)


def _marchenko_pastur(quantiles: Array, ratio: Array) -> Array:
    """Singular values of a large Gaussian matrix: s² = 1 + c − 2 √c cos θ, with density sin² θ / s² in θ."""
    edges = jnp.linspace(0, jnp.pi, 1025, dtype=quantiles.dtype)

    def square(theta: Array) -> Array:
        return (1 - jnp.sqrt(ratio)) ** 2 + 4 * jnp.sqrt(ratio) * jnp.sin(theta / 2) ** 2

    middles = (edges[1:] + edges[:-1]) / 2
    mass = jnp.cumulative_sum(jnp.sin(middles) ** 2 / square(middles), include_initial=True)
    return jnp.sqrt(square(jnp.interp(quantiles, mass / mass[-1], edges)))


class Spiked(eqx.Module):
    """Y = u uᵀ / √N + symmetric Gaussian noise, or Y = u vᵀ / √N + noise, with α N columns.

    Attributes:
        prior: The distribution of each entry of u.
        var: The variance of the noise in an entry.
        column_prior: The distribution of each entry of v; without it, Y is symmetric.
    """

    prior: Prior
    var: Float[Array, ""] = eqx.field(converter=as_float)
    column_prior: Prior | None = None

    def __check_init__(self) -> None:
        POSITIVE.check("var", self.var)
        for prior in self.priors:
            if not isinstance(prior, Prior) or prior.is_complex or prior.row_shape:
                raise InputError(f"a spike takes a real prior of one number, got {type(prior).__name__}")

    @property
    def priors(self) -> tuple[Prior, ...]:
        """The prior of each factor."""
        return (self.prior,) if self.column_prior is None else (self.prior, self.column_prior)


Model: TypeAlias = GLM | Spiked
