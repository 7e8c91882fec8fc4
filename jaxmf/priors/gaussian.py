"""The Gaussian prior, and sparse mixtures of Gaussians."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.constraints import POSITIVE, REAL, SIMPLEX, UNIT, parameter
from jaxmf.numerics.logs import safe_log
from jaxmf.numerics.moments import Moments, gaussian_tilt, mix
from jaxmf.priors.mixture import GaussianParts, with_spike


class Gaussian(GaussianParts):
    """N(x; mean, var): ridge regression."""

    mean: Float[Array, "*#n"] = parameter(REAL, 0.0)
    var: Float[Array, "*#n"] = parameter(POSITIVE, 1.0)

    def components(self) -> tuple[Array, Array, Array]:
        return jnp.ones(1, self.var.dtype), self.mean[..., None], self.var[..., None]

    def tilt(self, a: Float[Array, "*#n"], b: Float[Array, "*n"]) -> Moments:
        return Moments(*jnp.broadcast_arrays(*gaussian_tilt(self.mean, self.var, a, b)))

    def mmse(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        return self.var * noise / (self.var + noise)

    def overlap(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        return self.mean**2 + self.var**2 / (self.var + noise)

    def information(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        return jnp.log1p(self.var / noise) / 2


class GaussianMixture(GaussianParts):
    """(1 − ρ) δ(x) + ρ Σ weights · N(x; means, vars), with the components along the last axis.

    The weights are equal and the means zero unless given.
    """

    rho: Float[Array, "*#n"] = parameter(UNIT)
    weights: Float[Array, "*#n k"] = parameter(SIMPLEX, rank=1)
    means: Float[Array, "*#n k"] = parameter(REAL, rank=1)
    vars: Float[Array, "*#n k"] = parameter(POSITIVE, rank=1)

    def __init__(
        self,
        rho: ArrayLike = 1.0,
        weights: ArrayLike | None = None,
        means: ArrayLike | None = None,
        vars: ArrayLike | None = None,
    ) -> None:
        sizes = {as_float(x).shape[-1:] for x in (weights, means, vars) if x is not None}
        if len(sizes) != 1 or sizes & {(), (0,)}:
            raise InputError("weights, means and vars must each list the same number of components")
        (k,) = sizes.pop()
        self.rho = as_float(rho)
        self.weights = as_float(np.full(k, 1 / k) if weights is None else weights)
        self.means = as_float(np.zeros(k) if means is None else means)
        self.vars = as_float(np.ones(k) if vars is None else vars)

    def components(self) -> tuple[Array, Array, Array]:
        return with_spike(self.rho, self.weights, self.means, self.vars)

    def mmse(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        """The components' means are measured from r, since rounding would swamp their differences."""
        r, weights, *_ = self.posteriors(noise)
        weight, mean, var = self._components_first(1)
        parts = gaussian_tilt(mean - r, var, 1 / noise, jnp.zeros_like(r))
        return jnp.sum(weights * mix(parts._replace(log_z=parts.log_z + safe_log(weight))).var)
