"""Signals, matrices and noise levels on which `recover`'s error bars and verdicts are judged."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

import jaxmf
from benchmarks._matrices import FAMILIES, Family, conditioned, iid, sparse_signal

M, N = 240, 400
# An answer is good if it misses less than this share of the signal's energy.
GOOD = 0.05


def signs(rng: np.random.Generator) -> np.ndarray:
    return rng.choice([-1.0, 1.0], N)


def decaying(power: float) -> Callable[[np.random.Generator], np.ndarray]:
    return lambda rng: rng.permutation(np.arange(1, N + 1) ** -power) * signs(rng)


def blocks(rng: np.random.Generator, m: int, n: int, correlation: float = 0.98, size: int = 10) -> np.ndarray:
    shared = np.repeat(rng.standard_normal((m, n // size)), size, axis=1)
    return correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.standard_normal((m, n))


SIGNALS = {
    "sparse": lambda rng: sparse_signal(rng, N, 0.1),
    "eight entries": lambda rng: (rng.permutation(N) < 8) * (1 + rng.random(N)) * signs(rng),
    "ones": lambda rng: 1.0 * (rng.random(N) < 0.08),
    "heavy tails": lambda rng: rng.standard_t(2, N) * (rng.random(N) < 0.1),
    "three decades": lambda rng: 1000 ** -rng.random(N) * signs(rng) * (rng.random(N) < 0.15),
    "power law 1": decaying(1.0),
    "power law 1.5": decaying(1.5),
    "sparse on a floor": lambda rng: sparse_signal(rng, N, 0.05) + 0.02 * rng.standard_normal(N),
}
MATRICES: dict[str, Family] = {
    **{name: FAMILIES[name] for name in ("iid", "0/1 mask", "AR(0.9) columns", "5% dense")},
    "uneven columns": lambda rng, m, n: iid(rng, m, n) * 10 ** rng.random(n),
    "condition 100": lambda rng, m, n: conditioned(rng, m, n, 100),
    "orthogonal rows": lambda rng, m, n: conditioned(rng, m, n, 1),
    "blocks at 0.98": blocks,
    "equal columns": lambda rng, m, n: iid(rng, m, n)[:, np.arange(n) % (n - n // 10)],
}
NOISES = (0.01, 0.1)


class Trial(NamedTuple):
    """`error` is a share of the signal's energy, and `ratio` is the error over the reported variance."""

    case: tuple[str, str, float]
    converged: bool
    error: float
    ratio: float
    message: str


def trials(cases: Iterable[tuple[str, str, float]] | None = None, seed: int = 0) -> Iterator[Trial]:
    """One run of each matrix, signal and noise, the last as a share of the size of F x."""
    for case in cases or itertools.product(MATRICES, SIGNALS, NOISES):
        rng = np.random.default_rng([seed, *str(case).encode()])
        F, x = MATRICES[case[0]](rng, M, N), SIGNALS[case[1]](rng)
        y = F @ x
        with warnings.catch_warnings(action="ignore"):
            found = jaxmf.recover(F, y + case[2] * y.std() * rng.standard_normal(M))
        missed = np.sum((found.mean - x) ** 2)
        yield Trial(case, bool(found.converged), missed / (x @ x), missed / found.var.sum(), found.message)
