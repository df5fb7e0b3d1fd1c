"""The rows that a method learns from, as blocks on an engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from sslspark.arrays import Matrix, even_starts, lottery, stack_rows
from sslspark.engine import Blocks, Engine
from sslspark.errors import InputError
from sslspark.journal import Journal

if TYPE_CHECKING:
    from sslspark.graph.blocks import Graph
    from sslspark.stages.runner import Stages

UNLABELED = -1
# A sample of the labels keeps about this many of even the rarest class.
SCARCE_LABELS = 10


@dataclass(frozen=True)
class Rows:
    """Some rows of a corpus."""

    numbers: np.ndarray  # each row's place in the corpus, ascending
    X: Matrix  # no columns if the corpus is only a graph
    y: np.ndarray  # an index into the classes, or UNLABELED

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: np.ndarray | slice) -> Rows:
        return Rows(self.numbers[chosen], self.X[chosen], self.y[chosen])

    @property
    def labelled(self) -> np.ndarray:
        return self.y != UNLABELED

    @staticmethod
    def stack(parts: Sequence[Rows]) -> Rows:
        return Rows(*(stack_rows([getattr(part, name) for part in parts]) for name in ("numbers", "X", "y")))


@dataclass(frozen=True)
class Sampler:
    """Picks rows by their number alone, so a sample does not depend on the blocks or the engine."""

    labelled_rate: float
    unlabeled_rate: float
    seed: int
    scarce_rates: np.ndarray  # for each class: enough to keep a few of its labels

    def picks(self, rows: Rows) -> np.ndarray:
        rates = np.append(np.maximum(self.scarce_rates, self.labelled_rate), self.unlabeled_rate)
        return np.flatnonzero(lottery(rows.numbers, self.seed) < rates[rows.y])  # UNLABELED indexes the last

    def __call__(self, rows: Rows) -> Rows:
        return rows[self.picks(rows)]


@dataclass(frozen=True)
class Corpus:
    blocks: Blocks[Rows]
    labels: Blocks[np.ndarray]  # each block's y, stored apart so that reading it does not load the features
    starts: np.ndarray  # block i holds the rows starts[i] to starts[i + 1] - 1
    n_features: int
    classes: np.ndarray
    label_counts: np.ndarray  # given labels in each class
    seed: int = 0
    journal: Journal = field(default_factory=Journal)
    graph: Graph | None = None  # the user's own
    views: dict[str, slice] = field(default_factory=dict)  # the features of each view that the user named
    steps: Blocks[np.ndarray] | None = None  # (rows, 2): the key of each row's sequence, and its order there
    keys: Blocks[np.ndarray] | None = None  # a hash of each row's id, if it has one
    stages: Stages | None = None  # where a graph is kept between runs

    @classmethod
    def from_arrays(cls, engine: Engine, X: Matrix, y: np.ndarray, classes: np.ndarray, seed: int = 0) -> Corpus:
        rows = Rows(np.arange(len(y)), X, y)
        starts = even_starts(len(y), engine.block_count(len(y), X.size * X.dtype.itemsize))
        blocks = engine.scatter([rows[start:stop] for start, stop in pairwise(starts)])
        counts = np.bincount(y[rows.labelled], minlength=len(classes))
        return cls(blocks, blocks.map(lambda part: part.y), starts, X.shape[1], classes, counts, seed)

    @property
    def engine(self) -> Engine:
        return self.blocks.engine

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    @property
    def n_labelled(self) -> int:
        return int(self.label_counts.sum())

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def with_blocks(self, blocks: Blocks[Rows], n_features: int) -> Corpus:
        """Under other features. Rows without any may be left out; `labels` and `starts` still count them."""
        return replace(self, blocks=blocks, n_features=n_features)

    def without_labels(self) -> Corpus:
        """For work that must come out the same whichever rows are labelled."""
        blocks = self.blocks.map(lambda rows: Rows(rows.numbers, rows.X, np.full_like(rows.y, UNLABELED)))
        labels = self.labels.map(np.full_like, fill_value=UNLABELED)
        return replace(self, blocks=blocks, labels=labels, label_counts=np.zeros_like(self.label_counts))

    def sampler(self, size: int, most_labelled: float = np.inf) -> Sampler:
        """About `size` unlabeled rows, and the labelled rows: all, or about `most_labelled`."""
        unlabeled = self.n_rows - self.n_labelled
        scarce_rates = min(SCARCE_LABELS, most_labelled / max(self.n_classes, 1)) / np.maximum(self.label_counts, 1)
        return Sampler(most_labelled / max(self.n_labelled, 1), size / max(unlabeled, 1), self.seed, scarce_rates)

    def sample(self, size: int, most_labelled: float = np.inf) -> Rows:
        """Gather the rows that `sampler` picks."""
        return Rows.stack(self.blocks.map(self.sampler(size, most_labelled)).collect())

    def given(self) -> tuple[np.ndarray, np.ndarray]:
        """The labelled rows' numbers and labels."""
        parts = self.labels.map(lambda y: (np.flatnonzero(y != UNLABELED), y[y != UNLABELED])).collect()
        numbers = [start + places for start, (places, _) in zip(self.starts, parts, strict=False)]
        return np.concatenate(numbers), np.concatenate([y for _, y in parts])

    def require_labels(self) -> None:
        if self.n_classes == 0:
            raise InputError("no row has a label; label a few rows of each class first")
        if self.n_classes == 1:
            raise InputError(f"the labels hold only one class ({self.classes[0]}); at least two are needed")
