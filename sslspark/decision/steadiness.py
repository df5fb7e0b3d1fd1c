"""Holding a row's earlier label until the evidence has clearly moved."""

import numpy as np

from sslspark.scores import Scores

# Another class takes over once it is this many times as probable as the earlier label.
CLEAR_ODDS = 4.0
LEAD = 1e-3


def steadied(scores: Scores, earlier: np.ndarray, least: float = 0.0) -> Scores:
    """Where a row's `earlier` class trails the best by less, the two share their probability and the earlier leads.

    That is not done where it would bring the confidence below the `least` that gets a label.
    """
    rows, columns = np.nonzero(scores.row_classes == earlier[:, None])
    best = scores.values.argmax(axis=1)[rows]
    own, top = scores.values[rows, columns], scores.values[rows, best]
    held = (columns != best) & (top < CLEAR_ODDS * own) & (own + top >= 2 * least)
    rows, columns, best, both = rows[held], columns[held], best[held], (own + top)[held]
    # The pair's larger part must still beat every third class.
    values = scores.values.copy()
    values[rows, columns] = values[rows, best] = 0
    larger = np.maximum(both / 2, values[rows].max(axis=1)) * (1 + LEAD)
    values[rows, columns], values[rows, best] = larger, both - larger
    return Scores(values, scores.classes)
