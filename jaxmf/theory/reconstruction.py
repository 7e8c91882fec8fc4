"""Reconstruction on a random tree of constraints: one step of replica symmetry breaking at m = 1.

Draw a solution, and reveal it far from the root. Beside its usual message u, each constraint sends a message
u_σ for each state σ that its variable may have in that solution (Mézard and Montanari 2006; Montanari,
Ricci-Tersenghi and Semerjian 2008). With α constraints of k variables per variable,

    η_σ ∝ Πₐ u_σ,ₐ   over Poisson(k α) constraints, and η ∝ Πₐ uₐ
    u_σ(x) = Σ f(x, x₂, …, xₖ) Πᵢ η_σᵢ(xᵢ)   with σ₂, …, σₖ drawn from f(σ, σ₂, …, σₖ) Πᵢ η(σᵢ)

A constraint has Z_σ = Σₓ u_σ(x) η_σ(x), and the complexity, the logarithm of the number of clusters, is

    Σ = E log η_σ(σ)/η(σ) − α k E log u_σ(σ)/u(σ) + α (k − 1) E log Z_σ/Z        dΣ/dα = −E log Z_σ/Z

At a fixed α, the population relaxes ever more slowly near a transition. So what is fixed here is the signal
h = k α s that a variable receives, where s = q E |u_σ − u|², and each generation sets α to h / (k s).
"""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxmf.numerics.arrays import matmul
from jaxmf.numerics.logs import fold
from jaxmf.theory.population import Population, draw, poisson, random_sum

# No message rules a state out further than FLOOR. A usual message that goes below FROZEN has run away.
FLOOR, FROZEN, TINY = 1e-12, 1e-8, 1e-30


class Reconstruction(Population):
    """Members have shape (1 + q, q, size): the message u, and then each u_σ.

    A step observes s, the three means in Σ, and the share of the messages u that have run away.

    Attributes:
        tables: The distinct views of f from its slots, each with the other slots' states flattened.
        views: Each member's view.
        shifts: What each member adds to its variable's states, modulo q: a negation, or a symmetry of f.
        levels: The quantile of each member's degree.
        signal: h.
        densities: The least and the greatest α.
        arity: k.
        reach: The greatest degree.
    """

    tables: Float[Array, "views q others"]
    views: Int[Array, " size"]
    shifts: Int[Array, " size"]
    levels: Float[Array, " size"]
    signal: Float[np.ndarray, ""]
    densities: Float[np.ndarray, " 2"]
    arity: int = eqx.field(static=True)
    reach: int = eqx.field(static=True)

    def revealed(self) -> np.ndarray:
        """Members that give their variable's state away."""
        q = self.tables.shape[1]
        rows = np.vstack([np.full(q, 1 / q), np.eye(q)]).astype(np.float32)
        return np.repeat(rows[..., None], len(self.levels), -1)

    def step(self, key: PRNGKeyArray, u: Array) -> tuple[Array, Array]:
        (sum_key, slot_key, state_key), q = jax.random.split(key, 3), u.shape[1]
        strength = q * _sum(u[0] * _sum((u[1:] - u[0]) ** 2, 1), 0).mean()
        alpha = jnp.clip(self.signal / (self.arity * strength + TINY), *self.densities)
        degrees = barrier(poisson(self.levels, self.arity * alpha, self.reach))
        total = barrier(random_sum(sum_key, jnp.log(jnp.maximum(u, FLOOR)), self.reach, degrees, axis=2))
        eta = barrier(_normalized(jnp.exp(total - fold(jnp.maximum, total, 1)[:, None])))
        own, *others = draw(slot_key, eta, self.arity, axis=2)
        sent = barrier(self._answers(state_key, others) + TINY)
        z = _sum(sent * own, 1)
        belief = sent[0] * own[0] / z[0]
        means = [
            _gain(eta[0], _diagonal(eta), eta[0]),
            _gain(belief, _diagonal(sent), sent[0]),
            _gain(belief, z[1:], z[0]),
        ]
        frozen = (fold(jnp.minimum, u[0], 0) < FROZEN).astype(u.dtype).mean()
        return self._shifted(barrier(_normalized(sent))), jnp.stack([strength, *means, frozen]).astype(
            u.dtype
        )

    def _answers(self, key: PRNGKeyArray, others: list[Array]) -> Array:
        """The unnormalized u and u_σ, from the cavities of the other slots."""
        q, configurations = self.tables.shape[1:]
        running = self.tables[:, :, None] * np.tri(configurations, dtype=np.float32)
        bounds = self._weigh(jax.lax.collapse(running, 1, 3), _product([eta[:1] for eta in others]))
        bounds = bounds.reshape(q, configurations, -1)
        # Rounding must not reach the total, where a state with no weight could be drawn.
        level = jax.random.uniform(key, bounds[:, -1].shape, jnp.float32, maxval=1 - 1e-6)
        level = barrier(level * bounds[:, -1])
        drawn, inputs = barrier(sum(bounds[:, place] <= level for place in range(configurations - 1))), []
        for slot, eta in enumerate(others):
            state = barrier(drawn // q ** (len(others) - 1 - slot) % q)
            inputs.append(jnp.concatenate([eta[:1], _choose(state[:, None], list(eta[1:]))]))
        return self._weigh(self.tables, _product(inputs))

    def _weigh(self, tables: Array, weights: Float[Array, "rows others size"]) -> Array:
        """Sum each member's table over the other slots' states."""
        return _choose(self.views, [matmul(table, weights) for table in tables])

    def _shifted(self, u: Array) -> Array:
        q = u.shape[1]
        turns = [(np.arange(q) + shift) % q for shift in range(q)]
        return _choose(self.shifts, [u[np.append(0, 1 + turn)[:, None], turn] for turn in turns])


def _sum(values: Array, axis: int) -> Array:
    return fold(jnp.add, values, axis)


def _normalized(weights: Array) -> Array:
    weights = barrier(weights)
    return weights * barrier(1 / _sum(weights, 1))[:, None]


def _diagonal(members: Array) -> Array:
    """What each u_σ gives to σ itself."""
    return jnp.stack([members[1 + state, state] for state in range(members.shape[1])])


def _gain(chances: Array, revealed: Array, usual: Array) -> Array:
    """The mean of log revealed / usual, over the members and their states σ."""
    return _sum(barrier(chances * jnp.log((revealed + TINY) / (usual + TINY))), 0).mean()


def _choose(which: Array, options: list[Array]) -> Array:
    chosen = options[0]
    for place in range(1, len(options)):
        chosen = jnp.where(which == place, options[place], chosen)
    return chosen


def _product(slots: list[Array]) -> Array:
    """The weight of each joint state of the slots."""
    return functools.reduce(
        lambda a, b: barrier(jax.lax.collapse(a[:, :, None] * b[:, None], 1, 3)), barrier(slots)
    )
