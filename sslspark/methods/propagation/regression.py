"""Tags and numbers as right-hand sides of the graph's system.

A last column of ones shows how much of the labels reaches each row. Dividing by it makes a row's values a weighted
mean of the labels', as in Nadaraya and Watson's regression.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import reciprocal, row_sums, scale_rows
from sslspark.corpus import Corpus
from sslspark.data.layout import features_of
from sslspark.decision.landmarks import Landmarks
from sslspark.decision.regression import Raw
from sslspark.errors import InputError
from sslspark.methods.targets.sample import TargetSample
from sslspark.scores import CLASSES_KEPT, Scores
from sslspark.supervision.tasks import TAGS

MOST_TAGS_A_ROW = 3 * CLASSES_KEPT // 4


@dataclass(frozen=True)
class Propagated:
    width: int
    low: float = 0.0  # a number is spread as (y - low) / span
    span: float = 1.0
    landmarks: Landmarks | None = None  # they stand in for the graph on unseen rows

    def averaged(self, scores: Scores) -> Scores:
        mass = row_sums(scores.values * (scores.row_classes == self.width))
        return Scores(scale_rows(scores.values, reciprocal(mass)), scores.classes)

    def raw(self, inputs: Any, *aligned: Any) -> Raw:
        """The fitted rows come with their `averaged` scores on the graph."""
        if aligned:
            values = aligned[0].matrix(self.width + 1).toarray()
        else:
            assert self.landmarks
            values, novelty = self.landmarks.evidence(features_of(inputs))
            values = values * (novelty < 1)[:, None]
        return Raw(
            values[None, :, :-1].astype(np.float64 if self.width == 1 else np.float32) * self.span + self.low,
            values[:, -1] > 0,
        )


def as_columns(corpus: Corpus, sample: TargetSample) -> tuple[Corpus, Propagated]:
    """The corpus with targets from 0 to 1, and the column of ones as one more class."""
    values, regressor = sample.targets.values, Propagated(corpus.n_classes)
    if sample.targets.task != TAGS:
        kept = sample.truth(sample.teaching)
        regressor = Propagated(1, float(kept.min()), float(np.ptp(kept)) or 1.0)
        values = np.clip((values - regressor.low) / regressor.span, 0, 1)
    elif (longest := np.diff(values.indptr).max()) > MOST_TAGS_A_ROW:
        raise InputError(
            f"a row has {longest} tags, and propagation takes up to {MOST_TAGS_A_ROW}; use the method auto"
        )
    targets = replace(sample.targets, values=sp.hstack([sp.csr_matrix(values), np.ones((values.shape[0], 1))], "csr"))
    supervision = replace(corpus.supervision, classes=np.arange(corpus.n_classes + 1), targets=targets)
    return replace(corpus, supervision=supervision), regressor
