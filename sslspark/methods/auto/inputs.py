"""The two representations of a row that the members read."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sslspark.arrays import Matrix, commonest_columns, squared_norms, to_dense
from sslspark.features.maps import FeatureMap
from sslspark.features.projection import DENSE_SAMPLE_ROWS, Projection, is_wide
from sslspark.methods.learners.classifiers import MOST_WEIGHTS

MOST_FEATURES = 256
# Up to here the features are taken for a table, whose single columns mean something.
TABLE_COLUMNS = 64
UNLIKE_UNITS = 4


class MemberInputs(NamedTuple):
    points: Matrix  # in the graph's projection: few directions, and so little noise
    features: Matrix  # most of the detail, at a mean squared length of 1

    @classmethod
    def of(cls, projection: Projection, detail: FeatureMap, X: Matrix) -> tuple["MemberInputs", np.ndarray]:
        """And which rows have any features."""
        points, placed = projection.transform(X)
        return cls(points, detail.of(detail.projection.transform(X)[0])), placed

    def at(self, chosen: np.ndarray | slice) -> "MemberInputs":
        return MemberInputs(self.points[chosen], self.features[chosen])


def detail_map(X: Matrix, n_classes: int, seed: int) -> FeatureMap:
    """To the commonest columns of wide sparse rows, or else to many principal components."""
    few = X[:: X.shape[0] // DENSE_SAMPLE_ROWS + 1]
    if is_wide(X):
        detail = FeatureMap(Projection(cosine=False), commonest_columns(X, MOST_WEIGHTS // n_classes))
    else:
        projection = Projection.from_sample(to_dense(few), "euclidean", MOST_FEATURES, seed)
        detail = FeatureMap(projection, None, _column_scales(projection.transform(few)[0]))
    length = float(np.sqrt(squared_norms(detail.of(detail.projection.transform(few)[0])).mean()))
    return replace(detail, basis=np.asarray(detail.basis / (length or 1), np.float32))


def _column_scales(X: np.ndarray) -> np.ndarray:
    """Standardises a narrow table whose columns seem to have different units, which the graph takes as they come."""
    spreads = X.std(axis=0)
    varying = spreads > 1e-6 * spreads.max()
    if X.shape[1] > TABLE_COLUMNS or not varying.any() or spreads.max() < UNLIKE_UNITS * np.median(spreads[varying]):
        return np.ones(1, np.float32)
    return 1 / np.where(varying, spreads, spreads.max())
