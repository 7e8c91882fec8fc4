"""Formulas in conjunctive normal form, and what follows from them without any search."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.sparse import csr_array

from jaxmf.errors import InputError
from jaxmf.numerics.scalar import get, on_host, one_kernel, over_row, put

MOST_VARIABLES = 50_000_000


class Incidence(NamedTuple):
    """Each clause's literals and each literal's clauses, as compressed rows of codes: see `Formula.codes`."""

    clause_starts: Any
    codes: Any
    code_starts: Any
    clauses: Any


@dataclasses.dataclass(frozen=True, eq=False)
class Formula:
    """Clauses over the variables 1 to n, on the host.

    Attributes:
        n: The number of variables.
        literals: The literals of all clauses in a row: v for a variable, −v for its negation.
        lengths: How many of them each clause has.
    """

    n: int
    literals: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, clauses: "Formula | Iterable[Iterable[int]]", n: int | None = None) -> "Formula":
        """A formula from an M × K array, or from lists of literals.

        Args:
            clauses: The literals, whose variables count from 1.
            n: The number of variables; by default the largest that occurs.

        Returns:
            The checked formula.
        """
        if isinstance(clauses, Formula):
            literals, lengths, n = clauses.literals, clauses.lengths, clauses.n if n is None else n
        elif isinstance(clauses, np.ndarray | jax.Array) and clauses.ndim == 2:
            literals, lengths = np.asarray(clauses).ravel(), np.full(len(clauses), clauses.shape[1])
        else:
            try:
                rows = [list(clause) for clause in clauses]
            except TypeError:
                raise InputError("clauses must be a list of lists of literals, or an M × K array") from None
            literals, lengths = np.array(list(itertools.chain(*rows))), np.array([len(row) for row in rows])
        if literals.size and literals.dtype.kind not in "iu":
            raise InputError(f"literals must be integers, got {literals.dtype}")
        if not literals.all():
            raise InputError("0 is not a literal; variables are numbered from 1")
        largest = max(int(literals.max(initial=0)), -int(literals.min(initial=0)))
        n = largest if n is None else n
        if n < largest:
            raise InputError(f"variable {largest} occurs, but n is {n}")
        if n > MOST_VARIABLES:
            raise InputError(f"{n:,} variables are over the limit of {MOST_VARIABLES:,}")
        return cls(int(n), literals.astype(np.int32, copy=False), lengths.astype(np.int32, copy=False))

    def __len__(self) -> int:
        return len(self.lengths)

    def tolist(self) -> list[list[int]]:
        """The clauses as lists of literals."""
        literals = self.literals.tolist()
        return [literals[begin:end] for begin, end in itertools.pairwise(self.starts.tolist())]

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """Where each clause begins in `literals`, and where the last one ends."""
        return np.pad(np.cumsum(self.lengths, dtype=np.int32), (1, 0))

    @functools.cached_property
    def codes(self) -> np.ndarray:
        """The literals as 2 (v − 1) + [positive]. So code ^ 1 is the negation, and code >> 1 the variable."""
        return 2 * (np.abs(self.literals) - 1) + (self.literals > 0).astype(np.int32)

    @functools.cached_property
    def incidence(self) -> Incidence:
        """The formula by clause and by literal."""
        ones = np.ones(len(self.codes), np.int8)
        columns = csr_array((ones, self.codes, self.starts), shape=(len(self), 2 * self.n)).tocsc()
        return Incidence(
            self.starts, self.codes, *(a.astype(np.int32) for a in (columns.indptr, columns.indices))
        )

    def count(self, marked: np.ndarray) -> np.ndarray:
        """How many of each clause's literals are marked."""
        return np.diff(np.pad(np.cumsum(marked, dtype=np.int32), (1, 0))[self.starts])

    def truth(self, values: np.ndarray) -> np.ndarray:
        """Each literal's value, given each variable's: +1 true, −1 false, 0 open."""
        return np.stack([-values, values], axis=1).astype(np.int8).ravel()[self.codes]

    def given(self, values: np.ndarray) -> "Formula":
        """What is left once the variables with nonzero `values` are set. Variables keep their numbers."""
        truth = self.truth(values)
        return self._keeping(truth == 0, self.count(truth > 0) == 0)

    def tidied(self) -> "Formula":
        """The same formula without repeated literals, and without clauses that hold v and −v."""
        rows = csr_array(
            (np.ones(len(self.codes), bool), self.codes, self.starts), (len(self), 2 * self.n), copy=True
        )
        rows.sum_duplicates()
        variables = (rows.indices >> 1).astype(np.int32) + 1
        merged = Formula(
            self.n, np.where(rows.indices & 1, variables, -variables), np.diff(rows.indptr).astype(np.int32)
        )
        twice = np.pad(variables[1:] == variables[:-1], (1, 0))[: len(variables)]
        twice[merged.starts[:-1][merged.lengths > 0]] = False
        return merged._keeping(np.ones_like(twice), merged.count(twice) == 0) if twice.any() else merged

    def renumbered(self, variables: np.ndarray) -> "Formula":
        """The same formula on these variables alone, which count from 0 and are in order."""
        numbers = (np.searchsorted(variables, self.codes >> 1) + 1).astype(np.int32)
        return Formula(len(variables), np.sign(self.literals) * numbers, self.lengths)

    def _keeping(self, literals: np.ndarray, clauses: np.ndarray) -> "Formula":
        kept = literals & np.repeat(clauses, self.lengths)
        return Formula(self.n, self.literals[kept], self.count(kept)[clauses])


def propagate_units(formula: Formula) -> np.ndarray | None:
    """The values that unit clauses force in a tidied formula, or None if they contradict each other."""
    if (formula.lengths == 0).any():
        return None
    units = np.flatnonzero(formula.lengths == 1).astype(np.int32)
    if not len(units):
        return np.zeros(formula.n, np.int8)
    stack = np.pad(units, (0, len(formula) - len(units)))
    state = (np.zeros(2 * formula.n, np.int8), formula.lengths, stack, np.int32(len(units)))
    false = np.asarray(_propagate(*on_host((state, formula.incidence)))[0])[: 2 * formula.n]
    values = false[::2] - false[1::2]
    return None if (formula.count(formula.truth(values) >= 0) == 0).any() else values


@one_kernel
def _propagate(state: Any, incidence: Incidence) -> Any:
    """Each clause is stacked once, when all but one of its literals are false, so the time is linear."""

    def serve(state: Any) -> Any:
        false, left, stack, size = state

        def find(place: Array, found: Array) -> Array:
            code = get(incidence.codes, place)
            return jnp.where((get(false, code) | get(false, code ^ 1)) == 0, code, found)

        def shorten(place: Array, carry: Any) -> Any:
            left, stack, size = carry
            clause = get(incidence.clauses, place)
            left = put(left, clause, get(left, clause) - 1)
            return left, put(stack, size, clause), size + (get(left, clause) == 1)

        code = over_row(incidence.clause_starts, get(stack, size - 1), find, jnp.int32(-1))
        denied = jnp.maximum(code, 0) ^ 1
        rest = over_row(incidence.code_starts, denied, shorten, (left, stack, size - 1), due=code >= 0)
        return put(false, denied, get(false, denied) | (code >= 0)), *rest

    return jax.lax.while_loop(lambda state: state[3] > 0, serve, state)
