"""The laws that every prior obeys."""

import equinox as eqx
import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from scipy.special import logsumexp

from jaxmf import InputError, priors
from jaxmf.numerics.arrays import cast
from jaxmf.numerics.derivatives import derivatives
from jaxmf.numerics.parameters import parameters

pytestmark = pytest.mark.usefixtures("x64")


def ternary_log_z(a, b, weight):
    return jnp.logaddexp(jnp.log1p(-weight), jnp.log(weight / 2) - a / 2 + jnp.logaddexp(b, -b))


# Each prior beside its parts: (weight, mean, var, lower end), or an atom, or a (weight, slope) exponential.
CASES = {
    "gaussian": (lambda: priors.Gaussian(0.3, 2.0), [("gauss", 1, 0.3, 2)]),
    "gauss-bernoulli": (
        lambda: priors.GaussBernoulli(0.2, 0.5, 1.5),
        [("atom", 0.8, 0), ("gauss", 0.2, 0.5, 1.5)],
    ),
    "mixture": (
        lambda: priors.GaussianMixture(0.4, [0.25, 0.75], [1.0, -0.5], [2.0, 0.1]),
        [("atom", 0.6, 0), ("gauss", 0.1, 1, 2), ("gauss", 0.3, -0.5, 0.1)],
    ),
    "binary": (lambda: priors.Binary(0.3), [("atom", 0.7, -1), ("atom", 0.3, 1)]),
    "discrete": (
        lambda: priors.Discrete([2, -1, 0], [0.2, 0.3, 0.5]),
        [("atom", 0.2, 2), ("atom", 0.3, -1), ("atom", 0.5, 0)],
    ),
    "non-negative": (lambda: priors.NonNegative(0.3, -0.4, 2.0), [("atom", 0.7, 0), ("cut", 0.3, -0.4, 2)]),
    "laplace": (lambda: priors.Laplace(0.7), [("exp", 0.5, 0.7, 1), ("exp", 0.5, 0.7, -1)]),
    "custom": (
        lambda: priors.Custom(ternary_log_z, weight=0.4),
        [("atom", 0.6, 0), ("atom", 0.2, 1), ("atom", 0.2, -1)],
    ),
}
every_prior = pytest.mark.parametrize("name", CASES)


def slow_where_heavy(names):
    """These take seconds to compile."""
    heavy = ("non-negative", "laplace", "discrete", "custom")
    marked = [pytest.param(name, marks=[pytest.mark.slow] * (name in heavy)) for name in names]
    return pytest.mark.parametrize("name", marked)


tilt = jax.jit(lambda prior, a, b: prior.tilt(a, b))


def exact_log_z(parts, a, b):
    def part(kind, weight, first, second=None, third=None):
        first = mp.mpf(first)
        if kind == "atom":
            return weight * mp.exp(b * first - a * first**2 / 2)
        if kind == "exp":
            pull = (second * b - 1 / first) / mp.sqrt(a)
            return weight / first * mp.sqrt(2 * mp.pi / a) * mp.exp(pull**2 / 2) * mp.ncdf(pull)
        precision, field = a + 1 / mp.mpf(second), b + first / second
        whole = mp.exp(field**2 / precision / 2 - first**2 / second / 2) / mp.sqrt(precision * second)
        kept = mp.ncdf(field / mp.sqrt(precision)) / mp.ncdf(first / mp.sqrt(second))
        return weight * whole * (kept if kind == "cut" else 1)

    return mp.log(sum(part(*each) for each in parts))


@every_prior
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-9), (np.float32, 2e-4)])
def test_moments_match_mpmath_into_the_tails(name, dtype, tol):
    make, parts = CASES[name]
    points = [(a, z * a**0.5) for a in (2.0**-6, 1.0, 64.0) for z in (-30, -9.25, -2.5, 0, 0.5, 4, 26.5)]
    points += [(2.0**30, r * 2.0**30) for r in (-0.75, 2.0**-14, 1.25)]
    a, b = np.array(points, dtype).T
    got = tilt(cast(make(), dtype), a, b)
    assert {x.dtype for x in got} == {np.dtype(dtype)}
    with mp.workdps(80):
        exact = np.array(
            [
                [float(x) for x in mp.diffs(lambda t, p=p: exact_log_z(parts, mp.mpf(p), t), mp.mpf(q), 2)]
                for p, q in points
            ]
        )
    np.testing.assert_allclose(got.log_z, exact[:, 0], rtol=tol, atol=tol)
    np.testing.assert_allclose(got.mean, exact[:, 1], rtol=tol, atol=tol * 1e-2)
    np.testing.assert_allclose(got.var, exact[:, 2], rtol=tol, atol=tol * 1e-2 if name == "custom" else 1e-25)


