"""The cluster kernels and the anchors' graph, against dense formulas and on hard inputs."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from sslspark import AnchorGraph, ClusterKernelSVC, InputError, cluster_kernel
from tests.support import CONNECT, SPARK, blobs, hide, learn_on

KERNELS = ["bagged", "random-walk", "spectral"]
ALONE = {"base_kernel": None, "cluster_weight": 1}
METHODS = [AnchorGraph(), *(ClusterKernelSVC(kernel=kernel) for kernel in KERNELS)]
every_kernel = pytest.mark.parametrize("kernel", KERNELS)


@pytest.fixture(params=METHODS, ids=["anchors", *KERNELS])
def method(request):
    return type(request.param)(**request.param.get_params())


def dense_graph(X, projection, anchors):
    """W = Z M^-1 Z', written out from the documented formula."""
    distances = cdist(X, anchors.points * projection.unit + projection.centre, "sqeuclidean")
    reach = np.sort(distances, axis=1)[:, [anchors.n_nearest - 1]]
    Z = np.where(distances <= reach, np.exp(-4 * distances / reach), 0)
    Z /= Z.sum(axis=1, keepdims=True)
    return Z / Z.sum(axis=0) @ Z.T


def unit_diagonal(K):
    return K / np.sqrt(np.outer(K.diagonal(), K.diagonal()))


