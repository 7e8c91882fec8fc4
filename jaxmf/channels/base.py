"""What a solver and its theory need from a channel."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Inexact, PRNGKeyArray

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import abs2
from jaxmf.numerics.constraints import REAL, Parametrized
from jaxmf.numerics.moments import derivatives
from jaxmf.numerics.parameters import assign, parameters
from jaxmf.numerics.quadrature import normal_panels, spread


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
    # Whether z may be complex, and y then depends on its magnitude alone.
    is_circular: ClassVar[bool] = False
    # Whether log p(y | z) is known to be concave in z, which spares AMP a guard against negative precisions.
    is_log_concave: ClassVar[bool] = False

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

    def white_noise(self) -> Float[Array, ""] | None:
        """The variance, if y is z plus Gaussian noise that is the same on every measurement; else None."""
        return None

    def with_least_noise(self, least: Float[Array, ""]) -> "Channel":
        """The channel with every noise variance, which is a parameter named `var`, raised to `least`."""
        noises = {name: one.value for name, one in parameters(self).items() if name.split(".")[-1] == "var"}
        return assign(self, {name: jnp.where(var < least, least, var) for name, var in noises.items()})

    def hides_sign(self, y: Inexact[Array, " m"], omega: Inexact[Array, ""]) -> ArrayLike:
        """Whether these measurements of a z of about the size of `omega` are as likely for −z, or its phases.

        Then x is known only up to that symmetry, and ω = 0 is a fixed point that a solver must be led from.
        """
        if self.is_additive:
            return False
        v, turn = jnp.abs(omega) ** 2, 0.6 + 0.8j if jnp.iscomplexobj(omega) else -1
        plain, turned = (self.log_z(y, jnp.full(y.shape, z), v) for z in (omega, turn * omega))
        return jnp.allclose(plain, turned, rtol=1e-4, atol=1e-4)

    def spectral_weights(self, y: Inexact[Array, " m"], omega: Inexact[Array, ""]) -> Float[Array, " m"]:
        """T(y) for a start from the top eigenvector of Fᴴ diag(T) F, for z of about the size of `omega`.

        The best T is 1 − E|z|² / E[|z|² | y]; the offset bounds it below, so that Lanczos converges.
        """
        v = jnp.abs(omega) ** 2
        excess = v * self.score(y, jnp.zeros(y.shape, omega.dtype), v).dg
        return excess / (excess + 1.2)

    def check(self, y: ArrayLike) -> None:
        """Raise `InputError` if `y` is concrete and holds a value that the channel cannot give."""
        REAL.check("y", y)

    def generalization_error(
        self, power: ArrayLike, overlap: ArrayLike, self_overlap: ArrayLike, is_complex: bool = False
    ) -> Float[Array, ""]:
        """The chance of a wrong label on a fresh Gaussian row f or, if y is no label, its mean squared error.

        The prediction is the likeliest label, or the mean of y, for z spread around f · x̂ as it truly is.

        Args:
            power: E|x|².
            overlap: E Re(x̄ x̂).
            self_overlap: E|x̂|².
            is_complex: Whether x is complex.

        Returns:
            The error, which includes the channel's own noise.
        """
        least = jnp.finfo(jnp.result_type(power, 1.0)).eps ** 2 * jnp.asarray(power)
        q = jnp.maximum(self_overlap, least)
        return self.prediction_error(q, jnp.maximum(power - overlap**2 / q, least), overlap / q, is_complex)

    def prediction_error(self, q: Array, v: Array, gain: ArrayLike, is_complex: bool) -> Float[Array, ""]:
        """`generalization_error` for ω = f · x̂ ~ N(0, q) and z ~ N(gain · ω, v)."""
        v = jnp.maximum(v, self.resolution())
        omega, weights = self.fields(q, v, is_complex)
        if self.is_additive:
            y, chances = self.outcomes(omega, v)
            return jnp.sum(chances * abs2(y - jnp.sum(chances * y))) + (gain - 1) ** 2 * q
        (y, chances), (expected, believed) = self.outcomes(gain * omega, v), self.outcomes(omega, v)
        wrong = jnp.where(jnp.arange(len(y))[:, None] == believed.argmax(0), 0, chances)
        missed = chances * abs2(y - jnp.sum(believed * expected, 0))
        return jnp.sum(weights * jnp.where((y == y[:, :1]).all(), wrong, missed))

    def fields(self, q: Array, v: Array, is_complex: bool, ends: Array | None = None) -> tuple[Array, Array]:
        """Nodes and weights for ω ~ N(0, q), with panels that end at `ends`, by default `panel_ends`."""
        if self.is_additive and ends is None:
            return jnp.zeros(1, jnp.result_type(v, 1j if is_complex else 1)), jnp.ones(1, v.dtype)
        return normal_panels(q, self.panel_ends(v) if ends is None else ends, is_complex)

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
