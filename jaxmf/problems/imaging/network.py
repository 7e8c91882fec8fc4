"""The small U-Net (Ronneberger, Fischer and Brox 2015) behind the image prior and the refinement.

It starts at half resolution (Zhang, Zuo and Zhang 2018). The filters on its first input, the image, sum to
zero, so it ignores the image's offset. `tools/train_image_networks.py` makes the weights.
"""

import functools
from importlib import resources
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

FINE, COARSE = 32, 48
# The network takes sides that are multiples of this.
STRIDE = 4
# Pixels of mirror image around each edge.
MARGIN = 8
# Edges far above the noise would swamp the features, so some are scaled down and the others saturate.
CONTRAST = 4.0


def layers(inputs: int, outputs: int) -> dict[str, tuple[int, int, int]]:
    """Each layer's window, channels in and channels out."""
    return {
        "first": (6, inputs, FINE),
        **{f"fine{k}": (3, FINE, FINE) for k in range(4)},
        "down": (1, 4 * FINE, COARSE),
        **{f"coarse{k}": (3, COARSE, COARSE) for k in range(4)},
        "up": (1, COARSE, 4 * FINE),
        "last": (3, FINE, 4 * outputs),
    }


@functools.cache
def trained(name: str) -> dict[str, Array]:
    """Each layer's matrix, whose last row is its bias."""
    with (resources.files(__package__) / f"{name}.npz").open("rb") as file, np.load(file) as stored:
        return {layer: jnp.asarray(matrix.astype(np.float32)) for layer, matrix in stored.items()}


def in_pose(weights: Any, maps: Float[Array, "planes h w inputs"], pose: Array) -> Array:
    """The network on planes of any size, mirrored and shifted as the number `pose` says.

    Averages over poses remove the traces of the network's grid.
    """

    def mirror(x: Array) -> Array:
        x = jnp.where(pose & 1, x[::-1], x)
        return jnp.where(pose & 2, x[:, ::-1], x)

    def one(plane: Array) -> Array:
        shift = jnp.stack([pose + pose // 4, pose // 2 + pose // 16]) % STRIDE
        sides = [n + -n % STRIDE + 2 * MARGIN - STRIDE for n in plane.shape[:2]]
        padded = jnp.pad(mirror(plane), ((MARGIN, MARGIN + STRIDE),) * 2 + ((0, 0),), "symmetric")
        zero = 0 * shift[0]
        answer = network(
            weights, jax.lax.dynamic_slice(padded, (*shift, zero), (*sides, plane.shape[2]))[None]
        )[0]
        return mirror(
            jax.lax.dynamic_slice(answer, (*MARGIN - shift, zero), (*plane.shape[:2], answer.shape[2]))
        )

    return jax.lax.map(one, maps)


def network(weights: Any, maps: Float[Array, "batch h w inputs"]) -> Float[Array, "batch h w outputs"]:
    """The outputs at each pixel."""
    windows = {name: window for name, (window, _, _) in layers(1, 1).items()}

    def layer(name: str, x: Array) -> Array:
        window, stride, padding = windows[name], 1, "SAME"
        kernel = weights[name][:-1].reshape(window, window, x.shape[-1], -1)
        if name == "first":
            kernel, stride, padding = kernel.at[:, :, 0].add(-kernel[:, :, 0].mean((0, 1))), 2, "VALID"
        layout = "NHWC", "HWIO", "NHWC"
        x = jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), padding, dimension_numbers=layout, precision="highest"
        )
        return x + weights[name][-1]

    def block(level: str, k: int, x: Array) -> Array:
        return x + layer(f"{level}{k + 1}", jax.nn.relu(layer(f"{level}{k}", x)))

    edges = layer("first", jnp.pad(maps, ((0, 0), (2, 2), (2, 2), (0, 0)), "symmetric")) / CONTRAST
    saturated = CONTRAST * edges * jax.lax.rsqrt(1 + 4 * edges**2)
    fine = block("fine", 0, jnp.where(jnp.arange(FINE) % 2, edges, saturated))
    coarse = block("coarse", 2, block("coarse", 0, layer("down", _fold(fine))))
    return _unfold(layer("last", block("fine", 2, fine + _unfold(layer("up", coarse)))))


def _fold(x: Array) -> Array:
    """Each 2 × 2 square of pixels becomes one pixel with four times the channels."""
    batch, h, w, _ = x.shape
    return x.reshape(batch, h // 2, 2, w // 2, -1).swapaxes(2, 3).reshape(batch, h // 2, w // 2, -1)


def _unfold(x: Array) -> Array:
    batch, h, w, _ = x.shape
    return x.reshape(batch, h, w, 2, -1).swapaxes(2, 3).reshape(batch, 2 * h, 2 * w, -1)
