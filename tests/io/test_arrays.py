import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from jaxmf import InputError
from jaxmf.io import read_array

MATRIX = np.array([[1.5, -2, 0.25], [0, 4, 1e-3]])


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,0.25\n0,4,1e-3",
        "\ufeffRun 7, 2024\r\n\r\na,b,c\r\n1.5,-2,0.25,\r\n,,,\r\n0,4,1E-3,\r\n",
        "# comment\n 1.5  −2  .25\n 0 4 0.001\n",
        "1,5;-2;0,25\n0;4;0,001\n",
        '"1,5","-2","0,25"\n"0","4","0,001"\n',
        "1.5\t-2\t0.25\n0\t4\t0.001\n",
        "0,1,2\n1.5,-2.0,0.25\n0.0,4.0,0.001\n",
        ",0,1,2\n0,1.5,-2.0,0.25\n1,0.0,4.0,0.001\n",
        '"","V1","V2","V3"\n"a",1.5,-2,0.25\n"b",0,4,0.001\n',
        ",,,\n,a,b,c\n,1.5,-2,0.25\n,0,4,0.001\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, tmp_path):
    (tmp_path / "F.CSV").write_bytes(text.encode())
    np.testing.assert_array_equal(read_array(tmp_path / "F.CSV"), MATRIX)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no numbers"),
        ("a,b\n", "no row"),
        ("1.0,2,3\n4,5\n", "line 2: cell 3 is empty"),
        ("1.5,2\n" * 300 + "1,2,3\n", "line 1: cell 3 is empty"),
        ("1.0,2,3\n4,,6\n", "line 2: cell 2"),
        ("NA,2,3\n4,5,6\n", "line 1: cell 1"),
        (",2.5,3\n4,5,6\n", "line 1: cell 1"),
        ("a,b\n#DIV/0!,2.5\n3,4.5\n", "line 2: cell 1"),
        ("a,b\nabout 1,2.5\n3,4.5\n", "line 2: cell 1"),
        ("1.5\n(2.5)\n", "line 2: cell 1"),
        ("0\n0.5\n1.25\n", "line 1: .* --header"),
        ("900,902,904,906,908\n" + "0.1,0.2,0.3,0.4,0.5\n" * 2, "line 1: .* --header"),
        (",a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "line 4: this row of totals"),
        ("a,b,c\n1,2,\n3,4,\n", "line 2: cell 3 is empty"),
        ("patient,a\n" + "".join(f"{k},0.5\n" for k in (71, 5, 902, 33, 18)), "line 2: .* --index"),
        ("price,a\n$5,0.5\n$6,1.5\n", "line 2: .* --index"),
        ("sex,a\nf,0.5\nm,1.5\nf,2.5\n", "line 2: .* --index"),
        (" ".join(f"{k}.5" for k in range(12)) + "\n" + "0.1 " * 12, "line 1: .* --header"),
        ("y\nabout 1.5\n2\n", "line 2: cell 1"),
        ("0,5\n1,25\n", "decimal comma"),
        ("1,234;2\n3;4\n", "thousands"),
    ],
)
def test_a_bad_or_ambiguous_table_names_the_cause(text, cause, tmp_path):
    (tmp_path / "F.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_array(tmp_path / "F.csv")


RNG = np.random.default_rng(0)
FRAMES = {"floats": pd.DataFrame(RNG.normal(size=(8, 6))), "counts": pd.DataFrame(RNG.poisson(2, (8, 6)))}


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("separator", ", ")
@pytest.mark.parametrize("prefix", ["", "g"])
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("index", [None, "", "id", "patient", "names", "shuffled"])
def test_a_frame_is_read_or_the_option_is_named(kind, separator, prefix, header, index, tmp_path):
    frame = FRAMES[kind].add_prefix(prefix)
    labels = {"names": [f"s{k}" for k in range(8)], "shuffled": [5, 2, 7, 0, 1, 3, 6, 4]}
    frame.index = pd.Index(labels.get(index, range(8)), name=None if index in labels else index or None)
    frame.to_csv(path := tmp_path / "F.csv.gz", sep=separator, header=header, index=index is not None)
    given = {}
    while True:
        try:
            return np.testing.assert_array_equal(read_array(path, **given), frame)
        except InputError as error:
            (name,) = (name for name in ("header", "index") if f"--{name}" in str(error))
            assert name not in given and not (header and prefix and index in (None, "id", "names"))
            given[name] = header if name == "header" else index is not None


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('"a" "b"\n"1" 0.5 2\n"2" 3 4\n', {}, [[0.5, 2], [3, 4]]),
        ('"x"\n"1" 0.5\n"2" 3\n', {}, [[0.5], [3]]),
        (",,a\n0,0,0.5\n0,1,3\n", {}, [[0.5], [3]]),
        (",a\n2024-01-01,0.5\n2024-01-02,3\n", {}, [[0.5], [3]]),
        (",0\n0,0.5\n1,3.0\n", {}, [[0.5], [3]]),
        ("0\n0.5\n3.5\n", {"rows": 2}, [[0.5], [3.5]]),
        ("0\n0.5\n3.5\n", {"rows": 3}, [[0], [0.5], [3.5]]),
        ("y\n0,5\n3\n", {"decimal": ","}, [[0.5], [3]]),
        ("0,5\n3,1\n", {"decimal": "."}, [[0, 5], [3, 1]]),
        ("1.234,5;2\n3;4\n", {}, [[1234.5, 2], [3, 4]]),
        ('"1,234",2\n3,4\n', {"decimal": "."}, [[1234, 2], [3, 4]]),
        (",Unnamed: 0,a,b\n0,0,1.5,True\n1,1,2.5,False\n", {}, [[1.5, 1], [2.5, 0]]),
        ("```csv\nsep=;\na;b;Remarks\n1;2;fine\n3;4;\n```\n", {}, [[1, 2], [3, 4]]),
        ("(1+2j) 3\n4 5-1i\n", {}, [[1 + 2j, 3], [4, 5 - 1j]]),
    ],
)
def test_more_layouts(text, options, expected, tmp_path):
    (tmp_path / "F.txt").write_text(text)
    np.testing.assert_array_equal(read_array(tmp_path / "F.txt", **options), expected)


def test_binary_formats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("F.npy", MATRIX)
    np.savez("both.npz", a=MATRIX, y=MATRIX[:, 0])
    scipy.io.savemat("both.mat", {"K": scipy.sparse.csc_array(MATRIX), "y": MATRIX[:, 0]})
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(MATRIX))
    for found in read_array("F.npy"), read_array("both.npz", ["A"]), read_array("both.mat:K").toarray():
        np.testing.assert_array_equal(found, MATRIX)
    np.testing.assert_array_equal(read_array("sparse.npz").toarray(), MATRIX)
    scipy.sparse.save_npz("huge.npz", scipy.sparse.coo_array(([1.0], ([0], [0])), shape=(10**9, 10**9)))
    with pytest.raises(InputError, match="out of all proportion"):
        read_array("huge.npz")
    with pytest.raises(InputError, match=r"holds K, y; pick one as both\.mat:NAME"):
        read_array("both.mat", ["F"])


@pytest.mark.parametrize(
    "name", ["empty.npy", "empty.npz", "empty.mat", "objects.npy", "missing.npy", "F.xlsx"]
)
def test_a_bad_file_is_named_and_never_unpickled(name, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    if name.startswith("empty"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=name):
        read_array(tmp_path / name)
