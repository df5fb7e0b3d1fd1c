"""Other libraries' routes from features and a few labels to a label for every row."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import faiss
import graphlearning
import numpy as np
from graphlearning.utils import conjgrad
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from sslspark.features.projection import DENSE_SAMPLE_ROWS, Projection

MOST_ITERATIONS = 300


def suite_peers(X: np.ndarray) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """Each takes the labels. The graph methods share one graph of ten neighbours."""
    weights = graphlearning.weightmatrix.knn(None, 10, knn_data=_exact_neighbours(X))

    def on_graph(model: Any, y: np.ndarray) -> np.ndarray:
        given = np.flatnonzero(y >= 0)
        classes, codes = np.unique(y[given], return_inverse=True)
        # On a graph in pieces its solver, which takes no limit from the model, would run 100,000 iterations.
        with mock.patch.object(graphlearning.utils, "conjgrad", partial(conjgrad, max_iter=MOST_ITERATIONS)):
            return classes[model.fit_predict(given, codes)]

    def spreading(y: np.ndarray) -> np.ndarray:
        return LabelSpreading(kernel=lambda *_: weights, alpha=0.9, max_iter=MOST_ITERATIONS).fit(X, y).transduction_

    logistic = partial(LogisticRegression, alpha=0.1, max_iter=1000)
    return {
        "logistic": lambda y: logistic().fit(X[y >= 0], y[y >= 0]).predict(X),
        "self-training": lambda y: SelfTrainingClassifier(logistic(), max_iter=5).fit(X, y).predict(X),
        "spreading": spreading,
        "Poisson": partial(on_graph, graphlearning.ssl.poisson(weights, max_iter=MOST_ITERATIONS)),
        "Laplace": partial(on_graph, graphlearning.ssl.laplace(weights)),
    }


def scikit_learn_spreading(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return LabelSpreading(kernel="knn").fit(X, y).transduction_


def graphlearning_poisson(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _poisson(graphlearning.weightmatrix.knn(X, 10), y)


def faiss_then_poisson(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    storage, descent = faiss.IndexFlatL2(X.shape[1]), faiss.DeterministicNNDescent()
    storage.add(X)
    descent.K = 15
    descent.build(storage)
    others, squared = (faiss.vector_to_array(part).reshape(len(X), -1)[:, :10] for part in (descent.ids, descent.dis))
    # GraphLearning expects each row to be its own first neighbour.
    neighbours = np.c_[np.arange(len(X)), others], np.c_[np.zeros(len(X)), np.sqrt(np.maximum(squared, 0))]
    return _poisson(graphlearning.weightmatrix.knn(None, 10, knn_data=neighbours), y)


def projected_then_faiss_then_poisson(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """In the principal components that sslspark searches in, so that both do the same work."""
    projection = Projection.from_sample(X[:DENSE_SAMPLE_ROWS], "auto", "auto", 0)
    return faiss_then_poisson(projection.transform(X)[0], y)


def _exact_neighbours(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distances, others = NearestNeighbors(n_neighbors=11, algorithm="brute").fit(X).kneighbors(X)
    return others, distances + 1e-6  # a row with ten copies would have no bandwidth


def _poisson(weights: object, y: np.ndarray) -> np.ndarray:
    given = np.flatnonzero(y >= 0)
    return graphlearning.ssl.poisson(weights).fit_predict(given, y[given])
