"""Confidence intervals."""

import numpy as np
from scipy import special


def exact_interval(hits: np.ndarray | int, trials: np.ndarray | int, probability: float = 0.95) -> np.ndarray:
    """The lower and upper Clopper-Pearson limits of a proportion."""
    tail, misses = (1 - probability) / 2, trials - hits
    low = np.where(hits > 0, special.betaincinv(hits, misses + 1, tail), 0)
    return np.array([low, np.where(misses > 0, special.betaincinv(hits + 1, misses, 1 - tail), 1)])
