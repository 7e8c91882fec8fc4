"""Decoding random regular LDPC codes, alone or coupled in a chain."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jaxmf import theory
from jaxmf.errors import InputError
from jaxmf.graphs import FactorGraph, Factors, Messages, random_regular
from jaxmf.numerics.machine import device_memory, on_cpu, require_memory
from jaxmf.solve import Iteration, Run, Status, advance, solve_many, start
from jaxmf.sparse.ldpc.channels import CHANNELS, channel_named, transmit
from jaxmf.sparse.ldpc.checks import METHODS, check_rule, parity_of_signs
from jaxmf.sweeps import Batch, Cell, Parameter, Plan, Problem
from jaxmf.sweeps.parameter import SettingError

# The edges of one chunk on a CPU, and of the instances that advance together on an accelerator.
CPU_EDGES, ACCELERATOR_EDGES = 2**20, 2**23
BP, MAP, SHANNON = "BP threshold", "MAP threshold", "Shannon limit"


def coupled_checks(
    key: PRNGKeyArray, n: int, bit_degree: int, check_degree: int, positions: int
) -> Int[Array, "m k"]:
    """The ensemble of `ldpc.coupled_code`, as each check's bits. The checks at both ends are padded."""
    orders = jax.vmap(lambda key: jax.random.permutation(key, n))(
        jax.random.split(key, positions * bit_degree)
    )
    bits = orders.reshape(bit_degree, positions, n) + n * jnp.arange(positions)[:, None]
    shifted = [
        jnp.pad(bits[offset], ((offset, bit_degree - 1 - offset), (0, 0)), constant_values=n * positions)
        for offset in range(bit_degree)
    ]
    return jnp.stack(shifted, -1).reshape(-1, check_degree).astype(jnp.int32)


class Decoding(Iteration[tuple[Messages, Array]]):
    """The flooding decoder on a code that is data. The state is the messages and the totals, as LLRs."""

    graph: FactorGraph

    def init(self) -> tuple[Messages, Array]:
        return self.graph.no_messages(), self.graph.field

    def step(self, state: tuple[Messages, Array]) -> tuple[Messages, Array]:
        cavities = self.graph.cavities(state[1], state[0])
        messages = jax.lax.optimization_barrier(self.graph.send(cavities))
        return messages, self.graph.total(messages)

    def residual(self, old: tuple[Messages, Array], new: tuple[Messages, Array]) -> Array:
        """Zero on a codeword, and also once nothing moves, as on a stopping set of erasures."""
        return (~self.on_codeword(new[1]) & (old[0][0] != new[0][0]).any()).astype(jnp.float32)

    def on_codeword(self, total: Array) -> Array:
        """Whether every bit is decided and every check holds."""
        (checks,) = self.graph.factors
        slots = jnp.where(self.graph.present(checks), self.graph.at_slots(total, checks), 1)
        return (total != 0).all() & (parity_of_signs(slots) >= 0).all()


