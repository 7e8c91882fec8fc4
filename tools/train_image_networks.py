"""Train the networks of `jaxmf.reconstruct`, in five to ten minutes each on one core.

    python tools/train_image_networks.py denoiser
    python tools/train_image_networks.py refiner

Each replaces its file in jaxmf/problems/imaging. The refiner learns the errors of the denoiser, so it comes
second.

They learn from drawn shapes, and from crops of photographs that scikit-image bundles:
NASA's astronaut and Hubble deep field and SpaceX's rocket (public domain), Rachel Michetti's coffee, Mikael
Häggström's retina and CC0Textures' grass and gravel (CC0), and CMMI's immunohistochemistry (no known
restrictions).
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import ndimage
from skimage import data, draw, transform

from jaxmf import operators
from jaxmf.problems import imaging
from jaxmf.problems.imaging import refinement
from jaxmf.problems.imaging.network import layers, network, trained
from jaxmf.problems.imaging.passing import pass_messages, standardize
from jaxmf.problems.imaging.planes import Planes

# Each photograph's share of the crops; the rest are drawn.
PHOTOGRAPHS = {
    "astronaut": 0.25,
    "coffee": 0.17,
    "rocket": 0.08,
    "immunohistochemistry": 0.05,
    "hubble_deep_field": 0.03,
    "retina": 0.03,
    "grass": 0.03,
    "gravel": 0.04,
}
SCALES, DRAWINGS = (1, 0.75, 0.5, 0.35, 0.25), 96
BATCH, SIDE, NOISE = 6, 40, (0.008, 0.4)
# The side of the refiner's examples.
CASE_SIDE = 96


def drawing(rng: np.random.Generator, side: int = 256) -> np.ndarray:
    """Overlapping ellipses and bars of all sizes: flat, shaded or striped, and sharp or blurred."""
    image, (rows, columns) = np.zeros((side, side)), np.indices((side, side)) / side
    flat, turn = rng.random() < 0.5, rng.choice([0, rng.uniform(0, np.pi)])
    for size in np.sort(rng.uniform(0.02, 1, rng.integers(20, 200)) ** -1.0 * 3)[::-1]:
        center, radii = rng.uniform(0, side, 2), size * np.exp(rng.normal(0, 0.8, 2)) + 1
        angle = turn if rng.random() < 0.5 else rng.uniform(0, np.pi)
        if rng.random() < 0.5:
            inside = draw.ellipse(*center, *radii, image.shape, angle)
        else:
            corners = radii[0] * np.array([1, 1, -1, -1]) + 1j * radii[1] * np.array([1, -1, -1, 1])
            corners = corners * np.exp(1j * angle)
            inside = draw.polygon(center[0] + corners.real, center[1] + corners.imag, image.shape)
        ramp = rows[inside] * np.cos(angle) + columns[inside] * np.sin(angle)
        wave = np.sin(ramp * rng.choice([rng.uniform(2, 15), rng.uniform(50, 300)], p=[0.8, 0.2]) + size)
        image[inside] = rng.random() + (0 if flat else rng.uniform(0, 0.2) * wave)
    if rng.random() < 0.15:
        return image[::2, ::2]
    return ndimage.gaussian_filter(image, rng.choice([0.5, 0.8, 1.2, 2.5]))[::2, ::2]


def phantom(rng: np.random.Generator) -> np.ndarray:
    """A few flat ellipses of any contrast, some with a thin shell."""
    zoom = rng.choice([1, 3, 3, 3])
    image = np.zeros((CASE_SIDE * zoom,) * 2)
    for size in np.sort(np.exp(rng.uniform(1, 4.2, rng.integers(4, 16))))[::-1]:
        center, angle = rng.uniform(0.1, 0.9, 2) * len(image), rng.uniform(0, np.pi)
        radii, contrast = (
            zoom * size * np.exp(rng.normal(0, 0.3, 2)),
            rng.choice([0.1, 0.3, 1]) * rng.normal(0, 0.6),
        )
        image[draw.ellipse(*center, *radii, image.shape, angle)] += contrast
        if size > 15 and rng.random() < 0.6:
            inner = radii - zoom * rng.uniform(1, 5, 2)
            image[draw.ellipse(*center, *inner, image.shape, angle)] -= contrast * rng.uniform(0.5, 1)
    return transform.resize(image, (CASE_SIDE, CASE_SIDE)) / np.ptp(image)


def sources(rng: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
    """Images with a last axis of colors, and the chance of each."""
    images = [drawing(rng)[..., None] for _ in range(DRAWINGS)]
    shares = [(1 - sum(PHOTOGRAPHS.values())) / DRAWINGS] * DRAWINGS
    for name, share in PHOTOGRAPHS.items():
        photograph = np.atleast_3d(getattr(data, name)()).astype(np.float32) / 255
        photograph = photograph[::2, ::2] if name == "retina" else photograph
        images += [transform.rescale(photograph, scale, channel_axis=2) for scale in SCALES]
        shares += [share * scale / sum(SCALES) for scale in SCALES]
    return images, np.array(shares)


def crop(rng: np.random.Generator, image: np.ndarray, side: int = SIDE) -> np.ndarray:
    """A gray square, turned, mirrored and negated at random."""
    top, left = rng.integers(np.array(image.shape[:2]) - side + 1)
    gray = image[top : top + side, left : left + side] @ rng.dirichlet(np.ones(image.shape[2]))
    return np.rot90(gray, rng.integers(4))[:: rng.choice([1, -1])] * rng.choice([1, -1])


def log_uniform(rng: np.random.Generator, low: float, high: float, size: tuple | None = None) -> np.ndarray:
    """Evenly over the decades."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def blur(rng: np.random.Generator) -> operators.Operator:
    """A Gaussian, a disk, a box or a shake."""
    rows, columns = np.indices((15, 15)) - 7
    kind, radius = (
        rng.choice(4, p=[0.55, 0.1, 0.15, 0.2]),
        np.hypot(rows, columns * log_uniform(rng, 0.85, 1.2)),
    )
    if kind == 0:
        kernel = np.exp(-((radius / rng.uniform(0.7, 2.6)) ** 2) / 2)
    elif kind == 1:
        kernel = np.clip(rng.uniform(2, 5) - radius, 0, 1)
    elif kind == 2:
        kernel = 1.0 * (np.maximum(abs(rows), abs(columns)) <= rng.integers(1, 5))
    else:
        path = np.cumsum(rng.normal(0, 0.02, (200, 2)).cumsum(0) * rng.random() + rng.normal(0, 0.3, 2), 0)
        path = (path - path.mean(0)) * rng.uniform(2, 7) / abs(path - path.mean(0)).max()
        kernel = np.histogram2d(*path.T, 15, [[-7.5, 7.5]] * 2)[0]
    return operators.Convolve(kernel / kernel.sum(), (CASE_SIDE, CASE_SIDE))


