"""What the solvers of y = channel(F x) share: their checks, their start and their result."""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Inexact

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float, cast
from jaxmf.numerics.checks import require
from jaxmf.operators import as_operator
from jaxmf.operators.dense import from_host
from jaxmf.solve import Solution, Status

# Rounding errors in F x act as noise of about this many ulps; a variance below it would read them as signal.
NOISE_ULPS = 4

Result = TypeVar("Result", bound=Solution)


class Estimate(Solution):
    """The posterior mean and variance of each entry, with the model that gave them.

    Attributes:
        prior: The prior, with what EM learned; None for `l1`.
        channel: The channel, likewise.
        g: The score of each measurement; for Gaussian noise, the residual divided by the noise variance.
        history: What `record` kept of each step.
    """

    mean: Inexact[Array, " n"]
    var: Float[Array, " n"]
    prior: Any
    channel: Any
    g: Any = None
    history: Any = None


def rounding(like: Array) -> Any:
    """The variance of the rounding error in F x, as a share of its square."""
    return (NOISE_ULPS * np.finfo(like.dtype).eps) ** 2


def require_shapes(shape: tuple[int, ...], y: Any) -> None:
    """Raise `InputError` unless y is a vector, or a matrix of columns, that fits a matrix of this shape."""
    if y.ndim not in (1, 2) or len(y) != shape[0] or y.size == 0:
        raise InputError(
            f"y has shape {y.shape}, but F has {shape[0]} rows: expected ({shape[0]},) or columns"
        )


def run_solver(solver: Callable[..., Result], F: Any, y: Any, *model: Any, **options: Any) -> Result:
    """`solver(operator, column, *model, **options)`, compiled, on each column of y."""
    F, y = from_host(F), as_float(y)
    result = _on_columns(solver, F, y, model, options)
    # Input that is not finite always ends a run at once, so a good run need not pay for the search.
    if (
        not isinstance(result.status, jax.core.Tracer)
        and (np.asarray(result.status) == Status.DIVERGED).any()
    ):
        require("y", y, np.isfinite, "finite")
        for leaf in jax.tree.leaves(eqx.filter(F, eqx.is_inexact_array)):
            require("F", leaf, np.isfinite, "finite")
    return result


@eqx.filter_jit
def _on_columns(solver: Callable[..., Any], F: Any, y: Array, model: Any, options: dict[str, Any]) -> Any:
    operator = as_operator(F)
    require_shapes(operator.shape, y)
    operator = cast(operator, y.dtype)
    if y.ndim == 1:
        return solver(operator, y, *model, **options)
    init = options.pop("init", None)
    init = None if init is None else tuple(map(as_float, init))

    def one(y: Array, init: Any) -> Any:
        return solver(operator, y, *model, **options, **({} if init is None else {"init": init}))

    axes = jax.tree.map(lambda leaf: 1 if leaf.ndim == 2 else None, init)
    return as_columns(eqx.filter_vmap(one, in_axes=(1, axes))(y, init))


def as_columns(batch: Any) -> Any:
    """A batch of results, with its vectors turned into columns like those of y."""
    names = [name for name in ("mean", "var", "g") if getattr(batch, name, None) is not None]
    return eqx.tree_at(
        lambda result: [getattr(result, name) for name in names], batch, replace_fn=lambda v: v.T
    )