@slow_where_heavy(CASES)
def test_mean_and_variance_are_the_derivatives_of_log_z(name):
    prior, a, b = CASES[name][0](), np.array([0.0, 0.5, 3.0, 40.0]), np.array([0.0, -2.0, 0.0, 25.0])
    generated = jax.jit(lambda b: derivatives(lambda b: prior.log_z(a, b), b))(b)
    np.testing.assert_allclose(generated, tilt(prior, a, b), rtol=1e-7, atol=1e-9)


@slow_where_heavy([name for name in CASES if name != "custom"])
def test_samples_have_the_moments_and_the_error_that_the_theory_predicts(name):
    prior, n, noise = CASES[name][0](), 100_000, 0.125

    @jax.jit
    def measure(prior, xi):
        x = prior.sample(jax.random.key(0), (n,))
        error = (prior.tilt(1 / noise, x / noise + xi / noise**0.5).mean - x) ** 2
        _, mean, var = prior.moments()
        return x - mean, (x - mean) ** 2 - var, error - prior.mmse(jnp.asarray(noise))

    for gap in map(np.asarray, measure(prior, np.random.default_rng(0).normal(size=n))):
        assert abs(gap.mean()) < 4 * gap.std() / n**0.5


@slow_where_heavy([*CASES, "complex"])
def test_information_grows_at_half_the_mmse(name):
    prior = priors.ComplexGaussBernoulli(0.3, 2.0) if name == "complex" else CASES[name][0]()
    a = np.array([0.05, 2.0, 20.0, 1e5][: 3 if name == "custom" else 4])
    both = jax.jit(jax.vmap(lambda a: (prior.information(1 / a), prior.mmse(1 / a))))
    information, mmse = np.reshape(both(np.outer([1 - 1e-3, 1, 1 + 1e-3], a).ravel()), (2, 3, -1))
    tol = 1e-2 if name == "custom" else 1e-4
    np.testing.assert_allclose((information[2] - information[0]) / 2e-3, a * mmse[1] / 2, rtol=tol, atol=1e-6)


@slow_where_heavy(["gauss-bernoulli", "mixture", "non-negative", "laplace"])
def test_parameter_gradients_survive_float32_when_the_noise_vanishes(name):
    prior = CASES[name][0]()
    slopes = jax.jit(jax.grad(lambda prior, a, b: prior.log_z(a, b).sum()))
    r = np.array([0.25, 0.75, 1.5, 0.0])
    single = slopes(cast(prior, np.float32), np.float32(2**40), np.float32(2**40 * r))
    step = 1e-6
    for index, got in enumerate(jax.tree.leaves(single)):
        if name == "laplace" and index == 1:
            continue  # ρ = 1 lies on the boundary.
        leaves, structure = jax.tree.flatten(prior)
        nudge = step * np.eye(leaves[index].size)[0].reshape(leaves[index].shape)
        moved = [
            structure.unflatten([x + s * nudge * 1.0 if i == index else x for i, x in enumerate(leaves)])
            for s in (1, -1)
        ]
        up, down = (density(each, r, 2.0**-40) for each in moved)
        np.testing.assert_allclose(np.ravel(got)[0], (up - down) / (2 * step), rtol=1e-3, atol=1e-4)


density = jax.jit(lambda prior, r, noise: prior.log_density(r, noise).sum())


def test_the_complex_prior_matches_a_sum_over_the_plane():
    prior, a, b = priors.ComplexGaussBernoulli(0.3, 2.0), 1.5, 1.0 - 2.0j
    axis = np.linspace(-8, 8, 161)
    x = np.append((axis + 1j * axis[:, None]).ravel(), 0)
    log_p = np.append(np.log(0.3 * 0.01 / (2 * np.pi)) - abs(x[:-1]) ** 2 / 2, np.log(0.7))
    log_p += 2 * (np.conj(b) * x).real - a * abs(x) ** 2
    p = np.exp(log_p - logsumexp(log_p))
    expected = logsumexp(log_p), p @ x, p @ abs(x - p @ x) ** 2
    np.testing.assert_allclose(tilt(prior, a, b), expected, rtol=1e-9)
    draws = np.asarray(jax.jit(lambda: prior.sample(jax.random.key(0), (50_000,), jnp.float32))())
    assert draws.dtype == np.complex64
    np.testing.assert_allclose([np.mean(abs(draws) ** 2), abs(np.mean(draws**2))], [0.6, 0], atol=0.03)