def instrument(rng: np.random.Generator) -> operators.Operator:
    """Any of the usual ones. Few numbers of measurements occur, since each is compiled."""
    side, n = CASE_SIDE, CASE_SIDE**2

    def least(order: np.ndarray, share: float) -> operators.Operator:
        return operators.Select(np.sort(np.argsort(order, None)[: int(share * n)]), n)

    kind, order = rng.choice(7, p=[0.3, 0.15, 0.2, 0.14, 0.12, 0.06, 0.03]), rng.random((side, side))
    if kind == 0:
        return blur(rng)
    if kind == 1:
        return least(order, rng.choice([0.2, 0.45, 0.45, 0.92]))
    if kind == 2:
        width, square, order = log_uniform(rng, 4, 28), rng.random() < 0.6, np.full((side, side), -np.inf)
        for center in rng.uniform(0, side, (int(np.ceil(0.08 * n / width**2)), 2)):
            gaps = abs(np.indices(order.shape).T - center) * log_uniform(rng, 0.7, 1.4, (2,))
            order = np.maximum(order, -np.linalg.norm(gaps, np.inf if square else 2, -1))
        return least(order, 0.92)
    if kind == 3:
        views, turn = rng.choice([14, 28]), np.pi * rng.choice([1, 1, 1, 0.75])
        return operators.Radon(side, np.linspace(0, turn, views, endpoint=False))
    if kind == 4:
        key = jax.random.key(rng.integers(2**30))
        return operators.subsampled(key, operators.DCT((side, side)), int(rng.choice([0.12, 0.33]) * n))
    if kind == 5:
        frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2))
        order = order * frequency ** rng.uniform(1, 3)
        return operators.RealParts(least(order, 0.25) @ operators.Fourier((side, side)))
    return least((np.indices((side, side)) % 2).sum(0), 0.25) @ blur(rng)


