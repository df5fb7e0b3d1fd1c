"""The members of the blend: when each is used, what it counts for at first, and how it is fitted."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import row_sums
from sslspark.errors import InputError
from sslspark.features.maps import total_variance
from sslspark.methods.auto.inputs import TABLE_COLUMNS, MemberInputs
from sslspark.methods.auto.mixtures import LinearMixture, NaiveBayes, TiedGaussians
from sslspark.methods.auto.model import Member
from sslspark.methods.learners.fitting import fit_forest, fit_linear, kernel_ridge, logistic, svm
from sslspark.methods.learners.wrapped import Learner
from sslspark.solvers.losses import softmax

GRAPH = "graph"
LOGISTIC_C = 30.0
SVM = {"C": 0.5, "dual": True, "tol": 0.1}
# From about here, logistic regression on sparse features needs more steps than it gets.
SVM_LABELS = 2_000
# With more classes than this, trees are slow to grow and have too few votes to share out.
FOREST_CLASSES = 50


class Training:
    """A sample's inputs, and what the members' fits to it share whichever labels they are given."""

    def __init__(self, inputs: MemberInputs, anchors: np.ndarray, n_classes: int, seed: int) -> None:
        self.inputs, self.anchors, self.n_classes, self.seed = inputs, anchors, n_classes, seed
        points, features = inputs
        self.is_sparse, self.gamma = sp.issparse(features), _gamma(total_variance(points))
        self.many_texts = self.is_sparse and anchors.sum() >= SVM_LABELS
        self.is_table = not self.is_sparse and features.shape[1] <= TABLE_COLUMNS and n_classes <= FOREST_CLASSES
        self.coarse = None if sp.issparse(points) else TiedGaussians(points)
        self.fine = self.coarse if self.is_sparse else TiedGaussians(features)
        self.terms = NaiveBayes(features) if self.is_sparse and features.data.min(initial=0) >= 0 else None


class Fold:
    """Fits members to the labels y of some of the sample's `rows`. `graph` has the graph's scores from those labels."""

    def __init__(self, training: Training, graph: Any, rows: np.ndarray, y: np.ndarray) -> None:
        self.training, self.graph, self.rows, self.y = training, graph, rows, y
        self.n_classes, few = training.n_classes, training.anchors[rows]
        self.few, self.few_y = training.inputs.at(rows[few]), y[few]  # for the costly members

    def linear(self, learner: Callable[..., np.ndarray], **options: Any) -> Member:
        X = self.training.inputs.features[self.rows]
        return Member(False, fit_linear(learner, X, self.y, self.n_classes, **options))

    def forest(self) -> Member:
        return Member(False, fit_forest(self.few.features, self.few_y, self.n_classes, self.training.seed))

    def wrapped(self, estimator: Any) -> Member:
        learner = Learner(estimator, None, 0.0, self.n_classes, self.training.seed)
        return Member(False, learner.fit(self.training.inputs.features[self.rows], self.y, np.ones(len(self.y))))

    @cached_property
    def kernel(self) -> Member:
        points, gamma = self.few.points, self.training.gamma
        return Member(True, kernel_ridge(points, self.few_y, self.n_classes, gamma), points, gamma)

    def adapted_kernel(self, mixture: TiedGaussians) -> Member:
        metric, variance = mixture.whitener(_winners(self._joint))
        points, gamma = self.few.points @ metric, _gamma(variance)
        return Member(True, kernel_ridge(points, self.few_y, self.n_classes, gamma), points, gamma, metric)

    def graph_taught(self, mixture: LinearMixture) -> Member:
        return Member(True, mixture.fit(_winners(self.graph + 1e-3 * self._own), self.rows, self.y, 5, steps=1))

    def self_taught(self, mixture: LinearMixture) -> Member:
        guesses = softmax(2 * _standardised(self._own))
        return Member(self.training.is_sparse, mixture.fit(guesses, self.rows, self.y, 10, steps=8))

    def naive_bayes(self, mixture: LinearMixture) -> Member:
        return Member(False, mixture.fit(softmax(1.5 * self._joint), self.rows, self.y, 5, steps=3))

    @cached_property
    def _own(self) -> np.ndarray:
        return self.kernel.scores(self.training.inputs)

    @cached_property
    def _joint(self) -> np.ndarray:
        return _standardised(self.graph) + _standardised(self._own)


class Candidate(NamedTuple):
    prior: float  # its part in the blend before any label is held out; members that err alike share one part
    fit: Callable[[Any], Member]  # to a Fold
    can_read: Callable[[Training], Any] = lambda _: True
    is_usual: Callable[[Training], Any] = lambda _: True
    needs_graph: bool = False


CANDIDATES = {
    "logistic": Candidate(0.5, lambda fold: fold.linear(logistic, C=LOGISTIC_C), is_usual=lambda on: not on.many_texts),
    "linear SVM": Candidate(
        0.5, lambda fold: fold.linear(svm, random_state=fold.training.seed, **SVM), is_usual=lambda on: on.many_texts
    ),
    "kernel": Candidate(0.5, lambda fold: fold.kernel),
    "forest": Candidate(2.0, Fold.forest, lambda on: not on.is_sparse, lambda on: on.is_table),
    "adapted kernel": Candidate(
        1.0, lambda fold: fold.adapted_kernel(fold.training.coarse), lambda on: on.coarse, needs_graph=True
    ),
    "graph-taught mixture": Candidate(
        1.0, lambda fold: fold.graph_taught(fold.training.coarse), lambda on: on.coarse, needs_graph=True
    ),
    "self-taught mixture": Candidate(1.0, lambda fold: fold.self_taught(fold.training.fine), lambda on: on.fine),
    "naive Bayes": Candidate(
        2.0, lambda fold: fold.naive_bayes(fold.training.terms), lambda on: on.terms, needs_graph=True
    ),
}
SUPERVISED = ("logistic", "linear SVM", "kernel", "forest")


def usual_members(training: Training, names: Iterable[str]) -> dict[str, Candidate]:
    candidates = {name: CANDIDATES[name] for name in names}
    return {name: one for name, one in candidates.items() if one.can_read(training) and one.is_usual(training)}


def listed_members(training: Training, members: Iterable[Any]) -> dict[str, Candidate]:
    """From names and scikit-learn classifiers. The graph is no candidate, since it is solved on the whole corpus."""
    listed: dict[str, Candidate] = {}
    for member in members:
        if not isinstance(member, str):
            name = type(member).__name__
            name += f" {len(listed) + 1}" * (name in listed)
            listed[name] = Candidate(1, partial(Fold.wrapped, estimator=member))
        elif member != GRAPH:
            listed[member] = CANDIDATES[member]
            if not CANDIDATES[member].can_read(training):
                kind = "sparse" if training.is_sparse else "dense"
                raise InputError(f"the member {member!r} cannot read these {kind} features; leave it out of members")
    return listed


def centred_scores(scores: np.ndarray) -> np.ndarray:
    return scores - row_sums(scores)[:, None] / scores.shape[1]


def _standardised(scores: np.ndarray) -> np.ndarray:
    centred = centred_scores(scores)
    return centred / max(float(centred.std()), 1e-3)


def _winners(scores: np.ndarray) -> np.ndarray:
    return (scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])).astype(np.float32)


def _gamma(variance: float) -> float:
    """Two typical rows, whose squared distance is twice the variance, have a similarity of 1 / e."""
    return 0.5 / max(variance, 1e-12)
