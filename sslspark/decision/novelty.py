"""How far out of distribution a row is: 0 for an ordinary one, nearly 1 for an outlier, and 1 without any features."""

from dataclasses import dataclass

import numpy as np

from sslspark.arrays import Matrix, squared_norms
from sslspark.graph.search import nearest

# An outlier's probabilities fade this far toward uniform and no further, so that it never loses its winner.
MOST_NOVELTY = 0.999
# Novelty begins at this many times the largest distance from the centre that was seen.
RADIUS_MARGIN = 2
FAMILIAR_SHARE = 0.95


def faded(probabilities: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """Toward uniform, keeping each row's order. A row of novelty 1 has no evidence."""
    if not novelty.any():
        return probabilities
    novelty = novelty.astype(probabilities.dtype)[:, None]
    return probabilities * (1 - novelty) + (novelty < 1) * novelty / probabilities.shape[1]


def squared_radius_of(points: Matrix) -> float:
    """The squared norm beyond which a point is unlike these."""
    return RADIUS_MARGIN**2 * float(squared_norms(points).max(initial=0))


def novelty_beyond(limit: float, sizes: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """0 up to the limit, and rising with a row's size beyond it. Only the `placed` rows have features."""
    limit = np.clip(limit, 1e-30, 1e300)
    return np.where(placed, np.minimum(1 - limit / np.maximum(sizes, limit, dtype=np.float64), MOST_NOVELTY), 1)


@dataclass(frozen=True)
class LabelledRegion:
    """Held-out labels say nothing about rows that lie further from the labels than these do from each other."""

    points: Matrix  # of the labelled rows
    spacing: float  # nearly every one has another within this distance
    margin: float  # this much further, novelty is a half

    @classmethod
    def fit(cls, points: Matrix, distinct: np.ndarray) -> "LabelledRegion":
        """Copies do not show how far rows vary, so only the `distinct` points set the spacing."""
        distances = np.sqrt(nearest(points[distinct], points[distinct], 2)[0][:, -1:]).ravel()
        distances = distances[distances > 1e-3 * distances.max(initial=0)]
        if len(distances) == 0:
            return cls(points, 1.0, 1.0)
        typical, spacing = np.quantile(distances, [0.5, FAMILIAR_SHARE])
        return cls(points, float(spacing), float(max(spacing - typical, spacing / np.sqrt(len(distances)))))

    def novelty(self, points: Matrix) -> np.ndarray:
        excess = np.maximum(np.sqrt(nearest(points, self.points, 1)[0][:, 0], dtype=np.float64) - self.spacing, 0)
        return np.minimum(1 - 1 / (1 + (excess / self.margin) ** 2), MOST_NOVELTY)
