"""Mixtures fitted by EM, against closed forms and scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from sslspark import InputError
from sslspark.methods.generative.gaussian_mixture import GaussianMixtureEM
from sslspark.methods.generative.naive_bayes import NaiveBayesEM
from tests.support import blobs, digits, hide, learn_on

KINDS = ["full", "tied", "diag", "spherical"]


def topics(n_rows=1500, n_classes=3, n_terms=2000, per_class=2, seed=0):
    """Short texts, in which a third of the words belong to the topic."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n_rows) % n_classes
    rates = rng.dirichlet(np.full(n_terms, 0.1), n_classes) + 2 * rng.dirichlet(np.ones(n_terms))
    counts = rng.multinomial(rng.integers(15, 60, n_rows), rates[truth] / 3)
    return sp.csr_matrix(counts.astype(float)), truth, hide(truth, per_class, seed)


def accuracy(model, X, truth, y):
    return (model.fit(X, y).transduction_ == truth)[y < 0].mean()


def assert_never_falls(objectives):
    assert len(objectives) > 1
    assert np.diff(objectives).min() > -1e-6


@pytest.mark.parametrize("kind", KINDS)
def test_with_next_to_no_labels_the_fit_is_the_unsupervised_one(kind):
    X, _, y = blobs(3000, gap=3, n_features=3, per_class=2)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    settings = {"covariance_type": kind, "tol": 1e-7}
    ours = GaussianMixtureEM(unlabeled_weight=1e9, shrinkage=0, class_shares=None, **settings).fit(X, y)
    means = [X[y == label].mean(axis=0) for label in range(3)]
    theirs = GaussianMixture(3, means_init=means, random_state=0, **settings).fit(X)
    assert np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).mean() < 1e-3
    assert ours.objectives_[-1] == pytest.approx(theirs.score(X), abs=5e-3)


@pytest.mark.parametrize(
    ("kind", "peer"), [("tied", LinearDiscriminantAnalysis(solver="lsqr")), ("diag", GaussianNB())]
)
def test_without_unlabeled_rows_the_gaussians_are_the_closed_form(kind, peer):
    X, truth, _ = blobs(200, gap=2)
    ours = GaussianMixtureEM(covariance_type=kind, shrinkage=0).fit(X, truth)
    np.testing.assert_allclose(ours.predict_proba(X), peer.fit(X, truth).predict_proba(X), atol=1e-4)


def test_weighted_em_reaches_the_fixed_point_of_the_textbook_steps():
    X, _, y = blobs(300, n_classes=2, n_features=2, gap=3, per_class=10)
    given, weights = np.eye(2)[y[y >= 0]], np.where(y >= 0, 1, 2 * 20 / 280)
    soft = np.zeros((300, 2))
    for _ in range(100):
        soft[y >= 0] = given
        logs = np.column_stack(
            [
                np.log(own.sum())
                + multivariate_normal(own @ X / own.sum(), np.cov(X.T, aweights=own, ddof=0)).logpdf(X)
                for own in soft.T * weights
            ]
        )
        soft = np.exp(logs - logsumexp(logs, axis=1, keepdims=True))
    ours = GaussianMixtureEM(unlabeled_weight=2, shrinkage=0, class_shares=None, tol=1e-9).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), soft, atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shares", ["estimated", "equal"])
def test_the_gaussian_objective_never_falls(kind, shares):
    X, _, y = blobs(900, gap=2)
    settings = {"components_per_class": 2, "sample_size": 300, "max_passes": 6, "tol": 1e-5}
    model = GaussianMixtureEM(covariance_type=kind, class_shares=shares, **settings).fit(X, y)
    assert_never_falls(model.objectives_)
    assert_never_falls(model.corpus_objectives_)


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1}, {"alpha": 0.1, "length": 20}, {"length": None}])
def test_the_multinomial_objective_never_falls(settings):
    X, _, y = topics(600)
    model = NaiveBayesEM(sample_size=200, max_passes=6, tol=1e-5, **settings).fit(X, y)
    assert_never_falls(model.objectives_)
    assert_never_falls(model.corpus_objectives_)


@pytest.mark.parametrize(("ours", "alpha"), [(NaiveBayesEM(), 1), (NaiveBayesEM(alpha=0.03), 0.03)])
def test_without_unlabeled_rows_it_is_multinomial_naive_bayes(ours, alpha):
    X, truth, _ = topics(300)
    expected = MultinomialNB(alpha=alpha).fit(X[:20], truth[:20]).predict_proba(X)
    np.testing.assert_allclose(ours.fit(X[:20], truth[:20]).predict_proba(X), expected, atol=1e-6)


