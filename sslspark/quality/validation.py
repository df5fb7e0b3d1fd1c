"""Held-out probabilities for the given labels, from any method on any engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from sslspark.corpus import Corpus, Rows
from sslspark.engine import LocalEngine
from sslspark.log import RunLog
from sslspark.methods.auto.labeler import LabelsAlone
from sslspark.methods.base import Method
from sslspark.pipeline import solve
from sslspark.scores import Scores
from sslspark.validation.folds import SURVEY_ROWS, Split, testable_rows
from sslspark.validation.held_out import HeldOut
from sslspark.validation.representativeness import Comparison

N_FOLDS = 5
# Folds refit the method, so by default they see about this many unlabeled rows, and at most as many labelled.
SAMPLE_ROWS = 20_000


class Trial:
    """A corpus and the folds of its labels, on which methods can be tried alike."""

    def __init__(self, corpus: Corpus, rows: Rows, places: np.ndarray, split: Split) -> None:
        """The split is of some `rows`, which have these `places` in the corpus, itself perhaps a sample."""
        self.corpus, self._rows, self._places, self._split = corpus, rows, places, split
        # A class that lies within one fold stays in every fit, since hiding it would leave nothing to learn it from.
        self._hidden = rows.labelled & (split.folds < split.n_folds)
        self._hidden[rows.labelled] &= testable_rows(rows.y[rows.labelled], split.folds[rows.labelled])

    @property
    def n_tested(self) -> int:
        return int(self._hidden[self._split.tested].sum())

    def held_out(self, method: Method) -> HeldOut | None:
        """Fit once for each fold, with its labels hidden. None if no class has two distinct labelled rows.

        A row that could not be hidden gets no label, and so is a miss, as a row of a class without labels would be.
        """
        split = self._split
        if self.n_tested == 0:
            return None
        asked = np.union1d(split.tested[self._hidden[split.tested]], split.surveyed)
        folds = [asked[split.folds[asked] == fold] for fold in range(split.n_folds)]
        parts = [self._fit_without(method, fold, rows) for fold, rows in enumerate(folds) if len(rows)]
        parts.append(Scores.blank(1, self.corpus.n_classes))
        sources = np.full(len(self._rows), -1)
        sources[np.concatenate(folds)] = np.arange(len(asked))
        held_out, surveyed = (Scores.stack(parts)[sources[rows]] for rows in (split.tested, split.surveyed))
        comparison = Comparison(split, self._rows.y[split.tested], held_out, surveyed, self.corpus.n_classes)
        return comparison.judged(self._rows.numbers[split.tested], held_out)

    def baseline(self) -> HeldOut | None:
        """The labels alone, tested as the default method tests them. None without features, or with too few labels."""
        if self.corpus.graph is not None:
            return None
        method = LabelsAlone(n_folds=max(self._split.n_folds, 2), random_state=self.corpus.seed)
        with self.corpus.engine.scope():
            held_out = solve(method, replace(self.corpus, log=RunLog())).diagnostics.held_out
        if held_out is None:
            return None
        known = np.isin(held_out.numbers, self._places)
        numbers = self._rows.numbers[np.searchsorted(self._places, held_out.numbers[known])]
        parts = {name: getattr(held_out, name)[known] for name in ("y", "scores", "representative")}
        return replace(held_out, numbers=numbers, **parts)

    def _fit_without(self, method: Method, fold: int, asked: np.ndarray) -> Scores:
        corpus, hidden = self.corpus, self._hidden & (self._split.folds == fold)
        corpus.log.progress(f"testing {type(method).__name__} on held-out labels")
        with corpus.engine.scope():
            scores = solve(method, corpus.without(self._places[hidden], self._rows.y[hidden])).scores
            parts = scores.map(_scores_of, scores.indices(), starts=corpus.starts, numbers=self._places[asked])
            return Scores.stack([part for part in parts.collect() if len(part)])


@contextmanager
def open_trial(corpus: Corpus, n_folds: int = N_FOLDS, whole: bool = False) -> Iterator[Trial]:
    """On a sample on the driver; or where the corpus is, with `whole` or if it has its own graph or sequences."""
    corpus.supervision.require_classes()
    whole = whole or corpus.graph is not None or corpus.steps is not None
    rows = corpus.representative(SURVEY_ROWS if whole else SAMPLE_ROWS, SAMPLE_ROWS)
    split = Split.of(corpus, rows, n_folds, SAMPLE_ROWS)
    if whole:
        yield Trial(corpus, rows, rows.numbers, split)
        return
    with LocalEngine() as engine:
        yield Trial(corpus.gathered(engine, rows), rows, np.arange(len(rows)), split)


def _scores_of(scores: Scores, index: int, starts: np.ndarray, numbers: np.ndarray) -> Scores:
    first, last = np.searchsorted(numbers, starts[index : index + 2])
    return scores[numbers[first:last] - starts[index]]
