"""A bound from a junction tree whose wide cliques are split, and a beam search that it guides.

Where eliminating a variable x would take too large a table, its terms are split into mini-buckets r, and

    max over x of Σᵣ tᵣ ≤ Σᵣ max over x of tᵣ        (Dechter and Rish, 2003).

The parts first agree on the max-marginal of the variables that they share (Ihler, Flerova, Dechter and Otten,
2012). A configuration's log-weight is then the bound plus its losses, tᵣ − max over x of tᵣ ≤ 0, so the
losses of a partial configuration bound all its completions.
"""

import math

import numpy as np

from jaxmf.search.clock import Deadline
from jaxmf.sparse.junction_tree import Term, add_terms, buckets_of, marginal_of
from jaxmf.sparse.table_model import TableModel


class MiniBuckets:
    """The losses of each variable's mini-buckets, of up to 2^width entries each. Variables go by their turn.

    The bound is ∞ if time runs out, or if the losses would have more than `budget` entries.
    """

    def __init__(
        self, model: TableModel, order: list[int], width: float, budget: float, deadline: Deadline
    ) -> None:
        self.order, self.sizes, buckets = order, model.states[order].tolist(), buckets_of(model, order)
        self.losses: list[list[Term]] = []
        self.contexts = [{v for term in bucket for v in term.scope[1:]} for bucket in buckets]
        self.children: list[list[int]] = [[] for _ in range(len(order) + 1)]
        # Whether a variable's mini-buckets and those below it are whole, so that its best state is plain.
        self.plain = [True] * (len(order) + 1)
        self.bound = 0.0
        for turn, context in enumerate(self.contexts):
            parts = self._split(turn, buckets[turn], width)
            buckets[turn], budget = [], budget - sum(part.values.size for part in parts)
            if budget < 0 or deadline.passed:
                self.bound = np.inf
                return
            for scope, values in parts:
                message = values.max(0)
                values -= np.maximum(message, -1e300)
                if len(scope) > 1:
                    buckets[scope[1]].append(Term(scope[1:], message))
                else:
                    self.bound += float(message)
            self.losses.append(parts)
            self.children[parent := min(context, default=len(order))].append(turn)
            self.plain[turn] &= len(parts) == 1
            self.plain[parent] &= self.plain[turn]
            if context:
                self.contexts[parent] |= context - {parent}

    def _split(self, turn: int, terms: list[Term], width: float) -> list[Term]:
        """The sums of groups of terms, which agree on their shared variables."""
        groups: list[tuple[set[int], list[Term]]] = []
        for term in sorted(terms, key=lambda term: -term.values.size):
            added = [math.prod(self.sizes[v] for v in term.scope if v not in scope) for scope, _ in groups]
            for place in np.argsort(added, kind="stable").tolist() if len(groups) > 1 else range(len(groups)):
                scope, members = groups[place]
                if added[place] == 1 or added[place] * math.prod(self.sizes[v] for v in scope) <= 2**width:
                    scope.update(term.scope)
                    members.append(term)
                    break
            else:
                groups.append(({*term.scope}, [term]))
        parts = [add_terms(turn, members, self.sizes) for _, members in groups or [(set(), [])]]
        if len(parts) > 1:
            shared = set.intersection(*(scope for scope, _ in groups))
            marginals = [marginal_of(part, shared, np.maximum) for part in parts]
            mean = np.mean([marginal.ravel() for marginal in marginals], 0)
            for (_, values), marginal in zip(parts, marginals, strict=True):
                values += mean.reshape(marginal.shape) - np.maximum(marginal, -1e300)
        return parts

    def beam_search(
        self, size: int, rng: np.random.Generator, deadline: Deadline
    ) -> tuple[np.ndarray | None, float]:
        """A configuration, unless the search meets a dead end or the deadline, and a bound on them all.

        The variables are set down the tree, depth first. Of partial configurations that agree on all that the
        rest depends on, only the best goes on; and of those, the `size` best.
        """
        path, stack = [], self.children[-1][:]
        while stack:
            if not self.plain[turn := stack.pop()]:
                path.append(turn)
                stack += self.children[turn]
        last_use = {v: turn for turn in path for v in self.contexts[turn]}
        keys = rng.integers(2**63, size=len(self.order))
        live: list[int] = []
        states = np.zeros((0, 1), np.min_scalar_type(max(self.sizes, default=1)))
        scores, dropped, trail = np.array([self.bound]), -np.inf, []
        for turn in path:
            if deadline.passed:
                return None, max(dropped, scores.max())
            rows = dict(zip(live, states, strict=True))
            scores = (scores + self._loss(turn, rows)).ravel()
            kept = np.flatnonzero(scores > -np.inf)
            if not len(kept):
                return None, dropped
            kept = kept[np.argsort(-scores[kept])]
            chosen, parents = np.divmod(kept[: 4 * size], states.shape[1])
            needed = [last_use.get(v, turn) != turn for v in [*live, turn]]
            live = [v for v, need in zip([*live, turn], needed, strict=True) if need]
            states = np.vstack([states.take(parents, 1), chosen.astype(states.dtype)])[needed]
            firsts = (
                np.arange(len(chosen))
                if all(needed)
                else np.sort(np.unique(keys[live] @ states, return_index=True)[1])
            )
            if (cut := firsts[size] if len(firsts) > size else len(chosen)) < len(kept):
                dropped = max(dropped, scores[kept[cut]])
            firsts = firsts[:size]
            scores, states = scores[kept[firsts]], states.take(firsts, 1)
            trail.append((turn, chosen[firsts].astype(states.dtype), parents[firsts].astype(np.int32)))
        if not scores[0] > -np.inf:
            return None, dropped

        by_turn, place = {}, 0
        for turn, chosen, parents in reversed(trail):
            by_turn[turn], place = chosen[place : place + 1], parents[place]
        for turn in reversed(range(len(self.order))):
            if self.plain[turn]:
                by_turn[turn] = self._loss(turn, by_turn).argmax(0)
        x = np.zeros(len(self.order), int)
        x[self.order] = [by_turn[turn][0] for turn in range(len(x))]
        return x, max(dropped, scores[0])

    def _loss(self, turn: int, states: dict[int, np.ndarray]) -> np.ndarray:
        """For each of the variable's states and each partial configuration, the sum of its losses."""
        total = np.zeros((1, 1))
        for scope, values in self.losses[turn]:
            places = (
                np.ravel_multi_index([states[v] for v in scope[1:]], values.shape[1:]) if scope[1:] else [0]
            )
            total = total + values.reshape(len(values), -1).take(places, 1)
        return total
