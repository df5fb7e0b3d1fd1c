"""The folds of the given labels, and the sample that the blend is chosen on."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from sslspark.corpus import HURRIED_ROWS, Corpus, Rows
from sslspark.features.projection import NARROW
from sslspark.validation.folds import Split

# Each fold costs one more propagation, so above this many rows times classes there are fewer.
FOLDS, FEWER_FOLDS, LARGE = 5, 3, 1 << 22
# The cost of the kernel members grows as the cube of their labels, and a forest's size with them.
MOST_ANCHORS = 5_000
# The linear members learn from all the labels, as far as the driver's memory allows.
MOST_LABELLED, MOST_LABELLED_VALUES, MOST_LABELLED_SCORES = 100_000, 1 << 25, 1 << 22
# Most terms are rare, so it takes more rows to learn about them.
DENSE_ROWS, EMBEDDED_ROWS, SPARSE_ROWS = 10_000, 20_000, 40_000
MOST_SCORES = 1 << 21


@dataclass(frozen=True)
class Sample:
    rows: Rows
    split: Split
    anchors: np.ndarray  # which of the rows the costly members learn from
    given: tuple[np.ndarray, np.ndarray, np.ndarray]  # the number, label and fold of each labelled row of the corpus

    @classmethod
    def draw(cls, corpus: Corpus, n_folds: int | None = None) -> "Sample":
        rows, numbers, y = sample_rows(corpus)
        n_folds = n_folds or (FOLDS if corpus.n_rows * corpus.n_classes <= LARGE else FEWER_FOLDS)
        split = Split.of(corpus, rows, n_folds if corpus.supervision.counts.max() > 1 else 1, MOST_ANCHORS)
        folds = np.full(len(y), split.n_folds)
        folds[np.searchsorted(numbers, rows.numbers[rows.labelled])] = split.folds[rows.labelled]
        anchors = np.isin(np.arange(len(rows)), corpus.sampler(0, MOST_ANCHORS).picks(rows))
        return cls(rows, split, anchors, (numbers, y, folds))

    def with_examples(self, examples: Rows) -> "Sample":
        """Labelled rows from outside the corpus, which every fold learns from and none is tested on."""
        folds = np.append(self.split.folds, np.full(len(examples), self.split.n_folds))
        anchors = np.append(self.anchors, np.zeros(len(examples), bool))
        return Sample(Rows.stack([self.rows, examples]), replace(self.split, folds=folds), anchors, self.given)


def sample_rows(corpus: Corpus, fewest: int = 0) -> tuple[Rows, np.ndarray, np.ndarray]:
    """With as many of the labels as fit; and the number and label of every labelled row."""
    parts = corpus.blocks.map(_describe_labelled).collect()
    numbers, y, sparse, n_values = map(np.concatenate, zip(*parts, strict=True))
    size = SPARSE_ROWS if sparse.any() and corpus.n_features > NARROW else DENSE_ROWS
    size = EMBEDDED_ROWS if corpus.layout.is_embedded and corpus.layout.n_terms else size
    size = HURRIED_ROWS if corpus.connector and corpus.hurried else size
    room = min(MOST_LABELLED_VALUES * len(y) // max(n_values.sum(), 1), MOST_LABELLED_SCORES // corpus.n_classes)
    size = max(min(size, MOST_SCORES // corpus.n_classes), fewest)
    return corpus.sample(size, np.clip(room, MOST_ANCHORS, MOST_LABELLED)), numbers, y


def _describe_labelled(rows: Rows) -> tuple:
    """The labelled rows' numbers and labels, whether the features are sparse, and how many values they store."""
    given = rows[rows.labelled]
    return given.numbers, given.y, [sp.issparse(rows.X)], [given.X.size]
