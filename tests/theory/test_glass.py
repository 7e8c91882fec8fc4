"""Glass transitions from a table, against closed forms and published values."""

import json

import jax
import numpy as np
import pytest

from jaxmf import InputError, theory

KEY = jax.random.key(0)


def problem(model, k=2, q=2):
    """A constraint's table, and whether its variables are negated at random."""
    if model == "coloring":
        return {"table": 1 - np.eye(q)}
    ones = np.indices((2,) * k).sum(0)
    table = {"xorsat": ones % 2, "sat": ones > 0, "bicoloring": (ones > 0) & (ones < k)}[model]
    return {"table": table, "flip": model != "bicoloring"}


def agrees(found, expected, slack=0.0):
    return abs(found.value - expected) <= min(3 * found.error + slack, 0.01 * expected)


@pytest.mark.accelerator
def test_xorsat_matches_its_closed_forms():
    found = theory.glass_transitions(KEY, **problem("xorsat", 3), size=4096, steps=100)
    assert agrees(found.clustering, 0.818469) and agrees(found.condensation, 0.917935)
    assert found.stability.value == np.inf and found.clustering.error < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("place", range(5))
def test_reference_values(data, place):
    case = json.loads((data.parent / "learning.json").read_text())["glass_transitions"]["cases"][place]
    found = theory.glass_transitions(KEY, **problem(case["model"], case.get("k", 2), case.get("q", 2)))
    assert agrees(found.clustering, case["clustering"])
    assert agrees(
        found.condensation, case["condensation"], 0.03 * case["condensation_source"].startswith("computed")
    )


@pytest.mark.slow
def test_the_error_bars_hold_over_seeds():
    keys = jax.random.split(KEY, 12)
    found = [theory.glass_transitions(key, **problem("xorsat", 3), size=4096, steps=100)[:2] for key in keys]
    value, error = np.moveaxis(found, -1, 0)
    scores = (value - [0.818469, 0.917935]) / error
    assert 0.3 < np.sqrt(np.mean(scores**2)) < 1.3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("constraint", "density"),
    [
        (problem("coloring", q=3), 2.0),
        (problem("sat", 3), 3.86),
        ({"table": np.exp([[1, -1], [-1, 1]]), "flip": True}, 0.5 / np.tanh(1) ** 2),
    ],
)
def test_a_continuous_transition_is_at_the_kesten_stigum_point(constraint, density):
    found = theory.glass_transitions(KEY, **constraint, steps=200)
    assert all(agrees(each, density, 1e-9) for each in found)


@pytest.mark.slow
def test_the_order_of_slots_and_the_scale_of_the_table_are_immaterial():
    """Under random negations, a clause that forbids 0, 1, 0 is any clause."""
    table = np.full((2, 2, 2), 1e-30)
    table[0, 1, 0] = 0
    assert agrees(theory.glass_transitions(KEY, table, flip=True, steps=200).stability, 3.86)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (np.ones((2, 2)), {}, "constant"),
        (np.zeros((2, 2)), {}, "constant"),
        ([1, 0], {}, "axes"),
        ([[1, -1], [1, 1]], {}, "at least 0"),
        (1 - np.eye(3), {"flip": True}, "binary"),
        (np.ones((2,) * 9), {}, "256"),
        ([[1, 1], [1, 0]], {}, "no fixed point"),
        ([[1.01, 1], [1, 1.01]], {}, "weak"),
        pytest.param([[9, 1], [1, 9]], {"size": 2048, "steps": 100}, "ferromagnet", marks=pytest.mark.slow),
        pytest.param([[0, 1], [1, 1]], {"flip": True, "size": 2048}, "fixed point", marks=pytest.mark.slow),
    ],
)
def test_a_table_without_an_answer_is_refused(table, options, cause):
    with pytest.raises(InputError, match=cause):
        theory.glass_transitions(KEY, table, **options)
