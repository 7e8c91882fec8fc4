import networkx as nx
import numpy as np
import pandas as pd
import pytest

from jaxmf import InputError
from jaxmf.io import read_network

GML = """Creator "a tool"
graph [
  node [ id 3 label "東京" ]
  node [ id 70 label "Z&#252;rich" ]
  node [ id 9 label "alone" ]
  edge [ source 3 target 70 ]
  edge [ source 70 target 3 ]
]
"""


@pytest.fixture
def read(tmp_path):
    def pairs(text, name="graph.txt", **options):
        (path := tmp_path / name).write_bytes(text.encode())
        nodes, edges = read_network(path, **options).network
        return [(nodes[u], nodes[v]) for u, v in edges]

    return pairs


@pytest.mark.parametrize(
    "text",
    [
        "1 20\n20 3\n3 1\n",
        "\ufeff1\t20\r\n\r\n20\t3\r\n3\t1",
        "# a comment\n% another\n 1   20\n20\t3 # more\n3 1\n",
        "My network\n\nSource;Target;Weight\n1;20;0,5\n;;\n20;3;1\n3;1;\n",
        "A small network\nu,v\n1, 20\n20, 3\n3, 1\n",
        'id,"to","from"\n0,20,1\n1,3,20\n2,1,3\n',
        "1 -> 20\n20->3\n3 -> 1;\n",
        "1 -- 20 0.5\n20 -- 3 1\n3 -- 1 2\n",
        "(1, 20)\n(20, 3),\n[3, 1]\n",
        "1: 20\n20: 3\n3: 1\n",
        ",1,20,3\n1,False,True,False\n20,False,False,True\n3,True,False,False\n",
        "1.0,20\n2.000e+01,3\n3,1.0\n",
        '"from" "to"\n"1" 1 20\n"2" 20 3\n"3" 3 1\n',
        '"","V1","V2"\n"1",1,20\n"2",20,3\n"3",3,1\n',
        "```\nsource,target\n-,-\n1,20\n20,3\n3,1\n```\n",
        "20 3\n1 20 1\n20 3 1\n3 1 1\n",
        ",1,20,3\n1,0,1,0\n20,0,0,1\n3,1,0,0\n",
        "1 20 0,5\n20 3 1,5\n3 1 2,5\n",
        "1 20 {'weight': 1, 'a': 2}\n20 3 {}\n3 1 {}\n",
        "%%MatrixMarket matrix coordinate pattern symmetric\n20 20 3\n1 20\n20 3\n3 1\n",
    ],
)
def test_edge_lists_as_users_save_them(read, text):
    assert read(text) == [("1", "20"), ("20", "3"), ("3", "1")]


@pytest.mark.parametrize(
    "text",
    [
        "New York,東京\n東京,C#\n",
        "New York -> 東京\n東京 -> C#\n",
        "New York->東京;0.5\n東京->C#;2\n",
        '"New York" 東京\n東京 C#\n',
        "city\tother\tkm\nNew York\t東京\t10850\n東京\tC#\t1\n",
    ],
)
def test_names_stay_as_written(read, text):
    assert read(text) == [("New York", "東京"), ("東京", "C#")]


def test_both_forms_of_an_accent_are_one_name(read):
    assert read("\u00e9 a\ne\u0301 b\n") == [("\u00e9", "a"), ("\u00e9", "b")]


def test_a_header_above_named_nodes_is_skipped_or_asked_about(read):
    ring = "".join(f"n{i},n{(i + 1) % 12}\n" for i in range(12))
    assert read("Friends\nperson_1,person_2\n" + ring) == read(ring)
    with pytest.raises(InputError, match="line 1: is this a header or an edge"):
        read("user,friend\n" + ring)
    assert read("source,target\nuser,friend\n" + ring)[0] == ("user", "friend")
    assert read("user,friend\n" + ring, header=True) == read(ring) == read("0,1\n" + ring)
    assert len(read("user,friend\n" + ring, header=False)) == len(read("n20,n21\n" + ring)) == 13


