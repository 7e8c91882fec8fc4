"""Networks with named nodes, in whichever format a file has."""

import re
from collections.abc import Sequence

from jaxmf.errors import InputError
from jaxmf.graphs.network import NetworkFile
from jaxmf.io.dimacs import read_col
from jaxmf.io.gml import read_gml
from jaxmf.io.text import FilePath, format_suffix, read_text

_GML = re.compile(r"(?:^|(?<=\s))graph\s*\[", re.I)
_DIMACS = re.compile(r'^[ \t"]*p\W+(edges?|col)\W+\d', re.I | re.M)
_OTHER = re.compile(
    r'\s*(<\?xml|<graphml|<gexf|\{\s*"|\[\s*[\[{]|\*vertices|(strict )?(di)?graph\b.*\{)', re.I
)


def read_network(
    path: FilePath,
    *,
    labels: bool = True,
    columns: Sequence[str | int] | None = None,
    weight: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    index: bool | None = None,
) -> NetworkFile:
    """Read an edge list, an adjacency matrix, a GML file or a DIMACS graph.

    An option that is None is left to the file, which is refused if it leaves that option in doubt.

    Args:
        path: The file.
        labels: Whether GML nodes go by their labels, if all differ, rather than by their ids.
        columns: The columns of an edge's two ends, by heading or by number from 1.
        weight: The column, or GML's attribute, that holds the weights; any name for a matrix's entries.
        separator: The character between cells.
        decimal: The weights' decimal mark, `"."` or `","`.
        header: Whether the first row names the columns.
        index: Whether the first column names the rows.

    Returns:
        The network, with notes on what was set aside.
    """
    text, suffix, weight = read_text(path), format_suffix(path), None if weight is None else str(weight)
    if _OTHER.match(text):
        raise InputError("GraphML, GEXF, JSON, Pajek and DOT are not read; save GML or an edge list", path)
    if suffix == ".gml" or _GML.search(text, 0, 4096):
        return read_gml(text, path, labels, weight)
    if suffix == ".col" or _DIMACS.search(text, 0, 2**16):
        return NetworkFile(read_col(path), [])
    if columns is not None and len(columns) != 2:
        raise InputError(f"columns must be two, for an edge's ends; got {columns!r}")
    # pandas takes a third of a second to load.
    from jaxmf.io.edge_list import read_edge_list
    from jaxmf.io.sheet import Layout

    names = None if columns is None else list(map(str, columns))
    return read_edge_list(text, path, Layout(separator, decimal, header, index), names, weight)
