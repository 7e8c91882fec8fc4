"""Pictures as arrays."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from jaxmf.errors import InputError
from jaxmf.files import atomic

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


def read_picture(path: str | Path) -> np.ndarray:
    """The pixels as a viewer shows them, gray or with a last axis of three colors, in the file's own units.

    Transparent pixels are NaN. Without any, the array has the file's own type.
    """
    try:
        with Image.open(path) as file:
            if (frames := getattr(file, "n_frames", 1)) > 1 and file.format != "MPO":
                raise InputError(f"holds {frames} pictures; save one, or a stack as .npy", path)
            picture = ImageOps.exif_transpose(file)
            if picture.mode[0] in "IF":
                return np.asarray(picture)
            pixels = np.asarray(picture.convert("RGBA"))
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(
            getattr(error, "strerror", None) or f"not a readable picture: {error}", path
        ) from None
    colors, clear = pixels[..., :3], pixels[..., 3:] == 0
    is_gray = (colors == colors[..., :1]).all()
    colors = np.where(clear, np.float32("nan"), colors) if clear.any() else colors
    return colors[..., 0] if is_gray else colors


def write_png(path: str | Path, image: np.ndarray, white: int | None) -> None:
    """Save an image, or its magnitude if it is complex.

    Args:
        path: The file.
        image: Gray, or with a last axis of three colors.
        white: 255 or 65535 if the image is in the units of a picture; None stretches it from black to white.
    """
    image = np.abs(image) if np.iscomplexobj(image) else image
    if white is None:
        image, white = 255 * (image - image.min()) / (np.ptp(image) or 1), 255
    with atomic(path) as scratch:
        Image.fromarray(np.rint(image.clip(0, white)).astype(np.min_scalar_type(white))).save(scratch, "PNG")
