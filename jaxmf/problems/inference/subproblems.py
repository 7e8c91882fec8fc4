"""Exact maximization over as large a part of a model as a small junction tree can hold."""

import heapq
import math
from collections.abc import Sequence

import numpy as np

from jaxmf.sparse import junction_tree
from jaxmf.sparse.table_model import TableModel


def thin_order(
    neighbors: Sequence[set[int]], sizes: dict[int, int], width: float, dispensable: Sequence[float]
) -> list[int]:
    """An order of elimination for most of the variables in `sizes`, with no clique over 2^width entries.

    The variable with the smallest clique goes next. If even that is too large, one of its members is left
    out: the one whose own clique's width, times its factor in `dispensable`, is greatest.
    """
    bits = {v: math.log2(size) for v, size in sizes.items()}
    around = {v: {a for a in neighbors[v] if a in bits} for v in bits}
    widths = {v: bits[v] + sum(map(bits.__getitem__, around[v])) for v in bits}
    queue = [(widths[v], -dispensable[v], v) for v in bits]
    heapq.heapify(queue)
    order = []
    while queue:
        least, _, v = queue[0]
        if widths.get(v) != least:
            heapq.heappop(queue)
            continue
        if fits := least <= width + 1e-9:
            order.append(v)
        else:
            v = max([v, *around[v]], key=lambda a: widths[a] * dispensable[a])
        del widths[v]
        clique = around.pop(v)
        for a in clique:
            around[a].remove(v)
            new = clique - around[a] - {a} if fits else set()
            around[a] |= new
            widths[a] += sum(map(bits.__getitem__, new)) - bits[v]
            heapq.heappush(queue, (widths[a], -dispensable[a], a))
    return order


def maximize_over(
    model: TableModel, order: list[int], domains: dict[int, np.ndarray], x: np.ndarray
) -> np.ndarray:
    """The best configuration that differs from `x` only in the variables of `order`, within their domains."""
    turns, states = {v: turn for turn, v in enumerate(order)}, x.tolist()
    scopes, tables = [], []
    for factor in sorted({factor for v in order for factor in model.factors_of[v]}):
        scope, table = model.scopes[factor], model.log_tables[factor]
        if len(free := [v for v in scope if v in turns]) < len(scope):
            table = table[tuple([slice(None) if v in turns else states[v] for v in scope])]
        for axis, v in enumerate(free):
            if len(domains[v]) < table.shape[axis]:
                table = table.take(domains[v], axis)
        scopes.append(tuple([turns[v] for v in free]))
        tables.append(table)
    part = TableModel(np.array([len(domains[v]) for v in order], int), scopes, tables)
    for v, rank in zip(order, junction_tree.max_product(part, range(len(order)))[1].tolist(), strict=True):
        states[v] = domains[v][rank]
    return np.array(states)
