"""The planted partition: belief propagation with the true parameters, on either side of detectability."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from jaxmf.graphs.network import simple_edges
from jaxmf.numerics.keys import generator
from jaxmf.numerics.machine import device_memory, on_cpu, require_memory
from jaxmf.problems.block_model.layers import Layer
from jaxmf.problems.block_model.messages import BlockModel, fit_blocks
from jaxmf.solve import Run
from jaxmf.solve.pool import solve_many
from jaxmf.sweeps import Cell, Parameter, Problem
from jaxmf.sweeps.batch import Batch
from jaxmf.sweeps.config import Config, Plan

# A guess reaches an overlap of a few times 1 / √n.
CHANCE = 5
# An affinity of exactly zero would make a message infinite.
LEAST_AFFINITY = 1e-6
# On an accelerator, a step advances about so many entries of messages, and a lane serves so many instances.
STEP_ENTRIES, PER_LANE = 2**26, 8
DETECTABILITY = r"$|c_\mathrm{in} - c_\mathrm{out}| = q \sqrt{c}$"


def planted_affinity(groups: int, epsilon: Any) -> Any:
    """c_ab / c for equal groups with c_out = ε c_in."""
    return groups * (epsilon + (1 - epsilon) * np.eye(groups)) / (1 + (groups - 1) * epsilon)


def planted_partition(
    n: int, groups: int, degree: float, epsilon: float, seed: Any = 0
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Draw a graph of equal groups.

    Args:
        n: The number of nodes.
        groups: The number of groups.
        degree: The mean degree.
        epsilon: c_out / c_in, the ratio of the chances of an edge between groups and within one.
        seed: The source of the graph.

    Returns:
        The m × 2 edges, and each node's group.
    """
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
    """The threshold of detection for equal, assortative groups.

    Args:
        groups: The number of groups.
        degree: The mean degree.

    Returns:
        The ε = c_out / c_in below which BP detects them; NaN if the mean degree is under 1.
    """
    root = np.sqrt(np.asarray(degree, float))
    return np.where(root >= 1, (root - 1) / (root + np.asarray(groups) - 1), np.nan)


def overlap(labels: ArrayLike, truth: ArrayLike) -> float:
    """Agreement under the best naming of the groups.

    Args:
        labels: Each node's group as found.
        truth: Each node's true group.

    Returns:
        1 if they agree, and 0 for one group that holds every node.
    """
    found, true = (np.unique(np.asarray(each), return_inverse=True)[1] for each in (labels, truth))
    table = np.zeros((found.max() + 1, true.max() + 1))
    np.add.at(table, (found, true), 1 / len(true))
    return _agreement(table)


def _agreement(table: np.ndarray) -> float:
    """`overlap`, from the share of the nodes with each pair of labels."""
    chance = table.sum(0).max()
    return float((table[linear_sum_assignment(table, maximize=True)].sum() - chance) / max(1 - chance, 1e-12))


