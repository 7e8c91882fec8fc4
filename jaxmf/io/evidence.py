"""Observed states of a model's variables: in UAI's formats, or as NAME=STATE."""

from collections.abc import Iterable

import numpy as np

from jaxmf.errors import InputError
from jaxmf.io.models import UAI_COMMENTS
from jaxmf.io.text import FilePath, read_text
from jaxmf.io.tokens import Tokens
from jaxmf.sparse.table_model import Label, TableModel


def read_evidence(path: FilePath, model: TableModel, *, sample: int | None = None) -> dict[Label, int]:
    """Read a count and that many (variable, state) pairs, several such samples, or lines of NAME=STATE.

    A first count of 0 means no evidence, whatever follows it.

    Args:
        path: The file.
        model: The model that it speaks of. Where that has names, a number is a variable's place, from 0.
        sample: Which sample to take, from 1, if the file has several.

    Returns:
        {variable: state}, as `infer` takes it.
    """
    lines = [line for line in map(str.strip, read_text(path).split("\n")) if line[:1] not in ("", "#")]
    if lines and all("=" in line for line in lines):
        return named_evidence(lines, model, path)
    tokens = Tokens(path, *UAI_COMMENTS, separators=',;"')
    samples = _samples(tokens)
    if not 1 <= (sample or (len(samples) == 1)) <= len(samples):
        raise InputError(f"holds {len(samples)} samples; pick one with --sample, from 1", path)
    first, count = samples[(sample or 1) - 1]
    pairs = tokens.integers_at(slice(first, first + 2 * count), "a variable or its state", 0).reshape(-1, 2)
    evidence: dict[Label, int] = {}
    for row, (variable, state) in enumerate(pairs.tolist()):
        if model.state_names and variable < len(model.names):
            variable = model.names[variable]
        try:
            _observe(evidence, model, variable, state)
        except InputError as error:
            raise tokens.error(str(error), first + 2 * row) from None
    return evidence


def named_evidence(pairs: Iterable[str], model: TableModel, path: FilePath | None = None) -> dict[Label, int]:
    """{variable: state} from strings NAME=STATE, where a state's name may itself hold a =."""
    labels, evidence = {str(label): label for label in model.names}, {}  # type: ignore[var-annotated]
    for pair in pairs:
        name, _, state = (part.strip() for part in pair.partition("="))
        numbered = not model.state_names and state.isdecimal() and len(state) < 19
        try:
            _observe(evidence, model, labels.get(name, name), int(state) if numbered else state)
        except InputError as error:
            raise InputError(str(error), path) from None
    return evidence


def _observe(evidence: dict[Label, int], model: TableModel, variable: Label, state: Label) -> None:
    number = model.locate(variable, state)[1]
    if evidence.setdefault(variable, number) != number:
        raise InputError(f"variable {variable} is observed in two states")


def _samples(tokens: Tokens) -> list[tuple[int, int]]:
    """Where each sample's pairs start, and how many they are."""
    if not len(tokens) or (count := tokens.integer("the number of observed variables", 0)) == 0:
        return [(0, 0)]
    # Several samples can have as many words as one, but each then has a line that starts with its count.
    starts, widths = tokens.rows()
    by_line = len(starts) == count + 1 and widths[0] == 1 and (widths % 2).all()
    by_line = by_line and np.array_equal(2 * tokens.integers_at(starts[1:], "a count") + 1, widths[1:])
    if tokens.remaining == 2 * count and not by_line:
        return [(1, count)]
    samples = []
    for _ in range(count):
        size = tokens.integer("the evidence that the first number announces", 0)
        samples.append((tokens.take(2 * size, "the evidence").start, size))
    tokens.finish("the evidence")
    return samples
