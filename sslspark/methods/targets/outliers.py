"""Numbers with a long tail, and labels that nothing about their rows explains."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix
from sslspark.methods.learners.trees import fit_averaging

# Beyond this, the upper tenth lies so much further from the median than the lower that logarithms may suit better.
SKEWED = 0.15
# An outlier's error is this many times the 90th percentile: 6.6 standard deviations of a Gaussian.
OUTLYING = 4.0
FEWEST_JUDGED, FEWEST_FOR_TREES = 6, 30
FOLDS, N_TREES, MOST_COLUMNS = 3, 15, 64


@dataclass(frozen=True)
class Warp:
    """To standard scores, after asinh((y - origin) / knee) if there is a knee: a logarithm that also takes zero."""

    centre: float
    spread: float
    origin: float = 0.0
    knee: float | None = None
    highest: float = np.inf  # of the scores that are mapped back, since sinh would make much of a small error

    @classmethod
    def plain(cls, y: np.ndarray) -> "Warp":
        return cls(float(y.mean()), float(y.std()) or 1.0)

    @classmethod
    def compressing(cls, y: np.ndarray) -> "Warp | None":
        """None unless the numbers have a long upper tail."""
        lowest, low, middle, high = np.quantile(y, [0.01, 0.1, 0.5, 0.9])
        if not (high + low - 2 * middle > SKEWED * (high - low) or y.mean() > high > low):
            return None
        origin = min(float(lowest), 0.0)
        knee = float(max((low - origin) / 2, np.median(y[y > origin] - origin) / 50))
        bent = np.arcsinh((y - origin) / knee)
        plain = cls.plain(bent)
        return cls(plain.centre, plain.spread, origin, knee, float(plain.of(bent.max())) + 1)

    def of(self, y: np.ndarray) -> np.ndarray:
        return ((y if self.knee is None else np.arcsinh((y - self.origin) / self.knee)) - self.centre) / self.spread

    def back(self, scores: np.ndarray) -> np.ndarray:
        values = np.minimum(scores, self.highest, dtype=np.float64) * self.spread + self.centre
        return values if self.knee is None else np.sinh(np.maximum(values, -5)) * self.knee + self.origin


def are_outliers(y: np.ndarray, points: Matrix | None, seed: int) -> np.ndarray:
    """Far from the median of trees that did not see them. A few rows that are extreme alike explain each other."""
    if len(y) < FEWEST_JUDGED:
        return np.zeros(len(y), bool)
    scores = (Warp.compressing(y) or Warp.plain(y)).of(y)
    expected, folds = np.full(len(y), np.median(scores)), np.random.default_rng(seed).permutation(len(y)) % FOLDS
    if points is not None and not sp.issparse(points) and len(y) >= FEWEST_FOR_TREES:
        X = np.ascontiguousarray(points[:, :MOST_COLUMNS])
        for own in (folds == fold for fold in range(FOLDS)):
            trees = fit_averaging(X[~own], scores[~own, None], N_TREES, seed, splitter="random", max_features=1.0)
            expected[own] = np.median(trees.values[trees.leaves(X[own]), 0], axis=0)
    errors = np.abs(scores - expected)
    # Where many labels are alike, as when most are zero, the others' errors set the scale.
    values, counts = np.unique(y, return_counts=True)
    others = errors[y != values[counts.argmax()]]
    usual = max(
        np.quantile(errors, 0.9, method="lower"), np.quantile(others, 0.75, method="lower") if len(others) else 0
    )
    return errors > OUTLYING * usual + 1e-6
