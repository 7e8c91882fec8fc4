"""Steiner problems in SteinLib's STP format, which PACE 2018 also uses."""

import re

import numpy as np
from numpy.typing import NDArray

from jaxmf.errors import InputError
from jaxmf.graphs.network import MOST_NODES, Network
from jaxmf.io.text import FilePath
from jaxmf.io.tokens import Tokens
from jaxmf.problems.steiner.solver import SteinerProblem

# Lines that change the problem in a way that the solver does not follow.
UNSUPPORTED = {
    "A AA Arcs": "directed arcs",
    "NW": "node weights",
    "MD": "degree limits",
    "HopLimit Hops Limit": "hop limits",
    "Fixed FixedEdges F FE EF EA EC ES": "fixed edges",
    "Groups TG": "groups of terminals",
    "TR": "terminals with revenues",
    "Budget": "budgets",
    "Obstacles RR": "obstacles",
}
_UNSUPPORTED_SECTION = re.compile("fixed|forced|required|hop|budget|delay|degree|nodeweight|group", re.I)


class _Lines:
    """The lines of the sections that define the problem, by keyword."""

    def __init__(self, path: FilePath) -> None:
        self.tokens = tokens = Tokens(path, "#.*", separators=',;"')
        starts, widths = tokens.rows()
        opens = tokens.equal_at(starts, "section") & (widths > 1)
        marks = np.flatnonzero(opens | tokens.equal_at(starts, "end") | tokens.equal_at(starts, "eof"))
        names = [tokens.word_at(starts[mark] + 1).lower() if opens[mark] else "" for mark in marks]
        for mark, name in zip(marks, names, strict=True):
            if _UNSUPPORTED_SECTION.search(name):
                raise tokens.error(
                    f"the section {tokens.shown(starts[mark] + 1)} is not supported", starts[mark]
                )
        ended = tokens.equal_at(starts[marks], "eof").any()
        if names and not ended and (names[-1] or "terminals" not in names):
            raise tokens.error(
                "the file ends before the END of its terminals, so it is cut short", len(tokens)
            )
        # Free text in other sections may start with any word. Lines outside all sections are read.
        skipped = [name in ("comment", "comments", "tree", "solution") for name in names]
        read = ~np.array([False, *skipped])[np.searchsorted(marks, np.arange(len(starts)), side="right")]
        self.starts, self.widths = starts[read], widths[read]

    def find(self, keywords: str, form: str) -> NDArray[np.int64]:
        """Where the lines with one of these keywords start. Each must have the values that `form` shows."""
        found = np.any([self.tokens.equal_at(self.starts, word) for word in keywords.split()], 0)
        if len(wrong := self.starts[found & (self.widths != len(form.split()))]):
            raise self.tokens.error(f"expected a line of the form '{form}'", wrong[0])
        return self.starts[found]

    def refuse(self, keywords: str, meaning: str) -> None:
        """Refuse a line with one of these keywords, unless it only counts none of them."""
        tokens = self.tokens
        for word in keywords.split():
            found = tokens.equal_at(self.starts, word) & (self.widths > 1)
            for start, width in zip(self.starts[found], self.widths[found], strict=True):
                if re.match(r"-?\.?\d", value := tokens.word_at(start + 1)) and (
                    width > 2 or value.strip("0.")
                ):
                    raise tokens.error(f"{meaning} ({word}) are not supported", start)

    def count(self, keyword: str, most: float = np.inf) -> tuple[int, int] | None:
        """The number that a line declares, and where it stands."""
        if len(at := self.find(keyword, f"{keyword} COUNT")) > 1:
            raise self.tokens.error(f"a second '{keyword}' line", at[1])
        counts = self.tokens.integers_at(at + 1, f"the number of {keyword.lower()}", 0, most)
        return (int(counts[0]), int(at[0])) if len(at) else None

    def require_count(self, keyword: str, *allowed: int) -> None:
        if (declared := self.count(keyword)) and declared[0] not in allowed:
            cause = f"{declared[0]} {keyword.lower()} are declared, but the file lists {allowed[0]}"
            raise self.tokens.error(cause, declared[1])


def read_stp(path: FilePath) -> SteinerProblem:
    """Read a plain, rooted or prize-collecting Steiner problem. Nodes keep their numbers.

    Args:
        path: The file.

    Returns:
        The problem, which `steiner_tree` takes in place of a graph.
    """
    lines = _Lines(path)
    tokens = lines.tokens
    for keywords, meaning in UNSUPPORTED.items():
        lines.refuse(keywords, meaning)
    if not (declared := lines.count("Nodes", MOST_NODES)):
        raise InputError("no 'Nodes' line; expected a Steiner problem in the STP format", path)
    edges, terminals = lines.find("E", "E NODE NODE WEIGHT"), lines.find("T", "T NODE")
    prized, roots = lines.find("TP", "TP NODE PRIZE"), lines.find("Root RootP", "Root NODE")
    lines.require_count("Edges", len(edges))
    lines.require_count("Terminals", len(terminals) + len(prized), len(terminals) + len(prized) + len(roots))

    ids = [
        tokens.integers_at(at, "a node", 0)
        for at in ((edges[:, None] + [1, 2]).ravel(), np.concatenate([terminals, roots]) + 1, prized + 1)
    ]
    names = np.unique(np.concatenate(ids))
    if len(names) > declared[0]:
        raise tokens.error(f"{declared[0]} nodes are declared, but the file names {len(names)}", declared[1])
    ends, required, rewarded = (np.searchsorted(names, each) for each in ids)
    prizes = np.zeros(len(names))
    np.add.at(prizes, rewarded, tokens.floats_at(prized + 2, "a prize", 0))
    prizes[required] = np.inf
    weights = tokens.floats_at(edges + 3, "a weight", 0)
    return SteinerProblem(Network(names.tolist(), ends.reshape(-1, 2)), weights, prizes)
