"""The neighbour graph on its own."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from sslspark.arrays import Matrix
from sslspark.data.dataset import Dataset, Vectors
from sslspark.engine import LocalEngine
from sslspark.errors import InputError
from sslspark.features.projection import Projection
from sslspark.graph.build import GraphSettings
from sslspark.graph.keys import number_of
from sslspark.graph.neighbours import find_neighbours
from sslspark.log import RunLog
from sslspark.params import check_parameters


def knn_graph(
    X: Any,
    n_neighbors: int = 10,
    *,
    mode: str = "connectivity",
    metric: str = "euclidean",
    n_components: int | str | None = None,
    min_recall: float = 0.95,
    random_state: int = 0,
) -> Matrix:
    """A CSR matrix whose row i holds the nearest neighbours of row i of X, nearest first, itself left out.

    Entries are 1, or with `mode="distance"` the Euclidean or cosine distances. The search is exact
    where that is cheaper, and otherwise goes on until its estimated recall reaches `min_recall`.
    An all-zero sparse row, and under the cosine any all-zero row, has no neighbours.
    """
    if isinstance(n_neighbors, str):
        raise InputError(f"n_neighbors must be an integer, not {n_neighbors!r}")
    if mode not in ("connectivity", "distance"):
        raise InputError(f"mode must be 'connectivity' or 'distance', not {mode!r}")
    settings = GraphSettings(n_neighbors=n_neighbors, metric=metric, n_components=n_components, min_recall=min_recall)
    check_parameters(settings)
    X = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], input_name="X")
    size, log = X.shape[0], RunLog()
    with LocalEngine() as engine:
        dataset = Dataset.scatter(engine, Vectors(np.arange(size), X), seed=random_state)
        projection = Projection.fit(dataset, metric, n_components)
        cells = find_neighbours(projection.place_all(dataset), n_neighbors, min_recall, log)[0].collect()
    log.raise_warnings()

    others = np.full((size, cells[0].others.shape[1]), -1)
    distances = np.zeros(others.shape, np.float32)
    for cell in cells:
        others[number_of(cell.keys)], distances[number_of(cell.keys)] = cell.others, cell.distances
    found = others >= 0
    if mode == "connectivity":
        values = np.ones(found.sum())
    else:
        squared = distances[found].astype(np.float64)
        values = squared / 2 if projection.cosine else np.sqrt(squared) * projection.unit
    starts = np.concatenate([[0], np.cumsum(found.sum(axis=1))])
    return sp.csr_matrix((values, number_of(others[found]), starts), shape=(size, size))
