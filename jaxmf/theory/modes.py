"""The singular values of a matrix with random singular vectors, as VAMP's linear stage meets them.

It is told x up to a variance σ and z = F x up to Δ. In a mode of squared singular value λ, it then takes the
share h = λ σ / (λ σ + Δ) of its estimate from z. With ⟨·⟩ the average over the N columns or the M rows, what
it tells the prior and the channel has the precision and the variance

    a = ⟨h⟩_N / (σ ⟨1 − h⟩_N)        v = Δ ⟨h⟩_M / ⟨1 − h⟩_M

(Rangan, Schniter and Fletcher 2019; Schniter, Rangan and Fletcher 2016).
"""

from typing import Any, NamedTuple


class Modes(NamedTuple):
    """The `squares` λ along a first axis, zero among them, and their shares of the `rows` and `columns`.

    The methods take NumPy or JAX arrays.
    """

    squares: Any
    rows: Any
    columns: Any

    @classmethod
    def of(cls, squares: Any, weights: Any, m: Any, n: Any, rank: Any) -> "Modes":
        """For an m × n matrix with `rank` singular values, whose `squares` have these `weights`."""
        xp = squares.__array_namespace__()
        none = xp.zeros_like(squares[:1])
        shares = (xp.concat([weights * (rank / size), none + (size - rank) / size]) for size in (m, n))
        return cls(xp.concat([squares, none]), *shares)

    def over_rows(self, x: Any) -> Any:
        """⟨x⟩_M."""
        return (self.rows * x).sum(0)

    def over_columns(self, x: Any) -> Any:
        """⟨x⟩_N."""
        return (self.columns * x).sum(0)

    @property
    def gain(self) -> Any:
        """E|z|² / E|x|²."""
        return self.over_rows(self.squares)

    def shares(self, sigma: Any, delta: Any) -> tuple[Any, Any]:
        """h and 1 − h."""
        total = self.squares * sigma + delta
        return self.squares * sigma / total, delta / total

    def passed_on(self, sigma: Any, delta: Any, explained: Any) -> tuple[Any, Any, Any]:
        """a, v and q = E|z|² − v, which keeps its digits given those of `explained` = E|x|² − σ."""
        taken, kept = self.shares(sigma, delta)
        a = self.over_columns(taken) / (sigma * self.over_columns(kept))
        v = delta * self.over_rows(taken) / self.over_rows(kept)
        # Near a blind guess h is small, and near exact recovery 1 − h is.
        is_blind, uneven = self.over_rows(taken) < 0.5, self.squares - self.gain
        covariance = self.over_rows(uneven * (is_blind * taken - ~is_blind * kept))
        return a, v, self.gain * explained + sigma * covariance / self.over_rows(kept)
