"""Points that others gather around, in overlapping groups of similar size."""

from dataclasses import dataclass

import numpy as np

from sslspark.arrays import spans, squared_norms
from sslspark.graph.search import CACHED_DISTANCES, smallest

BALANCING_ROUNDS, BALANCING_STEP = 3, 0.3


@dataclass(frozen=True)
class Leaders:
    """In many dimensions the centres near the middle are everyone's nearest, so those get a surcharge."""

    centres: np.ndarray
    prices: np.ndarray  # each one's squared norm, and its surcharge

    @classmethod
    def balanced(cls, centres: np.ndarray, sample: np.ndarray, width: int) -> "Leaders":
        """For points like the sample's, each of which joins `width` of them."""
        prices = squared_norms(centres)
        for _ in range(BALANCING_ROUNDS):
            costs, chosen = cls(centres, prices).cheapest(sample, width + 1)
            sizes = np.bincount(chosen[:, :width].ravel(), minlength=len(centres)) + 1
            step = BALANCING_STEP * np.median(costs[:, -1] - costs[:, 0])
            prices = (prices + step * np.log(sizes / sizes.mean())).astype(np.float32)
        return cls(centres, prices)

    def cheapest(self, points: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Each point's costs and leaders, the cheapest first."""
        width, right = min(width, len(self.centres)), np.ascontiguousarray(self.centres.T * -2)
        costs, chosen = np.empty((len(points), width), np.float32), np.empty((len(points), width), np.int32)
        for span in spans(len(points), CACHED_DISTANCES // len(self.centres)):
            products = points[span] @ right
            products += self.prices
            costs[span], chosen[span] = smallest(products, width)
        return costs, chosen
