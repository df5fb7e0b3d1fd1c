"""AutoLabeler's members, folds and calibration, each against an independent answer."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.special
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.svm import LinearSVC

from benchmarks.measure import brier_score, calibration_error
from sslspark import LabelSpreading
from sslspark.methods.auto import mixtures
from sslspark.methods.auto.inputs import MemberInputs
from sslspark.methods.auto.members import SVM
from sslspark.methods.auto.model import Member
from sslspark.methods.auto.out_of_fold import OutOfFold
from sslspark.methods.auto.readout import FoldedReadout
from sslspark.methods.auto.stacking import Stacking
from sslspark.methods.calibration import likeliest_blend
from sslspark.methods.learners.fitting import fit_linear, logistic, svm
from sslspark.methods.learners.kernel_ridge import kernel_ridge
from sslspark.methods.propagation import base
from sslspark.scores import Scores
from sslspark.solvers.objective import affine
from sslspark.validation import folds as folding
from sslspark.validation.folds import Split
from tests.support import blobs, brute_force_graph, corpus_on


def labelled_rows(n_classes=3):
    X, truth, _ = blobs(120, n_classes, gap=1.5)
    X = X.astype(np.float32)
    return X, truth, MemberInputs(X, X, np.ones(len(X), bool))


def drawn_from(logits, seed=0):
    return (logits + np.random.default_rng(seed).gumbel(size=logits.shape)).argmax(axis=1)


def test_one_propagation_gives_each_folds_closed_form(open_engine, monkeypatch):
    monkeypatch.setattr(base, "VALUES_A_SOLVE", 1)  # so that the classes come in two chunks
    X, _, y = blobs(140, 7, gap=1, per_class=3)
    weights, numbers, watched = brute_force_graph(X, 8), np.flatnonzero(y >= 0), np.arange(0, 140, 3)
    folds = np.arange(len(numbers)) % 3
    corpus = corpus_on(open_engine("local", 3), None, y, sp.csr_matrix(weights))
    readout = FoldedReadout(numbers, y[numbers], folds, watched)
    everyone = Scores.stack(LabelSpreading(alpha=0.9, tol=1e-9)._propagate(corpus, readout)[0].collect())

    degrees = weights.sum(axis=1)
    green = np.linalg.inv(np.eye(140) - 0.9 * weights / np.sqrt(np.outer(degrees, degrees)))
    for fold, found in enumerate(readout.fits):
        kept = numbers[folds != fold]
        expected = green[:, kept] @ np.eye(7)[y[kept]]
        expected /= np.maximum(expected.sum(axis=0), 1e-300)
        np.testing.assert_allclose(found.values, expected[watched], atol=1e-6)
    np.testing.assert_allclose(everyone.values, expected, atol=1e-6)


def test_the_kernel_member_is_kernel_ridge_regression():
    X, y, inputs = labelled_rows()
    member = Member("points", *kernel_ridge(X[:60], y[:60], 3, 0.2, 0.05, 60), 0.2)
    peer = KernelRidge(alpha=0.05, kernel="rbf", gamma=0.2).fit(X[:60], np.eye(3)[y[:60]] - 1 / 3)
    np.testing.assert_allclose(member.scores(inputs), peer.predict(X) + 1 / 3, atol=1e-3)


@pytest.mark.parametrize("n_present", [2, 3])
def test_the_logistic_member_gives_absent_classes_nothing(n_present):
    X, y, _ = labelled_rows(n_present)
    probabilities = fit_linear(logistic, X, y + 1, 4, C=30).probabilities(X)
    # For two classes scikit-learn keeps one vector of weights, which doubles their penalty.
    expected = LogisticRegression(C=30 * (2 if n_present == 2 else 1)).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(probabilities[:, 1 : n_present + 1], expected, atol=0.02)


def test_a_gaussian_step_is_discriminant_analysis(monkeypatch):
    monkeypatch.setattr(mixtures, "SHRINKAGE", 0)
    X, y, _ = labelled_rows()
    mixture = mixtures.TiedGaussians(X)
    member = mixture.fit(np.eye(3, dtype=np.float32)[y], np.arange(3), y[:3], emphasis=1, steps=1)
    found = scipy.special.softmax(affine(X, member.weights) * mixture.overconfidence, axis=1)
    np.testing.assert_allclose(found, LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).predict_proba(X), atol=1e-3)


def test_a_naive_bayes_step_smooths_each_class_toward_the_corpus():
    rng, y = np.random.default_rng(0), np.arange(60) % 3
    counts = rng.poisson(1 + 2 * np.eye(3, 8)[y]).astype(np.float32)
    member = mixtures.NaiveBayes(sp.csr_matrix(counts)).fit(np.eye(3, dtype=np.float32)[y], y[:0], y[:0], 1, steps=1)
    own = np.stack([counts[y == label].sum(axis=0) / counts[y == label].sum() for label in range(3)])
    rates = 0.7 * own + 0.3 * counts.sum(axis=0) / counts.sum()
    np.testing.assert_allclose(
        member.probabilities(counts), scipy.special.softmax(counts @ np.log(rates).T, 1), atol=1e-4
    )


def test_the_blend_recovers_the_weights_that_made_the_labels():
    scores = np.random.default_rng(1).normal(size=(3, 4000, 4)).astype(np.float32)
    y = drawn_from(2 * scores[0] + 0.5 * scores[2])
    weights = likeliest_blend(scores, y, np.ones(3)).weights
    np.testing.assert_allclose(weights, [2, 0, 0.5], atol=0.2)


@pytest.mark.parametrize("fits_shares", [False, True])
def test_a_folds_labels_do_not_reach_its_own_estimate(open_engine, fits_shares):
    X, _, y = blobs(160, 4, per_class=15)
    corpus = corpus_on(open_engine("local"), X, y)
    split = Split.of(corpus, corpus.sample(100), 3, 60)
    rng, folds = np.random.default_rng(1), split.folds[split.tested]
    held_out, surveyed = (rng.normal(size=(3, n_rows, 4)).astype(np.float32) for n_rows in (60, 100))
    members = OutOfFold(list("abc"), np.ones(3), np.ones(3), held_out, surveyed, surveyed)
    y = drawn_from(2 * held_out[0])
    before, after = (
        Stacking(corpus, members, split, labels, "estimated", fits_shares).cross_validate().held_out.values
        for labels in (y, np.where(folds == 0, (y + 1) % 4, y))
    )
    np.testing.assert_array_equal(before[folds == 0], after[folds == 0])
    assert not np.allclose(before[folds == 1], after[folds == 1])


def test_a_class_within_one_fold_does_not_judge_the_members():
    assert folding.testable_rows(np.array([0, 0, 1, 1, 2]), np.array([0, 1, 0, 0, 1])).tolist() == [
        True,
        True,
        False,
        False,
        False,
    ]


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_labels_drawn_by_class_give_the_corpus_its_true_log_odds(share):
    rng, y = np.random.default_rng(0), np.arange(40_000) % 2

    def scores(classes):
        x = rng.normal(size=len(classes)) + np.where(classes, 1.5, -1.5)
        return np.outer(x, [-1, 1])[None].astype(np.float32)

    blend = likeliest_blend(scores(y), y, np.ones(1), scores(rng.random(50_000) < share))
    # For unit Gaussians at -1.5 and 1.5, the log-odds are 3 x + logit(share).
    assert 2 * blend.weights[0] == pytest.approx(3, abs=0.2)
    assert np.diff(blend.bias)[0] == pytest.approx(scipy.special.logit(share), abs=0.2)


@pytest.mark.parametrize("n_present", [2, 3])
def test_the_svm_member_chooses_as_its_svm_does(n_present):
    X, y, _ = labelled_rows(n_present)
    expected = LinearSVC(C=0.5).fit(X, y + 1).predict(X)
    assert (fit_linear(svm, X, y + 1, 4, **SVM).probabilities(X).argmax(axis=1) == expected).mean() > 0.97


def test_the_measures_of_calibration():
    probabilities, y = np.random.default_rng(0).dirichlet(np.ones(3), 50), np.arange(50) % 3
    assert brier_score(probabilities, y) == pytest.approx(brier_score_loss(y, probabilities))
    confidence, correct = np.array([0.9, 0.9, 0.5, 0.5]), np.array([True, False, True, True])
    assert calibration_error(confidence, correct) == pytest.approx((0.4 + 0.5) / 2)
