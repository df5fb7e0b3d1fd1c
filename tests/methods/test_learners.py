"""The trees, the kernel on many labels and the lookup, each against an independent answer."""

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics.pairwise import rbf_kernel as peer_kernel
from sklearn.naive_bayes import CategoricalNB
from sklearn.tree import DecisionTreeClassifier

from sslspark.arrays import membership
from sslspark.decision.priors import CONCENTRATIONS, is_drawn_by_class, likely_prior
from sslspark.methods.auto.columns import Table
from sslspark.methods.learners import kernel_ridge as kernels
from sslspark.methods.learners import lookup as lookups
from sslspark.methods.learners import trees
from sslspark.methods.learners.classifiers import Linear
from tests.support import blobs


def rows(n_rows=300, n_classes=3):
    X, truth, _ = blobs(n_rows, n_classes, gap=1.5)
    return X.astype(np.float32), truth


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_forest_votes_as_its_trees_do(monkeypatch, splitter):
    grown = []

    def remembered(**settings):
        grown.append(DecisionTreeClassifier(**settings))
        return grown[-1]

    monkeypatch.setattr("sklearn.tree.DecisionTreeClassifier", remembered)
    monkeypatch.setattr(trees, "WALKS_AT_ONCE", 700)
    X, y = rows()
    shares = trees.fit_forest(X[:200], y[:200], 3, 10, seed=0, splitter=splitter)[0].probabilities(X)
    np.testing.assert_allclose(shares, np.mean([np.eye(3)[tree.predict(X)] for tree in grown], axis=0), atol=1e-6)


def test_a_forest_of_bounded_trees_uses_every_label(monkeypatch):
    monkeypatch.setattr(trees, "TREE_ROWS", 40)
    X, y = np.arange(120, dtype=np.float32)[:, None], np.arange(120)
    forest = trees.fit_forest(X, y, 120, 40, seed=0)[0]
    assert len(forest.columns) == 40 * 79
    assert (np.diag(forest.probabilities(X)) > 0).all()


@pytest.mark.parametrize("n_present", [2, 3])
def test_boosted_trees_give_scikit_learns_probabilities(n_present):
    X, y = rows(n_classes=n_present)
    found = trees.fit_boosted(X, y + 1, 5, seed=0, max_iter=12).probabilities(X)
    expected = HistGradientBoostingClassifier(random_state=0, max_iter=12, **trees.BOOSTING).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(found[:, 1 : n_present + 1], expected, atol=1e-5)


def test_more_labels_than_landmarks_give_nystroems_closed_form():
    X, y = rows(600)
    linear, landmarks = kernels.kernel_ridge(X, y, 3, 0.1, 0.05, 150)
    kernel, gram = (peer_kernel(part.astype(float), landmarks, gamma=0.1) for part in (X, landmarks))
    system = kernel.T @ kernel + 0.05 * (gram + kernels.JITTER * np.eye(150))
    expected = np.linalg.solve(system, kernel.T @ (np.eye(3)[y] - 1 / 3))
    np.testing.assert_allclose(kernel @ linear.weights[:-1], kernel @ expected, atol=0.02)


def test_the_lookup_is_naive_bayes_with_the_pull_that_it_chose(monkeypatch):
    monkeypatch.setattr(lookups, "PULLS", np.array([2.0]))
    y = np.arange(200) % 2
    codes = np.random.default_rng(0).integers(4, size=200) + 2 * y
    X = membership(codes, 6)
    expected = CategoricalNB(alpha=1).fit(codes[:, None], y).predict_proba(codes[:, None])
    np.testing.assert_allclose(Linear(lookups.lookup(X, y, (6,))).probabilities(X), expected, atol=1e-5)


def test_the_lookup_silences_a_column_of_noise():
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    weights = lookups.lookup(membership(rng.integers(80, size=300), 80), y, (80,))
    assert np.abs(weights[:-1]).max() < 1e-3


def test_the_likely_prior_is_the_posterior_mean():
    counts = np.array([9, 2, 4, 1])
    evidence = np.array([stats.dirichlet_multinomial.pmf(counts, [pull] * 4, 16) for pull in CONCENTRATIONS])
    means = (counts + CONCENTRATIONS[:, None]) / (16 + 4 * CONCENTRATIONS[:, None])
    np.testing.assert_allclose(likely_prior(np.append(counts, 0)), [*(evidence @ means / evidence.sum()), 0])


def test_columns_are_chosen_by_the_labels_and_lose_their_units():
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    X = rng.normal(size=(2000, 200))
    X[:, 150] = np.abs(X[:, 150]) * (1 + 3 * y) * rng.choice([-1, 1], 2000)  # only its spread tells
    labelled = np.arange(2000) < 120
    (plain, before), (_, after) = (Table(one, labelled).chosen(np.arange(120), y[:120]) for one in (X, X * 1e4 + 1e6))
    assert 150 in plain.columns and len(plain.columns) < 60
    np.testing.assert_allclose(before, after, atol=1e-3)
    np.testing.assert_array_equal(plain.of(X), before)


def test_even_counts_show_a_draw_by_class():
    draws = np.random.default_rng(0).multinomial(50, np.full(10, 0.1), 500)
    assert np.mean(list(map(is_drawn_by_class, draws))) < 0.03 and is_drawn_by_class(np.full(10, 5))
