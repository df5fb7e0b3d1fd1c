"""TSVM and entropy regularisation, as their users meet them."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import LinearConstraint, minimize
from sklearn.datasets import make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from sslspark import TSVM, EntropyRegularizedLogistic, InputError
from sslspark.methods.margin import problem
from tests.support import CONNECT, SPARK, blobs, digits, hide, learn_on

both_methods = pytest.mark.parametrize("method", [TSVM, EntropyRegularizedLogistic])
SHARP = {"smoothing": 1e-3, "tol": 1e-7, "max_iter": 500}


@pytest.fixture
def small_samples(monkeypatch):
    """Makes a few thousand rows take the path of a large corpus."""
    monkeypatch.setattr(problem, "SAMPLE_ROWS", 300)
    monkeypatch.setattr(problem, "FEWEST_SAMPLE_ROWS", 300)


def standardised(X):
    return (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())


def documents(n_rows=600, n_columns=1_000_000):
    """Word counts: half of a row's words come from its class's 200, and half from 200 that both use."""
    rng, truth = np.random.default_rng(0), np.arange(n_rows) % 2
    topics = np.where(rng.random((n_rows, 30)) < 0.5, truth[:, None], 2)
    words = (200 * topics + rng.integers(200, size=topics.shape)) * (n_columns // 600)
    X = sp.csr_matrix((np.ones(words.size), (np.repeat(np.arange(n_rows), 30), words.ravel())), (n_rows, n_columns))
    return X, truth, hide(truth, 4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_without_unlabeled_weight_tsvm_is_the_supervised_svm(kernel):
    X, _, y = blobs(120, 2, gap=2, per_class=20)
    X, settings = standardised(X), {"kernel": kernel, "C": 3.0} | ({"gamma": 0.7} if kernel == "rbf" else {})
    ours, theirs = TSVM(unlabeled_weight=0, **settings, **SHARP).fit(X, y), SVC(tol=1e-8, **settings)
    np.testing.assert_allclose(
        ours.decision_function(X), theirs.fit(X[y >= 0], y[y >= 0]).decision_function(X), atol=0.02
    )


def test_without_unlabeled_weight_entropy_is_logistic_regression():
    X, _, y = blobs(gap=2, per_class=10)
    X = standardised(X)
    ours = EntropyRegularizedLogistic(unlabeled_weight=0, C=5.0, tol=1e-6).fit(X, y)
    theirs = LogisticRegression(C=5.0, tol=1e-9).fit(X[y >= 0], y[y >= 0])
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-3)


def test_a_tiny_kernel_problem_matches_cccp_on_the_dual():
    """Each unlabeled row appears under both labels, and one more example, their mean, carries the constraint."""
    X, _, y = blobs(24, 2, 2, gap=3, per_class=3, seed=2)
    y[np.flatnonzero(y == 0)[0]] = -1
    C, s, gamma = 2.0, -0.2, 0.2
    given, free, kernel = np.flatnonzero(y >= 0), np.flatnonzero(y < 0), rbf_kernel(X, gamma=gamma)
    signs = np.concatenate([2 * y[given] - 1, np.ones(len(free)), -np.ones(len(free))])
    examples = np.vstack([np.eye(len(X))[np.concatenate([given, free, free])], (y < 0) / len(free)])
    gram, targets = examples @ kernel @ examples.T, np.append(signs, signs[: len(given)].mean())
    is_free = np.arange(len(signs)) >= len(given)
    caps = np.where(is_free, C * len(given) / len(free), C)
    f = SVC(C=C, gamma=gamma).fit(X[given], y[given]).decision_function(X)
    for _ in range(8):
        f += targets[-1] - f[free].mean()
        beta = caps * (is_free & (signs * (examples[:-1] @ f) < s))
        bounds = [*np.sort(signs[:, None] * np.column_stack([-beta, caps - beta])), (None, None)]
        alpha = minimize(
            lambda a: (a @ gram @ a / 2 - targets @ a, gram @ a - targets),
            np.zeros(len(targets)),
            jac=True,
            method="SLSQP",
            bounds=bounds,
            constraints=LinearConstraint(np.ones(len(targets)), 0, 0),
            options={"ftol": 1e-12, "maxiter": 500},
        ).x
        f = kernel @ examples.T @ alpha
    f += targets[-1] - f[free].mean()
    ours = TSVM(C=C, ramp=s, gamma=gamma, class_shares="labels", n_stages=1, **SHARP).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), f, atol=0.02)


@pytest.mark.parametrize("optimizer", ["cccp", "gradient"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("shares", [[0.3, 0.7], [0.5, 0.3, 0.2]])
def test_the_balance_constraint_holds_over_every_row(small_samples, shares, kernel, optimizer):
    X, _, y = blobs(1500, len(shares), gap=3)
    model = TSVM(kernel=kernel, optimizer=optimizer, n_landmarks=60, class_shares=dict(enumerate(shares))).fit(X, y)
    means = np.atleast_1d(model.decision_function(X[y < 0]).mean(axis=0))
    np.testing.assert_allclose(means, 2 * np.array(shares[-len(means) :]) - 1, atol=1e-3)
    assert (np.diff(model.objectives_) <= 0).all()


def test_passes_over_the_corpus_reach_the_objective_of_all_its_rows(request):
    X, _, y = blobs(4000, 2, 20, gap=3, per_class=10)
    X, model = standardised(X), TSVM(kernel="linear", class_shares="equal", tol=1e-4)
    whole = model.fit(X, y).objectives_[-1], model.transduction_
    request.getfixturevalue("small_samples")
    objectives = model.fit(X, y).objectives_
    assert objectives[0] > 1.03 * whole[0]
    assert objectives[-1] == pytest.approx(whole[0], rel=0.01)
    assert (model.transduction_ == whole[1]).mean() > 0.99


@pytest.mark.parametrize(
    "model",
    [TSVM(), TSVM(optimizer="switching"), TSVM(optimizer="gradient"), EntropyRegularizedLogistic()],
    ids=repr,
)
def test_unlabeled_documents_help_and_a_million_columns_stay_sparse(model):
    X, truth, y = documents()
    accuracy = (model.fit(X, y).transduction_ == truth).mean()
    assert model.model_.classifier.weights.size < 2000
    assert accuracy > 0.97 > 0.9 > (type(model)(unlabeled_weight=0).fit(X, y).transduction_ == truth).mean()


@both_methods
def test_unlabeled_digits_help(method):
    X, truth, y = digits()
    errors = [(method(unlabeled_weight=w, n_landmarks=300).fit(X, y).transduction_ != truth).mean() for w in (0, 1)]
    assert errors[1] < 0.8 * errors[0]


def test_a_few_landmarks_separate_rings():
    X, truth = make_circles(2000, noise=0.05, factor=0.4, random_state=0)
    model = TSVM(n_landmarks=40, gamma=3.0).fit(X, hide(truth, 5))
    assert model.model_.features.landmarks.shape == (40, 2)
    assert (model.transduction_ == truth).mean() > 0.99


def test_label_switching_gives_the_stated_counts():
    X, _, y = blobs(600, gap=2)
    found = TSVM(optimizer="switching", class_shares={0: 5, 1: 3, 2: 2}).fit(X, y).transduction_
    np.testing.assert_allclose(np.bincount(found) / 600, [0.5, 0.3, 0.2], atol=0.03)


@both_methods
def test_estimated_shares_cope_with_fifty_to_one(method):
    X, truth, _ = blobs(2000, 2)
    kept = (truth == 0) | (np.arange(2000) < 40)
    X, truth = X[kept], truth[kept]
    assert (method(n_landmarks=100).fit(X, hide(truth, 3)).transduction_ == truth).mean() > 0.97


@both_methods
def test_more_classes_than_a_row_keeps(method):
    X, truth, y = blobs(600, 60, 20, gap=3, per_class=1)
    assert (method(n_landmarks=200).fit(X, y).transduction_ == truth).mean() > 0.97


@both_methods
def test_an_empty_row_gets_no_label_and_a_far_one_little_confidence(method):
    X, _, y = documents(n_columns=2000)
    model = method().fit(sp.vstack([X, sp.csr_matrix((1, 2000))]), np.append(y, -1))
    assert model.transduction_[-1] == -1
    X, _, y = blobs()
    assert method().fit(X, y).predict_proba(X[:1] + 1e6).max() < 0.4


@both_methods
def test_empty_blocks_and_more_labels_than_the_sample_holds(open_engine, small_samples, method):
    X, truth, y = blobs(8, 2, per_class=2)
    assert (learn_on(open_engine("local", 12), method(), X, y)[0].argmax(axis=1) == truth).all()
    X, truth, _ = blobs(2000, gap=4)
    model = method(n_landmarks=50).fit(X, truth)
    assert model.n_passes_ > 1
    assert model.score(X, truth) > 0.98


@pytest.mark.parametrize(
    ("kind", "model", "data"),
    [
        pytest.param(*SPARK.values, TSVM(n_landmarks=50), blobs(1000, gap=4), marks=SPARK.marks),
        pytest.param(*SPARK.values, TSVM(tol=0.01), documents(n_columns=2000), marks=SPARK.marks),
        pytest.param(*SPARK.values, EntropyRegularizedLogistic(), blobs(1000, gap=4), marks=SPARK.marks),
        pytest.param(*CONNECT.values, TSVM(kernel="linear"), blobs(1000, 2, gap=4), marks=CONNECT.marks),
    ],
)
def test_the_engines_agree(open_engine, small_samples, kind, model, data):
    X, _, y = data
    (local, _), (remote, facts) = (learn_on(open_engine(name, 2), model, X, y) for name in ("local", kind))
    assert facts["n_passes"] >= 1
    np.testing.assert_allclose(remote, local, atol=0.01)


def test_stopping_early_is_reported():
    X, _, y = blobs(gap=2)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not TSVM(max_iter=1, tol=1e-9).fit(X, y).converged_


@pytest.mark.parametrize(
    ("settings", "n_rows", "message"),
    [
        ({"ramp": 0.3}, 30, "ramp must be"),
        ({"kernel": "linear", "gamma": 1.0}, 30, "gamma has no effect"),
        ({"n_landmarks": 20_000}, 30, "to 10,000"),
        ({"optimizer": "switching"}, 100_001, "optimizer='cccp' scales"),
        ({"optimizer": "switching", "class_shares": None}, 30, "cannot be None"),
        ({"class_shares": {0: 1.0}}, 30, "class_shares must name"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, n_rows, message):
    X, _, y = blobs(n_rows)
    with pytest.raises(InputError, match=message):
        TSVM(**settings).fit(X, y)


@pytest.mark.parametrize("n_classes, reduced", [(20, False), (40, True)])
def test_many_classes_of_wide_rows_are_reduced(monkeypatch, n_classes, reduced):
    monkeypatch.setattr("sslspark.methods.margin.machine.MANY_WEIGHTS", 100)
    truth = np.arange(4 * n_classes) % n_classes
    X = sp.csr_matrix((np.ones(len(truth)), (np.arange(len(truth)), 7 * truth)), (len(truth), 2000))
    model = TSVM().fit(X, np.where(np.arange(len(truth)) < n_classes, truth, -1))
    assert (model.model_.features.projection.basis is not None) == reduced
    assert np.array_equal(model.transduction_, truth)
