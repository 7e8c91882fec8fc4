"""Where success changes along an axis, and where that is heading as the size grows."""

from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from jaxmf.errors import InputError

if TYPE_CHECKING:
    import xarray

_CENTERS, _WIDTHS, _ZOOMS = 65, 48, 4


def fit_transition(
    results: "xarray.Dataset", along: str, *, variable: str = "success", confidence: float = 0.95
) -> "xarray.Dataset":
    """Fit P(success) = 1 / (1 + exp(−(x − position) / width)) along an axis, for each value of the others.

    The interval is that of the profile likelihood, which stays honest when the outcomes jump from none to
    all between two points. It takes the instances as independent, as those of `refine` are.

    Args:
        results: What `sweep` or `refine` returned.
        along: The axis x.
        variable: A true-or-false outcome.
        confidence: The chance that the interval holds the position.

    Returns:
        `position` with its interval `low`, `high`, and `width`, which is negative where success falls. All
        are NaN where the data do not place a transition inside the axis.
    """
    import xarray

    if along not in results.coords or results[along].dtype.kind not in "if" or along == "trial":
        raise InputError(f"{along!r} is not a numeric axis of the results")
    if variable not in results or not np.isin(results[variable], (0, 1)).all():
        raise InputError(f"the results have no true-or-false variable {variable!r}")
    if not 0 < confidence < 1:
        raise InputError(f"confidence must be between 0 and 1, got {confidence}")
    line = [along if along in results.dims else "point"]
    fitted = xarray.apply_ufunc(
        _fit,
        results[along].astype(float),
        results[variable].sum("trial"),
        kwargs={"trials": results.sizes["trial"], "drop": _normal_quantile(confidence) ** 2 / 2},
        input_core_dims=[line, line],
        output_core_dims=[[]] * 4,
        vectorize=True,
    )
    variables = dict(zip(("position", "low", "high", "width"), fitted, strict=True))
    return xarray.Dataset(variables, attrs={**results.attrs, "along": along, "confidence": confidence})


def _normal_quantile(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def _fit(x: np.ndarray, wins: np.ndarray, trials: int, drop: float) -> tuple[float, ...]:
    """Search a grid of positions and widths, then zoom in on the positions within `drop` of the best."""
    nothing = (np.nan,) * 4
    if len(x) < 2 or not wins.min() < trials / 2 < wins.max():
        return nothing
    direction = 1 if np.cov(x, wins)[0, 1] >= 0 else -1
    widths = direction * np.geomspace(np.diff(np.sort(x)).min() / 50, np.ptp(x), _WIDTHS)

    def log_likelihood(centers: np.ndarray, widths: np.ndarray) -> np.ndarray:
        z = (x - centers[:, None, None]) / widths[:, None]
        lesser = np.log1p(np.exp(-np.minimum(np.abs(z), 30)))
        return np.minimum(z, 0) @ wins - np.maximum(z, 0) @ (trials - wins) - trials * lesser.sum(-1)

    low, high = x.min(), x.max()
    for _ in range(_ZOOMS):
        centers = np.linspace(low, high, _CENTERS)
        profile = log_likelihood(centers, widths).max(1)
        inside = np.flatnonzero(profile >= profile.max() - drop)
        low, high = centers.take([inside[0] - 1, inside[-1] + 1], mode="clip")
    if low == x.min() and high == x.max() and len(x) > 2:
        return nothing
    # Outcomes that jump between two points make the likelihood flat there; take the middle of the plateau.
    position = centers[profile >= profile.max() - 1e-3].mean()
    widths = direction * np.geomspace(abs(widths[0]), abs(widths[-1]), 20 * _WIDTHS)
    return position, low, high, widths[log_likelihood(position[None], widths).argmax()]


def finite_size_scaling(
    fit: "xarray.Dataset", size: str = "n", *, exponent: float | None = None
) -> "xarray.Dataset":
    """Extrapolate a fitted transition to infinite size: position(N) = position + amplitude · N^(−exponent).

    Args:
        fit: What `fit_transition` returned for a sweep with `size` as an axis.
        size: The name of that axis.
        exponent: 1/ν. By default it is measured, from width(N) ∝ N^(−exponent).

    Returns:
        `position`, `low`, `high`, `amplitude` and `exponent`. The interval takes the exponent as known,
        and widens if the points scatter more than their own intervals allow. All are NaN where fewer than
        two sizes have a fit.
    """
    import xarray

    if fit.sizes.get(size, 0) < 2:
        raise InputError(f"finite-size scaling needs an axis {size!r} with at least two sizes")
    quantile = _normal_quantile(fit.attrs["confidence"])

    def extrapolate(
        n: np.ndarray, position: np.ndarray, error: np.ndarray, width: np.ndarray
    ) -> tuple[float, ...]:
        n, position, error, width = (values[np.isfinite(position)] for values in (n, position, error, width))
        if len(n) < 2:
            return (np.nan,) * 5
        power = -np.polyfit(np.log(n), np.log(np.abs(width)), 1)[0] if exponent is None else exponent
        if power <= 1e-6:
            return np.nan, np.nan, np.nan, np.nan, power
        (amplitude, limit), covariance = np.polyfit(n**-power, position, 1, w=1 / error, cov="unscaled")
        scatter = np.sum(((position - limit - amplitude * n**-power) / error) ** 2) / max(len(n) - 2, 1)
        half = quantile * np.sqrt(covariance[1, 1] * max(scatter, 1))
        return limit, limit - half, limit + half, amplitude, power

    inputs = fit[size].astype(float), fit.position, (fit.high - fit.low) / (2 * quantile), fit.width
    dims = {"input_core_dims": [[size]] * 4, "output_core_dims": [[]] * 5}
    fitted = xarray.apply_ufunc(extrapolate, *inputs, vectorize=True, **dims)  # type: ignore[arg-type]
    names = ("position", "low", "high", "amplitude", "exponent")
    return xarray.Dataset(dict(zip(names, fitted, strict=True)), attrs=fit.attrs)
