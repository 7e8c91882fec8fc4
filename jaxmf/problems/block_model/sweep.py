"""The planted partition: belief propagation with the true parameters, on either side of detectability."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from jaxmf.graphs.network import simple_edges
from jaxmf.numerics.keys import generator
from jaxmf.problems.block_model.communities import fit_blocks
from jaxmf.sweeps import Cell, Parameter, Problem

# A guess reaches an overlap of a few times 1 / √n.
CHANCE = 5
DETECTABILITY = r"$|c_\mathrm{in} - c_\mathrm{out}| = q \sqrt{c}$"


def planted_affinity(groups: int, epsilon: float) -> NDArray[np.float64]:
    """c_ab / c for equal groups with c_out = ε c_in."""
    return groups * (epsilon + (1 - epsilon) * np.eye(groups)) / (1 + (groups - 1) * epsilon)


def planted_partition(
    n: int, groups: int, degree: float, epsilon: float, seed: Any = 0
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The edges and labels of a graph of equal groups, with this mean degree and c_out = ε c_in."""
    rng = generator(seed)
    m, members = rng.poisson(n * degree / 2), rng.permutation(n)
    bounds = np.arange(groups + 1) * n // groups
    first = rng.integers(groups, size=m)
    inside = rng.random(m) < planted_affinity(groups, epsilon)[0, 0] / groups
    sides = np.stack([first, np.where(inside, first, (first + rng.integers(1, groups, size=m)) % groups)], 1)
    labels = np.empty(n, np.int64)
    labels[members] = np.repeat(np.arange(groups), np.diff(bounds))
    return simple_edges(members[rng.integers(bounds[sides], bounds[sides + 1])], n), labels


def detectability(groups: ArrayLike, degree: ArrayLike) -> NDArray[np.float64]:
    """The ε = c_out / c_in below which BP detects assortative groups; NaN if the mean degree is under 1."""
    root = np.sqrt(np.asarray(degree, float))
    return np.where(root >= 1, (root - 1) / (root + np.asarray(groups) - 1), np.nan)


def overlap(labels: ArrayLike, truth: ArrayLike) -> float:
    """Agreement under the best naming of the groups: 1 if perfect, and 0 for one group holding every node."""
    found, true = (np.unique(np.asarray(each), return_inverse=True)[1] for each in (labels, truth))
    table = np.zeros((found.max() + 1, true.max() + 1))
    np.add.at(table, (found, true), 1 / len(true))
    chance = table.sum(0).max()
    return float((table[linear_sum_assignment(table, maximize=True)].sum() - chance) / max(1 - chance, 1e-12))


class PlantedPartition(Problem):
    """Success is an overlap above 5 / √n."""

    name = "block-model"
    parameters = {
        "degree": Parameter(3.0, "mean degree $c$", positive=True, high=1000),
        "epsilon": Parameter(0.2, r"$\epsilon = c_\mathrm{out} / c_\mathrm{in}$", low=0),
        "groups": Parameter(2, "groups $q$", low=2, high=64),
        "n": Parameter(10_000, "nodes $N$", low=64, high=10**8),
        "max_steps": Parameter(600, low=1, high=2**31 - 1),
        "tol": Parameter(1e-3, low=0),
    }
    traceable = False
    views = {"overlap": "overlap with the planted groups", "steps": "steps to convergence"}
    regions = {"detectable": (None, DETECTABILITY), "undetected": (DETECTABILITY, None)}

    def memory(self, cell: Cell) -> float:
        return cell["n"] * (1 + cell["degree"] / 2) * (100 + 48 * cell["groups"])

    def instance(self, key: PRNGKeyArray, cell: Cell) -> Mapping[str, Any]:
        n, q = cell["n"], cell["groups"]
        rng = generator(key)
        edges, truth = planted_partition(n, q, cell["degree"], cell["epsilon"], rng)
        # An affinity of exactly zero would make a message infinite.
        parameters = np.full(q, 1 / q), np.maximum(planted_affinity(q, cell["epsilon"]), 1e-6)
        theta, guess = np.full(n, cell["degree"]), rng.standard_normal((q, n))
        fit = fit_blocks(
            edges, theta, guess, parameters, learn=False, max_steps=cell["max_steps"], tol=cell["tol"]
        )
        found = overlap(fit.probabilities.argmax(1), truth)
        steps, status = fit.outcome["steps"], fit.outcome["status"]
        return {"overlap": found, "success": found > CHANCE / n**0.5, "steps": steps, "status": status}

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        if axis == "epsilon":
            return {DETECTABILITY: detectability(cell["groups"], cell["degree"])}
        if axis == "degree":
            epsilon = np.asarray(cell["epsilon"], float)
            gap = np.where(epsilon == 1, np.nan, 1 - epsilon)
            return {DETECTABILITY: ((1 + (cell["groups"] - 1) * epsilon) / gap) ** 2}
        return {}


PROBLEM = PlantedPartition()
