"""What the engines need from a random instance."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxmf.planted.matrices import Ensemble
from jaxmf.planted.products import Multiply
from jaxmf.solve import Iteration, Run


class Instance(eqx.Module):
    """One draw of a model, and its solver. Every method reaches the matrix through `multiply` alone.

    Attributes:
        key: Decides all but the matrix.
        m: The number of rows of the matrix, without padding.
        max_steps: The solver's most steps.
        tol: Its tolerance.
        ensemble: The law of the matrix.
    """

    key: PRNGKeyArray
    m: Int[Array, ""]
    max_steps: Int[Array, ""]
    tol: Float[Array, ""]
    ensemble: Ensemble = eqx.field(static=True)

    @property
    def is_foreign(self) -> bool:
        """Whether the solver is a user's own, which may read the matrix's shape and multiply anywhere."""
        return False

    @property
    def suits_bfloat16(self) -> bool:
        """Whether products of rounded changes are known to give the outcomes of float32."""
        return not self.is_foreign and self.ensemble.kind != "haar" and self.ensemble.dtype == "float32"

    def pads(self, lazy: bool) -> bool:
        """Whether the matrix may have more rows than `m`."""
        return not self.is_foreign and (lazy or self.ensemble.kind != "haar")

    @abc.abstractmethod
    def draw(self, multiply: Multiply) -> Any:
        """The instance's data, as a pytree of arrays."""

    def search(self, data: Any, multiply: Multiply) -> Any:
        """The `dense.start.SpectralSearch` that the solver may need first, or None."""
        return None

    def started(self, data: Any, start: tuple[Array, Array]) -> Any:
        """The data with the start that this search found."""
        return data

    @abc.abstractmethod
    def iteration(self, data: Any, multiply: Multiply) -> Iteration[Any]:
        """The solver."""

    @abc.abstractmethod
    def outcome(self, data: Any, run: Run, multiply: Multiply) -> dict[str, Array]:
        """What is kept of the finished run."""


# From a key's two words, a cell that holds at least `m`, `max_steps` and `tol`, and the number of rows to pad
# to. Equal makers share their compiled code.
Maker = Callable[[Any, Any, int], Instance]


class Extended(NamedTuple):
    """A solver's state, and what a wrapper carries beside it."""

    own: Any
    extra: Any


class Wrapper(Iteration[Extended]):
    """An iteration that stops, damps and fails as the one inside it does."""

    inner: Iteration[Any]

    def residual(self, old: Extended, new: Extended) -> Array:
        return self.inner.residual(old.own, new.own)

    def relax(self, old: Extended, new: Extended) -> Extended:
        return Extended(self.inner.relax(old.own, new.own), new.extra)

    def contradicted(self, state: Extended) -> ArrayLike:
        return self.inner.contradicted(state.own)

    def keep(self, accept: Array, new: Extended, old: Extended) -> Extended:
        return Extended(self.inner.keep(accept, new.own, old.own), new.extra)
