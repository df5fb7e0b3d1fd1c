"""AutoLabeler as a user meets it: what it chooses, how sure it is, and the inputs that it takes."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression

from benchmarks.measure import calibration_error
from sslspark import AutoLabeler, LabelSpreading
from sslspark.methods.auto import sample
from tests.support import blobs, digits, hide, learn_on


def accuracy(model, truth, y):
    return (model.transduction_ == truth)[y < 0].mean()


def documents(n_rows=900, n_terms=1_000_000, seed=0):
    """Twelve terms a row, half of them from the 300 that its class favours."""
    rng, truth = np.random.default_rng(seed), np.arange(n_rows) % 3
    own = truth[:, None] * 300 + rng.integers(300, size=(n_rows, 6))
    terms = rng.permutation(n_terms)[np.hstack([own, rng.integers(900, 1500, size=(n_rows, 6))])]
    rows = np.repeat(np.arange(n_rows), 12)
    return sp.csr_matrix((np.full(terms.size, 12**-0.5), (rows, terms.ravel())), (n_rows, n_terms)), truth


def communities(truth, seed=0):
    """A graph in which four edges in five stay within a class."""
    chance = np.where(truth[:, None] == truth, 8, 1) / len(truth)
    return sp.csr_matrix(np.random.default_rng(seed).random(chance.shape) < chance, dtype=float)


def test_it_follows_the_graph_along_curved_classes():
    X, truth = make_moons(1000, noise=0.06, random_state=0)
    y = hide(truth, 8)
    model = AutoLabeler().fit(X, y)
    assert accuracy(model, truth, y) > 0.98
    assert max(model.members_, key=model.members_.get) == "graph"
    assert sum(model.members_.values()) == pytest.approx(1)
    assert "graph" in model.reason_


def test_it_leaves_the_graph_when_clusters_cut_across_the_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 20))
    truth = (X[:, 0] > 0).astype(int)
    y = hide(truth, 40)
    model = AutoLabeler().fit(X, y)
    assert accuracy(model, truth, y) > LogisticRegression().fit(X[y >= 0], y[y >= 0]).score(X, truth) - 0.02
    assert accuracy(model, truth, y) > accuracy(LabelSpreading().fit(X, y), truth, y) + 0.1
    assert model.members_.get("graph", 0) < 0.2


def test_a_column_of_noise_in_large_units_does_not_hide_the_others():
    X, truth, y = blobs(900, gap=4, per_class=10)
    X[:, -1] *= 1000
    assert accuracy(AutoLabeler().fit(X, y), truth, y) > 0.97


def test_confidence_and_the_held_out_estimate_come_true():
    X, truth, y = blobs(3000, gap=1.8, per_class=100)
    model = AutoLabeler().fit(X, y)
    assert calibration_error(model.confidence_[y < 0], (model.transduction_ == truth)[y < 0]) < 0.05
    assert model.held_out_.accuracy == pytest.approx(accuracy(model, truth, y), abs=0.06)
    np.testing.assert_array_equal(model.held_out_.numbers, np.flatnonzero(y >= 0))


def test_held_out_labels_show_what_the_unlabeled_rows_add():
    X, _, y = digits()
    model = AutoLabeler().fit(X, y)
    assert model.held_out_.accuracy > model.baseline_held_out_.accuracy


def test_random_labels_on_duplicated_rows_are_not_mistaken_for_skill():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 5)), np.where(np.arange(400) < 100, rng.integers(2, size=400), -1)
    model = AutoLabeler().fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert model.held_out_.accuracy < 0.65
    assert model.confidence_[100:400].mean() < 0.65


def test_rows_unlike_anything_labelled_get_low_confidence():
    X, _, y = blobs(per_class=10)
    strangers = np.random.default_rng(1).normal(size=(100, 5)) + 40 * np.eye(5)[0]
    model = AutoLabeler().fit(np.vstack([X, strangers]), np.append(y, np.full(100, -1)))
    assert np.median(model.confidence_[:300]) > 0.9
    assert model.confidence_[300:].max() < 0.4
    assert model.predict_proba(X[:5] + 1e6).max() < 0.35


def test_wide_sparse_rows_beat_logistic_regression_and_empty_ones_stay_unlabeled():
    X, truth = documents()
    y = hide(truth, 10)
    empty = np.flatnonzero(y < 0)[:5]
    X = sp.diags(1.0 - np.isin(np.arange(len(y)), empty)) @ X
    model = AutoLabeler().fit(X, y)
    narrow = X[:, np.unique(X.indices)]
    supervised = LogisticRegression(C=10).fit(narrow[y >= 0], y[y >= 0]).score(narrow[y < 0], truth[y < 0])
    assert accuracy(model, truth, y) > supervised + 0.1
    assert model.transduction_[empty].tolist() == model.predict(X[empty]).tolist() == [-1] * 5
    assert model.score(X[y < 0], truth[y < 0]) > accuracy(model, truth, y) - 0.01


def test_sparse_rows_may_be_searched_as_they_are():
    X, truth, y = blobs()
    assert accuracy(AutoLabeler(n_components=None).fit(sp.csr_matrix(X), y), truth, y) > 0.97


def test_a_given_graph_and_features_together_beat_either_alone():
    X, truth, y = blobs(900, gap=1.8, per_class=10)
    graph = communities(truth)
    both, edges, features = (AutoLabeler().fit(*given) for given in ((X, y, graph), (None, y, graph), (X, y)))
    assert edges.members_ == {"graph": 1}
    assert accuracy(both, truth, y) > max(accuracy(edges, truth, y), accuracy(features, truth, y))


def test_a_piece_of_a_featureless_graph_without_labels_stays_unlabeled():
    pairs = sp.block_diag([np.ones((2, 2))] * 3)
    assert AutoLabeler().fit(None, [0, -1, 1, -1, -1, -1], graph=pairs).transduction_.tolist() == [0, 0, 1, 1, -1, -1]


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.long
def test_a_thousand_classes_with_one_label_each():
    X, truth, y = blobs(3000, 1000, n_features=16, per_class=1, gap=3)
    model = AutoLabeler().fit(X, y)
    assert accuracy(model, truth, y) > 0.98
    assert model.scores_.values.shape[1] == 32
    assert not hasattr(model, "held_out_")


def test_equal_labels_do_not_impose_equal_shares_but_stated_shares_hold():
    rng = np.random.default_rng(0)
    truth = (rng.random(3000) < 0.1).astype(int)
    X, y = rng.normal(size=(3000, 4)) + 1.8 * truth[:, None], hide(truth, 10)
    assert AutoLabeler().fit(X, y).transduction_.mean() == pytest.approx(0.1, abs=0.04)
    assert AutoLabeler(class_shares={0: 7, 1: 3}).fit(X, y).transduction_.mean() == pytest.approx(0.3, abs=0.03)


def test_the_blend_may_be_chosen_on_a_sample(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ANCHORS", 60)
    monkeypatch.setattr(sample, "DENSE_ROWS", 200)
    X, truth, y = blobs(2000, gap=4, per_class=100)
    model = AutoLabeler().fit(X, y)
    assert len(model.held_out_.y) < 100
    assert accuracy(model, truth, y) > 0.98


@pytest.mark.spark
def test_spark_gives_the_local_result(open_engine):
    X, _, y = blobs(600, gap=3, per_class=8)
    (local, facts), (remote, remote_facts) = (
        learn_on(open_engine(engine, 2), AutoLabeler(), X, y) for engine in ("local", "spark")
    )
    np.testing.assert_allclose(remote, local, atol=0.02)
    assert remote_facts["held_out"].accuracy == facts["held_out"].accuracy


def test_a_second_fit_shows_nothing_of_the_first():
    X, truth, y = digits()
    model = AutoLabeler().fit(X, y)
    assert len(model.held_out_.y) == 50
    assert vars(model.fit(X, hide(truth, 1))).keys() == vars(AutoLabeler().fit(X, hide(truth, 1))).keys()
    assert not hasattr(model, "held_out_")
