"""A single-pixel camera: a photograph from 30% as many ±1 mirror patterns as it has pixels."""

from pathlib import Path

import jax
from _imaging import least_squares, measure, picture, show

import jaxmf
from jaxmf import operators

NOISE = 0.005


def scanner(side: int) -> operators.Operator:
    """Each row is one pattern of the mirrors: a row of a Hadamard matrix, with random signs."""
    return operators.subsampled(jax.random.key(0), operators.Hadamard(side**2), int(0.3 * side**2))


def main(out: Path = Path("single_pixel.png"), small: bool = False) -> None:
    image = picture("camera", 32 if small else 256)
    A = scanner(len(image))
    y = measure(A, image, NOISE)
    found = jaxmf.reconstruct(A, y, image.shape)
    show(out, "A single-pixel camera, M = 0.3 N", image, least_squares(A, y), found)


if __name__ == "__main__":
    main()
