import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

from benchmarks._battery import blocks
from benchmarks._matrices import FAMILIES, sparse_signal
from jaxmf.estimators import AMPClassifier, AMPRegressor

RNG = np.random.default_rng(0)
X = blocks(RNG, 80, 120, 0.9, 4)
Y = X[:, 3] - X[:, 50] + 0.5 * RNG.standard_normal(80)
FOLDS = KFold(5, shuffle=True, random_state=0)


def answers(model, features):
    return model.predict_proba(features)[:, 1] if hasattr(model, "classes_") else model.predict(features)


@pytest.mark.parametrize(
    ("family", "rows", "columns", "rho", "noise"),
    [
        ("iid", 240, 400, 0.15, 0.03),
        ("AR(0.9) columns", 240, 400, 0.15, 0.03),
        ("iid", 300, 100, 1, 0.3),
        pytest.param("iid", 600, 1000, 0.2, 0.03, marks=pytest.mark.slow),
    ],
)
def test_predictions_have_calibrated_error_bars(family, rows, columns, rho, noise):
    rng = np.random.default_rng(1)
    features = 3 + FAMILIES[family](rng, rows + 1000, columns + 100)[:, 100:]
    y = features @ sparse_signal(rng, columns, rho) + 7 + noise * rng.standard_normal(len(features))
    mean, std = AMPRegressor().fit(features[:rows], y[:rows]).predict(features[rows:], return_std=True)
    assert np.std(y[rows:] - mean) < 2 * noise
    assert np.std((y[rows:] - mean) / std) == pytest.approx(1, abs=0.25)


def test_credible_sets_hold_true_features_among_correlated_ones():
    rng, hits = np.random.default_rng(0), []
    for _ in range(12):
        features, true = blocks(rng, 150, 300), rng.choice(300, 4, replace=False)
        model = AMPRegressor().fit(features, features[:, true].sum(1) + rng.standard_normal(150))
        hits += [np.isin(each, true).any() for each in model.credible_sets_]
        assert model.inclusion_.sum() == pytest.approx(4, abs=2.5)
    assert len(hits) > 40 and np.mean(hits) >= 0.9


def test_equal_features_share_their_inclusion():
    model = AMPRegressor().fit(np.c_[X, X[:, 3], np.ones(80)], Y + 2 * X[:, 3])
    assert [3, 120] in model.credible_sets_
    np.testing.assert_allclose(model.inclusion_[[3, 120, 121]], [0.5, 0.5, 0], atol=0.08)


def test_noise_alone_gives_no_credible_set():
    assert AMPRegressor().fit(X, np.random.default_rng(1).standard_normal(80)).credible_sets_ == []


def test_dummy_variables_raise_no_alarm():
    rng = np.random.default_rng(0)
    levels = rng.integers(3, size=(2, 90))
    features = np.hstack(np.eye(3)[levels])
    truth = (levels[0] == 1) - 2.0 * (levels[1] == 2)
    model = AMPRegressor().fit(features, truth + 0.1 * rng.standard_normal(90))
    np.testing.assert_allclose(model.predict(features), truth, atol=0.1)
    assert model.noise_var_ == pytest.approx(0.01, rel=0.4)


@pytest.mark.parametrize(
    ("kind", "y"), [(AMPRegressor, Y), pytest.param(AMPClassifier, Y > 0, marks=pytest.mark.slow)]
)
def test_units_offsets_order_and_containers_change_nothing(kind, y):
    expected = answers(kind().fit(X, y), X)
    rng = np.random.default_rng(1)
    rows, columns, units = rng.permutation(80), rng.permutation(120), 10.0 ** rng.integers(-200, 200, 120)
    for features in (
        X[:, columns] * units,
        X + 1.7e9,
        pd.DataFrame(X).add_prefix("x"),
        scipy.sparse.csr_array(X),
    ):
        shuffled = features.iloc[rows] if hasattr(features, "iloc") else features[rows]
        np.testing.assert_allclose(answers(kind().fit(shuffled, y[rows]), features), expected, atol=1e-4)


def test_the_target_may_have_any_unit_and_offset():
    expected = np.array(AMPRegressor().fit(X, Y).predict(X, return_std=True))
    for unit, offset in (1e-13, 0), (1e100, 0), (1, 1e9):
        mean, std = AMPRegressor().fit(X, unit * Y + offset).predict(X, return_std=True)
        np.testing.assert_allclose([(mean - offset) / unit, std / unit], expected, atol=1e-4)