def case(rng: np.random.Generator, image: np.ndarray, A: operators.Operator) -> np.ndarray:
    """The clues of one run, then its error and the true noise, in the clues' unit."""
    noise = log_uniform(rng, 0.001, 0.05) * float(A.mv_var(jnp.ones(())).mean()) ** 0.25
    noise = (
        log_uniform(rng, 0.002, 0.04) if isinstance(A, operators.Convolve) else noise * (rng.random() > 0.1)
    )
    y = np.asarray(A @ image.ravel()) + noise * rng.standard_normal(A.shape[0])
    planes, y, level, size = standardize(Planes.of(A, image.shape, False), y)
    passed = pass_messages(planes, y, 60)
    maps, unit = (np.asarray(part) for part in refinement.clues(passed.A, y, passed.state))
    error = (image - level) * float(planes.gain) / size / unit - maps[0, ..., 0]
    log_noise = np.log((noise / size / unit) ** 2 + refinement.LEAST_NOISE**2) / 2
    return np.float16(np.dstack([maps[0], error, 0 * error + log_noise]))


def fit(name: str, weights: dict, loss: Callable, batch: Callable, steps: int, rate: float) -> dict:
    """Muon, with a rate that rises briefly and then falls to zero."""
    schedule = optax.join_schedules(
        [optax.linear_schedule(0, rate, 50), optax.linear_schedule(rate, 0, steps - 50)], [50]
    )
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.contrib.muon(schedule, weight_decay=0.02))

    @jax.jit
    def step(weights: dict, state: optax.OptState, arrays: tuple) -> tuple:
        value, slope = jax.value_and_grad(loss)(weights, *arrays)
        change, state = optimizer.update(slope, state, weights)
        return optax.apply_updates(weights, change), state, value

    state, total = optimizer.init(weights), 0.0
    for count in range(1, steps + 1):
        weights, state, value = step(weights, state, batch())
        total += float(value)
        if count % 1000 == 0:
            print(f"step {count}: loss {total / 1000:.3f}, {time.process_time():.0f} s", flush=True)
            total = 0.0
    halves = {layer: np.float16(matrix) for layer, matrix in weights.items()}
    np.savez_compressed(Path(imaging.__file__).with_name(f"{name}.npz"), **halves)
    return weights


def denoiser(rng: np.random.Generator) -> None:
    """For the error in decibels, down to a floor, and the likelihood of the predicted variance."""
    (images, shares), weights = sources(rng), {}
    for name, (window, inputs, outputs) in layers(1, 2).items():
        gain = 0 if name == "last" else 0.3 if name in ("fine1", "fine3", "coarse1", "coarse3", "up") else 1
        matrix = gain * rng.normal(size=(window**2 * inputs, outputs)) / (window * inputs**0.5)
        weights[name] = np.float32(np.vstack([matrix, np.zeros(outputs)]))

    def batch() -> tuple:
        clean = np.stack([crop(rng, images[k]) for k in rng.choice(len(images), BATCH, p=shares)])
        clean = (clean - clean.mean((1, 2), keepdims=True)) / log_uniform(rng, *NOISE, (BATCH, 1, 1))
        return np.float32(clean), rng.standard_normal(clean.shape, np.float32)

    def loss(weights: dict, clean: jax.Array, noise: jax.Array) -> jax.Array:
        f, g = jnp.unstack(network(weights, (clean + noise)[..., None]), axis=-1)
        squares = (f - noise) ** 2
        surprise = g + (jax.lax.stop_gradient(squares) + 0.003) * jnp.exp(-jnp.maximum(g, -7))
        return jnp.log(squares.mean((1, 2)) + 0.03).mean() + 0.05 * surprise.mean()

    fit("denoiser", weights, loss, batch, 26000, 6e-3)


