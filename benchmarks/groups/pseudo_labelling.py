"""Self-training, co-training, multiview learning and propagating 1-NN: gains, scaling and peers."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin, clone
from sklearn.datasets import make_moons
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.semi_supervised import SelfTrainingClassifier

from benchmarks.data import DRAWS, SUITE, Data, accuracy, keep_labels, per_class, suite_labels
from benchmarks.measure import print_header, print_row, timed
from sslspark.methods.pseudo_labelling.co_training import CoTraining
from sslspark.methods.pseudo_labelling.multiview import MultiviewClassifier
from sslspark.methods.pseudo_labelling.propagating import Propagating1NN
from sslspark.methods.pseudo_labelling.self_training import SelfTraining

Viewed = tuple[Any, np.ndarray, dict[str, Any]]  # features, true labels and views


def gains(data: Data) -> None:
    """accuracy on the suite's first trial, beside the same learner without unlabeled rows; views split from the data"""
    models = [SelfTraining(unlabeled_weight=0), SelfTraining(), CoTraining(), MultiviewClassifier()]
    print_header("data", "draw", "supervised", "SelfTraining", "CoTraining", "MultiviewClassifier")
    rows = []
    for name in SUITE:
        X, truth = data.load(name)
        for draw in DRAWS:
            y = suite_labels(truth, draw, 0)
            rows.append([accuracy(_ours(model, X, y), truth, y) for model in models])
            print_row(name, draw, *rows[-1])
    print_row("mean", "", *np.mean(rows, axis=0))


def view_gains(data: Data) -> None:
    """accuracy with named views and 5 labels a class, beside the same learners without unlabeled rows"""
    print_header("data", "supervised", "CoTraining", "supervised", "MultiviewClassifier", "agreeing on scores")
    for name, (X, truth, views) in {
        "stackoverflow: embedding and words": _embedding_and_words(data, "stackoverflow"),
        "trec: embedding and words": _embedding_and_words(data, "trec"),
        "usps: two images of one digit": _paired(*data.load("usps")),
        "20newsgroups: two posts of one group": _paired(*data.load("20newsgroups")),
    }.items():
        y = per_class(truth, 5)
        models = [
            each(views=views, **off)
            for each in (CoTraining, MultiviewClassifier)
            for off in ({"unlabeled_weight": 0}, {})
        ]
        models.append(MultiviewClassifier(views=views, agreement="scores"))
        print_row(name, *(accuracy(_ours(model, X, y), truth, y) for model in models))


def propagating(data: Data) -> None:
    """Propagating1NN beside the nearest given label, and beside the greedy procedure in NumPy, a row at a time"""
    print_header("data", "rows", "1-NN", "Propagating1NN", "seconds", "greedy, seconds", "same labels, %")
    for name, (X, truth), count in (
        ("coil20", data.load("small/coil20"), 2),
        ("usps 1 to 4", data.four_digits(), 2),
        ("shuttle", data.load("shuttle"), 5),
    ):
        y = per_class(truth, count)
        nearest = KNeighborsClassifier(1).fit(X[y >= 0], y[y >= 0]).predict(X)
        (seconds, ours), (slow, theirs) = timed(_ours, Propagating1NN(), X, y), timed(_greedy, X, y)
        figures = accuracy(nearest, truth, y), accuracy(ours, truth, y), seconds, slow, accuracy(ours, theirs, y)
        print_row(name, len(y), *figures)


