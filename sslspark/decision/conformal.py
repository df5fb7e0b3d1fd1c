"""From members' raw values to a number and its interval, by normalised cross-conformal prediction (Vovk, 2015).

A row's scale is its expected error, from the size of its prediction, the members' disagreement, its distance from the
labels and their errors nearby. The held-out errors over their scales then say how many scales an interval needs.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from sslspark.arrays import Matrix, groups
from sslspark.decision.estimates import Bounded
from sslspark.decision.regression import Raw
from sslspark.features.projection import Projection
from sslspark.graph.search import nearest
from sslspark.supervision.tasks import NUMBER

NEARBY, MOST_POINTS = 10, 1_000
# The blend's pull toward equal weights, in labels.
PULL = 10.0
# Errors beyond this many times their 90th percentile count linearly.
HUBER = 2.0
# This much of a scale is the same for every row, so that no interval shrinks to nothing.
EVEN_SHARE = 0.15
# A member with less of the blend is not worth applying.
LEAST_SHARE = 0.02


@dataclass(frozen=True)
class Surroundings:
    """Some labelled rows, with their held-out errors."""

    projection: Projection
    points: Matrix
    errors: np.ndarray

    def of(self, X: Matrix) -> np.ndarray:
        """(rows, 2): the distance to the nearest, and the mean error nearby."""
        distances, others = nearest(self.projection.transform(X)[0], self.points, NEARBY)
        return np.column_stack([np.sqrt(np.maximum(distances[:, 0], 0)), self.errors[others].mean(axis=1)])


@dataclass(frozen=True)
class Conformal:
    weights: np.ndarray  # of the members
    offset: float
    span: tuple[float, float] = (0.0, 0.0)  # of most predictions
    scale_weights: np.ndarray | None = None  # of the `_signs`
    surroundings: Surroundings | None = None
    familiar: float = np.inf  # nearly every row has a label within this distance
    reach: tuple[float, float] = (np.inf, np.inf)  # down and up, in scales
    floor: float = -np.inf
    coverage: float = 0.9

    task, width = NUMBER, 1

    @classmethod
    def fit(cls, held_out: Raw, truth: np.ndarray, corpus: Raw) -> "Conformal":
        """The blend alone: least squares with weights that are not negative, which outliers hardly move."""
        from scipy.optimize import nnls  # slow to import

        values, y = held_out.values[:, held_out.informed, 0].T, truth[held_out.informed, 0]
        equal = np.full(values.shape[1], 1 / values.shape[1])
        if len(y) == 0:
            return cls(equal, 0.0)
        weights, offset = equal, 0.0
        for _ in range(4):
            errors = np.abs(y - values @ weights - offset)
            limit = HUBER * np.quantile(errors, 0.9) + 1e-300
            counts = limit / np.maximum(errors, limit)
            centres, mean = counts @ values / counts.sum(), counts @ y / counts.sum()
            unit = np.sqrt(np.mean(np.minimum(errors, limit) ** 2)) + 1e-12 * np.abs(y).max() + 1e-300
            design, right = (part * np.sqrt(counts) / unit for part in ((values - centres).T, y - mean))
            pull = np.sqrt(PULL) * np.eye(len(equal))
            weights = nnls(np.vstack([design.T, pull]), np.append(right, pull @ equal))[0]
            offset = float(mean - centres @ weights)
        return cls(weights, offset, floor=0.0 if y.min() >= 0 else -np.inf)

    @property
    def shares(self) -> np.ndarray:
        return (
            self.weights / self.weights.sum()
            if self.weights.any()
            else np.full(len(self.weights), 1 / len(self.weights))
        )

    @property
    def needed(self) -> np.ndarray:
        return np.flatnonzero(self.shares >= LEAST_SHARE)

    def loss(self, raw: Raw, truth: np.ndarray) -> float:
        errors = np.abs(self._predicted(raw) - truth[:, 0])[raw.informed] if raw.informed.any() else np.zeros(1)
        return float(np.sqrt(np.mean(np.minimum(errors, HUBER * np.quantile(errors, 0.9)) ** 2)))

    def estimates(self, raw: Raw, X: Matrix) -> Bounded:
        prediction = self._predicted(raw)
        if self.scale_weights is None:
            return Bounded(prediction, prediction - np.inf, prediction + np.inf)
        nearby = self.surroundings.of(X) if self.surroundings else np.zeros((len(prediction), 2))
        return self._bounded(prediction, self._scales(self._signs(raw, prediction, nearby), self.scale_weights))

    def with_intervals(
        self,
        held_out: Raw,
        prediction: np.ndarray,
        y: np.ndarray,
        X: Matrix,
        folds: np.ndarray,
        fair: np.ndarray,
        projection: Projection | None,
        coverage: float,
    ) -> tuple["Conformal", Bounded]:
        """And the held-out rows', all of which are informed. Only the `fair` ones set the intervals' reach."""
        errors, nearby, surroundings = np.abs(y - prediction), np.zeros((len(y), 2)), None
        errors = np.minimum(errors, 2 * HUBER * np.quantile(errors, 0.9))
        apart = [(own, np.flatnonzero(folds != fold)) for fold, own in groups(folds) if len(own) < len(y)]
        if projection is not None and apart:
            points, few = projection.transform(X)[0], np.arange(len(y)) % (len(y) // MOST_POINTS + 1) == 0
            surroundings = Surroundings(projection, points[few], errors[few])
            for own, others in apart:
                nearby[own] = Surroundings(projection, points[others[few[others]]], errors[others[few[others]]]).of(
                    X[own]
                )
        low, high = np.quantile(prediction, [0.02, 0.98]).tolist()
        familiar = float(np.quantile(nearby[:, 0], 0.95)) or np.inf
        fitted = replace(self, span=(low, high), surroundings=surroundings, familiar=familiar, coverage=coverage)
        signs = fitted._signs(held_out, prediction, nearby)
        scales = fitted._scales(signs, weights := _scale_weights(signs, errors))
        for own, others in apart:
            scales[own] = fitted._scales(signs[own], _scale_weights(signs[others], errors[others]))
        fitted = replace(fitted, scale_weights=weights, reach=_reach(((y - prediction) / scales)[fair], coverage))
        return fitted, fitted._bounded(prediction, scales)

    def _predicted(self, raw: Raw) -> np.ndarray:
        return np.where(raw.informed, np.maximum(self.weights @ raw.values[:, :, 0] + self.offset, self.floor), np.nan)

    def _signs(self, raw: Raw, prediction: np.ndarray, nearby: np.ndarray) -> np.ndarray:
        """What an error may grow with. The distance from the labels comes last."""
        values, (low, high) = raw.values[:, :, 0], self.span
        disagreement = np.sqrt(self.shares @ np.square(values - self.shares @ values))
        levels = np.maximum(prediction - low, 0), np.maximum(high - prediction, 0)
        return np.column_stack([np.ones(len(prediction)), *levels, disagreement, nearby[:, ::-1]])

    def _scales(self, signs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Held-out labels say nothing about rows that are further away than they were."""
        return signs @ weights * np.maximum(signs[:, -1] / self.familiar, 1)

    def _bounded(self, prediction: np.ndarray, scales: np.ndarray) -> Bounded:
        lower, upper = prediction - self.reach[0] * scales, prediction + self.reach[1] * scales
        return Bounded(prediction, np.where(np.isinf(lower), lower, np.maximum(lower, self.floor)), upper)


