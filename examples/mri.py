"""MRI: a brain slice from a quarter of its Fourier coefficients."""

from pathlib import Path

import numpy as np
from _imaging import least_squares, measure, picture, show

import jaxmf
from jaxmf import operators

NOISE = 0.005


def scanner(side: int) -> operators.Operator:
    """Random frequencies, denser near zero, of a real image."""
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2))
    priority = np.random.default_rng(0).random((side, side)) * frequency**2
    sampled = priority <= np.quantile(priority, 0.25)
    return operators.RealParts(operators.Select(sampled) @ operators.Fourier((side, side)))


def main(out: Path = Path("mri.png"), small: bool = False) -> None:
    image = picture("mri", 32 if small else 256)
    A = scanner(len(image))
    y = measure(A, image, NOISE)
    found = jaxmf.reconstruct(A, y, image.shape)
    show(out, "MRI from 25% of k-space", image, least_squares(A, y), found)


if __name__ == "__main__":
    main()
