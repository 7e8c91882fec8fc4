"""VAMP's linear stage: x ~ N(r, v) seen through target = F x + N(0, noise), solved exactly.

With C = F v Fᴴ + noise and g = C⁻¹ (target − F r), x has mean r + v Fᴴ g and variance v − v² e, where e is
the average diagonal of Fᴴ C⁻¹ F. Dividing the incoming Gaussians out leaves the cavity fields

    a = e / (1 − v e)       b = a r + Fᴴ g / (1 − v e)       ω = target − g / d       V = 1 / d − noise,

with d the average diagonal of C⁻¹. Each stage gets these without the two subtractions, which cancel.
"""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array

from jaxmf.numerics.arrays import abs2, average, inner, matmul
from jaxmf.operators import Decomposed, Dense, Operator, Sparse
from jaxmf.operators.base import RealParts

# The most entries for which a matrix is decomposed, by how it is stored. Larger ones use conjugate gradients.
DENSE_ENTRIES = 2**27
SPARSE_ENTRIES = 2**24
IMPLICIT_ENTRIES = 2**20


class Cavity(NamedTuple):
    """The fields on x and the Gaussian N(target − gap, v) on F x; `warm` is for the stage's next call."""

    a: Array
    b: Array
    g: Array
    gap: Array
    v: Array
    warm: Any = None


class Stage(eqx.Module):
    """One way to apply C⁻¹."""

    @abc.abstractmethod
    def __call__(self, r: Array, v: Array, target: Array, noise: Array, warm: Any) -> Cavity:
        """The cavity fields."""

    def pool(self, var: Array) -> Array:
        """Average a variance over the entries that share one."""
        return average(var)

    def row_average(self, x: Array) -> Array:
        """The average of a quantity over the measurements."""
        return average(x)

    def cold(self, mean: Array, target: Array) -> Any:
        """The first `warm`."""
        return None

    def for_white_noise(self, y: Array) -> "Stage":
        """The stage to use if the target stays y and only the noise level is learned from `gap` and `v`."""
        return self


class Tight(Stage):
    """F Fᴴ = 1, so C is a number."""

    F: Operator

    def __call__(self, r: Array, v: Array, target: Array, noise: Array, warm: Any) -> Cavity:
        alpha, gap = self.F.shape[0] / self.F.shape[1], target - self.F.mv(r)
        precision = 1 / ((1 - alpha) * v + noise)
        a = alpha * precision
        return Cavity(a, a * r + self.F.rmv(gap) * precision, gap / (v + noise), gap, v)


class Diagonalized(Stage):
    """F = U B, and C is diagonal in the basis U.

    Attributes:
        known: If the target never changes, Uᴴ target and a stand-in for its part outside U. The cavity on F x
            then stays in that basis, where each component has its own exact variance, and U is not read.
    """

    F: Decomposed
    known: tuple[Array, Array] | None = None

    def for_white_noise(self, y: Array) -> Stage:
        inside, extra = self.F.rotate(y), len(y) - len(self.F.energies)
        if not extra:
            return Diagonalized(self.F, (inside, y[:0]))
        # Only the norm of the outside part matters, so normal quantiles of that norm stand for it.
        energy = abs2(y - matmul(self.F.basis, inside)).sum()
        quantiles = ndtri((1 + (jnp.arange(extra, dtype=energy.dtype) + 0.5) / extra) / 2)
        scale = jnp.sqrt(energy / inner(quantiles, quantiles) + jnp.finfo(y.dtype).tiny)
        return Diagonalized(self.F, (inside, (scale * quantiles).astype(y.dtype)))

    def __call__(self, r: Array, v: Array, target: Array, noise: Array, warm: Any) -> Cavity:
        (m, n), k, spread = self.F.shape, len(self.F.energies), v * self.F.energies
        inside = self.F.rotate(target) if self.known is None else self.known[0]
        g, d = self.F.solve(v, noise, inside - self.F.rotated.mv(r)), 1 / (spread + noise)
        kept = (n - k + noise * d.sum()) / n
        a = inner(self.F.energies, d) / n / kept
        b = a * r + self.F.rotated.rmv(g) / kept
        if self.known is not None:
            return Cavity(a, b, g, jnp.concatenate([g / d, self.known[1]]), jnp.pad(spread, (0, m - k)))
        g = matmul(self.F.basis, g) if m == k else matmul(self.F.basis, g - inside / noise) + target / noise
        trace = d.sum() + (m - k) / noise
        return Cavity(a, b, g, g * (m / trace), inner(spread, d) / trace)


def can_decompose(F: Operator) -> bool:
    """Whether the operator is small enough to be written out and decomposed."""
    stored = F.of if isinstance(F, RealParts) else F
    limit = {Dense: DENSE_ENTRIES, Sparse: SPARSE_ENTRIES}.get(type(stored), IMPLICIT_ENTRIES)
    return F.shape[0] * F.shape[1] <= limit
