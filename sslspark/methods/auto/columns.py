"""Features as a table's columns: each on a scale of its own, and only those that say most about the labels."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sslspark.arrays import Matrix, spans, to_dense

# A matrix of unknown origin is as likely a table as not at this width.
EVEN_WIDTH = 64
# A fit reads this many columns, and one more for every few labels.
FEWEST_COLUMNS, LABELS_A_COLUMN = 48, 16
N_KNOTS, KNOT_ROWS = 128, 4_000
# Two typical values of a number are then about as far apart as two categories.
SPREAD, FURTHEST = 0.7, 4
N_BINS = 6


def table_likeness(n_features: int) -> float:
    """From 0 to 1. In a wide matrix, such as of pixels or embeddings, single columns seldom mean much."""
    return 1 / (1 + (n_features / EVEN_WIDTH) ** 4)


@dataclass(frozen=True)
class ColumnMap:
    """Each column is mapped half way to its ranks, so that neither its unit nor a long tail sets the distances."""

    columns: np.ndarray
    knots: tuple[np.ndarray, ...]  # for each: some of its values, above what they are mapped to

    def of(self, table: Matrix) -> np.ndarray:
        mapped = np.empty((len(self.columns), table.shape[0]), np.float32)
        for place, values in enumerate(to_dense(table[:, self.columns]).T):
            mapped[place] = np.interp(values, *self.knots[place])
        return mapped.T


class Table:
    """A sample's columns. What does not depend on the labels is worked out once, for all the folds."""

    def __init__(self, X: Matrix, labelled: np.ndarray) -> None:
        self.X, self._labelled = X, np.flatnonzero(labelled)
        self._few = np.sort(to_dense(X[:: X.shape[0] // KNOT_ROWS + 1]).T, axis=1)
        self._mapped: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._bins = np.zeros((len(self._labelled), X.shape[1]), np.int8)
        values = to_dense(X[self._labelled])
        for share in np.arange(1, N_BINS) / N_BINS:
            self._bins += values > self._few[:, int(share * self._few.shape[1])]
        self._bins += values >= self._few[:, 0] + np.finfo(np.float32).eps * np.ptp(self._few, axis=1)

    def chosen(self, rows: np.ndarray, y: np.ndarray) -> tuple[ColumnMap, np.ndarray]:
        """For the labels y of these rows: the map, and the whole sample under it."""
        columns, count = np.arange(self.X.shape[1]), FEWEST_COLUMNS + len(y) // LABELS_A_COLUMN
        if count < len(columns):
            dependence = _dependence(self._bins[np.searchsorted(self._labelled, rows)], y)
            columns = np.sort(np.argsort(-dependence, kind="stable")[:count])
        new = np.setdiff1d(columns, list(self._mapped))
        fitted = ColumnMap(new, tuple(_knots(self._few[column]) for column in new))
        self._mapped |= dict(zip(new.tolist(), zip(fitted.knots, fitted.of(self.X).T, strict=True), strict=True))
        knots, values = zip(*(self._mapped[column] for column in columns.tolist()), strict=True)
        return ColumnMap(columns, knots), np.column_stack(values)


def _knots(ordered: np.ndarray) -> np.ndarray:
    """They are closer in the tails, where a rare class often lies."""
    places = (1 - np.cos(np.linspace(0, np.pi, N_KNOTS))) / 2 * (len(ordered) - 1)
    values = np.unique(ordered[places.round().astype(int)]).astype(np.float64)
    ranks = sum(np.searchsorted(ordered, values, side) for side in ("left", "right")) / (2 * len(ordered))
    mapped = (ranks - 0.5) * 12**0.5
    if len(values) > 2:
        scores = (values - ordered.mean(dtype=float)) / ordered.std(dtype=float)
        mapped = (mapped + np.clip(scores, -FURTHEST, FURTHEST)) / 2
    return np.vstack([values, SPREAD * mapped])


def _dependence(bins: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each column, how far its G statistic against the labels exceeds chance, in standard deviations."""
    y = np.unique(y, return_inverse=True)[1]
    shape, parts = (N_BINS + 1, y.max() + 1), []
    for span in spans(bins.shape[1], (1 << 20) // len(y)):
        cells = (np.arange(span.stop - span.start) * shape[0] + bins[:, span]) * shape[1] + y[:, None]
        counts = np.bincount(cells.ravel(), minlength=cells.shape[1] * np.prod(shape)).reshape(-1, *shape)
        sizes = counts.sum(axis=2)
        statistic = 2 * special.rel_entr(counts, sizes[:, :, None] * np.bincount(y) / len(y)).sum(axis=(1, 2))
        freedom = (np.count_nonzero(sizes, axis=1) - 1) * (shape[1] - 1)
        parts.append(np.where(freedom > 0, (statistic - freedom) / np.sqrt(2 * freedom + 1), -np.inf))
    return np.concatenate(parts)
