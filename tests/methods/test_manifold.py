"""Manifold regularisation against closed forms, local shapes against integration, and hard inputs for the family."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.datasets import make_moons
from sklearn.svm import SVC

from sslspark import InputError, LabelSpreading, LaplacianEigenmaps, ManifoldRegularization, MinCut, MultiManifold
from sslspark.methods.manifold import regularization, training
from sslspark.methods.manifold.shapes import Shapes
from tests.support import blobs, brute_force_graph, check_a_far_group_gets_no_label, documents, hide, learn_on

every_method = pytest.mark.parametrize("method", [MinCut, LaplacianEigenmaps, ManifoldRegularization, MultiManifold])


def deformed_kernel(X, W, kernel, strength):
    """The kernel whose norm is the first one's plus the graph's term."""
    centred = X - X.mean(axis=0)
    K = np.exp(-0.5 * cdist(X, X, "sqeuclidean")) if kernel == "rbf" else centred @ centred.T / X.var(axis=0).sum()
    return K @ np.linalg.inv(np.eye(len(X)) + strength * laplacian(W) / (W.sum() / 2) @ K)


def fitted_values(X, y, kernel, graph=None, **settings):
    settings |= {"kernel": kernel, "gamma": 0.5 if kernel == "rbf" else None, "class_shares": None, "tol": 1e-12}
    model = ManifoldRegularization(C=5, smoothness=2, n_neighbors=6, **settings).fit(X, y, graph=graph)
    return model.model_.decisions(X)[0]


@pytest.mark.parametrize(("kernel", "widest"), [("rbf", 2048), ("linear", 2048), ("linear", 0)])
@pytest.mark.parametrize("own_graph", [False, True])
def test_least_squares_matches_its_closed_form(monkeypatch, kernel, widest, own_graph):
    monkeypatch.setattr(training, "WIDEST_MATRIX", widest)
    X, _, y = blobs(90, gap=2)
    W, given = brute_force_graph(X, 3 if own_graph else 6), y >= 0
    K, ones = deformed_kernel(X, W, kernel, 5 * 2 * 9)[:, given], np.ones((9, 1))
    system = np.block([[K[given] + np.eye(9) / 5, ones], [ones.T, 0]])
    solution = np.linalg.solve(system, np.vstack([2.0 * (y[given, None] == np.arange(3)) - 1, np.zeros(3)]))
    found = fitted_values(X, y, kernel, W if own_graph else None, loss="squared")
    np.testing.assert_allclose(found, K @ solution[:-1] + solution[-1], atol=2e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_hinge_matches_libsvm_on_the_deformed_kernel(monkeypatch, kernel):
    monkeypatch.setattr(regularization, "SMOOTHING", 1e-3)
    X, _, y = blobs(90, n_classes=2, gap=2, per_class=8)
    K = deformed_kernel(X, brute_force_graph(X, 6), kernel, 5 * 2 * 16)[:, y >= 0]
    expected = SVC(C=5, kernel="precomputed", tol=1e-8).fit(K[y >= 0], y[y >= 0]).decision_function(K)
    np.testing.assert_allclose(fitted_values(X, y, kernel)[:, 0], expected, atol=0.01)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_graph_on_many_blocks_gives_the_drivers_result(open_engine, kernel):
    X, _, y = blobs(gap=3)
    settings = {"kernel": kernel, "loss": "squared", "smoothness": 1, "C": 10}
    driver, _ = learn_on(open_engine("local", 1), ManifoldRegularization(**settings), X, y)
    blocks, _ = learn_on(open_engine("local", 5), ManifoldRegularization(sample_size=None, **settings), X, y)
    assert np.abs(blocks - driver).mean() < 0.003  # the cells miss a few neighbours


def test_a_graph_on_spark_gives_the_local_result(open_engine, spark):
    X, _, y = blobs(gap=3)
    method, W = ManifoldRegularization(loss="squared"), brute_force_graph(X, 8)
    local, remote = (learn_on(open_engine(kind, 2), method, X, y, W)[0] for kind in ("local", "spark"))
    np.testing.assert_allclose(remote, local, atol=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_a_sampled_graph_carries_one_label_along_each_moon(loss):
    X, truth = make_moons(5000, noise=0.06, random_state=0)
    y, method = hide(truth, 1), ManifoldRegularization(loss=loss, n_landmarks=300, sample_size=1500)
    assert method.fit(X, y).score(X, truth) > 0.99
    assert method.set_params(smoothness=0).fit(X, y).score(X, truth) < 0.9


def test_stated_shares_are_met():
    X, _, y = blobs(600, n_classes=2, gap=1)
    found = ManifoldRegularization(class_shares={0: 0.8, 1: 0.2}).fit(X, y).transduction_
    assert found.mean() == pytest.approx(0.2, abs=0.03)


def test_what_cannot_be_learned_is_refused_by_name():
    X, _, y = blobs()
    with pytest.raises(InputError, match="needs features"):
        ManifoldRegularization().fit(None, y, graph=brute_force_graph(X, 5))
    with pytest.raises(InputError, match="gamma has no effect"):
        ManifoldRegularization(kernel="linear", gamma=1.0).fit(X, y)
    with pytest.raises(InputError, match="set n_components"):
        MultiManifold(n_components=None).fit(sp.csr_matrix(X), y)


def two_shapes(width, rank):
    rng = np.random.default_rng(width)
    groups = [rng.normal(size=(12, rank)) @ rng.normal(size=(rank, width)) for _ in range(2)]
    covariances = [np.cov(group.T) + 0.2 * np.linalg.norm(np.cov(group.T), 2) * np.eye(width) for group in groups]
    points = np.vstack(groups)
    return points, Shapes.of(points, np.arange(24).reshape(2, 12).repeat(12, axis=0), rank, 0.2), covariances


@pytest.mark.parametrize(("width", "rank"), [(2, 2), (2, 1), (3, 2)])
def test_the_hellinger_distance_matches_numerical_integration(width, rank):
    _, shapes, covariances = two_shapes(width, rank)
    axis, step = np.linspace(-1, 1, 81, retstep=True)
    extent = 6 * max(np.linalg.norm(covariance, 2) for covariance in covariances) ** 0.5
    grid = extent * np.stack(np.meshgrid(*[axis] * width), axis=-1)
    p, q = (multivariate_normal(cov=covariance).pdf(grid) for covariance in covariances)
    integral = ((np.sqrt(p) - np.sqrt(q)) ** 2).sum() * (step * extent) ** width / 2
    found = shapes.squared_hellinger(np.array([0, 12, 0]), np.array([12, 0, 1]))
    np.testing.assert_allclose(found, [integral, integral, 0], atol=1e-5)


def test_in_many_dimensions_shapes_are_compared_in_their_common_subspace():
    points, shapes, covariances = two_shapes(30, 2)
    span = np.linalg.svd(points)[2][:4]
    p, q = (span @ covariance @ span.T for covariance in covariances)
    expected = 1 - 4 * (np.linalg.det(p) * np.linalg.det(q)) ** 0.25 / np.linalg.det(p + q) ** 0.5
    assert shapes.squared_hellinger(np.array([0]), np.array([12]))[0] == pytest.approx(expected)
    distances = cdist(points[:1], points, "mahalanobis", VI=np.linalg.inv(covariances[0]))[0] ** 2
    np.testing.assert_allclose(shapes.mahalanobis(points, np.tile(np.arange(24), (24, 1)))[0], distances)


@pytest.mark.parametrize(
    ("kind", "size", "noise"), [("lines", 1000, 0.005), ("lines", 8000, 0.02), ("planes", 2000, 0.005)]
)
def test_crossing_manifolds_are_separated_where_spreading_fails(kind, size, noise):
    rng, truth = np.random.default_rng(0), np.arange(size) % 2
    u, v = rng.uniform(-1, 1, (2, size))
    X = np.c_[u * truth, u * (1 - truth), v * (kind == "planes")] + noise * rng.normal(size=(size, 3))
    y = np.full(size, -1)
    for label in (0, 1):  # on one side of the crossing only
        y[np.flatnonzero((truth == label) & (u > 0.5))[:2]] = label
    assert (MultiManifold().fit(X, y).transduction_ == truth).mean() > 0.93
    assert (LabelSpreading().fit(X, y).transduction_ == truth).mean() < 0.8


@every_method
@pytest.mark.parametrize("n_features", [2, 60])
def test_a_far_group_gets_no_label_and_a_far_row_low_confidence(method, n_features):
    X, model = check_a_far_group_gets_no_label(method, n_features)
    np.testing.assert_allclose(model.predict_proba(np.vstack([X[:3] + 1e6, X[:3] + 100])), 0.5, atol=0.05)


@pytest.mark.parametrize("method", [MinCut, LaplacianEigenmaps])
def test_hundreds_of_pieces_are_each_solved_on_their_own(open_engine, method):
    path = sp.diags([[1.0, 0.5, 1, 0]], [1])  # four rows in a line, and an isolated one
    pieces = [([0, -1, -1, 1, -1], [0, 0, 1, 1, -1]), ([-1, 1, -1, -1, 0], [1, 1, 1, 1, 0]), ([-1] * 5, [-1] * 5)]
    y, answer = (np.concatenate(part * 100) for part in zip(*pieces, strict=True))
    probabilities, _ = learn_on(
        open_engine("local", 7), method(class_shares=None), None, y, sp.block_diag([path] * 300)
    )
    np.testing.assert_array_equal(np.where(probabilities[:, 0] == 0.5, -1, probabilities.argmax(axis=1)), answer)


@every_method
def test_classes_at_fifty_to_one_that_touch(method):
    X, truth, _ = blobs(5100, n_classes=2)
    kept = (truth == 0) | (np.arange(5100) < 100)
    y = hide(truth[kept], 1)
    y[:40:2] = 0
    right = method().fit(X[kept], y).transduction_ == truth[kept]
    assert right[truth[kept] == 1].mean() > 0.95
    assert right.mean() > (0.95 if method is MultiManifold else 0.99)  # its long edges blur so small a class


def test_the_graph_helps_a_linear_function_of_sparse_text():
    X, truth, y = documents(1000)
    alone, helped = (ManifoldRegularization(smoothness=weight).fit(X, y).score(X, truth) for weight in (0, "auto"))
    assert helped > max(alone, 0.95)
