"""Matrices and vectors from NumPy, MATLAB and text files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxmf.errors import InputError
from jaxmf.io.text import FilePath, format_suffix
from jaxmf.io.tokens import UNMENTIONED

TEXT = (".csv", ".tsv", ".txt", ".dat")


def read_array(
    path: FilePath,
    names: Sequence[str] = (),
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    index: bool | None = None,
    rows: int | None = None,
) -> Any:
    """Read a matrix or a vector from a .npy, .npz, .mat or text file.

    An option that is None is left to the file, which is refused if it leaves that option in doubt.

    Args:
        path: The file. Append `:NAME` to pick one variable of a .npz or .mat file.
        names: Which variables to look for, in any letter case, if the file has several and none is picked.
        separator: The character between the cells of a text file.
        decimal: Its decimal mark, `"."` or `","`. The other one may then separate thousands.
        header: Whether its first row names the columns, though it holds numbers.
        index: Whether its first column names the rows.
        rows: How many rows are expected, which settles a doubtful header.

    Returns:
        A NumPy array, or a SciPy sparse matrix.
    """
    file, picked = Path(path), None
    if not file.exists() and Path(str(path).rpartition(":")[0]).suffix.lower() in (".npz", ".mat"):
        stem, _, picked = str(path).rpartition(":")
        file = Path(stem)
    suffix = file.suffix.lower()
    if format_suffix(file) in TEXT:
        # pandas takes a third of a second to load.
        from jaxmf.io.sheet import Layout
        from jaxmf.io.table import read_table

        return read_table(file, Layout(separator, decimal, header, index), rows)
    if suffix not in (".npy", ".npz", ".mat"):
        raise InputError(f"the name must end in .npy, .npz, .mat or {', '.join(TEXT)}", file)
    try:
        found = (_read_matlab if suffix == ".mat" else _read_numpy)(file, picked, names)
    except InputError:
        raise
    # NumPy, SciPy and zipfile have a dozen ways to fail on a damaged file.
    except Exception as error:
        cause = getattr(error, "strerror", None)
        raise InputError(cause or f"not a {suffix} file of numbers, or damaged", file) from None
    if hasattr(found, "nnz") and max(found.shape) > 10 * (UNMENTIONED + found.nnz):
        raise InputError(f"the shape {found.shape} is out of all proportion to {found.nnz} entries", file)
    return found


def _read_numpy(file: Path, picked: str | None, names: Sequence[str]) -> Any:
    with file.open("rb") as stream:
        content = np.load(stream, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        if not {"format", "shape", "data"} <= set(content):
            return _pick(content, picked, names, file)
    from scipy.sparse import load_npz

    matrix = load_npz(file)
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return matrix


def _read_matlab(file: Path, picked: str | None, names: Sequence[str]) -> Any:
    from scipy.io.matlab import loadmat

    try:
        with file.open("rb") as stream:
            content = loadmat(stream, spmatrix=False)
    except NotImplementedError:
        raise InputError("MATLAB's -v7.3 format is not read; save the file with -v7", file) from None
    return _pick({name: value for name, value in content.items() if name[:2] != "__"}, picked, names, file)


def _pick(content: Mapping[str, Any], picked: str | None, names: Sequence[str], file: Path) -> Any:
    if picked is not None:
        found = [picked] if picked in content else []
    else:
        wanted = {name.lower() for name in names}
        found = [name for name in content if len(content) == 1 or name.lower() in wanted]
    if len(found) != 1:
        raise InputError(f"holds {', '.join(content) or 'nothing'}; pick one as {file.name}:NAME", file)
    return content[found[0]]
