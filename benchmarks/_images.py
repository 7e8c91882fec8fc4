"""Imaging problems, and total variation with its weight tuned on the truth."""

from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import cbook
from skimage import color, data, io, transform

from jaxmf import operators
from jaxmf.numerics.conjugate_gradients import conjugate_gradients

# The noise of each task, for an image between 0 and 1.
TASKS = {"blur": 0.01, "missing pixels": 0.01, "holes": 0.005, "tomography": 0.2, "single pixel": 0.005}


def picture(name: str, side: int) -> np.ndarray:
    """A gray square between 0 and 1, from a file of scikit-image or Matplotlib."""
    bundled = Path(data.__file__).parent / name
    image = io.imread(bundled if bundled.exists() else cbook.get_sample_data(name, asfileobj=False))
    image = color.rgb2gray(image[..., :3]) if image.ndim == 3 else image.astype(float)
    image = transform.resize(image[: min(image.shape), : min(image.shape)], (side, side))
    return ((image - image.min()) / np.ptp(image)).astype(np.float32)


def instrument(task: str, side: int) -> operators.Operator:
    """A Gaussian blur of 1.5 pixels, 40% of the pixels, eight holes, few views, or 30% as many patterns."""
    rng, shape = np.random.default_rng(0), (side, side)
    if task == "blur":
        bell = np.exp(-(np.arange(-6, 7) ** 2) / 4.5)
        return operators.Convolve(np.outer(bell, bell) / bell.sum() ** 2, shape)
    if task == "missing pixels":
        return operators.Select(rng.permutation(side**2).reshape(shape) < 0.4 * side**2)
    if task == "holes":
        seen, width = np.ones(shape, bool), side // 12
        for top, left in rng.integers(side - width, size=(8, 2)):
            seen[top : top + width, left : left + width] = False
        return operators.Select(seen)
    if task == "tomography":
        return operators.Radon(side, side * 30 // 128)
    return operators.subsampled(jax.random.key(0), operators.Hadamard(side**2), int(0.3 * side**2))


def measure(A: operators.Operator, image: np.ndarray, noise: float) -> np.ndarray:
    """The image's measurements, with Gaussian noise."""
    clean = np.asarray(A @ image.ravel())
    return clean + noise * np.random.default_rng(1).standard_normal(len(clean), np.float32)


def psnr(estimate: Any, image: np.ndarray) -> float:
    """In decibels, for a peak of 1."""
    return float(-10 * np.log10(np.mean((np.asarray(estimate) - image) ** 2)))


@eqx.filter_jit
def total_variation(A: operators.Operator, y: Any, weight: Any, x: Any, steps: int = 80) -> Any:
    """min ‖y − A x‖² / 2 + weight · Σ |∇x| by ADMM, from the image x."""

    def slopes(x: Any) -> Any:
        return jnp.stack([jnp.diff(x, axis=0, append=x[-1:]), jnp.diff(x, axis=1, append=x[:, -1:])])

    threshold, source, back = 0.05, A.rmv(y).reshape(x.shape), jax.linear_transpose(slopes, x)
    rho = weight / threshold

    def normal(x: Any) -> Any:
        return A.rmv(A.mv(x.ravel())).reshape(x.shape) + rho * back(slopes(x))[0]

    def step(_: Any, state: Any) -> Any:
        x, dual = state
        total = slopes(x) + dual
        dual = total * jnp.minimum(1, threshold * jax.lax.rsqrt((total**2).sum(0) + 1e-20))
        gap = source + rho * back(total - 2 * dual)[0] - normal(x)
        return x + conjugate_gradients(normal, gap, 0.01, 8), dual

    return jax.lax.fori_loop(0, steps, step, (x, 0 * slopes(x)))[0]


def tuned_total_variation(A: operators.Operator, y: np.ndarray, image: np.ndarray, noise: float) -> float:
    """The best PSNR over weights a factor of 2 apart, and then √2."""
    found: dict[float, tuple[float, Any]] = {}

    def best_after(*powers: float) -> float:
        for power in powers:
            if power not in found:
                start = max(found.values(), key=lambda one: one[0])[1] if found else 0 * image
                weight = jnp.float32(
                    2**power * max(noise, 1e-3) * float(A.mv_var(jnp.ones(())).mean()) ** 0.5 / 4
                )
                estimate = total_variation(A, y, weight, start)
                found[power] = psnr(estimate, image), estimate
        return max(found, key=lambda power: found[power][0])

    old, best = np.inf, best_after(0)
    while best != old and abs(best) < 6:
        old, best = best, best_after(best + 1, best - 1)
    return found[best_after(best + 0.5, best - 0.5)][0]
