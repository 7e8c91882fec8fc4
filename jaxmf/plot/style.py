"""The look that all figures share. No global Matplotlib state is touched."""

import os
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from jaxmf.errors import InputError
from jaxmf.files import atomic

DPI = 150
FORMATS = (".png", ".pdf", ".svg")

# Okabe and Ito's colors, which color-blind readers tell apart; dashes and markers carry the same in gray.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES: tuple[Any, ...] = (":", "-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))
MARKERS = "osD^vPX"


def new_figure(columns: int = 1, rows: int = 1, size: tuple[float, float] = (5.2, 4.3)) -> tuple[Figure, Any]:
    """An empty figure in the common style.

    Args:
        columns: Panels side by side.
        rows: Panels one above another.
        size: The width and height of a panel, in inches.

    Returns:
        The figure, and a flat array of its panels.
    """
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure, whole or not at all.

    Args:
        figure: A Matplotlib figure.
        path: Its suffix chooses PNG, PDF or SVG.
    """
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"a figure's name must end in {', '.join(FORMATS)}", path)
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=DPI)
