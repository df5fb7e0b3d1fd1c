"""ConstrainedKMeans: every constraint holds, contradictions are named, and brute force agrees."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from sslspark import InputError
from sslspark.methods.cluster import colouring
from sslspark.methods.cluster.constrained import ConstrainedKMeans
from sslspark.methods.cluster.constraints import Constraints
from tests.support import blobs, digits

NO_CLASSES = np.zeros(0, int)


def pairs_from(truth, count, seed=0):
    pairs = np.random.default_rng(seed).integers(len(truth), size=(count, 2))
    same = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    return pairs[same], pairs[~same]


def hold(clusters, must, cannot):
    return (np.diff(clusters[must]) == 0).all() and (np.diff(clusters[cannot]) != 0).all()


def test_without_pairs_it_is_kmeans_from_the_labels_means():
    X, _, y = blobs(gap=4, per_class=2)
    seeds = np.stack([X[y == label].mean(axis=0) for label in range(3)])
    peer, model = KMeans(3, init=seeds, tol=0).fit(X), ConstrainedKMeans(unlabeled_weight=None, tol=0).fit(X, y)
    np.testing.assert_array_equal(peer.labels_[y >= 0], y[y >= 0])
    np.testing.assert_array_equal(model.labels_, peer.labels_)
    assert model.inertia_ == pytest.approx(peer.inertia_, rel=1e-4)


def test_the_labels_weigh_as_much_as_the_other_rows():
    X, _, y = blobs(gap=6, per_class=2)
    peer = KMeans(3, random_state=0).fit(X, sample_weight=np.where(y >= 0, 294 / 6, 1))
    assert ConstrainedKMeans().fit(X, y).inertia_ == pytest.approx(peer.inertia_, rel=1e-4)


@pytest.mark.parametrize("n_pairs", [100, 600, 2000])
def test_every_constraint_holds_and_the_inertia_never_rises(n_pairs):
    X, truth, y = blobs(gap=1)
    must, cannot = pairs_from(truth, n_pairs)
    model = ConstrainedKMeans(must_link=must[:20], cannot_link=cannot).fit(X, y)
    assert hold(model.transduction_, must[:20], cannot)
    np.testing.assert_array_equal(model.labels_, model.transduction_)
    np.testing.assert_array_equal(model.labels_[y >= 0], y[y >= 0])
    assert (np.diff(model.inertias_) <= 1e-5 * model.inertia_).all()


def test_pairs_alone_improve_a_clustering():
    X, truth, _ = digits()
    must, cannot = pairs_from(truth, 6000)
    model = ConstrainedKMeans(n_clusters=10, n_init=1, must_link=must, cannot_link=cannot)
    clusters, plain = model.fit_predict(X), KMeans(10, random_state=0).fit_predict(X)
    assert hold(clusters, must, cannot)
    assert adjusted_rand_score(truth, clusters) > adjusted_rand_score(truth, plain) + 0.15
    assert (model.predict(X) == clusters).mean() > 0.85


@pytest.mark.parametrize("bidding_rounds", [0, 200])
@pytest.mark.parametrize("k", [2, 3])
def test_a_colouring_is_found_exactly_when_brute_force_finds_one(monkeypatch, k, bidding_rounds):
    monkeypatch.setattr(colouring, "BIDDING_ROUNDS", bidding_rounds)
    rng, everything = np.random.default_rng(0), np.array(list(itertools.product(range(k), repeat=7)))
    outcomes = set()
    for _ in range(12):
        cannot = rng.permutation(list(itertools.combinations(range(7), 2)))[: 7 * k - 9]
        constraints = Constraints.of(np.full(7, -1), NO_CLASSES, [(row, row) for row in range(7)], cannot)
        costs, valid = rng.random((7, k)), everything[(np.diff(everything[:, cannot]) != 0).all(axis=(1, 2))]
        outcomes.add(len(valid) > 0)
        if len(valid) == 0:
            with pytest.raises(InputError, match="cannot all hold"):
                colouring.colour(constraints, costs, None, rng)
            continue
        found = colouring.colour(constraints, costs, None, rng)
        assert (np.diff(found[cannot]) != 0).all()
        if k == 2:
            assert costs[range(7), found].sum() == pytest.approx(costs[range(7), valid].sum(axis=1).min())
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("must", "cannot", "message"),
    [
        ([(4, 5), (5, 6), (6, 7), (5, 9)], [(4, 7)], r"pair \(4, 7\) is contradicted by row 4 = row 5 = row 6 = row 7"),
        ([(1, 8)], [(8, 0)], r"pair \(8, 0\) is contradicted by row 8 = row 1 = label a = row 0"),
        ([(0, 5), (5, 2)], [], "classes a and b: label a = row 0 = row 5 = row 2 = label b"),
        ([], [(4, 4)], r"pair \(4, 4\) parts a row from itself"),
        ([], [(4, 5), (5, 6), (6, 4), (6, 7)], r"among \[row 4, row \d, row \d\] cannot all hold in 2 clusters"),
        ([], [(0, 4), (2, 4), (4, 5)], r"among \[label a, label b, row 4\]"),
        ([(0, 10)], [], r"must_link pair \(0, 10\) is outside the rows"),
        ([(0, -1)], [], "outside the rows"),
        ([(0, 1.5)], [], "must_link must be None or a list of pairs of integers"),
        ([], [(0, 1), (2,)], "cannot_link must be"),
    ],
)
def test_bad_pairs_are_named(must, cannot, message):
    with pytest.raises(InputError, match=message):
        ConstrainedKMeans(must_link=must, cannot_link=cannot).fit(np.arange(10.0)[:, None], [*"aabb"] + [None] * 6)


def test_a_class_that_has_no_label_gets_a_cluster_but_no_label():
    X, truth, y = blobs(gap=8)
    model = ConstrainedKMeans(n_clusters=3).fit(X, np.where(y == 2, -1, y))
    np.testing.assert_array_equal(model.labels_, truth)
    np.testing.assert_array_equal(model.transduction_, np.where(truth == 2, -1, truth))
    np.testing.assert_array_equal(model.predict(X), model.transduction_)


def test_one_sentinel_does_not_drag_a_centre_away():
    X, truth, y = blobs()
    assert ConstrainedKMeans().fit(np.vstack([X, np.full(5, 99999999999.0)]), [*y, -1]).score(X, truth) > 0.99


def test_an_empty_row_has_a_label_only_through_a_link():
    X, truth, y = blobs()
    linked, alone, partner = np.flatnonzero(y < 0)[:3]
    X[[linked, alone]] = 0
    model = ConstrainedKMeans(must_link=[(linked, partner)]).fit(sp.csr_matrix(X), y)
    assert model.transduction_[[linked, alone]].tolist() == [truth[partner], -1]
    assert model.predict_proba(X[-1:] + 1e6).max() < 0.35
