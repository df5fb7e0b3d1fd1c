"""Losses on a matrix of scores. Each returns its total over the rows and its slope at every score.

The margin losses take one column for each class against the rest, or a single column for two classes,
positive for the second. All take the rows' labels `y`, which the losses for unlabeled rows ignore.
"""

from collections.abc import Callable

import numpy as np

from sslspark.arrays import row_sums

Loss = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]

# exp(-3 f^2) follows the hat loss max(0, 1 - |f|) closely (Chapelle and Zien, 2005).
BELL_SHARPNESS = 3


def per_class(scores: np.ndarray) -> np.ndarray:
    """One column for each class, also for two classes."""
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


def signs(y: np.ndarray, like: np.ndarray) -> np.ndarray:
    """+1 in the column of each row's class, and -1 in the others."""
    width = like.shape[1]
    return 2 * (y[:, None] == (np.arange(width) if width > 1 else 1)).astype(like.dtype) - 1


def hinge_values(margins: np.ndarray, smoothing: float) -> tuple[np.ndarray, np.ndarray]:
    """max(0, 1 - margin), a parabola over the last `smoothing` before 1, and how steeply it falls."""
    shortfall = 1 - margins
    steepness = np.clip(shortfall / smoothing, 0, 1)
    return steepness * (shortfall - smoothing / 2 * steepness), steepness


def hinge(scores: np.ndarray, y: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
    targets = signs(y, scores)
    values, steepness = hinge_values(targets * scores, smoothing)
    return _total(values), -targets * steepness


def ramp_convex(scores: np.ndarray, y: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
    """The hinge loss of each row taken with both labels, less a constant: max(1, |f|), smoothed."""
    sizes = np.abs(scores)
    values, steepness = hinge_values(sizes, smoothing)
    return _total(values + sizes), np.copysign(1 - steepness, scores)


def ramp_concave(scores: np.ndarray, y: np.ndarray, ramp: float) -> tuple[float, np.ndarray]:
    """-max(|f|, |ramp|), which with `ramp_convex` makes the symmetric ramp loss.

    With more columns, each row takes the signs of its best class, so that it belongs to exactly one;
    if the runner-up is within 2 |ramp|, those two columns are left undecided.
    """
    rows, columns = np.arange(len(scores)), per_class(scores)
    best = columns.argmax(axis=1)
    targets = signs(best, scores)
    undecided = rows[:0]
    if ramp:
        others = columns.copy()
        others[rows, best] = -np.inf
        second = others.argmax(axis=1)
        undecided = np.flatnonzero(columns[rows, best] - columns[rows, second] < -2 * ramp)
        targets[undecided] = (targets[undecided] + signs(second[undecided], scores)) / 2
    return ramp * len(undecided) * min(scores.shape[1], 2) - _total(targets * scores), -targets


def symmetric_ramp(scores: np.ndarray, y: np.ndarray, smoothing: float, ramp: float) -> tuple[float, np.ndarray]:
    convex, concave = ramp_convex(scores, y, smoothing), ramp_concave(scores, y, ramp)
    return convex[0] + concave[0], convex[1] + concave[1]


def bell(scores: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    values = np.exp(-np.minimum(BELL_SHARPNESS * scores**2, 50))
    return _total(values), -2 * BELL_SHARPNESS * scores * values


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = _from_best(scores)
    return shifted - np.log(row_sums(_exp(shifted)))[:, None]


def softmax(scores: np.ndarray) -> np.ndarray:
    """Along the rows. No probability is so small as to be zero or to slow the arithmetic."""
    values = _exp(_from_best(scores))
    values /= row_sums(values)[:, None]
    return values


def cross_entropy(scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, np.ndarray]:
    logs, given = log_softmax(scores), (np.arange(len(y)), y)
    slopes = _exp(logs)
    slopes[given] -= 1
    if weights is None:
        return -_total(logs[given]), slopes
    return -_total(logs[given] * weights), slopes * weights[:, None]


def entropy(scores: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    logs = log_softmax(scores)
    probabilities = _exp(logs)
    entropies = -row_sums(probabilities * logs)
    return _total(entropies), -probabilities * (logs + entropies[:, None])


def share_divergence(scores: np.ndarray, y: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """KL(shares || the rows' mean probabilities), once for each row. It cannot be summed over blocks."""
    probabilities = softmax(scores)
    ratios = shares / probabilities.mean(axis=0, dtype=np.float64)
    pull = ratios.astype(scores.dtype)
    return len(scores) * float(shares @ np.log(ratios)), probabilities * ((probabilities @ pull)[:, None] - pull)


def _from_best(scores: np.ndarray) -> np.ndarray:
    # Several times faster than max(axis=1) on tall, narrow arrays.
    return scores - np.take_along_axis(scores, scores.argmax(axis=1)[:, None], axis=1)


def _exp(logs: np.ndarray) -> np.ndarray:
    # The floor keeps probabilities out of the subnormal range, where arithmetic is slow.
    floored = np.maximum(logs, -40)
    return np.exp(floored, out=floored)


def _total(values: np.ndarray) -> float:
    return float(values.sum(dtype=np.float64))
