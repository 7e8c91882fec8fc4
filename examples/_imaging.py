"""What the imaging examples share: pictures, noise, and the figure."""

from pathlib import Path

import numpy as np
from matplotlib import cbook
from scipy.sparse.linalg import LinearOperator, lsqr
from skimage import color, data, transform

from jaxmf import operators
from jaxmf.plot.style import new_figure, save
from jaxmf.problems.imaging.solver import Reconstruction


def picture(name: str, side: int) -> np.ndarray:
    """A square gray image in [0, 1]: Matplotlib's "mri" or "terrain", or one that scikit-image bundles."""
    if name == "mri":
        with cbook.get_sample_data("s1045.ima.gz") as file:
            image = np.frombuffer(file.read(), ">u2").reshape(256, 256)
    elif name == "terrain":
        with np.load(cbook.get_sample_data("jacksboro_fault_dem.npz", asfileobj=False)) as terrain:
            image = terrain["elevation"]
    else:
        image = getattr(data, name)()
    image = color.rgb2gray(image) if image.ndim == 3 else image.astype(float)
    image = transform.resize(image[: min(image.shape), : min(image.shape)], (side, side))
    return ((image - image.min()) / np.ptp(image)).astype(np.float32)


def measure(A: operators.Operator, image: np.ndarray, noise: float) -> np.ndarray:
    """A applied to the image, plus noise of this standard deviation."""
    clean = np.asarray(A @ image.ravel())
    return clean + noise * np.random.default_rng(0).standard_normal(len(clean), np.float32)


def least_squares(A: operators.Operator, y: np.ndarray) -> np.ndarray:
    """What the measurements give without a prior."""
    products = LinearOperator(A.shape, lambda x: np.array(A @ x), lambda r: np.array(A.H @ r), dtype=float)
    return lsqr(products, y, iter_lim=20)[0]


def show(
    out: Path, title: str, image: np.ndarray, plain: np.ndarray, found: Reconstruction, colors: str = "gray"
) -> None:
    """Save the truth beside least squares, the reconstruction and its error map, and print their PSNR."""

    def decibels(squares: np.ndarray) -> str:
        return f"{-10 * np.log10(squares.mean()):.1f} dB"

    plain = plain.reshape(image.shape)
    views = {
        "truth": image,
        f"least squares: {decibels((plain - image) ** 2)}": plain,
        f"reconstruct: {decibels((found.mean - image) ** 2)}": found.mean,
        f"error map, which predicts {decibels(found.var)}": np.sqrt(found.var / found.var.max()),
    }
    figure, panels = new_figure(len(views), size=(2.5, 2.9))
    for panel, (caption, view), shades in zip(panels, views.items(), [*[colors] * 3, "magma"], strict=True):
        panel.imshow(view, cmap=shades, vmin=0, vmax=1, interpolation="nearest")
        panel.set_title(caption, fontsize=9)
        panel.set_axis_off()
    figure.suptitle(title)
    save(figure, out)
    print(*list(views)[1:], sep="\n")
