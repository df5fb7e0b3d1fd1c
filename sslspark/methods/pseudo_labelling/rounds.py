"""What self-training and co-training share: rounds in which learners are refitted with the surest pseudo-labels."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from sslspark.arrays import groups, hash_uniform, stack_rows
from sslspark.corpus import Corpus, Rows
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_shares_param
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.methods.base import Method
from sslspark.methods.learners.classifiers import Classifier
from sslspark.methods.learners.wrapped import learner_param
from sslspark.methods.pseudo_labelling.consensus import consensus
from sslspark.methods.pseudo_labelling.pool import Pool, ViewLearner, balanced, sample_pool, sample_size_param
from sslspark.params import declared, integer, number, one_of, param
from sslspark.scores import UNLABELED


class PseudoLabels(NamedTuple):
    """Of the pool's unlabeled rows, for one learner."""

    y: np.ndarray  # UNLABELED for the rows that are left out
    class_weights: np.ndarray


@declared
class PseudoLabelling(Method):
    """A lone learner makes its own pseudo-labels. With several, each gets those of the others' consensus."""

    reports = "n_iter n_taught shares"

    estimator: Any = learner_param()
    criterion: str = param(
        "top-k",
        "which predictions become pseudo-labels: the k surest, or all above a threshold",
        one_of("top-k", "threshold"),
    )
    k: int | None = param(
        None, "rows that top-k adds in a round; None uses up the pool in max_iter rounds", integer(1), one_of(None)
    )
    threshold: float = param(0.75, "the probability that a prediction must exceed under that criterion", number(0, 1))
    max_iter: int = param(6, "the most rounds", integer(1))
    relabel: bool = param(True, "make the pseudo-labels afresh in each round; False keeps them", one_of(True, False))
    unlabeled_weight: float | None = param(
        2.0,
        "the most that all the pseudo-labels weigh, against all the given labels, in a learner that takes weights; "
        "None weighs every row alike, and 0 is supervised",
        number(0, closed=True),
        one_of(None),
    )
    class_shares: Any = class_shares_param()
    sample_size: int = sample_size_param()

    def _views(self, corpus: Corpus, rows: Rows) -> tuple[list[tuple[Any, np.ndarray | None]], Diagnostics]:
        """Each learner, with the columns that it sees."""
        raise NotImplementedError

    def _check(self, corpus: Corpus) -> None:
        super()._check(corpus)
        if self.criterion == "threshold" and self.k is not None:
            raise InputError("k has no effect unless criterion='top-k'")
        if self.criterion == "top-k" and self.threshold != PseudoLabelling.threshold:
            raise InputError("threshold has no effect unless criterion='threshold'")

    def _learn(self, corpus: Corpus) -> Fit:
        with corpus.log.stage("features"):
            rows = sample_pool(corpus, self.sample_size)
            views, found = self._views(corpus, rows)
            views = [(_by_index(kind, corpus.supervision.classes), columns) for kind, columns in views]
            pool = Pool.of(corpus, rows, views)
        pseudo_labels = [PseudoLabels(np.full(len(pool.numbers), UNLABELED), np.ones(corpus.n_classes))] * len(views)
        classifiers = [self._refit(*pair) for pair in zip(pool.views, pseudo_labels, strict=True)]
        shares, n_taught = None, []
        for turn in range(self.max_iter if len(pool.numbers) and self.unlabeled_weight != 0 else 0):
            corpus.log.progress(f"round {turn + 1} of at most {self.max_iter}")
            predictions = pool.predictions(classifiers)
            if turn == 0:
                shares = pool.shares(self.class_shares, consensus(predictions))
            taught = np.any([pseudo.y != UNLABELED for pseudo in pseudo_labels], axis=0)
            before, pseudo_labels = pseudo_labels, []
            for place, old in enumerate(before):
                teacher = balanced(consensus(predictions[:place] + predictions[place + 1 :] or predictions), shares)
                pseudo_labels.append(self._pseudo_label(pool, teacher, old, taught, turn))
            if all(np.array_equal(old.y, new.y) for old, new in zip(before, pseudo_labels, strict=True)):
                if turn == 0 and self.criterion == "threshold":
                    corpus.log.warn(f"no prediction passed threshold={self.threshold}, so only the labels were learned")
                break
            classifiers = [self._refit(*pair) for pair in zip(pool.views, pseudo_labels, strict=True)]
            n_taught.append(int(np.any([pseudo.y != UNLABELED for pseudo in pseudo_labels], axis=0).sum()))
        found |= Diagnostics(n_iter=max(len(n_taught), 1), n_taught=n_taught)
        return pool.fit(classifiers, self.class_shares, shares, found)

    def _pseudo_label(
        self, pool: Pool, teacher: np.ndarray, old: PseudoLabels, taught: np.ndarray, turn: int
    ) -> PseudoLabels:
        guesses = teacher.argmax(axis=1)
        confidence = teacher[np.arange(len(guesses)), guesses]
        informed = confidence > 0
        candidates = np.flatnonzero(informed & (self.relabel | ~taught))
        if self.criterion == "threshold":
            chosen = candidates[confidence[candidates] > self.threshold]
        else:
            count = (self.k or math.ceil(len(guesses) / self.max_iter)) * (turn + 1 if self.relabel else 1)
            # Ties are broken by lot, or a learner without probabilities would take the rows in their order.
            doubt = (1 - confidence[candidates]) + 1e-12 * hash_uniform(pool.numbers[candidates], pool.corpus.seed + 2)
            strata = guesses[candidates] * (self.class_shares is not None)
            chosen = candidates[_surest(doubt, strata, count)]
        y = np.full_like(old.y, UNLABELED) if self.relabel else old.y.copy()
        y[chosen] = guesses[chosen]
        if self.class_shares is None:
            return PseudoLabels(y, old.class_weights)
        # Easy classes pass a threshold first, and must not outweigh the others for it.
        won, kept = (np.bincount(part, minlength=teacher.shape[1]) + 1 for part in (guesses[informed], y[y >= 0]))
        return PseudoLabels(y, won / won.sum() / (kept / kept.sum()))

    def _refit(self, view: ViewLearner, pseudo: PseudoLabels) -> Classifier:
        chosen = np.flatnonzero((pseudo.y != UNLABELED) & view.placed)
        y, weights = pseudo.y[chosen], np.ones(len(chosen))
        if self.unlabeled_weight is not None and len(chosen):
            weights = pseudo.class_weights[y]
            weights = np.minimum(weights * self.unlabeled_weight * max(len(view.y), 1) / weights.sum(), 1)
        inputs = stack_rows([view.given, view.others[chosen]])
        return view.learner.fit(inputs, np.append(view.y, y), np.append(np.ones(len(view.y)), weights))


def _surest(doubt: np.ndarray, strata: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` least doubts, taken from each stratum in proportion to its size."""
    ranks = np.empty(len(doubt))
    for _, members in groups(strata):
        ranks[members[np.argsort(doubt[members], kind="stable")]] = np.arange(len(members)) / len(members)
    return np.lexsort([doubt, ranks])[:count]


def _by_index(learner: Any, classes: np.ndarray) -> Any:
    """Learners are shown the classes' indices, so weights that the user keyed by class must follow."""
    if isinstance(learner, str):
        return learner
    places, changes = {label: place for place, label in enumerate(classes.tolist())}, {}
    for key, weights in learner.get_params().items():
        if key.endswith("class_weight") and isinstance(weights, Mapping):
            for label in weights.keys() - places.keys():
                raise InputError(f"the learner's {key} names {label!r}, which no row is labelled")
            changes[key] = {place: weights.get(label, 1) for label, place in places.items()}
    return clone(learner).set_params(**changes)
