"""TAP and population dynamics, beside the same iterations in single-precision NumPy."""

from collections.abc import Iterator

import jax
import numpy as np

import jaxmf
from benchmarks._matrices import symmetric_noise
from benchmarks.harness import Row, timed
from jaxmf import theory
from jaxmf.sparse.rules import Ising
from jaxmf.theory.population import Ensemble

T, FIELD, TOL = 0.8, 0.5, 1e-4


def numpy_tap(J: np.ndarray, T: float, h: float, squares: np.ndarray | None = None) -> np.ndarray:
    """The baseline, with the same stopping rule."""
    m = before = np.zeros(len(J), np.float32)
    for _ in range(300):
        reaction = (1 - m * m).mean() if squares is None else squares @ (1 - m * m)
        m, before = np.tanh((h + J @ m) / T - before * reaction / T**2), m
        if np.sqrt(np.mean((m - before) ** 2)) < TOL:
            break
    return m


def numpy_population(messages: np.ndarray, J: float, steps: int) -> np.ndarray:
    """The baseline: cavity biases on a graph of degree 6, with an index drawn per input."""
    rng = np.random.default_rng(0)
    for _ in range(steps):
        fields = messages[rng.integers(len(messages), size=(5, len(messages)))].sum(0)
        messages = np.arctanh(float(np.tanh(J)) * np.tanh(fields))
    return messages


def speed() -> Iterator[Row]:
    """Each feature beside its baseline."""
    expected = float(theory.sk_replica_symmetric(T, FIELD).overlap)
    for n in (1024, 6144):
        J = symmetric_noise(n)
        scaled = jax.device_put(J / T)
        ours = timed(lambda scaled=scaled: jaxmf.tap(scaled, FIELD / T, tol=TOL), 2)
        baseline = timed(lambda J=J: numpy_tap(J, T, FIELD, J * J), 2).best
        result = f"overlap {ours.value.overlap:.3f}, theory {expected:.3f}; first call {ours.first:.1f} s"
        yield Row("`tap`", f"SK, N = {n}, T = {T}, h = {FIELD}", ours.best, "NumPy", baseline, result)
        alike = timed(
            lambda scaled=scaled, n=n: jaxmf.tap(scaled, FIELD / T, tol=TOL, variance=1 / (n * T * T)), 2
        )
        baseline = timed(lambda J=J: numpy_tap(J, T, FIELD), 2).best
        yield Row("`tap`, one `variance`", f"SK, N = {n}", alike.best, "NumPy", baseline)

    J, fields = symmetric_noise(1024), np.linspace(0.5, 1.5, 64, dtype=np.float32)
    batch, squares = (
        jax.jit(jax.vmap(lambda J, h: jaxmf.tap(J / T, h / T, tol=TOL).overlap, (None, 0))),
        J * J,
    )
    loop = timed(lambda: [numpy_tap(J, T, h, squares) for h in fields.tolist()], 1).best
    yield Row("`vmap(tap)`", "64 fields, N = 1024", timed(lambda: batch(J, fields)).best, "NumPy", loop)
    slope = jax.jit(jax.grad(lambda h, J: jaxmf.tap(J / T, h / T, tol=TOL).overlap))
    yield Row("`grad(tap)`", "of the overlap, N = 1024", timed(lambda: slope(FIELD, J)).best)

    grid = {"field": np.linspace(0.05, 1.5, 24).tolist(), "temperature": np.linspace(0.1, 1.4, 24).tolist()}
    ours = timed(lambda: jaxmf.sweep("spin-glass", grid, trials=2, progress=False), 1)
    J = symmetric_noise(1024)
    cells = [(T, h) for T in grid["temperature"][1::3] for h in grid["field"][1::3]]
    baseline = timed(lambda: [numpy_tap(J, *cell) for cell in cells], 0).best / len(cells)
    yield Row(
        "`spin-glass` sweep", "24 × 24 cells, N = 1024, per instance", ours.best / 1152, "NumPy", baseline
    )

    start = np.ones(10**5, np.float32)
    evolve = jax.jit(lambda key, start: Ensemble(Ising(0.3), 0 * start, 2, 5).evolve(key, start, 100)[0])
    seconds, baseline = (
        timed(lambda: evolve(jax.random.key(0), start)).best,
        timed(lambda: numpy_population(start, 0.3, 100), 1).best,
    )
    yield Row("population dynamics", "Ising, degree 6, 10⁵ members, 100 steps", seconds, "NumPy", baseline)
