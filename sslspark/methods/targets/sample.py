"""The rows on which a fit of tags or a number is tested and calibrated, and their folds."""

from dataclasses import dataclass, replace

import numpy as np

from sslspark.arrays import to_dense
from sslspark.corpus import Corpus, Rows
from sslspark.features.projection import Projection
from sslspark.methods.auto.sample import sample_rows
from sslspark.methods.targets.outliers import are_outliers
from sslspark.supervision.targets import Targets
from sslspark.supervision.tasks import NUMBER
from sslspark.validation.folds import SURVEY_ROWS, Split, survey

FOLDS, FEWER_FOLDS, LARGE = 5, 3, 1 << 22
# Without a fifth of few labels a fit errs much more, which would make the intervals too wide.
MORE_FOLDS, FEW_LABELS = 12, 400
FEWEST_ROWS = 20_000
# Every member's values on the tested and the surveyed rows are held at once.
MOST_TESTED, MOST_VALUES = 5_000, 1 << 22


@dataclass(frozen=True)
class TargetSample:
    rows: Rows
    targets: Targets
    split: Split | None  # None with under two labels
    surveyed: np.ndarray  # positions of unlabeled rows
    projection: Projection | None
    teaching: np.ndarray  # positions of the labelled rows, without outliers

    @classmethod
    def draw(cls, corpus: Corpus, refits_graph: bool) -> "TargetSample":
        targets, rows = corpus.supervision.targets, sample_rows(corpus, FEWEST_ROWS)[0]
        assert targets is not None
        teaching, unlabeled = np.flatnonzero(rows.labelled), np.flatnonzero(~rows.labelled)
        most, split = min(MOST_TESTED, MOST_VALUES // corpus.n_classes), None
        surveyed = survey(unlabeled, rows.numbers[unlabeled], corpus.seed)[: min(most, SURVEY_ROWS)]
        if len(teaching) > 1:
            n_folds = FEWER_FOLDS if refits_graph and corpus.n_rows * corpus.n_classes > LARGE else FOLDS
            if targets.task == NUMBER and not refits_graph and len(teaching) <= FEW_LABELS:
                n_folds = MORE_FOLDS
            strata = replace(rows, y=targets.strata(corpus.supervision.counts)[rows.y])
            split = replace(Split.of(corpus, strata, corpus.n_folds or n_folds, most), surveyed=surveyed)
        projection = None
        if targets.task == NUMBER and corpus.n_features:
            projection = corpus.placement[0] if corpus.placement else Projection.from_rows(rows.X, "auto", "auto", 0)
        if targets.task == NUMBER:
            points = projection.transform(rows.X[teaching])[0] if projection else None
            teaching = teaching[~are_outliers(targets.values[rows.y[teaching], 0], points, corpus.seed)]
        return cls(rows, targets, split, surveyed, projection, teaching)

    @property
    def trainings(self) -> list[np.ndarray]:
        """The positions to learn from: without each fold, and last with all."""
        split = self.split
        if split is None or split.n_folds < 2:
            return [self.teaching]
        folds = (self.teaching[split.folds[self.teaching] != fold] for fold in range(split.n_folds))
        return [*folds, self.teaching]

    def truth(self, positions: np.ndarray) -> np.ndarray:
        return to_dense(self.targets.values[self.rows.y[positions]])
