"""What `recover` returns, and the way back from its own units to the user's."""

# Host code: NumPy values stand where the modules declare JAX arrays.
# mypy: disable-error-code="arg-type"

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmf.channels import Gaussian
from jaxmf.dense.measurements import Estimate
from jaxmf.numerics.constraints import FIXED, REAL, parameter
from jaxmf.numerics.parameters import assign
from jaxmf.priors import ComplexGaussBernoulli, GaussBernoulli, Moments, Prior
from jaxmf.problems.recovery.design import Design
from jaxmf.solve import Status
from jaxmf.solve.status import ending


class Recovery(Estimate):
    """An `Estimate` of NumPy arrays, in the units of F and y.

    Attributes:
        exact: Whether F x = y holds to rounding error, and no other x as sparse satisfies it.
        reasons: For each column of y, how the answer was found or why it cannot be trusted.
    """

    exact: Any = False
    reasons: tuple[str, ...] = eqx.field(static=True, default=())

    @property
    def message(self) -> str:
        """The outcome in words."""
        if len(self.reasons) == 1:
            return self.reasons[0]
        failed = np.flatnonzero(~self.converged)
        if not len(failed):
            return "converged"
        first = failed[0]
        return f"{len(failed)} of {len(self.reasons)} columns failed; column {first} {self.reasons[first]}"


class ColumnScaled(Prior):
    """x = u · norm^power, where u follows `inner` and `norm` is that of the user's column.

    Power 1 says that the user's entries are alike; power 0, that their effects on y are, as with features in
    arbitrary units. EM finds which.
    """

    inner: Prior
    log_norms: Float[Array, " n"] = parameter(FIXED)
    power: Float[Array, ""] = parameter(REAL)

    @property
    def is_complex(self) -> bool:  # type: ignore[override]
        return self.inner.is_complex

    def tilt(self, a: Array, b: Array) -> Moments:
        scale = jnp.exp(self.power * self.log_norms)
        log_z, mean, var = self.inner.tilt(a * scale**2, b * scale)
        return Moments(log_z, mean * scale, var * scale**2)


def exact_recovery(x: np.ndarray, steps: int, reason: str) -> Recovery:
    """The result for a certified x, with the prior that is likeliest given it."""
    nonzero, rho = x[x != 0] if x.any() else np.ones(1), np.mean(x != 0)
    if np.iscomplexobj(x):
        prior: Any = ComplexGaussBernoulli(rho, np.mean(np.abs(nonzero) ** 2))
    else:
        prior = GaussBernoulli(rho, nonzero.mean() * x.any(), max(nonzero.var(), 1e-12 * np.mean(nonzero**2)))
    return Recovery(
        mean=x,
        var=np.zeros(len(x)),
        prior=prior,
        channel=Gaussian(0.0),
        exact=True,
        reasons=(reason,),
        **ending(Status.CONVERGED, steps),
    )


def in_user_units(answer: Recovery, design: Design, size: float) -> Recovery:
    """Undo the scaling. A zero column's entry is reported as zero, with the prior's variance."""
    answer = jax.tree.map(np.asarray, answer)
    prior: Any = answer.prior
    unit = prior_unit = size * design.scale
    if isinstance(prior, ColumnScaled):
        prior_unit = unit * np.exp(prior.power * prior.log_norms)
        prior = prior.inner
    if unit.ndim:
        unit, prior_unit = (_scatter(one, design.live, np.median(one)) for one in (unit, prior_unit))
    mean = _scatter(answer.mean, design.live, 0.0) * unit
    with np.errstate(over="ignore"):
        slab = {"mean": getattr(prior, "mean", 0.0) * prior_unit, "var": prior.var * prior_unit**2}
        prior = assign(prior, {"rho": np.float64(prior.rho), **slab})
        unseen = prior.rho * (slab["var"] + slab["mean"] ** 2)
        var = np.where(design.live, _scatter(answer.var, design.live, 0.0) * unit * unit, unseen)
        channel = assign(answer.channel, {"var": np.float64(answer.channel.var) * size * size})
    return dataclasses.replace(answer, mean=mean, var=var, prior=prior, channel=channel)


def _scatter(values: np.ndarray, live: np.ndarray, otherwise: Any) -> np.ndarray:
    full = np.full(len(live), otherwise, np.promote_types(values.dtype, float))
    full[live] = values
    return full