def test_an_unusual_first_edge_is_no_heading(read):
    assert len(read("node1 node2\nnode2 node3\n")) == 2
    assert read("a b\nb c 2\nc d 3\n")[0] == ("a", "b")
    assert read("hub 1\n1 2\n2 3\n3 4\n")[0] == ("hub", "1")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no edges"),
        ("#top\na,b\n#tag,b\n", "line 3: is this a comment or a name"),
        ("1,2\n2,NA\n2,3\n", "line 2: expected two nodes, found 'NA'"),
        ("a pp b\nb pp c\nc pd a\n", "--columns"),
        ("0 1 0 1 1\n1 0 0 0 1\n0 0 1 1 0\n", "must be a square"),
        (",a,b,c\na,0,1,1\nb,1,0,NaN\nc,1,0,0\n", "must be a square"),
        ("from,to\n1,2\nfrom,to\n2,3\n", "line 3: the header is repeated"),
        ('<?xml version="1.0"?>\n<graphml>', "GraphML"),
        ("from to\nNew York Rome\nLos Angeles Rome\n", "line 2: 3 columns"),
        ("6 15\n" + "".join(f"{a} {b}\n" for a in range(6) for b in range(a)), "line 1: .* --header"),
        ("".join(f"{5 * k % 12},{k % 3},{k % 4}\n" for k in range(12)), "line 1: .* --index"),
        (",p,q,r,s,t\n" + "".join(f"n{k},0,1,2,0,{k}\n" for k in range(5)), "must be a square"),
        (str([(k, k + 1) for k in range(9)]), "--columns"),
        ("1 2\n3\n", "line 2: expected two nodes"),
        ("a b\nb c\nNew York c\n", "line 3: 3 columns"),
        ("1 2\n2 3 4 5\n3 4\n", "line 2: 4 columns"),
        ('a,b\n"c,d\ne,f\n', "line 2: a quotation mark"),
        ("graph [\n node [ id 1 ]\n node [ id ]\n]", "line 3: not valid GML"),
        ("graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "undefined target 2"),
        ("graph [ node 1 ]", "not valid GML"),
    ],
)
def test_faults_are_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_gml_with_repeated_edges_gaps_and_any_script(read):
    assert read(GML) == [("東京", "Zürich"), ("Zürich", "東京")]
    assert read(GML, labels=False) == read(GML.replace("alone", "東京"), "a.gml") == [(3, 70), (70, 3)]


def test_gml_from_gephi(tmp_path):
    nodes = (f'node [ id n{k} label "é{k}" graphics [ x 1.0E-5 ] Modularity Class 1 kind big ]' for k in "01")
    text = f"Creator Gephi graph [ directed 1 {' '.join(nodes)} edge [ id 0 source n1 target n0 value 2.5 ] ]"
    (tmp_path / "a.gml").write_text(text, encoding="utf-8")
    (names, edges), _, weights, directed = read_network(tmp_path / "a.gml", weight="value")
    assert (names, edges.tolist(), weights.tolist(), directed) == (["é0", "é1"], [[1, 0]], [2.5], True)


@pytest.mark.parametrize("separator", ", ")
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("form", ["source target", "ego alter", "source target weight", "matrix"])
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("index", [False, True])
def test_a_frame_is_read_or_the_option_is_named(separator, named, form, header, index, tmp_path):
    graph = nx.florentine_families_graph()
    graph = graph if named else nx.convert_node_labels_to_integers(graph)
    if form == "matrix":
        frame = nx.to_pandas_adjacency(graph)
        graph = graph if header or index else nx.convert_node_labels_to_integers(graph)
    else:
        rows = [(a, b, 1 + k % 3)[: len(form.split())] for k, (a, b) in enumerate(graph.edges)]
        frame = pd.DataFrame(rows, columns=form.split())
    frame.to_csv(path := tmp_path / "a.csv.bz2", sep=separator, header=header, index=index)
    given = {}
    while True:
        try:
            nodes, edges = read_network(path, **given).network
            break
        except InputError as error:
            (name,) = (name for name in ("header", "index") if f"--{name}" in str(error))
            assert name not in given and form != "matrix" and not (header and "source" in form)
            given[name] = header if name == "header" else index
    found = sorted(map(sorted, np.array(nodes)[edges].tolist()))
    assert found == sorted(sorted(map(str, edge)) for edge in graph.edges)


def test_columns_and_weights_by_name_or_number(tmp_path):
    (path := tmp_path / "a.csv").write_text("when;Cost;buyer;seller\nmay;0,5;a;b\njune;2;b;c\n")
    for columns, weight in [(("Buyer", "seller"), "cost"), ((3, 4), 2)]:
        (nodes, edges), _, weights, _ = read_network(path, columns=columns, weight=weight, header=True)
        assert (nodes, edges.tolist(), weights.tolist()) == (list("abc"), [[0, 1], [1, 2]], [0.5, 2])


def test_names_that_may_be_one_are_pointed_out(tmp_path):
    (path := tmp_path / "a.csv").write_text("source,target\nAnn,Bob\nANN,Cy\n")
    assert "'Ann' and 'ANN'" in read_network(path).notes[-1]
    path.write_text("0,1\n1,2\n")
    assert "--header" in read_network(path).notes[0]
