"""Stacking and calibration: the members' weights under which the out-of-fold labels are likeliest.

Their sum is free, and acts as an inverse temperature, so the same fit calibrates the blend.
The members' scores are arrays of (members, rows, classes).
"""

from typing import NamedTuple

import numpy as np

from sslspark.solvers.losses import softmax

# A few labels give noisy weights. These penalties hold their proportions near the prior, and their
# sum near a moderate value; beside the likelihood of many labels they vanish.
PULL_TO_PRIOR = 3.0
PULL_TO_MODERATE, MODERATE = 0.1, 2.0
# Where the shares are fitted too: the spread of the prior on each class's intercept,
# and a share that is added to each class's, without which a weak model would gain by making one vanish.
BIAS_SPREAD, LEAST_SHARE = 3.0, 1e-3


class Blend(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray
    reserve: np.ndarray | None = None  # each class has this much in every row, and the scores share out the rest

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        logits = np.tensordot(self.weights.astype(np.float32), scores, 1) + self.bias.astype(np.float32)
        if self.reserve is None:
            return softmax(logits)
        return (softmax(logits) * (1 - self.reserve.sum()) + self.reserve).astype(np.float32)


def likeliest_blend(
    scores: np.ndarray, y: np.ndarray, prior: np.ndarray, corpus: np.ndarray | None = None, pull: float = PULL_TO_PRIOR
) -> Blend:
    """From out-of-fold scores. With those on some unlabeled rows of the `corpus`, it fits the class shares too.

    The labelled rows are then taken as drawn class by class, so what is fitted is p(x | y), which is proportional to
    p(y | x) / p(y), where p(y) is the mean of p(y | x) over the corpus. That is the likelihood of a choice-based
    sample. The many unlabeled rows show how often a score comes by chance, which a few labels of a common class cannot.
    """
    from scipy.optimize import minimize  # slow to import, and only drivers get here

    (n_members, _, n_classes), prior = scores.shape, prior / prior.sum()
    rows, counts = np.arange(len(y)), np.bincount(y, minlength=n_classes)

    def unpacked(values: np.ndarray) -> Blend:
        return Blend(values[:n_members], np.zeros(n_classes) if corpus is None else values[n_members:])

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias, _ = blend = unpacked(values)
        errors = blend.probabilities(scores)
        loss = -np.log(errors[rows, y], dtype=np.float64).sum()
        errors[rows, y] -= 1
        stray, excess = weights - weights.sum() * prior, weights.sum() - MODERATE
        loss += pull * stray @ stray + PULL_TO_MODERATE * excess**2
        slope = np.tensordot(scores, errors, 2) + 2 * pull * (stray - stray @ prior) + 2 * PULL_TO_MODERATE * excess
        if corpus is None:
            return loss, slope
        probabilities = blend.probabilities(corpus)
        shares = probabilities.mean(axis=0, dtype=np.float64) + LEAST_SHARE
        gains = (counts / shares / len(probabilities)).astype(np.float32)
        changes = probabilities * (gains - (probabilities @ gains)[:, None])
        loss += counts @ np.log(shares) + bias @ bias / (2 * BIAS_SPREAD**2)
        bias_slope = errors.sum(axis=0) + changes.sum(axis=0) + bias / BIAS_SPREAD**2
        return loss, np.concatenate([slope + np.tensordot(corpus, changes, 2), bias_slope])

    start = np.append(MODERATE * prior, np.zeros(0 if corpus is None else n_classes))
    bounds = [(0, None)] * n_members + [(None, None)] * (len(start) - n_members)
    tol = 1e-5 if corpus is None else 1e-7  # the shares add a large constant to the cost
    blend = unpacked(minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=tol).x)
    # Members that are no better than chance would otherwise leave nothing to label with.
    return blend if blend.weights.sum() > 0.01 else blend._replace(weights=0.01 * prior)
