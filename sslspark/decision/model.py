"""From a model's evidence to probabilities, in the same way for every method."""

from typing import Any, NamedTuple

import numpy as np

from sslspark.arrays import Matrix, normalised, row_sums
from sslspark.corpus import Rows
from sslspark.decision.novelty import faded
from sslspark.diagnostics import Diagnostics
from sslspark.engine import Blocks
from sslspark.scores import Scores


class Evidence(NamedTuple):
    values: np.ndarray  # (rows, classes), not negative
    novelty: np.ndarray


class Model:
    """Labels unseen rows. Its size is bounded, and it never needs the corpus. A subclass gives only `evidence`."""

    takes_steps = False  # whether a row's label depends on the rest of its sequence
    class_weights: np.ndarray | None = None  # factors that impose the class prior

    def evidence(self, X: Matrix, *aligned: Any, precision: type = np.float64) -> Evidence:
        raise NotImplementedError

    def chunks(self, X: Matrix) -> list[slice]:
        """Spans of rows whose evidence takes little memory."""
        raise NotImplementedError

    def scores(self, X: Matrix, *aligned: Any, **options: Any) -> Scores:
        """`aligned` are further values for each row, and go to `evidence` with the `options`."""
        parts = (self.evidence(X[span], *(part[span] for part in aligned), **options) for span in self.chunks(X))
        return Scores.stack(list(map(self.decided, parts)))

    def decided(self, evidence: Evidence) -> Scores:
        values, novelty = evidence
        if self.class_weights is not None:
            values = values * self.class_weights.astype(values.dtype)
        return Scores.of(faded(normalised(values), np.where(row_sums(values) > 0, novelty, 1)))

    def fitted_scores(self, rows: Rows) -> Scores:
        """The fitted rows are many, so they get the precision in which they were fitted."""
        return self.scores(rows.X, precision=np.float32)


class Fit(NamedTuple):
    scores: Blocks[Scores] | None  # aligned with the corpus's blocks; None leaves it to the model
    model: Model | None
    diagnostics: Diagnostics = Diagnostics()
