"""Bayesian networks in BIF 0.15, as bnlearn, pgmpy, pyAgrum and JavaBayes write it."""

import math
import re

import numpy as np

from jaxmf.errors import InputError
from jaxmf.io.text import FilePath
from jaxmf.sparse.table_model import MOST_ARITY, TableModel

_IGNORED = re.compile(
    r'(?=["/p])(?:("[^"\n]*")|//.*|/\*[\s\S]*?(?:\*/|\Z)|(?<=[{;\s])property\s(?:"[^"\n]*"|[^;{}])*+;)'
)
_BLOCK = re.compile(r"\s*(network|variable|probability)\b([^{}]*+)\{((?:[^{}]++|\{[^{}]*+\})*+)\}\s*", re.I)
_TYPE = re.compile(r"\s*type\s+discrete\s*\[\s*(\d{1,9})\s*\]\s*\{(.*)\}\s*;?\s*", re.I | re.S)
_ENTRY = re.compile(r"\s*+(?:(table|default)\b|\(([^;]*)\))([^;]*+);", re.I)
# Probabilities are often rounded to two places; a row further than this from 1 is a fault.
ROUNDING = 0.05
# A `default` line lets a short file claim a table of any size.
MOST_DEFAULTED = 10**7


class _Fault(Exception):
    """What is wrong with a block, and how far into its body."""


def read_bif(text: str, path: FilePath) -> TableModel:
    """The network, with a table per variable whose last axis is that variable."""
    text = _IGNORED.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    blocks, position = [], 0
    while block := _BLOCK.match(text, position):
        blocks.append(block)
        position = block.end()
    if position < len(text) or not blocks:
        cause = "expected a whole block: network, variable or probability, then { … }"
        raise InputError(cause, path, text.count("\n", 0, position) + 1)

    states: dict[str, list[str]] = {}
    tables: dict[str, tuple[list[str], np.ndarray]] = {}
    room = MOST_DEFAULTED + len(text)
    for block in sorted(blocks, key=lambda block: block[1].lower() != "variable"):
        try:
            if block[1].lower() == "variable":
                if (name := block[2].strip().strip('"')) in states:
                    raise _Fault(f"a second variable {name!r}", 0)
                states[name] = _states(block[3])
            elif block[1].lower() == "probability":
                child, *parents = _family(block[2], states)
                if child in tables:
                    raise _Fault(f"a second table for {child!r}", 0)
                family = [states[name] for name in [*parents, child]]
                if (room := room - math.prod(map(len, family))) < 0:
                    raise _Fault(f"the tables are over the limit of {MOST_DEFAULTED:,} unlisted entries", 0)
                tables[child] = parents, _table(block[3], family)
        except _Fault as fault:
            cause, offset = fault.args
            raise InputError(cause, path, text.count("\n", 0, block.start(3) + offset) + 1) from None
    if not states or (missing := [name for name in states if name not in tables]):
        raise InputError(f"no probabilities for {missing[0]!r}" if states else "no variables", path)

    number = {name: place for place, name in enumerate(states)}
    scopes = [tuple(number[each] for each in [*tables[name][0], name]) for name in states]
    with np.errstate(divide="ignore"):
        logs = [np.log(tables[name][1]) for name in states]
    return TableModel(
        np.array(list(map(len, states.values()))), scopes, logs, list(states), list(states.values())
    )


def _names(text: str) -> list[str]:
    """Names in quotes, or between commas, or else between spaces."""
    found = re.findall(r'"[^"]*"|[^,"\s][^,"]*' if "," in text else r'"[^"]*"|[^"\s]+', text)
    return [name.strip().strip('"') for name in found]


def _states(body: str) -> list[str]:
    if not (found := _TYPE.fullmatch(body)):
        raise _Fault("expected 'type discrete [ COUNT ] { STATE, … };'", 0)
    names = _names(found[2])
    if not 0 < int(found[1]) == len(names) == len(set(names)):
        raise _Fault(f"{found[1]} states are announced, but {len(set(names))} are named", found.start(2))
    return names


def _family(head: str, states: dict[str, list[str]]) -> list[str]:
    """A variable and its parents, from `( child | parent, … )`."""
    family = _names(
        head.strip().removeprefix("(").removesuffix(")").replace("|", "," if "," in head else " ")
    )
    for name in family:
        if name not in states:
            raise _Fault(f"there is no variable {name[:30]!r}", 0)
    if not 0 < len(set(family)) == len(family) <= MOST_ARITY:
        raise _Fault(f"expected a variable and up to {MOST_ARITY - 1} parents, all different", 0)
    return family


def _table(body: str, family: list[list[str]]) -> np.ndarray:
    """P(child | parents), with the child's axis last, as in `family`."""
    *parents, count = shape = tuple(map(len, family))
    places = [{state: place for place, state in enumerate(names)} for names in family[:-1]]
    table, default, position = np.full(shape, np.nan), np.nan, 0
    while entry := _ENTRY.match(body, position):
        kind, position = (entry[1] or "").lower(), entry.end()
        try:
            values = np.array(entry[3].replace(",", " ").split(), float)
        except ValueError:
            values = np.array([np.nan])
        due = table.size if kind == "table" else count
        if len(values) != due or not 0 <= values.min() <= values.max() <= 1 + ROUNDING:
            raise _Fault(f"expected {due} probabilities", entry.start(3))
        if kind == "default":
            default = values
            continue
        row: tuple[int | None, ...] = ()
        if kind == "table":
            # Here the child runs slowest.
            values = np.moveaxis(values.reshape(count, *parents), 0, -1)
        else:
            given = _names(entry[2]) if len(parents) > 1 else [entry[2].strip().strip('"')]
            row = tuple(place.get(state) for place, state in zip(places, given, strict=False))
            if len(given) != len(parents) or None in row:
                raise _Fault(f"({entry[2][:60]}) is not a state of each parent", entry.start(3))
        if not np.isnan(table[row]).all():
            raise _Fault("these probabilities are given twice", entry.start(3))
        table[row] = values
    if rest := body[position:].lstrip():
        raise _Fault(
            "expected 'table', 'default' or the parents' states, then numbers and ;", len(body) - len(rest)
        )
    table = np.where(np.isnan(table), default, table)
    totals = table.sum(-1, keepdims=True)
    for *place, _ in np.argwhere(~(abs(totals - 1) <= ROUNDING))[:1].tolist():
        given, total = [names[k] for names, k in zip(family, place, strict=False)], totals[*place, 0]
        fault = "are missing" if np.isnan(total) else f"sum to {total:.3g}"
        raise _Fault(f"the probabilities{f' given {given}' * bool(given)} {fault}", 0)
    return table / totals
