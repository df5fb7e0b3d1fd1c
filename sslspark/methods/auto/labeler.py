"""The default method: a calibrated blend of complementary members, weighted on held-out labels."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sslspark.corpus import Corpus
from sslspark.methods.auto.fitting import fit_blend
from sslspark.methods.auto.sample import Sample
from sslspark.methods.auto.spread import FoldedReadout
from sslspark.methods.fit import Fit
from sslspark.methods.propagation.base import tol_param
from sslspark.methods.propagation.spreading import LabelSpreading
from sslspark.shares import class_weights

FEWEST_NEIGHBOURS = 4


@dataclass(kw_only=True, eq=False, repr=False)
class AutoLabeler(LabelSpreading):
    """Blends label spreading with supervised and self-taught members, as cross-validation on the labels advises.

    The graph covers the whole corpus, and the parameters are its own. The other members learn from a
    sample. After a fit, `members_` has their weights and `reason_` explains them.

    >>> import numpy as np
    >>> X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    >>> AutoLabeler().fit(X, [0, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    helps = "you do not know which method suits the corpus, or you need a calibrated confidence"

    # Looser than spreading's own: the blend gains nothing from more digits, and every fold pays for them.
    tol: float = tol_param(3e-3)

    def _learn(self, corpus: Corpus) -> Fit:
        graph, space, points = self._graph(corpus)
        sample = Sample.draw(corpus)
        readout = FoldedReadout(*sample.given, sample.rows.numbers)
        spread, landmarks = self._conclude(corpus, self.propagate(corpus, graph, readout), space, points)
        with corpus.journal.stage("blend"):
            # The readout has already removed the pull of having more labels.
            weigh = partial(class_weights, self.class_shares, corpus, np.ones(corpus.n_classes))
            graphs = [fit.weighted(weigh(fit[~sample.rows.labelled])) for fit in readout.fits]
            model = fit_blend(corpus, sample, space, graphs, self.class_shares)
        scores = corpus.blocks.map(model.fitted_scores, spread)
        return Fit(scores, replace(model, landmarks=landmarks) if landmarks else None)

    def _k(self, points: Corpus) -> int:
        """In small classes, the usual number of neighbours would reach into other classes."""
        usual = super()._k(points)
        if self.n_neighbors != "auto":
            return usual
        return min(usual, max(FEWEST_NEIGHBOURS, math.isqrt(points.n_rows // points.n_classes)))
