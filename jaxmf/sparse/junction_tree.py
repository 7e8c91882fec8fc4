"""Exact inference by passing messages on a junction tree.

There is a clique per variable x: itself, and the later variables S that it meets when its turn comes, which
are the separator to its parent. With t the sum of its tables and its children's messages (Dechter, 1999),

    message(S) = log Σₓ exp t(x, S),    P(x | S) = exp(t − message),    P(x, S) = P(x | S) P(S),

where P(S) is a marginal of the parent's clique. The maximum takes the place of log Σ exp for a best
configuration. This runs in NumPy: every clique has a shape of its own, and compiling each would take far
longer than using it once.
"""

import functools
import math
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxmf.sparse.table_model import TableModel


class Term(NamedTuple):
    """A table over variables that are named by their turn, with its axes in that order."""

    scope: tuple[int, ...]
    values: np.ndarray


def sum_product(
    model: TableModel, order: Sequence[int], marginals: bool
) -> tuple[float, list[np.ndarray] | None]:
    """log Z and, if they are wanted and Z > 0, each variable's marginal."""

    def sum_out(table: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The message, and P(variable | separator)."""
        top = np.maximum(table.max(0), -1e300)
        table -= top
        total = np.exp(table, out=table).sum(0)
        with np.errstate(divide="ignore"):
            message = top + np.log(total)
        return message, np.divide(table, np.maximum(total, 1), out=table) if marginals else None

    log_z, cliques = _collect(model, order, sum_out)
    if not marginals or log_z == -np.inf:
        return log_z, None
    children: list[list[int]] = [[] for _ in order]
    for turn, clique in enumerate(cliques):
        if len(clique.scope) > 1:
            children[clique.scope[1]].append(turn)
    found = [np.empty(0)] * len(order)
    while cliques:
        scope, belief = cliques.pop()
        found[order[scope[0]]] = belief.reshape(len(belief), -1).sum(1)
        separators: dict[tuple[int, ...], np.ndarray] = {}
        for child in children[scope[0]]:
            (_, *separator), conditional = cliques[child]
            if (key := tuple(separator)) not in separators:
                separators[key] = marginal_of(Term(scope, belief), key, np.add).reshape(conditional.shape[1:])
            conditional *= separators[key]
    return log_z, found


def max_product(model: TableModel, order: Sequence[int]) -> tuple[float, np.ndarray]:
    """The greatest log-weight, and a configuration that has it."""

    def max_out(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        top = table.max(0)
        return top, table == top

    best, cliques = _collect(model, order, max_out)
    by_turn = [0] * len(order)
    for (turn, *separator), is_best in reversed(cliques):
        by_turn[turn] = is_best[:, *(by_turn[other] for other in separator)].argmax()
    states = np.zeros(len(order), np.int64)
    states[list(order)] = by_turn
    return best, states


def _collect(
    model: TableModel, order: Sequence[int], eliminate: Callable[[np.ndarray], tuple[np.ndarray, Any]]
) -> tuple[float, list[Term]]:
    """Pass log-messages to the roots. Returns their sum there, and what `eliminate` kept of each clique."""
    sizes, buckets = model.states[list(order)].tolist(), buckets_of(model, order)
    at_roots, cliques = 0.0, []
    for turn in range(len(sizes)):
        clique, buckets[turn] = add_terms(turn, buckets[turn], sizes), []
        message, kept = eliminate(clique.values)
        cliques.append(Term(clique.scope, kept))
        if len(clique.scope) > 1:
            buckets[clique.scope[1]].append(Term(clique.scope[1:], message))
        else:
            at_roots += float(message)
    return at_roots, cliques


def buckets_of(model: TableModel, order: Sequence[int]) -> list[list[Term]]:
    """For each turn, the tables whose first variable to be eliminated has that turn."""
    turns = np.argsort(order).tolist()
    buckets: list[list[Term]] = [[] for _ in order]
    for variables, table in zip(model.scopes, model.log_tables, strict=True):
        scope, axes = zip(*sorted((turns[v], axis) for axis, v in enumerate(variables)), strict=True)
        buckets[scope[0]].append(Term(scope, table.transpose(axes)))
    return buckets


def add_terms(turn: int, terms: list[Term], sizes: list[int]) -> Term:
    """The sum of a bucket's terms, in new memory."""
    total = Term((turn,), np.zeros(sizes[turn]))
    # Small terms first, and of those the ones on the inner axes: few sums are of full size, and their inner
    # loops are long.
    for term in sorted(terms, key=lambda term: (term.values.size, [-v for v in term.scope[1:]])):
        scope = tuple(sorted({*total.scope, *term.scope}))
        a, b = (t.values.reshape([sizes[v] if v in t.scope else 1 for v in scope]) for t in (total, term))
        total = Term(scope, np.add(a, b, out=a if scope == total.scope else None, order="C"))
    return total


def marginal_of(term: Term, kept: Container[int], combine: np.ufunc) -> np.ndarray:
    """Reduce the other variables' axes to length 1, outermost first: NumPy is slow over several at once."""
    values = term.values
    for axis, variable in enumerate(term.scope):
        if variable not in kept:
            shape = values.shape
            slices = values.reshape(math.prod(shape[:axis]), shape[axis], -1).transpose(1, 0, 2)
            values = functools.reduce(combine, slices).reshape(*shape[:axis], 1, *shape[axis + 1 :])
    return values
