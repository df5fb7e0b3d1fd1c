"""k-means against scikit-learn's, and the same on every engine."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from sslspark.solvers.kmeans import Clusterings, bagged_kmeans, kmeans
from tests.support import SPARK, blobs, corpus_on, digits


def each_run(runs):
    return np.split(runs.centres, runs.n_runs)


def inertia(X, centres):
    return cdist(X, centres, "sqeuclidean").min(axis=1).sum()


def test_every_run_takes_the_steps_of_scikit_learn_from_its_start():
    X = blobs(500, gap=2)[0]
    starts, ends = (Clusterings.fit(X, 7, seed=0, n_runs=3, rounds=rounds) for rounds in (0, 4))
    for run, (start, end) in enumerate(zip(each_run(starts), each_run(ends), strict=True)):
        reference = KMeans(7, init=start, n_init=1, max_iter=4, tol=0).fit(X)
        np.testing.assert_allclose(end, reference.cluster_centers_, atol=1e-9)
        np.testing.assert_array_equal(ends.assign(X)[:, run], reference.labels_)
    assert not np.allclose(*each_run(ends)[:2])


def test_a_pass_over_blocks_is_one_more_step_over_all_rows(open_engine):
    X, _, y = blobs(3000, gap=2)
    corpus = corpus_on(open_engine("local", 5), X, y)
    starts, ends = (bagged_kmeans(corpus, 4, n_runs=2, passes=passes) for passes in (0, 2))
    for start, end in zip(each_run(starts), each_run(ends), strict=True):
        reference = KMeans(4, init=start, n_init=1, max_iter=2, tol=0).fit(X)
        np.testing.assert_allclose(end, reference.cluster_centers_, atol=1e-9)


def test_inertia_is_near_that_of_a_converged_fit(open_engine):
    X, _, y = digits()
    runs = bagged_kmeans(corpus_on(open_engine("local"), X, y), 10, n_runs=8)
    converged = np.mean([KMeans(10, n_init=1, random_state=seed).fit(X).inertia_ for seed in range(4)])
    assert np.mean([inertia(X, centres) for centres in each_run(runs)]) < 1.04 * converged


def test_spread_starts_find_a_small_far_cluster():
    X = np.random.default_rng(0).normal(size=(500, 2))
    X[:3] += 1000
    assert all(centres.max() > 900 for centres in each_run(Clusterings.fit(X, 2, seed=0, n_runs=10, rounds=0)))


def test_sparse_points_give_the_dense_centres_and_stay_sparse():
    X = blobs()[0]
    centres = kmeans(sp.csr_matrix(X), 6, seed=1)
    assert sp.issparse(centres)
    np.testing.assert_allclose(centres.toarray(), kmeans(X, 6, seed=1))


@pytest.mark.parametrize("spread", [True, False])
def test_fewer_distinct_points_than_clusters(spread):
    X = np.repeat([[0.0, 1.0], [2.0, 3.0]], 4, axis=0)
    assert sorted(kmeans(X, 20, seed=0, spread=spread).tolist()) == [[0, 1], [2, 3]]


@pytest.mark.parametrize("kind", ["local", SPARK])
def test_blocks_and_engines_do_not_change_the_centres(open_engine, kind):
    X, _, y = blobs(2000, gap=2)
    one, many = (corpus_on(engine, X, y) for engine in (open_engine("local", 1), open_engine(kind, 3)))
    np.testing.assert_allclose(bagged_kmeans(many, 5, 4).centres, bagged_kmeans(one, 5, 4).centres, atol=1e-9)
