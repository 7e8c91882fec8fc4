"""The look that all figures share. No global Matplotlib state is touched."""

import io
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
    """A figure and a flat array of its panels, each of `size` inches."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure as PNG, PDF or SVG, by the path's suffix."""
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"a figure's name must end in {', '.join(FORMATS)}", path)
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=DPI)


def warm_up() -> None:
    """Load the fonts and the parser of formulas, which the first figure would otherwise wait for."""
    figure, (panel,) = new_figure(size=(3, 2))
    figure.colorbar(panel.pcolormesh([[0, 1]], rasterized=True))
    panel.plot([], label=r"$\alpha_\mathrm{BP} = M/N$")
    panel.legend()
    figure.savefig(io.BytesIO(), dpi=DPI)
