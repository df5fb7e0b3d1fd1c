"""From a row's features to what the components describe: a point, counts of terms, or symbols.

`read` also gives each row's novelty. Only rows without any are learned from.
"""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Frequencies, Matrix, add_frequencies, reciprocal, squared_norms, to_dense
from sslspark.corpus import Corpus, Rows
from sslspark.decision.novelty import novelty_beyond
from sslspark.errors import InputError
from sslspark.features.projection import FEWEST_COMPONENTS, NARROW, Projection, is_wide
from sslspark.methods.declarations import require_labelled

# A row is unlike the corpus beyond this many times the squared norm, or the count, of its largest ordinary row.
MARGIN = 9.0
# A squared norm this many times the usual one is a sentinel or a slip, which would swamp every covariance.
WILD = 1e4
# A column's tail starts at this many times this quantile of its deviations: 5 standard ones, if it is Gaussian.
TAIL_MARGIN, TAIL_QUANTILE = 2, 0.99
MOST_DIMENSIONS = 2048
# Bounds a table with a rate for each term and class.
MOST_RATES = 1 << 23


class Reader(Protocol):
    def read(self, X: Matrix) -> tuple[Matrix, np.ndarray]: ...


def ordinary(rows: Rows, reader: Reader) -> Rows:
    """The rows that are learned from, as the reader sees them."""
    X, novelty = reader.read(rows.X)
    rows = Rows(rows.numbers, X, rows.y)
    return rows[novelty == 0] if novelty.any() else rows


@dataclass(frozen=True)
class Tails:
    """Draws in the outliers of each column, which would widen their class until another explained its rows better."""

    medians: np.ndarray
    bounds: np.ndarray  # a value further than this from the median grows only as its logarithm
    scales: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray) -> "Tails":
        medians = np.median(points, axis=0)
        bounds = TAIL_MARGIN * np.quantile(np.abs(points - medians), TAIL_QUANTILE, axis=0)
        bounds[bounds < 1e-6] = np.inf  # a column that is nearly always the same has nothing but its tail
        tails = cls(medians.astype(np.float32), bounds.astype(np.float32), np.ones(1, np.float32))
        return replace(tails, scales=_inverse_spreads(tails.drawn_in(points)))

    def drawn_in(self, points: np.ndarray) -> np.ndarray:
        points = points - self.medians
        rows, columns = np.nonzero(np.abs(points) > self.bounds)
        edges = np.copysign(self.bounds[columns], points[rows, columns])
        points[rows, columns] = edges * (1 + np.log(points[rows, columns] / edges))
        return points * self.scales


