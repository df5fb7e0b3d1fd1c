"""Which weak sources tell anything, and which classes anything speaks for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from sslspark.corpus import Corpus
from sslspark.errors import InputError
from sslspark.methods.weak.model import BARRED, NameModel
from sslspark.methods.weak.reliability import Reliability
from sslspark.methods.weak.sample import WeakSample
from sslspark.methods.weak.teacher import Lesson, Teacher, fit_names
from sslspark.solvers.losses import log_softmax
from sslspark.supervision.rules import some_names
from sslspark.supervision.targets import WeakEvidence

# The teacher's rounds. With trusted labels it starts nearer its end, and each fold repeats them.
ROUNDS, FEWER_ROUNDS = 8, 5
# The factors that are tried on the names' logits, and the spread of a prior around 1. The likeliest is raised to a
# power, since poor names err on whole clusters, and so do more harm than their rate of mistakes suggests.
NAME_FACTORS, NAME_SPREAD, NAME_POWER = np.array([0, 0.3, 0.45, 0.6, 0.75, 0.9, 1], np.float32), 0.4, 2


@dataclass(frozen=True)
class Screened:
    """The sample, and the sources that are more than noise."""

    sample: WeakSample
    names: NameModel | None
    named: np.ndarray  # the names' logits for the sample
    barred: Any
    bias: np.ndarray
    noisy: np.ndarray  # which kinds of vote are left out
    teacher: Teacher | None  # None if there is nothing to teach with, or only one class to teach
    n_rounds: int

    @classmethod
    def of(cls, corpus: Corpus, weak: WeakEvidence) -> "Screened":
        sample, kinds = WeakSample.draw(corpus, weak), weak.kinds
        rows = np.flatnonzero(sample.rows.labelled)
        y, names = sample.rows.y[rows], None
        if weak.names is not None and sample.placed.any():
            names = fit_names(weak.names, sample.rows.X[sample.placed])
        named = names.logits(sample.rows.X) if names else np.zeros((len(sample), corpus.n_classes), np.float32)
        if names and not corpus.supervision.is_only_weak:
            worth = _names_worth(named[rows], y)
            names, named = NameModel(names.names * worth, names.bias * worth) if worth else None, named * worth
        spoken_for = (corpus.supervision.counts > 0) | kinds.classes[weak.counts > 0].any(axis=0)
        spoken_for |= np.ptp(named, axis=0) > 0
        if silent := corpus.supervision.classes[~spoken_for & (np.arange(len(spoken_for)) != weak.other)].tolist():
            corpus.log.warn(
                f"nothing speaks for {len(silent):,} of the classes, so no row will get them: {some_names(silent)}"
            )
        if spoken_for.sum() < (2 if weak.other is None else 1):
            raise InputError(
                "labels, votes or words of the classes' names are found for fewer than two classes; label a few rows "
                "of each, or for text let an encoder read the names with `embed='auto'`"
            )
        barred = sp.csr_matrix(~kinds.classes & kinds.trusted[:, None], dtype=np.float32)
        bias = BARRED * ~spoken_for
        reliability, noisy = Reliability(kinds, sample.votes, weak.counts / corpus.n_rows), np.zeros(len(kinds), bool)
        teacher = Teacher(sample, reliability, named + bias + BARRED * (sample.votes @ barred).toarray())
        if spoken_for.sum() > 1 and reliability.weights[weak.counts > 0].any():
            logits = teacher.fixed + teacher.teach(rows, y, n_rounds=1).left_out
            logits[rows] = BARRED * (y[:, None] != np.arange(corpus.n_classes))
            found = reliability.noisy(logits, sample.rows.labelled)
            # Where the features tell nothing, a lone source has nothing to agree with.
            remaining = (corpus.supervision.counts > 0) | kinds.classes[(weak.counts > 0) & ~found].any(axis=0)
            noisy = found if names or remaining.sum() > 1 else noisy
            reliability.weights[noisy] = 0
            bias = bias if names else BARRED * ~(spoken_for & (remaining | ~noisy.any()))
        teaches = (bool(names) or (weak.counts[~noisy] > 0).any()) and (bias == 0).sum() > 1
        n_rounds = ROUNDS if corpus.supervision.is_only_weak else FEWER_ROUNDS
        return cls(sample, names, named, barred, bias, noisy, teacher if teaches else None, n_rounds)

    def lesson(self, used: np.ndarray) -> Lesson | None:
        """With the trusted labels of the `used` rows."""
        rows = np.flatnonzero(used)
        return self.teacher.teach(rows, self.sample.rows.y[rows], self.n_rounds) if self.teacher else None


def _names_worth(logits: np.ndarray, y: np.ndarray) -> np.float32:
    """The factor on the names' logits that the trusted labels favour, which is 0 for names that tell nothing."""
    logits, y = logits[telling := np.ptp(logits, axis=1) > 0], y[telling]
    fits = [log_softmax(factor * logits)[np.arange(len(y)), y].sum() for factor in NAME_FACTORS]
    return NAME_FACTORS[np.argmax(fits - ((NAME_FACTORS - 1) / NAME_SPREAD) ** 2 / 2)] ** NAME_POWER