def cases_of(rng: np.random.Generator, count: int, instrument: Callable, phantoms: float) -> np.ndarray:
    """Runs on crops, and on this share of phantoms."""
    images, shares = sources(rng)
    chosen = (images[k] for k in rng.choice(len(images), count, p=shares))
    truths = (phantom(rng) if rng.random() < phantoms else crop(rng, one, CASE_SIDE) for one in chosen)
    return np.stack([case(rng, truth, instrument(rng)) for truth in truths if np.ptp(truth) > 0.02])


def refiner(rng: np.random.Generator) -> None:
    """From the denoiser's weights; then again with more blur, which is the slowest to learn."""
    weights = {name: np.asarray(matrix) for name, matrix in trained("denoiser").items()}
    first = rng.normal(0, 0.02, (36, refinement.CLUES, weights["first"].shape[1]))
    first[:, 0] = weights["first"][:-1]
    weights["first"] = np.float32(np.vstack([*first, weights["first"][-1]]))
    weights["last"] = np.zeros((len(weights["last"]), 4 * refinement.OUTPUTS), np.float32)

    cases = cases_of(rng, 800, instrument, 0.15)
    weights = refine_on(rng, cases, weights, 14000, 4e-3)
    refine_on(rng, np.concatenate([cases, cases_of(rng, 400, blur, 0.25)]), weights, 10000, 3e-3)


def refine_on(rng: np.random.Generator, cases: np.ndarray, weights: dict, steps: int, rate: float) -> dict:
    """For the error as a share of the run's, its size at each pixel, and the noise."""
    errors = (np.float32(cases[..., -2]) ** 2).mean((1, 2))

    def piece(case: np.ndarray) -> np.ndarray:
        top, left = np.clip(rng.integers(-8, CASE_SIDE - SIDE + 9, 2), 0, CASE_SIDE - SIDE)
        turned = np.rot90(case[top : top + SIDE, left : left + SIDE], rng.integers(4))[:: rng.choice([1, -1])]
        image, probe = rng.choice([1, -1], 2)
        return turned * np.float32([*[image] * 4, probe, probe, 1, 1, 1, image, 1])

    def batch() -> tuple:
        picks = rng.integers(len(cases), size=BATCH)
        return np.stack([piece(cases[k]) for k in picks]), errors[picks]

    def loss(weights: dict, pieces: jax.Array, usual: jax.Array) -> jax.Array:
        maps = pieces[..., :-2]
        change, log_error, log_noise = refinement.reading(maps, network(weights, maps))
        shares = (change - pieces[..., -2]) ** 2 / usual[:, None, None]
        # s + e² / s is least at the root mean square, and unlike the likelihood heeds the large errors most.
        log_share = jnp.minimum(2 * log_error - jnp.log(usual)[:, None, None], 8)
        deviance = jnp.exp(log_share / 2) + (jax.lax.stop_gradient(shares) + 0.01) * jnp.exp(-log_share / 2)
        noise = (log_noise - pieces[..., -1]) ** 2
        return jnp.log(shares.mean((1, 2)) + 1).mean() + 0.1 * deviance.mean() + 0.05 * noise.mean()

    return fit("refiner", weights, loss, batch, steps, rate)


if __name__ == "__main__":
    {"denoiser": denoiser, "refiner": refiner}[sys.argv[1]](np.random.default_rng(0))
