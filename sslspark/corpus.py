"""What a method solves: a dataset joined with its supervision, and whatever the pipeline has made of it so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from sslspark.arrays import Matrix, hash_uniform
from sslspark.data.dataset import Dataset, Vectors
from sslspark.data.layout import Supplemented
from sslspark.engine import Blocks, Engine
from sslspark.features.projection import Projection
from sslspark.graph.blocks import Graph
from sslspark.graph.build import GraphSettings
from sslspark.log import RunLog
from sslspark.scores import UNLABELED
from sslspark.supervision.targets import Supervision, Targets

# A sample of the labels keeps about this many of even the rarest class.
SCARCE_LABELS = 10
# A corpus of up to this many rows is its own sample, even in a hurry.
HURRIED_ROWS = 20_000


@dataclass(frozen=True)
class Rows(Vectors):
    """Some rows of a corpus. Each block stores its labels too, since on Connect a join is a shuffle."""

    y: np.ndarray  # an index into the classes, or UNLABELED

    @property
    def labelled(self) -> np.ndarray:
        return self.y != UNLABELED

    @property
    def inputs(self) -> Any:
        """What the default method's model reads."""
        return self.X

    @staticmethod
    def of(numbers: np.ndarray, inputs: Matrix | Supplemented, y: np.ndarray) -> "Rows":
        if isinstance(inputs, Supplemented):
            return SupplementedRows(numbers, inputs.X, y, inputs.supplement)
        return Rows(numbers, inputs, y)

    @classmethod
    def stack(cls, parts: Sequence[Vectors]) -> Any:
        return super().stack(parts) if type(parts[0]) is cls else parts[0].stack(parts)


@dataclass(frozen=True)
class SupplementedRows(Rows):
    supplement: Matrix

    @property
    def inputs(self) -> Supplemented:
        return Supplemented(self.X, self.supplement)

    def with_features(self, X: Matrix) -> Rows:
        return Rows(self.numbers, X, self.y)


@dataclass(frozen=True)
class Sampler:
    """As a dataset's sample, with rates of their own for the labelled rows."""

    labelled_rate: float
    unlabeled_rate: float
    seed: int
    scarce_rates: np.ndarray  # for each class: enough to keep a few of its labels

    def picks(self, rows: Rows) -> np.ndarray:
        rates = np.append(np.maximum(self.scarce_rates, self.labelled_rate), self.unlabeled_rate)
        return np.flatnonzero(hash_uniform(rows.numbers, self.seed) < rates[rows.y])  # UNLABELED indexes the last

    def __call__(self, rows: Rows) -> Rows:
        return rows[self.picks(rows)]