def fewest_labels(coverage: float) -> int:
    """For an interval that is finite."""
    return math.ceil(coverage / (1 - coverage) - 1e-9)


def _scale_weights(signs: np.ndarray, errors: np.ndarray) -> np.ndarray:
    from scipy.optimize import nnls  # slow to import

    mean, units = errors.mean() or 1e-300, np.where(signs.any(axis=0), signs.mean(axis=0), 1)
    scales, signs, pull = np.ones(len(errors)), signs / units, np.eye(signs.shape[1])
    for _ in range(3):  # errors vary in proportion to their scale
        design = np.vstack([signs / scales[:, None], pull])
        weights = nnls(design, np.append(errors / mean / scales, np.full(len(pull), 1 / len(pull))))[0]
        weights = (1 - EVEN_SHARE) * weights + EVEN_SHARE * pull[0]
        scales = signs @ weights
    return weights * mean / units


def _reach(errors: np.ndarray, coverage: float) -> tuple[float, float]:
    """From signed errors in scales. The two sides are lopsided as the errors are, and are calibrated together."""
    if (rank := math.ceil((len(errors) + 1) * coverage - 1e-9)) > len(errors):
        return np.inf, np.inf
    sides = np.quantile(np.abs(errors), coverage) + np.abs(
        np.quantile(errors, [(1 - coverage) / 2, (1 + coverage) / 2])
    )
    if not sides.all():
        return (float(np.sort(np.abs(errors))[rank - 1]),) * 2
    down, up = sides * np.sort(np.maximum(-errors / sides[0], errors / sides[1]))[rank - 1]
    return float(down), float(up)
