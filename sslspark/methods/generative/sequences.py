"""Rows regrouped into whole sequences."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from sslspark.arrays import VALUES_AT_ONCE, groups, hash64, hash_uniform
from sslspark.corpus import Corpus, Rows, Sampler
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.methods.generative.readers import Reader

# One sequence is held whole, in several arrays with a value for each step and state.
MOST_VALUES = 1 << 25
# A sample is made of runs of this many steps.
WINDOW = 200


@dataclass(frozen=True)
class Sequences:
    """Sequences laid end to end. The rows are as a reader sees them, and their numbers are in any order."""

    rows: Rows
    novelty: np.ndarray
    first: np.ndarray  # whether a row starts a sequence

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Sequences":
        return Sequences(self.rows[chosen], self.novelty[chosen], self.first[chosen])

    @classmethod
    def of(cls, rows: Rows, novelty: np.ndarray, steps: np.ndarray | None) -> Self:
        """Rows with the same step go by their number. Without steps, each row is a sequence of its own."""
        if steps is None:
            return cls(rows, novelty, np.ones(len(rows), bool))
        keys, orders = steps.T
        same = keys[1:] == keys[:-1]
        if not np.where(same, orders[1:] > orders[:-1], keys[1:] > keys[:-1]).all():
            order = np.lexsort([rows.numbers, orders, keys])
            rows, novelty, same = rows[order], novelty[order], np.diff(keys[order]) == 0
        return cls(rows, novelty, np.append(True, ~same)[: len(rows)])

    @classmethod
    def stack(cls, parts: "list[Sequences]") -> Self:
        novelty, first = (np.concatenate([getattr(part, name) for part in parts]) for name in ("novelty", "first"))
        return cls(Rows.stack([part.rows for part in parts]), novelty, first)

    def batches(self, n_states: int) -> "Iterator[Sequences]":
        """Runs of whole sequences, which bound the memory as far as the longest allows."""
        starts = np.flatnonzero(self.first)
        longest = np.diff(starts, append=len(self)).max(initial=0)
        if longest * n_states > MOST_VALUES:
            raise InputError(
                f"a sequence of {longest:,} steps is over the {MOST_VALUES // n_states:,} that {n_states:,} states "
                "allow; cut it into shorter sequences, which scale to any number"
            )
        cuts = starts[np.flatnonzero(np.diff(starts * n_states // VALUES_AT_ONCE, prepend=-1))]
        return (self[start:stop] for start, stop in pairwise([*cuts, len(self)]))

    def sample(self, rate: float, sampler: Sampler) -> "Sequences":
        """Whole windows at this rate, and the labelled rows that the sampler picks."""
        places = np.arange(len(self))
        offsets = places - np.maximum.accumulate(places * self.first)
        kept = hash_uniform(self.rows.numbers[places - offsets % WINDOW], sampler.seed) < rate
        picked = sampler.picks(self.rows)
        kept[picked[self.rows.labelled[picked]]] = True
        return Sequences(self.rows, self.novelty, self.first | ~np.roll(kept, 1))[np.flatnonzero(kept)]


def regroup(corpus: Corpus, reader: Reader) -> Blocks[Sequences]:
    """Stored blocks, each with every row of its sequences."""
    if corpus.steps is None:
        return corpus.blocks.map(read_sequences, steps=None, reader=reader).keep()
    blocks = corpus.blocks
    inboxes = blocks.map(_by_sequence, corpus.steps, blocks.indices(), reader=reader, count=blocks.count).exchange()
    sequences = inboxes.map(_assembled).keep()
    inboxes.release()
    return sequences


def read_sequences(rows: Rows, steps: np.ndarray | None, reader: Reader) -> Sequences:
    X, novelty = reader.read(rows.X)
    return Sequences.of(Rows(rows.numbers, X, rows.y), novelty, steps)


def _by_sequence(
    rows: Rows, steps: np.ndarray, index: int, reader: Reader, count: int
) -> Iterator[tuple[int, tuple[Any, ...]]]:
    X, novelty = reader.read(rows.X)
    rows = Rows(rows.numbers, X, rows.y)
    # A block always writes to itself, so that even an empty one learns the shapes.
    for target, chosen in ({index: np.zeros(0, int)} | dict(groups(hash64(steps[:, 0]) % np.uint64(count)))).items():
        yield target, (rows[chosen], novelty[chosen], steps[chosen])


def _assembled(messages: list[tuple[Any, ...]]) -> Sequences:
    rows, novelty, steps = zip(*messages, strict=True)
    return Sequences.of(Rows.stack(rows), np.concatenate(novelty), np.concatenate(steps))