class Ldpc(Problem):
    """An instance is a fresh code and one frame; success is getting every bit right.

    Channels and decoders are symmetric and an undecided bit counts as wrong, so the zero word stands for any.
    """

    name = "ldpc"
    parameters = {
        "noise": Parameter(0.4, "channel noise", low=0),
        "channel": Parameter("bec", choices=tuple(CHANNELS)),
        "n": Parameter(2048, "bits per position", low=2),
        "bit_degree": Parameter(3, low=2, high=100),
        "check_degree": Parameter(6, low=3, high=1000),
        "positions": Parameter(1, "coupled positions $L$", low=1),
        "method": Parameter(METHODS[0], choices=METHODS),
        "max_steps": Parameter(500, low=1, high=10**9, static=False),
    }
    views = {"success": "fraction decoded", "ber": "bit error rate"}

    def run(self, chunk: Batch, plan: Plan) -> Mapping[str, Any]:
        chunk = chunk.padded()
        lanes = 0 if on_cpu() else max(ACCELERATOR_EDGES // _edges(chunk.static), 1)
        return _decode_all(tuple(chunk.static.items()), chunk.keys(), chunk.traced, lanes)

    def memory(self, cell: Cell) -> float:
        return 100.0 * _edges(cell)

    def split(self, batch: Batch, plan: Plan) -> Iterable[Batch]:
        n, bit_degree, check_degree = (batch.static[name] for name in ("n", "bit_degree", "check_degree"))
        if check_degree <= bit_degree:
            raise SettingError("check_degree", f"check_degree must exceed bit_degree, {bit_degree}")
        if n * bit_degree % check_degree or n < 3 * check_degree - 3:
            rule = f"at least {3 * check_degree - 3}, and n × {bit_degree} a multiple of {check_degree}"
            raise SettingError("n", f"n must be {rule}")
        try:
            channel_named(batch.static["channel"], batch.traced["noise"])
        except InputError as error:
            raise SettingError("noise", str(error)) from None
        require_memory("one instance of ldpc", size := self.memory(batch.static))
        most = max(CPU_EDGES // _edges(batch.static) if on_cpu() else int(device_memory() / 4 / size), 1)
        return batch.pieces(most, size if on_cpu() else most * size)

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        settings = (cell[name] for name in ("bit_degree", "check_degree", "channel", "method"))
        return _thresholds(*settings) if axis == "noise" else {}


def _edges(cell: Cell) -> int:
    return cell["n"] * cell["positions"] * cell["bit_degree"]


@functools.partial(jax.jit, static_argnums=(0, 3))
def _decode_all(static: Any, keys: PRNGKeyArray, traced: Cell, lanes: int) -> dict[str, Array]:
    """The outcomes of a chunk: on `lanes` lanes, or with none, of one instance after another."""
    cell = dict(static)
    # Where every bit is known or erased, min-sum is sum-product.
    rule = check_rule("min-sum" if cell["channel"] == "bec" else cell["method"])

    def draw(key: PRNGKeyArray, own: Cell) -> tuple[Array, Array, Array]:
        (code_key, noise_key), shape = (
            jax.random.split(key),
            (cell["n"], cell["bit_degree"], cell["check_degree"]),
        )
        coupled = cell["positions"] > 1
        checks = (
            coupled_checks(code_key, *shape, cell["positions"])
            if coupled
            else random_regular(code_key, *shape)
        )
        llr = transmit(
            noise_key, jnp.zeros(cell["n"] * cell["positions"], bool), cell["channel"], own["noise"]
        )
        return checks.T, llr, own["max_steps"]

    def build(item: tuple[Array, Array, Array]) -> Decoding:
        return Decoding(FactorGraph((Factors(item[0], rule),), item[1]))

    def finish(item: tuple[Array, Array, Array], run: Run) -> dict[str, Array]:
        ber, solved = (run.state[1] <= 0).mean(), build(item).on_codeword(run.state[1])
        status = jnp.where(solved, Status.CONVERGED, Status.MAX_STEPS).astype(jnp.int32)
        steps = jnp.where(solved, run.steps, item[2]).astype(jnp.int32)
        return {"success": ber == 0, "steps": steps, "status": status, "ber": ber}

    def alone(row: tuple[PRNGKeyArray, Cell]) -> dict[str, Array]:
        decoding = build(item := draw(*row))
        return finish(item, advance(decoding, start(decoding), item[2], 0))

    if not lanes:
        return jax.lax.map(alone, (keys, traced))
    items = jax.vmap(draw)(keys, traced)
    return solve_many(build, finish, items, lanes=lanes, max_steps=traced["max_steps"], tol=0)


@functools.cache
def _thresholds(bit_degree: int, check_degree: int, channel: str, method: str) -> Mapping[str, float]:
    decoders = {BP: method, **({MAP: "map"} if channel == "bec" else {}), SHANNON: "shannon"}
    return {
        name: theory.ldpc_threshold(bit_degree, check_degree, channel, decoder=decoder).value
        for name, decoder in decoders.items()
    }


PROBLEM = Ldpc()