def test_a_weight_of_zero_is_supervised():
    X, _, y = topics(300)
    expected = MultinomialNB().fit(X[y >= 0], y[y >= 0]).predict_proba(X)
    np.testing.assert_allclose(NaiveBayesEM(unlabeled_weight=0).fit(X, y).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize(("method", "task"), [(GaussianMixtureEM, digits), (NaiveBayesEM, topics)])
def test_unlabeled_rows_help(method, task):
    assert accuracy(method(), *task()) > accuracy(method(unlabeled_weight=0), *task()) + 0.05


def test_several_components_fit_classes_that_one_cannot():
    rng = np.random.default_rng(0)
    blob = np.arange(900) % 6
    X, y = 8.0 * blob[:, None] + rng.normal(size=(900, 1)), hide(blob, 3)
    task = X, blob % 2, np.where(y < 0, -1, y % 2)
    assert accuracy(GaussianMixtureEM(), *task) < 0.8
    assert accuracy(GaussianMixtureEM(components_per_class=3), *task) > 0.98


def test_class_shares_are_fixed_or_follow_the_corpus():
    X, truth, y = blobs(1200, n_classes=2)
    kept = (truth == 0) | (y >= 0) | (np.arange(1200) < 120)
    assert GaussianMixtureEM(class_shares=None).fit(X[kept], y[kept]).shares_[0] > 0.75
    np.testing.assert_allclose(GaussianMixtureEM(class_shares={0: 1, 1: 3}).fit(X, y).shares_, [0.25, 0.75])


@pytest.mark.parametrize(("method", "task"), [(GaussianMixtureEM, lambda: blobs(900, gap=3)), (NaiveBayesEM, topics)])
def test_passes_over_blocks_give_the_result_of_one_block(open_engine, method, task):
    X, _, y = task()
    (one, _), (many, facts) = (learn_on(open_engine("local", n), method(sample_size=300), X, y) for n in (1, 7))
    assert facts["corpus_objectives"]
    np.testing.assert_allclose(many, one, atol=1e-3)


@pytest.mark.parametrize("method", [GaussianMixtureEM, NaiveBayesEM])
def test_a_million_sparse_columns_and_an_empty_row(method):
    X, truth, y = topics(300, n_terms=300, per_class=5)
    X = sp.csr_matrix((X.data, X.indices * 3000, np.append(X.indptr, [X.nnz])), (301, 1_000_000))
    labels = method().fit(X, np.append(y, -1)).transduction_
    assert labels[-1] == -1
    assert (labels[:-1] == truth).mean() > 0.8


@pytest.mark.parametrize("method", [GaussianMixtureEM, NaiveBayesEM])
def test_a_far_row_has_low_confidence(method):
    X, _, y = blobs()
    assert method().fit(np.abs(X), y).predict_proba([[1e6, 0, 0, 0, 0]]).max() < 0.35


def test_units_a_constant_column_a_sentinel_and_copies_do_no_harm():
    X, truth, y = blobs(600)
    expected = GaussianMixtureEM().fit(X, y).transduction_
    np.testing.assert_array_equal(GaussianMixtureEM().fit(X * [1e6, 1, 1, 1e-3, 1], y).transduction_, expected)
    X = np.column_stack([X, np.ones(600)])
    X[np.flatnonzero(y < 0)[0], 1] = 99999999999
    assert accuracy(GaussianMixtureEM(), X, truth, y) > 0.99
    copies = np.tile(X[np.flatnonzero(y < 0)[1]], (1000, 1))
    labels = GaussianMixtureEM().fit(np.vstack([X, copies]), np.append(y, [-1] * 1000)).transduction_
    assert (labels[:600] == truth).mean() > 0.98


@pytest.mark.long
def test_a_thousand_classes_with_one_label_each():
    assert accuracy(GaussianMixtureEM(), *blobs(3000, n_classes=1000, n_features=12, per_class=1)) > 0.95


def test_bad_input_is_refused_by_name():
    X, _, y = blobs()
    with pytest.raises(InputError, match=r"Negative values in data cannot be counts: feature \d holds -"):
        NaiveBayesEM().fit(X, y)
    with pytest.raises(InputError, match="Negative values"):
        NaiveBayesEM().fit(np.abs(X), y).predict(X)
    with pytest.raises(InputError, match="every labelled row is empty"):
        NaiveBayesEM().fit(np.abs(X) * (y < 0)[:, None], y)
    with pytest.raises(InputError, match="n_components='auto' scales"):
        GaussianMixtureEM(n_components=None).fit(sp.eye(300, 5000, format="csr"), y)
    with pytest.raises(InputError, match="covariance_type='tied' scales"):
        GaussianMixtureEM(covariance_type="full", components_per_class=10**6).fit(X, y)


def test_stopping_early_is_reported():
    X, _, y = blobs(gap=2)
    with pytest.warns(ConvergenceWarning):
        assert not GaussianMixtureEM(max_iter=1).fit(X, y).converged_


def test_a_few_huge_values_do_not_hide_a_column():
    X, truth, y = blobs(3000, n_classes=2, n_features=2)
    X[:, 0] = np.random.default_rng(1).normal(size=3000)
    X[np.flatnonzero(y < 0)[:16:2], 1] = [150, -150] * 4
    assert accuracy(GaussianMixtureEM(), X, truth, y) > 0.98
