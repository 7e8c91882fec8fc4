"""What theory says of a planted model at large N: its errors at each rate, and where it changes phase.

Bayes-optimal models are read off one curve of fixed points. A student has no such curve, and is iterated.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike

from jaxmf.channels import Channel
from jaxmf.errors import InputError
from jaxmf.numerics.quadrature import LEGENDRE
from jaxmf.planted.models import GLM, Model, Spiked
from jaxmf.priors import Prior
from jaxmf.theory.curves import Curve, Spectrum, glm_curve, spike_curve
from jaxmf.theory.evolution import state_evolution
from jaxmf.theory.recursion import Evolution
from jaxmf.theory.tables import InputTable, in_double, input_table, output_table

# A function of no arguments that builds a model.
Recipe: TypeAlias = Callable[[], Any]

_NAMES = ("mse", "overlap", "self_overlap", "generalization_error")
_REMEMBERED = 512
_tables: OrderedDict[Any, Any] = OrderedDict()
_lock = threading.Lock()


def _once(tabulate: Callable[..., Any], *parts: Any) -> Any:
    """`tabulate(*parts)`, remembered by value, for the second of the two functions that read it."""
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


def _recipe(model: Model | Recipe) -> Recipe:
    return model if callable(model) else Partial(_itself, model)


def _itself(model: Any) -> Any:
    return model


def _first_prior(make: Recipe) -> Prior:
    return make().prior


def _column_prior(make: Recipe) -> Prior:
    return make().column_prior


def _teacher(make: Recipe) -> tuple[Prior, Channel]:
    model = make()
    return model.prior, model.channel


def _glm_curve(make: Recipe, model: GLM) -> Curve:
    inputs = _once(input_table, Partial(_first_prior, make))
    return glm_curve(inputs, _once(output_table, Partial(_teacher, make), inputs.power), _spectrum(model))


def _factors(make: Recipe, model: Spiked) -> list[InputTable]:
    picks = (_first_prior, _column_prior)[: len(model.priors)]
    return [_once(input_table, Partial(pick, make)) for pick in picks]


def _has_theory(model: GLM) -> bool:
    return model.solver == "vamp" or (model.solver == "amp" and model.spectrum is None)


@eqx.filter_jit
def _evolve(make: Recipe, alpha: Array) -> Evolution:
    model = make()
    return state_evolution(
        model.prior, model.channel, alpha, student=model.believed, learn=model.learn, tol=1e-7
    )


def _evolved(make: Recipe, alpha: np.ndarray) -> dict[str, np.ndarray]:
    with jax.enable_x64(True):
        found = _evolve(in_double(make), alpha)
        return {"mse": np.where(found.converged, found.mse, np.nan)}


def predictions(model: Model | Recipe, alpha: ArrayLike) -> dict[str, np.ndarray]:
    """Where the model's solver ends from its usual start, as N grows. It runs on the host, in float64.

    Args:
        model: A model with concrete parameters, or `jax.tree_util.Partial(function, **parameters)` of a
            function that builds one, which compiles once even if the model holds them in a closure.
        alpha: A vector of rates.

    Returns:
        `theory_mse`, `theory_overlap`, `theory_self_overlap` and, for a `GLM`, `theory_generalization_error`,
        each with a value per rate; NaN where the theory fails. Nothing if the model has no theory.
    """
    rates, make = np.atleast_1d(np.asarray(alpha, float)), _recipe(model)
    model = make()
    try:
        with np.errstate(all="ignore"):
            if isinstance(model, Spiked):
                control = np.array([1 / float(model.var)])
                distinct, place = np.unique(rates if model.column_prior else 0 * rates, return_inverse=True)
                tables = _factors(make, model)
                each = [spike_curve(tables, rate).reached(control) for rate in distinct]
                found = {name: np.concatenate([one[name] for one in each])[place] for name in each[0]}
            elif not _has_theory(model):
                return {}
            elif model.student is None and not model.learn:
                found = _glm_curve(make, model).reached(rates)
            elif model.spectrum is None:
                found = _evolved(make, rates)
            else:
                return {}
    except InputError:
        return {}
    if "overlap" in found:
        found.setdefault("self_overlap", found["overlap"])
    return {f"theory_{name}": found[name] for name in _NAMES if name in found}


def transitions(model: Model | Recipe, alpha: float = 1.0) -> dict[str, float]:
    """Where the model changes phase: rates α for a `GLM`, and variances of the noise for a spike.

    Args:
        model: As for `predictions`.
        alpha: The columns per row of a rectangular spike.

    Returns:
        `weak`, where the solver first beats a blind guess; `information`, where the least possible error
        jumps or vanishes; `algorithmic`, where the solver's does; and for a spike `spectral`, where PCA first
        sees it. Each is NaN where there is no such point. Nothing if the model has no theory.
    """
    model = (make := _recipe(model))()
    try:
        with np.errstate(all="ignore"):
            if isinstance(model, Spiked):
                return _spike_transitions(_factors(make, model), float(alpha))
            if not _has_theory(model):
                return {}
            curve = _glm_curve(make, model)
            information, algorithmic = curve.first_order()
    except InputError:
        return {}
    if model.student is not None or model.learn:
        return {"information": float(information)}
    return {"weak": float(curve.weak), "information": float(information), "algorithmic": float(algorithmic)}


def _spike_transitions(tables: list[InputTable], alpha: float) -> dict[str, float]:
    curve = spike_curve(tables, alpha)
    weak, (information, algorithmic) = curve.weak, curve.first_order()
    if np.isfinite(weak):
        # With a mean of zero, success is to beat the blind guess at all.
        information, algorithmic = np.fmin(information, weak), weak
    controls = {"weak": weak, "information": information, "algorithmic": algorithmic}
    spectral = tables[0].power * tables[-1].power * (alpha**0.5 if len(tables) == 2 else 1)
    return {**{name: float(1 / control) for name, control in controls.items()}, "spectral": spectral}
