import numpy as np
import pytest

from jaxmf import InputError
from jaxmf.io import read_stp

TEXT = """33D32945 STP File, STP Format Version 1.0
SECTION Comment
Remark "Two lines,
T for two"
END
SECTION Graph
Nodes 3
Edges 2
E 1 2 0
E 2 3 1.5
END
SECTION Terminals
Terminals 2
T 1
TP 3 4
END
SECTION Coordinates
DD 1 5 5
END
EOF
"""


@pytest.fixture
def read(tmp_path):
    def problem(text):
        (path := tmp_path / "a.stp").write_bytes(text.encode())
        return read_stp(path)

    return problem


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.lower().replace("\n", "\r\n\r\n").replace(" ", "\t"),
        TEXT[TEXT.index("SECTION Graph") :].replace("T 1", "RootP 1 # the root"),
        TEXT.replace("EOF", "SECTION Tree Decomposition\ns td 1 2 3\nb 1 1 2\n1 2\nEND"),
    ],
)
def test_forms_of_one_problem(read, text):
    (nodes, edges), weights, prizes = read(text)
    assert (nodes, edges.tolist()) == ([1, 2, 3], [[0, 1], [1, 2]])
    assert (weights.tolist(), prizes.tolist()) == ([0, 1.5], [np.inf, 0, 4])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("E 2 3 1.5", "E 2 3 -1", "line 10: a weight must be at least 0"),
        ("E 2 3 1.5", "E 2 3", "line 10: expected a line of the form"),
        ("E 2 3 1.5", "E 2 x 1", "line 10: expected a node"),
        ("E 2 3 1.5", "E 2 9 1", "line 7: 3 nodes are declared, but the file names 4"),
        ("E 2 3 1.5", "A 2 3 1", "line 10: directed arcs"),
        ("E 2 3 1.5\n", "", "line 8: 2 edges are declared, but the file lists 1"),
        ("T 1\n", "", "line 13: 2 terminals are declared"),
        ("Edges 2", "Edges 2\nHopLimit 1", "line 9: hop limits"),
        ("EOF", "SECTION Presolve\nFixed 12\nEND", "line 21: fixed edges"),
        ("EOF", "SECTION Presolve\nEC 1 2 3\nEND", "line 21: fixed edges"),
        ("EOF", "SECTION FixedEdges\nE 1 2 0\nEND", "line 20: the section 'FixedEdges'"),
        (TEXT[TEXT.index("SECTION Terminals") :], "", "cut short"),
        (TEXT[TEXT.index("\nEND\nSECTION Coord") :], "", "cut short"),
        (TEXT, "", "no 'Nodes' line"),
    ],
)
def test_faults_are_named(read, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(TEXT.replace(old, new))
