"""The free entropy against the error: the landscape that AMP climbs."""

from collections.abc import Sequence

import jax
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from jaxmf import theory
from jaxmf.channels import Channel
from jaxmf.errors import InputError
from jaxmf.plot.style import new_figure
from jaxmf.priors import Prior
from jaxmf.theory.scalar import Model

POINTS = 384


def free_entropy_curves(
    prior: Prior, channel: Channel, alphas: Sequence[float], least_mse: float | None = None
) -> Figure:
    """Draw a curve for each rate, with a dot where AMP stops and a star on the highest maximum.

    Each curve is measured from its value where AMP starts.

    Args:
        prior: The distribution of the signal.
        channel: The distribution of the measurements.
        alphas: The measurement rates.
        least_mse: Where the axis starts; by default at 1e-5 of the prior's variance.

    Returns:
        A Matplotlib figure, for `save`.
    """
    rates = np.sort(np.asarray(alphas, float).ravel())[::-1]
    var = float(jax.jit(lambda *model: Model(*model).var)(prior, channel))
    least_mse = 1e-5 * var if least_mse is None else least_mse
    if not rates.size or not 0 < least_mse < var:
        raise InputError(
            f"give at least one alpha, and a least_mse between 0 and the prior's variance {var:g}"
        )
    mse = np.geomspace(least_mse, var * (1 - 1e-4), POINTS)
    curves = np.asarray(theory.free_entropy(prior, channel, rates[:, None], mse))
    stops = np.abs(
        np.log(mse / np.asarray(theory.state_evolution(prior, channel, rates).mse)[:, None])
    ).argmin(1)

    figure, (panel,) = new_figure(size=(6.8, 4.6))
    colors = colormaps["viridis"](np.linspace(0, 0.85, len(rates)))
    for rate, curve, stop, color in zip(rates, curves, stops, colors, strict=True):
        height = curve - curve[-1]
        panel.plot(mse, height, color=color, label=rf"$\alpha$ = {rate:.3g}")
        panel.plot(mse[height.argmax()], height.max(), "*", color=color, markersize=15, clip_on=False)
        panel.plot(
            mse[stop], height[stop], "o", color="white", markeredgecolor=color, markersize=6, clip_on=False
        )
    panel.plot([], [], "o", color="white", markeredgecolor="black", label="where AMP stops")
    panel.plot([], [], "*", color="black", markersize=11, label="Bayes-optimal")
    panel.set(xscale="log", xlabel="mean squared error", ylabel=r"free entropy $\Phi - \Phi_\mathrm{start}$")
    # A curve's plunge toward no error says nothing, and would flatten the maxima.
    panel.set_ylim(bottom=max(panel.get_ylim()[0], -panel.get_ylim()[1]))
    panel.legend(fontsize=9)
    return figure
