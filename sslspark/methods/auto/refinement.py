"""The member that learns its representation: distances from the blend's pseudo-labels, and new labels from those.

The directions that part the pseudo-classes are stretched, and those that vary within them shrunk. On the neighbour
graph of that metric the pseudo-labels are sharpened, averaged and balanced in turn, as in the MBO scheme with class
sizes (Calder, Cook, Thorpe and Slepcev, 2020), which moves the borders to where the rows are sparse.
"""

from dataclasses import replace

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from sslspark.arrays import Matrix, normalised, reciprocal, row_sums, scale_rows, spans, unit_length
from sslspark.decision.landmarks import Landmarks
from sslspark.features.projection import FEWEST_COMPONENTS, Projection
from sslspark.graph.search import nearest
from sslspark.scores import Scores

MOST_DIMENSIONS = 48
# The share of the mean variance within the classes that is added in every direction.
SHRINKAGE = 0.15
NEIGHBOURS, CANDIDATES = 10, 24
ROUNDS, STEPS, ALPHA = 5, 5, 0.8
# Each round's powers: of the pseudo-labels, of the teacher's part in the result, and of the factors that balance it.
SHARPNESS, FIDELITY, BALANCE = 2.5, 0.3, 0.6
BALANCING_STEPS, LABEL_WEIGHT = 6, 10
VOTES_KEPT = 8


class Refiner:
    """For a pool of rows. The first fit finds each row's candidate neighbours, and the others only order them anew."""

    def __init__(self, X: np.ndarray) -> None:
        self._rows, cosine = X, X.shape[1] > FEWEST_COMPONENTS
        X = unit_length(X) if cosine else X
        self._centred = Projection(cosine, None, X.mean(axis=0))
        self.X = X - self._centred.centre
        self._total = (self.X.T @ self.X).astype(np.float64) / len(X)
        self._candidates: np.ndarray | None = None

    def fit(self, teacher: np.ndarray, rows: np.ndarray, y: np.ndarray, shares: np.ndarray | None) -> Landmarks:
        """The `rows` have the labels y. Without the classes' `shares`, they keep those of the teacher."""
        shares = teacher.mean(axis=0) if shares is None else shares

        def pseudo_labels(probabilities: np.ndarray, label_weight: float) -> np.ndarray:
            sharp = normalised(probabilities**SHARPNESS + 1e-12)
            sharp[rows] = 0
            sharp[rows, y] = label_weight
            return sharp

        projection = replace(self._centred, basis=self._metric(pseudo_labels(teacher, 1)))
        points = projection.transform(self._rows)[0]
        walk, refined, faith = ALPHA * self._walk(points), teacher, teacher**FIDELITY
        for _ in range(ROUNDS):
            spread = sources = pseudo_labels(refined, LABEL_WEIGHT)
            sources = (1 - ALPHA) * sources
            for _ in range(STEPS):
                spread = walk @ spread
                spread += sources
            refined = _balanced(spread * faith + 1e-9, shares)
        votes = Scores.of(refined).best(VOTES_KEPT).matrix(len(shares))
        return Landmarks(projection, points, votes, 1.0, fall_off=0)

    def _metric(self, guesses: np.ndarray) -> np.ndarray:
        sums = (guesses.T @ self.X).astype(np.float64)
        between = scale_rows(sums, reciprocal(guesses.sum(axis=0, dtype=float))).T @ sums / len(self.X)
        within = self._total - between
        ridge = SHRINKAGE * max(np.trace(within), 1e-3 * np.trace(self._total), 1e-12) / len(within)
        ratios, axes = scipy.linalg.eigh(between, within + ridge * np.eye(len(within)), check_finite=False)
        metric = axes * np.sqrt(1 + np.maximum(ratios, 0))
        # Most directions part no classes; of those, the ones in which the rows vary most are kept.
        leading = np.linalg.eigh(metric.T @ self._total @ metric)[1][:, ::-1][:, :MOST_DIMENSIONS]
        return (metric @ leading).astype(np.float32)

    def _walk(self, points: np.ndarray) -> Matrix:
        """Averages over each row's neighbours."""
        if self._candidates is None:
            self._candidates = nearest(points, points, CANDIDATES + 1)[1][:, 1:]
        others, norms = self._candidates, np.einsum("ij,ij->i", points, points)
        distances = norms[:, None] + norms[others]
        for span in spans(len(points), 256):
            distances[span] -= 2 * (points[others[span]] @ points[span, :, None])[:, :, 0]
        order = np.argsort(distances, axis=1)[:, : min(NEIGHBOURS, int(len(points) ** 0.5))]
        distances, others = (np.take_along_axis(part, order, 1) for part in (np.maximum(distances, 0), others))
        weights = np.exp(-2 * distances / (distances[:, -1:] + 1e-12))
        links = sp.csr_matrix(
            (weights.ravel(), others.ravel(), np.arange(len(points) + 1) * order.shape[1]), (len(points),) * 2
        )
        links += links.T
        return scale_rows(links, reciprocal(row_sums(links)))


def _balanced(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """As probabilities, part of the way to the factors under which each class would have its share (Sinkhorn's)."""
    factors, shares = np.ones(len(shares), np.float32), (shares + 1e-6).astype(np.float32)
    for _ in range(BALANCING_STEPS):
        factors = shares * len(values) / (reciprocal(values @ factors) @ values)
    return normalised(values * factors**BALANCE)
