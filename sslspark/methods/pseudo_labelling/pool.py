"""The rows that learners are fitted to: a sample of the corpus on the driver, as each view's learner sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sslspark.arrays import Matrix, row_sums
from sslspark.corpus import Corpus, Rows
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_weights, stated_prior
from sslspark.diagnostics import Diagnostics
from sslspark.methods.declarations import require_labelled
from sslspark.methods.learners.classifiers import Classifier
from sslspark.methods.learners.wrapped import Learner
from sslspark.methods.pseudo_labelling.consensus import Consensus, consensus, reweighted, view_of
from sslspark.params import integer, param
from sslspark.scores import Scores

MOST_LABELLED = 100_000
MOST_SCORES = 1 << 24
# Class shares are measured on at most this many rows.
SHARE_ROWS = 4_000
BALANCING_STEPS = 8
# A learner with few labels is too unsure, so shares are read from this power of its probabilities.
SHARE_SHARPNESS = 2


def sample_size_param() -> Any:
    return param(10_000, "about how many unlabeled rows are learned from; every row is labelled", integer(1))


@dataclass(frozen=True)
class ViewLearner:
    """One view's learner, and what it sees of the pool."""

    learner: Learner
    columns: np.ndarray | None
    given: Matrix  # the inputs of the labelled rows that have features in this view
    y: np.ndarray
    others: Matrix  # of all the unlabeled rows
    placed: np.ndarray  # which of those have features in this view

    def prediction(self, classifier: Classifier) -> np.ndarray:
        probabilities = classifier.probabilities(self.others)
        return probabilities if self.placed.all() else probabilities * self.placed[:, None]


@dataclass(frozen=True)
class Pool:
    corpus: Corpus
    views: list[ViewLearner]
    numbers: np.ndarray  # of the unlabeled rows

    @classmethod
    def of(
        cls, corpus: Corpus, rows: Rows, views: Sequence[tuple[Any, np.ndarray | None]], n_components: int | None = None
    ) -> "Pool":
        """From a sample's rows, and each view's learner and columns."""
        learners = []
        for kind, columns in views:
            view = replace(rows, X=view_of(rows.X, columns))
            learner = Learner.prepare(kind, view, corpus.n_classes, corpus.seed, n_components)
            (given, usable), others = (learner.inputs(view.X[part]) for part in (rows.labelled, ~rows.labelled))
            learners.append(ViewLearner(learner, columns, given[usable], rows.y[rows.labelled][usable], *others))
        require_labelled(sum(len(one.y) for one in learners))
        return cls(corpus, learners, rows.numbers[~rows.labelled])

    def predictions(self, classifiers: Sequence[Classifier]) -> list[np.ndarray]:
        return [view.prediction(classifier) for view, classifier in zip(self.views, classifiers, strict=True)]

    def shares(self, policy: Any, supervised: np.ndarray) -> np.ndarray | None:
        """What the policy holds the classes to, given the supervised probabilities of the unlabeled rows."""
        shares = stated_prior(policy, self.corpus)
        if policy == "estimated":
            # A learner leans toward a class as far as it has more labels. Dividing by the predicted mass instead
            # would also flatten the corpus's true skew, and every round would then build on that.
            sample = _informed(supervised).astype(np.float64) ** SHARE_SHARPNESS
            pull = np.maximum(self.corpus.supervision.counts, 1.0) ** SHARE_SHARPNESS
            shares = class_weights(policy, self.corpus, pull, Scores.of(sample)) * pull
            shares /= shares.sum()
        return shares

    def fit(self, classifiers: Sequence[Classifier], policy: Any, shares: np.ndarray | None, found: Diagnostics) -> Fit:
        """The classifiers' consensus, held to the shares that the policy gave."""
        factors = np.ones(self.corpus.n_classes)
        if shares is not None:
            joint = consensus(self.predictions(classifiers))
            factors = balancing_factors(joint, shares)
            if policy != "estimated":
                sample = Scores.of(_informed(joint) * factors)
                factors *= class_weights(policy, self.corpus, np.ones(len(shares)), sample)
        members = tuple(view.learner.model(each) for view, each in zip(self.views, classifiers, strict=True))
        model = Consensus(members, tuple(view.columns for view in self.views), factors / factors.max())
        return Fit(None, model, replace(found, shares=shares))


def sample_pool(corpus: Corpus, size: int) -> Rows:
    return corpus.sample(min(size, MOST_SCORES // corpus.n_classes), max(size, MOST_LABELLED))


def balancing_factors(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Factors for the classes that bring the rows' mean probabilities toward the shares."""
    sample = _informed(probabilities).astype(np.float64)
    factors = np.ones(len(shares))
    for _ in range(BALANCING_STEPS):
        totals = factors * ((1 / (sample @ factors)) @ sample) + 0.5  # so that no class vanishes
        factors *= np.clip(shares * totals.sum() / totals, 0.25, 4)
    return factors


def balanced(probabilities: np.ndarray, shares: np.ndarray | None) -> np.ndarray:
    return probabilities if shares is None else reweighted(probabilities, balancing_factors(probabilities, shares))


def _informed(probabilities: np.ndarray) -> np.ndarray:
    sample = probabilities[:: len(probabilities) // SHARE_ROWS + 1]
    return sample[row_sums(sample) > 0]
