"""The minimum cut (Blum and Chawla, 2001), with expansion moves for many classes (Boykov, Veksler and Zabih, 2001)."""

from typing import ClassVar, cast

import numpy as np

from sslspark.arrays import Matrix
from sslspark.corpus import Corpus
from sslspark.decision.model import Fit
from sslspark.decision.transduction import transduced
from sslspark.diagnostics import Diagnostics
from sslspark.graph.blocks import Graph
from sslspark.graph.conversions import weight_matrix
from sslspark.methods.propagation.spreading import LabelSpreading
from sslspark.params import declared, number, param
from sslspark.scores import UNLABELED, Scores
from sslspark.solvers.cuts import cut_weight, expand_classes

# The guide never holds a class to be less likely than this.
LEAST_PROBABILITY = 1e-6
# The cut's share of a row's probabilities: just enough that its label always wins.
CUT_SHARE = 0.51


@declared
class MinCut(LabelSpreading):
    """Labels y that keep the given ones and minimise sum_{i<j} w_ij [y_i != y_j] - guidance sum_i d_i log p_i(y_i).

    With few labels the lightest cut merely isolates them, so by default label spreading's probabilities p guide it.
    The minimum is exact for two classes; for more, classes expand in turn until hardly a row moves.

    >>> import scipy.sparse as sp
    >>> chain = sp.diags([[3.0, 3.0, 3.0, 1.0]], [1], shape=(5, 5))
    >>> MinCut(guidance=0).fit(None, [0, -1, -1, -1, 1], graph=chain).transduction_.tolist()
    [0, 0, 0, 0, 1]
    """

    helps = "few edges join the classes, and labels that agree with their neighbours are wanted"
    reports = f"{LabelSpreading.reports} cut_weight objectives"
    distributed = False
    takes_targets = False
    task: ClassVar[str] = "classes"  # type: ignore[misc]
    coverage: ClassVar[float] = 0.9  # type: ignore[misc]
    solve: ClassVar[str] = "auto"  # type: ignore[misc]  # a parameter only on Spark

    guidance: float = param(
        0.5,
        "the weight of label spreading's scores for a row against the row's edges; 0 is the plain minimum cut",
        number(0, closed=True),
    )

    def _learn(self, corpus: Corpus) -> Fit:
        spread, diagnostics = self._propagate(corpus)
        spread = transduced(corpus, spread, self.class_shares, adopt=False)[0]
        y = np.concatenate(corpus.supervision.labels.collect())
        guide = Scores.stack(spread.collect()).clamped(y)
        weights = weight_matrix(cast(Graph, corpus.graph), corpus.n_rows)
        free = guide.has_evidence & (y == UNLABELED)
        rewards = _rewards(guide, free, self.guidance * (weights @ np.ones(len(y))), corpus.n_classes)
        labels, energies = expand_classes(weights, rewards, guide.winners()[0], free, corpus.log.progress)
        diagnostics |= Diagnostics(cut_weight=cut_weight(weights, labels), objectives=energies)
        cut = guide.clamped(labels)
        scores = Scores(CUT_SHARE * cut.values + (1 - CUT_SHARE) * guide.values, cut.classes)
        return self._transduced(corpus, corpus.aligned(scores), None)._replace(diagnostics=diagnostics)


def _rewards(guide: Scores, free: np.ndarray, strengths: np.ndarray, n_classes: int) -> Matrix:
    """Log-probabilities above the least, so that a class which a row did not keep needs no entry."""
    values = np.log(np.maximum(guide.values / LEAST_PROBABILITY, 1))
    leads = np.diff(np.partition(values[free], -2, axis=1)[:, -2:]).ravel()
    # In units of a typical row's lead, so that a diffident guide holds the cut as firmly as a sure one.
    values = values * (strengths / (np.median(leads[leads > 0]) if leads.any() else 1))[:, None]
    return Scores(values, guide.classes).matrix(n_classes)
