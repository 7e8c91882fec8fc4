import pytest

from jaxmf import InputError
from jaxmf.io import read_cnf, read_col, read_gset, read_network, write_cnf
from jaxmf.sparse import Formula


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "input").write_bytes(text.encode())
        return tmp_path / "input"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "c note\np cnf 4 2\n1 -2 0\n3 0\n",
        "p cnf 4 2\n 1\n -2\n 0 3 0",
        "p cnf 4 2\n1 -2 0\n3\n",
        "p  cnf 4  2 \n1 -2 0\n3 0\n%\n0\n\n",
        "p cnf 4 2\n1 -2 0\n3 0\n0\n",
        "\ufeffMy formula\r\n\r\nP CNF 4 2\r\n1\t-2\t0\r\nC note\r\n+3 0\r\n",
        "p;cnf;4;2\n1;-2;0;\n3;0;;\n",
    ],
)
def test_forms_of_one_formula(saved, text):
    formula = read_cnf(saved(text))
    assert (formula.n, formula.tolist()) == (4, [[1, -2], [3]])


@pytest.mark.parametrize("clauses", [[], [[]], [[1, 1, -1], [], [2]]])
def test_a_written_formula_reads_back(tmp_path, clauses):
    write_cnf(Formula.of(clauses, 3), tmp_path / "f.cnf")
    assert read_cnf(tmp_path / "f.cnf").tolist() == clauses


@pytest.mark.parametrize(
    "text",
    [
        "p edge 4 2\ne 1 2\ne 3 3\n",
        "Title\nc x\nP COL 4 4\nn 1 7\nE 1 2\n\nE 3 3",
        "p,edge,4,2\ne,1,2,\ne,3,3,",
    ],
)
def test_forms_of_one_graph(saved, text):
    nodes, edges = read_network(saved(text)).network
    assert (list(nodes), edges.tolist()) == ([1, 2, 3, 4], [[0, 1], [2, 2]])


@pytest.mark.parametrize(
    "text", ["3 2 J\n1 2 1\n2 3 -2.5\n", "My graph\n# note\n3,2,\r\n1,2,1\r\n\r\n2,3,-25e-1"]
)
def test_forms_of_one_weighted_graph(saved, text):
    (nodes, edges), weights = read_gset(saved(text))
    assert (len(nodes), edges.tolist(), weights.tolist()) == (3, [[0, 1], [1, 2]], [1, -2.5])


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_cnf, "", "line 1: expected the header"),
        (read_cnf, "c\n1 2 0\n", "line 2: expected the header"),
        (read_cnf, "p wcnf 2 1 5\n5 1 0\n", "line 1: expected the header"),
        (read_cnf, "p cnf 2 2\n1 2 0\n", "line 2: the header announces 2 clauses, but there are 1"),
        (read_cnf, "p cnf 2 1\n1 0\n2 0\n", "line 3: the header announces 1 clauses, but there are 2"),
        (read_cnf, "p cnf 2 1\n1 3 0\n", "line 2: a literal must be at most 2"),
        (read_cnf, "p cnf 2 1\n1 x 0\n", "line 2: expected a literal"),
        (read_cnf, "p cnf 99999999999 1\n1 0\n", "line 1: the number of variables must be at most"),
        (read_cnf, "p cnf 3 2\n-1 0\n1", "line 3: the last clause does not end in 0"),
        (read_cnf, "p cnf 3 2\n-1\n2 0\n1\n", "line 4: the last clause does not end in 0"),
        (read_cnf, "p cnf 49000000 1\n1 0\n", "line 1: .* for a file this short"),
        (read_col, "p edge 99000000 1\ne 1 2\n", "line 1: .* for a file this short"),
        (read_gset, "99000000 1\n1 2 1\n", "line 1: .* for a file this short"),
        (read_col, "p edge 2 1\ne 0 1\n", "line 2: a node must be at least 1"),
        (read_col, "p edge 2 1\ne 1\n", "line 2: expected an edge"),
        (read_col, "p edge 3 3\ne 1 2\n", "announces 3 edges, but there are 1"),
        (read_gset, "1 2 1\n2 3 1\n", "line 1: expected a header"),
        (read_gset, "3 2\n1 2 1\n", "announces 2 edges, but there are 1"),
        (read_gset, "3 2\n1 2 1\n2 3\n", "line 3: expected two nodes and a weight"),
        (read_gset, "3 1\n1;2;0,5\n", "line 2: .*decimals take a point"),
        (read_gset, "3 1\n1 2 nan\n", "line 2: expected a weight"),
    ],
)
def test_a_bad_file_names_its_line_and_the_cause(saved, read, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text))