def test_weights_are_precisions_and_copies_do_not_hide_the_noise():
    plain = AMPRegressor().fit(X, Y)
    for model in AMPRegressor().fit(X, Y, 1e-3), AMPRegressor().fit(np.r_[X, X], np.r_[Y, Y]):
        assert model.noise_var_ == pytest.approx(plain.noise_var_)
    spoiled = np.where(np.arange(80) < 10, 30.0, Y)
    weighted = AMPRegressor().fit(X, spoiled, np.where(np.arange(80) < 10, 1e-5, 1))
    assert np.std(weighted.predict(X) - plain.predict(X)) < 0.2


def test_repeats_of_discrete_samples_count_as_observations():
    rng = np.random.default_rng(0)
    features = rng.integers(2, size=(4000, 2))
    model = AMPRegressor().fit(features, features[:, 0] + rng.integers(2, size=4000))
    assert model.noise_var_ == pytest.approx(0.25, rel=0.02)
    assert model.coef_var_[0] == pytest.approx(1 / 4000, rel=0.3)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_classifier_comes_close_to_the_true_probabilities(classes):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((2300, 40))
    scores = 2 * features[:, :classes] + np.arange(classes)
    chances = softmax(scores, axis=1) if classes > 2 else np.c_[expit(-scores[:, 0]), expit(scores[:, 0])]
    y = np.array(list("abc"))[(rng.random((2300, 1)) > chances.cumsum(1)).sum(1)]
    model = AMPClassifier().fit(features[:300], y[:300])
    assert log_loss(y[300:], model.predict_proba(features[300:])) < log_loss(y[300:], chances[300:]) + 0.03
    assert model.credible_sets_ == [[i] for i in range(classes if classes > 2 else 1)]


def test_classes_that_differ_slightly_in_many_features_are_told_apart():
    rng, y = np.random.default_rng(0), np.arange(360) % 2
    features = rng.standard_normal((360, 400)) + 0.3 * rng.standard_normal((360, 8)) @ rng.standard_normal(
        (8, 400)
    )
    features += 0.4 * np.outer(y, rng.standard_normal(400))
    model = AMPClassifier().fit(features[:60], y[:60])
    assert log_loss(y[60:], model.predict_proba(features[60:])) < 0.15
    assert np.mean((features @ model.coef_[0] + model.intercept_ > 0) == model.predict(features)) > 0.99


@pytest.mark.parametrize("kind", [AMPRegressor, AMPClassifier])
def test_bad_parameters_and_a_cut_run_are_reported(kind):
    for options in {"max_iter": 0}, {"max_iter": 2.5}, {"fit_intercept": "yes"}:
        with pytest.raises(ValueError, match=next(iter(options))):
            kind(**options).fit(X, Y > 0)
    with pytest.warns(ConvergenceWarning):
        y = Y > 0 if kind is AMPClassifier else X[:, ::4] @ 0.5 ** np.arange(30)
        assert not kind(max_iter=1).fit(X, y).converged_


@pytest.mark.parametrize("name", ["riboflavin.npz", "gasoline.npz", "finemapping.npz"])
def test_real_regressions(data, name):
    peers = json.loads((data / "regression/peers.json").read_text())[name]
    with np.load(data / "regression" / name) as file:
        features, y = file["X"], file["y"]
    mean, std = np.zeros((2, len(y)))
    for seen, held in FOLDS.split(y):
        mean[held], std[held] = AMPRegressor().fit(features[seen], y[seen]).predict(features[held], True)
    assert r2_score(y, mean) > max(peers["lasso_cv_r2"], peers["ridge_cv_r2"]) - 0.02
    assert np.mean(abs(y - mean) < 1.96 * std) >= 0.89


@pytest.mark.slow
def test_a_real_classification(data):
    peers = json.loads((data / "regression/peers.json").read_text())["colon.npz"]
    with np.load(data / "regression/colon.npz") as file:
        chances = cross_val_predict(AMPClassifier(), file["X"], file["y"], cv=FOLDS, method="predict_proba")
        assert log_loss(file["y"], chances) < peers["logistic_cv_by_log_loss"]["log_loss"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [AMPRegressor, AMPClassifier])
def test_the_checks_of_scikit_learn_pass(kind):
    failed = [check for check in check_estimator(kind(), on_fail=None) if check["status"] == "failed"]
    assert not [(check["check_name"], check["exception"]) for check in failed]
