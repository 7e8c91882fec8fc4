"""What a solver and its theory need from a prior."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Inexact, PRNGKeyArray

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import abs2, average
from jaxmf.numerics.constraints import Parametrized
from jaxmf.numerics.moments import Moments, derivatives
from jaxmf.numerics.quadrature import BUMP, rings, spread, unsorted_panels

# A sparse or heavy-tailed prior has mass many standard deviations out.
_FAR = np.array([12, 16, 22, 30, 42, 60, 90, 140, 220])
_HEAVY_BUMP = np.concatenate([-_FAR, BUMP, _FAR])


class Prior(Parametrized):
    """The distribution p(x) of each entry of the signal.

    A subclass defines `log_z` or, for speed and for accuracy at large `a`, `tilt`. The other methods serve
    the theory, take scalar parameters, and describe the observation r = x + N(0, noise).
    """

    is_complex: ClassVar[bool] = False
    # Whether `tilt` gives a log Z, from which EM learns.
    has_log_z: ClassVar[bool] = True
    # Whether parameters belong to groups or neighborhoods of entries, which then keep their own variances.
    is_local: ClassVar[bool] = False

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one entry of x: that of a number, unless the prior is a `Vector`."""
        return ()

    def log_z(self, a: Float[Array, "*#n"], b: Inexact[Array, "*n"]) -> Float[Array, "*n"]:
        """log ∫ p(x) exp(b x − a x² / 2) dx, entry by entry."""
        if type(self).tilt is Prior.tilt:
            raise InputError(f"{type(self).__name__} must define log_z or tilt")
        return self.tilt(a, b).log_z

    def tilt(self, a: Float[Array, "*#n"], b: Inexact[Array, "*n"]) -> Moments:
        """Moments of p(x) exp(b x − a x² / 2). The precision `a` broadcasts against `b`."""
        log_z, mean, var = derivatives(lambda b: self.log_z(a, b), jnp.asarray(b))
        return Moments(log_z, mean, jnp.where(var < 0, 0, var))

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
        """Independent draws."""
        raise InputError(f"{type(self).__name__} has no way to sample")

    def entry_groups(self) -> tuple[Array | None, int]:
        """The group of each entry and the number of groups, if each group has its own parameters."""
        return None, 1

    def by_group(self) -> tuple["Prior", Float[Array, " groups"] | None]:
        """The prior with a first axis over the groups, if any, and each group's share of the entries."""
        return self, None

    def local_average(self, x: Float[Array, " n"]) -> Float[Array, "*#n"]:
        """The average over each entry's neighborhood or group, or else over all entries."""
        groups, count = self.entry_groups()
        if groups is None:
            return average(x)
        total, size = (jax.ops.segment_sum(each, groups, count) for each in (x, jnp.ones_like(x)))
        return (total / jnp.maximum(size, 1))[groups]

    def pool(self, var: Float[Array, " n"]) -> Float[Array, "*#n"]:
        """The variances that VAMP passes on for these posterior ones."""
        return self.local_average(var)

    def refitted(self, a: Float[Array, "*#n"], b: Inexact[Array, " n"]) -> Array | None:
        """The next value of the prior's one parameter, if it has its own rule to replace EM's."""
        return None

    def moments(self, dtype: DTypeLike = float) -> Moments:
        """The mean and variance before any observation."""
        return self.tilt(jnp.zeros((), dtype), jnp.zeros((), dtype))

    def log_density(self, r: Inexact[Array, "*n"], noise: Float[Array, ""]) -> Float[Array, "*n"]:
        """log P(r). This form loses digits as the noise vanishes, so the built-in priors have their own."""
        return self.log_z(1 / noise, r / noise) - (r**2 / noise + jnp.log(2 * jnp.pi * noise)) / 2

    def resolution(self, dtype: DTypeLike) -> float:
        """The least noise, as a share of E x², at which the theory keeps its digits."""
        return float(jnp.finfo(dtype).eps) ** 0.6 if type(self).log_density is Prior.log_density else 0.0

    def panel_ends(self, noise: Float[Array, ""]) -> Float[Array, " ends"]:
        """Points between which P(r) and the posterior are smooth. These suit an atom or a kink at zero."""
        _, mean, var = self.moments(noise.dtype)
        return jnp.concatenate(
            [spread(0.0, jnp.sqrt(noise)), spread(mean, jnp.sqrt(var + noise), _HEAVY_BUMP)]
        )

    def observations(self, noise: Float[Array, ""], kinks: Array | None = None) -> tuple[Array, Array]:
        """Nodes and weights that average over r a function that may jump at `kinks`.

        For a complex prior the nodes are radii, each standing for its circle.
        """
        ends = self.panel_ends(noise)
        if self.is_complex:
            r, widths = rings(ends if kinks is None else jnp.concatenate([ends, kinks]))
        else:
            r, widths = unsorted_panels(ends, kinks)
        weights = widths * jnp.exp(self.log_density(r, noise))
        return r, weights / weights.sum()

    def mmse(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        """The least mean squared error in estimating x from r."""
        r, weights = self.observations(noise)
        return jnp.sum(weights * self.tilt(1 / noise, r / noise).var)

    def overlap(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        """E|E[x | r]|², which is E|x|² − `mmse` but keeps its digits when small."""
        r, weights = self.observations(noise)
        return jnp.sum(weights * abs2(self.tilt(1 / noise, r / noise).mean))

    def information(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        """The mutual information of x and r, in nats per real component."""
        r, weights = self.observations(noise)
        return -jnp.sum(weights * self.log_density(r, noise)) - jnp.log(2 * jnp.pi * jnp.e * noise) / 2
