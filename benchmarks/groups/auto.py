"""AutoLabeler: accuracy and calibration against the peers, and what its blend costs in time."""

import warnings

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold

from benchmarks.data import DRAWS, SUITE, TRIALS, Data, accuracy, per_class, suite_labels
from benchmarks.measure import brier_score, calibration_error, print_header, print_row, timed
from benchmarks.sessions import spark_session
from sslspark import AutoLabeler, LabelSpreading
from sslspark.corpus import Corpus
from sslspark.engine import Engine, LocalEngine
from sslspark.engine.session import engine_for
from sslspark.methods.base import Method
from sslspark.pipeline import solve


def suite(data: Data) -> None:
    """accuracy on the 18 tasks that the defaults were chosen on, beside five peers; and calibration"""
    from benchmarks import peers

    measures = "accuracy", "macro-F1", "model", "calibration error, %", "Brier, %"
    print_header("data", "draw", *measures, "logistic", "best peer")
    tasks, theirs, calibrated = {}, {}, []
    for name in SUITE:
        X, truth = data.load(name)
        works = peers.suite_peers(X)
        for draw in DRAWS:
            labels = [suite_labels(truth, draw, trial) for trial in range(TRIALS)]
            with warnings.catch_warnings(action="ignore"):
                theirs[name, draw] = [np.mean([accuracy(work(y), truth, y) for y in labels]) for work in works.values()]
            ours = np.mean([_measure(X, truth, y) for y in labels], axis=0)
            tasks[name, draw] = np.array([*ours, theirs[name, draw][0], max(theirs[name, draw])])
            print_row(name, draw, *tasks[name, draw])
            if draw == "random":
                calibrated += [_calibrated_logistic_brier(X, truth, y) for y in labels]
    print_row("mean", "both", *np.mean(list(tasks.values()), axis=0))
    print_row("mean", "random", *np.mean([tasks[name, "random"] for name in SUITE], axis=0))
    means = zip(works, np.mean(list(theirs.values()), axis=0), strict=True)
    print("\neach peer's mean:", ", ".join(f"{peer} {mean:.2f}" for peer, mean in means))
    gap, worst = min((figures[0] - figures[-2], task) for task, figures in tasks.items())
    print(f"worst task against logistic regression: {gap:+.2f} on {', '.join(worst)}")
    print(f"Brier score of calibrated logistic regression, random draws: {100 * np.mean(calibrated):.2f}%")


def images(data: Data) -> None:
    """70,000 x 784, 10 labels a class; median seconds and mean accuracy over two draws"""
    from benchmarks import peers

    X, truth = data.load("mnist")
    labels = [per_class(truth, 10, trial) for trial in range(2)]
    print_header("method", "seconds", "times ours", "accuracy")
    ours = None
    for work in (_auto, peers.projected_then_faiss_then_poisson, peers.graphlearning_poisson):
        seconds, found = zip(*(timed(work, X, y) for y in labels), strict=True)
        ours = ours or np.median(seconds)
        right = np.mean([accuracy(predicted, truth, y) for predicted, y in zip(found, labels, strict=True)])
        print_row(work.__name__.lstrip("_"), np.median(seconds), np.median(seconds) / ours, right)


def million(data: Data) -> None:
    """1,000,000 x 128 on one machine, against LabelSpreading"""
    with LocalEngine() as engine:
        _race(engine, data)


def million_on_spark(data: Data) -> None:
    """the same on Spark local[2], from cached blocks"""
    with spark_session("local[2]") as session, engine_for(session) as engine:
        _race(engine, data)


def _auto(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return AutoLabeler().fit(X, y).transduction_


def _logistic() -> LogisticRegression:
    return LogisticRegression(alpha=0.1, max_iter=1000)


def _measure(X: np.ndarray, truth: np.ndarray, y: np.ndarray) -> list[float]:
    """In percent: accuracy, macro-F1, the model's accuracy on the same rows, calibration error and Brier score."""
    fitted, hidden = AutoLabeler().fit(X, y), y < 0
    found = fitted.transduction_
    # The model's search for landmarks is slow on a whole corpus, so its lead is measured on a part.
    part = slice(10_000)
    lead = accuracy(fitted.predict(X[part]), truth[part], y[part]) - accuracy(found[part], truth[part], y[part])
    return [
        accuracy(found, truth, y),
        100 * f1_score(truth[hidden], found[hidden], average="macro", labels=np.unique(truth), zero_division=0),
        accuracy(found, truth, y) + lead,
        100 * calibration_error(fitted.confidence_[hidden], (found == truth)[hidden]),
        100 * _brier(fitted.label_distributions_[hidden], fitted.classes_, truth[hidden]),
    ]


def _brier(probabilities: np.ndarray, classes: np.ndarray, truth: np.ndarray) -> float:
    return brier_score(probabilities, np.where(np.isin(truth, classes), np.searchsorted(classes, truth), -1))


def _calibrated_logistic_brier(X: np.ndarray, truth: np.ndarray, y: np.ndarray) -> float:
    """The better of Platt's scaling and none."""
    folds = KFold(5, shuffle=True, random_state=0).split(X[y >= 0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about classes that a fold lacks
        peers = [
            p.fit(X[y >= 0], y[y >= 0]) for p in (_logistic(), CalibratedClassifierCV(_logistic(), cv=list(folds)))
        ]
    return min(_brier(peer.predict_proba(X[y < 0]), peer.classes_, truth[y < 0]) for peer in peers)


def _race(engine: Engine, data: Data) -> None:
    X, truth = data.million()
    y = per_class(truth, 10)
    warm_up = slice(20_000)  # enough rows for a block on each core
    _winners(AutoLabeler(), Corpus.from_arrays(engine, X[warm_up], per_class(truth[warm_up], 2), np.arange(10)))
    corpus = Corpus.from_arrays(engine, X, y, np.arange(10))
    print_header("method", "seconds", "times spreading", "accuracy")
    spreading = None
    for method in (LabelSpreading(), AutoLabeler()):
        seconds, found = timed(_winners, method, corpus)
        spreading = spreading or seconds
        print_row(type(method).__name__, seconds, seconds / spreading, accuracy(found, truth, y))


def _winners(method: Method, corpus: Corpus) -> np.ndarray:
    with corpus.engine.scope():
        return np.concatenate(solve(method, corpus).scores.map(lambda scores: scores.winners()[0]).collect())


CASES = [suite, images, million, million_on_spark]
