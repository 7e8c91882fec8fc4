"""Population dynamics: a factor's rule applied to inputs drawn from a sample of its own outputs.

The sample stands for the distribution of messages on an infinite random graph.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxmf.errors import InputError
from jaxmf.graphs import Rule


class Measured(NamedTuple):
    """A Monte Carlo estimate and its standard error."""

    value: Any
    error: Any


def draw(key: PRNGKeyArray, members: Float[Array, "size *q"], count: int) -> list[Array]:
    """`count` random partners for each member.

    Each is the population turned by a random offset. Any one member meets independent uniform partners, as
    with an index per member, but memory is read in order and every member is used equally often.
    """
    size, twice = len(members), jnp.concatenate([members, members])
    offsets = jax.random.randint(key, (count,), 0, size, jnp.int32)
    return [jax.lax.dynamic_slice_in_dim(twice, offsets[i], size) for i in range(count)]


def quantiles(key: PRNGKeyArray, size: int) -> Float[Array, " size"]:
    """The midpoints of `size` equal parts of (0, 1) in random order: uniform draws with no sampling noise."""
    return (jax.random.permutation(key, size) + 0.5) / size


def stratified(key: PRNGKeyArray, probabilities: ArrayLike, size: int) -> Int[Array, " size"]:
    """Draws of 0, 1, 2, … whose frequencies are the given probabilities to within 1 / size."""
    bounds = jnp.cumsum(jnp.asarray(probabilities))
    return jnp.searchsorted(bounds[:-1] / bounds[-1], quantiles(key, size), method="compare_all")


def no_derivative(name: str, value: Array) -> Array:
    """`value`, which decides discrete draws. Its derivative would be zero, and wrong, so it is refused."""
    identity = jax.custom_jvp(lambda value: value)

    @identity.defjvp
    def refuse(*_: Any) -> Any:
        raise InputError(f"a population has no derivative in {name}; take a difference with the same key")

    return identity(value)


class Ensemble(eqx.Module):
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
        total = self.field
        for branch, message in enumerate(draw(key, messages, self.branches)):
            total += message if self.degrees is None else _where(branch < self.degrees, message, 0)
        return total

    def inputs(self, key: PRNGKeyArray, cavities: Float[Array, "size *q"]) -> Float[Array, "k size *q"]:
        """Random cavities for all the slots of each member's factor."""
        slots = jnp.stack(draw(key, cavities, self.arity))
        if self.arities is None:
            return slots
        return _where(np.arange(self.arity)[:, None] < self.arities, slots, self.rule.padding(slots))

    def answers(self, key: PRNGKeyArray, cavities: Float[Array, "size *q"]) -> Array:
        """What each member's factor sends to its first slot."""
        update = self.rule.update_max if self.maximize else self.rule.update
        return update(self.inputs(key, cavities))[0]

    def step(self, key: PRNGKeyArray, messages: Float[Array, "size *q"]) -> Array:
        """The next generation."""
        variable_key, factor_key = jax.random.split(key)
        return self.answers(factor_key, self.cavities(variable_key, messages))

    def evolve(
        self,
        key: PRNGKeyArray,
        messages: Float[Array, "size *q"],
        steps: int,
        measure: Callable[[PRNGKeyArray, Array], Any] = lambda key, messages: None,
    ) -> tuple[Array, Any]:
        """The messages after `steps` generations, and `measure(key, messages)` of each generation."""

        def generation(messages: Array, keys: PRNGKeyArray) -> tuple[Array, Any]:
            messages = self.step(keys[0], messages)
            return messages, measure(keys[1], messages)

        return jax.lax.scan(generation, messages, jax.random.split(key, (steps, 2)))


def mean_and_error(series: Float[Array, " steps"], blocks: int = 10) -> Measured:
    """The mean of a correlated series, and its standard error from the means of its blocks."""
    means = series[len(series) % blocks :].reshape(blocks, -1).mean(1)
    return Measured(means.mean(), means.std(ddof=1) / np.sqrt(blocks))


def _where(mask: ArrayLike, values: Array, otherwise: ArrayLike) -> Array:
    return jnp.where(jnp.expand_dims(mask, range(jnp.ndim(mask), values.ndim)), values, otherwise)


def measured(series: Any) -> Measured:
    """`mean_and_error` of a long series on the host, as Python numbers."""
    return Measured(*map(float, mean_and_error(series, blocks=20)))
