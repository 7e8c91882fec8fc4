import json

import numpy as np
import pytest

import jaxmf
from jaxmf import InputError
from jaxmf.io import read_model

ROWS = "(no, <5) 0.1, 0.9;\n(yes, <5) 0.5, 0.5;\n(no, >=5) 0.2, 0.8;\n(yes, >=5) 1, 0;"
BIF = f"""network lawn {{ property source "a; b"; }}
variable rain {{ type discrete [ 2 ] {{ no, yes }}; }}
variable hose {{ type discrete [ 2 ] {{ <5, >=5 }}; property position = (1, 2); }}
variable wet {{ type discrete [ 2 ] {{ a/b, dry }}; }} // the grass
probability ( rain ) {{ table 0.75, 0.25; }}
probability ( hose ) {{ table 0.5, 0.5; }}
probability ( wet | rain, hose ) {{
{ROWS}
}}
"""


@pytest.fixture
def read(tmp_path):
    def model(text):
        (tmp_path / "lawn").write_bytes(text.encode())
        return read_model(tmp_path / "lawn")

    return model


@pytest.mark.parametrize(
    "text",
    [
        BIF,
        "/* a\nnote */" + BIF.replace("\n", "\r\n").replace(",", ""),
        BIF.replace(ROWS, "table 0.1 0.2 0.5 1 0.9 0.8 0.5 0;").replace("wet | rain,", '"wet" "rain"'),
        BIF.replace("(no, <5)", "default"),
        BIF.replace("0.5, 0.5; }", "0.49, 0.49; }"),
    ],
)
def test_forms_of_one_network(read, text):
    model = read(text)
    assert (model.names, model.state_names[1]) == (["rain", "hose", "wet"], ["<5", ">=5"])
    result = jaxmf.infer(model, {"wet": "a/b", "hose": ">=5"})
    np.testing.assert_allclose(result.marginals[0], [0.375, 0.625])
    assert result.log_z == pytest.approx(np.log(0.2))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("(no, <5) 0.1, 0.9;", "", r"given \['no', '<5'\] are missing"),
        ("(no, <5)", "(no, 5)", "line 8: .* not a state"),
        ("(yes, <5)", "(no, <5)", "line 9: .* twice"),
        ("0.1, 0.9", "0.1, 0.1", "sum to 0.2"),
        ("0.1, 0.9", "0,1 0,9", "line 8: expected 2 probabilities"),
        ("rain, hose", "rain, snow", "line 7: there is no variable 'snow'"),
        ("probability ( hose ) { table 0.5, 0.5; }", "", "no probabilities for 'hose'"),
        ("[ 2 ] { no", "[ 3 ] { no", "line 2: 3 states are announced"),
        ("1, 0;\n}", "1, 0;", "line 7: expected a whole block"),
    ],
)
def test_faults_are_named(read, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(BIF.replace(old, new))


def test_evidence_by_name(cli, tmp_path):
    (path := tmp_path / "lawn.bif").write_text(BIF)
    for given in (["wet=a/b", "hose=>=5"], ["wet=a/b", "--evidence", "hose=>=5"]):
        report = json.loads(cli("infer", path, "--evidence", *given, "--json").stdout)
        assert report["variables"][0] == "rain" and report["states"][0] == ["no", "yes"]
        assert report["marginals"][0] == pytest.approx([0.375, 0.625])
    assert "rain = yes" in cli("infer", "--evidence", "wet=a/b", path, "--task", "map").stdout
    assert "has states no, yes, not 'Yes'" in cli("infer", path, "--evidence", "rain=Yes").stderr


@pytest.mark.parametrize("name", ["asia.bif", "alarm.bif", "child.bif"])
def test_public_networks(data, name):
    known, model = (
        json.loads((data / "bif/marginals.json").read_text())[name],
        read_model(data / "bif" / name),
    )
    marginals = dict(zip(model.names, jaxmf.infer(model, known["evidence"]).marginals, strict=True))
    for variable, expected in known["marginals"].items():
        states = model.state_names[model.names.index(variable)]
        np.testing.assert_allclose(marginals[variable], [expected[state] for state in states], atol=1e-6)


def test_the_same_network_from_pyagrum(data):
    model = read_model(data / "uai/asia-pyagrum.uai", order="pyagrum")
    assert jaxmf.infer(model).marginals[7][0] == pytest.approx(0.4359706)
