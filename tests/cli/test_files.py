import itertools
import json

import numpy as np
import pytest

from jaxmf.cli.common import as_cell


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a+1", "@SUM(A1)", ' "=1"'])
def test_no_name_becomes_a_formula(name):
    assert as_cell(name) == "'" + name


def test_other_names_stay():
    assert [as_cell(name) for name in ("a=b", -3, "-1.5", "\t=1")] == ["a=b", "-3", "-1.5", r"'\t=1'"]


def test_a_refusal_names_an_option_that_works(cli, tmp_path):
    (path := tmp_path / "a.csv").write_text("ego,alter\n=A1,bob\nbob,cy\n")
    assert "--header or --no-header" in cli("color", path, "--colors", 3).stderr
    options = path, "--colors", 3, "--header"
    assert [line.split()[0] for line in cli("color", *options).stdout.splitlines()] == ["'=A1", "bob", "cy"]
    assert list(json.loads(cli("color", *options, "--json").stdout)["coloring"]) == ["=A1", "bob", "cy"]


def test_the_measurements_have_options_of_their_own(cli, tmp_path):
    np.save(tmp_path / "F.npy", np.eye(2))
    (tmp_path / "y.csv").write_text("0,5\n1,5\n")
    assert (
        "--y-decimal"
        in cli("recover", tmp_path / "F.npy", tmp_path / "y.csv", "--out", tmp_path / "x.npy").stderr
    )


def test_weights_reach_the_block_model(cli, tmp_path):
    rng, pairs = np.random.default_rng(0), itertools.combinations(range(24), 2)
    rows = (f"{a},{b},{1 + rng.poisson(9 if a % 2 == b % 2 else 0.5)}\n" for a, b in pairs)
    (path := tmp_path / "a.csv").write_text("from,to,calls\n" + "".join(rows))
    labels = json.loads(cli("communities", path, "--groups", 2, "--weight", "calls", "--json").stdout)[
        "labels"
    ]
    assert {(int(node) + group) % 2 for node, group in labels.items()} in ({0}, {1})
