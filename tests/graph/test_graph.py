"""Neighbours, weights, cells and the block product, against brute force."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from sslspark import InputError, LabelSpreading, knn_graph
from sslspark.corpus import Rows
from sslspark.graph.cells import Cells
from sslspark.graph.components import find_components
from sslspark.graph.keys import number_of
from sslspark.graph.neighbours import find_neighbours
from sslspark.graph.search import neighbours_among
from sslspark.log import RunLog
from sslspark.persistence.cache import NO_CACHE
from sslspark.pipeline import connect
from tests.support import SPARK, as_matrix, blobs, brute_force_graph, corpus_on, digits


def build(engine, X, **settings):
    corpus = connect(
        LabelSpreading(n_neighbors=10, **settings), corpus_on(engine, X, np.zeros(X.shape[0], int)), NO_CACHE
    )
    return as_matrix(corpus.graph, X.shape[0])


def true_recall(X, neighbours):
    rows = np.arange(0, len(X), len(X) // 600)
    truth = NearestNeighbors(n_neighbors=neighbours.shape[1] + 1).fit(X).kneighbors(X[rows])[1][:, 1:]
    return np.mean([np.isin(found, true).mean() for found, true in zip(neighbours[rows], truth, strict=True)])


def search(engine, X, min_recall):
    corpus = corpus_on(engine, X.astype(np.float32), np.zeros(len(X), int))
    neighbours = np.empty((len(X), 10), int)
    cells, recall = find_neighbours(corpus.dataset, 10, min_recall, RunLog())
    for cell in cells.collect():
        neighbours[number_of(cell.keys)] = number_of(cell.others)
    return true_recall(X, neighbours), recall


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("n_features", [3, 40])
def test_knn_graph_is_exact_on_small_data(metric, form, n_features):
    X = np.random.default_rng(0).normal(size=(700, n_features)) * 50 + 20
    distances, rows = NearestNeighbors(n_neighbors=7, metric=metric).fit(X).kneighbors()
    graph = knn_graph(form(X), 7, metric=metric, mode="distance")
    assert (graph.indices.reshape(-1, 7) == rows).mean() > 0.995  # rounding may swap near ties
    np.testing.assert_allclose(graph.data.reshape(-1, 7), distances, rtol=1e-3, atol=1e-5)


def test_approximate_search_finds_nearly_all_neighbours():
    X, _, _ = blobs(24_000, n_features=12, gap=2)
    assert true_recall(X, knn_graph(X).indices.reshape(-1, 10)) > 0.95


@pytest.mark.parametrize("kind", ["local", SPARK])
def test_neighbours_are_found_across_sixteen_cells_of_input_sorted_by_class(open_engine, kind):
    X, truth, _ = digits()
    X = X[np.argsort(truth)] + np.random.default_rng(0).normal(0, 1e-3, X.shape)
    recall, estimate = search(open_engine(kind, 16), X, 0.9)
    assert recall > 0.96
    assert estimate == pytest.approx(recall, abs=0.02)


def test_the_search_goes_on_until_the_recall_is_reached(open_engine):
    X = np.random.default_rng(0).normal(size=(9000, 48))
    first, estimate = search(open_engine("local", 1), X, 0)
    assert estimate == pytest.approx(first, abs=0.04)
    assert first < 0.96 < 0.98 < search(open_engine("local", 1), X, 0.99)[0]


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_cells_stay_balanced_when_half_the_rows_are_alike(noise):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(10_000, 8)), 1 + noise * rng.normal(size=(10_000, 8))]).astype(np.float32)
    cells = Cells.fit(X[::2], 8, seed=0)
    homes = cells.candidates(Rows(np.arange(len(X)), X, np.zeros(len(X))), 2)[0][:, 0]
    assert np.bincount(homes).max() < 1.5 * len(X) / 8


def test_close_neighbours_far_from_the_origin_are_told_apart():
    X = np.random.default_rng(0).normal(size=(200, 20))
    X[100:] += 1e4
    assert (
        knn_graph(X, 5).indices.reshape(-1, 5) == NearestNeighbors(n_neighbors=5).fit(X).kneighbors()[1]
    ).mean() > 0.98


def test_fewer_rows_than_neighbours():
    np.testing.assert_array_equal(knn_graph(np.arange(4.0)[:, None], 10).toarray(), 1 - np.eye(4))
    distances, positions = neighbours_among(np.float32([[0], [1]]), 3)
    assert positions.tolist() == [[1, -1, -1], [0, -1, -1]]
    assert np.isinf(distances[:, 1:]).all()


def test_a_copy_is_never_its_own_neighbour():
    graph = knn_graph(np.ones((50, 3)), 4)
    assert graph.diagonal().sum() == 0
    assert graph.sum(axis=1).tolist() == [[4]] * 50


def test_self_tuning_weights(open_engine):
    X, _, _ = blobs()
    np.testing.assert_allclose(build(open_engine("local"), X), brute_force_graph(X, 10), atol=1e-4)


def test_unweighted_and_gaussian_weights(open_engine):
    X, _, _ = blobs()
    joined = brute_force_graph(X, 10) > 0
    np.testing.assert_array_equal(build(open_engine("local"), X, weights="unweighted"), joined)
    gaussian = build(open_engine("local"), X, weights="gaussian", gamma=0.3)
    np.testing.assert_allclose(gaussian, joined * np.exp(-0.3 * cdist(X, X, "sqeuclidean")), atol=1e-4)


@pytest.mark.parametrize("n_blocks", [1, 4])
def test_radius_and_full_graphs(open_engine, n_blocks):
    X, _, _ = blobs()
    distances, others = cdist(X, X), 1 - np.eye(len(X))
    within = build(open_engine("local", n_blocks), X, kernel="radius", radius=2.0, weights="unweighted")
    np.testing.assert_array_equal(within, (distances <= 2) * others)
    full = build(open_engine("local", n_blocks), X, kernel="full", weights="gaussian", gamma=0.2)
    np.testing.assert_allclose(full, np.exp(-0.2 * distances**2) * others, atol=1e-5)


@pytest.mark.parametrize(
    "settings", [{"kernel": "radius"}, {"kernel": "full"}, {"weights": "gaussian"}, {"metric": "cosine"}]
)
def test_default_radius_and_bandwidth_follow_the_data(settings):
    X, truth, y = blobs()
    for unit in (1e-25, 1e25):
        assert (LabelSpreading(**settings).fit(X * unit, y).transduction_ == truth).mean() > 0.95


def test_all_pairs_graphs_refuse_large_input_and_name_the_one_that_scales():
    X, _, y = blobs(6000)
    with pytest.raises(InputError, match="kernel='knn' scales"):
        LabelSpreading(kernel="full").fit(X, y)
    with pytest.raises(InputError, match="this radius gives over"):
        LabelSpreading(kernel="radius", radius=100.0).fit(X, y)


@pytest.mark.parametrize("n_blocks", [1, 7])
def test_a_given_graph_takes_the_larger_direction_and_drops_self_edges(open_engine, n_blocks):
    directed = sp.random(60, 60, density=0.1, random_state=0) + sp.eye(60)
    graph = corpus_on(open_engine("local", n_blocks), None, np.zeros(60, int), directed).graph
    expected = directed.maximum(directed.T).toarray() * (1 - np.eye(60))
    np.testing.assert_allclose(as_matrix(graph, 60), expected, rtol=1e-6)
    assert graph.n_edges == np.count_nonzero(expected) / 2


@pytest.mark.parametrize("n_blocks", [1, 9])
def test_components_match_scipy(open_engine, n_blocks):
    matrix = sp.random(400, 400, density=0.002, random_state=1)
    graph = corpus_on(open_engine("local", n_blocks), None, np.zeros(400, int), matrix).graph
    pieces = connected_components(matrix, directed=False)[1]
    lowest = np.unique(pieces, return_index=True)[1]
    np.testing.assert_array_equal(np.concatenate(find_components(graph).collect()), lowest[pieces])
