"""Accuracy against coverage: what a threshold on the confidence keeps, and how much of that is right."""

from typing import NamedTuple

import numpy as np

from sslspark.quality.bounds import THRESHOLDS, strictest_keeping
from sslspark.quality.estimate import Estimate


class Point(NamedTuple):
    threshold: float
    coverage: float  # the share of the inferred rows that reach it
    tested: int  # the tested rows that do; without any, the figures below are NaN
    accuracy: float
    low: float
    high: float


def coverage_points(estimate: Estimate, kept: np.ndarray, shares: np.ndarray) -> list[Point]:
    """From the lowest up, the strictest thresholds that keep these shares. `kept` is from `bounds.count_kept`."""
    places = strictest_keeping(shares, kept)
    points = []
    # Keeping every row is better said as 0, which keeps every tested row too.
    for place in np.unique(np.where(kept[places] == kept[0], 0, places)).tolist():
        tested = estimate.above(THRESHOLDS[place])
        figures = (tested.accuracy, *tested.interval()) if tested else (np.nan, np.nan, np.nan)
        points.append(Point(float(THRESHOLDS[place]), kept[place] / kept[0], len(tested), *figures))
    return points
