"""The replica-symmetric solution of the Sherrington–Kirkpatrick model, and where it is stable.

H = −Σ_{i<j} Jᵢⱼ sᵢ sⱼ − field Σ sᵢ, with Jᵢⱼ ~ N(bias / N, 1 / N). Arguments broadcast. With β = 1 / T and
x = field + bias × m + √q z (Sherrington and Kirkpatrick 1975),

    m = E tanh βx        q = E tanh² βx        f = bias m² / 2 − β (1 − q)² / 4 − T E log 2 cosh βx

The solution is stable where β² E sech⁴ βx < 1 (de Almeida and Thouless 1978).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.checks import require
from jaxmf.numerics.constraints import POSITIVE
from jaxmf.numerics.quadrature import panels
from jaxmf.numerics.roots import bisect

# Panel ends on one side of the zero of the local field: steps that double from a width that resolves tanh,
# until they reach the width that resolves the Gaussian.
_DOUBLINGS, _PANELS, _REACH = 2.0 ** np.arange(5), 10, 9.0


class ReplicaSymmetric(NamedTuple):
    """The order parameters, and quantities per spin. The solution is stable where `replicon` > 0.

    Attributes:
        overlap: q.
        magnetization: m.
        free_energy: −T log Z / N.
        energy: ⟨H⟩ / N.
        entropy: (energy − free_energy) / T.
        replicon: 1 − β² E sech⁴ βx.
    """

    overlap: Array
    magnetization: Array
    free_energy: Array
    energy: Array
    entropy: Array
    replicon: Array


def sk_replica_symmetric(
    temperature: ArrayLike, field: ArrayLike = 0.0, bias: ArrayLike = 0.0
) -> ReplicaSymmetric:
    """Solve q = E tanh² βx and m = E tanh βx, where x = field + bias × m + √q z. At zero field, m ≥ 0.

    Args:
        temperature: Greater than 0.
        field: The external field.
        bias: N times the mean coupling.

    Returns:
        The order parameters, the energies and the replicon.
    """
    POSITIVE.check("temperature", temperature)
    return _solutions(as_float(temperature), *_checked(field, bias))


def at_temperature(field: ArrayLike = 0.0, bias: ArrayLike = 0.0) -> Array:
    """The de Almeida–Thouless line: the temperature below which replica symmetry breaks.

    Args:
        field: The external field.
        bias: N times the mean coupling.

    Returns:
        The temperature at which the replicon vanishes.
    """
    return _at_lines(*_checked(field, bias))


def _checked(field: ArrayLike, bias: ArrayLike) -> tuple[Array, Array]:
    require("field", field, np.isfinite, "finite")
    require("bias", bias, np.isfinite, "finite")
    return as_float(field), as_float(bias)


def _average(T: Array, mean: Array, q: Array) -> Callable[[Callable[[Array], Array]], Array]:
    """f ↦ E f((mean + √q z) / T), for mean ≥ 0."""
    std = jnp.sqrt(q)
    zero, width = jax.lax.stop_gradient((jnp.maximum(-mean / std, -_REACH), T / std))
    near = jnp.minimum(
        width * _DOUBLINGS.astype(T.dtype), 0.2 * np.arange(1, len(_DOUBLINGS) + 1, dtype=T.dtype)
    )
    far = np.arange(1, _PANELS + 1, dtype=T.dtype) / _PANELS
    below, above = (
        jnp.concatenate([near, near[-1] + (end - near[-1]) * far]) for end in (_REACH, _REACH - zero)
    )
    z, weights = panels(zero + jnp.concatenate([-below[::-1], jnp.zeros(1, T.dtype), above]))
    weights *= jnp.exp(-z * z / 2)
    return lambda f: (weights * f((mean + std * z) / T)).sum() / weights.sum()


def _solution(T: Array, field: Array, bias: Array) -> ReplicaSymmetric:
    T, h, bias = (value.astype(jnp.result_type(T, field, bias)) for value in (T, jnp.abs(field), bias))
    least, one = jnp.full_like(T, jnp.finfo(T.dtype).eps ** 2), jnp.ones_like(T)

    def largest_root(f: Callable[[Array], Array]) -> Array:
        """Where f(x) = x in (0, 1]; zero is a root at zero field, but counts only if it is alone."""
        return bisect(lambda x: jnp.where(x == least, 1, f(x) - x), least, one)

    def odd_average(m: Array) -> Array:
        mean = h + bias * m
        return jnp.where(mean < 0, -1, 1) * _average(T, jnp.abs(mean), overlap(m))(jnp.tanh)

    def overlap(m: Array) -> Array:
        return largest_root(lambda q: _average(T, jnp.abs(h + bias * m), q)(lambda x: jnp.tanh(x) ** 2))

    # Without a field, the slope at m = 0 decides whether there is a ferromagnet; rounding must not.
    susceptibility = (1 - overlap(jnp.zeros_like(T))) / T
    ordered = (h > 0) | (bias * susceptibility > 1)
    m = largest_root(lambda m: jnp.where(ordered, odd_average(m), 0))
    # Where m = 0, the linear response gives its derivative.
    m = jnp.where(
        ordered, m, h * susceptibility / jnp.where(bias * susceptibility < 1, 1 - bias * susceptibility, 1)
    )
    q = overlap(m)
    average = _average(T, jnp.abs(h + bias * m), q)
    # 1 − q, without cancellation at low temperature.
    response = average(_sech_squared) / T
    free_energy = bias * m * m / 2 - T * response**2 / 4 - T * average(lambda x: jnp.logaddexp(x, -x))
    energy = -bias * m * m / 2 - h * m - response * (1 + q) / 2
    replicon = 1 - average(lambda x: _sech_squared(x) ** 2) / T**2
    return ReplicaSymmetric(
        q, jnp.where(field < 0, -m, m), free_energy, energy, (energy - free_energy) / T, replicon
    )


def _sech_squared(x: Array) -> Array:
    return 4 * jax.nn.sigmoid(2 * x) * jax.nn.sigmoid(-2 * x)


def _at_line(field: Array, bias: Array) -> Array:
    one = jnp.ones((), jnp.result_type(field, bias))
    coldest = -30 * one

    def replicon(log_T: Array) -> Array:
        return jnp.where(log_T == coldest, -1, _solution(jnp.exp(log_T), field, bias).replicon)

    # The line falls as a Gaussian of the field, so the search is on log T.
    return jnp.where((field == 0) & (bias <= 1), one, jnp.exp(bisect(replicon, coldest, 0 * one)))


@jax.jit
def _solutions(T: Array, field: Array, bias: Array) -> ReplicaSymmetric:
    return ReplicaSymmetric(*jnp.vectorize(lambda *each: tuple(_solution(*each)))(T, field, bias))


_at_lines = jax.jit(jnp.vectorize(_at_line))
