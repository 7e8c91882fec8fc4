"""Sparse PCA: a sparse spike in a symmetric Gaussian matrix, and Bayes-optimal low-rank AMP."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, PRNGKeyArray

from jaxmf import priors
from jaxmf.numerics.arrays import inner
from jaxmf.planted import Spiked
from jaxmf.planted.predictions import predictions, transitions
from jaxmf.planted.sweep import SHARED, PlantedProblem
from jaxmf.sweeps import Batch, Cell, Config, Parameter, Plan

LIMIT, AMP = r"$\lambda_\mathrm{IT}$", r"$\lambda_\mathrm{AMP} = \lambda_\mathrm{PCA}$"
SUCCESS = 0.1


class _Normalized(priors.GaussBernoulli):
    """A sparse spike has few entries, and its norm would blur λ unless it were fixed."""

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
        x = super().sample(key, shape, dtype)
        return x * jnp.sqrt(x.size * self.rho / jnp.maximum(inner(x, x), 1e-30))


class SparsePca(PlantedProblem):
    """The signal-to-noise ratio is λ = ρ² / Δ. The overlap is the squared cosine; success is above 0.1."""

    name = "low-rank"
    arguments = ("rho", "snr")
    parameters = {
        "rho": Parameter(0.1, r"density $\rho$", positive=True, high=1),
        "snr": Parameter(2.0, r"signal-to-noise ratio $\lambda = \rho^2 / \Delta$", positive=True),
        **SHARED,
        "n": dataclasses.replace(SHARED["n"], default=1024, low=2),
        "tol": Parameter(1e-3, low=0),
    }
    views = {
        "overlap": "squared cosine with the spike",
        "overlap_theory": "state evolution",
        "steps": "steps to convergence",
    }
    regions = {"impossible": (None, LIMIT), "hard": (LIMIT, AMP), "easy": (AMP, None)}

    def model(self, rho: Any, snr: Any) -> Spiked:
        """A cell's model."""
        return Spiked(_Normalized(rho), rho**2 / snr)

    def succeeded(self, outcomes: Mapping[str, np.ndarray], cells: Cell) -> np.ndarray:
        return _squared_cosine(outcomes, cells["rho"]) > SUCCESS

    def run(self, chunk: Batch, plan: Plan) -> Mapping[str, Any]:
        outcomes, rho = dict(super().run(chunk, plan)), chunk.traced["rho"]
        predicted = np.empty(len(chunk))
        for one in np.unique(rho).tolist():
            var = one**2 / chunk.traced["snr"][rho == one]
            found = predictions(self.recipe({"rho": one, "snr": 1.0}), np.ones(len(var)), var)
            predicted[rho == one] = found["theory_overlap"]
        outcomes |= {"overlap": _squared_cosine(outcomes, rho), "overlap_theory": np.float32(predicted / rho)}
        del outcomes["self_overlap"]
        return outcomes

    def predictions(self, config: Config) -> Mapping[str, np.ndarray]:
        found = super().predictions(config)
        rho = np.reshape([(config.parameters | cell)["rho"] for cell in config.cells()], config.shape)
        return {"theory_mse": found["theory_mse"], "theory_overlap": found["theory_overlap"] / rho}

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        if axis != "snr":
            return {}
        rho = np.asarray(cell["rho"], float)
        limit = [
            transitions(self.recipe({"rho": one, "snr": 1.0}))["information"] for one in rho.ravel().tolist()
        ]
        return {LIMIT: rho**2 / np.reshape(limit, rho.shape), AMP: np.ones_like(rho)}


def _squared_cosine(outcomes: Mapping[str, np.ndarray], rho: np.ndarray) -> np.ndarray:
    overlap = outcomes["overlap"]
    return (overlap**2 / np.maximum(rho * outcomes["self_overlap"], 1e-30)).astype(overlap.dtype)


PROBLEM = SparsePca()
