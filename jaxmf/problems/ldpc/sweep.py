"""Decoding random regular LDPC codes, alone or coupled in a chain."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmf import theory
from jaxmf.errors import InputError
from jaxmf.numerics.keys import generator
from jaxmf.sparse import ldpc
from jaxmf.sparse.ldpc.channels import CHANNELS, channel_named
from jaxmf.sparse.ldpc.checks import METHODS
from jaxmf.sweeps import Batch, Cell, Parameter, Plan, Problem
from jaxmf.sweeps.parameter import SettingError

BP, MAP, SHANNON = "BP threshold", "MAP threshold", "Shannon limit"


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
    traceable = False
    views = {"success": "fraction decoded", "ber": "bit error rate"}

    def instance(self, key: PRNGKeyArray, cell: Cell) -> Mapping[str, Any]:
        rng = generator(key)
        shape = cell["n"], cell["bit_degree"], cell["check_degree"]
        code = (
            ldpc.coupled_code(rng, *shape, cell["positions"])
            if cell["positions"] > 1
            else ldpc.regular_code(rng, *shape)
        )
        llr = ldpc.transmit(key, np.zeros(code.n, np.uint8), cell["channel"], cell["noise"])
        found = ldpc.decode(code, llr, method=cell["method"], max_steps=cell["max_steps"])
        ber = np.mean(found.llr <= 0)
        return {"success": ber == 0, "steps": found.steps, "status": found.status, "ber": ber}

    def memory(self, cell: Cell) -> float:
        return 100.0 * cell["n"] * cell["positions"] * cell["bit_degree"]

    def split(self, batch: Batch, plan: Plan) -> Iterable[Batch]:
        n, bit_degree, check_degree = (batch.static[name] for name in ("n", "bit_degree", "check_degree"))
        if check_degree <= bit_degree:
            raise SettingError("check_degree", f"check_degree must exceed bit_degree, {bit_degree}")
        if n * bit_degree % check_degree or n < check_degree:
            raise SettingError(
                "n", f"n must be at least {check_degree}, and n × {bit_degree} a multiple of it"
            )
        try:
            channel_named(batch.static["channel"], batch.traced["noise"])
        except InputError as error:
            raise SettingError("noise", str(error)) from None
        return super().split(batch, plan)

    def thresholds(self, axis: str, cell: Cell) -> Mapping[str, Any]:
        settings = (cell[name] for name in ("bit_degree", "check_degree", "channel", "method"))
        return _thresholds(*settings) if axis == "noise" else {}


@functools.cache
def _thresholds(bit_degree: int, check_degree: int, channel: str, method: str) -> Mapping[str, float]:
    decoders = {BP: method, **({MAP: "map"} if channel == "bec" else {}), SHANNON: "shannon"}
    return {
        name: theory.ldpc_threshold(bit_degree, check_degree, channel, decoder=decoder).value
        for name, decoder in decoders.items()
    }


PROBLEM = Ldpc()
