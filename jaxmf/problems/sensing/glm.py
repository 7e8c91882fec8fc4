"""Generalized linear models: any built-in prior seen through any built-in channel, by Bayes-optimal AMP."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxmf import channels, priors
from jaxmf.planted import GLM
from jaxmf.planted.sweep import ALPHA, PHASES, SHARED, PlantedProblem
from jaxmf.sweeps import Cell, Parameter

# Each is built from the density ρ, or from the noise variance; those that have no such parameter ignore it.
PRIORS: dict[str, Callable[[Any], priors.Prior]] = {
    "binary": lambda rho: priors.Binary(),
    "gaussian": lambda rho: priors.Gaussian(),
    "gauss-bernoulli": priors.GaussBernoulli,
    "non-negative": priors.NonNegative,
    "laplace": lambda rho: priors.Laplace(0.5**0.5, rho),
}
CHANNELS: dict[str, Callable[[Any], channels.Channel]] = {
    "sign": channels.Sign,
    "gaussian": channels.Gaussian,
    "abs": channels.Abs,
    "quantized": lambda noise: channels.Quantized.uniform(3, 0.5, noise),
    "outliers": channels.Outliers,
    "logistic": lambda noise: channels.Logistic(),
    "poisson": lambda noise: channels.Poisson(),
}


class Glm(PlantedProblem):
    """By default the binary perceptron learning from a teacher. Success is an MSE below `goal`."""

    name = "glm"
    arguments = ("prior", "channel", "rho", "noise", "adaptive")
    parameters = {
        "prior": Parameter("binary", choices=tuple(PRIORS)),
        "channel": Parameter("sign", choices=tuple(CHANNELS)),
        "rho": Parameter(0.2, r"signal density $\rho$", positive=True, high=1),
        "noise": Parameter(0.0, r"noise variance $\Delta$", low=0),
        "goal": Parameter(1e-4, positive=True),
        "alpha": dataclasses.replace(ALPHA, default=1.6),
        **SHARED,
        "n": dataclasses.replace(SHARED["n"], default=2048),
        "adaptive": Parameter(True),
    }
    regions = PHASES

    def model(self, prior: str, channel: str, rho: Any, noise: Any, adaptive: bool) -> GLM:
        """A cell's model."""
        return GLM(PRIORS[prior](rho), CHANNELS[channel](noise), adaptive=adaptive)

    def succeeded(self, outcomes: Mapping[str, np.ndarray], cells: Cell) -> np.ndarray:
        return outcomes["mse"] < cells["goal"]


PROBLEM = Glm()
