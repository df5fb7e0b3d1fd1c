"""What a margin method solves: a sample's features on the driver, and passes over the corpus behind them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix
from sslspark.corpus import Corpus, Rows
from sslspark.features.maps import FeatureMap, column_means, column_variances
from sslspark.features.projection import NARROW
from sslspark.solvers.losses import Loss
from sslspark.solvers.objective import Term, centred_gradient, uncentred

# The sample has up to this many unlabeled rows, and fewer if its stored values or its scores would pass these.
SAMPLE_ROWS, FEWEST_SAMPLE_ROWS = 50_000, 2_000
SAMPLE_VALUES, SAMPLE_SCORES = 1 << 25, 1 << 22


def survey(corpus: Corpus) -> tuple[int, np.ndarray | None]:
    """How many rows to sample, and the columns in use if the rows are wide and sparse."""
    width, columns = float(corpus.n_features), None
    if corpus.n_features > NARROW:
        stored, used = corpus.blocks.map(_storage).sum()
        width, columns = stored / corpus.n_rows, np.unique(np.concatenate(used)) if used else None
    size = min(SAMPLE_ROWS, SAMPLE_VALUES / max(width, 1), SAMPLE_SCORES / corpus.n_classes)
    return max(int(size), FEWEST_SAMPLE_ROWS), columns


@dataclass(frozen=True)
class Problem:
    corpus: Corpus
    features: FeatureMap
    labelled: Rows  # of the sample, with their features
    unlabeled: Rows
    centre: np.ndarray  # the mean features of the corpus's unlabeled rows
    variances: np.ndarray
    n_labelled: int  # in the corpus, leaving out empty rows
    n_unlabeled: int

    @classmethod
    def of(cls, corpus: Corpus, features: FeatureMap, points: Rows, whole: bool) -> Self:
        """From the sample's points, which may be the `whole` corpus."""
        labelled, unlabeled = (
            Rows(part.numbers, features.of(part.X), part.y)
            for part in (points[points.labelled], points[~points.labelled])
        )
        typical = unlabeled.X if len(unlabeled) else labelled.X
        centre, counts = column_means(typical), [len(labelled), len(unlabeled)]
        if not whole:
            total, *counts = corpus.blocks.map(_census, features=features).sum()
            if len(unlabeled):
                centre = np.dot(total / counts[1], features.basis)
        variances = column_variances(max(labelled, unlabeled, key=len).X)
        return cls(corpus, features, labelled, unlabeled, centre, variances, *counts)

    @property
    def is_sampled(self) -> bool:
        return len(self.labelled) < self.n_labelled or len(self.unlabeled) < self.n_unlabeled

    def labelled_term(self, loss: Loss, C: float) -> Term:
        return Term(self.labelled.X, self.labelled.y, loss, C * self.n_labelled / max(len(self.labelled), 1))

    def unlabeled_term(self, loss: Loss, total_weight: float) -> Term:
        return Term(self.unlabeled.X, self.unlabeled.y, loss, total_weight / max(len(self.unlabeled), 1))

    def steps(self, curvature: float) -> np.ndarray:
        """The diagonal preconditioner, for losses whose weights times their second derivatives sum to `curvature`."""
        return (1 + curvature * np.append(self.variances, [1]))[:, None] ** -0.5

    def over_corpus(self, labelled: Term, unlabeled: Term, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """One pass: the value and gradient of the sample's two terms, taken over every row instead."""
        losses = [
            (term.loss, term.weight * len(term.y) / max(count, 1))
            for term, count in ((labelled, self.n_labelled), (unlabeled, self.n_unlabeled))
        ]
        folded = self.features.fold(uncentred(weights, self.centre))
        value, gradient = self.corpus.blocks.map(_evaluate, features=self.features, losses=losses, weights=folded).sum()
        return value, centred_gradient(self.features.unfold(gradient), self.centre)


def _storage(rows: Rows) -> tuple[int, list[np.ndarray]]:
    return rows.X.size, [np.unique(rows.X.indices)] if sp.issparse(rows.X) else []


def _expansions(rows: Rows, features: FeatureMap, n_columns: int) -> Iterator[tuple[Rows, Rows]]:
    """Each chunk's labelled and unlabeled rows, expanded."""
    for span in features.chunks(rows.X, n_columns):
        points = features.projection.place(rows[span])
        expanded = Rows(points.numbers, features.expand(points.X), points.y)
        yield expanded[points.labelled], expanded[~points.labelled] if points.labelled.any() else expanded


def _census(rows: Rows, features: FeatureMap) -> tuple[Matrix, int, int]:
    total, n_labelled, n_unlabeled = 0, 0, 0
    for labelled, unlabeled in _expansions(rows, features, 1):
        total = total + (np.ones(len(unlabeled), np.float32) @ unlabeled.X).astype(np.float64)
        n_labelled, n_unlabeled = n_labelled + len(labelled), n_unlabeled + len(unlabeled)
    return total, n_labelled, n_unlabeled


def _evaluate(
    rows: Rows, features: FeatureMap, losses: list[tuple[Loss, float]], weights: np.ndarray
) -> tuple[float, np.ndarray]:
    total, gradient = 0.0, np.zeros_like(weights)
    for parts in _expansions(rows, features, weights.shape[1]):
        for part, (loss, weight) in zip(parts, losses, strict=True):
            value, slope = Term(part.X, part.y, loss, weight).evaluate(weights)
            total += value
            gradient += slope
    return total, gradient
