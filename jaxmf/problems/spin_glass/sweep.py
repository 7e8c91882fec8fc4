"""Spin glasses: Weiss and TAP on the SK model, and Bethe–Peierls on random regular graphs."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxmf import theory
from jaxmf.dense.tap import Tap
from jaxmf.graphs import random_regular
from jaxmf.numerics.keys import key_from
from jaxmf.planted.instance import Instance, Maker
from jaxmf.planted.matrices import Ensemble, RandomMatrix
from jaxmf.planted.products import Multiply
from jaxmf.planted.scheduling import MATRIX, MatrixProblem
from jaxmf.solve import Run, Status
from jaxmf.sparse.bp import bp
from jaxmf.sparse.models import ising
from jaxmf.sweeps import Batch, Cell, Config, Parameter, Plan, Problem
from jaxmf.sweeps.parameter import SettingError

AT, CURIE, GLASS = "de Almeida–Thouless", "Curie", "spin-glass instability"
# A start that leans upward lets a ferromagnet order at zero field.
START = 0.5
# Weiss's equations, updated all at once, fall into cycles of period two without this.
WEISS_DAMPING = 0.5


class _SherringtonKirkpatrick(Instance):
    """TAP on couplings N(bias/n, 1/n), or with no `reaction`, Weiss's equations."""

    temperature: Array
    field: Array
    bias: Array
    reaction: bool

    def draw(self, multiply: Multiply) -> None:
        return None

    def iteration(self, data: None, multiply: Multiply) -> Tap:
        J, n, beta = RandomMatrix(self.ensemble, multiply, self.m), self.ensemble.n, 1 / self.temperature
        variance, damping = (beta**2 / n, 0.0) if self.reaction else (0 * beta, WEISS_DAMPING)
        start = jnp.full(n, jnp.where(self.field < 0, -START, START), jnp.float32)
        return Tap(J, 0 * start, beta * self.field, variance, start, damping, beta, beta * self.bias / n)

    def outcome(self, data: None, run: Run, multiply: Multiply) -> dict[str, Array]:
        log_z = self.iteration(data, multiply).log_z(run.state.m)
        return _outcome(run.status, run.steps, run.state.m, -self.temperature * log_z)


@dataclasses.dataclass(frozen=True)
class _Maker:
    n: int
    method: str

    def __call__(self, words: Array, cell: Cell, rows: int) -> Instance:
        limits = key_from(words), cell["m"], cell["max_steps"], cell["tol"]
        ensemble = Ensemble("hollow", self.n, self.n, np.dtype(np.float32))
        return _SherringtonKirkpatrick(
            *limits, ensemble, cell["temperature"], cell["field"], cell["bias"], self.method == "tap"
        )


class SpinGlass(MatrixProblem):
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
        "matrix": MATRIX,
    }
    # Half of a diagram never converges, and long runs favor the stored matrix.
    lazy_from = 8192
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

    def maker(self, batch: Batch, lazy: bool) -> tuple[Maker, dict[str, Any]]:
        cells = {name: values.astype(np.float32) for name, values in batch.traced.items()}
        return _Maker(batch.static["n"], batch.static["method"]), cells

    def plan(self, config: Config) -> Plan:
        dense = super().plan(config) if set(config.values("method")) != {"bethe"} else {}
        return dense | {"cells": "independent for bethe; otherwise correlated within a trial"}

    def split(self, batch: Batch, plan: Plan) -> Iterable[Batch]:
        if batch.static["method"] != "bethe":
            return super().split(batch, plan)
        if np.abs(batch.traced["bias"]).max() > 1:
            raise SettingError("bias", "with the method 'bethe', bias is the mean of ±1: at most 1 in size")
        return Problem.split(self, batch, plan)

    def run(self, chunk: Batch, plan: Plan) -> Mapping[str, Any]:
        return (
            Problem.run(self, chunk, plan) if chunk.static["method"] == "bethe" else super().run(chunk, plan)
        )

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


def _outcome(status: Array, steps: Array, m: Array, free_energy: Array) -> dict[str, Array]:
    return {
        "success": status == Status.CONVERGED,
        "steps": steps,
        "status": status,
        "overlap": (m * m).mean(),
        "magnetization": m.mean(),
        "free_energy": free_energy / len(m),
    }


PROBLEM = SpinGlass()
