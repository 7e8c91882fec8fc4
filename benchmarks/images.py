"""`reconstruct` beside total variation with its weight tuned on the truth."""

from collections.abc import Iterator

import numpy as np

import jaxmf
from benchmarks._images import TASKS, instrument, measure, picture, psnr, tuned_total_variation
from benchmarks.harness import Row, data, timed
from jaxmf import operators

# None of these was used to train the networks or to tune the estimate.
PICTURES = (
    "camera.png",
    "coins.png",
    "chelsea.png",
    "brick.png",
    "text.png",
    "motorcycle_left.png",
    "grace_hopper.jpg",
    "phantom.png",
)
PEER = "total variation by ADMM in JAX, tuned on the truth"


def _brain() -> Iterator[Row]:
    if (folder := data()) is None:
        return
    with np.load(folder / "mri" / "brain.npz") as scan:
        kspace, maps, mask = scan["kspace"], scan["maps"], scan["mask"]
    coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, (1, 2)), norm="ortho"), (1, 2))
    truth = np.abs((maps.conj() * coils).sum(0))
    ours = timed(
        lambda: jaxmf.reconstruct(operators.Coils(maps, mask), kspace[:, mask].ravel(), mask.shape), 1
    )
    found = psnr(np.abs(ours.value.mean) / truth.max(), truth / truth.max())
    result = f"{found:.2f} dB; first call {ours.first:.1f} s"
    yield Row(
        "`reconstruct`", "brain.npz, 8 coils", ours.best, result=result, target="38.9 dB", met=found >= 38.9
    )


def _large(task: str) -> Row:
    A, image = instrument(task, 256), picture("camera.png", 256)
    y = measure(A, image, TASKS[task])
    ours = timed(lambda: jaxmf.reconstruct(A, y, image.shape), 1)
    result = f"{psnr(ours.value.mean, image):.1f} dB; first call {ours.first:.1f} s"
    return Row(
        "`reconstruct`",
        f"{task}, 256 × 256",
        ours.best,
        result=result,
        target="under 10 s",
        met=ours.best < 10,
    )


def speed() -> Iterator[Row]:
    """A real scan, and each task on one large image."""
    yield from _brain()
    yield from map(_large, TASKS)


def targets() -> Iterator[Row]:
    """The gain over total variation, and the error map's mean over the true error."""
    for task, noise in TASKS.items():
        A, gains, ratios = instrument(task, 128), [], []
        for name in PICTURES:
            image = picture(name, 128)
            y = measure(A, image, noise)
            found = jaxmf.reconstruct(A, y, image.shape)
            gains.append(psnr(found.mean, image) - tuned_total_variation(A, y, image, noise))
            ratios.append(found.var.mean() / np.mean((found.mean - image) ** 2))
        case = f"{task}, {len(PICTURES)} images of 128 × 128"
        result = f"{np.mean(gains):+.1f} dB on average, {min(gains):+.1f} at worst"
        met = np.mean(gains) >= 1 and min(gains) >= -0.2
        yield Row("`reconstruct`", case, peer=PEER, result=result, target="+1 dB, and −0.2 at worst", met=met)
        result, met = (
            f"{min(ratios):.2f} to {max(ratios):.2f} of the true error",
            np.abs(np.log2(ratios)).max() <= 1,
        )
        yield Row("its error map", case, result=result, target="within a factor of 2", met=met)
