import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
from matplotlib.image import imread

import jaxmf
from jaxmf import experiments
from jaxmf.cli import cache
from jaxmf.cli.cluster import own_gpus
from jaxmf.experiments import ACCELERATOR_CONFIG, DEFAULT_CONFIG, resolve
from jaxmf.io.sweep_config import settings_from
from jaxmf.sweeps.store import Store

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
        ('problem = "absent.py:f"', "line 1: there is no file"),
        ('problem = "model.py"', "name the function too"),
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
    for path in [DEFAULT_CONFIG, ACCELERATOR_CONFIG, *(Path(__file__).parents[2] / "configs").glob("*.toml")]:
        with settings_from(path) as settings:
            found.add(resolve(settings)[1].problem)
    assert found >= set(jaxmf.problems.NAMES)


MODEL = """
import pathlib, jax
from beside import EDGE
pathlib.Path(__file__).with_name("ran").touch()

def step(key, alpha):
    return {"success": alpha + 0.05 * jax.random.normal(key) > EDGE}
"""


def test_a_configuration_names_a_function_which_only_the_user_can_have_run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "beside.py").write_text("EDGE = 0.5")
    config, out = tmp_path / "mine.toml", tmp_path / "out"
    config.write_text('problem = "model.py:stop"\ntrials = 4\n[grid]\nalpha = [0.1, 0.3, 0.7, 0.9]')
    assert (
        "line 1: unknown function 'stop'; did you mean 'step'?" in cli("sweep", config, "--out", out).stderr
    )
    config.write_text(config.read_text().replace("stop", "step"))
    assert cli("sweep", config, "--out", out).returncode == 0

    (tmp_path / "ran").unlink()
    assert cli("plot", out).returncode == 0 and "--problem model.py:function" in cli("refine", out).stderr
    assert not (tmp_path / "ran").exists()
    done = cli("refine", out, "--problem", tmp_path / "model.py:step", "--json")
    assert json.loads(done.stdout)["transition"][0]["position"] == pytest.approx(0.5, abs=0.05)


def test_the_default_sweep_follows_the_device_and_a_begun_one_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(experiments, "run", lambda problem, config, *_: config)
    for kind, other, side in (("cpu", "gpu", 32), ("gpu", "cpu", 64)):
        monkeypatch.setenv("JAXMF_TUNE_FOR", kind)
        config = jaxmf.sweep(out=tmp_path / kind)
        Store(tmp_path / kind).claim({"format_version": 1, "config": config.to_json(), "plan": "{}"})
        monkeypatch.setenv("JAXMF_TUNE_FOR", other)
        assert config.shape == (side, side) and jaxmf.sweep(out=tmp_path / kind) == config


def test_the_cache_keeps_only_its_newest_files(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 25)
    for age in range(4):
        (path := cache.cache_folder() / str(age)).write_bytes(bytes(10))
        os.utime(path, (1000 - age, 1000 - age))
    assert sorted(os.listdir(cache.cache_folder())) == ["0", "1"]


@pytest.mark.parametrize(
    ("env", "gpus"),
    [
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x2)", "SLURM_NODEID": "1", "SLURM_LOCALID": "0"}, [0, 1, 2, 3]),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),2", "SLURM_NODEID": "1", "SLURM_LOCALID": "1"}, [1]),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),2", "SLURM_NODEID": "2", "SLURM_LOCALID": "1"}, [1, 3]),
        ({"SLURM_STEP_TASKS_PER_NODE": "4", "SLURM_GPUS_PER_TASK": "1", "CUDA_VISIBLE_DEVICES": "3"}, [0]),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "8", "OMPI_COMM_WORLD_LOCAL_RANK": "5"}, [1]),
        ({"CUDA_VISIBLE_DEVICES": ""}, None),
    ],
)
def test_the_tasks_of_a_host_divide_its_gpus(env, gpus):
    assert own_gpus({"CUDA_VISIBLE_DEVICES": "4,5,6,7"} | env) == gpus


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("driver", "cards", "extra"),
    [
        ("580.1.2", "9.0", "[cuda]"),
        ("580.1", "12.0 7.0", "[cuda12]"),
        ("570.1", "9.0", "[cuda12]"),
        ("", "", ""),
    ],
)
def test_make_installs_the_cuda_that_driver_and_cards_support(driver, cards, extra, tmp_path):
    script = f'#!/bin/sh\ncase $1 in *driver*) echo {driver};; *) printf "%s\\n" {cards};; esac\n'
    (tmp_path / "nvidia-smi").write_text(script)
    (tmp_path / "nvidia-smi").chmod(0o755)
    command = ["make", "-n", "-C", Path(__file__).parents[2], "sweep", f"VENV={tmp_path}/venv"]
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert f'".{extra}"' in subprocess.run(command, env=env, capture_output=True, text=True).stdout
