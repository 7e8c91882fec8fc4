"""Compressed sensing with a designed, seeded matrix of fast transforms."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from scipy.interpolate import PchipInterpolator

from jaxmf import channels, operators, priors, theory
from jaxmf.dense.amp import amp
from jaxmf.numerics.arrays import average
from jaxmf.numerics.keys import fast_key
from jaxmf.operators.coupled import MOST_ENTRIES
from jaxmf.problems.sensing import compressed
from jaxmf.problems.sensing.compressed import BP, EXACT_MSE, LIMIT
from jaxmf.sweeps import Cell, Parameter, Problem

DESIGN = r"$\alpha_\mathrm{seeded}$"
# The line of the designs' reach is drawn through this many densities; each costs an optimization.
DESIGNS_PER_LINE = 5
# Vectors of length N that a solve holds.
VECTORS = 40


@functools.cache
def _lowest_design(rho: Any, n: int, dtype: str, max_steps: int) -> operators.Profile:
    with jax.enable_x64(True):
        return theory.design_seeding(priors.GaussBernoulli(rho), None, n, dtype=dtype, max_steps=max_steps)


def _design(rho: float, cell: Cell) -> operators.Profile:
    return _lowest_design(round(float(rho), 6), int(cell["n"]), cell["dtype"], int(cell["max_steps"]))


@eqx.filter_jit
def _simulate(
    key: PRNGKeyArray, F: operators.Operator, prior: priors.Prior, **options: Any
) -> dict[str, Array]:
    x = prior.sample(fast_key(key), F.shape[1:])
    solution = amp(F, F.mv(x), prior, channels.Gaussian(), **options)
    return {"mse": average((solution.mean - x) ** 2), "steps": solution.steps, "status": solution.status}


class SeededSensing(Problem):
    """Each density gets the design of lowest rate, scaled to the cell's α. Success is an MSE below 1e-6."""

    name = "seeded-sensing"
    parameters = {
        "rho": Parameter(0.4, r"signal density $\rho$", low=0.005, high=0.95),
        "alpha": Parameter(0.5, r"measurement rate $\alpha = M/N$", low=0.01, high=2),
        "n": Parameter(2**14, "size $N$", low=2**11, high=MOST_ENTRIES // 4),
        "max_steps": Parameter(600, low=100, high=20_000),
        "tol": Parameter(1e-5, low=0),
        "dtype": Parameter("float64", choices=("float32", "float64")),
    }
    traceable = False
    views = {"success": "fraction recovered", "steps": "steps to convergence"}
    regions = {"impossible": (None, LIMIT)}

    def memory(self, cell: Cell) -> float:
        return VECTORS * cell["n"] * math.ceil(cell["alpha"]) * np.dtype(cell["dtype"]).itemsize

    def instance(self, key: PRNGKeyArray, cell: Cell) -> Mapping[str, Any]:
        design, (matrix_key, signal_key) = _design(cell["rho"], cell), jax.random.split(key)
        profile = design.at_rate(cell["alpha"])
        F = operators.seeded(matrix_key, profile, cell["n"], pad_to=cell["n"] * math.ceil(cell["alpha"]))
        prior = priors.GaussBernoulli(cell["rho"])
        found = _simulate(signal_key, F, prior, max_steps=cell["max_steps"], tol=cell["tol"])
        return {**found, "success": found["mse"] < EXACT_MSE}

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        if axis != "alpha":
            return {}
        rho = np.asarray(cell["rho"], float)
        knots = np.unique(np.linspace(rho.min(), rho.max(), DESIGNS_PER_LINE))
        reach = [float(np.mean(np.asarray(_design(knot, cell).rates))) for knot in knots]
        plain = compressed.PROBLEM.thresholds(axis, {"rho": rho, "noise": 0.0})
        line = PchipInterpolator(knots, reach)(rho) if len(knots) > 1 else np.full(rho.shape, reach[0])
        return {LIMIT: rho, DESIGN: line, BP: plain[BP]}


PROBLEM = SeededSensing()
