"""Cross-validation on the given labels."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import hash64, hash_uniform, row_hashes
from sslspark.corpus import Corpus, Rows
from sslspark.validation.random_rows import RandomRows, labelled_at_random
from sslspark.validation.spacing import Spacing

SURVEY_ROWS = 3_000


@dataclass(frozen=True)
class Split:
    """The rows of a sample that cross-validation scores. Some unlabeled rows get a fold too, to compare with."""

    n_folds: int
    folds: np.ndarray  # of each row; n_folds for one that is never held out
    tested: np.ndarray  # positions of labelled rows
    surveyed: np.ndarray  # positions of unlabeled rows
    distinct: np.ndarray  # which tested rows are no near-copy of an earlier one
    spacing: Spacing | None
    random: RandomRows
    trained_share: float  # of the labels, in the fit without a fold

    @classmethod
    def of(cls, corpus: Corpus, rows: Rows, n_folds: int, most_tested: int, fair: Any = True) -> "Split":
        """The `fair` rows are a sample of the corpus. Of many labels only some are tested, and those in fewer folds."""
        labelled, unlabeled = np.flatnonzero(rows.labelled), np.flatnonzero(~rows.labelled & fair)
        surveyed = survey(unlabeled, rows.numbers[unlabeled], corpus.seed)
        rate = min(most_tested / corpus.n_labelled, 1)
        chosen = np.flatnonzero(hash_uniform(rows.numbers[labelled], corpus.seed) < rate)
        spacing, groups = None, labelled
        if not corpus.has_own_graph and corpus.n_features:
            spacing = Spacing.measure(rows.X[labelled], chosen, rows.X[surveyed])
            groups = spacing.groups if spacing else row_hashes(rows.X[labelled])
        held, firsts = np.isin(groups, groups[chosen]), np.unique(groups[chosen], return_index=True)[1]
        n_folds = min(n_folds, max(2, math.ceil(n_folds * rate)), len(firsts))
        folds = np.full(len(rows), n_folds)
        folds[labelled[held]] = assign_folds(rows.y[labelled[held]], groups[held], n_folds, corpus.seed)
        folds[surveyed] = np.arange(len(surveyed)) % n_folds
        distinct, trained_share = np.isin(np.arange(len(chosen)), firsts), 1 - rate / n_folds
        random = labelled_at_random(corpus, sp.issparse(rows.X))
        return cls(n_folds, folds, labelled[chosen], surveyed, distinct, spacing, random, trained_share)


def survey(positions: np.ndarray, numbers: np.ndarray, seed: int) -> np.ndarray:
    """Some of these rows, in a random order. Every n-th would be no sample of a table whose classes take turns."""
    return positions[np.argsort(hash_uniform(numbers, seed))[:SURVEY_ROWS]]


def assign_folds(y: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """A fold for each labelled row: classes are spread evenly, and rows of one group (duplicates) stay together."""
    _, firsts, members = np.unique(groups, return_index=True, return_inverse=True)
    # Classes take turns in the order that they first appear, so that their names do not matter.
    _, appearances, classes = np.unique(y, return_index=True, return_inverse=True)
    order = np.lexsort([hash64(firsts + (seed << 32)), appearances[classes][firsts]])
    folds = np.empty(len(firsts), np.int64)
    folds[order] = np.arange(len(firsts)) % n_folds
    return folds[members]


def testable_rows(y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The rows whose class has a label in another fold. No fit can get the others right."""
    classes = np.unique(np.column_stack([y, folds]), axis=0)[:, 0]
    return np.bincount(classes)[y] > 1
