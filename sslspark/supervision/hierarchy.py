"""The parents of a fit's classes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sslspark.scores import Scores

ROUNDING = 1e-6


@dataclass(frozen=True)
class Hierarchy:
    parents: pa.Array  # in the type of the classes, those with the fewest classes first
    classes: np.ndarray  # (parents, classes): which lie below each

    def nearest_sure(self, scores: Scores, least: float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's narrowest parent whose classes together reach this probability, or -1; and theirs."""
        # A model's given labels may hold classes that it does not know.
        n_classes = max(self.classes.shape[1], scores.classes.max(initial=0) + 1)
        sums = scores.matrix(n_classes)[:, : self.classes.shape[1]] @ self.classes.T.astype(np.float64)
        sums[sums > 1 - ROUNDING] = 1
        sizes = np.where(sums >= least, self.classes.sum(axis=1) - sums / 2, np.inf)
        best = sizes.argmin(axis=1), np.arange(len(sums))
        return np.where(np.isfinite(sizes.T[best]), best[0], -1), sums.T[best]
