import jax
import numpy as np
import pytest
import scipy.sparse
from sklearn.cluster import AffinityPropagation
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from jaxmf import InputError, Status, affinity_propagation
from jaxmf.problems.affinity.pairwise import first_twin, median

N = 150
POINTS, TRUTH = make_blobs(N, n_features=4, centers=3, random_state=1)


def similarities(points):
    return -((points[:, None] - points) ** 2).sum(-1)


@pytest.mark.accelerator
@pytest.mark.parametrize("damping", [0.5, 0.9])
@pytest.mark.parametrize("points", [POINTS, np.random.default_rng(0).random((N, 4)), load_iris().data])
def test_the_same_settings_give_the_exemplars_of_scikit_learn(points, damping):
    theirs = AffinityPropagation(damping=damping, random_state=0).fit(points)
    ours = affinity_propagation(points, damping=damping)
    assert ours.converged
    np.testing.assert_array_equal(ours.exemplars, theirs.cluster_centers_indices_)
    # A point may lie midway between two exemplars.
    S, rows = similarities(points)[:, ours.exemplars], np.arange(N)
    np.testing.assert_allclose(S[rows, ours.labels], S[rows, theirs.labels_], rtol=1e-5)


def test_adaptive_damping_converges_where_a_half_oscillates():
    assert (
        affinity_propagation(POINTS, preference=-3000, damping=0.5, max_steps=200).status == Status.MAX_STEPS
    )
    found = affinity_propagation(POINTS, preference=-3000)
    assert found.converged and found.damping > 0.75
    assert adjusted_rand_score(TRUTH, found.labels) == 1


def test_a_fading_overshoot_is_not_taken_for_convergence():
    assert len(affinity_propagation(POINTS, preference=-1e7).exemplars) == 1
    stale = affinity_propagation(POINTS, preference=-1e7, damping=0.8)
    assert len(stale.exemplars) == N and stale.status == Status.UNVERIFIED


def test_no_exemplar_yet_gives_no_labels():
    found = affinity_propagation(POINTS, preference=-3000, max_steps=1)
    assert found.status == Status.MAX_STEPS and (found.labels == -1).all()


@pytest.mark.parametrize("damping", [None, 0.5])
def test_identical_points_form_one_cluster(damping):
    same = affinity_propagation(np.full((N, 4), 3.0), damping=damping)
    assert same.converged and (same.labels == 0).all()
    copies = affinity_propagation(POINTS[np.arange(N) % 3] + 0, damping=damping, preference=-1e-3)
    assert copies.converged and (copies.labels == np.arange(N) % 3).all()


@pytest.mark.parametrize(("unit", "offset"), [(1, 1e9), (1e-25, 0), (1e9, 1.7e18)])
def test_units_and_offsets_of_points_change_nothing(unit, offset):
    plain, found = affinity_propagation(POINTS), affinity_propagation(unit * POINTS + offset)
    np.testing.assert_array_equal(found.labels, plain.labels)
    assert found.net_similarity / unit**2 == pytest.approx(float(plain.net_similarity), rel=1e-4)


@pytest.mark.parametrize(("unit", "offset"), [(1, -1e11), (1e-60, 0), (1e60, 1e70)])
def test_units_and_offsets_of_similarities_change_nothing(unit, offset):
    plain, found = (
        affinity_propagation(a * similarities(POINTS) + b, precomputed=True, preference=b - 50 * a)
        for a, b in [(1, 0), (unit, offset)]
    )
    np.testing.assert_array_equal(found.labels, plain.labels)
    assert (found.net_similarity - N * offset) / unit == pytest.approx(float(plain.net_similarity), rel=1e-4)


def test_the_order_of_the_points_changes_no_exemplar():
    order = np.random.default_rng(0).permutation(N)
    assert set(order[affinity_propagation(POINTS[order]).exemplars]) == set(
        affinity_propagation(POINTS).exemplars
    )


def test_dense_and_sparse_similarities_agree_and_forbidden_pairs_stay_apart():
    S = similarities(POINTS) + np.random.default_rng(0).random((N, N))
    allowed = np.sort(S, 1)[:, [-12]] <= S
    allowed[0] = allowed[:, 0] = False
    options = {"precomputed": True, "preference": -30.0}
    dense = affinity_propagation(np.where(allowed, S, -np.inf), **options)
    sparse = affinity_propagation(scipy.sparse.coo_array((S[allowed], allowed.nonzero()), (N, N)), **options)
    assert dense.converged and sparse.converged and sparse.is_exemplar[0]
    np.testing.assert_array_equal(dense.labels, sparse.labels)
    exemplar = sparse.exemplars[sparse.labels]
    assert (allowed[np.arange(N), exemplar] | sparse.is_exemplar).all()
    total = np.where(sparse.is_exemplar, -30, S[np.arange(N), exemplar]).sum()
    assert sparse.net_similarity == pytest.approx(total, rel=1e-5)


@pytest.mark.slow
def test_vmap_over_preferences_equals_a_loop():
    preferences = np.array([-20.0, -3000.0], np.float32)
    batch = jax.vmap(lambda p: affinity_propagation(POINTS, preference=p))(preferences)
    for row, preference in enumerate(preferences):
        np.testing.assert_array_equal(
            batch.labels[row], affinity_propagation(POINTS, preference=preference).labels
        )


def test_the_median_is_exact_and_skips_forbidden_pairs():
    values = np.random.default_rng(0).normal(size=(4, 6)).astype(np.float32)
    for absent in (0, 1, 2, 23):
        values.flat[:absent] = -np.inf
        assert jax.jit(median)(values) == pytest.approx(np.median(values.flat[absent:]), rel=1e-6)


def test_twins_are_equal_rows():
    rows = np.array([[1, 2], [2, 1], [1, 2], [0.0, 5], [-0.0, 5]], np.float32)
    assert jax.jit(first_twin)(rows).tolist() == [0, 1, 0, 3, 3]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.zeros(3), {}, "matrix"),
        ([[0.0], [np.nan]], {}, "finite"),
        (POINTS, {"precomputed": True}, "square"),
        ([[0, np.inf], [0, 0]], {"precomputed": True}, "similarity"),
        (POINTS, {"preference": [1, 2]}, "preference"),
        (POINTS, {"damping": 1.0}, "damping"),
        (np.zeros((10**6, 1)), {}, "GB"),
    ],
)
def test_bad_input_names_its_cause(data, options, cause):
    with pytest.raises(InputError, match=cause):
        affinity_propagation(data, **options)


def test_many_small_clusters_settle():
    near = kneighbors_graph(np.random.default_rng(0).random((3000, 2)), 10, mode="distance")
    found = affinity_propagation(-near.power(2), precomputed=True, preference=-0.03)
    assert found.converged and len(found.exemplars) > 200
