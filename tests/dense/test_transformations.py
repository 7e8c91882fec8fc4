"""Every traceable function of dense/, under `jit`, `vmap`, `grad` and `scan`, against finite differences.

Of the two lanes of a batch, the first converges and the second is cut off by `max_steps`.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmf
from benchmarks._matrices import iid, sparse_signal
from jaxmf import Status, channels, priors

RNG = np.random.default_rng(0)
M, N = 24, 30
F, X, W = iid(RNG, M, N), sparse_signal(RNG, N, 0.2), RNG.standard_normal(N)
Y = F @ X + 0.2 * RNG.standard_normal(M)
SYMMETRIC = RNG.standard_normal((N, N))
SYMMETRIC = (SYMMETRIC + SYMMETRIC.T) / 2**0.5
LOOP = {"tol": 1e-11, "max_steps": 250}
LINEAR = {"F": F, "y": Y, "rho": 0.2, "mean": 0.1, "var": 1.0, "noise": 0.1, "damping": 0.1, "init": 0.1 * W}


def damping(p, lane):
    return p["damping"] * (1 - 0.99 * lane) + 0.98 * lane


def posterior(solver, p, lane, shift, adjoint):
    model = priors.GaussBernoulli(p["rho"], p["mean"], p["var"]), channels.Gaussian(p["noise"])
    options = {"damping": damping(p, lane), "init": (p["init"], 0.3), "adjoint": adjoint}
    found = solver(p["F"], p["y"] + shift, *model, **options, **LOOP)
    return found.mean @ W + found.var.sum() + found.g[0], found


def columns(p, lane, shift, adjoint):
    model = priors.GaussBernoulli(p["rho"]), channels.Gaussian(0.1)
    found = jaxmf.amp(F, p["y"] + shift, *model, damping=damping(p, lane), adjoint=adjoint, **LOOP)
    return (W @ found.mean).sum(), found


def minimizer(solver, p, lane, shift, adjoint):
    model = priors.Penalty(p["l1"], p["l2"]), channels.Loss("logistic")
    found = solver(p["F"] + shift, np.sign(Y), *model, damping=damping(p, lane), adjoint=adjoint, **LOOP)
    return found.mean @ W, found


def free_entropy(p, lane, shift, adjoint):
    found = posterior(jaxmf.amp, p, lane, shift, adjoint)[1]
    return jaxmf.free_entropy(p["F"], p["y"] + shift, found), found


def l1(p, lane, shift, adjoint):
    penalty = p["penalty"] * (1 - 0.999 * lane)
    found = jaxmf.l1(p["F"], p["y"] + shift, penalty, adjoint=adjoint, **LOOP)
    return found.mean @ W, found


def tap(p, lane, shift, adjoint):
    options = {"init": p["init"], "damping": damping(p, lane), "variance": p["variance"], "adjoint": adjoint}
    found = jaxmf.tap(p["J"] + p["J"].T, p["h"] + shift, **options, **LOOP)
    return found.magnetization @ W + found.log_z, found


def low_rank(p, lane, shift, adjoint):
    options = {"var": p["var"] + shift, "damping": damping(p, lane), "adjoint": adjoint}
    found = jaxmf.low_rank_amp(p["Y"] + p["Y"].T, priors.Gaussian(p["mean"], 1.0), **options, **LOOP)
    return found.u.ravel() @ W, found


PENALTY = {"F": F, "l1": 0.05, "l2": 0.5, "damping": 0.1}
CASES = {
    "amp": (functools.partial(posterior, jaxmf.amp), LINEAR),
    "vamp": (functools.partial(posterior, jaxmf.vamp), LINEAR),
    "l1": (l1, {"F": F, "y": Y, "penalty": 0.3}),
    "columns": (columns, {"y": np.c_[Y, -Y / 2], "rho": 0.2, "damping": 0.1}),
    "amp minimizer": (functools.partial(minimizer, jaxmf.amp), PENALTY),
    "vamp minimizer": (functools.partial(minimizer, jaxmf.vamp), PENALTY),
    "free_entropy": (free_entropy, LINEAR),
    "tap": (tap, {"J": SYMMETRIC / 30, "h": W / 2, "init": np.tanh(W), "variance": 0.004, "damping": 0.1}),
    "low_rank_amp": (low_rank, {"Y": SYMMETRIC / 2 + 0.1, "var": 2.0, "mean": 0.7, "damping": 0.3}),
}
LANES, SHIFTS = np.array([0.0, 1.0]), np.array([0.0, 0.01])


def vmap(f):
    return lambda p, _, shift: jax.tree.map(lambda x: x.sum(0), jax.vmap(f, (None, 0, None))(p, LANES, shift))


def scan(f):
    def total(p, lane, _):
        each = jax.lax.scan(lambda _, shift: (None, f(p, lane, shift)), None, SHIFTS)[1]
        return jax.tree.map(lambda x: x.sum(0), each)

    return total


TRANSFORMS = {"jit": jax.jit, "vmap": vmap, "grad": jax.grad, "scan": scan}
# Outermost first. The solvers are compiled within, so a further `jit` just takes each place in turn.
ORDERS = [
    (*order[: k % 4], "jit", *order[k % 4 :])
    for k, order in enumerate(itertools.permutations(["grad", "vmap", "scan"]))
]
QUICK = {("amp", 0, "implicit")}


@functools.cache
def differences(name):
    """For each argument, a random direction and the slope along it."""
    function, at = CASES[name]
    rng, slopes = np.random.default_rng(1), {}
    at = {key: np.asarray(value) for key, value in at.items()}
    one = jax.jit(lambda *arguments: function(*arguments, "implicit"))
    first, second = (one(at, lane, SHIFTS[0])[1].status for lane in LANES)
    assert np.all(first == Status.CONVERGED) and np.all(second == Status.MAX_STEPS)
    for key, value in at.items():
        step = np.abs(value).mean() * rng.standard_normal(value.shape)
        up, down = (
            sum(
                float(one({**at, key: np.asarray(value + h * step)}, *pair)[0])
                for pair in itertools.product(LANES, SHIFTS)
            )
            for h in (1e-6, -1e-6)
        )
        slopes[key] = step, (up - down) / 2e-6
    return slopes


@pytest.mark.parametrize(
    ("name", "order", "adjoint"),
    [
        pytest.param(
            name,
            order,
            adjoint,
            id=f"{name}-{'.'.join(order)}-{adjoint}",
            marks=() if (name, k, adjoint) in QUICK else pytest.mark.slow,
        )
        for name, (k, order), adjoint in itertools.product(CASES, enumerate(ORDERS), ("implicit", "unrolled"))
    ],
)
def test_the_gradient_in_every_argument(name, order, adjoint, x64):
    function, at = CASES[name]

    def transformed(p, lane, shift):
        return function(p, lane, shift, adjoint)[0]

    for transform in reversed(order):
        transformed = TRANSFORMS[transform](transformed)
    gradient = transformed(jax.tree.map(jnp.asarray, at), 0.0, 0.0)
    found = {key: float(np.sum(gradient[key] * step)) for key, (step, _) in differences(name).items()}
    assert found == pytest.approx(
        {key: slope for key, (_, slope) in differences(name).items()}, rel=1e-3, abs=1e-4
    )