@dataclass(frozen=True, kw_only=True)
class Corpus(Dataset):
    blocks: Blocks[Rows]
    supervision: Supervision
    log: RunLog = field(default_factory=RunLog)
    graph: Graph | None = None  # the user's own, or else the neighbour graph of a method that asks for one
    placement: "tuple[Projection, Corpus] | None" = None  # see `projected`
    # Gives the corpus its neighbour graph, for a method that first finds out whether it needs one, and how good a one.
    connector: "Callable[[Corpus, GraphSettings], Corpus] | None" = None
    n_folds: int | None = None  # for tags or a number, if methods are to be tested alike
    hurried: bool = False  # as `effort="fast"` asks

    @classmethod
    def from_arrays(
        cls, engine: Engine, X: Matrix, y: np.ndarray, classes: np.ndarray, targets: Targets | None = None, **parts: Any
    ) -> Self:
        """X may come with a supplement."""
        dataset = Dataset.scatter(engine, Rows.of(np.arange(len(y)), X, y))
        counts = np.bincount(y[y != UNLABELED], minlength=len(classes if targets is None else targets))
        supervision = Supervision(classes, dataset.aligned(y), counts, targets=targets)
        return cls(**vars(dataset) | parts, supervision=supervision)

    @property
    def dataset(self) -> Dataset:
        return Dataset(**{part.name: getattr(self, part.name) for part in fields(Dataset)})

    @property
    def projected(self) -> "tuple[Projection, Corpus]":
        """The projection that the method asked for, and the rows as points in it."""
        assert self.placement is not None
        return self.placement

    @property
    def bare(self) -> Blocks[Rows]:
        """The rows without their features, which on Spark are most of the cost of a pass."""
        labels, starts = self.supervision.labels, self.starts
        return labels.map(
            lambda y, index: Rows(starts[index] + np.arange(len(y)), np.empty((len(y), 0)), y), labels.indices()
        )

    @property
    def has_own_graph(self) -> bool:
        return self.graph is not None and self.graph.given is not None

    @property
    def n_labelled(self) -> int:
        return int(self.supervision.counts.sum())

    @property
    def n_classes(self) -> int:
        return len(self.supervision.classes)

    def sampler(self, size: int, most_labelled: float = np.inf) -> Sampler:
        """About `size` unlabeled rows, and the labelled rows: all, or about `most_labelled`."""
        unlabeled, counts = self.n_rows - self.n_labelled, self.supervision.counts
        scarce_rates = min(SCARCE_LABELS, most_labelled / max(len(counts), 1)) / np.maximum(counts, 1)
        return Sampler(most_labelled / max(self.n_labelled, 1), size / max(unlabeled, 1), self.seed, scarce_rates)

    def sample(self, size: int, most_labelled: float = np.inf) -> Rows:
        """Gather the rows that `sampler` picks."""
        return Rows.stack(self.blocks.map(self.sampler(size, most_labelled)).collect())

    def gathered(self, engine: Engine, rows: Rows) -> "Corpus":
        """Some of its rows as a corpus of their own, numbered afresh."""
        parts = {"seed": self.seed, "log": self.log, "views": self.views, "layout": self.layout}
        return Corpus.from_arrays(
            engine, rows.inputs, rows.y, self.supervision.classes, self.supervision.targets, **parts
        )

    def rows_at(self, numbers: np.ndarray) -> Rows:
        return Rows.stack(self.blocks.map(lambda rows: rows[np.isin(rows.numbers, numbers)]).collect())

    def representative(self, size: int, most_labelled: float) -> Rows:
        """As `sample`, with a label of every class."""
        if self.supervision.targets is not None:
            return self.sample(size, most_labelled)
        numbers, y = self.given()
        sampler, required = self.sampler(size, most_labelled), numbers[np.unique(y, return_index=True)[1]]

        def picked(rows: Rows) -> Rows:
            return rows[np.union1d(sampler.picks(rows), np.flatnonzero(np.isin(rows.numbers, required)))]

        return Rows.stack(self.blocks.map(picked).collect())

    def given(self) -> tuple[np.ndarray, np.ndarray]:
        """The labelled rows' numbers and labels."""
        parts = self.supervision.labels.map(lambda y: (np.flatnonzero(y != UNLABELED), y[y != UNLABELED])).collect()
        numbers = [start + places for start, (places, _) in zip(self.starts, parts, strict=False)]
        return np.concatenate(numbers), np.concatenate([y for _, y in parts])

    def without(self, numbers: np.ndarray, y: np.ndarray) -> Self:
        """With the labels y of these rows hidden, and a log of its own."""
        counts = self.supervision.counts - np.bincount(y, minlength=len(self.supervision.counts))
        hidden = self.relabelled(
            lambda rows: np.where(np.isin(rows.numbers, numbers), UNLABELED, rows.y), counts=counts
        )
        return replace(hidden, log=RunLog())

    def with_classes(self, kept: np.ndarray) -> Self:
        """With these classes, which hold all the trusted labels, and without weak evidence."""
        codes, supervision = np.full(self.n_classes + 1, UNLABELED, np.int32), self.supervision
        codes[kept] = np.arange(len(kept))
        parts = {"classes": supervision.classes[kept], "counts": supervision.counts[kept], "weak": None}
        return self.relabelled(lambda rows: codes[rows.y], **parts)

    def relabelled(self, labels: Callable[[Rows], np.ndarray], **parts: Any) -> Self:
        """With these labels for each block, and these `parts` of the supervision."""

        def changed(rows: Rows) -> Rows:
            return replace(rows, y=labels(rows))

        supervision = replace(self.supervision, labels=self.blocks.map(labels).keep(), **parts)
        placement = self.placement
        if placement:
            placement = (
                placement[0],
                replace(placement[1], blocks=placement[1].blocks.map(changed), supervision=supervision),
            )
        return replace(self, blocks=self.blocks.map(changed), supervision=supervision, placement=placement)
