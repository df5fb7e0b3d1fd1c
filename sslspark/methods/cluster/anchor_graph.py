"""Label spreading on a graph that a few anchors stand in for."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.linalg

from sslspark.arrays import Matrix, to_dense
from sslspark.corpus import Corpus
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_shares_param
from sslspark.diagnostics import Diagnostics
from sslspark.methods.cluster.anchors import Anchors, block_totals, normalised_walk
from sslspark.methods.cluster.model import AnchorMeans, AnchorVotes, survey, with_prior
from sslspark.methods.cluster.settings import AnchorSettings
from sslspark.methods.targets.base import Multitask
from sslspark.methods.targets.fitting import Regression
from sslspark.methods.targets.sample import TargetSample
from sslspark.params import declared, number, one_of, param


@declared
class AnchorGraph(AnchorSettings, Multitask):
    """Solves (I - alpha W) F = Y exactly, on the anchors' graph W = Z M^-1 Z'.

    By the Woodbury identity F = Y + alpha Z A, where (M - alpha Z'Z) A = Z'Y has one unknown for each
    anchor and class. One pass gathers that system, and another scores the rows.

    >>> import numpy as np
    >>> X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    >>> AnchorGraph(n_neighbors=2).fit(X, [0, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    helps = "similar rows share a label, and there are too many to search for their neighbours"
    reports = "alpha n_anchors"

    alpha: float | str = param(
        "auto",
        "how far labels travel; auto is 1 - 0.1 sqrt(labels for each anchor), and at least 0.5",
        number(0, 1),
        one_of("auto"),
    )
    class_shares: Any = class_shares_param()

    def _learn(self, corpus: Corpus) -> Fit:
        with corpus.log.stage("graph"):
            points = corpus.projected[1]
            sample, anchors = survey(points), self._anchors(points)
            overlap, given = points.blocks.map(block_totals, anchors=anchors, n_classes=corpus.n_classes).sum()
        alpha = self._alpha(corpus, anchors)
        model = with_prior(corpus, AnchorVotes(anchors, _solver(overlap, alpha)(given)), sample, self.class_shares)
        return Fit(None, model, Diagnostics(alpha=alpha, n_anchors=len(anchors)))

    def _regressions(self, corpus: Corpus, sample: TargetSample) -> Iterator[Regression]:
        with corpus.log.stage("graph"):
            projection, points = corpus.projected
            anchors = self._anchors(points)
            overlap = points.blocks.map(lambda rows: (own := anchors.weights(rows.X).astype(np.float64)).T @ own).sum()
        alpha, projection = self._alpha(corpus, anchors), projection.in_double()
        solved, account = _solver(overlap, alpha), Diagnostics(alpha=alpha, n_anchors=len(anchors))
        for training in sample.trainings:
            own, placed = projection.transform(sample.rows.X[training])
            given = anchors.weights(own).T @ (
                np.column_stack([sample.truth(training), np.ones(len(placed))]) * placed[:, None]
            )
            yield Regression(AnchorMeans(projection, AnchorVotes(anchors, solved(given))), None, account)

    def _alpha(self, corpus: Corpus, anchors: Anchors) -> float:
        automatic = max(1 - 0.1 * math.sqrt(corpus.n_labelled / len(anchors)), 0.5)
        return automatic if self.alpha == "auto" else float(self.alpha)


def _solver(overlap: Matrix, alpha: float) -> Callable[[Matrix], np.ndarray]:
    """From Z'Y to the anchors' votes."""
    walk, scale = normalised_walk(overlap)
    # No entry off the diagonal is positive, so votes are never negative, and are zero where no label reaches.
    factor = scipy.linalg.cho_factor(np.eye(len(walk)) - alpha * walk, overwrite_a=True)
    return lambda given: scale[:, None] * scipy.linalg.cho_solve(factor, scale[:, None] * to_dense(given))
