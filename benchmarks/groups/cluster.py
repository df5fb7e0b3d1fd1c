"""Cluster kernels, the anchors' graph and bagged k-means."""

import tempfile

import numpy as np
import pyarrow.parquet as pq
from pyspark.ml.clustering import KMeans, KMeansModel
from pyspark.ml.functions import array_to_vector
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from benchmarks.data import (
    DRAWS,
    SUITE,
    TRIALS,
    Data,
    accuracy,
    as_table,
    at_random,
    complete_draws,
    per_class,
    suite_labels,
)
from benchmarks.measure import print_header, print_row, timed
from benchmarks.sessions import spark_session
from sslspark import AnchorGraph, ClusterKernelSVC, LabelSpreading
from sslspark.arrays import Matrix
from sslspark.data.dataset import Dataset, Vectors
from sslspark.engine import Engine
from sslspark.engine.session import engine_for
from sslspark.graph.search import nearest
from sslspark.methods.base import Method
from sslspark.solvers.kmeans import Clusterings, bagged_kmeans

SAMPLE_ROWS = 10_000  # as many as our k-means runs start from
METHODS = [AnchorGraph(), *(ClusterKernelSVC(kernel=kernel) for kernel in ("bagged", "random-walk", "spectral"))]
SUPERVISED = {"RBF SVM": SVC(C=10), "linear SVM": SVC(C=10, kernel="linear")}
# For each data set: a method, the talk's error, and a setting chosen with the true labels of other draws in view.
TALK = {
    "text1": [(ClusterKernelSVC, 11.0, {"n_clusters": 2, "cluster_weight": 1})],
    "usps 1-4": [
        (LabelSpreading, 1.8, {"n_neighbors": 7}),
        (ClusterKernelSVC, 5.9, {"kernel": "random-walk", "cluster_weight": 1, "base_kernel": None}),
    ],
}
RUNS, CLUSTERS = 20, 100


def talk(data: Data) -> None:
    """error, %, over 30 random draws of labels; each setting was chosen with true labels in view, on other draws"""
    print_header("data", "labels", "method", *SUPERVISED, "defaults", "with the setting", "target", "setting")
    for name, X, truth, count in [("text1", *data.published("text1")[:2], 16), ("usps 1-4", *data.four_digits(), 32)]:
        labels = complete_draws(truth, count)
        supervised = [100 - _supervised(svm, X, truth, labels) for svm in SUPERVISED.values()]
        for method, target, setting in TALK[name]:
            errors = [100 - _transductive(method(**chosen), X, truth, labels) for chosen in ({}, setting)]
            print_row(name, count, method.__name__, *supervised, *errors, target, setting)


def scarce(data: Data) -> None:
    """accuracy with default settings on the million rows, for each draw of 40 labels"""
    X, truth = data.million()
    peers = {**SUPERVISED, "logistic regression": LogisticRegression(alpha=0.1, max_iter=1000)}
    print_header("labels", *peers, *map(repr, METHODS))
    draws = [("4 a class", per_class(truth, 4, trial)) for trial in range(TRIALS)]
    for draw, y in draws + [("at random", at_random(truth, 40, trial)) for trial in range(TRIALS)]:
        supervised = [_supervised(peer, X, truth, [y]) for peer in peers.values()]
        print_row(draw, *supervised, *(_transductive(method, X, truth, [y]) for method in METHODS))


def suite(data: Data) -> None:
    """accuracy with default settings, as the mean of both kinds of draw"""
    print_header("data", "RBF SVM", *map(repr, METHODS))
    figures = []
    for name in SUITE:
        X, truth = data.load(name)
        labels = [suite_labels(truth, draw, trial) for draw in DRAWS for trial in range(TRIALS)]
        supervised = _supervised(SUPERVISED["RBF SVM"], X, truth, labels)
        figures.append([supervised, *(_transductive(method, X, truth, labels) for method in METHODS)])
        print_row(name, *figures[-1])
    print_row("mean", *np.mean(figures, axis=0))


def bagging(data: Data) -> None:
    """k = 100 on the million rows, cached on Spark local[2]; the mean squared distance is over all the rows"""
    X, truth = data.million()
    y = np.full(len(X), -1)
    with spark_session("local[2]") as session, tempfile.TemporaryDirectory() as folder:
        with engine_for(session) as engine:
            _bag(_unlabeled(engine, X[:2000]))  # both meet a warm Spark
            ours, runs = timed(_bag, _unlabeled(engine, X))
        pq.write_table(as_table(X, y, truth), f"{folder}/rows", row_group_size=len(X) // 8)
        rows = session.read.parquet(f"{folder}/rows").select(array_to_vector("features").alias("features")).cache()
        rows.count()

        def fit_and_assign() -> KMeansModel:
            model = KMeans(k=CLUSTERS, maxIter=10, seed=0).fit(rows.sample(SAMPLE_ROWS / len(X), seed=0).cache())
            model.transform(rows).groupBy("prediction").count().collect()
            return model

        KMeans(k=CLUSTERS, maxIter=2).fit(rows.limit(2000))
        theirs, model = timed(fit_and_assign)
        their_inertia = _inertia(X, np.array(model.clusterCenters(), np.float32))
    inertias = [_inertia(X, centres) for centres in np.split(runs.centres, RUNS)]
    print_header("work", "seconds", "times ours", "mean squared distance", "worst run over Spark ML's, %")
    worst = 100 * (max(inertias) / their_inertia - 1)
    print_row(f"{RUNS} runs: a start on a sample, an update, every row assigned", ours, 1.0, np.mean(inertias), worst)
    print_row("one Spark ML fit on such a sample, every row assigned", theirs, theirs / ours, their_inertia, "")


def scaling(data: Data) -> None:
    """seconds on one machine, with 40 labels, for a tenth of the million rows and for all"""
    X, truth = data.million()
    print_header("method", "a tenth", "accuracy", "all", "accuracy", "ratio of seconds")
    for method in METHODS:
        figures = []
        for size in (len(X) // 10, len(X)):
            figures += timed(_transductive, method, X[:size], truth[:size], [per_class(truth[:size], 4)])
        print_row(repr(method), *figures, figures[2] / figures[0])


def _supervised(peer: SVC | LogisticRegression, X: Matrix, truth: np.ndarray, labels: list[np.ndarray]) -> float:
    return float(np.mean([accuracy(peer.fit(X[y >= 0], y[y >= 0]).predict(X), truth, y) for y in labels]))


def _transductive(method: Method, X: Matrix, truth: np.ndarray, labels: list[np.ndarray]) -> float:
    return float(np.mean([accuracy(method.fit(X, y).transduction_, truth, y) for y in labels]))


def _unlabeled(engine: Engine, X: np.ndarray) -> Dataset:
    return Dataset.scatter(engine, Vectors(np.arange(len(X)), X))


def _bag(corpus: Dataset) -> Clusterings:
    runs = bagged_kmeans(corpus, CLUSTERS, RUNS)
    corpus.blocks.map(lambda rows: runs.assign(rows.X)).keep()
    return runs


def _inertia(X: np.ndarray, centres: np.ndarray) -> float:
    return float(nearest(X, centres, 1)[0].mean(dtype=float))


CASES = [talk, scarce, suite, bagging, scaling]
