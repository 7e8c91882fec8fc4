"""Models as a user writes them, and for each the best plain NumPy loop of the same algorithm.

A loop draws a fresh float32 matrix, keeps scalar variances, stops by jaxmf's rule, and returns its steps.
"""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from scipy.special import erfcx

from jaxmf import channels, planted, priors
from jaxmf.dense.low_rank import COOLING, DAMPING, FIRST_SNR, KICK, NEGLIGIBLE
from jaxmf.numerics.constraints import NONNEGATIVE, parameter
from jaxmf.solve import Iteration

MAX_STEPS, TOL, SPIKE_TOL, NOISE = 300, 1e-5, 1e-4, 0.01


def _ternary(a: jax.Array, b: jax.Array, rho: jax.Array) -> jax.Array:
    return jnp.logaddexp(jnp.log1p(-rho), jnp.log(rho / 2) - a / 2 + jnp.logaddexp(b, -b))


class _NoisySign(channels.Channel):
    var: jax.Array = parameter(NONNEGATIVE)

    def log_z(self, y: jax.Array, omega: jax.Array, v: jax.Array) -> jax.Array:
        return jax.scipy.special.log_ndtr(y * omega / jnp.sqrt(v + self.var))

    def outcomes(self, omega: jax.Array, v: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self.listed_outcomes(jnp.array([-1.0, 1.0], v.dtype), omega, v)


def own(rho: float) -> planted.GLM:
    """A ternary signal through a noisy sign, each given by its log Z."""
    return planted.GLM(priors.Custom(_ternary, rho=rho), _NoisySign(NOISE))


def own_loop(rng: np.random.Generator, n: int, rho: float, alpha: float) -> int:
    m, scale = max(1, round(alpha * n)), n**-0.5
    F = rng.standard_normal((m, n), np.float32)
    x = rng.choice(np.float32([-1, 0, 1]), n, p=[rho / 2, 1 - rho, rho / 2])
    y = np.sign(F @ x * scale + NOISE**0.5 * rng.standard_normal(m, np.float32))
    mean, g, v, odds = np.zeros(n, np.float32), np.zeros(m, np.float32), rho, float(np.log(2 / rho - 2))
    for step in range(1, MAX_STEPS + 1):
        width = (v + NOISE) ** 0.5
        u = y * (F @ mean * scale - v * g) / width
        ratio = (2 / np.pi) ** 0.5 / erfcx(-u / 2**0.5)
        g, a = y * ratio / width, float(ratio @ (ratio + u)) / n / width**2
        b = g @ F * scale + a * mean
        other, zero = np.exp(-2 * np.abs(b)), np.exp(np.minimum(odds + a / 2 - np.abs(b), 60))
        new = np.sign(b) * (1 - other) / (1 + other + zero)
        v = max(float(np.mean((1 + other) / (1 + other + zero) - new**2)), 1e-13)
        change, mean = np.linalg.norm(new - mean), new
        if not change > TOL * np.linalg.norm(new):
            return step
    return MAX_STEPS


def _sparse_moments(rho: float, a: float, b: np.ndarray) -> tuple[np.ndarray, float]:
    slab = b / (1 + a)
    on = 1 / (1 + np.exp(float(np.log((1 - rho) / rho) + np.log1p(a) / 2) - b * slab / 2))
    return on * slab, float(np.mean(on / (1 + a) + on * (1 - on) * slab**2))


def _sparse_signal(rng: np.random.Generator, n: int, rho: float) -> np.ndarray:
    return rng.standard_normal(n, np.float32) * (rng.random(n, np.float32) < rho)


def sensing_loop(rng: np.random.Generator, n: int, rho: float, alpha: float) -> int:
    """Noiseless compressed sensing, with no squared matrix and no pass to scale it."""
    m, scale = max(1, round(alpha * n)), n**-0.5
    F = rng.standard_normal((m, n), np.float32)
    y = F @ _sparse_signal(rng, n, rho) * scale
    mean, g, v = np.zeros(n, np.float32), np.zeros(m, np.float32), rho
    for step in range(1, MAX_STEPS + 1):
        g += (y - F @ mean * scale) / (v + 1e-13)
        a = m / n / (v + 1e-13)
        new, v = _sparse_moments(rho, a, g @ F * scale + a * mean)
        change, mean = np.linalg.norm(new - mean), new
        if not change > TOL * np.linalg.norm(new):
            return step
    return MAX_STEPS


def spike(rho: float, snr: float) -> planted.Spiked:
    """A sparse spike."""
    return planted.Spiked(priors.GaussBernoulli(rho), rho**2 / snr)


def spike_loop(rng: np.random.Generator, n: int, rho: float, snr: float) -> int:
    """One triangle of the noise is drawn and read, and the spike is applied as two vectors."""
    noise = np.zeros((n, n), np.float32)
    for row in range(n):
        rng.standard_normal(row + 1, np.float32, noise[row, : row + 1])
    x, var, heat = _sparse_signal(rng, n, rho), rho**2 / snr, max(1.0, snr / FIRST_SNR)
    mean, before, v = KICK * rho**0.5 * rng.standard_normal(n, np.float32), np.zeros(n, np.float32), 0.0
    for step in range(1, MAX_STEPS + 1):
        product = scipy.linalg.blas.ssymv((var / n) ** 0.5, noise.T, mean) + x * float(x @ mean / n)
        new, spread = _sparse_moments(
            rho, float(mean @ mean) / n / var / heat, (product - v * before) / (var * heat)
        )
        change = np.linalg.norm(new - mean) / np.sqrt(new @ new + NEGLIGIBLE**2 * n * spread)
        if not change + (heat - 1) > SPIKE_TOL:
            return step
        pairs = (mean, new), (before, mean), (v, spread)
        mean, before, v = (DAMPING * old + (1 - DAMPING) * now for old, now in pairs)
        heat = max(1.0, COOLING * heat)
    return MAX_STEPS


def haar(rho: float) -> planted.GLM:
    """VAMP on singular values that span a factor of ten."""
    return planted.GLM(priors.GaussBernoulli(rho), channels.Gaussian(1e-4), solver="vamp", spectrum=_tenfold)


def _tenfold(quantiles: jax.Array) -> jax.Array:
    return 0.1**quantiles


def haar_loop(rng: np.random.Generator, n: int, rho: float, alpha: float) -> int:
    """Only the M ≤ N right singular vectors are drawn: under white noise the left ones change nothing."""
    m, noise = max(1, round(alpha * n)), 1e-4
    V = scipy.linalg.qr(rng.standard_normal((m, n), np.float32).T, True, mode="economic", check_finite=False)[
        0
    ]
    values = _tenfold((np.arange(m, dtype=np.float32) + 0.5) / m)
    values *= (m / (values @ values)) ** 0.5
    y = values * (_sparse_signal(rng, n, rho) @ V) + noise**0.5 * rng.standard_normal(m, np.float32)
    mean, r, v = np.zeros(n, np.float32), np.zeros(n, np.float32), rho
    for step in range(1, MAX_STEPS + 1):
        d = 1 / (v * values**2 + noise)
        kept = float(n - m + noise * d.sum()) / n
        a = float(values**2 @ d) / n / kept
        b = a * r + V @ (values * d * (y - values * (r @ V))) / kept
        new, spread = _sparse_moments(rho, a, b)
        v = spread / max(1 - a * spread, 0.01)
        change, mean, r = np.linalg.norm(new - mean), new, new + v * (a * new - b)
        if not change > TOL * np.linalg.norm(new):
            return step
    return MAX_STEPS


class Descent(Iteration):
    """Gradient descent on ‖y − F w‖² / 2 + ‖w‖² / 4."""

    F: object
    y: jax.Array

    def init(self) -> jax.Array:
        return jnp.zeros(self.F.shape[1])

    def step(self, w: jax.Array) -> jax.Array:
        return w - 0.25 * (self.F.rmv(self.F.mv(w) - self.y) + 0.5 * w)

    def residual(self, old: jax.Array, new: jax.Array) -> jax.Array:
        return jnp.linalg.norm(new - old) / jnp.linalg.norm(new)


def large() -> dict[str, tuple[planted.GLM | planted.Spiked, float | None]]:
    """Models for one large instance, each with its α."""
    sparse = priors.GaussBernoulli(0.2)
    return {
        "one-bit channel": (planted.GLM(sparse, channels.Sign()), 1.5),
        "spike": (planted.Spiked(priors.Binary(), 0.5), None),
        "VAMP, orthogonal rows": (
            planted.GLM(sparse, channels.Gaussian(0.01), solver="vamp", spectrum=jnp.ones_like),
            0.6,
        ),
        "a user's gradient descent": (
            planted.GLM(priors.Gaussian(), channels.Gaussian(0.5), solver=Descent),
            2.0,
        ),
    }
