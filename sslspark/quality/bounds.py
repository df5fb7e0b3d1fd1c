"""What a random sample of checked rows proves about the rest."""

from dataclasses import dataclass

import numpy as np
from scipy import special

# Short decimals, to be typed after `min_confidence`; finer near 1, where confidences crowd.
THRESHOLDS = np.concatenate(
    [np.arange(9_900) / 1e4, np.arange(99_000, 99_990) / 1e5, np.arange(9_999_000, 10_000_001) / 1e7]
)
CANDIDATES = 200
# The shares of rows kept at which the search is given a fresh part of its risk.
RESTARTS = np.array([0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8])


def count_kept(confidence: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """How many of the confidences reach each of THRESHOLDS. The counts of blocks add up."""
    bins = np.searchsorted(THRESHOLDS, confidence, side="right") - 1
    return np.bincount(bins, weights, len(THRESHOLDS))[::-1].cumsum()[::-1]


def rows_needed(max_error: float, risk: float) -> int:
    """The fewest checked rows, all of them right, that can prove an error rate of at most `max_error`."""
    return int(np.ceil(np.log(risk) / np.log1p(-max_error)))


@dataclass(frozen=True)
class Threshold:
    confidence: float
    kept: int  # rows of the population that reach it
    checked: int  # checked rows that reach it
    wrong: int  # of those


def safe_threshold(
    confidence: np.ndarray,
    right: np.ndarray,
    kept: np.ndarray,
    max_error: float,
    probability: float,
    weights: np.ndarray | None = None,
) -> Threshold | None:
    """The lowest threshold shown to keep the error at most `max_error`; None if the sample shows none to.

    `confidence` and `right` describe a random sample, and `kept` is `count_kept` of the population.
    The chance of returning a threshold with a higher error is at most 1 - `probability`.
    In a stratified sample a row counts for its weight, at most 1: for what it would count on average if the
    sample were thinned to a uniform one.

    The candidates come from the population, never from the sample. From the strictest down, each gets an
    exact binomial test. A test that passes hands its level to the next, one that fails loses it, and each
    restart adds an equal part of the risk. This is Wiens's fallback procedure: it bounds the chance of any
    false pass, and does not assume that the error falls as confidence rises.
    """
    shares = np.arange(1, CANDIDATES + 1) / CANDIDATES
    candidates = np.unique(strictest_keeping(shares, kept))[::-1]
    checked, wrong = count_kept(confidence)[candidates], count_kept(confidence[~right])[candidates]
    weights = np.ones(len(right)) if weights is None else weights
    hits, misses = (count_kept(confidence[part], weights[part])[candidates] for part in (right, ~right))
    # The binomial distribution function, which this extends to fractions of rows.
    p_values = np.where(hits > 0, special.betainc(hits, misses + 1, 1 - max_error), 1)

    risk = 1 - probability
    # A restart where too few checked rows are expected could only waste its part.
    useful = RESTARTS[RESTARTS * weights.sum() >= rows_needed(max_error, risk / len(RESTARTS))]
    restarts = strictest_keeping(useful if len(useful) else np.ones(1), kept)
    level, best = 0.0, None
    for place, candidate in enumerate(candidates):
        level += risk * (restarts == candidate).mean()
        if level > 0 and p_values[place] <= level:
            # Keeping every row is better said as 0 than as the lowest confidence.
            threshold = 0.0 if kept[candidate] == kept[0] else float(THRESHOLDS[candidate])
            best = Threshold(threshold, int(kept[candidate]), int(checked[place]), int(wrong[place]))
        else:
            level = 0.0
    return best


def strictest_keeping(shares: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """For each share of the rows, the place in THRESHOLDS of the highest that keeps it."""
    return np.searchsorted(-kept, -shares * kept[0], side="right") - 1
