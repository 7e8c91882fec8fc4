"""Tomography: the Shepp–Logan phantom from 40 noisy projections."""

from pathlib import Path

from _imaging import least_squares, measure, picture, show

import jaxmf
from jaxmf import operators

NOISE = 0.1


def scanner(side: int) -> operators.Operator:
    """Parallel beams from about a fifth of the angles that full sampling needs."""
    return operators.Radon(side, angles=side * 5 // 16)


def main(out: Path = Path("tomography.png"), small: bool = False) -> None:
    image = picture("shepp_logan_phantom", 32 if small else 128)
    A = scanner(len(image))
    y = measure(A, image, NOISE)
    found = jaxmf.reconstruct(A, y, image.shape)
    show(out, "Tomography from few angles", image, least_squares(A, y), found)


if __name__ == "__main__":
    main()
