"""The names of the nodes in an edge list, however each is spelled."""

import collections
import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd

from jaxmf.io.sheet import MISSING, Sheet

# 12.0, 1.2e+01 and 1,200: whole numbers as pandas, NumPy, R and spreadsheets also write them.
_WHOLE = re.compile(r"-?\d{1,18}\.0*|-?\d(\.\d{1,20})?[eE]\+[01]?\d|[1-9]\d{0,2}([, ]\d{3}){1,5}")


def numbered(sheet: Sheet, ends: np.ndarray, start: int) -> tuple[list[str], np.ndarray]:
    """The names in order of appearance, and the pairs of their numbers."""
    codes, spellings = pd.factorize(ends.ravel())
    same, names = pd.factorize(np.array([_name(spelling) for spelling in spellings.tolist()], object))
    codes, words = same[codes], [name for name in names.tolist() if not name.isdecimal()]
    # NA may be a country's code; among numbers, it is a gap.
    gaps = len(words) < 3 and len(names) > len(words)
    for word in words:
        if not word or "\n" in word or ((gaps or word[0] == "#") and MISSING.fullmatch(word)):
            cause = (
                "a quotation mark is not closed" if "\n" in word else f"expected two nodes, found {word!r}"
            )
            raise sheet.error(cause, start + (names[codes] == word).argmax() // 2)
    return names.tolist(), codes.reshape(-1, 2).astype(np.int64)


def _name(spelling: str) -> str:
    """One name for all the ways to write an accent or a whole number."""
    name = unicodedata.normalize("NFKC" if spelling.isdecimal() else "NFC", spelling.strip())
    if _WHOLE.fullmatch(name) and (value := Decimal(re.sub("[, ]", "", name))) == int(value):
        return str(int(value))
    return name


def look_alikes(names: list[str]) -> list[str]:
    """A note on names that may be one name typed in two ways."""
    keys = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names]
    if len(set(keys)) == len(keys):
        return []
    common = collections.Counter(keys).most_common(1)[0][0]
    first, second, *_ = (name for name, key in zip(names, keys, strict=True) if key == common)
    return [f"{first!r} and {second!r} differ only in letter case, width or a period, and are two nodes"]