def topics(n_rows=600, n_columns=1_000_000):
    """Short documents, each of eight words from its topic's forty and four from forty common ones."""
    rng, truth = np.random.default_rng(0), np.arange(n_rows) % 2
    words = np.hstack([rng.integers(40, size=(n_rows, 8)) + 40 * truth[:, None], rng.integers(80, 120, (n_rows, 4))])
    places = np.repeat(np.arange(n_rows), 12), words.ravel() * (n_columns // 120)
    return sp.csr_matrix((np.ones(words.size), places), (n_rows, n_columns)), truth, hide(truth, 3)


def test_anchor_graph_is_label_spreading_on_the_dense_graph():
    X, _, y = blobs(gap=2)
    fitted = AnchorGraph(alpha=0.9, n_anchors=30, class_shares=None).fit(X, y)
    W = dense_graph(X, fitted.model_.features.projection, fitted.model_.classifier.anchors)
    F = np.linalg.solve(np.eye(len(X)) - 0.9 * W, y[:, None] == np.arange(3))[y < 0]
    np.testing.assert_allclose(fitted.label_distributions_[y < 0], F / F.sum(axis=1, keepdims=True), atol=1e-4)


def test_the_bagged_kernel_is_the_base_kernel_times_the_share_of_runs_that_agree():
    X, unseen = blobs(gap=2)[0], blobs(40, gap=2, seed=1)[0]
    kernel = cluster_kernel(X, 6, n_runs=7, gamma=0.1, cluster_weight=1)
    runs = np.split(kernel.kernel.clusters.centres * kernel.projection.unit + kernel.projection.centre, 7)
    share = np.mean([cdist(unseen, run).argmin(axis=1)[:, None] == cdist(X, run).argmin(axis=1) for run in runs], 0)
    assert len(np.unique(share)) == 8
    np.testing.assert_allclose(kernel(unseen, X), rbf_kernel(unseen, X, gamma=0.1) * share, atol=1e-6)


@pytest.mark.parametrize("n_steps", [1, 6])
def test_the_random_walk_kernel_is_a_power_of_the_dense_graph(n_steps):
    X = blobs(gap=2)[0]
    kernel = cluster_kernel(X, 3, kernel="random-walk", n_steps=n_steps, n_anchors=30, **ALONE)
    W = dense_graph(X, kernel.projection, kernel.kernel.clusters.anchors)
    np.testing.assert_allclose(kernel(X), unit_diagonal(np.linalg.matrix_power(W, n_steps)), atol=1e-4)


def test_the_spectral_kernel_projects_on_the_dense_graph_s_leading_eigenvectors():
    X = blobs(gap=2)[0]
    kernel = cluster_kernel(X, 4, kernel="spectral", n_anchors=30, **ALONE)
    leading = np.linalg.eigh(dense_graph(X, kernel.projection, kernel.kernel.clusters.anchors))[1][:, -4:]
    np.testing.assert_allclose(kernel(X), unit_diagonal(leading @ leading.T), atol=1e-4)


@pytest.mark.parametrize("base", ["rbf", "linear"])
def test_without_weight_on_the_clusters_it_is_a_supervised_svm(base):
    X, _, y = blobs(gap=2, per_class=10)
    fitted = ClusterKernelSVC(cluster_weight=0, base_kernel=base, gamma=0.1, C=2, class_shares=None).fit(X, y)
    svm = SVC(kernel=base, gamma=0.1, C=2 if base == "rbf" else 0.2)  # scaling a kernel scales C
    expected = OneVsRestClassifier(svm).fit(X[y >= 0], y[y >= 0]).decision_function(X)
    machine, points = fitted.model_.classifier, fitted.model_.features.projection.transform(X)[0]
    margins = (
        machine.kernel.between(points, machine.points, machine.features) @ machine.coefficients + machine.intercepts
    )
    np.testing.assert_allclose(margins, expected, atol=0.02)


@every_kernel
def test_a_kernel_is_positive_semidefinite_and_serves_scikit_learn(kernel):
    X, truth, y = blobs(gap=5, per_class=4)
    learned = cluster_kernel(X[:250], 4, kernel=kernel)
    assert np.linalg.eigvalsh(learned(X)).min() > -1e-5
    search = GridSearchCV(SVC(kernel=learned), {"C": [1, 10]}, cv=2).fit(X[y >= 0], y[y >= 0])
    assert search.score(X, truth) > 0.97


@pytest.mark.parametrize(
    "learner", [AnchorGraph(), *(ClusterKernelSVC(kernel=kernel, n_clusters=2, **ALONE) for kernel in KERNELS[1:])]
)
def test_one_label_follows_each_moon_where_an_svm_cannot(learner):
    X, truth = make_moons(1000, noise=0.05, random_state=0)
    y, (unseen, answers) = hide(truth, 1), make_moons(200, noise=0.05, random_state=1)
    assert SVC().fit(X[y >= 0], y[y >= 0]).score(unseen, answers) < 0.9
    assert learner.fit(X, y).score(unseen, answers) > 0.99


@pytest.mark.parametrize("n_components", ["auto", None])
def test_a_million_sparse_columns_stay_sparse_and_an_empty_row_gets_no_label(method, n_components):
    X, truth, y = topics()
    X, y = sp.vstack([X, sp.csr_matrix((1, X.shape[1]))]), np.append(y, -1)
    tracemalloc.start()
    method.set_params(n_components=n_components).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert (method.transduction_[:-1] == truth).mean() > 0.97
    assert (method.transduction_[-1], method.confidence_[-1]) == (-1, 0)


def test_a_class_whose_labelled_rows_are_empty_wins_no_other_row(method):
    X, truth, y = topics(n_columns=2000)
    X = sp.vstack([X, sp.csr_matrix((1, 2000))])
    assert (method.fit(X, np.append(y, 2)).transduction_ == np.append(truth, 2)).mean() > 0.97
    with pytest.raises(InputError, match="fewer than two classes have a labelled row with features"):
        method.fit(X, np.append(np.minimum(y, 0), 2))


def test_memory_does_not_grow_as_the_square_of_the_rows(method):
    X, truth, y = blobs(30_000)
    tracemalloc.start()
    method.set_params(n_anchors=100).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # a byte for each pair would be 900e6
    assert (method.transduction_ == truth).mean() > 0.99


@pytest.mark.parametrize("n_features", [2, 60])
def test_anchor_graph_gives_a_far_group_without_labels_none(n_features):
    X, truth, y = blobs(400, n_classes=2, n_features=n_features, gap=8)
    fitted = AnchorGraph().fit(np.vstack([X, X + 100]), np.append(y, np.full(400, -1)))
    assert (fitted.transduction_[:400] == truth).mean() > 0.98
    assert (fitted.transduction_[400:] == -1).all()


def test_a_far_row_is_predicted_with_low_confidence(method):
    X, _, y = blobs()
    np.testing.assert_allclose(method.fit(X, y).predict_proba(X[:3] + 1e6), 1 / 3, atol=0.01)


@pytest.mark.parametrize("noise", [0, 1e-5])
def test_copies_of_a_row_take_their_neighbours_label(method, noise):
    X, truth, y = blobs(1000, n_features=12, gap=8)
    copies = X[0] + 0.5 + noise * np.random.default_rng(0).normal(size=(1000, 12))
    method.fit(np.vstack([X, copies]), np.append(y, np.full(1000, -1)))
    assert (method.transduction_[1000:] == truth[0]).all()
    assert (method.transduction_[:1000] == truth).mean() > 0.98


def test_one_wild_row_does_not_set_the_bandwidth():
    X, truth, y = blobs(1000)
    X[np.flatnonzero(y < 0)[0]] = 1e6
    assert (ClusterKernelSVC(cluster_weight=0).fit(X, y).transduction_ == truth).mean() > 0.98
    kernel = cluster_kernel(X, 3)
    assert kernel.projection.unit**2 / kernel.kernel.gamma == pytest.approx(blobs(1000)[0].var(axis=0).sum(), rel=0.1)


def test_many_classes_with_one_label_each(method):
    X, truth, y = blobs(1500, n_classes=100, n_features=20, gap=5, per_class=1)
    assert (method.fit(X, y).transduction_ == truth).mean() > 0.9


def test_classes_at_fifty_to_one(method):
    X, truth, _ = blobs(4000, n_classes=2, gap=7)
    kept = (truth == 0) | (np.arange(4000) < 80)
    method.fit(X[kept], hide(truth[kept], 3))
    assert (method.transduction_ == truth[kept]).mean() > 0.93
    assert (method.transduction_[truth[kept] == 1] == 1).mean() > 0.9


def test_stated_class_shares_are_met(method):
    X, _, y = blobs(900, n_classes=2, gap=1, per_class=5)
    method.set_params(class_shares={0: 0.7, 1: 0.3}).fit(X, y)
    assert (method.transduction_ == 0).mean() == pytest.approx(0.7, abs=0.03)


def test_input_past_a_limit_is_refused():
    X, truth, y = blobs(10_002)
    with pytest.raises(InputError, match=r"at most 10,000 labels.*'anchor-graph' scales"):
        ClusterKernelSVC().fit(X, truth)
    with pytest.raises(InputError, match=r"n_anchors must be .* to 8,000"):
        AnchorGraph(n_anchors=9000).fit(X, y)
    with pytest.raises(InputError, match="n_clusters times n_runs is at most"):
        ClusterKernelSVC(n_clusters=6000).fit(X, y)


def test_a_kernel_on_its_own_names_what_is_wrong():
    X = blobs()[0]
    with pytest.raises(InputError, match="no parameter 'C'"):
        cluster_kernel(X, 3, C=1)
    with pytest.raises(InputError, match="n_clusters must be an integer"):
        cluster_kernel(X, "auto")
    with pytest.raises(InputError, match="learned from 5 features, not 4"):
        cluster_kernel(X, 3)(X[:, :4])


@pytest.mark.parametrize("kind", ["local", SPARK])
def test_the_engines_agree(open_engine, method, kind):
    X, _, y = blobs(600, gap=3)
    one, many = (learn_on(engine, method, X, y)[0] for engine in (open_engine("local", 1), open_engine(kind, 3)))
    np.testing.assert_allclose(many, one, atol=1e-4)


@pytest.mark.parametrize("kind", [CONNECT])
def test_sparse_rows_give_the_same_result_over_connect(open_engine, kind):
    X, _, y = topics(n_columns=2000)
    one, many = (learn_on(engine, AnchorGraph(), X, y)[0] for engine in (open_engine("local"), open_engine(kind, 2)))
    np.testing.assert_allclose(many, one, atol=1e-4)
