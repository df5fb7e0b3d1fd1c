"""Drawing rare predicted classes more often, and weighting them back.

A row of draw weight w has one chance in w at each draw, so the first rows of a sample are a sample of the same kind.
"""

import numpy as np

# A class that holds less than this part of an even share of the rows is drawn as if it held that much.
LEAST_SHARE = 1 / 3


def draw_weights(counts: np.ndarray) -> np.ndarray:
    """For the rows of each class, given the classes' sizes. Whole numbers, which any spreadsheet keeps."""
    drawn_as = np.maximum(counts, LEAST_SHARE * counts.sum() / np.count_nonzero(counts))
    return np.rint(drawn_as[counts > 0].sum() * counts / drawn_as).astype(np.int64)


def inclusion(counts: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """The chance that a row of each class is in a sample of this size, given the classes' sizes and draw weights."""
    whole, rates = counts == 0, 1 / np.maximum(weights, 1)
    while not whole.all():
        chances = np.where(whole, 1, rates * (size - counts[whole].sum()) / (rates @ (counts * ~whole)))
        if not (chances > 1).any():
            return chances
        whole |= chances > 1
    return np.ones(len(counts))


def sample_weights(weights: np.ndarray) -> np.ndarray:
    """How much each of a sample's first rows stands for, from their draw weights; the largest is 1.

    Once a class has been drawn whole, its rows stand for themselves alone, and its draws go to the other classes.
    """
    whole = np.zeros(len(weights), bool)
    while not whole.all():
        left = 1 - (1 / weights[whole]).sum()
        stands_for = weights * left / np.count_nonzero(~whole)
        if not (stands_for[~whole] <= 1).any():
            return np.maximum(stands_for, 1) / stands_for.max()
        whole |= stands_for <= 1
    return np.ones(len(weights))
