"""Priors on a finite alphabet."""

import jax.numpy as jnp
import numpy as np
from jax.nn import sigmoid
from jaxtyping import Array, ArrayLike, Float

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.constraints import FIXED, SIMPLEX, UNIT, parameter
from jaxmf.numerics.logs import safe_log
from jaxmf.numerics.moments import Moments
from jaxmf.numerics.quadrature import spread
from jaxmf.priors.mixture import GaussianParts

# Halfway between two letters the posterior switches, over a distance of noise / gap.
_SWITCH = np.array([-30.0, -16, -7, -2.5, 0, 2.5, 7, 16, 30])


class _Alphabet(GaussianParts):
    def panel_ends(self, noise: Float[Array, ""]) -> Float[Array, " ends"]:
        letters = jnp.sort(self.components()[1])
        widths = noise / jnp.maximum(jnp.diff(letters), jnp.sqrt(noise))
        switches = spread((letters[1:] + letters[:-1]) / 2, widths, _SWITCH)
        return jnp.concatenate([super().panel_ends(noise), switches])

    def information(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        return super().information(self._resolved(noise))

    def mmse(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        return super().mmse(self._resolved(noise))

    def overlap(self, noise: Float[Array, ""]) -> Float[Array, ""]:
        return super().overlap(self._resolved(noise))

    def _resolved(self, noise: Array) -> Array:
        """Less noise than this changes no posterior, and rounding would merge the nodes around a letter."""
        letters = jnp.sort(self.components()[1])
        least = jnp.maximum(
            jnp.diff(letters).min() ** 2 / 2000, jnp.finfo(noise.dtype).eps * jnp.max(letters**2)
        )
        return jnp.maximum(noise, least)


class Discrete(_Alphabet):
    """x is one of `values`, with probabilities `weights`, which are equal unless given."""

    values: Float[Array, "*#n k"] = parameter(FIXED, rank=1)
    weights: Float[Array, "*#n k"] = parameter(SIMPLEX, rank=1)

    def __init__(self, values: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.values = as_float(values)
        if self.values.ndim == 0 or (k := self.values.shape[-1]) < 2 or jnp.iscomplexobj(self.values):
            raise InputError("values must list at least two real numbers")
        self.weights = as_float(np.full(k, 1 / k) if weights is None else weights)
        if self.weights.shape[-1:] != (k,):
            raise InputError(f"weights has shape {self.weights.shape}, but there are {k} values")

    def components(self) -> tuple[Array, Array, Array]:
        return self.weights, self.values, jnp.zeros(1, self.values.dtype)


class Binary(_Alphabet):
    """x = +1 with probability `p`, and otherwise −1."""

    p: Float[Array, "*#n"] = parameter(UNIT, 0.5)

    def components(self) -> tuple[Array, Array, Array]:
        dtype = self.p.dtype
        return jnp.stack([1 - self.p, self.p], -1), jnp.array([-1, 1], dtype), jnp.zeros(1, dtype)

    def tilt(self, a: Float[Array, "*#n"], b: Float[Array, "*n"]) -> Moments:
        up, down = safe_log(self.p) + b, safe_log(1 - self.p) - b
        var = 4 * sigmoid(up - down) * sigmoid(down - up)
        return Moments(jnp.logaddexp(up, down) - a / 2, jnp.tanh((up - down) / 2), var)
