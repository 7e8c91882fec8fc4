import numpy as np
import pytest

import jaxmf
from jaxmf import InputError
from jaxmf.io import read_evidence, read_model

UAI = "MARKOV\n2\n2 2\n1\n2 0 1\n4\n1 2 3 4\n"
FG = "1\n\n2\n0 1\n2 2\n4\n0 1\n1 2\n2 3\n3 4\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="model"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (UAI, [0.3, 0.7]),
        (UAI.lower().replace("\n", "\r\n\r\n"), [0.3, 0.7]),
        (UAI.replace("2 0 1", "2 1 0"), [0.4, 0.6]),
        ("c by hand\nc\n" + UAI.replace("\n4\n", "\nc a table\n4 # entries\n"), [0.3, 0.7]),
        ("SPARSEMARKOV 2 2 2 1 2 0 1\n1 2\n0 1 6\n1 1 2\n", [0.7, 0.3]),
        ("MARKOV 2 2 2 1 # nbr Factors\n2 0 1\n4 # {0, 1}\n1 2 3 4\n", [0.4, 0.6]),
        (FG, [0.4, 0.6]),
        ("# labels out of order, and a zero left out\n1\n2\n9 5\n2 2\n3\n3 4\n1 2\n2 4", [0.2, 0.8]),
    ],
)
def test_each_format_has_its_own_order(write, text, first):
    result = jaxmf.infer(read_model(write(text)))
    np.testing.assert_allclose(result.marginals[0], first)
    assert result.log10_z == pytest.approx(1)


def test_evidence_formats(write):
    model = read_model(write(UAI))
    for text, expected in [
        ("1 0 1", {0: 1}),
        ("1\n2 0 1 1 0", {0: 1, 1: 0}),
        ("0", {}),
        ("c seen\n1,\n1,0\n", {1: 0}),
        ("0 = 1\n1=0\n", {0: 1, 1: 0}),
        ("", {}),
        ("0\n2 0", {}),
    ]:
        assert read_evidence(write(text, "evid"), model) == expected
    for text, cause in [
        ("1\n5 0", "line 2: .* no variable 5"),
        ("1 0 2", "0 to 1, not 2"),
        ("2 0 0 0 1", "two states"),
        ("2\n1 0 1\n0\n", "2 samples; pick one with --sample"),
        ("2 0 1 1", "ends"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_evidence(write(text, "evid"), model)
    assert read_evidence(write("2\n1 0 1\n2 0 0 1 1\n", "evid"), model, sample=2) == {0: 0, 1: 1}


@pytest.mark.parametrize(
    ("order", "note", "entries"),
    [("pyagrum", " # name", ".1 .9 .3 .7 .2 .8 .4 .6"), ("reversed", "", ".1 .3 .2 .4 .9 .7 .8 .6")],
)
def test_a_table_in_another_order_is_asked_about(write, order, note, entries):
    path = write(f"BAYES\n3\n2 2 2\n3\n1 0{note}\n1 1{note}\n3 0 1 2{note}\n2 1 0\n2 0 1\n8 {entries}\n")
    with pytest.raises(InputError, match=f"--order {order}"):
        read_model(path)
    np.testing.assert_allclose(jaxmf.infer(read_model(path, order=order)).marginals[2], [0.2, 0.8])
    assert jaxmf.infer(read_model(path, order="standard")).marginals[2][0] != pytest.approx(0.2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1: the file ends"),
        (UAI.replace("MARKOV", "FACTORS"), "line 1: expected MARKOV or BAYES"),
        (UAI[:-3], "line 7: the file ends where table 0"),
        (UAI + "5", "line 8: unexpected '5'"),
        ("MARKOV 999999999999\n2 2", "line 2: the file ends"),
        ("MARKOV 1 2 999999999999\n1 0", "line 2: the file ends"),
        ("MARKOV 1\n999999999999 0", "line 2: a number of states must be at most"),
        (UAI.replace("2 0 1", "2 0 2"), "line 5: a variable must be at most 1"),
        (UAI.replace("2 0 1", "2 1 1"), "line 5: .* same variable twice"),
        (UAI.replace("\n4\n", "\n3\n"), "line 6: table 0 claims 3"),
        (UAI.replace("2 3 4", "2 -3 4"), "line 7: a table's entry must be at least 0"),
        (UAI.replace("2 3 4", "2 nan 4"), "line 7: .* finite number"),
        ("MARKOV 150 " + "1000000 " * 150 + "0", "for a file this short"),
        ("1\n2\n0 1\n14000 14000\n0", "line 4: .* for a file this short"),
        (FG.replace("3 4", "4 4"), "line 10: an entry's index must be at most 3"),
        (FG.replace("3 4", "0 4"), "line 10: this entry is listed twice"),
        ("1\n2\n0 1\n999999 999999\n0", "line 4: .* limit"),
        ("2\n1 0 2 0\n1 0 3 0", "line 3: variable 0 has 3 states here, and 2 earlier"),
    ],
)
def test_malformed_models(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_model(write(text))
