"""The parts that only a large corpus meets, on small ones."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from sslspark.data.joins import looked_up, taken
from sslspark.graph.coarsening import Coarsened
from sslspark.graph.leaves import leaf_neighbours
from sslspark.graph.locality import regrouped
from sslspark.graph.search import smallest
from sslspark.graph.walks import averaged, walk_ends
from tests.support import as_matrix, blobs, brute_force_graph, corpus_on

X, TRUTH, Y = blobs(300, gap=2)
WEIGHTS = brute_force_graph(X, 6)
THREE_STEPS = np.linalg.matrix_power(WEIGHTS / WEIGHTS.sum(axis=1, keepdims=True), 3)


@pytest.fixture
def corpus(open_engine):
    return corpus_on(open_engine("local", 4), X, Y, WEIGHTS)


@pytest.mark.parametrize(("width", "k"), [(40, 1), (40, 7), (40, 30), (5_000, 7)])
def test_the_smallest_values_come_in_order(width, k):
    values = np.random.default_rng(0).permutation(20 * width).reshape(20, width).astype(np.float32)
    found, columns = smallest(values.copy(), k)
    np.testing.assert_array_equal(columns, np.argsort(values, axis=1)[:, :k])
    np.testing.assert_array_equal(found, np.sort(values, axis=1)[:, :k])


def test_leaves_give_distinct_neighbours_at_exact_distances_to_the_rows_that_want_them():
    points = blobs(3000, n_features=6)[0].astype(np.float32) + 1000
    wanted, everyone = np.arange(3000) % 3 == 0, np.arange(3000)
    distances, positions = leaf_neighbours(points, [everyone, everyone], 8, 8, 0, wanted)
    assert (positions[~wanted] == -1).all()
    exact = cdist(points[wanted], points, "sqeuclidean")
    np.testing.assert_allclose(distances[wanted], np.take_along_axis(exact, positions[wanted], 1), rtol=1e-4)
    assert all(len(set(row) - {own}) == 8 for own, row in zip(everyone[wanted], positions[wanted], strict=True))
    assert (distances[wanted] <= 1.001 * np.sort(exact, axis=1)[:, [8]]).mean() > 0.99


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_averaging_is_a_power_of_the_walk(corpus, form):
    values = np.random.default_rng(0).random((300, 5))
    parts = averaged(corpus.graph, corpus.aligned(form(values)), 3).collect()
    np.testing.assert_allclose(sp.vstack(list(map(sp.csr_matrix, parts))).toarray(), THREE_STEPS @ values, rtol=1e-4)


def test_few_walks_end_where_all_would_on_average(corpus):
    starts = np.arange(300)
    ends, chances = walk_ends(corpus.graph, starts, 3, 10**7)
    np.testing.assert_allclose(chances.toarray(), THREE_STEPS[:, ends], atol=1e-5)
    ends, chances = walk_ends(corpus.graph, starts, 3, 10)
    assert chances.nnz < 11 * 300
    assert (chances @ (TRUTH[ends] == 0)).mean() == pytest.approx((THREE_STEPS @ (TRUTH == 0)).mean(), abs=0.02)


def test_a_coarse_graph_sums_the_edges_between_groups(corpus, monkeypatch):
    for name, value in {"MOST_GROUPS": 0, "FEWEST_A_BLOCK": 30, "EDGES_KEPT": 300}.items():
        monkeypatch.setattr(f"sslspark.graph.coarsening.{name}", value)
    coarse = Coarsened.of(corpus.graph, np.array([5, 250]))
    groups = coarse.groups_of(np.arange(300))
    assert [np.flatnonzero(groups == group).tolist() for group in (0, 1)] == [[5], [250]]
    members = groups[:, None] == np.arange(coarse.weights.shape[0])
    assert members.shape[1] <= 122
    np.testing.assert_allclose(coarse.weights.toarray(), members.T @ WEIGHTS @ members, rtol=1e-4, atol=1e-7)


def test_joins_cross_blocks_of_any_size(open_engine):
    def blocks(*parts, kind=np.int64):
        return engine.scatter([np.array(part, kind) for part in parts])

    engine = open_engine("local")
    found = taken(blocks([10, 11], [], [12]), np.array([0, 2, 2, 3]), blocks([2, 0, 2], []))
    assert [part.tolist() for part in found.collect()] == [[12, 10, 12], []]
    hashes, known = blocks([7, 9], [], [8, 7], kind=np.uint64), blocks([8], [7, 8], kind=np.uint64)
    found = looked_up(hashes, known, blocks([80], [70, 81]))
    assert [part.tolist() for part in found.collect()] == [[70, -1], [], [80, 70]]


def test_regrouping_keeps_the_weights_and_most_edges_within_blocks(open_engine):
    weights = brute_force_graph(X[:, :2], 4)
    graph = corpus_on(open_engine("local", 4), X, Y, weights).graph
    ordered = regrouped(graph, 300)
    np.testing.assert_allclose(as_matrix(ordered, 300), weights, rtol=1e-5)
    crossing = [one.blocks.map(lambda block: block.outer.nnz).sum() for one in (graph, ordered)]
    assert crossing[1] < crossing[0] / 4
