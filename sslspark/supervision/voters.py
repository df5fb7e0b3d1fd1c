"""From a table's rows to their votes: those in its columns, those of rules on its text, and its coarse labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.arrays import Matrix
from sslspark.data.blocks import TableBlock
from sslspark.data.text import joined_text
from sslspark.errors import InputError
from sslspark.supervision.patterns import matching_rows
from sslspark.supervision.rules import class_name
from sslspark.supervision.slips import essence
from sslspark.supervision.tag_lists import as_text, separator_of, split_tags

TAG_LISTS = pa.list_(pa.large_string())


@dataclass(frozen=True)
class Voters:
    """Each mapping leads to the index of a kind of vote."""

    n_kinds: int
    columns: dict[str, dict[str, int]]  # by column, and by `vote_key`
    text_cols: tuple[str, ...]
    patterns: tuple[tuple[str, int], ...]
    coarse: dict[str, int]  # by the `vote_key` of a label
    are_tags: bool = False  # so that a cell may hold several votes

    def cast(self, block: TableBlock, labels: pa.Array) -> Matrix:
        """CSR, (rows, kinds). A column that the table lacks abstains."""
        found = [(np.zeros(0, np.intp),) * 2, *self._votes(block, labels)]
        rows, kinds = (np.concatenate(part, dtype=np.int32) for part in zip(*found, strict=True))
        return sp.csr_matrix((np.ones(len(rows), np.float32), (rows, kinds)), (len(block), self.n_kinds))

    def _votes(self, block: TableBlock, labels: pa.Array) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for name, kinds in self.columns.items():
            if name in block.table.column_names:
                voters, votes = column_votes(block, name, self.are_tags)
                places, found = _looked_up(votes, kinds)
                yield voters[places], found
        if self.coarse:
            yield _looked_up(labels, self.coarse)
        if self.patterns:
            patterns, kinds_of = zip(*self.patterns, strict=True)
            for rows, kind in zip(matching_rows(joined_text(block, self.text_cols), patterns), kinds_of, strict=True):
                yield rows, np.full(len(rows), kind)


def column_votes(block: TableBlock, name: str, are_tags: bool) -> tuple[np.ndarray, pa.Array]:
    """Each vote's row, and the votes."""
    column = block.column(name)
    if are_tags:
        distinct = (texts := as_text(column)).unique().drop_null()
        split = pa.array((split_tags(text, separator_of([text])) for text in distinct.to_pylist()), TAG_LISTS)
        lists = split.take(pc.index_in(texts, distinct))
        return pc.list_parent_indices(lists).to_numpy(), lists.flatten()
    if pa.types.is_nested(column.type):
        raise InputError(f"column {name!r} holds {column.type}, not single labels (`weak_cols`)")
    return np.arange(len(column)), column


def vote_key(value: Any) -> str:
    """Programs and people spell a class in several ways: True, 1 and 1.0; "Billing" and "billing."."""
    key = essence(class_name(value))
    return {"true": "1", "false": "0"}.get(key, key)


def _looked_up(values: pa.Array, kinds: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    if values.null_count == len(values):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    encoded = pc.dictionary_encode(values)
    table = np.array([*(kinds.get(vote_key(value), -1) for value in encoded.dictionary.to_pylist()), -1])
    found = table[encoded.indices.fill_null(-1).to_numpy()]
    return np.flatnonzero(found >= 0), found[found >= 0]