@dataclass(frozen=True)
class Points:
    projection: Projection
    scales: np.ndarray
    squared_radius: float
    tails: Tails | None

    @classmethod
    def fit(cls, sample: Rows, n_components: int | str | None, seed: int) -> Self:
        X, width = sample.X, sample.X.shape[1]
        kept = 0 if isinstance(n_components, str) else min(n_components or width, width)
        if kept > MOST_DIMENSIONS or (is_wide(X) and n_components is None):
            raise InputError(
                f"{kept:,} dimensions are too many for a covariance; n_components='auto' scales to any number"
            )
        projection = Projection.from_rows(X, "auto", n_components, seed)
        placed = projection.place(sample)
        require_labelled(placed.labelled.sum())
        points = placed.X.astype(np.float64)
        norms = squared_norms(points)
        usual = max(np.quantile(norms, 0.95, method="lower"), np.quantile(norms[placed.labelled], 0.5, method="lower"))
        points = points[norms <= WILD * usual] if usual else points
        # Only a narrow table's columns have units of their own; elsewhere a small spread means noise.
        table = projection.basis is None and width <= FEWEST_COMPONENTS
        scales = _inverse_spreads(points) if table else np.array([(points.var(axis=0).mean() or 1) ** -0.5], np.float32)
        points *= scales
        return cls(
            projection, scales, MARGIN * float(squared_norms(points).max()) or 1.0, Tails.fit(points) if table else None
        )

    def read(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        points, placed = self.projection.transform(X)
        points *= self.scales
        sizes = squared_norms(points)
        far = np.flatnonzero(sizes > self.squared_radius)
        points[far] *= np.sqrt(self.squared_radius / squared_norms(points[far].astype(np.float64)))[:, None]
        return self.tails.drawn_in(points) if self.tails else points, novelty_beyond(self.squared_radius, sizes, placed)


@dataclass(frozen=True)
class Terms:
    """Non-negative features, as counts or, with `shares`, as shares of their row."""

    shares: bool
    columns: np.ndarray | None = None
    largest: float = np.inf  # a row of more counts is novel

    @classmethod
    def fit(cls, corpus: Corpus, shares: bool, keep_unused: bool = False) -> "tuple[Terms, np.ndarray]":
        """The reader, and its terms' frequencies in the corpus. Past MOST_RATES it keeps the commonest."""
        totals, largest = corpus.blocks.map(cls(shares)._survey).sum()
        totals.eliminate_zeros()
        if totals.nnz == 0:
            raise InputError("every row is empty; give features that count something")
        reader, most = cls(shares, None, MARGIN * max(largest)), MOST_RATES // corpus.n_classes
        if corpus.n_features > most or (totals.nnz < corpus.n_features and not keep_unused):
            columns = np.sort(totals.indices[np.lexsort([totals.indices, -totals.data])[:most]])
            reader, totals = replace(reader, columns=columns), totals[:, columns]
        return reader, totals.toarray()[0] / totals.sum()

    def read(self, X: Matrix) -> tuple[Matrix, np.ndarray]:
        X = _non_negative(X)
        X = X if self.columns is None else X[:, self.columns]
        sizes = _sizes(X)
        if self.shares:
            values = X.data * np.repeat(reciprocal(sizes), np.diff(X.indptr))
            X = sp.csr_matrix((values.astype(np.float32), X.indices, X.indptr), X.shape)
        return X if self.shares else X.astype(np.float64, copy=False), novelty_beyond(self.largest, sizes, sizes > 0)

    def _survey(self, rows: Rows) -> tuple[Matrix, list[float]]:
        X = _non_negative(rows.X)
        sizes = _sizes(X)
        weights = reciprocal(sizes) if self.shares else np.ones(len(sizes))
        return sp.csr_matrix(weights[None]) @ X, [float(sizes.max(initial=0))]


@dataclass(frozen=True)
class Symbols:
    """Each distinct value of each column is a term, which a row holds once or not at all."""

    alphabets: tuple[np.ndarray, ...]

    @classmethod
    def fit(cls, corpus: Corpus) -> "tuple[Symbols, np.ndarray]":
        """The reader, and its terms' frequencies in the corpus."""
        if corpus.n_features > NARROW:
            raise InputError(f"symbols come in at most {NARROW:,} columns; multinomial emissions scale to any number")
        most = MOST_RATES // corpus.n_classes
        tallies = corpus.blocks.map(_tallies, most=most).reduce(
            lambda *two: _bounded([*map(add_frequencies, *two)], most)
        )
        counts = np.concatenate([counts for _, counts in tallies])
        return cls(tuple(values for values, _ in tallies)), counts / counts.sum()

    def read(self, X: Matrix) -> tuple[Matrix, np.ndarray]:
        terms, known, first = np.empty(X.shape, np.int64), np.empty(X.shape, bool), 0
        for column, (values, alphabet) in enumerate(zip(to_dense(X).T, self.alphabets, strict=True)):
            places = np.minimum(np.searchsorted(alphabet, values), len(alphabet) - 1)
            terms[:, column], known[:, column] = first + places, alphabet[places] == values
            first += len(alphabet)
        sizes = np.count_nonzero(known, axis=1)
        counts = sp.csr_matrix((np.ones(sizes.sum()), terms[known], np.append(0, sizes.cumsum())), (len(sizes), first))
        return counts, (sizes == 0).astype(np.float32)


def _tallies(rows: Rows, most: int) -> list[Frequencies]:
    return _bounded([np.unique(values, return_counts=True) for values in to_dense(rows.X).T], most)


def _bounded(tallies: list[Frequencies], most: int) -> list[Frequencies]:
    if sum(len(values) for values, _ in tallies) > most:
        raise InputError(f"the features hold over {most:,} distinct symbols; gaussian emissions scale to any values")
    return tallies


def _inverse_spreads(points: np.ndarray) -> np.ndarray:
    spreads = points.std(axis=0)
    return (1 / np.where(spreads > 1e-12 * spreads.max(), spreads, spreads.max() or 1)).astype(np.float32)


def _sizes(X: Matrix) -> np.ndarray:
    return X @ np.ones(X.shape[1])


def _non_negative(X: Matrix) -> Matrix:
    X = sp.csr_matrix(X)
    if X.data.min(initial=0) < 0:
        place = X.data.argmin()
        raise InputError(
            f"Negative values in data cannot be counts: feature {X.indices[place] + 1} holds {X.data[place]:g}; "
            "a Gaussian model takes any numbers"
        )
    return X