def _drawn_on_device(key: PRNGKeyArray, n: int, q: int, room: int, degree: Array, epsilon: Array) -> Array:
    """`planted_partition` with the groups in order, as 2 × `room` ends; n marks the absent edges."""
    side, inside, shift, member, count = jax.random.split(key, 5)
    first = jax.random.randint(side, (room,), 0, q, jnp.int32)
    other = (first + jax.random.randint(shift, (room,), 1, q, jnp.int32)) % q
    same = jax.random.uniform(inside, (room,), jnp.float32) < planted_affinity(q, epsilon)[0, 0] / q
    sides, bounds = jnp.stack([first, jnp.where(same, first, other)]), jnp.int32(np.arange(q + 1) * n // q)
    ends = jax.random.randint(member, (2, room), bounds[sides], bounds[sides + 1], jnp.int32)
    # Poisson's law as a binomial one with the same mean: it needs no loop, and only its spread is less.
    drawn = jax.random.uniform(count, (room,), jnp.float32) * room < n * degree / 2
    ends = jnp.where(drawn & (ends[0] != ends[1]), ends, n)
    ends = jnp.stack(jax.lax.sort((ends.min(0), ends.max(0)), num_keys=2))
    return jnp.where((jnp.diff(ends, prepend=-1) == 0).all(0), n, ends)


@functools.partial(jax.jit, static_argnames=("n", "q", "room", "lanes", "max_steps"))
def _solve_batch(
    keys: PRNGKeyArray, cells: Cell, count: int, n: int, q: int, room: int, lanes: int, max_steps: int
) -> Any:
    """For the first `count` instances: the nodes with each pair of labels, the steps and the status."""
    truth = np.repeat(np.arange(q, dtype=np.int32), np.diff(np.arange(q + 1) * n // q))

    def draw(key: PRNGKeyArray, cell: Cell) -> tuple[Array, Array, Cell]:
        graph, guess = jax.random.split(key)
        edges = _drawn_on_device(graph, n, q, room, cell["degree"], cell["epsilon"])
        return edges, jax.random.normal(guess, (q, n), jnp.float32).astype(float), cell

    def build(item: tuple[Array, Array, Cell]) -> BlockModel:
        edges, guess, cell = item
        affinity = jnp.maximum(planted_affinity(q, cell["epsilon"]), LEAST_AFFINITY)
        layer = Layer(edges, jnp.full((1, n), cell["degree"]))
        return BlockModel(
            (layer,), jnp.ones(n), guess, jnp.ones(q) / q, (affinity,), jnp.int32(max_steps), False
        )

    def finish(item: Any, run: Run) -> tuple[Array, Array, Array]:
        labels = build(item).labels(run.state)
        return jnp.zeros((q, q), jnp.int32).at[labels, truth].add(1), run.steps, run.status

    items = jax.vmap(draw)(keys, cells)
    return solve_many(build, finish, items, lanes=lanes, max_steps=max_steps, tol=cells["tol"], count=count)


def _outcome(found: Any, n: int, steps: Any, status: Any) -> dict[str, Any]:
    return {"overlap": found, "success": found > CHANCE / n**0.5, "steps": steps, "status": status}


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
        affinity = np.maximum(planted_affinity(q, cell["epsilon"]), LEAST_AFFINITY)
        layer, guess = Layer(edges.T, np.full((1, n), cell["degree"])), rng.standard_normal((q, n))
        fit = fit_blocks([layer], guess, np.full(q, 1 / q), [affinity], False, cell["max_steps"], cell["tol"])
        return _outcome(
            overlap(fit.probabilities.argmax(1), truth), n, fit.outcome["steps"], fit.outcome["status"]
        )

    def plan(self, config: Config) -> Plan:
        return {} if on_cpu() else {"graphs": "device"}

    def _room(self, batch: Batch) -> tuple[int, int]:
        """Places for edges, as many in every chunk of the sweep, and the lanes that fill a step."""
        degree = max(batch.config.grid.get("degree") or [batch.traced["degree"][0]])
        room = math.ceil(batch.static["n"] * degree / 2)
        return room, max(STEP_ENTRIES // (2 * room * batch.static["groups"]), 1)

    def split(self, batch: Batch, plan: Plan) -> Iterable[Batch]:
        if not plan:
            return super().split(batch, plan)
        (room, lanes), n = self._room(batch), batch.static["n"]
        size = self.memory({**batch.static, "degree": 2 * room / n})
        require_memory(f"one instance of {self.name}", size)
        most = int(np.clip(device_memory() / 4 // size, 1, PER_LANE * lanes))
        return batch.pieces(most, min(most, len(batch)) * size)

    def run(self, chunk: Batch, plan: Plan) -> Mapping[str, Any]:
        if not plan:
            return super().run(chunk, plan)
        (room, lanes), full = self._room(chunk), chunk.padded()
        n, q, max_steps = (chunk.static[name] for name in ("n", "groups", "max_steps"))
        solved = _solve_batch(full.keys(), full.traced, len(chunk), n, q, room, lanes, max_steps)
        tables, steps, status = (each[: len(chunk)] for each in jax.device_get(solved))
        return _outcome(np.array([_agreement(table / n) for table in tables]), n, steps, status)

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        if axis == "epsilon":
            return {DETECTABILITY: detectability(cell["groups"], cell["degree"])}
        if axis == "degree":
            epsilon = np.asarray(cell["epsilon"], float)
            gap = np.where(epsilon == 1, np.nan, 1 - epsilon)
            return {DETECTABILITY: ((1 + (cell["groups"] - 1) * epsilon) / gap) ** 2}
        return {}


PROBLEM = PlantedPartition()
