"""The laws that every channel obeys."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from scipy.special import gammaln, log_expit, logsumexp

from jaxmf import InputError, channels
from jaxmf.numerics.arrays import cast
from jaxmf.numerics.derivatives import derivatives
from jaxmf.numerics.truncated import tail

pytestmark = pytest.mark.usefixtures("x64")
EDGES = [-1.0, 0.0, 2.0**-10, 1.5]


def normal(x, var):
    return mp.npdf(x, 0, mp.sqrt(var))


def bin_mass(y, omega, v):
    low, high = (([-mp.inf, *EDGES, mp.inf][int(y) + k] - omega) / mp.sqrt(v) for k in (0, 1))
    return mp.ncdf(high) - mp.ncdf(low) if low < 0 else mp.ncdf(-low) - mp.ncdf(-high)


def closed(z):
    def score(y, omega, v):
        with mp.workdps(60):
            return [float(x) for x in mp.diffs(lambda w: mp.log(z(y, w, mp.mpf(v))), mp.mpf(omega), 2)]

    return score


def summed(log_likelihood):
    def score(y, omega, v):
        u = np.linspace(-60, 60, 120_001) * v**0.5
        log_p = log_likelihood(y, omega + u) - u**2 / (2 * v)
        p = np.exp(log_p - logsumexp(log_p))
        return (
            logsumexp(log_p) + np.log(1e-3 / (2 * np.pi) ** 0.5),
            p @ u / v,
            (p @ (u - p @ u) ** 2 - v) / v**2,
        )

    return score


CASES = {
    "gaussian": (lambda: channels.Gaussian(0.25), [0.5], closed(lambda y, w, v: normal(y - w, v + 0.25))),
    "outliers": (
        lambda: channels.Outliers(0.0, 0.125, 4.0),
        [0.5],
        closed(lambda y, w, v: 0.875 * normal(y - w, v) + 0.125 * normal(y - w, v + 4)),
    ),
    "sign": (channels.Sign, [-1, 1], closed(lambda y, w, v: mp.ncdf(y * w / mp.sqrt(v)))),
    "probit": (lambda: channels.Probit(0.5), [1], closed(lambda y, w, v: mp.ncdf(y * w / mp.sqrt(v + 0.5)))),
    "logistic": (lambda: channels.Logistic(0.5), [-1, 1], summed(lambda y, z: log_expit(2 * y * z))),
    "abs": (channels.Abs, [0, 0.75], closed(lambda y, w, v: normal(y - w, v) + normal(y + w, v))),
    "quantized": (lambda: channels.Quantized(EDGES), range(5), closed(bin_mass)),
    "door": (
        lambda: channels.Door(0.75),
        [-1, 1],
        closed(
            lambda y, w, v: mp.ncdf((y * abs(w) - y * 0.75) / v**0.5) + y * mp.ncdf(-(abs(w) + 0.75) / v**0.5)
        ),
    ),
    "relu": (
        lambda: channels.ReLU(0.25),
        [-0.5, 1.0],
        closed(
            lambda y, w, v: (
                mp.ncdf(-w / v**0.5) * normal(y, 0.25)
                + normal(y - w, v + 0.25) * mp.ncdf((w / 4 + y * v) / (v * (v + 0.25) / 4) ** 0.5)
            )
        ),
    ),
    "poisson": (
        lambda: channels.Poisson(2.0),
        [0, 3, 50],
        summed(lambda y, z: y * (z + np.log(2)) - 2 * np.exp(np.minimum(z, 300)) - gammaln(y + 1)),
    ),
}
every_channel = pytest.mark.parametrize("name", CASES)
# These take seconds to compile.
HEAVY = ("logistic", "quantized", "poisson", "probit", "door", "relu")
slow_where_heavy = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in HEAVY)) for name in CASES]
)
score = jax.jit(lambda channel, y, omega, v: jnp.broadcast_arrays(*channel.score(y, omega, v)))


@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-10), (np.float32, 2e-5)])
def test_the_gaussian_tail_matches_mpmath(dtype, tol):
    x = np.array([-12, -5, -1, 0, 1.99, 2.01, 3, 4.99, 5.01, 9.3, 26.6, 1e3, 1e8], dtype)
    with mp.workdps(80):
        rows = [(t, mp.npdf(t) / mp.ncdf(-t)) for t in map(mp.mpf, x.tolist())]
        exact = [(mp.log(mp.ncdf(-t)), h, h - t, 1 - h * (h - t)) for t, h in rows]
    np.testing.assert_allclose(tail(x), np.array(exact, float).T, rtol=tol)


@every_channel
def test_the_score_is_exact_into_the_tails(name):
    make, values, exact = CASES[name]
    points = [(y, w, v) for y in values for w in (-7.0, -0.5, 0.0, 0.25, 5.0) for v in (2.0**-6, 1.0, 16.0)]
    expected = np.transpose([exact(*point) for point in points])
    for dtype, tol in (np.float64, 2e-5 if name in ("poisson", "logistic") else 1e-9), (np.float32, 3e-4):
        got = score(cast(make(), dtype), *np.array(points, dtype).T)
        assert {x.dtype for x in got} == {np.dtype(dtype)}
        np.testing.assert_allclose(got, expected, rtol=tol, atol=tol * 1e-2)


@slow_where_heavy
def test_g_and_dg_are_the_derivatives_of_log_z(name):
    channel, omega = CASES[name][0](), np.array([-30.0, -1.0, 0.0, 0.7, 4.0])
    y = np.resize(np.array(CASES[name][1], float), 5)
    generated = jax.jit(lambda w: derivatives(lambda w: channel.log_z(y, w, 0.5), w))(omega)
    np.testing.assert_allclose(generated, score(channel, y, omega, 0.5), rtol=1e-6, atol=1e-8)


@slow_where_heavy
def test_samples_and_outcomes_agree_and_obey_the_information_identity(name):
    channel, omega, v, n = CASES[name][0](), np.array([0.0, 0.4, 2.5]), np.float64(0.5), 20_000

    @jax.jit
    def averages(xi):
        y, weights = channel.outcomes(omega, jnp.asarray(v))
        _, g, dg = channel.score(y, omega, v)
        drawn = channel.sample(jax.random.key(1), omega + v**0.5 * xi)
        return [jnp.sum(weights * x, 0) for x in (1 + 0 * y, g, g**2 + dg, y)], drawn

    (total, g, identity, mean), drawn = averages(np.random.default_rng(0).normal(size=(n, 3)))
    channel.check(drawn := np.asarray(drawn))
    np.testing.assert_allclose([total - 1, g, identity], 0, atol=3e-5)
    assert np.all(abs(drawn.mean(0) - mean) < 4 * drawn.std(0) / n**0.5 + 1e-3)


@slow_where_heavy
def test_gradients_are_finite_in_float32_at_extremes(name):
    channel = cast(CASES[name][0](), np.float32)
    grid = np.meshgrid(CASES[name][1], [-20, 0, 1e-3, 20], [1e-9, 1e3])
    total = jax.grad(lambda args, y: sum(x.sum() for x in args[0].score(y, *args[1:])[:2]))
    y, omega, v = np.reshape(grid, (3, -1)).astype(np.float32)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(jax.jit(total)((channel, omega, v), y)))


@pytest.mark.parametrize("v", [1.0, 1e-3, 1e-6])
def test_complex_scores_match_mpmath(v):
    def rice(x, t):
        return mp.log(2 * 0.75 / v * mp.besseli(0, 1.5 * mp.hypot(x, t) / v)) - (0.75**2 + x**2 + t**2) / v

    def gaussian(x, t):
        return -mp.log(mp.pi * v) - ((0.75 - x) ** 2 + t**2) / v

    for channel, f in (channels.Abs(), rice), (channels.Gaussian(), gaussian):
        with mp.workdps(40):
            d = [mp.diff(f, (0.5, -0.5625), k) for k in ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2))]
        expected = np.array([d[0], (d[1] + 1j * d[2]) / 2, (d[3] + d[4]) / 4], complex)
        np.testing.assert_allclose(score(channel, 0.75, 0.5 - 0.5625j, v), expected, rtol=1e-8)


def test_a_channel_needs_only_log_z():
    class Noisy(channels.Channel):
        def log_z(self, y, omega, v):
            return jax.scipy.stats.norm.logpdf(y, omega, jnp.sqrt(v + 0.25))

    np.testing.assert_allclose(score(Noisy(), 1.0, 0.2, 0.5), score(channels.Gaussian(0.25), 1.0, 0.2, 0.5))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: channels.Gaussian(-1), "var must be finite and at least 0"),
        (lambda: channels.Quantized([1, 0]), "edges must be rising"),
        (lambda: channels.Sign().check(np.array([0, 1])), "−1 or \\+1"),
        (lambda: channels.Poisson().check(np.array([0.5])), "a count"),
        (lambda: channels.Abs().check(np.array([-0.5])), "a magnitude"),
        (lambda: channels.Quantized.uniform(2, 0.5).check(np.array([4])), "a bin from 0 to 3"),
    ],
)
def test_bad_input_is_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
