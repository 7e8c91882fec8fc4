"""Population dynamics: a factor's rule applied to inputs drawn from a sample of its own outputs.

The sample stands for the distribution of messages u on an infinite random graph, where in distribution

    cavity = field + u₁ + … + u_d        u = rule(cavity₂, …, cavityₖ)

with independent terms (Abou-Chacra, Anderson and Thouless 1973; Mézard and Parisi 2001).
"""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxmf.graphs import Rule
from jaxmf.numerics.keys import fast_key

# Generations in one compiled call, and members in one bundle of a long sum.
BLOCK, BUNDLE = 20, 8


class Measured(NamedTuple):
    """A Monte Carlo estimate and its standard error.

    Attributes:
        value: The estimate.
        error: Its standard error; zero for an exact value.
    """

    value: Any
    error: Any


def draw(key: PRNGKeyArray, members: Array, count: int, axis: int = 0) -> list[Array]:
    """`count` random partners for each member.

    Each is the population turned by a random offset. Any one member meets independent uniform partners, as
    with an index per member, but memory is read in order and every member is used equally often.
    """
    # Without the barriers, XLA computes the members and the offsets again for each partner.
    size, members = members.shape[axis], jax.lax.optimization_barrier(members)
    twice, offsets = jax.lax.optimization_barrier(
        (jnp.concatenate([members, members], axis), jax.random.randint(key, (count,), 0, size, jnp.int32))
    )
    return [jax.lax.dynamic_slice_in_dim(twice, offsets[i], size, axis) for i in range(count)]


