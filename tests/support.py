"""Data and independent answers that several test files use."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from sslspark.corpus import Corpus
from sslspark.graph.conversions import graph_from_matrix
from sslspark.graph.keys import number_of
from sslspark.pipeline import solve
from sslspark.scores import Scores

SPARK = pytest.param("spark", marks=pytest.mark.spark)
CONNECT = pytest.param("connect", marks=pytest.mark.spark)


def hide(truth, per_class, seed=0):
    rng, y = np.random.default_rng(seed), np.full(len(truth), -1)
    for label in np.unique(truth):
        y[rng.choice(np.flatnonzero(truth == label), per_class, replace=False)] = label
    return y


@cache
def digits():
    """Features, true labels, and five labels a class."""
    X, truth = load_digits(return_X_y=True)
    return X / 16, truth, hide(truth, 5)


def blobs(n_rows=300, n_classes=3, n_features=5, gap=6.0, per_class=3, seed=0):
    rng = np.random.default_rng(seed)
    truth = np.arange(n_rows) % n_classes
    centres = np.eye(n_classes, n_features) if n_classes <= n_features else rng.normal(size=(n_classes, n_features))
    return rng.normal(size=(n_rows, n_features)) + gap * centres[truth], truth, hide(truth, per_class, seed)


def documents(n_rows, n_words=1_000_000):
    rng, truth = np.random.default_rng(0), np.arange(n_rows) % 2
    words = np.hstack(
        [rng.integers(200, size=(n_rows, 12)) + 150 * truth[:, None], rng.integers(n_words, size=(n_rows, 3))]
    )
    X = sp.csr_matrix((np.ones(words.size), words.ravel(), np.arange(n_rows + 1) * 15), shape=(n_rows, n_words))
    return X, truth, hide(truth, 5)


def check_a_far_group_gets_no_label(method, n_features):
    """Returns the near group's features, and the model."""
    X, truth, y = blobs(400, n_classes=2, n_features=n_features, gap=8)
    model = method().fit(np.vstack([X, X + 100]), np.append(y, np.full(400, -1)))
    assert (model.transduction_[:400] == truth).mean() > 0.98
    assert (model.transduction_[400:] == -1).all()
    return X, model


def as_table(X, y, **columns):
    return pa.table({"id": np.arange(len(y)), "features": list(X), "label": pa.array(y, mask=y < 0), **columns})


def as_result(table, prefix=""):
    """With the columns that labelling adds."""
    for name, value in {"prediction": "a", "confidence": 1.0, "label_source": "given"}.items():
        table = table.append_column(prefix + name, pa.repeat(value, len(table)))
    return table


def brute_force_graph(X, k):
    """Self-tuning weights on exact neighbours, written out from the documented formula."""
    distances = cdist(X, X, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    reach = np.sort(distances, axis=1)[:, [k - 1]]
    weights = np.where(distances <= reach, np.exp(-4 * distances / reach), 0)
    return (weights + weights.T) / 2


def corpus_on(engine, X, y, graph=None):
    X = np.empty((len(y), 0)) if X is None else X
    corpus = Corpus.from_arrays(engine, X, y, np.arange(y.max() + 1))
    return corpus if graph is None else replace(corpus, graph=graph_from_matrix(corpus, graph))


def learn_on(engine, method, X, y, graph=None):
    """The probabilities that a method gives on any engine, and its diagnostics."""
    corpus = corpus_on(engine, X, y, graph)
    scores, _, diagnostics = solve(method, corpus)
    return Scores.stack(scores.collect()).distributions(corpus.n_classes), diagnostics.values()


def as_matrix(graph, size):
    """A graph's weights, read through its own product."""
    product = graph.multiply(graph.blocks.map(lambda block: sp.eye(size, format="csr")[block.numbers].toarray()))
    matrix = np.zeros((size, size))
    for block, rows in zip(graph.blocks.collect(), product.collect(), strict=True):
        matrix[number_of(block.keys)] = rows
    return matrix
