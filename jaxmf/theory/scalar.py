"""The two scalar problems that the replica method reduces inference to.

On the input side, x is estimated from r = x + N(0, noise). On the output side, z ~ N(ω, v) is estimated from
y, with ω ~ N(0, q). Parameters given per entry, group or measurement are averaged over.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxmf.channels import Abs, Channel, Gaussian
from jaxmf.errors import InputError
from jaxmf.numerics.arrays import abs2, cast, matmul
from jaxmf.numerics.constraints import Parametrized, ranks
from jaxmf.numerics.quadrature import BUMP, rings, spread, unsorted_panels
from jaxmf.priors import Grouped, Prior

Part = TypeVar("Part", Prior, Channel)
Scalar = Float[Array, ""]


def varying_axes(model: Parametrized) -> list[int | None]:
    """For each leaf, 0 if it has a value per entry, group or measurement, and else None."""
    pairs = zip(jax.tree.leaves(model), jax.tree.leaves(ranks(model)), strict=True)
    return [0 if jnp.ndim(leaf) > rank else None for leaf, rank in pairs]


def over_entries(f: Callable[[Part], Any], model: Part) -> Any:
    """The average over entries of `f` of the model with that entry's parameters."""
    if isinstance(model, Grouped):
        each = jax.vmap(f)(model.prior)
        counts = jnp.bincount(model.groups, length=len(jax.tree.leaves(each)[0]))
        return jax.tree.map(lambda x: matmul(counts.astype(x.dtype), x) / len(model.groups), each)
    axes = varying_axes(model)
    if 0 not in axes:
        return f(model)
    leaves, structure = jax.tree.flatten(model)
    each = jax.vmap(lambda *leaves: f(jax.tree.unflatten(structure, leaves)), axes)(*leaves)
    return jax.tree.map(lambda x: x.mean(0), each)


def fields(q: Scalar, ends: Array, is_complex: bool) -> tuple[Array, Array]:
    """Nodes and weights for ω ~ N(0, q), with panels that also end at `ends`."""
    width = jnp.sqrt(q)
    ends = jnp.concatenate(
        [spread(0.0, width), jnp.clip(ends, BUMP[0].item() * width, BUMP[-1].item() * width)]
    )
    omega, weights = (rings if is_complex else unsorted_panels)(ends)
    weights = weights * jnp.exp(-((omega / width) ** 2) / (1 if is_complex else 2))
    return omega + 0j if is_complex else omega, weights / weights.sum()


class Model(eqx.Module):
    """A prior and a channel in one precision, with the averages that Bayes-optimal theory needs.

    Entropies are in nats per real component. `depth` is the least error that counts, as a share of `var`.
    """

    prior: Prior
    channel: Channel
    var: Scalar
    power: Scalar
    depth: Scalar

    def __init__(self, prior: Prior, channel: Channel, *others: Any) -> None:
        if not isinstance(prior, Prior) or not isinstance(channel, Channel):
            raise InputError(
                f"expected a prior and a channel, got {type(prior).__name__} and {type(channel).__name__}"
            )
        if prior.is_complex and not (channel.is_additive or isinstance(channel, Abs)):
            raise InputError(f"the {type(channel).__name__} channel takes real signals only")
        arrays = jax.tree.leaves(eqx.filter((prior, channel, others), eqx.is_inexact_array))
        dtype = jnp.result_type(float, *arrays)
        self.prior, self.channel = cast((prior, channel), dtype)

        def moments(prior: Prior) -> tuple[Array, Array]:
            _, mean, var = prior.moments(dtype)
            return var, var + abs2(mean)

        self.var, self.power = over_entries(moments, self.prior)
        self.depth = jnp.asarray(jnp.finfo(dtype).eps ** 3, dtype)

    @property
    def dtype(self) -> DTypeLike:
        """The precision."""
        return self.var.dtype

    @property
    def floor(self) -> Scalar:
        """The least error that is told from zero."""
        info = jnp.finfo(self.dtype)
        return jax.lax.stop_gradient(jnp.maximum(self.depth * self.var, 1e6 * info.tiny))

    @property
    def resolution(self) -> float:
        """The least noise, as a share of E x², at which the prior keeps its digits."""
        return (self.prior.prior if isinstance(self.prior, Grouped) else self.prior).resolution(self.dtype)

    def mmse(self, noise: Scalar) -> Scalar:
        """E|x − E[x | r]|². Below the prior's resolution, it falls in proportion to the noise."""
        if not self.resolution:
            return over_entries(lambda prior: prior.mmse(noise), self.prior)
        resolved = jnp.maximum(noise, self.resolution * self.power)
        return over_entries(lambda prior: prior.mmse(resolved), self.prior) * (noise / resolved)

    def information(self, noise: Scalar) -> Scalar:
        """I(x; r)."""
        return over_entries(lambda prior: prior.information(noise), self.prior)

    def overlap(self, noise: Scalar) -> Scalar:
        """q = E|E[x | r]|², which is `power` − `mmse` but keeps its digits when small."""
        if self.channel.is_additive:
            return self.power - self.mmse(noise)
        noise = jnp.maximum(noise, self.resolution * self.power)

        def one(prior: Prior) -> Array:
            r, weights = prior.observations(noise)
            return jnp.sum(weights * abs2(prior.tilt(1 / noise, r / noise).mean))

        return over_entries(one, self.prior)

    def output(self, q: Scalar, v: Scalar) -> tuple[Scalar, Scalar]:
        """The Fisher information E|g|² that y holds about ω, and the entropy H(y | ω)."""
        is_complex = self.prior.is_complex
        q = jnp.maximum(q, self.floor)

        def one(channel: Channel) -> tuple[Array, Array]:
            if type(channel) is Gaussian:
                total = channel.var + v
                return 1 / total, jnp.log((1 if is_complex else 2) * jnp.pi * jnp.e * total) / 2
            resolved = jnp.maximum(v, channel.resolution())
            if channel.is_additive:
                omega, weights = (
                    jnp.zeros(1, jnp.result_type(v, 1j if is_complex else 1)),
                    jnp.ones(1, v.dtype),
                )
            else:
                omega, weights = fields(q, channel.panel_ends(resolved), is_complex)
            y, chances = channel.outcomes(omega, resolved)
            log_z, g, dg = channel.score(y, omega, resolved)
            # E|g|² = −E dg. Rounding spoils the first as v → 0, and the second as q → 0.
            terms = jnp.where(q < v, abs2(g), -dg), -log_z / (2 if is_complex else 1)
            fisher, entropy = (jnp.sum(weights * chances * term) for term in terms)
            return fisher, entropy

        return over_entries(one, self.channel)

    def fisher(self, q: Scalar, v: Scalar) -> Scalar:
        """The first of `output`."""
        return self.output(q, v)[0]
