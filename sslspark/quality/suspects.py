"""Given labels that look wrong. The evidence is any method's out-of-fold predictions."""

from dataclasses import dataclass

import numpy as np

from sslspark.scores import Scores
from sslspark.validation.held_out import HeldOut

# With fewer labels, hiding one removes most of what is known about its class, so a miss says little.
FEWEST_LABELS = 3
# The other class must be at least this many times as probable as the given one.
LEAST_ODDS = 4
# And this many times, were the classes equally common: by its odds alone, any row of a rare class looks wrong.
LEAST_EVEN_ODDS = 2
BALANCING_ROUNDS = 30
# Looking at a label again costs little beside leaving a wrong one in.
LEAST_DOUBT = 0.1


@dataclass(frozen=True)
class Suspects:
    """The most doubtful first. Classes are indices."""

    numbers: np.ndarray
    given: np.ndarray
    likely: np.ndarray
    confidence: np.ndarray  # in the likely class, without the row's own label

    def __len__(self) -> int:
        return len(self.numbers)


def find_suspects(held_out: HeldOut, most: int | None = None) -> Suspects:
    """Rows that are placed in another class as firmly as that class's own rows are, on average.

    This is confident learning's rule (Northcutt, Jiang and Chuang, 2021). A threshold for each class
    makes it work whether or not the probabilities are calibrated. If the labels show signs of noise, every one that
    has a fair chance of being wrong is added.
    """
    y, scores = held_out.y, held_out.scores.normalised()
    likely, confidence = scores.winners()
    own = (scores.values * (scores.row_classes == y[:, None])).sum(axis=1)
    counts = np.bincount(y, minlength=scores.classes.max(initial=0) + 1)
    right = likely == y
    hits = np.bincount(y[right], minlength=len(counts))
    # Only rows that were placed rightly set the bar: wrong labels would lower it.
    bars = np.divide(np.bincount(y[right], own[right], len(counts)), hits, np.ones(len(counts)), where=hits > 0)
    firm = (confidence >= np.minimum(bars[likely], 1 - 1 / LEAST_ODDS**2)) & (confidence > LEAST_ODDS * own)
    doubts = held_out.doubts(generous=True)
    firm = (firm & (counts[y] >= FEWEST_LABELS)) | (doubts > LEAST_DOUBT)
    factors = _even_factors(scores, y, counts)
    only_rare = firm & (confidence * factors[likely] <= LEAST_EVEN_ODDS * own * factors[y])
    for code in np.unique(y[only_rare]):
        if hits[code] < FEWEST_LABELS or not _is_swamped(scores, y, code):
            firm &= ~(only_rare & (y == code))
    found = np.flatnonzero(firm)
    found = found[np.lexsort([(own - confidence)[found], -doubts[found]])][:most]
    return Suspects(held_out.numbers[found], y[found], likely[found], confidence[found])


def _even_factors(scores: Scores, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """What to multiply each class's probability by, to get those of a corpus whose classes are equally common.

    They are fitted, since a method may have taken its class shares from the labels, from the corpus or from neither.
    """
    factors = np.ones(len(counts))
    for _ in range(BALANCING_ROUNDS):
        even = scores.weighted(factors).normalised()
        totals = Scores(even.values / counts[y, None], even.classes).class_totals(len(counts))
        factors /= np.where(counts > 0, np.clip(totals, 0.5, 2), 1)
    return factors


def _is_swamped(scores: Scores, y: np.ndarray, code: int) -> bool:
    """Whether most of a class's labels seem to be on other classes' rows, which then pass for typical of it.

    Half of such rows, and hardly any of its own, are less like the class than the median row outside it.
    """
    likeness = (scores.values * (scores.row_classes == code)).sum(axis=1)
    return bool((likeness[y == code] <= np.median(likeness[y != code])).mean() >= 0.25)
