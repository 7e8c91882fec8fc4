"""Loopy BP on a list of tables, from several starts; and the way back from a graph to tables."""

from collections import defaultdict

import equinox as eqx
import jax
import numpy as np

from jaxmf.graphs import FactorGraph
from jaxmf.numerics.arrays import as_float, cast
from jaxmf.numerics.keys import Seed, generator
from jaxmf.numerics.machine import require_memory
from jaxmf.solve import Status
from jaxmf.sparse.bp import Beliefs, bp
from jaxmf.sparse.models import factor_graph
from jaxmf.sparse.rules import Table
from jaxmf.sparse.table_model import TableModel

# A start that does not converge hands the next one the following damping.
DAMPINGS = (0.3, 0.6, 0.9)
START_SPREAD = 2.0
# Tables of one arity share a group, and so their compiled code, if padding them adds at most this much.
PADDING_FACTOR, PADDING_ENTRIES = 2, 100_000


def as_graph(model: TableModel) -> FactorGraph:
    """The model as a factor graph, with its one-variable factors in the field."""
    n, q = len(model.states), int(model.states.max())
    slots = n + sum(map(len, model.scopes))
    require_memory(f"loopy BP with up to {q} states per variable", 64.0 * slots * q)
    field, offset, by_arity = np.zeros((n, q)), 0.0, defaultdict(list)
    for scope, table in zip(model.scopes, model.log_tables, strict=True):
        if len(scope) > 1:
            axes = sorted(range(len(scope)), key=table.shape.__getitem__)
            by_arity[len(scope)].append(([scope[axis] for axis in axes], table.transpose(axes)))
        elif scope:
            field[scope[0], : len(table)] += table
        else:
            offset += float(table)
    groups = []
    for factors in by_arity.values():
        shapes = np.array([table.shape for _, table in factors], float)
        padded = len(shapes) * shapes.max(0).prod()
        together = padded <= PADDING_FACTOR * shapes.prod(1).sum() + PADDING_ENTRIES
        kinds = np.unique(np.ceil(np.log2(shapes)) * (not together), axis=0, return_inverse=True)[1].ravel()
        for kind in range(kinds.max() + 1):
            rows = np.flatnonzero(kinds == kind)
            tables = np.full((len(rows), *shapes[rows].max(0).astype(int)), -np.inf)
            for place, row in zip(tables, rows, strict=True):
                place[tuple(map(slice, factors[row][1].shape))] = factors[row][1]
            groups.append((np.array([factors[row][0] for row in rows]), Table(as_float(tables))))
    graph = factor_graph(n, groups, states=model.states, field=field)
    return FactorGraph(graph.factors, graph.field, np.asarray(graph.offset) + offset)


def as_tables(graph: FactorGraph) -> TableModel:
    """The graph as a list of tables, in double precision."""

    @eqx.filter_jit
    def listed(graph: FactorGraph) -> tuple[jax.Array, tuple[jax.Array, ...]]:
        graph = cast(graph, np.float64)
        return graph.log_weights, graph.log_tables()

    with jax.enable_x64(True):
        field, stacks = jax.device_get(listed(graph))
    n = len(field)
    states = np.maximum(((field > -np.inf) * np.arange(1, field.shape[1] + 1)).max(1), 1)
    counts = states.tolist()
    scopes: list[tuple[int, ...]] = [(), *((v,) for v in range(n))]
    tables = [np.array(graph.offset, float), *(row[:count] for row, count in zip(field, counts, strict=True))]
    for group, stack in zip(graph.factors, stacks, strict=True):
        for row, table in zip(np.asarray(group.variables).T.tolist(), stack, strict=True):
            if scope := tuple(v for v in row if v < n):
                scopes.append(scope)
                tables.append(table[tuple(slice(counts[v]) if v < n else 0 for v in row)])
    return TableModel(states, scopes, tables)


def best_of_starts(graph: FactorGraph, starts: int, seed: Seed, max_steps: int, tol: float) -> Beliefs:
    """BP from uniform messages and then from random ones: the converged run of greatest Bethe log Z."""
    rng, failures, best, best_rank = generator(seed), 0, None, None
    shapes = [group.variables.shape + graph.field.shape[1:] for group in graph.factors]
    for start in range(starts):
        messages = tuple(as_float(rng.normal(0, START_SPREAD * (start > 0), shape)) for shape in shapes)
        damping = np.array(DAMPINGS[min(failures, len(DAMPINGS) - 1)])
        run = jax.device_get(bp(graph, max_steps=max_steps, tol=tol, damping=damping, init=messages))
        if run.status == Status.CONTRADICTION:
            return run
        failures += not run.converged
        rank = run.converged, run.log_z if run.converged else -run.residual
        if best_rank is None or rank > best_rank:
            best, best_rank = run, rank
    assert best is not None
    return best
