"""The random matrices that a solver sees. An engine supplies their products, from a stored or a lazy matrix.

Instances with different M share one shape, and so their compiled code: rows past the first `m` are zero.
"""

from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact, Int, PRNGKeyArray

from jaxmf.dense.linear_stage import Cavity, Stage
from jaxmf.errors import InputError
from jaxmf.numerics.arrays import average, inner
from jaxmf.numerics.keys import key_from
from jaxmf.operators.base import Operator
from jaxmf.planted.products import Multiply, Route


class Ensemble(NamedTuple):
    """The law of the matrix behind the products.

    Attributes:
        kind: `"gaussian"` is rows × n with entries of variance 1/n, and `"rotated"` is that matrix seen in a
            basis of measurements that the engine chooses. `"symmetric"` has twice that variance on its
            diagonal, and `"hollow"` has zeros there if it is stored.
            `"haar"` is a uniform rotation of the n entries, and another of the measurements.
        n: The number of columns.
        rows: The number of rows, with padding.
        dtype: That of the entries.
    """

    kind: Literal["gaussian", "rotated", "symmetric", "hollow", "haar"]
    n: int
    rows: int
    dtype: Any

    def draw(self, key: PRNGKeyArray, rows: Int[Array, " k"], width: int) -> Inexact[Array, "k width"]:
        """These rows of the endless matrix with entries of variance 1/n that `key` stands for."""

        def one(row: Array) -> Array:
            return jax.random.normal(jax.random.fold_in(key, row), (width,), self.dtype)

        return jax.vmap(one)(rows) * self.n**-0.5


def matrix_key(words: Array) -> PRNGKeyArray:
    """The key of the matrix that goes with an instance's or a trial's key."""
    return jax.random.fold_in(key_from(words), 2**31)


class RandomMatrix(Operator):
    """A Gaussian matrix, or a symmetric one."""

    ensemble: Ensemble = eqx.field(static=True)
    multiply: Multiply = eqx.field(static=True)
    m: Int[Array, ""]

    @property
    def shape(self) -> tuple[int, int]:
        return self.ensemble.rows, self.ensemble.n

    def masked(self, r: Array) -> Array:
        """r with zeros on the padding."""
        return jnp.where(jnp.arange(self.ensemble.rows) < self.m, r, 0)

    def apply(self, route: Route, vector: Array) -> Array:
        """One factor's product."""
        (rows, n), dtype = self.shape, jnp.dtype(self.ensemble.dtype)
        right = (n, n) if self.ensemble.kind == "haar" else (n, rows) if route == Route.FORWARD else (rows, n)
        takes, gives = right if route <= Route.BACK else (rows, rows)
        if jnp.shape(vector) != (takes,):
            raise InputError(f"this product takes a vector of shape ({takes},), got {jnp.shape(vector)}")
        if jnp.iscomplexobj(vector) and dtype.kind != "c":
            return self.apply(route, vector.real) + 1j * self.apply(route, vector.imag)
        return self.multiply(route, jnp.asarray(vector, dtype), gives)

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " rows"]:
        return self.masked(self.apply(Route.FORWARD, x))

    def rmv(self, r: Inexact[Array, " rows"]) -> Inexact[Array, " n"]:
        return self.apply(Route.BACK, self.masked(r) if jnp.shape(r) == self.shape[:1] else r)

    def mv_var(self, v: Float[Array, "*#n"]) -> Float[Array, ""]:
        return average(jnp.asarray(v))

    def rmv_var(self, w: Float[Array, "*#rows"]) -> Float[Array, ""]:
        total = inner(self.masked(w), jnp.ones_like(w)) if jnp.ndim(w) else w * self.m
        return total / self.ensemble.n


class HaarMatrix(RandomMatrix):
    """F = U S Vᴴ, with uniform rotations U and V.

    Attributes:
        values: S, with zeros past the rank.
        turns: Whether U is applied. Where the noise and the solver are both isotropic, it changes nothing.
    """

    values: Float[Array, " n"]
    turns: bool = eqx.field(static=True)

    def rotated(self, x: Inexact[Array, " n"]) -> Inexact[Array, " rows"]:
        """S Vᴴ x."""
        return _resized(self.values * self.apply(Route.FORWARD, x), self.ensemble.rows)

    def rotated_back(self, r: Inexact[Array, " rows"]) -> Inexact[Array, " n"]:
        """V Sᵀ r."""
        return self.apply(Route.BACK, self.values * _resized(r, self.ensemble.n))

    def left(self, route: Route, r: Inexact[Array, " rows"]) -> Inexact[Array, " rows"]:
        """U r, or Uᴴ r."""
        return self.apply(route, self.masked(r)) if self.turns else self.masked(r)

    def mv(self, x: Inexact[Array, " n"]) -> Inexact[Array, " rows"]:
        return self.left(Route.LEFT, self.rotated(x))

    def rmv(self, r: Inexact[Array, " rows"]) -> Inexact[Array, " n"]:
        return self.rotated_back(self.left(Route.LEFT_BACK, r))


class HaarStage(Stage):
    """VAMP's linear stage on a `HaarMatrix`, where C is diagonal in the basis U; see `dense.linear_stage`."""

    F: HaarMatrix
    white: bool = eqx.field(static=True, default=False)

    def row_average(self, x: Array) -> Array:
        return self.F.rmv_var(x) * self.F.shape[1] / self.F.m

    def for_white_noise(self, y: Array) -> Stage:
        return HaarStage(self.F, white=True)

    def __call__(self, r: Array, v: Array, target: Array, noise: Array, warm: Any) -> Cavity:
        F, squares = self.F, self.F.values**2
        spread, gap = v * _resized(squares, F.shape[0]), F.left(Route.LEFT_BACK, target) - F.rotated(r)
        d, within = F.masked(1 / (spread + noise)), 1 / (v * squares + noise)
        kept = noise * average(within)
        a = average(squares * within) / kept
        b = a * r + F.rotated_back(d * gap) / kept
        if self.white:
            return Cavity(a, b, d * gap, gap, spread)
        g = F.left(Route.LEFT, d * gap)
        return Cavity(a, b, g, g / self.row_average(d), inner(spread, d) / d.sum())


class SpikedMatrix(Operator):
    """u vᵀ / √n + noise of variance `var`, which is the transpose of a random matrix, scaled."""

    noise: RandomMatrix
    u: Float[Array, " n"]
    v: Float[Array, " columns"]
    var: Float[Array, ""]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.u), len(self.v)

    def _sum(self, spike: Array, noise: Array) -> Array:
        return spike * len(self.u) ** -0.5 + jnp.sqrt(self.var * len(self.u)) * noise

    def mv(self, x: Float[Array, " columns"]) -> Float[Array, " n"]:
        return self._sum(self.u * inner(self.v, x), self.noise.rmv(x))

    def rmv(self, r: Float[Array, " n"]) -> Float[Array, " columns"]:
        return self._sum(self.v * inner(self.u, r), self.noise.mv(r))

    def mv_var(self, v: Float[Array, "*#columns"]) -> Float[Array, ""]:
        return self.var * len(self.u) * self.noise.rmv_var(v)

    def rmv_var(self, w: Float[Array, "*#n"]) -> Float[Array, ""]:
        return self.var * len(self.u) * self.noise.mv_var(w)


def _resized(vector: Array, size: int) -> Array:
    return jnp.pad(vector[:size], (0, max(size - len(vector), 0)))
