"""Self-training, co-training and multiview learning, against independent answers."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC, LinearSVC

import sslspark
from sslspark import InputError
from sslspark.corpus import Rows
from sslspark.methods.learners import fitting
from sslspark.methods.learners.wrapped import ESTIMATORS, LINEAR, Learner
from sslspark.methods.pseudo_labelling.co_training import CoTraining
from sslspark.methods.pseudo_labelling.multiview import MultiviewClassifier
from sslspark.methods.pseudo_labelling.self_training import SelfTraining
from tests.support import CONNECT, SPARK, as_table, blobs, digits, hide, learn_on

TEXTBOOK = {"relabel": False, "class_shares": None, "unlabeled_weight": None}
HALVES = {"left": slice(0, 64), "right": slice(64, None)}
every_method = pytest.mark.parametrize("method", [SelfTraining, CoTraining, MultiviewClassifier])


class NearestMean(ClassifierMixin, BaseEstimator):
    """Gives labels and nothing more."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.means_ = np.array([X[y == label].mean(axis=0) for label in self.classes_])
        return self

    def predict(self, X):
        return self.classes_[((X[:, None] - self.means_) ** 2).sum(axis=2).argmin(axis=1)]


def accuracy(model, X, truth, y):
    return (model.fit(X, y).transduction_ == truth)[y < 0].mean()


def paired_digits():
    """Two images of the same digit in each row: views that are independent, given the class."""
    X, truth, _ = digits()
    partner = np.arange(len(X))
    for label in range(10):
        partner[truth == label] = np.random.default_rng(label).permutation(partner[truth == label])
    return np.hstack([X, X[partner]]), truth, hide(truth, 2)


def documents():
    rng, truth = np.random.default_rng(0), np.arange(300) % 2
    words = [rng.integers(60, size=8) + 50 * label for label in truth]
    return [" ".join(f"w{word}" for word in row) for row in words], truth, hide(truth, 2)


def fit_learner(kind, X, y, n_classes, weights):
    learner = Learner.prepare(kind, Rows(np.arange(len(y)), X, y), n_classes, seed=0)
    return learner.model(learner.fit(learner.inputs(X)[0], y, weights))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("learner", [*LINEAR, *ESTIMATORS])
def test_named_learners_weigh_rows_and_never_predict_an_absent_class(learner, n_classes):
    X, truth, _ = blobs(90, n_classes)
    scores = fit_learner(learner, X, truth + 1, n_classes + 2, np.ones(90)).scores(X)
    assert (scores.winners()[0] == truth + 1).mean() > 0.97
    assert scores.distributions(n_classes + 2)[:, [0, -1]].max() < 1e-9
    if learner != "neighbours":
        twice, y, weights = np.vstack([X, X]), np.append(truth, (truth + 1) % n_classes), np.repeat([0.01, 1], 90)
        assert (fit_learner(learner, twice, y, n_classes, weights).scores(X).winners()[0] == y[90:]).mean() > 0.97


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
def test_ridge_is_scikit_learns(layout):
    X, y, _ = blobs(60, gap=2)
    weights = np.random.default_rng(0).uniform(0.1, 1, 60)
    peer = Ridge(fitting.RIDGE).fit(X, fitting.RIDGE_SHARPNESS * np.eye(3)[y], weights)
    np.testing.assert_allclose(fitting.ridge(layout(X), y, weights), [*peer.coef_.T, peer.intercept_], atol=5e-3)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"criterion": "threshold", "threshold": 0.8}, {"threshold": 0.8}),
        ({"k": 20}, {"criterion": "k_best", "k_best": 20}),
    ],
)
def test_the_textbook_procedure_is_scikit_learns(ours, theirs):
    X, _, y = blobs(gap=2)
    model = SelfTraining(estimator=LogisticRegression(), max_iter=5, **ours, **TEXTBOOK)
    peer = SelfTrainingClassifier(LogisticRegression(tol=1e-10), max_iter=5, **theirs).fit(X, y)
    model.set_params(estimator__tol=1e-10).fit(X, y)
    assert model.n_taught_[-1] == (peer.labeled_iter_ > 0).sum()
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-4)


def test_co_training_is_the_textbook_procedure():
    X, _, y = blobs(120, 2, 4, gap=2)
    views, known, left = [[0, 2], [1, 3]], [y.copy(), y.copy()], np.flatnonzero(y < 0)

    def train():
        return [
            GaussianNB(var_smoothing=1).fit(X[own >= 0][:, view], own[own >= 0])
            for view, own in zip(views, known, strict=True)
        ]

    for _ in range(4):
        opinions = [each.predict_proba(X[left][:, view]) for each, view in zip(train(), views, strict=True)]
        picks = [np.argsort(-opinion.max(axis=1))[:25] for opinion in opinions]
        for opinion, picked, other in zip(opinions, picks, known[::-1], strict=True):
            other[left[picked]] = opinion[picked].argmax(axis=1)
        left = np.delete(left, np.concatenate(picks))
        if len(left) == 0:
            break
    named = dict(zip("ab", views, strict=True))
    model = CoTraining(estimator=GaussianNB(var_smoothing=1), views=named, k=25, max_iter=4, **TEXTBOOK).fit(X, y)
    for member, expected in zip(model.model_.members, train(), strict=True):
        np.testing.assert_allclose(member.classifier.estimator.theta_, expected.theta_)


