"""From scores to probabilities that come true as often as they say, and measures of how well they do."""

from dataclasses import dataclass

import numpy as np

from sslspark.arrays import Matrix
from sslspark.graph.search import nearest
from sslspark.methods.fading import LEAST_TRUST, faded

FAMILIAR_SHARE = 0.95


def with_reserve(probabilities: np.ndarray, reserve: np.ndarray | None) -> np.ndarray:
    """Each class has its `reserve` in every row, and the probabilities share out the rest."""
    return probabilities if reserve is None else (probabilities * (1 - reserve.sum()) + reserve).astype(np.float32)


@dataclass(frozen=True)
class Familiarity:
    """Held-out labels say nothing about rows that lie further from the labels than these do from each other."""

    anchors: Matrix  # the labelled rows
    reach: float  # nearly every anchor has another within this distance
    margin: float  # this much further, trust is down to a half

    @classmethod
    def fit(cls, anchors: Matrix, distinct: np.ndarray) -> "Familiarity":
        """Copies do not show how far rows vary, so only the `distinct` anchors set the reach."""
        distances = np.sqrt(nearest(anchors[distinct], anchors[distinct], 2)[0][:, -1:]).ravel()
        distances = distances[distances > 1e-3 * distances.max(initial=0)]
        if len(distances) == 0:
            return cls(anchors, 1.0, 1.0)
        typical, reach = np.quantile(distances, [0.5, FAMILIAR_SHARE])
        return cls(anchors, float(reach), float(max(reach - typical, reach / np.sqrt(len(distances)))))

    def temper(self, probabilities: np.ndarray, points: Matrix) -> np.ndarray:
        """The probabilities, faded toward no opinion for the points beyond reach."""
        excess = np.maximum(np.sqrt(nearest(points, self.anchors, 1)[0]) - self.reach, 0) / self.margin
        trust = 1 / (1 + np.minimum(excess, LEAST_TRUST**-0.5) ** 2)
        return faded(probabilities, trust[:, 0])


def brier_score(probabilities: np.ndarray, y: np.ndarray) -> float:
    """The mean squared distance from the true class's indicator; a class of -1 has no column."""
    given = np.where(y >= 0, probabilities[np.arange(len(y)), y], 0)
    return float(np.vdot(probabilities, probabilities) - 2 * given.sum() + len(y)) / max(len(y), 1)


def calibration_error(confidence: np.ndarray, correct: np.ndarray, n_bins: int = 15) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, in bins of equal width."""
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(correct))
