"""A terrain map compressed on board to 20% of its size by a random transform, and restored on the ground."""

from pathlib import Path

import jax
from _imaging import least_squares, measure, picture, show

import jaxmf
from jaxmf import operators


def main(out: Path = Path("satellite.png"), small: bool = False) -> None:
    image = picture("terrain", 32 if small else 256)
    A = operators.subsampled(jax.random.key(0), operators.DCT(image.shape), image.size // 5)
    y = measure(A, image, noise=0.002)
    found = jaxmf.reconstruct(A, y, image.shape)
    show(out, "Terrain from M = 0.2 N measurements", image, least_squares(A, y), found, colors="terrain")


if __name__ == "__main__":
    main()
