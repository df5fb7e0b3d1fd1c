"""Held-out probabilities for the given labels, from any method on any engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sslspark.corpus import UNLABELED, Corpus, Rows, Sampler
from sslspark.engine import LocalEngine
from sslspark.journal import Journal
from sslspark.methods.conflicts import fingerprints
from sslspark.methods.folds import HeldOut, assign_folds, fair_rows
from sslspark.scores import Scores

if TYPE_CHECKING:
    from sslspark.methods.base import Method

N_FOLDS = 5
# Folds refit the method, so by default they see about this many unlabeled rows, and at most as many labelled.
SAMPLE_ROWS = 20_000


class Trial:
    """A corpus and the folds of its labels, on which methods can be tried alike."""

    def __init__(self, corpus: Corpus, numbers: np.ndarray | None, n_folds: int) -> None:
        """If the corpus is a sample, `numbers` are its rows' places in the whole."""
        self.corpus = corpus
        self._places, self._y, groups = map(np.concatenate, zip(*corpus.blocks.map(_given).collect(), strict=True))
        self._numbers = self._places if numbers is None else numbers[self._places]
        self._folds = assign_folds(self._y, groups if corpus.graph is None else self._places, n_folds, corpus.seed)
        # A class that lies within one fold cannot be tested, since hiding it would leave nothing to learn it from.
        self._folds[~fair_rows(self._y, self._folds)] = -1

    @property
    def n_tested(self) -> int:
        return int((self._folds >= 0).sum())

    def held_out(self, method: "Method") -> HeldOut | None:
        """Fit once for each fold, with its labels hidden. None if no class has two distinct labelled rows."""
        tests = [np.flatnonzero(self._folds == fold) for fold in np.unique(self._folds[self._folds >= 0])]
        if not tests:
            return None
        scores = Scores.stack([self._fit_without(method, test) for test in tests])
        tested = np.concatenate(tests)
        order = np.argsort(tested)
        return HeldOut(self._numbers[tested[order]], self._y[tested[order]], scores[order], np.ones(len(order), bool))

    def _fit_without(self, method: "Method", test: np.ndarray) -> Scores:
        corpus, hidden = self.corpus, self._places[test]
        corpus.journal.progress(f"testing {type(method).__name__} on held-out labels")
        with corpus.engine.scope():
            blocks = corpus.blocks.map(_hide, hidden=hidden)
            labels = blocks.map(lambda rows: rows.y).keep()
            counts = corpus.label_counts - np.bincount(self._y[test], minlength=corpus.n_classes)
            fit = method.learn(replace(corpus, blocks=blocks, labels=labels, label_counts=counts, journal=Journal()))
            parts = fit.scores.map(_scores_of, blocks.indices(), starts=corpus.starts, numbers=hidden)
            return Scores.stack([part for part in parts.collect() if len(part)])


@contextmanager
def open_trial(corpus: Corpus, n_folds: int = N_FOLDS, whole: bool = False) -> Iterator[Trial]:
    """On a sample on the driver; or where the corpus is, with `whole` or if it has its own graph or sequences."""
    corpus.require_labels()
    if whole or corpus.graph is not None or corpus.steps is not None:
        yield Trial(corpus, None, n_folds)
        return
    numbers, y = corpus.given()
    one_of_each = numbers[np.unique(y, return_index=True)[1]]
    sampler = corpus.sampler(SAMPLE_ROWS, SAMPLE_ROWS)
    rows = Rows.stack(corpus.blocks.map(_sample, sampler=sampler, required=one_of_each).collect())
    with LocalEngine() as engine:
        sample = Corpus.from_arrays(engine, rows.X, rows.y, corpus.classes, corpus.seed)
        yield Trial(replace(sample, journal=corpus.journal, views=corpus.views), rows.numbers, n_folds)


def names_rows(method: "Method") -> bool:
    """Whether its parameters hold row numbers, which in a sample would be those of other rows."""
    return any(getattr(method, name, None) is not None for name in ("must_link", "cannot_link"))


def held_out_for(method: "Method", corpus: Corpus) -> HeldOut | None:
    """The method's own folds if it has just been fitted on this corpus and left some; otherwise new ones."""
    if "held_out" in corpus.journal.facts:
        return corpus.journal.facts["held_out"]
    with open_trial(corpus, whole=names_rows(method)) as trial:
        return trial.held_out(method)


def _given(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    labelled = rows[rows.labelled]
    return labelled.numbers, labelled.y, fingerprints(labelled.X)


def _sample(rows: Rows, sampler: Sampler, required: np.ndarray) -> Rows:
    return rows[np.union1d(sampler.picks(rows), np.flatnonzero(np.isin(rows.numbers, required)))]


def _hide(rows: Rows, hidden: np.ndarray) -> Rows:
    return Rows(rows.numbers, rows.X, np.where(np.isin(rows.numbers, hidden), UNLABELED, rows.y))


def _scores_of(scores: Scores, index: int, starts: np.ndarray, numbers: np.ndarray) -> Scores:
    first, last = np.searchsorted(numbers, starts[index : index + 2])
    return scores[numbers[first:last] - starts[index]]
