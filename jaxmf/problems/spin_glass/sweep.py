"""Spin glasses: Weiss and TAP on the SK model, and Bethe–Peierls on random regular graphs."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxmf import theory
from jaxmf.dense.tap import Tap
from jaxmf.graphs import random_regular
from jaxmf.numerics.keys import fast_key, key_from
from jaxmf.numerics.machine import on_cpu, require_memory
from jaxmf.solve import Run, Status, solve_many
from jaxmf.sparse.bp import bp
from jaxmf.sparse.models import ising
from jaxmf.sweeps import Batch, Cell, Config, Parameter, Plan, Problem
from jaxmf.sweeps.parameter import SettingError

AT, CURIE, GLASS = "de Almeida–Thouless", "Curie", "spin-glass instability"
# A start that leans upward lets a ferromagnet order at zero field.
START = 0.5
# Weiss's equations, updated all at once, fall into cycles of period two without this.
WEISS_DAMPING = 0.5
CPU_LANES, ACCELERATOR_LANES, MOST_CELLS = 48, 1024, 4096


def sk_couplings(key: PRNGKeyArray, n: int) -> Array:
    """A symmetric matrix of N(0, 1/n) entries, with a zero diagonal."""
    upper = jnp.triu(jax.random.normal(fast_key(key), (n, n), jnp.float32), 1)
    return (upper + upper.T) / math.sqrt(n)


class SpinGlass(Problem):
    """Success is convergence, which TAP and BP lose where replica symmetry breaks.

    `"tap"` and `"weiss"` have couplings N(bias/n, 1/n); `"bethe"` has ±1 of mean `bias`.
    """

    name = "spin-glass"
    parameters = {
        "temperature": Parameter(1.2, "temperature $T$", positive=True),
        "field": Parameter(0.0, "field $h$"),
        "bias": Parameter(0.0, "ferromagnetic bias $J_0$"),
        "method": Parameter("tap", choices=("tap", "weiss", "bethe")),
        "n": Parameter(1024, "spins $N$", low=2),
        "degree": Parameter(3, low=1, high=100),
        "max_steps": Parameter(300, low=1, high=10**9),
        "tol": Parameter(1e-4, low=0, static=True),
    }
    views = {"success": "fraction converged", "overlap": "overlap $q$", "magnetization": "magnetization $m$"}
    regions = {"glass": (None, AT), "replica-symmetric": (AT, None)}

    def instance(self, key: PRNGKeyArray, cell: Cell) -> Mapping[str, Any]:
        """Bethe–Peierls on one random regular graph. The dense methods go through `run`."""
        graph_key, sign_key = jax.random.split(key)
        n, T = cell["n"], cell["temperature"]
        edges = random_regular(graph_key, n, cell["degree"])
        J = jnp.where(jax.random.uniform(sign_key, (len(edges),)) < (1 + cell["bias"]) / 2, 1, -1) / T
        start = (START * jnp.stack([J, J]),)
        found = bp(
            ising(edges, J, cell["field"] / T, n=n),
            max_steps=cell["max_steps"],
            tol=cell["tol"],
            init=start,
        )
        return _outcome(found.status, found.steps, found.magnetization, -T * found.log_z)

    def plan(self, config: Config) -> Plan:
        return {"cells": "independent for bethe; otherwise correlated within a trial"}

    def split(self, batch: Batch, plan: Plan) -> Iterable[Batch]:
        n = batch.static["n"]
        if batch.static["method"] == "bethe":
            if np.abs(batch.traced["bias"]).max() > 1:
                raise SettingError(
                    "bias", "with the method 'bethe', bias is the mean of ±1: at most 1 in size"
                )
            return super().split(batch, plan)
        require_memory(f"the couplings of {n} spins", size := 12.0 * n * n)
        return [chunk for trial in batch.by_trial() for chunk in trial.pieces(MOST_CELLS, size)]

    def run(self, chunk: Batch, plan: Plan) -> Mapping[str, Any]:
        if chunk.static["method"] == "bethe":
            return super().run(chunk, plan)
        settings = (chunk.static[name] for name in ("n", "method", "max_steps", "tol"))
        cells = {name: values.astype(np.float32) for name, values in chunk.padded().traced.items()}
        return _on_one_matrix(key_from(chunk.trial_key_data()), cells, *settings)

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        if axis != "temperature" or cell["method"] == "weiss":
            return {}
        field, bias = np.broadcast_arrays(cell["field"], cell["bias"])
        lines: dict[str, Any]
        if cell["method"] == "tap":
            lines = {
                AT: theory.at_temperature(field, bias),
                CURIE: np.where((field == 0) & (bias > 1), bias, np.nan),
            }
        else:
            glass, curie = (
                theory.bethe_temperature(cell["degree"], bias, glass=flag) for flag in (True, False)
            )
            lines = {
                GLASS: np.where((field == 0) & (glass >= curie), glass, np.nan),
                CURIE: np.where((field == 0) & (glass < curie), curie, np.nan),
            }
        return {name: line for name, line in lines.items() if np.isfinite(line).any()}


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _on_one_matrix(
    key: PRNGKeyArray, cells: Cell, n: int, method: str, max_steps: int, tol: float
) -> Mapping[str, Any]:
    """All the cells of a trial share their couplings, which turns their steps into one matrix product."""
    J, zeros = sk_couplings(key, n), jnp.zeros(n, jnp.float32)

    def build(cell: Cell) -> Tap:
        beta = 1 / cell["temperature"]
        variance, damping = (beta**2 / n, 0.0) if method == "tap" else (0 * beta, WEISS_DAMPING)
        start = zeros + jnp.where(cell["field"] < 0, -START, START)
        return Tap(J, zeros, beta * cell["field"], variance, start, damping, beta, beta * cell["bias"] / n)

    def finish(cell: Cell, run: Run) -> Any:
        return run.status, run.steps, run.state.m

    def outcome(cell: Cell, status: Array, steps: Array, m: Array) -> Mapping[str, Any]:
        return _outcome(status, steps, m, -cell["temperature"] * build(cell).log_z(m))

    lanes = CPU_LANES if on_cpu() else ACCELERATOR_LANES
    return jax.vmap(outcome)(
        cells, *solve_many(build, finish, cells, lanes=lanes, max_steps=max_steps, tol=tol)
    )


def _outcome(status: Array, steps: Array, m: Array, free_energy: Array) -> Mapping[str, Any]:
    return {
        "success": status == Status.CONVERGED,
        "steps": steps,
        "status": status,
        "overlap": (m * m).mean(),
        "magnetization": m.mean(),
        "free_energy": free_energy / len(m),
    }


PROBLEM = SpinGlass()
