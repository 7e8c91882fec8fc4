"""Parallel-beam tomography."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Inexact

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float
from jaxmf.numerics.checks import require
from jaxmf.operators.base import Operator


class Radon(Operator):
    """Line integrals through a square image, by Joseph's method (1982), with a row of detectors per angle.

    A ray at angle θ and offset t meets the pixel at (x, y) with weight

        max(0, 1 − |x cos θ + y sin θ − t| / c) / c,        c = max(|cos θ|, |sin θ|),

    where x runs along a row, y down the rows, and all count pixels from the center. Both products gather from
    that one formula, so they are exact transposes.

    Args:
        side: The image's width and height.
        angles: A list, or a number of angles spread evenly over half a turn.
        detectors: How many, a pixel apart; by default enough to cover the diagonal.
        degrees: Whether the list is in degrees. By default, angles within ±2π are radians. Larger ones are
            degrees if they are whole numbers or even steps of a turn of 360, and are refused otherwise.
    """

    side: int = eqx.field(static=True)
    angles: Float[Array, " angles"]
    detectors: int = eqx.field(static=True)

    def __init__(
        self, side: int, angles: ArrayLike, detectors: int | None = None, *, degrees: bool | None = None
    ) -> None:
        if isinstance(angles, int | np.integer):
            angles, degrees = np.linspace(0, np.pi, max(int(angles), 0), endpoint=False), False
        self.angles = as_float(angles)
        self.side = side
        self.detectors = side + 2 * math.ceil(side * (2**0.5 - 1) / 2) if detectors is None else detectors
        if self.angles.ndim != 1 or min(len(self.angles), side, self.detectors) < 1:
            raise InputError("Radon needs a positive side, a list of angles and at least one detector")
        require("angles", self.angles, np.isfinite, "finite")
        if degrees is not False:
            self.angles = self.angles * jnp.where(degrees or _in_degrees(self.angles), np.pi / 180, 1)

    @property
    def shape(self) -> tuple[int, int]:
        return self.angles.shape[-1] * self.detectors, self.side**2

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " m"]:
        return self._project(x, 1)

    def rmv(self, r: Inexact[Array, " m"]) -> Inexact[Array, " n"]:
        return self._back_project(r, 1)

    def mv_var(self, v: Float[Array, "*#n"]) -> Float[Array, " m"]:
        return self._project(jnp.broadcast_to(v, self.shape[1:]), 2)

    def rmv_var(self, w: Float[Array, "*#m"]) -> Float[Array, " n"]:
        return self._back_project(jnp.broadcast_to(w, self.shape[:1]), 2)

    def _geometry(self, like: Array) -> tuple[Array, Array, Array, Array]:
        dtype = like.real.dtype
        pixels, offsets = (jnp.arange(n, dtype=dtype) - (n - 1) / 2 for n in (self.side, self.detectors))
        return jnp.cos(self.angles).astype(dtype), jnp.sin(self.angles).astype(dtype), pixels, offsets

    def _project(self, x: Array, power: int) -> Array:
        cos, sin, pixels, offsets = self._geometry(x)
        steep = jnp.abs(cos) >= jnp.abs(sin)
        along, across = jnp.where(steep, cos, sin)[:, None], jnp.where(steep, sin, cos)[:, None]
        image = x.reshape(self.side, self.side)

        def add_line(total: Array, line: tuple[Array, Array]) -> tuple[Array, None]:
            values, position = line
            where = (offsets - position * across) / along
            return total + _interpolate(values, jnp.where(steep, 0, 1)[:, None], where, 1, power), None

        empty = jnp.zeros((len(cos), self.detectors), x.dtype)
        total = jax.lax.scan(add_line, empty, (jnp.stack([image, image.T], 1), pixels))[0]
        return (total / jnp.abs(along) ** power).ravel()

    def _back_project(self, r: Array, power: int) -> Array:
        cos, sin, pixels, _ = self._geometry(r)

        def add_angle(total: Array, view: tuple[Array, Array, Array]) -> tuple[Array, None]:
            values, cos, sin = view
            width = jnp.maximum(jnp.abs(cos), jnp.abs(sin))
            where = pixels * cos + pixels[:, None] * sin
            return total + _interpolate(values[None] / width**power, 0, where, width, power), None

        empty = jnp.zeros((self.side, self.side), r.dtype)
        return jax.lax.scan(add_angle, empty, (r.reshape(len(cos), -1), cos, sin))[0].ravel()


def _in_degrees(angles: Array) -> Array:
    """Golden-angle scans in radians also pass 2π, but never in round steps."""
    xp: Any = jnp if isinstance(angles, jax.core.Tracer) else np
    angles = xp.sort(xp.asarray(angles))
    beyond = xp.abs(angles).max() > 2 * np.pi * (1 + 1e-5)
    step = xp.maximum((angles[-1] - angles[0]) / max(len(angles) - 1, 1), 1e-6)
    even = xp.allclose(xp.diff(angles), step, rtol=0.01) & (abs(360 / step - xp.round(360 / step)) < 1e-3)
    is_round = even | (angles == xp.round(angles)).all()
    if xp is np and beyond and not is_round:
        raise InputError(
            f"angles reach {np.abs(angles).max():.4g}, more than a turn in radians; "
            "say which unit they have with degrees=True or degrees=False"
        )
    return beyond & is_round


def _interpolate(lines: Array, line: ArrayLike, where: Array, width: ArrayLike, power: int) -> Array:
    """Σₖ lines[line, k] · max(0, 1 − |k − where| / width)^power, with k from the center; width ≤ 1."""
    count = lines.shape[1]
    padded = jnp.pad(lines, ((0, 0), (1, 2))).ravel()
    where = jnp.clip(where + (count + 1) / 2, 0, count + 1)
    left = jnp.floor(where)
    index = left.astype(jnp.int32) + line * (count + 3)
    near, far = (jnp.maximum(1 - gap / width, 0) ** power for gap in (where - left, 1 - (where - left)))
    return near * jnp.take(padded, index, mode="clip") + far * jnp.take(padded, index + 1, mode="clip")
