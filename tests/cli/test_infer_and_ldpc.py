import json
import math

import pytest
from matplotlib.image import imread

from jaxmf.io import write_alist
from jaxmf.sparse import ldpc

EQUALITY = "MARKOV\n3\n2 2 2\n2\n2 0 1\n2 1 2\n4\n1 0 0 1\n4\n1 0 0 3\n"


def test_infer(cli, tmp_path):
    model, evidence = tmp_path / "chain.uai", tmp_path / "chain.evid"
    model.write_text(EQUALITY)
    report = json.loads(cli("infer", model, "--json").stdout)
    assert report["exact"] and report["marginals"][0] == pytest.approx([0.25, 0.75])
    assert report["log10_z"] == pytest.approx(math.log10(4))
    assert "x2 = 1" in cli("infer", model, "--task", "map").stdout
    loopy = cli("infer", model, "--task", "map", "--method", "loopy", "--json")
    assert loopy.returncode == 0 and json.loads(loopy.stdout)["exact"]
    assert json.loads(loopy.stdout)["assignment"] == [1, 1, 1]

    evidence.write_text("2 0 0 2 1")
    report = json.loads(cli("infer", model, "--evidence", evidence, "--json").stdout)
    assert (report["status"], report["z"], report["marginals"]) == ("contradiction", 0, None)
    model.write_text(EQUALITY[:-4])
    refused = cli("infer", model)
    assert refused.returncode == 2 and "chain.uai, line 10" in refused.stderr


def test_ldpc(cli, tmp_path):
    code, picture = tmp_path / "code.alist", tmp_path / "curves.png"
    write_alist(ldpc.Code([[1, 1, 0], [0, 1, 1]]), code)
    done = cli("ldpc", code, "--ebn0", -3, 0, 13, "--frames", 20_000, "--plot", picture, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["n"], report["k"]) == (0, 3, 1)
    assert [point["ebn0"] for point in report["points"]] == [-3, 0, 13]
    for point in report["points"]:
        # Repetition gains nothing on the Gaussian channel.
        assert point["fer"] == pytest.approx(math.erfc(10 ** (point["ebn0"] / 20)) / 2, abs=0.008)
    assert imread(picture).std() > 0.02
    assert cli("ldpc", code).returncode == cli("ldpc", code, "--ebn0", 1, "--channel", "bec").returncode == 2