def three_views(**settings):
    """A fitted linear model, and each view's design and fitted scores, with the design built independently."""
    X, _, y = blobs(80, 3, 6, gap=2)
    views = {"a": [0, 3], "b": [1, 4], "c": [2, 5]}
    model = MultiviewClassifier(views=views, kernel="linear", alpha=0.3, class_shares=None, **settings).fit(X, y)
    parts = [X[:, columns] - X[:, columns].mean(axis=0) for columns in views.values()]
    designs = [np.column_stack([part / np.sqrt(part.var(axis=0).sum()), np.ones(80)]) for part in parts]
    return model.predict_proba(X), np.array(designs), y


@pytest.mark.parametrize("agreement", ["scores", "labels"])
def test_multiview_reaches_the_minimum_of_its_documented_objective(agreement):
    probabilities, designs, y = three_views(agreement=agreement, unlabeled_weight=1.5, tol=1e-6, max_iter=1000)

    def objective(flat, weight):
        weights = flat.reshape(3, 3, 3)
        f = designs @ weights
        own = ((f[:, y >= 0] - np.eye(3)[y[y >= 0]]) ** 2).sum() + 0.3 * (weights[:, :-1] ** 2).sum()
        f = f[:, y < 0]
        if agreement == "scores":
            disagreement = sum(((f[u] - f[v]) ** 2).sum(axis=1) for u, v in [(0, 1), (0, 2), (1, 2)]) / 2
        else:
            costs = ((f[:, :, None] - np.eye(3)) ** 2).sum(axis=(0, 3))
            disagreement = -0.3 * scipy.special.logsumexp(-costs / 0.3, axis=1)
        return own + weight * (y >= 0).sum() * disagreement.mean()

    best = np.zeros(27)
    for weight in (0, 1.5):
        best = scipy.optimize.minimize(objective, best, args=(weight,)).x
    expected = softmax(10 * (designs @ best.reshape(3, 3, 3)).mean(axis=0), axis=1)
    np.testing.assert_allclose(probabilities, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("model", "data", "gain"),
    [
        (SelfTraining(), digits, 0.03),
        (SelfTraining(criterion="threshold"), digits, 0.02),
        (CoTraining(views=HALVES), paired_digits, 0.05),
        (MultiviewClassifier(views=HALVES), paired_digits, 0.05),
        (MultiviewClassifier(views=HALVES, agreement="scores"), paired_digits, 0.02),
    ],
)
def test_unlabeled_rows_help(model, data, gain):
    assert accuracy(model, *data()) > accuracy(clone(model).set_params(unlabeled_weight=0), *data()) + gain


@pytest.mark.parametrize("learner", [SVC(), LinearSVC(), NearestMean(), make_pipeline(StandardScaler(), LinearSVC())])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_learners_without_probabilities(learner, n_classes):
    model = SelfTraining(estimator=learner)
    assert accuracy(model, *blobs(n_classes=n_classes)) > 0.98
    assert model.n_taught_[-1] == 300 - 3 * n_classes
    assert not hasattr(learner, "classes_")


def test_class_weights_are_keyed_by_the_users_labels():
    X, _, y = blobs(n_classes=2, gap=1, per_class=20)
    names = np.array(["no", "yes", None], dtype=object)
    model = SelfTraining(estimator=LogisticRegression(class_weight={"yes": 1e4}), class_shares=None)
    assert (model.fit(X, names[y]).transduction_ == "yes").mean() > 0.85


def test_a_text_pipeline_reads_raw_strings():
    texts, truth, y = documents()
    blank = np.flatnonzero(y < 0)[:2]
    texts[blank[0]], texts[blank[1]] = " ", None
    model = SelfTraining(estimator=make_pipeline(CountVectorizer(), MultinomialNB()))
    model.set_params(estimator__multinomialnb__alpha=0.5)
    assert accuracy(model, texts, truth, y) > 0.97
    assert model.transduction_[blank].tolist() == [-1, -1]
    assert accuracy(clone(model).set_params(unlabeled_weight=0), pd.Series(texts), truth, y) < 0.95
    assert model.predict(["w1 w2 w3", "w100 w101", ""]).tolist() == [0, 1, -1]
    with pytest.raises(InputError, match="reads raw text"):
        model.fit(*blobs()[::2])


def test_a_text_pipeline_reads_a_tables_text():
    texts, truth, y = documents()
    table = pd.DataFrame({"text": [*texts, None], "label": np.append(np.where(y < 0, np.nan, y), np.nan)})
    method = SelfTraining(estimator=make_pipeline(CountVectorizer(), MultinomialNB()))
    labelled = sslspark.label(table, method=method)
    assert (labelled["prediction"][:-1] == truth).mean() > 0.97
    assert labelled["label_source"].iloc[-1] == "none"


