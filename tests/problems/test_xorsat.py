import itertools
import json

import jax
import numpy as np
import pytest
from typer.testing import CliRunner

import jaxmf
from jaxmf import Status
from jaxmf.cli import build_app
from jaxmf.problems.xorsat.checker import broken_equations
from jaxmf.problems.xorsat.solver import eliminate


def test_elimination_agrees_with_enumeration():
    rng, rows = np.random.default_rng(0), np.arange(8).repeat(3)
    variables, parities = rng.integers(9, size=(60, 8, 3)), rng.integers(2, size=(60, 8))
    bits, solvable, rank = jax.vmap(lambda v, p: eliminate(rows, v.ravel(), p, 9))(variables, parities)
    every = np.array(list(itertools.product((0, 1), repeat=9)))
    counts = (every[:, variables].sum(-1) % 2 == parities).all(-1).sum(0)
    assert 5 < solvable.sum() < 55
    np.testing.assert_array_equal(counts, solvable * 2 ** (9 - rank))
    broken = jax.vmap(lambda v, p, b: broken_equations(rows, v.ravel(), p, b))(variables, parities, bits)
    np.testing.assert_array_equal(broken == 0, counts > 0)


@pytest.mark.parametrize(
    ("k", "lines"), [(2, (0.5, 0.5)), (3, (0.818469, 0.917935)), (4, (0.772280, 0.976770))]
)
def test_the_thresholds_are_the_published_ones(k, lines):
    found = jaxmf.problems.find("xorsat").thresholds("alpha", {"k": k})
    assert tuple(found.values()) == pytest.approx(lines, abs=1e-5)


@pytest.mark.accelerator
def test_the_sweep_sees_the_transition():
    results = jaxmf.sweep("xorsat", {"alpha": [0.8, 1.05]}, {"n": 300}, trials=3)
    assert (results.status.T == [Status.CONVERGED, Status.CONTRADICTION]).all()
    np.testing.assert_allclose(results.entropy.sel(alpha=0.8), 0.2, atol=0.01)


@pytest.mark.parametrize(
    ("text", "code", "assignment"),
    [
        ("3 3\n1 2 3 0\n-1 2 0\n-3 2 2 0\n", 20, None),
        ("3 3\n1 2 3 0\n-1 2 0\n-2 0\n", 10, [-1, -2, 3]),
        ("0 0\n", 10, []),
    ],
)
def test_the_command_decides_a_file(tmp_path, text, code, assignment):
    (path := tmp_path / "system.cnf").write_text(f"p cnf {text}")
    done = CliRunner().invoke(build_app(), ["xorsat", str(path), "--json"])
    assert done.exit_code == code and json.loads(done.stdout)["assignment"] == assignment
