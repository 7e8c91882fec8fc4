"""Sources of randomness: seeds, and keys for bulk draws."""

from typing import TypeAlias, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from jaxmf.errors import InputError

Seed: TypeAlias = int | PRNGKeyArray

# On CPU, Philox draws two to four times faster than Threefry and compiles sooner; unlike with `rbg`, a draw
# does not depend on its batch.
FAST_GENERATOR = "philox4x32"


def _fastest() -> str:
    """JAX 0.10 and 0.11 cannot compile Philox inside `shard_map`."""
    return "threefry2x32" if jax.sharding.get_abstract_mesh().manual_axes else FAST_GENERATOR


def key_from(words: ArrayLike) -> PRNGKeyArray:
    """The key of the fast generator that two 32-bit words make."""
    return jax.random.wrap_key_data(jnp.asarray(words), impl=_fastest())


def fast_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """A key of the fast generator, derived from any key."""
    if jax.random.key_impl(key) == _fastest():
        return key
    return key_from(jax.random.bits(key, (2,), jnp.uint32))


def is_key(value: object) -> TypeGuard[PRNGKeyArray]:
    """Whether this is a typed JAX key, or an array of them."""
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def seed_words(seed: Seed) -> ArrayLike:
    """A whole number or a JAX key as two 32-bit words, which a compiled function takes without retracing."""
    if is_key(seed):
        return jax.random.key_data(fast_key(seed))
    if isinstance(seed, jax.core.Tracer):
        return jnp.append(jnp.zeros(1, jnp.uint32), seed.astype(jnp.uint32))[-2:]
    number = _whole(seed)
    return (
        number.astype(np.uint32) if len(number) == 2 else np.array(divmod(int(number[0]), 2**32), np.uint32)
    )


def generator(seed: Seed | np.random.Generator) -> np.random.Generator:
    """The source of random choices on the host."""
    if isinstance(seed, np.random.Generator):
        return seed
    if is_key(seed):
        return np.random.default_rng(np.asarray(jax.random.key_data(seed)))
    return np.random.default_rng(_whole(seed))


def _whole(seed: Seed) -> np.ndarray:
    """One number, or the two words of a key from `jax.random.PRNGKey`."""
    number = np.ravel(seed)
    if number.dtype.kind not in "iu" or len(number) not in (1, 2) or number.min() < 0:
        raise InputError(f"seed must be a whole number from 0, or a JAX key; got {seed!r}")
    return number
