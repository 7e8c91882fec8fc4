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
    assert len(read("ann,bob\n" + ring + "cy,di\n")) == 14


def test_an_unusual_first_edge_is_no_heading(read):
    assert len(read("node1 node2\nnode2 node3\n")) == 2
    assert read("a b\nb c 2\nc d 3\n")[0] == ("a", "b")
    assert read("hub 1\n1 2\n2 3\n3 4\n")[0] == ("hub", "1")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no edges"),
        ("#top\na,b\n#tag,b\n", "line 3: is this a comment or a name"),
        ("1 2\n3\n", "line 2: expected two nodes"),
        ("a b\nb c\nNew York c\n", "line 3: 3 columns"),
        ("1 2\n2 3 4 5\n3 4\n", "line 2: 4 columns"),
        ('a,b\n"c,d\ne,f\n', "line 2: a quotation mark"),
        ("graph [\n node [ id 1 ]\n node [ id @ ]\n]", "line 3: not valid GML"),
        ("graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "undefined target 2"),
        ("graph [ node 1 ]", "not valid GML"),
    ],
)
def test_faults_are_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_gml_with_repeated_edges_gaps_and_any_script(read):
    assert read(GML) == [("東京", "Zürich")] * 2
    assert read(GML, labels=False) == read(GML.replace("alone", "東京"), "a.gml") == [(3, 70)] * 2
