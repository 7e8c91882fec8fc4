"""The moments that a user's log Z generates, by automatic differentiation that keeps its digits.

As the noise vanishes, log Z is a log of a sum of huge exponentials. JAX weighs the terms of `logaddexp` by
exp(term − result), which rounding leaves unnormalized; its `logsumexp` has a second derivative that cancels;
its `log_ndtr` has one that is wrong in the tail; and a plain log(exp + exp) overflows. So the function is
traced, and run again with all such sums done on logarithms.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend import core
from jaxtyping import Array

from jaxmf.numerics.logs import log_add, safe_log
from jaxmf.numerics.moments import Moments
from jaxmf.numerics.truncated import log_cdf

_REPLACED: dict[str, Callable[..., Array]] = {
    "logaddexp": lambda a, b: log_add(*jnp.broadcast_arrays(a, b)),
    "log_ndtr": log_cdf,
}


class _Logarithm(NamedTuple):
    """The logarithm of a value made of exponentials. It `holds` where no other factor or term is negative."""

    value: Array
    holds: Any = True


def derivatives(log_z: Callable[[Array], Array], x: Array) -> Moments:
    """An entrywise function and its first two derivatives; in a complex x, ∂/∂x̄ and ∂²/∂x∂x̄."""
    traced = jax.make_jaxpr(log_z)(x)

    def along(direction: complex) -> Moments:
        step = jnp.full_like(x, direction)

        def with_slope(x: Array) -> tuple[Array, Array]:
            return jax.jvp(lambda x: _run(traced, [x])[0], (x,), (step,))

        (value, slope), (_, curvature) = jax.jvp(with_slope, (x,), (step,))
        return Moments(value, slope, curvature)

    if not jnp.iscomplexobj(x):
        return along(1)
    real, imag = along(1), along(1j)
    return Moments(real.log_z, jax.lax.complex(real.mean, imag.mean) / 2, (real.var + imag.var) / 4)


def steadily(function: Callable[..., Array], *arguments: Any) -> Array:
    """`function(*arguments)`, with its sums of exponentials done on logarithms."""
    return _run(jax.make_jaxpr(function)(*arguments), arguments)[0]


def _run(traced: core.ClosedJaxpr, arguments: Sequence[Any]) -> list[Array]:
    program = traced.jaxpr
    values = dict(zip([*program.constvars, *program.invars], [*traced.consts, *arguments], strict=True))
    logarithms: dict[Any, _Logarithm] = {}

    def read(table: dict[Any, Any], name: Any, constant: Any) -> Any:
        return constant if isinstance(name, core.Literal) else table.get(name)

    for step in program.eqns:
        kind = step.primitive.name
        inputs = [read(values, name, getattr(name, "val", None)) for name in step.invars]
        known = [read(logarithms, name, None) for name in step.invars]
        is_real = all(jnp.issubdtype(jax.typeof(x).dtype, jnp.floating) for x in inputs)
        called = step.params["call_jaxpr"].jaxpr.debug_info.func_name if kind == "custom_jvp_call" else None
        if kind == "jit" and step.params["name"] not in ("tail", "interval", "_each"):
            outputs = _run(step.params["jaxpr"], inputs)
        elif called in _REPLACED and is_real:
            outputs = [_REPLACED[called](*inputs)]
        elif kind in ("log", "log1p") and known[0] is not None:
            value, holds = known[0]
            value = value if kind == "log" else log_add(jnp.zeros_like(value), value)
            plain = (
                value if holds is True else step.primitive.bind(jnp.where(holds, 1, inputs[0]), **step.params)
            )
            outputs = [jnp.where(holds, value, plain)]
        else:
            outputs = _apply(program, step, inputs)
            if is_real and (found := _logarithm(step, inputs, known)) is not None:
                logarithms[step.outvars[0]] = found
        values.update(zip(step.outvars, outputs, strict=True))
    return [jnp.asarray(read(values, name, getattr(name, "val", None))) for name in program.outvars]


def _apply(program: core.Jaxpr, step: core.JaxprEqn, inputs: list[Any]) -> list[Array]:
    """One step of a program, whatever its primitive."""
    free = {
        name: x for name, x in zip(step.invars, inputs, strict=True) if not isinstance(name, core.Literal)
    }
    alone = program.replace(constvars=[], invars=list(free), outvars=step.outvars, eqns=[step])
    return jax.core.eval_jaxpr(alone, [], *free.values())


def _logarithm(step: core.JaxprEqn, inputs: list[Any], known: list[_Logarithm | None]) -> _Logarithm | None:
    """The logarithm of a step's result, if that is made of exponentials."""
    kind = step.primitive.name
    if kind == "exp":
        return _Logarithm(inputs[0])
    if kind == "cosh":
        return _Logarithm(log_add(inputs[0], -inputs[0]) - math.log(2))
    if kind not in ("abs", "mul", "div", "add", "reduce_sum") or all(one is None for one in known):
        return None
    first, *rest = (one or _Logarithm(safe_log(x), x >= 0) for one, x in zip(known, inputs, strict=True))
    if kind == "abs":
        return first
    if kind == "reduce_sum":
        axes, shape = step.params["axes"], jnp.shape(inputs[0])
        holds = first.holds is True or jnp.broadcast_to(first.holds, shape).all(axes)
        terms = jnp.moveaxis(first.value, axes, tuple(range(len(axes))))
        return _Logarithm(_log_total(terms.reshape(-1, *terms.shape[len(axes) :])), holds)
    combine: Any = {"mul": jnp.add, "div": jnp.subtract, "add": log_add}[kind]
    return _Logarithm(combine(*jnp.broadcast_arrays(first.value, rest[0].value)), first.holds & rest[0].holds)


def _log_total(terms: Array) -> Array:
    """log Σ exp along the first axis, pair by pair."""
    while (half := len(terms) // 2) > 0:
        terms = jnp.concatenate([log_add(terms[:half], terms[half : 2 * half]), terms[2 * half :]])
    return terms[0]
