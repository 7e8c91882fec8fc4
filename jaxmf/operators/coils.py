"""Parallel MRI (Pruessmann, Weiger, Scheidegger and Boesiger 1999)."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Inexact

from jaxmf.errors import InputError
from jaxmf.numerics.arrays import as_float, inner
from jaxmf.numerics.checks import require
from jaxmf.numerics.fft import safe
from jaxmf.operators.base import Spread
from jaxmf.operators.entrywise import Select


class Coils(Spread):
    """y = kspace[:, mask].ravel(), where kspace[c] = fftshift(fftn(ifftshift(maps[c] · x), norm="ortho")).

    Args:
        maps: Each coil's sensitivity, of shape (coils, *image shape).
        mask: True or 1 at the frequencies that were sampled, with zero frequency at the center. It has the
            image's shape, or broadcasts to it.
    """

    maps: Inexact[Array, "coils *shape"]
    sampled: Select
    phases: Inexact[Array, " frequencies"]

    def __init__(self, maps: ArrayLike, mask: ArrayLike) -> None:
        self.maps, mask = as_float(maps), np.asarray(mask)
        grid = self.maps.shape[1:]
        if (
            not grid
            or mask.ndim != len(grid)
            or any(k not in (1, n) for k, n in zip(mask.shape, grid, strict=True))
        ):
            raise InputError(
                f"maps must have the shape (coils, *mask.shape), got {self.maps.shape} and {mask.shape}"
            )
        require("maps", self.maps, np.isfinite, "finite")
        require("mask", mask, lambda mask: (mask == 0) | (mask == 1), "true or false")
        if not mask.any():
            raise InputError("the mask samples no frequency")
        # Shifting the spectrum moves the indices, and shifting the image turns each frequency's phase.
        lengths = np.array(grid)
        frequencies = np.argwhere(np.broadcast_to(mask, grid)) - lengths // 2
        self.sampled = Select(np.ravel_multi_index(frequencies.T, grid, "wrap"), math.prod(grid))
        self.phases = as_float(np.exp(2j * np.pi * frequencies @ (lengths // 2 / lengths)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.maps) * len(self.phases), self.sampled.n

    def row_energy(self) -> Array:
        return inner(self.maps, self.maps) / self.maps.size

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " m"]:
        def one(coil: Array) -> Array:
            spectrum = jnp.fft.fftn(coil * x.reshape(coil.shape), norm="ortho")
            return self.phases * self.sampled.mv(spectrum.ravel())

        return safe(jax.vmap(one))(self.maps).ravel()

    def rmv(self, r: Inexact[Array, " m"]) -> Inexact[Array, " n"]:
        def one(coil: Array, samples: Array) -> Array:
            spectrum = self.sampled.rmv(jnp.conj(self.phases) * samples)
            return jnp.conj(coil) * jnp.fft.ifftn(spectrum.reshape(coil.shape), norm="ortho")

        return safe(jax.vmap(one))(self.maps, r.reshape(len(self.maps), -1)).sum(0).ravel()
