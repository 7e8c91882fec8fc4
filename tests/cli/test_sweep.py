import json
from pathlib import Path

import numpy as np
import pytest
import xarray
from matplotlib.image import imread

import jaxmf
from jaxmf.experiments import DEFAULT_CONFIG, resolve
from jaxmf.io.sweep_config import settings_from

HEAD = 'problem = "compressed-sensing"\n'
SMALL = (
    HEAD
    + "trials = 3\n[grid]\nrho = { start = 0.1, stop = 0.5, num = 5 }\nalpha = [0.1, 0.3, 0.45, 0.6, 0.8]\n"
)
SMALL += '[parameters]\nn = 500\nmatrix = "lazy"\n'


def test_sweep_refine_and_plot(cli, tmp_path):
    config, out = tmp_path / "small.toml", tmp_path / "out"
    config.write_bytes(("\ufeff" + SMALL).replace("\n", "\r\n").encode())
    done = cli("sweep", config, "--out", out, "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 0 and report["status"] == "finished" and "75/75" in done.stderr
    with xarray.open_dataset(report["results"]) as results:
        assert results.success.dims == ("rho", "alpha", "trial")
        assert (results.success == (results.mse < 1e-6)).all()
        assert json.loads(results.attrs["config"])["parameters"]["max_steps"] == 300
        assert {
            "format_version",
            "jax_version",
            "jaxmf_version",
            "device",
            "matrix",
            "cells",
        } <= results.attrs.keys()
    assert imread(out / "phase_diagram.png").std() > 0.1

    fits = json.loads(cli("refine", out, "--trials", 6, "--points", 5, "--json").stdout)["transition"]
    np.testing.assert_allclose(
        [fit["position"] for fit in fits], [0.208, 0.355, 0.480, 0.589, 0.686], atol=0.05
    )
    for suffix, start in ((".pdf", b"%PDF"), (".svg", b"<?xml")):
        assert cli("plot", out, "--out", tmp_path / f"a{suffix}", "--variable", "mse").returncode == 0
        assert (tmp_path / f"a{suffix}").read_bytes().startswith(start)
    assert b"fitted" in (tmp_path / "a.svg").read_bytes()
    assert "cannot draw 'mes'" in cli("plot", out, "--variable", "mes").stderr
    assert "must end in" in cli("plot", out, "--out", tmp_path / "a.doc").stderr


def test_a_figure_that_cannot_be_written_is_named_and_the_results_are_kept(cli, tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    (tmp_path / "out" / "phase_diagram.png").mkdir(parents=True)
    done = cli("sweep", tmp_path / "small.toml", "--out", tmp_path / "out", "--trials", 1)
    assert done.returncode == 2 and "phase_diagram.png: Is a directory" in done.stderr
    assert jaxmf.load(tmp_path / "out").success.size == 25


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEAD + "trails = 2", "line 2: unknown key 'trails'; did you mean 'trials'?"),
        (HEAD + "[grid]\nRho = [0.1]", "line 3: unknown parameter 'Rho'; did you mean 'rho'?"),
        (HEAD + "[grid]\n# rho\nrho = [0.1, 1.2]", "line 4: rho must be between 0 and 1, got 1.2"),
        (HEAD + "[parameters]\nalpha = 0", "line 3: alpha must be greater than 0"),
        (HEAD + "[parameters]\nalpha = nan", "alpha must be finite"),
        (HEAD + "[parameters]\nn = 10.5", "n must be a whole number"),
        (HEAD + '[parameters]\nrho = "0.1"', "rho must be a number"),
        (HEAD + "[grid]\nalpha = []", "line 3: axis alpha is empty"),
        (HEAD + "[grid]\nalpha = 0.5", "must be a list"),
        (HEAD + "[grid]\nalpha = [0.5, 0.5]", "repeats a value"),
        (HEAD + "[grid]\nalpha = { start = 0.1, stop = 1, num = 0 }", "axis alpha: num must be between"),
        (HEAD + "[grid]\nalpha = { start = 0.1, stop = 1, nun = 3 }", "did you mean 'num'?"),
        (HEAD + "[grid]\nalpha = [0.5]\n[parameters]\nalpha = 0.5", "both an axis and a fixed parameter"),
        (HEAD + "trials = 9999999\n[grid]\nrho = [0.1, 0.2]", "the limit is 10,000,000"),
        (HEAD + "[parameters]\nn = 1000000000", "GB of memory"),
        (HEAD + '[parameters]\nn = 3000000\nmatrix = "explicit"', "GB of memory"),
        (HEAD + "grid = 3", "grid must be a table"),
        ('problem = "compresed-sensing"', "did you mean 'compressed-sensing'?"),
        ("", "problem must be set"),
        (HEAD + "[grid", "not valid TOML"),
        (HEAD + '"\\u001b[31m" = 1', "unknown key"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    done = cli("sweep", tmp_path / "bad.toml", "--out", tmp_path / "out")
    assert done.returncode == 2 and cause in done.stderr and done.stderr.rstrip("\n").isprintable()
    assert not done.stdout and not (tmp_path / "out").exists()


def test_a_missing_file_or_folder_is_named(cli, tmp_path):
    for args in (("sweep", tmp_path / "absent.toml"), ("plot", tmp_path / "absent")):
        done = cli(*args)
        assert done.returncode == 2 and "absent" in done.stderr and "No such file" in done.stderr


def test_every_problem_has_a_valid_configuration():
    found = set()
    for path in [DEFAULT_CONFIG, *(Path(__file__).parents[2] / "configs").glob("*.toml")]:
        with settings_from(path) as settings:
            found.add(resolve(settings)[1].problem)
    assert found == set(jaxmf.problems.NAMES)
