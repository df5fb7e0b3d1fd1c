"""Label spreading on a graph that a few anchors stand in for."""

import math
from typing import Any

import numpy as np
import scipy.linalg

from sslspark.corpus import Corpus
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_shares_param
from sslspark.diagnostics import Diagnostics
from sslspark.methods.base import Method
from sslspark.methods.cluster.anchors import block_totals, normalised_walk
from sslspark.methods.cluster.model import AnchorVotes, survey, with_prior
from sslspark.methods.cluster.settings import AnchorSettings
from sslspark.params import declared, number, one_of, param


@declared
class AnchorGraph(AnchorSettings, Method):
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
        automatic = max(1 - 0.1 * math.sqrt(corpus.n_labelled / len(anchors)), 0.5)
        alpha = automatic if self.alpha == "auto" else float(self.alpha)
        walk, scale = normalised_walk(overlap)
        # No entry off the diagonal is positive, so votes are never negative, and are zero where no label reaches.
        factor = scipy.linalg.cho_factor(np.eye(len(walk)) - alpha * walk, overwrite_a=True)
        votes = scale[:, None] * scipy.linalg.cho_solve(factor, scale[:, None] * given.toarray())
        model = with_prior(corpus, AnchorVotes(anchors, votes), sample, self.class_shares)
        return Fit(None, model, Diagnostics(alpha=alpha, n_anchors=len(anchors)))