def random_sum(key: PRNGKeyArray, members: Array, most: int, counts: Array | None, axis: int = 0) -> Array:
    """For each member, the sum of `counts` random partners, or else of `most`.

    A long sum takes whole bundles from a population of shorter sums, so its cost is logarithmic.
    """
    if most >= 3 * BUNDLE and counts is not None:
        keys = jax.random.split(key, 3)
        bundles = random_sum(keys[0], members, BUNDLE, None, axis)
        whole = random_sum(keys[1], bundles, most // BUNDLE, counts // BUNDLE, axis)
        return whole + random_sum(keys[2], members, BUNDLE - 1, counts % BUNDLE, axis)
    partners = draw(key, members, most, axis)
    if counts is not None:
        counts = counts.reshape(-1, *(1,) * (members.ndim - 1 - axis))
        partners = [jnp.where(place < counts, partner, 0) for place, partner in enumerate(partners)]
    return sum(partners, jnp.zeros_like(members))


@functools.partial(jax.jit, static_argnums=1)
def quantiles(key: PRNGKeyArray, size: int) -> Float[Array, " size"]:
    """The midpoints of `size` equal parts of (0, 1) in random order: uniform draws with no sampling noise."""
    return (jax.random.permutation(key, size) + 0.5) / size


@jax.jit
def stratified(levels: Float[Array, " size"], probabilities: ArrayLike) -> Int[Array, " size"]:
    """Draws of 0, 1, 2, … from `quantiles`, whose frequencies are the probabilities to within 1 / size."""
    bounds = jnp.cumsum(jnp.asarray(probabilities))
    return jnp.searchsorted(bounds[:-1] / bounds[-1], levels, method="scan_unrolled")


def poisson_reach(mean: float) -> int:
    """A count that no population sees exceeded. It is rounded up, so that nearby means share their code."""
    return BUNDLE * math.ceil((mean + 5 * math.sqrt(mean)) / BUNDLE)


@functools.partial(jax.jit, static_argnums=2)
def poisson(levels: Float[Array, " size"], mean: ArrayLike, reach: int) -> Int[Array, " size"]:
    """Stratified Poisson counts, up to `reach`."""
    log_weights = jnp.cumsum(jnp.log(mean / jnp.arange(1, reach + 1)))
    return stratified(levels, jax.nn.softmax(jnp.pad(log_weights, (1, 0))))


class Population(eqx.Module):
    """A distributional equation, which is solved by replacing a sample with its image again and again."""

    @abc.abstractmethod
    def step(self, key: PRNGKeyArray, members: Any, /) -> tuple[Any, Any]:
        """The next generation, and whatever is observed on the way."""

    def evolve(
        self, key: PRNGKeyArray, messages: Any, steps: int, measure: Callable[..., Any] | None = None
    ) -> tuple[Any, Any]:
        """The messages after `steps` generations, and what each observed or else `measure(key, messages)`."""

        def generation(messages: Any, keys: PRNGKeyArray) -> tuple[Any, Any]:
            messages, observed = self.step(keys[0], messages)
            return messages, observed if measure is None else measure(keys[1], messages)

        return jax.lax.scan(generation, messages, jax.random.split(key, (steps, 2)))

    def sample(
        self, key: PRNGKeyArray, members: Any, steps: int, until: Callable[[np.ndarray], Any] | None = None
    ) -> tuple[Any, np.ndarray]:
        """`evolve` from the host, in whole blocks that share their code, or `until(block's observations)`."""
        blocks = []
        for index in range(-(-steps // BLOCK)):
            members, observed = _block(self, key, np.int32(index), members)
            blocks.append(observed)
            if until and until(np.asarray(observed)):
                break
        return members, np.concatenate(blocks, dtype=float)


@eqx.filter_jit
def _block(population: Population, key: PRNGKeyArray, index: Array, members: Any) -> tuple[Any, Any]:
    return population.evolve(jax.random.fold_in(fast_key(key), index), members, BLOCK)


class Ensemble(Population):
    """A random factor graph, as the disorder that each member of a population meets.

    Whatever differs between members must be in random order; see `stratified` and `quantiles`.

    Attributes:
        rule: The factors, with shared parameters or one set per member.
        field: The external field of each member's variable.
        arity: The most slots of a factor.
        branches: The most other factors that a variable on an edge has; its degree less one.
        arities: Each member's number of slots, if it varies. The rest are padding.
        degrees: Each member's number of other factors, if it varies.
        maximize: Whether to use max-product.
    """

    rule: Rule
    field: Float[Array, "size *q"]
    arity: int = eqx.field(static=True)
    branches: int = eqx.field(static=True)
    arities: Int[Array, " size"] | None = None
    degrees: Int[Array, " size"] | None = None
    maximize: bool = eqx.field(static=True, default=False)

    def cavities(self, key: PRNGKeyArray, messages: Float[Array, "size *q"]) -> Array:
        """Each member's field plus the messages of its other factors."""
        return self.field + random_sum(key, messages, self.branches, self.degrees)

    def inputs(self, key: PRNGKeyArray, cavities: Float[Array, "size *q"]) -> Float[Array, "k size *q"]:
        """Random cavities for all the slots of each member's factor."""
        slots = jnp.stack(draw(key, cavities, self.arity))
        if self.arities is None:
            return slots
        present = jnp.expand_dims(np.arange(self.arity)[:, None] < self.arities, range(2, slots.ndim))
        return jnp.where(present, slots, self.rule.padding(slots))

    def step(self, key: PRNGKeyArray, messages: Float[Array, "size *q"]) -> tuple[Array, Any]:
        """Variables add up random messages, and each member's factor answers random cavities."""
        variable_key, factor_key, observer_key = jax.random.split(key, 3)
        cavities = self.cavities(variable_key, messages)
        inputs = self.inputs(factor_key, cavities)
        update = self.rule.update_max if self.maximize else self.rule.update
        return update(inputs)[0], self.observe(observer_key, cavities, inputs)

    def observe(self, key: PRNGKeyArray, cavities: Array, inputs: Array) -> Any:
        """What a step reports; by default, nothing."""


def mean_and_error(series: Any, blocks: int = 10) -> Measured:
    """The mean of a correlated series, and its standard error from the means of its blocks."""
    means = series[len(series) % blocks :].reshape(blocks, -1).mean(1)
    return Measured(means.mean(), means.std(ddof=1) / math.sqrt(blocks))


def measured(series: np.ndarray) -> Measured:
    """`mean_and_error` of a long series on the host, as Python numbers."""
    return Measured(*map(float, mean_and_error(series, blocks=20)))
