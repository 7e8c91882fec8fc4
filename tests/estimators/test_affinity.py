import numpy as np
import pytest
from sklearn.cluster import AffinityPropagation as Theirs
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from jaxmf.estimators import AffinityPropagation

POINTS = make_blobs(60, centers=3, random_state=0)[0]


def test_it_stands_in_for_that_of_scikit_learn():
    ours, theirs = (kind(damping=0.8, random_state=0).fit(POINTS) for kind in (AffinityPropagation, Theirs))
    assert ours.get_params().keys() == theirs.get_params().keys()
    for name in ("cluster_centers_indices_", "cluster_centers_", "labels_", "n_iter_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    np.testing.assert_array_equal(ours.predict(POINTS + 0.3), theirs.predict(POINTS + 0.3))
    pairs = ~np.eye(len(POINTS), dtype=bool)
    np.testing.assert_allclose(ours.affinity_matrix_[pairs], theirs.affinity_matrix_[pairs])


def test_a_run_that_does_not_converge_warns():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = AffinityPropagation(damping=0.8, max_iter=1).fit(POINTS)
    assert not model.converged_
    with pytest.warns(ConvergenceWarning, match="No exemplar"):
        assert (model.predict(POINTS) == -1).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_check_estimator():
    results = check_estimator(AffinityPropagation(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_timestamps_are_assigned_as_they_were_clustered():
    seconds = 1.7e9 + np.random.default_rng(0).normal(np.arange(60) // 20 * 20)[:, None]
    model = AffinityPropagation().fit(seconds)
    np.testing.assert_array_equal(model.predict(seconds), np.arange(60) // 20)
    np.testing.assert_allclose(model.affinity_matrix_, -((seconds - seconds.T) ** 2), atol=1e-6)
