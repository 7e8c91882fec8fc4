"""Fourier transforms that cannot deadlock.

On CPU, XLA runs an FFT on a thread of its pool, shares a large one out to that same pool, and waits. With as
many large FFTs as threads, side by side or from several Python threads, each waits for ever on the others.
An FFT of one line, or of fewer than 2¹⁵ entries, is never shared out. So on CPU `safe` cuts every FFT into
such pieces. It does so when the program is compiled, after `vmap` and `grad` have set the final shapes.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir
from jax.lax import FftType
from jaxtyping import Array

UNSHARED_ENTRIES = 2**15 - 1
# XLA runs this many pieces side by side. More go in a loop, which bounds the time of compilation.
PIECES = 32
# Lines that one vector instruction transforms together.
VECTOR = 8

_fft = core.Primitive("unshared_fft")


def safe(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function of arrays, whose FFTs cannot deadlock."""

    def rewritten(*arrays: Any) -> Any:
        program, shapes = jax.make_jaxpr(lambda *arrays: function(*arrays), return_shape=True)(*arrays)
        outputs = core.jaxpr_as_fun(_rewrite(program))(*jax.tree.leaves(arrays))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return rewritten


def _rewrite(part: Any) -> Any:
    """A program, or a parameter of one of its operations, with `_fft` for JAX's own."""
    if isinstance(part, core.Jaxpr):
        steps = [
            step.replace(
                primitive=_fft if step.primitive is jax.lax.fft_p else step.primitive,
                params={name: _rewrite(value) for name, value in step.params.items()},
            )
            for step in part.eqns
        ]
        return part.replace(eqns=steps)
    if isinstance(part, core.ClosedJaxpr):
        return part.replace(jaxpr=_rewrite(part.jaxpr))
    return tuple(map(_rewrite, part)) if type(part) is tuple else part


def _in_pieces(x: Array, *, fft_type: FftType, fft_lengths: tuple[int, ...]) -> Array:
    """`lax.fft`, an axis at a time. A real transform has its real axis last."""
    if max(x.size, math.prod(x.shape[:-1]) * fft_lengths[-1]) <= UNSHARED_ENTRIES:
        return jax.lax.fft(x, fft_type, fft_lengths)
    outer = FftType.FFT if fft_type in (FftType.FFT, FftType.RFFT) else FftType.IFFT
    passes = [(-1, fft_type), *((axis, outer) for axis in range(-len(fft_lengths), -1))]
    for axis, kind in passes if outer == FftType.FFT else passes[::-1]:
        x = jnp.swapaxes(_by_lines(jnp.swapaxes(x, axis, -1), kind, fft_lengths[axis]), axis, -1)
    return x


def _by_lines(x: Array, kind: FftType, length: int) -> Array:
    lines, most = x.reshape(-1, x.shape[-1]), max(UNSHARED_ENTRIES // length, 1)
    most -= most % VECTOR if most > VECTOR else 0

    def pieces(lines: Array) -> list[Array]:
        return [jax.lax.fft(lines[i : i + most], kind, (length,)) for i in range(0, len(lines), most)]

    rounds, parts = (len(lines) - 1) // (PIECES * most), []
    if rounds:
        looped, lines = jnp.split(lines, [rounds * PIECES * most])
        done = jax.lax.map(
            lambda some: jnp.concatenate(pieces(some)), looped.reshape(rounds, -1, x.shape[-1])
        )
        parts.append(done.reshape(len(looped), -1))
    return jnp.concatenate(parts + pieces(lines)).reshape(*x.shape[:-1], -1)


def _transpose(cotangent: Array, x: Any, **params: Any) -> tuple[Array]:
    like = jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype)
    return safe(jax.linear_transpose(functools.partial(jax.lax.fft, **params), like))(cotangent)


def _batch(arrays: tuple[Array], axes: tuple[int], **params: Any) -> tuple[Array, int]:
    return _fft.bind(jnp.moveaxis(arrays[0], axes[0], 0), **params), 0


_fft.def_impl(jax.jit(_fft.bind, static_argnames=("fft_type", "fft_lengths")))
_fft.def_effectful_abstract_eval(jax.lax.fft_p.abstract_eval)
ad.deflinear2(_fft, _transpose)
batching.primitive_batchers[_fft] = _batch
mlir.register_lowering(_fft, mlir.lower_fun(jax.lax.fft, multiple_results=False))
mlir.register_lowering(_fft, mlir.lower_fun(_in_pieces, multiple_results=False), platform="cpu")
