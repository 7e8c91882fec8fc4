"""Any denoiser in the place of a prior."""

from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Inexact

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float, inner
from jaxmf.numerics.constraints import FIXED, POSITIVE, parameter
from jaxmf.numerics.moments import Moments
from jaxmf.priors.base import Prior


class Denoiser(Prior):
    """Plugs in `function(r, noise)`, which estimates the whole signal from r = x + N(0, noise).

    The variance is noise · div(function) / N, which gives AMP its Onsager term; the divergence comes from one
    directional derivative along fixed random signs, and is exact for an entrywise function. There is no
    log Z: it is NaN, and EM leaves the denoiser alone.

    Attributes:
        function: A JAX function or an Equinox module, whose arrays then get gradients.
        var: The signal's mean square, from which a solver starts.
        shape: The shape in which `function` takes the signal, such as an image's; flat by default.
    """

    has_log_z: ClassVar[bool] = False

    weights: Any
    skeleton: Any = eqx.field(static=True)
    shape: tuple[int, ...] | None = eqx.field(static=True)
    var: Float[Array, ""] = parameter(FIXED)

    def __init__(
        self,
        function: Callable[[Array, Array], Array],
        var: ArrayLike = 1.0,
        shape: tuple[int, ...] | None = None,
    ) -> None:
        # With only arrays for leaves, a solution that holds this prior passes through `jit` and `vmap`.
        self.weights, rest = eqx.partition(function, eqx.is_array)
        leaves, structure = jax.tree.flatten(rest)
        self.skeleton = tuple(leaves), structure
        self.var, self.shape = as_float(var), None if shape is None else tuple(shape)
        POSITIVE.check("var", self.var)

    @property
    def function(self) -> Callable[[Array, Array], Array]:
        """The denoiser, with its current weights."""
        leaves, structure = self.skeleton
        return eqx.combine(self.weights, structure.unflatten(leaves))

    def tilt(self, a: Float[Array, "*#n"], b: Inexact[Array, "*n"]) -> Moments:
        if self.shape is not None and np.prod(self.shape) != b.size:
            raise InputError(f"the denoiser takes shape {self.shape}, but the signal has {b.size} entries")
        informed, seen = jnp.mean(a) > 0, a > 0
        noise = 1 / jnp.where(informed, jnp.mean(a), 1 / self.var)
        r = (b / jnp.where(seen, a, 1)).reshape(self.shape or b.shape)
        signs = jax.random.rademacher(jax.random.key(0), r.shape, jnp.int8).astype(r.dtype)
        mean, slope = jax.jvp(lambda r: self.function(r, noise), (r,), (signs,))
        divergence = jnp.maximum(inner(signs, slope) / r.size, jnp.finfo(r.dtype).eps)
        var = jnp.full(b.shape, jnp.where(informed, noise * divergence, self.var), noise.dtype)
        return Moments(jnp.full_like(var, jnp.nan), jnp.where(informed, mean.reshape(b.shape), 0), var)

    def nodes(self, noise: Float[Array, ""], kinks: Array | None = None) -> tuple[Array, Array]:
        raise InputError("a denoiser is not a distribution, so it has no state evolution")
