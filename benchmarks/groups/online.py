"""The online methods: gains over supervised models, regret, drift, memory, scaling, and peers."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.neural_network import MLPClassifier
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC

from benchmarks.data import Data, accuracy, per_class
from benchmarks.groups.clustering import print_race_header, print_scaling, race
from benchmarks.measure import in_new_process, peak_bytes, print_header, print_row, timed
from sslspark.arrays import spans
from sslspark.methods.online.manifold import OnlineManifoldRegularization
from sslspark.methods.online.network import OnlineNetwork
from sslspark.persistence.codec import dumps

METHODS = (OnlineManifoldRegularization, OnlineNetwork)
ROWS = 20_000
STREAM_ROWS = 1_000_000
REGRET_ROWS = (2_000, 8_000, 32_000, 128_000)
LABEL_RATE = 0.01


def gains(data: Data) -> None:
    """accuracy with defaults on up to 20,000 rows and 5 labels a class, mean of 2 draws"""
    models = [OnlineManifoldRegularization(), OnlineNetwork(unlabeled_weight=0), OnlineNetwork()]
    print_header("data", "SVC", *map(repr, models))
    for name in ("mnist", "usps", "stackoverflow", "reuters_r8", "letter"):
        X, truth = (part[:ROWS] for part in data.load(name))
        scores = []
        for y in (per_class(truth, 5, trial) for trial in range(2)):
            found = [SVC(C=10).fit(X[y >= 0], y[y >= 0]).predict(X), *(m.fit(X, y).transduction_ for m in models)]
            scores.append([accuracy(labels, truth, y) for labels in found])
        print_row(name, *np.mean(scores, axis=0))


def regret(data: Data) -> None:
    """OnlineManifoldRegularization on the million rows, 1% labelled: mean risks, beside the best in hindsight"""
    X, truth = (part[: REGRET_ROWS[-1]] for part in data.million())
    y, size = _thinned(truth), 500
    model = OnlineManifoldRegularization(smoothness=3, ambient_weight=0.06).partial_fit(X[:size], y[:size])
    suffered = 0.0
    print_header("rows", "online", "batch optimum", "regret", "averaged classifier", "latest classifier")
    for end in range(2 * size, len(X) + 1, size):
        batch = slice(end - size, end)
        suffered += size * _Risk(model, X[batch], y[batch])(model.model_.state.latest)
        state = model.partial_fit(X[batch], y[batch]).model_.state
        if end in REGRET_ROWS:
            risk, online = _Risk(model, X[size:end], y[size:end]), suffered / (end - size)
            best = risk(np.linalg.solve(risk.curvature.toarray(), risk.pull))
            print_row(
                end, *(f"{v:.3f}" for v in (online, best, online - best, risk(state.averaged), risk(state.latest)))
            )


def drift(data: Data) -> None:
    """40,000 rows, 1% labelled, each batch predicted before it is learnt; halfway, the classes change labels"""
    X, truth = (part[: 2 * ROWS] for part in data.million())
    truth = (truth + (np.arange(len(X)) >= ROWS)) % 10
    y = _thinned(truth)
    print_header("method", "accuracy, second quarter", "accuracy, last quarter")
    for model in (method(horizon=horizon) for method in METHODS for horizon in (None, 5_000)):
        right = np.zeros(len(X))
        for batch in spans(len(X), 1_000):
            if batch.start:
                right[batch] = model.predict(X[batch]) == truth[batch]
            model.partial_fit(X[batch], y[batch])
        print_row(repr(model), *(100 * right.reshape(4, -1).mean(axis=1))[1::2])


def memory(data: Data) -> None:
    """the million rows read from disk into partial_fit, 10,000 at a time and 1% labelled, in a process of its own"""
    data.million()
    print_header("method", "rows", "seconds so far", "peak MB", "model MB", "accuracy on the next batch")
    for method in METHODS:
        for row in in_new_process(_stream, method(), data, STREAM_ROWS)[0]:
            print_row(method.__name__, *row)


def scaling(data: Data) -> None:
    """fit on a tenth of the million rows against all of them, with 10 labels a class"""
    print_scaling(data, [method() for method in METHODS])


def peers(data: Data) -> None:
    """5 labels a class. No peer learns online, so these are the nearest that run"""
    from benchmarks.peers import scikit_learn_spreading

    print_race_header()
    X, truth = (part[: 2 * ROWS] for part in data.load("mnist"))
    race("scikit-learn's LabelSpreading, 40,000 of mnist", scikit_learn_spreading, METHODS[0](), X, truth)
    race(
        "scikit-learn's MLPClassifier, self-trained, usps",
        _self_trained_perceptron,
        OnlineNetwork(),
        *data.load("usps"),
    )


class _Risk:
    """The mean instantaneous risk of some rows on the model's present buffer, as a function of the coefficients."""

    def __init__(self, model: Any, X: np.ndarray, y: np.ndarray) -> None:
        z = model.model_.state.buffer.anchors.weights(model.model_.projection.transform(X)[0]).astype(np.float64)
        given = (y >= 0) / LABEL_RATE
        diagonal = z.T @ (given + model.ambient_weight + model.smoothness)
        self.curvature = (sp.diags(diagonal + 1e-9) - model.smoothness * z.T @ z) / len(y)
        self.pull, self.constant = z.T @ (given[:, None] * (y[:, None] == model.classes_)) / len(y), given.mean()

    def __call__(self, coefficients: np.ndarray) -> float:
        return float(self.constant + (coefficients * (self.curvature @ coefficients - 2 * self.pull)).sum())


def _thinned(truth: np.ndarray) -> np.ndarray:
    return np.where(np.arange(len(truth)) % round(1 / LABEL_RATE) == 0, truth, -1)


def _stream(model: Any, data: Data, n_rows: int) -> list[tuple]:
    truth, path = np.load(data.cache / "million-labels.npy"), data.cache / "million-features.npy"
    layout, rows, seconds = np.load(path, mmap_mode="r"), [], 0.0
    width = layout.shape[1]
    for batch in spans(n_rows, 10_000):
        # Read, not mapped, since mapped pages count as resident.
        offset = layout.offset + batch.start * width * layout.itemsize
        X = np.fromfile(path, layout.dtype, (batch.stop - batch.start) * width, offset=offset).reshape(-1, width)
        reported = batch.stop in (n_rows // 10, n_rows // 2, n_rows)
        score = 100 * model.score(X, truth[batch]) if reported else None
        seconds += timed(model.partial_fit, X, _thinned(truth[batch]))[0]
        if reported:
            rows.append((batch.stop, seconds, peak_bytes() / 1e6, len(dumps(model.model_)) / 1e6, score))
    return rows


def _self_trained_perceptron(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    network = MLPClassifier((128,), learning_rate_init=0.01, random_state=0)
    return SelfTrainingClassifier(network).fit(X, y).predict(X)


CASES = [gains, regret, drift, memory, scaling, peers]
