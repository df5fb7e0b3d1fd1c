"""The default method: a calibrated blend of complementary members, weighted on held-out labels."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp

from sslspark.corpus import HURRIED_ROWS, Corpus, Rows
from sslspark.data.dataset import Dataset
from sslspark.decision.model import Fit, Model
from sslspark.decision.priors import stated_prior
from sslspark.diagnostics import Diagnostics
from sslspark.engine import Blocks, LocalEngine
from sslspark.errors import InputError
from sslspark.graph.build import GraphSettings
from sslspark.io.frames import library_of, to_arrow
from sslspark.methods.auto.edges import with_smoothed_features
from sslspark.methods.auto.fitting import fit_blend
from sslspark.methods.auto.members import CANDIDATES, GRAPH
from sslspark.methods.auto.neighbourhood import neighbours_vote
from sslspark.methods.auto.sample import Sample
from sslspark.methods.auto.spreading import not_spread, spreading_for
from sslspark.methods.base import Method
from sslspark.methods.learners.wrapped import is_classifier
from sslspark.methods.propagation.base import tol_param
from sslspark.methods.propagation.spreading import LabelSpreading
from sslspark.methods.targets.blend import blend_regressions
from sslspark.methods.targets.fitting import fit_targets
from sslspark.methods.targets.votes import fit_with_votes
from sslspark.methods.weak.fitting import fit_weak
from sslspark.params import Rule, declared, integer, one_of, param
from sslspark.scores import UNLABELED, Scores
from sslspark.supervision.arrays import weak_arrays
from sslspark.supervision.taxonomy import Taxonomy
from sslspark.supervision.weak import WeakSources

FEWEST_NEIGHBOURS = 4
TAUGHT_ROWS = 3_000
# Up to here, spreading every fold over every row takes about as long as the blend.
LARGE_ROWS = 150_000
# On a larger corpus, the accuracy that may be given up to label the rows sooner.
ALLOWANCE, HURRIED_ALLOWANCE = 0.005, 0.01
NAMES = one_of(GRAPH, *CANDIDATES)


def _with_evidence(corpus: Corpus, votes: Any, sources: WeakSources) -> Corpus:
    if corpus.supervision.targets is not None:
        if votes is not None or sources.other is not None:
            raise InputError("votes and other are for classes; for tags, pass `weak_cols` to sslspark.fit")
        return corpus
    codes = np.concatenate(corpus.supervision.labels.collect())
    settled, codes, cast = weak_arrays(corpus.engine, corpus.supervision.classes, codes, votes, sources, corpus.log)
    if settled.is_plain:
        return corpus
    classes, weak = np.array(settled.classes.to_pylist()), settled.evidence(corpus.aligned(cast), corpus.log)
    counts = np.bincount(codes[codes != UNLABELED], minlength=len(classes))
    return corpus.relabelled(lambda rows: codes[rows.numbers], classes=classes, counts=counts, weak=weak)


def _are_members(value: Any) -> bool:
    listed = isinstance(value, list | tuple) and len(value) > 0
    return listed and all(NAMES.holds(member) or is_classifier(member) for member in value)


@declared
class AutoLabeler(LabelSpreading):
    """Blends label spreading with supervised and self-taught members, as cross-validation on the labels advises.

    The graph covers the whole corpus, and the other members learn from a sample. Their out-of-fold scores
    are stacked, which also calibrates the confidence.

    >>> import numpy as np
    >>> X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    >>> AutoLabeler().fit(X, [0, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    helps = "you do not know which method suits the corpus, or you need a calibrated confidence"
    reports = f"{LabelSpreading.reports} n_sampled members reason sources n_doubted held_out baseline_held_out"
    weighs_evidence = blends_inputs = True

    # Looser than spreading's own: the blend gains nothing from more digits, and every fold pays for them.
    tol: float = tol_param(3e-3)
    members: Any = param(
        None,
        "what to blend; None takes those that suit the features",
        one_of(None),
        Rule(f"a list of scikit-learn classifiers and {NAMES.text}", _are_members),
    )

    def fit(
        self, X: Any, y: Any = None, graph: Any = None, *, classes: Any = None, votes: Any = None, other: Any = None
    ) -> Self:
        """Label every row. In y, which holds the trusted labels, -1, None or NaN marks an unlabeled row.

        `graph` is a sparse matrix of weights between the rows, to use in place of the neighbour graph; X may then be
        None. `classes` lists the labels that are allowed; as a table or its rows, with `name` and `parent`, it allows
        coarse labels too. `votes` has a column for each fallible source, in which the same marks abstain; with it, y
        may be None. Rows that fit no class get the label `other`.
        """
        if classes is None and votes is None and other is None:
            return self._fit(X, y, graph)
        if sp.issparse(votes):
            raise InputError("votes must be dense, with -1 to abstain, since a zero would be a vote for the class 0")
        listing = to_arrow(classes) if library_of(classes) else classes
        sources = WeakSources(None if classes is None else Taxonomy.of(listing), (), other)
        y = np.full(len(votes), UNLABELED) if y is None and votes is not None else y
        return self._fit(X, y, graph, partial(_with_evidence, votes=votes, sources=sources), sources.allowed, other)

    @property
    def _connects(self) -> bool:
        named = [member for member in self.members or [GRAPH] if isinstance(member, str)]
        return any(name == GRAPH or CANDIDATES[name].needs_graph for name in named)

    def _learn(self, corpus: Corpus) -> Fit:
        if not (weak := corpus.supervision.weak):
            return self._blend(corpus)
        # Stated shares are of all the classes, so they are imposed after the weighing.
        is_stated = stated_prior(self.class_shares, corpus) is not None
        alone = replace(self, class_shares="estimated") if is_stated else self
        return fit_weak(corpus, weak, alone._blend, self.class_shares)

    def _learn_targets(self, corpus: Corpus) -> Fit:
        if self.members:
            raise InputError("members is for classes, not for tags or a number")
        if corpus.n_features == 0:
            return super()._learn_targets(corpus)
        fit = self._blend_targets(corpus)
        if not corpus.has_own_graph:
            return fit
        # New rows have no edges, so their model is the one that reads the features alone.
        inner = self._blend_targets(smoothed := with_smoothed_features(corpus))
        return Fit(smoothed.blocks.map(cast(Model, inner.model).fitted_scores).keep(), fit.model, inner.diagnostics)

    def _blend_targets(self, corpus: Corpus) -> Fit:
        members = partial(blend_regressions, is_large=corpus.n_rows > (HURRIED_ROWS if corpus.hurried else LARGE_ROWS))
        with corpus.log.stage("blend"):
            if corpus.supervision.weak:
                return fit_with_votes(corpus, members, self.coverage)
            return fit_targets(corpus, members, self.coverage, refits_graph=False)

    def _blend(self, corpus: Corpus, examples: Rows | None = None) -> Fit:
        if not (corpus.has_own_graph and corpus.n_features):
            fit = self._stacked(corpus, examples)
            # With examples, the supervised members have more than the labels.
            return fit._replace(diagnostics=replace(fit.diagnostics, baseline_held_out=None)) if examples else fit
        inner = with_smoothed_features(corpus)
        scores, model, account = self._stacked(inner)
        scores = (scores or inner.blocks.map(cast(Model, model).fitted_scores)).keep()
        # Its supervised members read the edges too, so they are no yardstick.
        return Fit(scores, _taught_by(corpus, scores), replace(account, baseline_held_out=None))

    def _starts_on_a_sample(self, corpus: Corpus) -> bool:
        most = HURRIED_ROWS if corpus.hurried else math.inf if self.members else LARGE_ROWS
        return corpus.graph is None and (corpus.n_rows > most or corpus.supervision.targets is not None)

    def _stacked(self, corpus: Corpus, examples: Rows | None = None) -> Fit:
        sample = Sample.draw(corpus).with_examples(examples) if examples else Sample.draw(corpus)
        with LocalEngine() as engine:
            corpus, spread = spreading_for(self, engine, corpus, sample) if self._connects else (corpus, not_spread)
            first = last = spread(corpus, sample.given)
            with corpus.log.stage("blend"):
                allowance = (
                    (HURRIED_ALLOWANCE if corpus.hurried else ALLOWANCE) if corpus.connector and not self.members else 0
                )
                fitted = fit_blend(corpus, sample, first.graphs, self.members, self.class_shares, allowance=allowance)
            model, (doubted, y) = fitted.model, fitted.doubted(corpus.supervision.counts)
            if len(doubted):
                corpus = replace(corpus.without(doubted, y), log=corpus.log)
                numbers, labels = corpus.given()
                last = spread(corpus, (numbers, labels, np.zeros_like(labels)))
                with corpus.log.stage("blend"):
                    model = fitted.without(doubted, last.graphs[-1] if last.graphs else None)
        model = model.condensed()
        account = first.fit.diagnostics | fitted.account | Diagnostics(n_doubted=len(doubted) or None)
        (graph, landmarks, _), whole = last.fit, replace(model, landmarks=last.fit.model)
        if graph is None:
            return Fit(None, whole, account)
        if first.at:
            scores, votes = neighbours_vote(corpus, fitted, model, graph, first.at)
            return Fit(scores, whole if landmarks else None, account | votes)
        scores = corpus.blocks.map(lambda rows, own: model.scores(rows.inputs, own), graph)
        return Fit(scores, whole if landmarks else None, account)

    def _k(self, points: Dataset, n_classes: int = 1) -> int:
        """In small classes, the usual number of neighbours would reach into other classes."""
        usual = super()._k(points)
        if self.n_neighbors != "auto":
            return usual
        return min(usual, max(FEWEST_NEIGHBOURS, math.isqrt(points.n_rows // n_classes)))


@declared
class LabelsAlone(Method):
    """The yardstick for learning from unlabeled rows: the default method's supervised members, stacked alike."""

    blends_inputs = True

    n_folds: int = param(5, "folds on which the blend is chosen and tested", integer(2))

    def _geometry(self, corpus: Corpus) -> GraphSettings:
        return GraphSettings()

    def _learn(self, corpus: Corpus) -> Fit:
        fitted = fit_blend(corpus, Sample.draw(corpus, self.n_folds), [], None, None, alone=True)
        return Fit(None, fitted.model, fitted.account)


def _taught_by(corpus: Corpus, scores: Blocks[Scores]) -> Model:
    """A model for new rows, which have no edges: the supervised members, fitted to a sample's inferred labels."""
    sampler = corpus.sampler(TAUGHT_ROWS, TAUGHT_ROWS)
    parts = corpus.blocks.map(lambda rows, own: (sampler(rows), own[sampler.picks(rows)]), scores).collect()
    rows, own = Rows.stack([part[0] for part in parts]), Scores.stack([part[1] for part in parts])
    y, confidence = own.clamped(rows.y).winners()
    with LocalEngine() as engine, corpus.log.stage("blend"):
        taught = Corpus.from_arrays(engine, rows.inputs, y, corpus.supervision.classes, layout=corpus.layout)
        # The points themselves are needed for a graph only.
        taught = replace(taught, placement=(corpus.projected[0], taught))
        model = fit_blend(taught, Sample.draw(taught, 2), [], None, None, alone=True).model
    # It is calibrated on labels that are themselves this often wrong.
    reserve = np.full(corpus.n_classes, (1 - confidence[y != UNLABELED].mean()) / corpus.n_classes)
    return replace(model, blend=model.blend._replace(reserve=reserve))
