"""Blur."""

from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Inexact
from scipy.fft import next_fast_len

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float, inner
from jaxmf.numerics.checks import require, require_choice
from jaxmf.numerics.fft import safe
from jaxmf.operators.base import Spread, on_parts
from jaxmf.operators.fast import Shape, as_shape

PADDING = {"reflect": "symmetric", "periodic": "wrap", "zero": "constant", "valid": None}


class Convolve(Spread):
    """yᵢ = Σⱼ kernelⱼ x_{i − j + c}, with the center c = kernel.shape // 2, as in `scipy.ndimage.convolve`.

    Args:
        kernel: The image of a point. It acts on the first axes, so a matrix blurs each color alike.
        shape: The shape of x, and of y.
        edges: What lies beyond the edges of x: its mirror image (`"reflect"`), which suits a photograph,
            its other side (`"periodic"`), or `"zero"`. `"valid"` keeps only the outputs that need none of it.
    """

    kernel: Inexact[Array, "..."]
    grid: tuple[int, ...] = eqx.field(static=True)
    edges: str = eqx.field(static=True)

    def __init__(
        self,
        kernel: ArrayLike,
        shape: Shape,
        edges: Literal["reflect", "periodic", "zero", "valid"] = "reflect",
    ) -> None:
        require_choice("edges", edges, PADDING)
        self.kernel, self.grid, self.edges = as_float(kernel), as_shape(shape), edges
        if not 1 <= self.kernel.ndim <= len(self.grid) or self.kernel.size == 0 or min(self._outputs) < 1:
            raise InputError(f"a kernel of shape {self.kernel.shape} does not fit the shape {self.grid}")
        require("kernel", self.kernel, np.isfinite, "finite")

    @property
    def margins(self) -> np.ndarray:
        """How far the kernel reaches before and after an entry, with a row for each axis."""
        sizes = np.array([*self.kernel.shape, *[1] * (len(self.grid) - self.kernel.ndim)])
        return np.stack([(sizes - 1) // 2, sizes // 2], 1)

    @property
    def _outputs(self) -> np.ndarray:
        return self.grid - self.margins.sum(1) * (self.edges == "valid")

    @property
    def shape(self) -> tuple[int, int]:
        return int(np.prod(self._outputs)), int(np.prod(self.grid))

    def row_energy(self) -> Array:
        return inner(self.kernel, self.kernel)

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " m"]:
        return _valid(self.kernel, self._extend(x)).ravel()

    def rmv(self, r: Inexact[Array, " m"]) -> Inexact[Array, " n"]:
        reach = [(size, size) for size in self.margins.sum(1)]
        spread = _valid(jnp.flip(jnp.conj(self.kernel)), jnp.pad(r.reshape(*self._outputs), reach))
        return jax.vjp(self._extend, jnp.zeros(self.shape[1], spread.dtype))[1](spread)[0]

    def _extend(self, x: Array) -> Array:
        x, mode = x.reshape(self.grid), PADDING[self.edges]
        return x if mode is None else jnp.pad(x, self.margins, mode)


@safe
def _valid(kernel: Array, x: Array) -> Array:
    """The outputs that the periodic convolution has not wrapped around."""
    if jnp.iscomplexobj(kernel):
        return _valid(kernel.real, x) + 1j * _valid(kernel.imag, x)
    axes = range(kernel.ndim)
    lengths = [next_fast_len(x.shape[axis], real=True) for axis in axes]
    gain = jnp.fft.rfftn(kernel, lengths, axes).astype(jnp.promote_types(x.dtype, jnp.complex64))
    gain = jnp.expand_dims(gain, range(kernel.ndim, x.ndim))
    whole = on_parts(lambda x: jnp.fft.irfftn(gain * jnp.fft.rfftn(x, lengths, axes), lengths, axes), x)
    return whole[tuple(slice(kernel.shape[axis] - 1, x.shape[axis]) for axis in axes)]
