"""A learner of categories, however many: what the labelled rows with the same value say."""

import numpy as np

from sslspark.arrays import Matrix, membership

# The labels' worth of pull toward the overall shares that a column may get. The last one silences it.
PULLS = np.array([0.1, 0.5, 2, 8, 32, 128, 1e6])
# A column must gain this much log-likelihood to be heard at all, as among many one gains a little by chance.
LEAST_GAIN = 1.0


def lookup(X: Matrix, y: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    """Naive Bayes on the indicators of columns with this many values each. The intercept is the last row.

    Each column is shrunk by the pull under which its labels best predict each other, one left out at a time.
    """
    counts = (X.T @ membership(y, y.max() + 1)).toarray()
    totals, shares = counts.sum(axis=1), np.bincount(y) / len(y)
    owners, (values, classes) = np.repeat(np.arange(len(sizes)), sizes), np.nonzero(counts)
    own = counts[values, classes]
    ratios = ((own - 1) / shares[classes] + PULLS[:, None]) / (totals[values] - 1 + PULLS[:, None])
    gains = np.array([np.bincount(owners[values], own * np.log(ratio), len(sizes)) for ratio in ratios])
    gains[-1] += LEAST_GAIN
    pulls = PULLS[gains.argmax(axis=0)][owners, None]
    return np.log(np.vstack([(counts / shares + pulls) / (totals[:, None] + pulls), shares]))
