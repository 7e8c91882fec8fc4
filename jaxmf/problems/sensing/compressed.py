"""Compressed sensing: a Gauss–Bernoulli signal, a Gaussian matrix and Bayes-optimal AMP."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jaxmf import channels, priors, theory
from jaxmf.dense.lazy_matrix import Draws, LazySimulation, lazy_memory
from jaxmf.numerics.machine import cores, device_memory, on_cpu, require_memory
from jaxmf.problems.sensing.shared import SENSING_PARAMETERS, SensingProblem, measurements
from jaxmf.solve import Status
from jaxmf.sweeps import Batch, Cell, Config, Parameter, Plan
from jaxmf.sweeps.problem import stack

EXACT_MSE = 1e-6
# On CPU, the lazy matrix overtakes the shared one from about this size on.
LAZY_FROM = 1024

LIMIT, BP, L1 = r"$\alpha = \rho$", r"$\alpha_\mathrm{BP}$", r"$\alpha_\mathrm{L1}$"


class CompressedSensing(SensingProblem):
    """Success is an MSE below 1e-6 or, with noise, near that of an oracle who knows the support."""

    name = "compressed-sensing"
    parameters = {
        "rho": Parameter(0.2, r"signal density $\rho$", low=0, high=1),
        "noise": Parameter(0.0, r"noise variance $\Delta$", low=0),
        **SENSING_PARAMETERS,
        "matrix": Parameter("auto", choices=("auto", "explicit", "lazy")),
    }
    views = {"success": "fraction recovered", "steps": "steps to convergence"}
    regions = {"impossible": (None, LIMIT), "hard": (LIMIT, BP), "easy": (BP, None)}

    def model(self, cell: Cell) -> tuple[priors.GaussBernoulli, channels.Gaussian]:
        return priors.GaussBernoulli(cell["rho"]), channels.Gaussian(cell["noise"])

    def difficulty(self, batch: Batch) -> np.ndarray:
        # ρ^0.6 is within 0.05 of α_BP, which is near enough for an order.
        return -np.abs(batch.traced["alpha"] - batch.traced["rho"] ** 0.6)

    def plan(self, config: Config) -> Plan:
        n, alpha = (max(map(float, config.values(name))) for name in ("n", "alpha"))
        independent = config.values("independent")
        lazy = (n >= LAZY_FROM or all(independent)) if on_cpu() else 16 * alpha * n * n > device_memory()
        given = config.values("matrix")
        return {
            "matrix": ("lazy" if lazy else "explicit") if "auto" in given else ", ".join(map(str, given)),
            "cells": "independent" if all(independent) else "correlated within a trial",
        }

    def split(self, batch: Batch, plan: Plan) -> Iterable[Batch]:
        if not _is_lazy(batch, plan):
            return super().split(batch, plan)
        n, steps = batch.static["n"], int(batch.traced["max_steps"].max())
        size = lazy_memory(n, steps, batch.static["dtype"])
        require_memory(f"an instance with n = {n} and max_steps = {steps}", size)
        # A chunk draws its trial's rows anew, which a few dozen instances amortize; but no core should idle.
        most = min(48 if n <= 2**13 else max(1, 2**19 // n), -(-len(batch) // (2 * cores())))
        groups = [batch] if batch.static["independent"] else batch.by_trial()
        return [chunk for group in groups for chunk in group.pieces(most, size)]

    def run(self, chunk: Batch, plan: Plan) -> Mapping[str, Any]:
        outcomes = self._run_lazy(chunk) if _is_lazy(chunk, plan) else super().run(chunk, plan)
        mse, status = (np.asarray(outcomes[name])[: len(chunk)] for name in ("mse", "status"))
        rho, alpha, noise = (chunk.traced[name] for name in ("rho", "alpha", "noise"))
        # Least squares on the known support has MSE Δ ρ / (α − ρ). Near α = ρ that is no feat, hence the cap.
        oracle = np.where(alpha > rho, noise * rho / np.maximum(alpha - rho, 1e-12), 0)
        bar = np.maximum(EXACT_MSE, np.minimum(5 * oracle, rho / 20))
        return {**outcomes, "success": (mse < bar) & (status != Status.DIVERGED)}

    def _run_lazy(self, chunk: Batch) -> Mapping[str, Any]:
        n, dtype = chunk.static["n"], chunk.static["dtype"]
        simulate = _simulation(self, chunk.static["adaptive"])
        shared = Draws(chunk.trial_key_data(), n, dtype)
        traced = {**chunk.traced, "m": measurements(chunk.traced["alpha"], n)}
        outcomes: list[Mapping[str, Any]] = []
        for row, key_data in enumerate(chunk.key_data):
            draws = Draws(key_data, n, dtype) if chunk.static["independent"] else shared
            outcomes.append(
                simulate(key_data, {name: values[row].item() for name, values in traced.items()}, draws)
            )
        return stack(outcomes)

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        if axis != "alpha":
            return {}
        rho, noise = np.broadcast_arrays(cell["rho"], cell["noise"])
        if noise.any():
            return {BP: np.reshape(_algorithmic(rho.ravel(), noise.ravel()), rho.shape)}
        return {LIMIT: rho, BP: np.reshape(_noiseless(rho.ravel()), rho.shape), L1: theory.l1_threshold(rho)}


@jax.jit
@jax.vmap
def _algorithmic(rho: jax.Array, noise: jax.Array) -> jax.Array:
    return theory.thresholds(priors.GaussBernoulli(rho), channels.Gaussian(noise)).algorithmic


@jax.jit
@jax.vmap
def _noiseless(rho: jax.Array) -> jax.Array:
    """Without noise, α_BP is the top of the curve of fixed points, which compiles sooner than a search."""
    noises = np.geomspace(1e-6, 1e3, 512)
    return theory.fixed_points(priors.GaussBernoulli(rho), channels.Gaussian(), noises).alpha.max()


@functools.cache
def _simulation(problem: SensingProblem, adaptive: bool) -> LazySimulation:
    return LazySimulation(lambda key, cell: problem.instance_of(key, {**cell, "adaptive": adaptive}))


def _is_lazy(batch: Batch, plan: Plan) -> bool:
    return (plan["matrix"] if batch.static["matrix"] == "auto" else batch.static["matrix"]) == "lazy"


PROBLEM = CompressedSensing()
