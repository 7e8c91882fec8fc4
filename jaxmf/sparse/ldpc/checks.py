"""The parity rule, tuned for decoding: single precision, and messages that are always finite.

These rules take cavities of shape (k, ...), so frames may follow the checks. They work on LLRs, whose sign is
opposite to that of `Parity`'s log-odds.
"""

import functools
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxmf.errors import InputError
from jaxmf.graphs.rule import MOST_UNROLLED, Rule, leave_one_out
from jaxmf.numerics.arrays import take
from jaxmf.numerics.checks import require_choice
from jaxmf.sparse.bp import CEILING
from jaxmf.sparse.rules import Parity

METHODS = ("sum-product", "min-sum")

# Sum-product messages saturate at this many bits, an LLR of 83.
MOST_BITS = 120
# Least-squares fits on [0, 1] of (2ˣ − 1)/x and log(1 + x)/x; the functions' errors are 5e-6 and 2e-6.
_EXP2 = (0.69301748, 0.24144886, 0.051947549, 0.013581903)
_LOG1P = (0.9998889, -0.49770269, 0.31687648, -0.19223552, 0.084195567, -0.01787676)
_MANTISSA_BITS = 23


class ExactCheck(Rule):
    """`Parity` itself, for LLRs too large for `SumProduct`."""

    binary = True

    def log_z(self, cavity: Array) -> Array:
        return Parity().log_z(-cavity)

    def update(self, cavity: Array) -> Array:
        return jnp.clip(-Parity().update(jax.lax.optimization_barrier(-cavity)), -CEILING, CEILING)

    def padding(self, like: Array) -> Array:
        return jnp.array(jnp.inf, like.dtype)


class SumProduct(ExactCheck):
    """The odds e = exp(−|λ|) of two bits being wrong combine to (e + e′) / (1 + e e′).

    Unlike tanh(λ/2), which rounds to 1 at λ = 17, they keep their precision up to λ = 83.
    """

    def update(self, cavity: Array) -> Array:
        odds = jax.lax.optimization_barrier(jnp.copysign(_exp_minus(jnp.abs(cavity)), cavity))
        if 1 < len(odds) <= MOST_UNROLLED:
            even: Any = 1.0
            odd, *rest = map(jnp.abs, _other_slots(odds))
            for other in rest:
                even, odd = even + odd * other, odd + even * other
        else:
            combined = leave_one_out(lambda a, b: (a + b) / (1 + a * b), jnp.abs(odds), 0.0)
            even, odd = 1.0, jnp.maximum(combined, 2.0**-MOST_BITS)
        return _with_sign_of_others(_log(even / odd), odds)


class MinSum(ExactCheck):
    """Max-product: the least of the other magnitudes, times `scale`."""

    scale: ArrayLike = eqx.field(converter=np.float32, default=1.0)

    def update(self, cavity: Array) -> Array:
        cavity = jax.lax.optimization_barrier(cavity)
        if 1 < len(cavity) <= MOST_UNROLLED:
            least = functools.reduce(jnp.minimum, map(jnp.abs, _other_slots(cavity)))
        else:
            least = leave_one_out(jnp.minimum, jnp.abs(cavity), jnp.inf)
        return _with_sign_of_others(jnp.minimum(self.scale * least, CEILING), cavity)


def check_rule(method: str, scale: float = 1.0) -> Rule:
    """The rule of a decoding method."""
    require_choice("method", method, METHODS)
    if not 0 < scale <= 1 or (scale != 1 and method != "min-sum"):
        raise InputError(f"scale is for min-sum, and must be above 0 and at most 1; got {scale}")
    return MinSum(scale) if method == "min-sum" else SumProduct()


def parity_of_signs(values: Array | list[Array]) -> Array:
    """Integers that are negative where the first axis holds an odd number of negative values."""
    slots = (values[slot] for slot in range(len(values)))
    return functools.reduce(
        jnp.bitwise_xor, (_bits(slot) if slot.dtype.kind == "f" else slot for slot in slots)
    )


def _other_slots(values: Array) -> list[Array]:
    """The k − 1 rotations of the slots. As gathers they fuse into one vector loop; stacked slices do not."""
    k = len(values)
    turns = ((np.arange(k) + turn) % k for turn in range(1, k))
    return [take(values, turn) for turn in turns]


def _with_sign_of_others(size: Array, signed: Array) -> Array:
    return jnp.copysign(size, _float(jax.lax.optimization_barrier(parity_of_signs(signed)) ^ _bits(signed)))


def _exp_minus(x: Array) -> Array:
    """exp(−x) for x ≥ 0; exactly 1 at 0, so that erasures stay erasures. XLA's own costs twice as much."""
    bits = jnp.maximum(x * -math.log2(math.e), -MOST_BITS)
    whole = jnp.floor(bits)
    return _float(_bits(1 + _series(_EXP2, bits - whole)) + (whole.astype(jnp.int32) << _MANTISSA_BITS))


def _log(x: Array) -> Array:
    """log x for a normal positive x; exactly 0 at 1."""
    one = int(np.float32(1).view(np.int32))
    exponent = (_bits(x) - one) >> _MANTISSA_BITS
    fraction = _float(_bits(x) & (1 << _MANTISSA_BITS) - 1 | one) - 1
    return exponent.astype(jnp.float32) * math.log(2) + _series(_LOG1P, fraction)


def _series(coefficients: tuple[float, ...], x: Array) -> Array:
    total = coefficients[-1] * x
    for coefficient in reversed(coefficients[:-1]):
        total = (total + coefficient) * x
    return total


def _bits(x: Array) -> Array:
    return jax.lax.bitcast_convert_type(x, jnp.int32)


def _float(x: Array) -> Array:
    return jax.lax.bitcast_convert_type(x, jnp.float32)
