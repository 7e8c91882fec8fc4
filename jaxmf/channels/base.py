"""What a solver and its theory need from a channel."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Inexact, PRNGKeyArray

from jaxmf.errors import InputError
from jaxmf.numerics.constraints import REAL, Parametrized
from jaxmf.numerics.moments import derivatives
from jaxmf.numerics.quadrature import spread


class Score(NamedTuple):
    """log Z, and its first and second derivatives in ω. `dg` broadcasts against `g`.

    For complex ω they are ∂/∂ω̄ and ∂²/∂ω∂ω̄. Either way z has mean ω + v g and variance v + v² dg.
    """

    log_z: Array
    g: Array
    dg: Array


class Channel(Parametrized):
    """The likelihood p(y | z) of each measurement.

    A subclass defines `log_z` or `score`. The theory also needs `outcomes`, and takes scalar parameters.
    """

    # Whether y is z plus noise that does not depend on z.
    is_additive: ClassVar[bool] = False

    def log_z(self, y: Inexact[Array, "*m"], omega: Inexact[Array, "*m"], v: Float[Array, "*#m"]) -> Array:
        """log ∫ p(y | z) N(z; ω, v) dz, entry by entry."""
        if type(self).score is Channel.score:
            raise InputError(f"{type(self).__name__} must define log_z or score")
        return self.score(y, omega, v).log_z

    def score(self, y: Inexact[Array, "*m"], omega: Inexact[Array, "*m"], v: Float[Array, "*#m"]) -> Score:
        """log Z and its derivatives in ω."""
        return Score(*derivatives(lambda omega: self.log_z(y, omega, v), omega))

    def sample(self, key: PRNGKeyArray, z: Inexact[Array, "*m"]) -> Array:
        """Measurements of `z`."""
        raise InputError(f"{type(self).__name__} has no way to sample")

    def check(self, y: ArrayLike) -> None:
        """Raise `InputError` if `y` is concrete and holds a value that the channel cannot give."""
        REAL.check("y", y)

    def outcomes(self, omega: Float[Array, " k"], v: Float[Array, ""]) -> tuple[Array, Float[Array, "j k"]]:
        """Nodes and weights, along a first axis, that average over y when z ~ N(ω, v)."""
        raise InputError(f"{type(self).__name__} must define outcomes to have a theory")

    def panel_ends(self, v: Float[Array, ""]) -> Float[Array, " ends"]:
        """Values of ω between which Z is smooth. These suit a step or a kink at zero."""
        return spread(0.0, jnp.sqrt(v))

    def resolution(self) -> Float[Array, ""] | float:
        """The least v at which the theory keeps its digits, as by leaving `panel_ends` apart."""
        return 0.0

    def listed_outcomes(self, y: Float[Array, " j"], omega: Array, v: Array) -> tuple[Array, Array]:
        """`outcomes` for a channel that can only give the values `y`."""
        nodes, omega = jnp.broadcast_arrays(y[:, None], omega)
        return nodes, jnp.exp(self.log_z(nodes, omega, v))
