"""The default method: a calibrated blend of complementary members, weighted on held-out labels."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sslspark.corpus import Corpus
from sslspark.graph.space import Space
from sslspark.methods.auto.blend import blended, cross_validate, likeliest_weights
from sslspark.methods.auto.committee import SUPERVISED, Hearing, hear
from sslspark.methods.auto.model import Blended
from sslspark.methods.auto.sample import Sample
from sslspark.methods.auto.spread import FoldedReadout
from sslspark.methods.auto.views import Viewer
from sslspark.methods.calibration import Familiarity, share_shift
from sslspark.methods.fit import Fit
from sslspark.methods.folds import HeldOut, fair_rows
from sslspark.methods.propagation.base import tol_param
from sslspark.methods.propagation.spreading import LabelSpreading
from sslspark.scores import Scores
from sslspark.shares import class_weights, stated_shares

FEWEST_HELD_OUT = 10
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
            unlabeled = ~sample.rows.labelled
            graphs = [fit.weighted(self._class_weights(corpus, fit[unlabeled])) for fit in readout.fits]
            model = self._blend(corpus, sample, graphs, space)
        scores = corpus.blocks.map(model.fitted_scores, spread)
        return Fit(scores, replace(model, landmarks=landmarks) if landmarks else None)

    def _k(self, points: Corpus) -> int:
        """In small classes, the usual number of neighbours would reach into other classes."""
        usual = super()._k(points)
        if self.n_neighbors != "auto":
            return usual
        return min(usual, max(FEWEST_NEIGHBOURS, math.isqrt(points.n_rows // points.n_classes)))

    def _blend(self, corpus: Corpus, sample: Sample, graphs: list[Scores], space: Space | None) -> Blended:
        rows, folds = sample.rows, sample.folds
        viewer = view = familiarity = None
        if space is not None:
            viewer = Viewer.fit(space, rows.X, corpus.n_classes, corpus.seed)
            view, placed = viewer.view(rows.X)
            if placed[rows.labelled].any():
                familiarity = Familiarity.fit(view.points[placed & rows.labelled])
            else:
                viewer = view = None
        hearing = hear(view, rows.y, folds, graphs, corpus.n_classes, corpus.seed)
        y = rows.y[rows.labelled]
        weights = likeliest_weights(hearing.held_out, y, fair_rows(y, folds), hearing.prior)
        corpus.journal.facts.update(_account(hearing, weights, rows.numbers[rows.labelled], y, folds))

        bias = self._share_bias(corpus, blended(weights, hearing.surveyed)).astype(np.float32)
        weights = weights / hearing.spreads
        used = np.flatnonzero(weights[1:])
        members = tuple(hearing.members[index] for index in used)
        return Blended(float(weights[0]), members, weights[1:][used], bias, viewer, familiarity)

    def _share_bias(self, corpus: Corpus, probabilities: np.ndarray) -> np.ndarray:
        """What to add to each class's logit, given the blend's probabilities for some unlabeled rows."""
        if self.class_shares is None or len(probabilities) == 0:
            return np.zeros(corpus.n_classes)
        if stated_shares(self.class_shares, corpus) is None:
            return share_shift(probabilities, corpus.label_counts)
        return np.log(self._class_weights(corpus, Scores.of(probabilities)))

    def _class_weights(self, corpus: Corpus, sample: Scores) -> np.ndarray:
        """For scores that are already free of the pull of having more labels."""
        return class_weights(self.class_shares, corpus, np.ones(corpus.n_classes), sample)


def _account(hearing: Hearing, weights: np.ndarray, numbers: np.ndarray, y: np.ndarray, folds: np.ndarray) -> dict:
    """The facts that say what was chosen, why, and how well it does on held-out labels."""
    names, opinions, fair = hearing.names, hearing.held_out, fair_rows(y, folds)
    shares = weights / weights.sum()
    members = {names[index]: float(shares[index]) for index in np.argsort(-shares) if shares[index] > 0}
    chosen = ", ".join(f"{name} {share:.0%}" for name, share in members.items() if share >= 0.005)
    facts: dict = {"members": members}
    if len(names) == 1:
        facts["reason"] = "Used the graph alone, because the labelled rows have no features for another member to read."
    elif fair.sum() < FEWEST_HELD_OUT:
        facts["reason"] = (
            f"Chose {chosen}, mostly by default, because too few labels could be held out to compare them."
        )
    else:
        right = (opinions.argmax(axis=2) == y).mean(axis=1)
        facts["reason"] = (
            f"Chose {chosen}, because those weights best predicted {len(y):,} held-out labels; alone, the best member "
            f"({names[right.argmax()]}) got {right.max():.0%} right and the worst ({names[right.argmin()]}) "
            f"{right.min():.0%}."
        )
    if fair.sum() >= FEWEST_HELD_OUT:
        supervised = np.isin(names, SUPERVISED)
        for fact, used in (("held_out", np.ones(len(names), bool)), ("baseline_held_out", supervised)):
            if used.any():
                scores = cross_validate(opinions[used], y, folds, fair, hearing.prior[used])
                facts[fact] = HeldOut(numbers, y, scores, np.ones(len(y), bool))
    return facts
