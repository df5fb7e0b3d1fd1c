"""ClusterThenLabel against the algorithm written out by hand, and on the inputs that are hard for it."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import DBSCAN, KMeans, MeanShift, SpectralClustering
from sklearn.datasets import make_moons
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from sslspark import InputError
from sslspark.methods.cluster.then_label import ClusterThenLabel
from tests.support import blobs, digits, hide, learn_on


def moons():
    X, truth = make_moons(400, noise=0.05, random_state=0)
    return X, truth, hide(truth, 2)


@pytest.mark.parametrize("name", ["single", "complete", "average", "ward"])
def test_a_linkage_gives_the_majority_of_scipys_clusters(name):
    X, _, y = blobs(200, gap=3, per_class=15)
    found, clusters = (
        ClusterThenLabel(clusterer=name, n_clusters=5).fit(X, y),
        fcluster(linkage(X, name), 5, "maxclust"),
    )
    checked = 0
    for cluster in range(1, 6):
        counts = np.bincount(y[(clusters == cluster) & (y >= 0)], minlength=3)
        inferred = found.transduction_[(clusters == cluster) & (y < 0)]
        assert len(set(inferred)) <= 1
        assert (counts[inferred] == counts.max()).all()
        checked += len(inferred) * counts.any()
    assert checked > 100


def test_single_linkage_follows_the_moons_and_complete_linkage_cuts_them():
    X, truth, y = moons()
    single, complete = (ClusterThenLabel(clusterer=name, n_clusters=2).fit(X, y) for name in ("single", "complete"))
    assert single.score(X + 0.01, truth) == 1
    assert complete.score(X, truth) < 0.9


def test_the_labels_cut_the_tree_below_an_outlier():
    X, truth, y = moons()
    X[np.flatnonzero(y < 0)[0]] = 9
    assert ClusterThenLabel(clusterer="single", n_clusters=2).fit(X, y).score(X, truth) < 0.6
    assert ClusterThenLabel(clusterer="single").fit(X, y).score(X, truth) > 0.99


def test_each_cluster_has_its_own_learner():
    rng = np.random.default_rng(0)
    side, X = np.arange(400) % 2, rng.normal(size=(400, 2))
    truth = (X[:, 1] > 0) ^ side  # no line separates the classes, but one does in each cluster
    X[:, 0] += 30 * side
    y = np.where(np.arange(400) < 60, truth, -1)
    found = ClusterThenLabel(clusterer="ward", n_clusters=2, estimator=SVC(kernel="linear")).fit(X, y).transduction_
    for cluster in (side == 0, side == 1):
        own = SVC(kernel="linear").fit(X[cluster & (y >= 0)], y[cluster & (y >= 0)])
        np.testing.assert_array_equal(found[cluster & (y < 0)], own.predict(X[cluster & (y < 0)]))
    assert ClusterThenLabel(n_clusters=2, estimator="ridge").fit(X, y).score(X, truth) > 0.85


def test_a_learner_that_needs_more_rows_leaves_the_cluster_to_vote():
    X, truth, y = blobs(per_class=3)
    y[np.flatnonzero(y == 0)[0]] = 1
    with pytest.warns(UserWarning, match="refused 1 cluster"):
        model = ClusterThenLabel(clusterer="ward", n_clusters=3, estimator=KNeighborsClassifier(5)).fit(X, y)
    assert model.score(X, truth) > 0.99


@pytest.mark.parametrize(
    "clusterer",
    [DBSCAN(eps=2), KMeans(3), GaussianMixture(3), SpectralClustering(3, gamma=0.2), MeanShift(bandwidth=3)],
)
def test_any_clusterer_serves(clusterer):
    X, truth, y = blobs(150, per_class=2)
    model = ClusterThenLabel(clusterer=clusterer).fit(X, y)
    assert model.score(X + 0.05, truth) > 0.97
    assert not hasattr(clusterer, "n_features_in_")


def test_noise_is_no_cluster():
    X, truth, y = blobs()
    assert ClusterThenLabel(clusterer=DBSCAN(eps=1e-3)).fit(X, y).score(X, truth) > 0.97


def test_a_cluster_without_labels_gets_a_doubtful_label_or_none():
    X, truth, y = blobs()
    X[truth == 2] += 2 * X[truth == 1].mean(axis=0)
    y[truth == 2] = -1
    model = ClusterThenLabel(n_clusters=3).fit(X, y)
    assert model.n_unlabeled_clusters_ == 1
    assert (model.transduction_[truth == 2] == 1).all()
    assert model.confidence_[truth == 2].max() < model.confidence_[truth < 2].min()
    silent = ClusterThenLabel(clusterer="ward", n_clusters=3, unlabeled_clusters="none").fit(X, y)
    np.testing.assert_array_equal(silent.transduction_, np.where(truth == 2, -1, truth))


def test_it_beats_a_supervised_model_on_digits():
    X, truth, _ = digits()
    y = hide(truth, 2)
    assert ClusterThenLabel().fit(X, y).score(X, truth) > SVC(C=10).fit(X[y >= 0], y[y >= 0]).score(X, truth) + 0.03


@pytest.mark.parametrize("clusterer", ["complete", DBSCAN(), MeanShift()])
def test_quadratic_clusterers_refuse_many_rows(clusterer):
    X, _, y = blobs(20_001)
    with pytest.raises(InputError, match=r"at most 20,000 rows.*'kmeans' scales"):
        ClusterThenLabel(clusterer=clusterer).fit(X, y)


def test_an_empty_row_has_no_label_and_a_far_one_no_confidence():
    X, _, y = blobs()
    empty = np.flatnonzero(y < 0)[0]
    X[empty] = 0
    model = ClusterThenLabel().fit(sp.csr_matrix(X), y)
    assert np.flatnonzero(model.transduction_ < 0).tolist() == [empty]
    assert model.predict_proba(X[:1] + 1e6).max() < 0.35


def test_blocks_do_not_change_the_clusters_learners(open_engine):
    X, _, y = blobs(600, gap=3, per_class=8)
    method = ClusterThenLabel(n_clusters=4, n_runs=2, estimator="logistic")
    one, many = (learn_on(open_engine("local", count), method, X, y)[0] for count in (1, 5))
    np.testing.assert_allclose(many, one, atol=1e-3)
