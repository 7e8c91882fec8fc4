"""Error-rate curves of codes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from jaxmf.errors import InputError
from jaxmf.plot.style import COLORS, MARKERS, new_figure
from jaxmf.sparse.ldpc import Point


def error_curves(points: Sequence[Point], title: str = "") -> Figure:
    """Frame and bit error rates with their 95% intervals. A level with no error shows its upper bound.

    Args:
        points: What `ldpc.error_rates` measured at each noise level.
        title: Text above the panel.

    Returns:
        A Matplotlib figure, for `save`.
    """
    if not points:
        raise InputError("there are no points to draw")
    figure, (panel,) = new_figure()
    by_ebn0 = all(point.ebn0 is not None for point in points)
    rows = [(p.ebn0 if by_ebn0 else p.noise, p.fer, *p.fer_interval, p.ber, *p.ber_interval) for p in points]
    x, *columns = np.array(sorted(rows), float).T
    seen = columns[0] > 0
    for (rate, low, high), name, color, marker in zip(
        (columns[:3], columns[3:]), ("frames", "bits"), COLORS, MARKERS, strict=False
    ):
        bars = np.array([rate - low, high - rate])[:, seen]
        panel.errorbar(
            x[seen], rate[seen], bars, color=color, marker=marker, markersize=4, capsize=2, label=name
        )
    if not seen.all():
        panel.plot(
            x[~seen], columns[2][~seen], "v", color=COLORS[0], fillstyle="none", label="no error: upper bound"
        )
    panel.set(xlabel="$E_b/N_0$ (dB)" if by_ebn0 else "noise level", ylabel="error rate", yscale="log")
    panel.set_title(title, fontsize=10, parse_math=False)
    panel.grid(alpha=0.3)
    panel.legend()
    return figure
