"""Time a sweep on two CPU devices: `python _devices.py queue` as jaxmf runs it, or `shard_map`."""

import sys
import time

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

import jaxmf
from jaxmf import channels, priors

N, ROWS, TRIALS, RHO = 512, 256, 8, np.linspace(0.02, 0.6, 128)


def instance(key: jax.Array, rho: float) -> jax.Array:
    """The steps of AMP, which are few far from its threshold and many near it."""
    # Both sides draw with Threefry, since Philox does not compile inside `shard_map`.
    matrix_key, signal_key = jax.random.split(jax.random.wrap_key_data(jax.random.key_data(key)))
    F, prior = jax.random.normal(matrix_key, (ROWS, N)) / N**0.5, priors.GaussBernoulli(rho)
    return jaxmf.amp(F, F @ prior.sample(signal_key, (N,)), prior, channels.Gaussian(), tol=1e-5).steps


def in_lockstep(lanes: int = 15) -> None:
    """Chunks of the same size as jaxmf's, a pair at a time."""
    mesh, split = Mesh(np.array(jax.devices()), ("lanes",)), PartitionSpec("lanes")
    pair = jax.jit(
        jax.shard_map(jax.vmap(instance), mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    )
    rho = np.resize(RHO, (-(-TRIALS * len(RHO) // (2 * lanes)), 2 * lanes))
    for keys, row in zip(jax.random.split(jax.random.key(0), rho.shape), rho, strict=True):
        np.asarray(pair(keys, row))


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    import xarray  # noqa: F401

    begin = time.perf_counter()
    if sys.argv[1] == "queue":
        jaxmf.sweep(instance, {"rho": RHO}, trials=TRIALS, progress=False)
    else:
        in_lockstep()
    print(time.perf_counter() - begin)
