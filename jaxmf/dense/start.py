"""Where AMP and VAMP start."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxmf.channels import Channel
from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float, average, in_every_lane, inner
from jaxmf.numerics.lanczos import top_eigenpair
from jaxmf.operators import Operator
from jaxmf.priors import Prior

LANCZOS_STEPS = 40
# The share of the signal's energy that a spectral estimate is trusted to explain.
SPECTRAL_OVERLAP = 0.3


def first_estimate(F: Operator, y: Array, prior: Prior, channel: Channel, init: Any) -> tuple[Array, Array]:
    """The user's mean and variance, else the prior's, else a spectral estimate if the channel needs one."""
    n, real = F.shape[1], jnp.finfo(y.dtype).dtype
    dtype = jnp.promote_types(real, jnp.complex64) if prior.is_complex else real
    if init is not None:
        mean, var = map(as_float, init)
        if mean.shape != (n,) or var.shape not in ((), (n,)):
            raise InputError(
                f"init must be a mean of shape ({n},) and its variance, got {mean.shape}, {var.shape}"
            )
        return mean.astype(dtype), jnp.broadcast_to(var, (n,)).astype(real)
    _, mean, var = prior.tilt(jnp.zeros(n, real), jnp.zeros(n, dtype))
    # A prior with a mean breaks the symmetry by itself, and tells x from −x, which the eigenvector cannot.
    F, y, channel, fixed_mean, fixed_var = jax.lax.stop_gradient((F, y, channel, mean, var))
    is_complex = jnp.iscomplexobj(jax.eval_shape(lambda: F.mv(mean)))
    omega = jnp.sqrt(average(F.mv_var(fixed_var))).astype(jnp.result_type(real, 1j if is_complex else 1))
    if (hidden := channel.hides_sign(y, omega)) is False:
        return mean, var
    hidden &= inner(fixed_mean, fixed_mean) <= 0.01 * fixed_var.sum()

    def direction() -> Array:
        weights = channel.spectral_weights(y, omega)

        def weighted_gram(x: Array) -> Array:
            image = F.rmv(weights * F.mv(x))
            return image if prior.is_complex else image.real

        return top_eigenpair(weighted_gram, n, dtype, LANCZOS_STEPS)[1]

    found = jax.lax.cond(in_every_lane(~hidden), lambda: jnp.zeros_like(fixed_mean), direction)
    overlap = jnp.where(hidden, SPECTRAL_OVERLAP, 0).astype(real)
    return mean + jnp.sqrt(overlap * fixed_var.sum()) * found, (1 - overlap) * var