def test_grouped_parameters_equal_per_entry_ones():
    groups, b = np.array([1, 0, 1]), np.array([0.5, -1.0, 3.0])
    rho, variances = np.array([0.1, 0.6]), np.array([[1.0, 2.0], [0.1, 5.0]])
    grouped = priors.Grouped(priors.GaussianMixture(rho, vars=variances), groups)
    singly = [
        tilt(priors.GaussianMixture(rho[g], vars=variances[g]), 2.0, x)
        for g, x in zip(groups, b, strict=True)
    ]
    np.testing.assert_allclose(tilt(grouped, 2.0, b), np.transpose(singly), rtol=1e-12)


def test_a_denoiser_that_is_a_posterior_mean_acts_as_its_prior():
    prior, b = priors.GaussBernoulli(0.2), np.linspace(-9, 9, 12)
    plugged = priors.Denoiser(lambda r, noise: prior.tilt(1 / noise, r / noise).mean, 0.2, shape=(3, 4))
    got, expected = tilt(plugged, 4.0, b), tilt(prior, 4.0, b)
    np.testing.assert_allclose(got.mean, expected.mean, rtol=1e-12)
    np.testing.assert_allclose(got.var, np.mean(expected.var), rtol=1e-10)
    np.testing.assert_allclose(tilt(plugged, 0.0, 0 * b)[1:], [0 * b, 0 * b + 0.2])


def test_a_network_denoiser_gets_gradients():
    class Network(eqx.Module):
        layers: eqx.nn.MLP

        def __call__(self, r, noise):
            return r + self.layers(r)

    prior = priors.Denoiser(Network(eqx.nn.MLP(4, 4, 8, 1, key=jax.random.key(0))))
    slopes = jax.jit(jax.grad(lambda prior: prior.tilt(jnp.ones(()), jnp.arange(4.0)).mean.sum()))(prior)
    np.testing.assert_allclose(slopes.function.layers.layers[1].bias, 1)


def test_learning_sees_the_declared_domains():
    found = parameters(priors.Grouped(priors.Discrete([0, 1]), [0, 2, 1]))
    assert {name: (one.domain, one.value.shape) for name, one in found.items()} == {
        "prior.weights": ("simplex", (3, 2))
    }


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: priors.GaussBernoulli(1.5), "rho must be between 0 and 1"),
        (lambda: priors.Laplace(0), "scale must be positive"),
        (lambda: priors.Gaussian(np.nan), "mean must be finite"),
        (lambda: priors.Discrete([0, 1], [0.5, 0.6]), "sum to 1"),
        (lambda: priors.Discrete([0, 1, 2], [0.5, 0.5]), "there are 3 values"),
        (lambda: priors.GaussianMixture(0.1, means=[0, 1], vars=[1]), "same number"),
        (lambda: priors.Grouped(priors.GaussBernoulli([0.1, 0.2]), [0, 2]), "from 0 to 1"),
        (lambda: priors.Prior().tilt(1.0, 1.0), "must define log_z or tilt"),
    ],
)
def test_bad_parameters_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.parametrize(
    ("bits", "noises"), [(32, [1e-9, 1e-13, 1e-20]), (64, [1e-12, 1e-20, 1e-45, 1e-110])]
)
@pytest.mark.parametrize("name", ["gauss-bernoulli", "mixture", "non-negative", "laplace"])
def test_the_error_vanishes_with_the_noise_on_the_continuous_part(name, bits, noises):
    build, parts = CASES[name]
    with jax.enable_x64(bits == 64):
        errors = jax.jit(jax.vmap(lambda noise: build().mmse(noise)))(np.array(noises))
    continuous = sum(part[1] for part in parts if part[0] != "atom")
    np.testing.assert_allclose(errors / np.array(noises), continuous, rtol=1e-2)
