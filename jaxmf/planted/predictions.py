"""What theory says of a planted model at large N: its errors at each rate, and where it changes phase.

Bayes-optimal models are read off one curve of fixed points. A student has no such curve, and is iterated.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from jaxmf.errors import InputError
from jaxmf.numerics.quadrature import LEGENDRE
from jaxmf.planted.models import GLM, Model, Spiked
from jaxmf.theory.curves import Curve, Spectrum, glm_curve, spike_curve
from jaxmf.theory.evolution import state_evolution
from jaxmf.theory.tables import in_double, input_table, output_table

_NAMES = ("mse", "overlap", "self_overlap", "generalization_error")
_REMEMBERED = 512
_tables: OrderedDict[Any, Any] = OrderedDict()
_lock = threading.Lock()


def _once(tabulate: Callable[..., Any], *parts: Any) -> Any:
    """`tabulate(*parts)`, remembered by value: a sweep's models share their priors and channels."""
    leaves, structure = jax.tree.flatten(parts)
    key = tabulate, structure, *((np.shape(x), np.asarray(x).tobytes()) for x in leaves)
    with _lock:
        if key not in _tables:
            _tables[key] = tabulate(*parts)
            if len(_tables) > _REMEMBERED:
                _tables.popitem(last=False)
        return _tables[key]


def _spectrum(model: GLM) -> Spectrum | None:
    """Gauss–Legendre panels over the quantiles, which shrink toward both ends."""
    if model.spectrum is None:
        return None
    half = np.array([0, 1e-4, 2e-3, 0.02, 0.06, 0.125, 0.2, 0.25, 0.3, 1 / 3, 0.4])
    ends = np.concatenate([half, [0.5], 1 - half[::-1]])
    widths = np.diff(ends)[:, None] / 2
    quantiles, weights = (
        (ends[:-1, None] + widths * (1 + LEGENDRE[0])).ravel(),
        (widths * LEGENDRE[1]).ravel(),
    )
    with jax.enable_x64(True):
        values = np.broadcast_to(np.asarray(model.spectrum(jnp.asarray(quantiles)), float), quantiles.shape)
    squares, place = np.unique(values**2, return_inverse=True)
    return Spectrum(squares / (weights @ values**2), np.bincount(place, weights))


def _glm_curve(model: GLM) -> Curve:
    inputs = _once(input_table, model.prior)
    return glm_curve(inputs, _once(output_table, model.prior, model.channel, inputs.power), _spectrum(model))


def _spike_curve(model: Spiked, alpha: float) -> Curve:
    rows, *columns = (_once(input_table, prior) for prior in model.priors)
    return spike_curve(rows, columns[0] if columns else None, alpha)


def _has_theory(model: GLM) -> bool:
    return model.solver == "vamp" or (model.solver == "amp" and model.spectrum is None)


def _evolved(model: GLM, alpha: np.ndarray) -> dict[str, np.ndarray]:
    with jax.enable_x64(True):
        model = in_double(model)
        found = state_evolution(
            model.prior, model.channel, alpha, student=model.believed, learn=model.learn, tol=1e-7
        )
        return {"mse": np.where(found.converged, found.mse, np.nan)}


def predictions(model: Model, alpha: ArrayLike) -> dict[str, np.ndarray]:
    """Where the model's solver ends from its usual start, as N grows. It runs on the host, in float64.

    Args:
        model: A model with concrete parameters.
        alpha: A vector of rates.

    Returns:
        `theory_mse`, `theory_overlap`, `theory_self_overlap` and, for a `GLM`, `theory_generalization_error`,
        each with a value per rate; NaN where the theory fails. Nothing if the model has no theory.
    """
    rates = np.atleast_1d(np.asarray(alpha, float))
    try:
        with np.errstate(all="ignore"):
            if isinstance(model, Spiked):
                control = np.array([1 / float(model.var)])
                distinct, place = np.unique(rates if model.column_prior else 0 * rates, return_inverse=True)
                each = [_spike_curve(model, rate).reached(control) for rate in distinct]
                found = {name: np.concatenate([one[name] for one in each])[place] for name in each[0]}
            elif not _has_theory(model):
                return {}
            elif model.student is None and not model.learn:
                found = _glm_curve(model).reached(rates)
            elif model.spectrum is None:
                found = _evolved(model, rates)
            else:
                return {}
    except InputError:
        return {}
    if "overlap" in found:
        found.setdefault("self_overlap", found["overlap"])
    return {f"theory_{name}": found[name] for name in _NAMES if name in found}


def transitions(model: Model, alpha: float = 1.0) -> dict[str, float]:
    """Where the model changes phase: rates α for a `GLM`, and variances of the noise for a spike.

    Args:
        model: A model with concrete parameters.
        alpha: The columns per row of a rectangular spike.

    Returns:
        `weak`, where the solver first beats a blind guess; `information`, where the least possible error
        jumps or vanishes; `algorithmic`, where the solver's does; and for a spike `spectral`, where PCA first
        sees it. Each is NaN where there is no such point. Nothing if the model has no theory.
    """
    try:
        with np.errstate(all="ignore"):
            if isinstance(model, Spiked):
                return _spike_transitions(model, float(alpha))
            if not _has_theory(model):
                return {}
            curve = _glm_curve(model)
            information, algorithmic = curve.first_order()
    except InputError:
        return {}
    if model.student is not None or model.learn:
        return {"information": float(information)}
    return {"weak": float(curve.weak), "information": float(information), "algorithmic": float(algorithmic)}


def _spike_transitions(model: Spiked, alpha: float) -> dict[str, float]:
    curve = _spike_curve(model, alpha)
    weak, (information, algorithmic) = curve.weak, curve.first_order()
    if np.isfinite(weak):
        # With a mean of zero, success is to beat the blind guess at all.
        information, algorithmic = np.fmin(information, weak), weak
    first, last = (_once(input_table, prior).power for prior in (model.priors[0], model.priors[-1]))
    controls = {"weak": weak, "information": information, "algorithmic": algorithmic}
    spectral = first * last * (alpha**0.5 if model.column_prior else 1)
    return {**{name: float(1 / control) for name, control in controls.items()}, "spectral": spectral}
