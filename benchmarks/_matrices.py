"""Families of matrices that users bring, most of which break plain AMP."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

Family = Callable[[np.random.Generator, int, int], np.ndarray]


def iid(rng: np.random.Generator, m: int, n: int) -> np.ndarray:
    return rng.standard_normal((m, n)) / n**0.5


def conditioned(rng: np.random.Generator, m: int, n: int, condition: float = 1e4) -> np.ndarray:
    left, right = (np.linalg.qr(rng.standard_normal((size, m)))[0] for size in (m, n))
    return (left * np.geomspace(1, 1 / condition, m)) @ right.T


def sparse_signal(rng: np.random.Generator, n: int, rho: float) -> np.ndarray:
    return rng.standard_normal(n) * (rng.random(n) < rho)


FAMILIES: dict[str, Family] = {
    "iid": iid,
    "with a mean": lambda rng, m, n: iid(rng, m, n) + 1 / n**0.5,
    "0/1 mask": lambda rng, m, n: rng.integers(0, 2, (m, n)),
    "condition 1e4": conditioned,
    "AR(0.9) columns": lambda rng, m, n: lfilter([0.19**0.5], [1, -0.9], iid(rng, m, n), axis=1),
    "column norms spread 100-fold": lambda rng, m, n: iid(rng, m, n) * 100 ** rng.random(n),
    "5% dense": lambda rng, m, n: iid(rng, m, n) * (rng.random((m, n)) < 0.05),
    "duplicated rows": lambda rng, m, n: iid(rng, m, n)[np.arange(m) % (3 * m // 4)],
    "F times 1e6": lambda rng, m, n: iid(rng, m, n) * 1e6,
    "F times 1e-6": lambda rng, m, n: iid(rng, m, n) * 1e-6,
}


def symmetric_noise(n: int, seed: int = 0) -> np.ndarray:
    """A symmetric float32 matrix of N(0, 1/n) entries, with a zero diagonal."""
    upper = np.triu(np.random.default_rng(seed).standard_normal((n, n), np.float32), 1)
    return (upper + upper.T) * n**-0.5
