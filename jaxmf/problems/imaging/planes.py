"""Any image as a stack of real gray planes, which are as unlike each other as a rotation can make them."""

import dataclasses
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmf.numerics.arrays import matmul
from jaxmf.operators import Operator, RealParts

# An axis this short, beside two longer ones, holds colors.
MOST_COLORS = 4
# Colors are compared by their differences over this many pixels.
LAG = 3


class Planes(eqx.Module):
    """The user's operator, divided by `gain`, as a real map from planes to real measurements.

    Attributes:
        mixing: An orthogonal matrix from planes to channels: the colors, or their real and imaginary parts.
    """

    A: Operator
    gain: Float[Array, ""]
    mixing: Float[Array, "channels channels"]
    grid: tuple[int, ...] = eqx.field(static=True)
    is_complex: bool = eqx.field(static=True)

    @classmethod
    def of(cls, A: Operator, grid: tuple[int, ...], is_complex: bool) -> "Planes":
        """With a plane for each channel of each slice."""
        channels = _colors(grid) * (1 + is_complex)
        return cls(A, jnp.float32(1), jnp.eye(channels, dtype=jnp.float32), grid, is_complex)

    @property
    def stack(self) -> tuple[int, ...]:
        """The number of planes, their height and their width."""
        sides = self.grid[-3:-1] if _has_colors(self.grid) else self.grid[-2:]
        return math.prod(self.grid) * (1 + self.is_complex) // math.prod(sides), *sides

    def image(self, planes: Array, squared: bool = False) -> Array:
        """The image that the planes stand for; or, if `squared`, the variance of its pixels from theirs."""
        channels = matmul(self.mixing ** (1 + squared), planes.reshape(len(self.mixing), -1))
        if self.is_complex:
            real, imaginary = jnp.split(channels, 2)
            channels = real + imaginary if squared else jax.lax.complex(real, imaginary)
        return channels.T.reshape(self.grid)

    def mv(self, planes: Array) -> Array:
        """The measurements."""
        y = self.A.mv(self.image(planes).ravel())
        return (RealParts.split(y) if self.is_complex else y) / self.gain

    def rmv(self, r: Array) -> Array:
        """The transpose of `mv`."""
        r = r / self.gain
        channels = self.A.rmv(RealParts.join(r) if self.is_complex else r).reshape(-1, _colors(self.grid)).T
        channels = RealParts.split(channels) if self.is_complex else channels
        return matmul(self.mixing.T, channels).reshape(self.stack)

    def decorrelated(self, planes: Array) -> tuple["Planes", Array]:
        """The map and the planes in the principal axes of their edges, such as brightness and two hues."""
        x = np.asarray(planes, float)
        steps = [x[:, LAG:] - x[:, :-LAG], x[:, :, LAG:] - x[:, :, :-LAG]]
        edges = np.hstack([step.reshape(len(self.mixing), -1) for step in steps])
        axes = np.linalg.eigh(edges @ edges.T)[1]
        rotated = (axes.T @ x.reshape(len(axes), -1)).reshape(x.shape)
        mixing = np.float32(np.asarray(self.mixing) @ axes)
        return dataclasses.replace(self, mixing=jnp.asarray(mixing)), jnp.asarray(np.float32(rotated))


def _has_colors(grid: tuple[int, ...]) -> bool:
    return len(grid) > 2 and grid[-1] <= MOST_COLORS


def _colors(grid: tuple[int, ...]) -> int:
    return grid[-1] if _has_colors(grid) else 1