def test_a_pipeline_picks_a_frames_columns_by_name():
    X, truth, y = blobs()
    frame = pd.DataFrame({"size": X[:, 0], "colour": np.where(truth == 1, "red", "blue")})
    columns = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["colour"]))
    model = SelfTraining(estimator=make_pipeline(columns, LogisticRegression()))
    assert accuracy(model, frame, truth, y) > 0.97
    assert model.score(frame[::-1], truth[::-1]) > 0.97


@every_method
def test_stated_shares_are_met(method):
    X, _, y = blobs(1000, 2, gap=1, per_class=10)
    assert method(class_shares={0: 0.8, 1: 0.2}).fit(X, y).transduction_.mean() == pytest.approx(0.2, abs=0.03)


@every_method
def test_skew_survives_equal_labels(method):
    X, truth, _ = blobs(3000, 2, gap=4)
    kept = (truth == 0) | (np.arange(3000) < 60)
    assert accuracy(method(), X[kept], truth[kept], hide(truth[kept], 5)) > 0.97


@every_method
def test_a_million_sparse_columns_with_an_empty_row(method):
    texts, truth, y = documents()
    counts = CountVectorizer().fit_transform(texts).astype(float)
    X = sp.csr_matrix((counts.data, counts.indices * 9000, counts.indptr), (300, 1_000_000))
    model = method().fit(sp.vstack([X, X[:1] * 0]), np.append(y, -1))
    assert (model.transduction_[:-1] == truth).mean() > 0.95
    assert model.transduction_[-1] == -1


@every_method
def test_a_far_row_gets_no_confidence_and_a_sentinel_does_no_harm(method):
    X, truth, y = blobs()
    X[np.flatnonzero(y < 0)[0], 0] = 99999999999
    model = method(class_shares={0: 1, 1: 1, 2: 1.05})
    assert accuracy(model, X, truth, y) > 0.96
    assert model.predict_proba(X[:5] + 1e6).max() < 0.34


@pytest.mark.parametrize("method", [CoTraining, MultiviewClassifier])
def test_a_row_that_lacks_one_view_is_labelled_by_the_other(method):
    X, truth, y = blobs()
    X = np.hstack([X * (np.arange(300) % 2)[:, None], X[(np.arange(300) + 3) % 300]])
    assert accuracy(method(views={"a": slice(5), "b": slice(5, 10)}), sp.csr_matrix(X), truth, y) > 0.98


def test_views_are_split_from_the_data_only_where_rows_can_spare_it():
    X, _, y = blobs(n_features=60, gap=8)
    first, second = CoTraining(max_iter=1).fit(X, y).views_.values()
    assert np.union1d(first, second).tolist() == list(range(60))
    assert np.intersect1d(first, second).tolist() == [0, 1, 2]  # these hold the classes
    assert [view.tolist() for view in CoTraining().fit(*blobs()[::2]).views_.values()] == [[0, 1, 2, 3, 4]] * 2


def test_a_tables_views_and_a_learner_for_one_of_them():
    X, truth, y = blobs()
    table = as_table(X, y, other=list(X[(np.arange(300) + 3) % 300]))
    method = CoTraining(view_estimators={"second view": "logistic"})
    labelled = sslspark.label(table, method=method, views={"own": ["features"], "second view": ["other"]})
    assert (labelled["prediction"].to_numpy() == truth).mean() > 0.99


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CoTraining(views={"a": [0]}), "at least two views"),
        (CoTraining(views={"a": [0], "b": [9]}), "the view 'b'"),
        (MultiviewClassifier(views={"a": [0], "b": ["x"]}), "the view 'b'"),
        (CoTraining(view_estimators={"c": "svm"}), "names 'c'"),
        (SelfTraining(estimator=LinearRegression()), "a scikit-learn classifier"),
        (SelfTraining(estimator=SVC(decision_function_shape="ovo")), "each class"),
        (SelfTraining(threshold=0.9), "no effect"),
        (SelfTraining(criterion="threshold", k=3), "no effect"),
    ],
)
def test_bad_settings_are_refused_by_name(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*blobs()[::2])


def test_a_threshold_that_nothing_passes_is_reported():
    with pytest.warns(UserWarning, match="no prediction passed"):
        SelfTraining(estimator=LogisticRegression(C=1e-4), criterion="threshold").fit(*blobs()[::2])


@pytest.mark.parametrize("kind", ["local", SPARK, CONNECT])
def test_a_sampled_pool_and_a_users_learner_give_one_result_on_every_engine(open_engine, kind):
    X, _, y = blobs(900, gap=3)
    model = CoTraining(view_estimators={"first": LogisticRegression()}, sample_size=200)
    expected = model.fit(X, y).label_distributions_
    assert model.n_taught_[-1] < 300
    np.testing.assert_allclose(learn_on(open_engine(kind, 4), model, X, y)[0], expected, atol=1e-4)
