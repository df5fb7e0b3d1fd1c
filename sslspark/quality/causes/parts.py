"""A row as parts that a person can read, and that can be taken away: its words, and its columns' values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import hash64, hash_uniform
from sslspark.data.blocks import TableBlock, is_text, plain
from sslspark.data.columns import Columns
from sslspark.data.ids import hash_ids
from sslspark.data.values import is_numeric, parse_numbers
from sslspark.features.terms import UNSPACED_LETTER

MOST_CHARACTERS, LONGEST_PART = 10_000, 40
N_BINS = 16
# Scripts without spaces are cut into pairs of characters.
UNSPACED = f"({UNSPACED_LETTER}{{1,2}})"
AROUND_A_WORD = r"^[^\pL\pN\pS]+|[^\pL\pN\pS\pM#]+$"


class Parts(NamedTuple):
    """Of one column."""

    name: str
    rows: np.ndarray  # ascending
    keys: np.ndarray  # the same for a word in any case, and for numbers that are close
    shown: pa.Array
    words: pa.Array | None = None  # as they stand in the text


@dataclass(frozen=True)
class Splitter:
    texts: list[str]
    edges: dict[str, np.ndarray]  # of the bins of each other column's numbers

    @classmethod
    def fit(cls, columns: Columns, sample: pa.Table) -> "Splitter":
        """Columns of vectors have no parts."""
        texts, edges = list(columns.text_col or []), {}
        for name in columns.features:
            if name not in texts and name != columns.features_col and not pa.types.is_nested(sample[name].type):
                numbers = _numbers(plain(sample[name]))
                numbers = numbers[np.isfinite(numbers)]
                edges[name] = np.unique(np.quantile(numbers, np.arange(N_BINS) / N_BINS) if len(numbers) else [])
        return cls(texts, edges)

    @property
    def names(self) -> list[str]:
        return [*self.texts, *self.edges]

    @property
    def heading(self) -> str:
        return " and ".join(["terms"] * bool(self.texts) + ["columns"] * bool(self.edges))

    def parts(self, table: pa.Table) -> Iterator[Parts]:
        for name in self.texts:
            yield _words(name, plain(table[name]))
        for name, edges in self.edges.items():
            yield _values(name, plain(table[name]), edges)

    def thinned(self, table: pa.Table, donors: pa.Table, rate: float) -> tuple[TableBlock, np.ndarray, np.ndarray]:
        """Without a random share of each row's parts; and the rows and keys of those. A donor's value fills a gap."""
        rows, keys = [], []
        for parts in self.parts(table):
            draws = hash_uniform(parts.keys ^ hash64(parts.rows), 0)
            dropped = draws < rate
            if parts.words is None:
                lent = plain(donors[parts.name]).take(hash64(parts.keys ^ hash64(parts.rows)) % np.uint64(len(donors)))
                column = pc.if_else(dropped, lent, plain(table[parts.name]))
            else:
                starts = np.searchsorted(parts.rows[~dropped], np.arange(len(table) + 1))
                kept = pa.LargeListArray.from_arrays(starts, parts.words.filter(pa.array(~dropped)))
                column = pc.replace_substring(pc.binary_join(kept, pa.scalar(" ", pa.large_string())), " \x1f", "")
            table = table.set_column(table.column_names.index(parts.name), parts.name, column)
            rows.append(parts.rows[dropped])
            keys.append(parts.keys[dropped])
        return TableBlock(table, 0), np.concatenate(rows), np.concatenate(keys)


def best_of_rows(rows: np.ndarray, strengths: np.ndarray, values: pa.Array, n_rows: int, count: int) -> pa.Array:
    """For each row, a list of its strongest few values, the strongest first."""
    order = np.lexsort([-strengths, rows])
    order = order[np.arange(len(order)) - np.searchsorted(rows[order], rows[order]) < count]
    return pa.ListArray.from_arrays(np.searchsorted(rows[order], np.arange(n_rows + 1)), values.take(order))


def _words(name: str, column: pa.Array) -> Parts:
    text = pc.utf8_slice_codeunits(column.cast(pa.large_string()).fill_null(""), 0, MOST_CHARACTERS)
    # The mark says that no space stood before the word.
    spaced = pc.replace_substring_regex(
        pc.replace_substring_regex(text, r"[\s\pZ\x1f]+", " "), UNSPACED, " \x1f\\1 \x1f"
    )
    lists = pc.split_pattern(spaced, " ")
    words = lists.flatten().dictionary_encode()
    bare = pc.utf8_slice_codeunits(
        pc.replace_substring_regex(pc.utf8_lower(words.dictionary), AROUND_A_WORD, ""), 0, LONGEST_PART
    )
    keys = _hashes("", bare)[words.indices.to_numpy()]
    return Parts(name, pc.list_parent_indices(lists).to_numpy(), keys, bare.take(words.indices), lists.flatten())


def _values(name: str, column: pa.Array, edges: np.ndarray) -> Parts:
    numbers = _numbers(column)
    text = pc.utf8_slice_codeunits(column.cast(pa.large_string()).fill_null("(empty)"), 0, LONGEST_PART)
    bins = pa.array(np.searchsorted(edges, numbers, "right")).cast(text.type)
    shown = pc.binary_join_element_wise(pa.scalar(name, text.type), text, pa.scalar("=", text.type))
    return Parts(name, np.arange(len(column)), _hashes(name, pc.if_else(np.isfinite(numbers), bins, text)), shown)


def _numbers(column: pa.Array) -> np.ndarray:
    return parse_numbers(column) if is_numeric(column.type) or is_text(column.type) else np.full(len(column), np.nan)


def _hashes(prefix: str, texts: pa.Array) -> np.ndarray:
    if len(texts) == 0:
        return np.zeros(0, np.uint64)
    return hash_ids(pc.binary_join_element_wise(pa.scalar(prefix, texts.type), texts, pa.scalar("=", texts.type)))
