"""How the labelled rows lie among each other, beside how unlabeled rows lie among them.

In a random draw of labels the two are alike. Near-copies, keyword rules and hand-picked examples all show here.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sslspark.arrays import Matrix, squared_norms
from sslspark.features.projection import Projection
from sslspark.graph.search import ROUNDING, nearest

LABELLED_NEIGHBOURS = 16
# A row's radius is its distance to this many unlabeled rows.
RADIUS_NEIGHBOURS = 5
FEWEST_UNLABELED = 20
# A near-copy lies within this share of a row's squared radius.
COPY_RATIO = 0.6
# Pairs count as near-copies only where they are this many times commoner among the labels than in the corpus.
COPY_EXCESS = 2
# Up to this share of near-copies may be chance neighbours. They share a fold, but count as rows of their own.
FEW_COPIES = 0.2


@dataclass(frozen=True)
class Spacing:
    """Distances are squared. Each pair of arrays is for the tested labelled rows, and for unlabeled ones."""

    groups: np.ndarray  # of each labelled row; near-copies share one
    gaps: tuple[np.ndarray, np.ndarray]  # to the nearest labelled row that is no near-copy
    radii: tuple[np.ndarray, np.ndarray]

    @classmethod
    def measure(cls, labelled: Matrix, tested: np.ndarray, unlabeled: Matrix) -> "Spacing | None":
        """`tested` are positions among the labelled rows. None if there are too few rows to compare."""
        if unlabeled.shape[0] < FEWEST_UNLABELED or len(tested) < 2 or labelled.shape[1] == 0:
            return None
        projection = Projection.from_sample(unlabeled, "auto", None, 0)
        labelled, unlabeled = projection.transform(labelled)[0], projection.transform(unlabeled)[0]
        distances, others = _distances(labelled[tested], labelled, LABELLED_NEIGHBOURS)
        distances[others == tested[:, None]] = np.inf
        radii = _distances(labelled[tested], unlabeled, RADIUS_NEIGHBOURS)[0][:, -1]
        unlabeled_radii = _distances(unlabeled, unlabeled, RADIUS_NEIGHBOURS + 1)[0][:, -1]
        unlabeled_gaps = _distances(unlabeled, labelled, 2)[0][:, 0]

        ratios = distances / radii[:, None]
        rows, columns = np.nonzero(ratios <= _copy_ratio(ratios.min(axis=1), unlabeled_gaps / unlabeled_radii))
        copies = sp.coo_matrix((np.ones(len(rows)), (tested[rows], others[rows, columns])), (labelled.shape[0],) * 2)
        groups = connected_components(copies, directed=False)[1]
        if len(np.unique(groups[tested])) < (1 - FEW_COPIES) * len(tested):
            distances[groups[others] == groups[tested, None]] = np.inf
        return cls(groups, (distances.min(axis=1), unlabeled_gaps), (radii, unlabeled_radii))


def _distances(queries: Matrix, points: Matrix, k: int) -> tuple[np.ndarray, np.ndarray]:
    """None is below the rounding error, so that copies of one row are all equally far apart."""
    distances, positions = nearest(queries, points, k)
    return np.maximum(distances, 4 * ROUNDING * squared_norms(queries)[:, None] + np.float32(1e-30)), positions


def _copy_ratio(labelled: np.ndarray, unlabeled: np.ndarray) -> float:
    """The ratio within which labelled rows have a labelled neighbour most in excess of unlabeled rows; or 0.

    Where unlabeled rows have labelled copies as often, a held-out row is fairly tested with its copies in the fit.
    """
    candidates = np.sort(labelled[labelled <= COPY_RATIO])
    own = np.searchsorted(candidates, candidates, "right") / len(labelled)
    excess = own - COPY_EXCESS * np.searchsorted(np.sort(unlabeled), candidates, "right") / len(unlabeled)
    return float(candidates[excess.argmax()]) if (excess > 0).any() else 0.0
