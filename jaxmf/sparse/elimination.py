"""The search for an order of elimination whose junction tree is small."""

import heapq
import itertools
import math
import random
from typing import NamedTuple

from jaxmf.sparse.table_model import TableModel

MOST_TRIES = 40
# Another try must be worth this many table entries per variable, several times what the try itself costs.
ENTRIES_PER_VARIABLE = 50_000
# An order that is this many times over the budget is abandoned, and so is the search.
HOPELESS = 1000


class Order(NamedTuple):
    """Variables in the order of their elimination, and the entries in all the cliques that this makes."""

    variables: list[int]
    entries: int


def find_order(model: TableModel, budget: float) -> Order | None:
    """The best of several greedy orders, if it has at most `budget` entries.

    The search stops once it has cost a fraction of what using its best order would.
    """
    states, neighbors = model.states.tolist(), model.neighbors()
    best, rng = None, random.Random(0)
    for attempt in range(MOST_TRIES):
        bound = best.entries - 1 if best else HOPELESS * budget
        best = greedy_order(neighbors, states, bound, attempt, rng) or best
        # The first two attempts differ in kind, so both are due unless the first is cheap.
        if attempt == 0 and (best is None or best.entries > ENTRIES_PER_VARIABLE * len(states) / 10):
            continue
        if best is None:
            break
        worth = best.entries if best.entries <= budget else 10 * budget
        if worth <= ENTRIES_PER_VARIABLE * len(states) * (attempt + 1):
            break
    return best if best and best.entries <= budget else None


def greedy_order(
    neighbors: list[set[int]], states: list[int], bound: float, attempt: int, rng: random.Random
) -> Order | None:
    """One order, or None once it passes `bound`.

    Attempt 0 takes the variable that adds the fewest edges, and attempt 1 keeps the given order, which
    suits a lattice listed row by row. Later attempts add noise to the first, and every other one weighs an
    edge by its ends' states.
    """
    neighbors = [set(around) for around in neighbors]
    widest, noise = math.log2(max(bound, 2)), 0 if attempt < 2 else 0.3

    def score(v: int) -> tuple[float, float]:
        around = neighbors[v]
        if attempt == 1 or len(around) > widest:
            return math.inf, v
        if attempt % 2:
            fill = sum(
                states[a] * (sum(states[b] for b in around - neighbors[a]) - states[a]) for a in around
            )
        else:
            fill = sum(len(around) - 1 - len(around & neighbors[a]) for a in around)
        return fill * (1 + noise * rng.random()), math.prod(states[a] for a in around)

    scores = {v: score(v) for v in range(len(states))}
    queue = [(value, v) for v, value in scores.items()]
    heapq.heapify(queue)
    order, entries = [], 0
    while scores:
        value, v = heapq.heappop(queue)
        if scores.get(v) != value:
            continue
        around = neighbors[v]
        if len(around) > widest or (entries := entries + math.prod(states[a] for a in [v, *around])) > bound:
            return None
        order.append(v)
        del scores[v]
        changed = set(around)
        for a in around:
            neighbors[a].remove(v)
        for a, b in itertools.combinations(around, 2):
            if b not in neighbors[a]:
                changed |= neighbors[a] & neighbors[b]
                neighbors[a].add(b)
                neighbors[b].add(a)
        for a in changed:
            if (value := score(a)) != scores[a]:
                scores[a] = value
                heapq.heappush(queue, (value, a))
    return Order(order, entries)
