import jax
import numpy as np
import pytest

import jaxmf
from jaxmf import InputError, Status, learn_patterns
from jaxmf.problems.perceptron import random_patterns
from jaxmf.problems.perceptron.messages import PackedSigns


def errors(result, patterns, labels):
    assert set(result.weights) <= {-1, 1}
    return int((labels * (patterns.astype(float) @ result.weights) <= 0).sum())


@pytest.mark.accelerator
@pytest.mark.parametrize("scale", [1, 1e-30, 1e200])
def test_random_patterns_are_stored_at_any_scale(scale):
    patterns, labels = random_patterns(jax.random.key(0), 301, 0.65)
    result = learn_patterns(patterns * np.float64(scale), labels > 0, time_limit=None)
    assert result.converged and errors(result, patterns, labels) == 0


def test_above_the_capacity_the_best_weights_come_back_with_their_errors():
    patterns, labels = random_patterns(jax.random.key(0), 301, 1.1)
    result = learn_patterns(patterns, labels, attempts=1, time_limit=None)
    assert result.status == Status.GAVE_UP and 0 < result.errors == errors(result, patterns, labels) < 100


def test_patterns_with_a_large_mean_are_stored():
    patterns, labels = random_patterns(jax.random.key(0), 301, 0.4)
    result = learn_patterns(patterns > 0, labels, time_limit=None)
    assert result.converged and errors(result, patterns > 0, labels) == 0


def test_packed_products_equal_dense_ones():
    rng = np.random.default_rng(0)
    X, w, g = rng.choice([-1, 1], (70, 131)), rng.random(131, np.float32), rng.random(70, np.float32)
    packed, product = PackedSigns.of(X > 0), jax.jit(PackedSigns.product)
    np.testing.assert_allclose(product(packed.rows, w), X @ w, atol=1e-4)
    np.testing.assert_allclose(product(packed.columns, g), g @ X, atol=1e-4)


def test_no_pattern_is_stored_at_once_and_a_tie_is_an_error():
    assert learn_patterns(np.zeros((0, 3)), []).converged
    assert learn_patterns(np.zeros((1, 3)), [1], time_limit=0).errors == 1


@pytest.mark.parametrize(
    ("patterns", "labels", "cause"),
    [
        ([1, 2], [1], "M × N"),
        ([[1, 2]], [1, 1], "labels has shape"),
        ([[np.nan]], [1], "finite"),
        ([[1]], [2], "±1"),
    ],
)
def test_bad_patterns_are_refused(patterns, labels, cause):
    with pytest.raises(InputError, match=cause):
        learn_patterns(patterns, labels)


@pytest.mark.parametrize(("task", "alphas"), [("storage", [0.65, 1.1]), ("teacher", [2.0, 0.8])])
def test_the_sweep_sees_the_transition(task, alphas):
    results = jaxmf.sweep("perceptron", {"alpha": alphas}, {"n": 301, "task": task}, trials=1)
    assert results.success.sel(alpha=alphas).values.ravel().tolist() == [True, False]
