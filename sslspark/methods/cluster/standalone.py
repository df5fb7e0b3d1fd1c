"""The cluster kernels on their own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array

from sslspark.arrays import Matrix, as_matrix
from sslspark.corpus import Corpus
from sslspark.engine import LocalEngine
from sslspark.errors import InputError
from sslspark.features.projection import Projection
from sslspark.methods.cluster.kernels import ProductKernel
from sslspark.methods.cluster.model import SAMPLE_ROWS
from sslspark.methods.cluster.settings import KernelSettings
from sslspark.methods.declarations import require_pair
from sslspark.methods.fit import FEATURES
from sslspark.params import check_parameters, parameters
from sslspark.scores import UNLABELED


@dataclass(frozen=True, eq=False)
class ClusterKernel:
    """Call it on two matrices of rows, seen or not, for the kernel between them."""

    projection: Projection
    kernel: ProductKernel
    n_features: int

    def __call__(self, X: Any, Y: Any = None) -> np.ndarray:
        left = self._points(X)
        right = left if Y is None else self._points(Y)
        return self.kernel.between(left, right, self.kernel.clusters.features(right))

    def _points(self, X: Any) -> Matrix:
        X = _checked(X)
        if X.shape[1] != self.n_features:
            raise InputError(f"this kernel was learned from {self.n_features} features, not {X.shape[1]}")
        return self.projection.transform(X)[0]


def cluster_kernel(X: Any, n_clusters: int, *, random_state: int = 0, **settings: Any) -> ClusterKernel:
    """Learn a kernel from rows without labels. The settings are those of `ClusterKernelSVC`'s kernel.

    >>> from sklearn.svm import SVC
    >>> X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    >>> SVC(kernel=cluster_kernel(X, n_clusters=2)).fit(X[[0, 5]], ["a", "b"]).predict([[0.3], [4.9]]).tolist()
    ['a', 'b']
    """
    known = [parameter.name for parameter in parameters(KernelSettings)]
    if unknown := settings.keys() - known:
        raise InputError(f"cluster_kernel has no parameter {min(unknown)!r}; it has {', '.join(known)}")
    if isinstance(n_clusters, str):
        raise InputError(f"without labels, n_clusters must be an integer, not {n_clusters!r}")
    recipe = KernelSettings(n_clusters=n_clusters, **settings)
    check_parameters(recipe)
    X = _checked(X)
    with LocalEngine() as engine:
        corpus = Corpus.from_arrays(engine, X, np.full(X.shape[0], UNLABELED), np.empty(0), seed=random_state)
        projection = Projection.fit(corpus.dataset, recipe.metric, recipe.n_components)
        points = projection.place_all(corpus)
        sample = points.sample(SAMPLE_ROWS)
        require_pair(len(sample))
        kernel = recipe._learn_kernel(points, projection.unit, sample.X)[0]
    return ClusterKernel(projection.in_double(), kernel, X.shape[1])


def _checked(X: Any) -> Matrix:
    return as_matrix(check_array(X, input_name="X", **FEATURES))
