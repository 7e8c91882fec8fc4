"""A convex penalty in the place of a prior: p(x) ∝ exp(−β f(x)) as β → ∞.

    log Z = max b x − a x² / 2 − f(x),        mean = the maximizer,        var = ∂ mean / ∂b.

With these, GAMP is the max-sum algorithm of Rangan (2011), whose fixed points minimize the objective
(Rangan, Schniter, Riegler, Fletcher and Cevher 2016).
"""

from collections.abc import Callable
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.constraints import NONNEGATIVE, parameter
from jaxmf.numerics.moments import Moments
from jaxmf.numerics.proximal import as_pytree, proximal, require_convex
from jaxmf.numerics.quadrature import FINE, spread
from jaxmf.priors.base import Prior


class Penalty(Prior):
    """The penalty l1 |x| + l2 x² / 2 + function(x, **parameters) on each entry. Solvers then minimize.

    Args:
        l1: The weight of the lasso's penalty: one for all entries, or one for each.
        l2: The weight of ridge's, likewise.
        function: Any further convex JAX function, entry by entry. It may have kinks, and be infinite outside
            a fixed interval that holds zero.
        **parameters: Arrays for `function`, which get gradients.
    """

    has_log_z: ClassVar[bool] = False
    is_minimizer: ClassVar[bool] = True

    function: Callable[..., Array] | None
    parameters: dict[str, Array]
    l1: Float[Array, "*#n"] = parameter(NONNEGATIVE)
    l2: Float[Array, "*#n"] = parameter(NONNEGATIVE)

    def __init__(
        self,
        l1: ArrayLike = 0.0,
        l2: ArrayLike = 0.0,
        function: Callable[..., Array] | None = None,
        **parameters: Any,
    ) -> None:
        if callable(l1) or (parameters and function is None):
            raise InputError("a penalty takes the numbers l1 and l2; give your own as function=")
        self.l1, self.l2 = as_float(l1), as_float(l2)
        self.parameters = {name: as_float(value) for name, value in parameters.items()}
        self.function = None if function is None else as_pytree(function, 1, self.parameters)
        if function is not None:
            require_convex("penalty", self._own)

    def cost(self, x: Float[Array, "*n"]) -> Float[Array, "*n"]:
        """The penalty on each entry."""
        return self.l1 * jnp.abs(x) + self.l2 * x * x / 2 + self._own(x)

    def tilt(self, a: Float[Array, "*#n"], b: Float[Array, "*n"]) -> Moments:
        # An entry that nothing measures or curves may have any variance: the minimizer does not depend on it.
        v = 1 / jnp.where(a + self.l2 > 0, a + self.l2, 1)
        if self.function is None:
            kept = (jnp.abs(b) > self.l1) | (self.l1 == 0)
            excess = jnp.where(kept, b - jnp.sign(b) * self.l1, 0 * b)
            return Moments(v * excess**2 / 2, v * excess, v * (kept | (a == 0)))
        found = proximal(lambda x: self.l1 * jnp.abs(x) + self._own(x), b * v, v)
        var = v * jnp.where(a == 0, 1, found.response)
        return Moments((b - a * found.z / 2) * found.z - self.cost(found.z), found.z, var)

    def kinks(self, a: Float[Array, ""], scatter: Float[Array, ""]) -> Float[Array, " ends"]:
        known = jnp.stack([-self.l1, self.l1])
        # Where a function of the user's bends is not known, so its panels are narrow.
        return known if self.function is None else jnp.append(known, spread(0.0, jnp.sqrt(scatter), FINE))

    def nodes(self, noise: Float[Array, ""], kinks: Array | None = None) -> tuple[Array, Array]:
        raise InputError("a penalty is not a distribution: in the theory it can only be the student's")

    def _own(self, x: Array) -> Array:
        return 0 * x if self.function is None else self.function(x, **self.parameters).astype(x.dtype)
