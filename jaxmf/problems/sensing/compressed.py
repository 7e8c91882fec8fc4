"""Compressed sensing: a Gauss–Bernoulli signal, a Gaussian matrix and Bayes-optimal AMP."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxmf import channels, priors, theory
from jaxmf.planted import GLM
from jaxmf.planted.sweep import ALGORITHMIC, ALPHA, SHARED, PlantedProblem
from jaxmf.sweeps import Batch, Cell, Parameter

EXACT_MSE = 1e-6
LIMIT, BP, L1 = r"$\alpha = \rho$", r"$\alpha_\mathrm{BP}$", r"$\alpha_\mathrm{L1}$"


class CompressedSensing(PlantedProblem):
    """Success is an MSE below 1e-6 or, with noise, near that of an oracle who knows the support."""

    name = "compressed-sensing"
    arguments = ("rho", "noise", "adaptive")
    parameters = {
        "rho": Parameter(0.2, r"signal density $\rho$", low=0, high=1),
        "noise": Parameter(0.0, r"noise variance $\Delta$", low=0),
        "alpha": ALPHA,
        **SHARED,
        "adaptive": Parameter(True),
    }
    views = {"success": "fraction recovered", "steps": "steps to convergence"}
    regions = {"impossible": (None, LIMIT), "hard": (LIMIT, BP), "easy": (BP, None)}

    def model(self, rho: Any, noise: Any, adaptive: bool) -> GLM:
        """A cell's model."""
        return GLM(priors.GaussBernoulli(rho), channels.Gaussian(noise), adaptive=adaptive)

    def difficulty(self, batch: Batch) -> np.ndarray:
        # ρ^0.6 is within 0.05 of α_BP, which is near enough for an order.
        return -np.abs(batch.traced["alpha"] - batch.traced["rho"] ** 0.6)

    def succeeded(self, outcomes: Mapping[str, np.ndarray], cells: Cell) -> np.ndarray:
        rho, alpha = cells["rho"], cells["alpha"]
        # Least squares on the known support has MSE Δ ρ / (α − ρ). Near α = ρ that is no feat, hence the cap.
        oracle = np.where(alpha > rho, cells["noise"] * rho / np.maximum(alpha - rho, 1e-12), 0)
        return outcomes["mse"] < np.maximum(EXACT_MSE, np.minimum(5 * oracle, rho / 20))

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        if axis != "alpha":
            return {}
        line = super().thresholds(axis, cell).get(ALGORITHMIC, np.nan)
        if np.any(cell["noise"]):
            return {BP: line}
        return {LIMIT: cell["rho"], BP: line, L1: theory.l1_threshold(cell["rho"])}


PROBLEM = CompressedSensing()
