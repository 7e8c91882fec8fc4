"""Random K-XORSAT against its density (Mézard, Ricci-Tersenghi and Zecchina, 2003).

With α(x) = x / (K (1 − e⁻ˣ)^(K − 1)), solutions split into clusters at α_d = min α(x), where a core
survives the removal of leaves. They vanish at α_s = α(x), where x (1 − e⁻ˣ) = K (1 − e⁻ˣ − x e⁻ˣ).
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmf.graphs import random_factors
from jaxmf.problems.xorsat.checker import broken_equations
from jaxmf.problems.xorsat.solver import eliminate
from jaxmf.solve import Status
from jaxmf.sweeps import Cell, Parameter, Problem

DENSEST = 1.25


class Xorsat(Problem):
    """Equations on K random variables with random parities. There are 2^(N × `entropy`) solutions, if any."""

    name = "xorsat"
    parameters = {
        "alpha": Parameter(0.9, r"equations per variable $\alpha$", low=0, high=DENSEST),
        "n": Parameter(1000, "variables $N$", low=10, high=13_000),
        "k": Parameter(3, "variables per equation $K$", low=2, high=10),
    }
    views = {"success": "fraction satisfiable", "entropy": "1 − rank / $N$"}

    def instance(self, key: PRNGKeyArray, cell: Cell) -> Mapping[str, Any]:
        n, k, (wiring, coins) = cell["n"], cell["k"], jax.random.split(key)
        rows, count = np.arange(round(DENSEST * n)), jnp.round(cell["alpha"] * n)
        # The equations past `count` read 0 = 0: their terms go to a row that does not exist.
        terms = jnp.where(rows < count, rows, len(rows) + 1).repeat(k)
        parities = jax.random.bernoulli(coins, shape=rows.shape) & (rows < count)
        system = terms, random_factors(wiring, n, len(rows), k).ravel(), parities
        bits, solvable, rank = eliminate(*system, n)
        success = broken_equations(*system, bits) == 0
        status = jnp.select([success, solvable], [Status.CONVERGED, Status.UNVERIFIED], Status.CONTRADICTION)
        return {"success": success, "steps": rank, "status": status, "entropy": 1 - rank / n}

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        k, x = cell["k"], np.linspace(1e-5, 11, 10**5)
        alpha = x / (k * (1 - np.exp(-x)) ** (k - 1))
        satisfiable = np.interp(k, x / (1 - x / np.expm1(x)), alpha)
        lines = {r"clustering $\alpha_d$": alpha.min(), r"threshold $\alpha_s$": satisfiable}
        return lines if axis == "alpha" else {}


PROBLEM = Xorsat()