def scaling(data: Data) -> None:
    """two sizes ten times apart, with 10 labels a class; the million rows, unless two moons are named"""
    X, truth = data.million()
    print_header("method", "rows", "seconds, a tenth", "seconds, all", "ratio", "accuracy, a tenth", "accuracy, all")
    for model in (SelfTraining(), CoTraining(), MultiviewClassifier()):
        _scale(repr(model), model, X, truth)
    _scale("Propagating1NN(), two moons", Propagating1NN(), *make_moons(len(X), noise=0.04, random_state=0))
    for model, size in ((Propagating1NN(n_components=10), len(X) // 10), (Propagating1NN(), len(X) // 40)):
        _scale(repr(model), model, X[:size], truth[:size])


def peers(data: Data) -> None:
    """seconds and accuracy with 5 labels a class; every peer has its defaults, around logistic regression (C=10)"""
    from LAMDA_SSL.Algorithm.Classification.Co_Training import Co_Training
    from sslearn.wrapper import CoTraining as TheirCoTraining

    logistic = LogisticRegression(alpha=0.1)
    print_header("data", "method", "seconds", "accuracy")
    for name in ("mnist", "usps", "letter", "stackoverflow", "20newsgroups"):
        X, truth = data.load(name)
        entrants = {
            "SelfTraining": partial(_ours, SelfTraining()),
            "SelfTraining, the same learner": partial(_ours, SelfTraining(estimator=logistic)),
            "scikit-learn": lambda X, y: SelfTrainingClassifier(logistic).fit(X, y).predict(X),
        }
        _race(name, X, truth, entrants)

    X, truth, views = _paired(*data.load("20newsgroups"))
    first, second = (np.arange(X.shape[1])[view] for view in views.values())

    def sslearn(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return TheirCoTraining(logistic, random_state=0).fit(X, y, features=[first, second]).predict(X)

    def lamda(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        given, others = ([part[:, first], part[:, second]] for part in (X[y >= 0], X[y < 0]))
        # It reads two names that scikit-learn and NumPy have since dropped.
        with (
            patch.object(ClassifierMixin, "_estimator_type", "classifier", create=True),
            patch.dict(vars(np), float=float),
        ):
            theirs = Co_Training(clone(logistic), random_state=0).fit(given, y[y >= 0], others)
            return theirs.predict([X[:, first], X[:, second]])

    entrants = {
        "CoTraining": partial(_ours, CoTraining(views=views)),
        "CoTraining, the same learner": partial(_ours, CoTraining(views=views, estimator=logistic)),
        "MultiviewClassifier": partial(_ours, MultiviewClassifier(views=views)),
        "sslearn": sslearn,
    }
    _race("20newsgroups, paired", X, truth, entrants)
    # LAMDA-SSL takes two classes only.
    _race("two of its groups", X[truth < 2], truth[truth < 2], {**entrants, "LAMDA-SSL": lamda})


def _ours(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    return model.fit(X, y).transduction_


def _race(name: str, X: np.ndarray, truth: np.ndarray, entrants: dict[str, Callable[..., np.ndarray]]) -> None:
    y = per_class(truth, 5)
    for entrant, label in entrants.items():
        with warnings.catch_warnings(action="ignore"):
            seconds, found = timed(label, X, y)
        print_row(name, entrant, seconds, accuracy(found, truth, y))


def _scale(name: str, model: Any, X: np.ndarray, truth: np.ndarray) -> None:
    given, seconds, accuracies = np.flatnonzero(per_class(truth[: len(X) // 10], 10) >= 0), [], []
    for size in (len(X) // 10, len(X)):
        y = keep_labels(truth[:size], given)
        seconds.append(timed(model.fit, X[:size], y)[0])
        accuracies.append(accuracy(model.transduction_, truth[:size], y))
    print_row(name, len(X), *seconds, seconds[1] / seconds[0], *accuracies)


def _greedy(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    X, y = X.astype(np.float64), y.copy()
    norms, gap, guess = (X**2).sum(axis=1), np.full(len(y), np.inf), y.copy()
    given = list(np.flatnonzero(y >= 0))
    for _ in range(len(y)):
        row = given.pop() if given else gap.argmin()
        y[row], gap[row] = guess[row], np.inf
        distances = norms + norms[row] - X @ (2 * X[row])
        nearer = np.flatnonzero((distances < gap) & (y < 0))
        gap[nearer], guess[nearer] = distances[nearer], y[row]
    return y


def _embedding_and_words(data: Data, name: str) -> Viewed:
    X, truth = data.load(name)
    words = TfidfVectorizer(min_df=2, dtype=np.float32).fit_transform(data.table(name)["text"].to_pylist())
    return sp.hstack([X, words], "csr"), truth, _two_views(X.shape[1])


def _paired(X: np.ndarray, truth: np.ndarray) -> Viewed:
    """Each row beside another of its class, so that the views are independent given the class."""
    partner = np.arange(len(X))
    for label in np.unique(truth):
        partner[truth == label] = np.roll(partner[truth == label], 1)
    return np.hstack([X, X[partner]]), truth, _two_views(X.shape[1])


def _two_views(boundary: int) -> dict[str, slice]:
    return {"first": slice(boundary), "second": slice(boundary, None)}


CASES = [gains, view_gains, propagating, scaling, peers]
