"""Graphs as integer arrays with a row per edge or factor. The random ones work under `jit` and `vmap`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from jaxmf.errors import InputError
from jaxmf.numerics.keys import fast_key


def grid(rows: int, columns: int, periodic: bool = False) -> Int[np.ndarray, "m 2"]:
    """The edges of a square lattice whose site (r, c) is r × columns + c; the horizontal ones come first.

    Args:
        rows: The number of rows.
        columns: The number of columns.
        periodic: Whether opposite sides are joined.

    Returns:
        A row per edge.
    """
    if min(rows, columns) < (least := 3 if periodic else 1):
        raise InputError(f"each side of this grid must be at least {least}, got {rows} × {columns}")
    sites = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    right, down = (np.stack([sites, np.roll(sites, -1, axis)], -1) for axis in (1, 0))
    if not periodic:
        right, down = right[:, :-1], down[:-1]
    return np.concatenate([right.reshape(-1, 2), down.reshape(-1, 2)])


@functools.partial(jax.jit, static_argnames=("n", "m", "arity"))
def random_factors(
    key: PRNGKeyArray, n: int, m: int, arity: int, count: ArrayLike | None = None
) -> Int[Array, "m arity"]:
    """m independent factors, each on `arity` distinct variables out of n.

    Args:
        key: The source of randomness.
        n: The number of variables.
        m: The number of factors.
        arity: The variables of each factor.
        count: Rows from this one on are padding, so that graphs of different densities share one shape.

    Returns:
        A row of variables per factor.
    """
    if not 1 <= arity <= n or m < 0:
        raise InputError(f"cannot draw {m} factors of {arity} distinct variables out of {n}")
    draws = jax.random.randint(fast_key(key), (arity, m), 0, n - np.arange(arity)[:, None], jnp.int32)

    # Slot j holds a rank among the variables that the slots before it have left.
    def skip(back: Array, draws: Array) -> Array:
        slot = arity - 2 - back
        return draws + ((jnp.arange(arity)[:, None] > slot) & (draws >= draws[slot]))

    variables = jax.lax.fori_loop(0, arity - 1, skip, draws).T
    return variables if count is None else jnp.where(jnp.arange(m)[:, None] < count, variables, n)


def erdos_renyi(key: PRNGKeyArray, n: int, degree: float) -> Int[Array, "m 2"]:
    """n × degree / 2 independent edges. There are no loops; about degree²/4 edges repeat another.

    Args:
        key: The source of randomness.
        n: The number of variables.
        degree: The mean degree.

    Returns:
        A row per edge.
    """
    return random_factors(key, n, round(n * degree / 2), 2)


@functools.partial(jax.jit, static_argnames=("n", "degree", "arity"))
def random_regular(key: PRNGKeyArray, n: int, degree: int, arity: int = 2) -> Int[Array, "m arity"]:
    """A graph in which each of n variables is in `degree` factors of `arity` distinct variables.

    Half-edges are matched at random; then each one that makes a loop or a double edge changes places with
    a random other, until none is left.

    Args:
        key: The source of randomness.
        n: The number of variables.
        degree: The factors of each variable.
        arity: The variables of each factor.

    Returns:
        A row of variables per factor.
    """
    stubs = n * degree
    if degree < 1 or arity < 2 or stubs % arity:
        raise InputError(f"n × degree = {n} × {degree} must be a positive multiple of the arity, {arity} ≥ 2")
    if n < (least := 3 * max(degree, arity) - 3):
        raise InputError(f"a random regular graph of degree {degree} and arity {arity} needs n ≥ {least}")
    key, first = jax.random.split(fast_key(key))
    most = min(stubs, degree * arity + degree**2)

    def faults(places: Array) -> Array:
        """Which half-edges repeat a factor or, in a plain graph, a neighbor. `places` has their slots."""
        label = places // arity
        if arity == 2:
            label = jnp.zeros_like(places).at[places].set(jnp.arange(stubs, dtype=jnp.int32) // degree)
            label = label[places ^ 1]
        label = label.reshape(n, degree)
        return jnp.tril(label[:, :, None] == label[:, None, :], -1).any(-1).ravel()

    def repair(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, places, faulty = state
        key, draw = jax.random.split(key)
        ours = jnp.flatnonzero(faulty, size=most)
        theirs = jax.random.randint(draw, (most,), 0, stubs, jnp.int32)

        def swap(i: Array, places: Array) -> Array:
            pair = jnp.stack([ours[i], theirs[i]])
            return places.at[pair].set(places[pair[::-1]])

        # Both ends see a double edge, and moving one is enough.
        places = jax.lax.fori_loop(0, jnp.minimum((faulty.sum() + 1) // 2, most), swap, places)
        return key, places, faults(places)

    places = jax.random.permutation(first, jnp.arange(stubs, dtype=jnp.int32))
    places = jax.lax.while_loop(lambda state: state[2].any(), repair, (key, places, faults(places)))[1]
    owners = jnp.arange(stubs, dtype=jnp.int32) // degree
    return jnp.zeros_like(places).at[places].set(owners).reshape(-1, arity)
