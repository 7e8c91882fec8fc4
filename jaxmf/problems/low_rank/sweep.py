"""Sparse PCA: a sparse spike in a symmetric Gaussian matrix, and Bayes-optimal low-rank AMP."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxmf import priors
from jaxmf.dense.low_rank import low_rank_amp
from jaxmf.numerics.arrays import inner, matmul
from jaxmf.numerics.keys import fast_key
from jaxmf.sweeps import Cell, Parameter, Problem
from jaxmf.theory.low_rank import low_rank_evolution, low_rank_thresholds

LIMIT, AMP = r"$\lambda_\mathrm{IT}$", r"$\lambda_\mathrm{AMP} = \lambda_\mathrm{PCA}$"
SUCCESS = 0.1


def spiked_matrix(key: PRNGKeyArray, x: Float[Array, "n *rank"], var: ArrayLike) -> Float[Array, "n n"]:
    """X Xᵀ / √n plus symmetric Gaussian noise, of variance `var` off the diagonal."""
    x = x.reshape(len(x), -1)
    # Without the barrier, XLA draws each number twice, once for the transpose, and ten times more slowly.
    noise = jax.lax.optimization_barrier(jax.random.normal(fast_key(key), (len(x), len(x)), x.dtype))
    return matmul(x, x.T) / len(x) ** 0.5 + jnp.sqrt(var / 2) * (noise + noise.T)


class SparsePca(Problem):
    """The signal-to-noise ratio is λ = ρ² / Δ. Success is a squared cosine above 0.1 with the spike."""

    name = "low-rank"
    parameters = {
        "rho": Parameter(0.1, r"density $\rho$", positive=True, high=1),
        "snr": Parameter(2.0, r"signal-to-noise ratio $\lambda = \rho^2 / \Delta$", positive=True),
        "n": Parameter(1024, "size $N$", low=2),
        "max_steps": Parameter(300, low=1),
        "tol": Parameter(1e-3, low=0, static=True),
    }
    views = {
        "overlap": "squared cosine with the spike",
        "overlap_theory": "state evolution",
        "steps": "steps to convergence",
    }
    regions = {"impossible": (None, LIMIT), "hard": (LIMIT, AMP), "easy": (AMP, None)}

    def instance(self, key: PRNGKeyArray, cell: Cell) -> Mapping[str, Any]:
        n, rho, prior = cell["n"], cell["rho"], priors.GaussBernoulli(cell["rho"])
        signal_key, noise_key = jax.random.split(key)
        # A sparse spike has few entries, and its norm would otherwise blur λ.
        x, var = prior.sample(signal_key, (n,)), rho**2 / cell["snr"]
        x *= jnp.sqrt(n * rho / jnp.maximum(inner(x, x), 1e-30))
        found = low_rank_amp(
            spiked_matrix(noise_key, x, var), prior, var=var, max_steps=cell["max_steps"], tol=cell["tol"]
        )
        agreement, power = abs(inner(found.u, x)), inner(found.u, found.u)
        cosine = agreement**2 / jnp.maximum(n * rho * power, 1e-30)
        return {
            "overlap": cosine,
            "overlap_theory": low_rank_evolution(prior, var=var, tol=1e-4).overlap / rho,
            "mse": (inner(x, x) + power - 2 * agreement) / n,
            "success": cosine > SUCCESS,
            "steps": found.steps,
            "status": found.status,
        }

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        if axis != "snr":
            return {}
        rho = np.asarray(cell["rho"], float)
        found = jax.vmap(lambda rho: low_rank_thresholds(priors.GaussBernoulli(rho)))(rho.ravel())
        return {LIMIT: rho**2 / np.reshape(found.information, rho.shape), AMP: np.ones_like(rho)}


PROBLEM = SparsePca()
