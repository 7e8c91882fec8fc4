"""Generalized linear models: any built-in prior seen through any built-in channel, by Bayes-optimal AMP."""

from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxmf import channels, priors, theory
from jaxmf.dense import shared_matrix
from jaxmf.dense.amp import DampedAmp
from jaxmf.dense.start import first_estimate
from jaxmf.numerics.arrays import inner
from jaxmf.operators import Operator
from jaxmf.problems.sensing.shared import SENSING_PARAMETERS, SensingProblem
from jaxmf.solve import Run, Status
from jaxmf.sweeps import Batch, Cell, Parameter, Plan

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
INFORMATION, ALGORITHMIC = r"$\alpha_\mathrm{IT}$", r"$\alpha_\mathrm{AMP}$"


class _PhaseRetrieval(shared_matrix.Instance):
    """It needs a spectral start, and cannot tell x from −x."""

    def solver(self, F: Operator, y: Array) -> DampedAmp:
        iteration = super().solver(F, y)
        # The zero rows that pad the matrix must not lower the mean of y², by which the start is scaled.
        real = jnp.arange(len(y)) < self.m
        y = jnp.where(real, y, jnp.sqrt(inner(real * y, y) / self.m))
        start = first_estimate(F, y, self.prior, self.channel, None)
        return eqx.tree_at(lambda amp: (amp.first.mean, amp.first.var), iteration, start)

    def outcome(self, x: Array, mean: Array, run: Run) -> dict[str, Array]:
        return super().outcome(x, jnp.where(inner(x, mean) < 0, -mean, mean), run)


class Glm(SensingProblem):
    """By default the binary perceptron learning from a teacher. Success is an MSE below `goal`."""

    name = "glm"
    parameters = {
        "prior": Parameter("binary", choices=tuple(PRIORS)),
        "channel": Parameter("sign", choices=tuple(CHANNELS)),
        "rho": Parameter(0.2, r"signal density $\rho$", positive=True, high=1),
        "noise": Parameter(0.0, r"noise variance $\Delta$", low=0),
        "goal": Parameter(1e-4, positive=True),
        **SENSING_PARAMETERS,
        "alpha": Parameter(1.6, r"measurement rate $\alpha = M/N$", positive=True, high=1000),
        "n": Parameter(2048, "size $N$", low=1, high=10**9),
    }
    views = {"success": "fraction recovered", "mse": "mean squared error"}
    regions = {
        "impossible": (None, INFORMATION),
        "hard": (INFORMATION, ALGORITHMIC),
        "easy": (ALGORITHMIC, None),
    }

    def model(self, cell: Cell) -> tuple[priors.Prior, channels.Channel]:
        return PRIORS[cell["prior"]](cell["rho"]), CHANNELS[cell["channel"]](cell["noise"])

    def instance_of(self, key: PRNGKeyArray, cell: Cell) -> shared_matrix.Instance:
        instance = super().instance_of(key, cell)
        return _PhaseRetrieval(**vars(instance)) if cell["channel"] == "abs" else instance

    def run(self, chunk: Batch, plan: Plan) -> Mapping[str, Any]:
        outcomes = super().run(chunk, plan)
        mse, status = (np.asarray(outcomes[name])[: len(chunk)] for name in ("mse", "status"))
        return {**outcomes, "success": (mse < chunk.traced["goal"]) & (status != Status.DIVERGED)}

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        if axis != "alpha":
            return {}
        rho, noise = np.broadcast_arrays(cell["rho"], cell["noise"])
        found = [
            theory.thresholds(*self.model({**cell, "rho": one, "noise": other}))
            for one, other in zip(rho.ravel(), noise.ravel(), strict=True)
        ]
        lines = jax.tree.map(lambda *values: np.reshape(values, rho.shape), *found)
        named = {INFORMATION: lines.information, ALGORITHMIC: lines.algorithmic}
        return {name: line for name, line in named.items() if np.isfinite(line).any()}


PROBLEM = Glm()
