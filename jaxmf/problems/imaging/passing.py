"""One run of message passing, from the user's units to the clues for its refinement."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jaxmf.errors import InputError
from jaxmf.problems.imaging.messages import ImagePassing, Messages, Spectrum, spectrum
from jaxmf.problems.imaging.network import trained
from jaxmf.problems.imaging.planes import Planes
from jaxmf.problems.imaging.smooth import membrane
from jaxmf.solve import Run, advance, start

# This share of the measurements is withheld; of a few, up to a sixth, to reach this count.
WITHHELD, FEWEST_WITHHELD = 0.03, 100
# The run has settled once σ changes by less than this a step.
TOLERANCE = 0.03
# Then the withheld measurements join, and after a few steps the estimates are averaged.
JOINING_STEPS, AVERAGED_STEPS = 4, 8

_mv, _start, _advance = eqx.filter_jit(Planes.mv), eqx.filter_jit(start), eqx.filter_jit(advance)


class Problem(NamedTuple):
    """The user's measurements are `size` · y, plus those of the flat image `level`.

    The columns of A have unit norm on average, and the user's image is `level` + `size` / A.gain · planes.
    """

    A: Planes
    y: Any
    level: np.ndarray
    size: float


def standardize(A: Planes, y: np.ndarray) -> Problem:
    """Remove the units of A and of y, and the flat image that fits best."""
    signs = np.random.default_rng(0).choice(np.float32([-1, 1]), A.stack)
    gain = np.linalg.norm(np.asarray(_mv(A, signs), float)) / signs.size**0.5
    if not 0 < gain < np.inf:
        raise InputError("A must be finite, and not all zero")
    channels = len(A.mixing)
    flat = np.eye(channels, dtype=np.float32).repeat(signs.size // channels, 1).reshape(-1, *A.stack)
    responses = np.stack([_mv(A, one) for one in flat], 1).astype(float)
    # Rounding error is not a response: an operator such as a difference does not see a flat image.
    responses *= np.linalg.norm(responses, axis=0) > 1e-4 * gain * (signs.size / channels) ** 0.5
    levels = np.linalg.lstsq(responses, y)[0]
    rest = y - responses @ levels
    size = float(np.abs(rest).max()) * (np.abs(rest).max() > 1e-6 * np.abs(y).max())
    real, imaginary = np.split(levels, 2) if A.is_complex else (levels, None)
    level = real if imaginary is None else real + 1j * imaginary
    A = dataclasses.replace(A, gain=jnp.float32(gain))
    return Problem(A, jnp.asarray(np.float32(rest / (size or 1))), level, size)


class Passed(NamedTuple):
    """The end of a run.

    Attributes:
        A: The map from the planes that `state` holds.
        settling: The run up to the point where the withheld measurements joined.
        withheld: Which measurements those are.
        predicted: The measurements of the estimate at that point.
        spectrum: That of A.
    """

    A: Planes
    state: Messages
    settling: Run
    withheld: np.ndarray
    predicted: np.ndarray
    spectrum: Spectrum


def pass_messages(A: Planes, y: Any, max_steps: int, least_noise: float = 0.0) -> Passed:
    """Let the messages settle without a few measurements, and then take in those too."""
    m = len(y) // (1 + A.is_complex)
    count = max(int(WITHHELD * m), min(FEWEST_WITHHELD, m // 6))
    withheld = np.tile(np.random.default_rng(0).permutation(m) < count, 1 + A.is_complex)
    seen = jnp.asarray(np.float32(~withheld))
    A, first = A.decorrelated(membrane(A, y, seen))
    iteration = ImagePassing(A, y, seen, spectrum(A, y), first, trained("denoiser"), jnp.float32(least_noise))
    settling = _advance(iteration, _start(iteration), np.int32(max_steps), np.float32(TOLERANCE))
    iteration = dataclasses.replace(iteration, seen=jnp.asarray(np.ones(len(y), np.float32)))
    run = _start(iteration)._replace(state=settling.state._replace(averaged=jnp.int32(-JOINING_STEPS)))
    state = _advance(iteration, run, np.int32(JOINING_STEPS + AVERAGED_STEPS), np.float32(0)).state
    return Passed(A, state, settling, withheld, np.asarray(_mv(A, settling.state.x)), iteration.spectrum)
