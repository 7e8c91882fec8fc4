"""MacKay's alist format for sparse parity-check matrices."""

import numpy as np
from scipy import sparse

from jaxmf.files import atomic
from jaxmf.io.text import FilePath
from jaxmf.io.tokens import Tokens
from jaxmf.sparse.ldpc import Code


def read_alist(path: FilePath) -> Code:
    """The code in an alist file. Lists may be padded with zeros or not, and `#` starts a comment.

    Args:
        path: The file.

    Returns:
        The code with that parity-check matrix.
    """
    tokens = Tokens(path, "#.*", separators=',;"')
    n, m = tokens.integer("the number of bits", 1), tokens.integer("the number of checks", 1)
    most = tokens.integer("the greatest bit degree", 0), tokens.integer("the greatest check degree", 0)
    bit_degrees = tokens.integers(n, "a bit's degree", 0, min(most[0], m))
    check_degrees = tokens.integers(m, "a check's degree", 0, min(most[1], n))
    edges = int(bit_degrees.sum())
    if check_degrees.sum() != edges:
        raise tokens.error(f"the bits' degrees sum to {edges}, but the checks' to {check_degrees.sum()}")

    first = tokens.position
    values = tokens.integers(tokens.remaining, "an index", 0)
    places = first + np.flatnonzero(values)
    if len(places) < 2 * edges:
        raise tokens.error(
            f"the file ends after {len(places)} of the {2 * edges} indices that its degrees imply"
        )
    if len(places) > 2 * edges:
        raise tokens.error("there are more indices than the degrees imply", places[2 * edges])
    by_bit, by_check = places[:edges], places[edges:]
    checks = tokens.integers_at(by_bit, "a check's number", 1, m) - 1
    bits = tokens.integers_at(by_check, "a bit's number", 1, n) - 1
    listed = checks * n + np.repeat(np.arange(n), bit_degrees)
    confirmed = np.repeat(np.arange(m), check_degrees) * n + bits
    order = np.argsort(listed, kind="stable")
    if (twice := np.diff(listed[order]) == 0).any():
        at = order[twice.argmax() + 1]
        raise tokens.error(f"bit {listed[at] % n + 1} lists check {checks[at] + 1} twice", by_bit[at])
    if not np.array_equal(listed[order], np.sort(confirmed)):
        at = np.isin(listed, confirmed).argmin()
        raise tokens.error(
            f"bit {listed[at] % n + 1} lists check {checks[at] + 1}, which does not list it", by_bit[at]
        )
    return Code(sparse.coo_array((np.ones(edges, np.uint8), np.divmod(listed, n)), shape=(m, n)))


def write_alist(code: Code, path: FilePath) -> None:
    """Write a code, with its lists padded by zeros as the format first had them.

    Args:
        code: The code.
        path: The file, which is replaced whole or not at all.
    """
    sides = code.H.tocsc(), code.H
    degrees = [np.diff(side.indptr) for side in sides]
    with atomic(path) as scratch, scratch.open("w", encoding="ascii", newline="\n") as file:
        for row in ([code.n, code.m], [each.max() for each in degrees], *degrees):
            print(*row, file=file)
        for side, each in zip(sides, degrees, strict=True):
            width = max(each.max(), 1)
            for row in np.split(side.indices + 1, side.indptr[1:-1]):
                print(" ".join(map(str, row.tolist())) + " 0" * (width - len(row)), file=file)
