"""The inferred rows of a labelled table, and ways to bring a few of them to the driver."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import hash64, hash_uniform
from sslspark.data.answers import spelling
from sslspark.data.blocks import TableBlock, plain, where
from sslspark.data.columns import OUTPUT_COLUMNS, require_column
from sslspark.data.ids import hash_ids
from sslspark.data.values import convert, parse_numbers, tidy
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.quality.bounds import count_kept
from sslspark.quality.strata import draw_weights
from sslspark.supervision.listed import ROW_COLUMN
from sslspark.supervision.sources import row_keys


@dataclass(frozen=True)
class Inferred:
    rows: Blocks[pa.Table]  # from `inferred_rows`
    labels: list[Any]  # every class of the table, even if it has no inferred row
    counts: np.ndarray  # in each
    kept: np.ndarray  # rows that reach each of bounds.THRESHOLDS
    digest: int  # of which rows are inferred, and as what

    @classmethod
    def of(cls, rows: Blocks[pa.Table], labels: list[Any]) -> Self:
        counts, kept, digest = rows.map(_survey, spellings=_spellings(labels)).sum()
        return cls(rows, labels, counts, kept, digest % 2**31)

    def __len__(self) -> int:
        return int(self.counts.sum())

    @property
    def spellings(self) -> pa.Array:
        return _spellings(self.labels)

    @property
    def weights(self) -> np.ndarray:
        """The draw weight of each class's rows."""
        return draw_weights(self.counts)

    @property
    def is_stratified(self) -> bool:
        return bool(np.ptp(self.weights[self.counts > 0]))

    def above(self, least: float) -> Self:
        return self.of(self.rows.map(lambda rows: rows.filter(pc.field("confidence") >= least)).keep(), self.labels)

    def draw(self, size: int, seed: int) -> pa.Table:
        """A sample without replacement, in random order, so that its first rows are one too.

        Another fit gets an independent draw. With the same one, it would be tested on the rows that were drawn before,
        less those that it has learned from because they were wrong.
        """
        seed += self.digest
        first = partial(_first_drawn, size=size, seed=seed, spellings=self.spellings, weights=self.weights)
        return self.rows.map(first).reduce(lambda *parts: first(pa.concat_tables(parts)))


def inferred_rows(block: TableBlock, prefix: str = "") -> pa.Table:
    """The number, id, prediction (also as `spelt`) and confidence of the block's inferred rows."""
    names = [require_column(block.table.column_names, prefix + name, "`output_prefix`") for name in OUTPUT_COLUMNS]
    prediction, confidence, source = map(block.column, names)
    chosen, values = where(pc.equal(source, "inferred")), parse_numbers(confidence).astype(np.float64)
    block.refuse(chosen[~((values[chosen] >= 0) & (values[chosen] <= 1))], names[1], "is not between 0 and 1")
    block.refuse(chosen[where(prediction.take(chosen).is_null())], names[0], "is empty")
    columns = {"number": block.numbers, "id": row_keys(block), "prediction": prediction, "confidence": values}
    return pa.table({**columns, "spelt": spelt(prediction)}).take(chosen)


def labels_of(blocks: Blocks[TableBlock], prefix: str) -> list[Any]:
    """The classes of a labelled table, in an order that does not depend on its format."""

    def distinct(block: TableBlock) -> Counter:
        name = require_column(block.table.column_names, prefix + OUTPUT_COLUMNS[0], "`output_prefix`")
        return Counter(block.column(name).unique().drop_null().to_pylist())

    labels = {spelling(label): label for label in blocks.map(distinct).sum()}
    return [labels[name] for name in sorted(labels) if name]


def spelt(labels: pa.Array) -> pa.Array:
    """The `spelling` of each."""
    distinct = labels.unique().drop_null()
    return _spellings(distinct.to_pylist()).take(pc.index_in(labels, distinct))


def class_codes(rows: pa.Table, spellings: pa.Array) -> np.ndarray:
    return pc.index_in(plain(rows["spelt"]), spellings).to_numpy()


def tickets(rows: pa.Table, seed: int) -> np.ndarray:
    # Seeds of this size are no method's, so a draw is independent of the samples that a method learned from.
    return hash_uniform(rows["number"].to_numpy(), seed % 2**31 + 2**40)


def look_up(blocks: Blocks[TableBlock], numbers: np.ndarray, shown: Sequence[str]) -> pa.Table:
    """These rows, in this order: first their id, under its own name or ROW_COLUMN, then the `shown` columns."""
    wanted, places = np.unique(numbers, return_inverse=True)
    return pa.concat_tables(blocks.map(_excerpt, numbers=wanted, shown=shown).collect()).take(places)


def numbers_of(blocks: Blocks[TableBlock], ids: Any) -> np.ndarray:
    """The rows that have these ids, in their order."""
    asked = pa.array([ids] if np.isscalar(ids) else ids.to_pylist() if hasattr(ids, "to_pylist") else list(ids))

    def found(block: TableBlock) -> np.ndarray:
        keys = row_keys(block)
        return np.append(block.numbers, -1)[pc.index_in(convert(tidy(asked), keys.type), keys).fill_null(-1).to_numpy()]

    numbers = blocks.map(found).reduce(np.maximum)
    for missing in np.flatnonzero(numbers < 0)[:1]:
        raise InputError(f"no row has the id {asked[missing].as_py()!r}")
    return numbers


def _spellings(labels: list[Any]) -> pa.Array:
    return pa.array(map(spelling, labels), pa.large_string())


def _survey(rows: pa.Table, spellings: pa.Array) -> tuple[np.ndarray, np.ndarray, int]:
    codes = class_codes(rows, spellings)
    digest = hash64(hash64(rows["number"].to_numpy()) ^ hash_ids(spellings)[codes]).sum()
    return np.bincount(codes, minlength=len(spellings)), count_kept(rows["confidence"].to_numpy()), int(digest)


def _first_drawn(rows: pa.Table, size: int, seed: int, spellings: pa.Array, weights: np.ndarray) -> pa.Table:
    return rows.take(np.argsort(tickets(rows, seed) * weights[class_codes(rows, spellings)], kind="stable")[:size])


def _excerpt(block: TableBlock, numbers: np.ndarray, shown: Sequence[str]) -> pa.Table:
    columns = [row_keys(block), *(plain(block.table[name]) for name in shown)]
    return pa.table(columns, [block.id_col or ROW_COLUMN, *shown]).take(np.flatnonzero(np.isin(block.numbers, numbers)))
