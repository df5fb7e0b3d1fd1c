"""A corpus's inputs, as blocks on an engine. What reads only these comes out the same whichever rows are labelled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from sslspark.arrays import Matrix, even_starts, groups, hash_uniform, stack_rows
from sslspark.data.layout import Layout
from sslspark.engine import Blocks, Engine


@dataclass(frozen=True)
class Vectors:
    """Some rows of a dataset."""

    numbers: np.ndarray  # each row's place in the dataset, ascending
    X: Matrix  # no columns if the dataset is only a graph

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(*(part[chosen] for part in vars(self).values()))

    @classmethod
    def stack(cls, parts: Sequence["Vectors"]) -> Self:
        return cls(*(stack_rows([getattr(part, one.name) for part in parts]) for one in fields(cls)))

    def with_features(self, X: Matrix) -> Any:
        return replace(self, X=X)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    blocks: Blocks[Vectors]
    starts: np.ndarray  # block i holds the rows starts[i] to starts[i + 1] - 1, less any that have no features
    n_features: int
    seed: int = 0  # of its samples
    layout: Layout = Layout()
    views: dict[str, slice] = field(default_factory=dict)  # the features of each view that the user named
    steps: Blocks[np.ndarray] | None = None  # (rows, 2): the key of each row's sequence, and its order there
    keys: Blocks[np.ndarray] | None = None  # a hash of each row's id, if it has one
    places: Blocks[np.ndarray] | None = None  # where the user's table has each row, if not at its number

    @classmethod
    def scatter(cls, engine: Engine, rows: Vectors, **parts: Any) -> Self:
        starts = even_starts(len(rows), engine.block_count(len(rows), rows.X.size * rows.X.dtype.itemsize))
        blocks = engine.scatter([rows[start:stop] for start, stop in pairwise(starts)])
        return cls(blocks=blocks, starts=starts, n_features=rows.X.shape[1], **parts)

    @property
    def engine(self) -> Engine:
        return self.blocks.engine

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    def aligned(self, values: Any) -> Blocks[Any]:
        """One value for each row, from the driver, in the same blocks."""
        return self.engine.scatter([values[start:stop] for start, stop in pairwise(self.starts)])

    def sample(self, size: int) -> Vectors:
        return Vectors.stack(self.blocks.map(sampled, rate=size / self.n_rows, seed=self.seed).collect())


def sampled(rows: Vectors, rate: float, seed: int) -> Vectors:
    """Picks rows by their number alone, so a sample does not depend on the blocks or the engine."""
    return rows[np.flatnonzero(hash_uniform(rows.numbers, seed) < rate)]


def by_block(numbers: np.ndarray, values: Any, starts: np.ndarray) -> Iterator[tuple[int, tuple[np.ndarray, Any]]]:
    """These rows' numbers and values, as a message for each block that holds some of them."""
    for index, chosen in groups(np.searchsorted(starts, numbers, side="right") - 1):
        yield index, (numbers[chosen], values[chosen])


def lowest_rows(blocks: Blocks[Any], count: int) -> np.ndarray:
    """Of the blocks' record arrays, the `count` rows with the lowest `key`, in its order."""

    def lowest(*parts: np.ndarray) -> np.ndarray:
        records = np.concatenate(parts)
        records = records[np.argpartition(records["key"], count)[:count]] if len(records) > count else records
        return records[np.argsort(records["key"])]

    return blocks.map(lowest).reduce(lowest)
