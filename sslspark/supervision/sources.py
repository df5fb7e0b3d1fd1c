"""The given labels: a column of the table, separate tables of ids and labels, or both."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import TableBlock, count_true, is_text, plain, where
from sslspark.data.columns import Columns
from sslspark.data.values import marker_of, parse_numbers, tidy, tidy_ids, without_marks
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.log import RunLog
from sslspark.scores import UNLABELED
from sslspark.supervision.listed import Listed, merged, spelt_like
from sslspark.supervision.rules import (
    KEYWORD_REMEDIES,
    ROWS_NAMED,
    LabelRules,
    name_rows,
    refuse,
    twin_clashes,
)
from sslspark.supervision.tasks import CLASSES

MOST_CLASSES = 20_000


@dataclass(frozen=True)
class LabelSource:
    columns: Columns
    kind: pa.DataType  # of the predictions
    marker: pa.Array  # the values that the user says stand for no label
    rules: LabelRules
    listed: Listed | None = None  # from the separate tables
    n_superseded: int = 0  # labels of one separate table that a later one changed
    task: str = CLASSES

    @classmethod
    def of(
        cls,
        sample: TableBlock,
        columns: Columns,
        unlabeled: Any,
        parts: Sequence[tuple[pa.Array, pa.ChunkedArray]],
        rules: LabelRules,
        untyped: pa.DataType,
    ) -> "LabelSource":
        """`parts` are the separate tables' ids and labels. `untyped` is the labels' type if nothing else shows one."""
        own = sample.table[columns.label_col] if columns.label_col else pa.chunked_array([], pa.null())
        for labels in (own, *(labels for _, labels in parts)):
            values = labels.type.value_type if pa.types.is_dictionary(labels.type) else labels.type
            if pa.types.is_nested(values) or isinstance(values, pa.BaseExtensionType):
                raise InputError(f"labels must be single values, not {labels.type}")
        typed = own
        if parts and pa.types.is_null(own.type):  # the type of an empty column says nothing
            typed = next((labels for _, labels in parts if labels.null_count < len(labels)), own)
        typed = pa.chunked_array([], untyped) if pa.types.is_null(typed.type) else typed
        marker = marker_of(unlabeled, plain(typed).type)
        if not parts:
            return cls(columns, typed.type, marker, rules)

        def cleared(labels: pa.Array) -> pa.Array:
            return without_marks(tidy(labels), marker_of(unlabeled, labels.type), rules.gap_marks())

        pairs = [(ids, plain(labels)) for ids, labels in parts]
        return cls(columns, typed.type, marker, rules, *merged(pairs, row_keys(sample).type, marker.type, cleared))

    def spelt_like(self, keys: Blocks[TableBlock]) -> "LabelSource":
        """With the separate tables' labels spelt as the input's own are."""
        if self.listed is None or not is_text(self.marker.type) or not self.columns.label_col:
            return self
        ids, labels = self.listed
        return replace(
            self, listed=(ids, spelt_like(labels, list(keys.map(replace(self, listed=None)._count).sum()[0])))
        )

    def read(self, block: TableBlock) -> tuple[pa.Array, int, int]:
        """The block's labels; how many were listed; and how many of those overrode the table's."""
        own = block.column(self.columns.label_col) if self.columns.label_col else pa.nulls(len(block))
        own = without_marks(tidy(own).cast(self.marker.type), self.marker, self.rules.gap_marks())
        if self.listed is None or len(self.listed[0]) == 0:
            return own, 0, 0
        listed = self.listed_labels(block)
        return pc.coalesce(listed, own), len(listed) - listed.null_count, count_true(pc.not_equal(listed, own))

    def listed_labels(self, block: TableBlock) -> pa.Array:
        """Each row's label in the separate tables, or null."""
        if self.listed is None:
            return pa.nulls(len(block), self.marker.type)
        ids, labels = self.listed
        return labels.take(pc.index_in(row_keys(block), ids, skip_nulls=True))

    def codes(self, block: TableBlock, classes: pa.Array) -> np.ndarray:
        return pc.index_in(self.read(block)[0], classes).fill_null(UNLABELED).to_numpy()

    def survey(
        self, blocks: Blocks[TableBlock], n_rows: int, marker_stated: bool, log: RunLog
    ) -> tuple[pa.Array, np.ndarray]:
        """The distinct labels in order, and the rows that have each."""
        counts, matched, overridden = blocks.map(self._count).sum()
        classes = pa.array(sorted(counts), self.marker.type)
        if self.task == CLASSES:
            _refuse_too_many(len(counts))
            if not marker_stated and self.rules.classes is None:
                _refuse_minus_one(classes, has_gaps=counts.total() < n_rows)
            self._vet(blocks, counts, n_rows)
        if self.listed is not None and (unknown := len(self.listed[0]) - matched):
            if matched == 0:
                raise InputError("none of the ids in `labels` is in the input")
            log.warn(f"{unknown:,} of the {len(self.listed[0]):,} ids in `labels` are not in the input")
        if overridden:
            log.warn(f"`labels` replaced {overridden:,} different label(s) of the input's own")
        if self.n_superseded:
            log.warn(f"a later `labels` replaced {self.n_superseded:,} different label(s) of an earlier one")
        return classes, np.array([counts[label] for label in sorted(counts)], np.int64)

    def _vet(self, blocks: Blocks[TableBlock], counts: Counter, n_rows: int) -> None:
        labels = {str(label): label for label in sorted(counts)}
        named = {name: counts[label] for name, label in labels.items()}
        clashes = self.rules.clashes(named, n_rows - counts.total(), self.columns.label_col or "label")

        def rows(names: list[str]) -> dict[str, str]:
            wanted = pa.array([labels[name] for name in names], self.marker.type)
            found = blocks.map(lambda block: first_rows(block, self.read(block)[0], wanted)).sum()
            return describe_rows(names, found, named, bool(self.columns.id_col))

        refuse([*clashes, *twin_clashes(named)], rows, KEYWORD_REMEDIES)

    def _count(self, block: TableBlock) -> tuple[Counter, int, int]:
        labels, matched, overridden = self.read(block)
        counts = count_labels(labels)
        if self.task == CLASSES:
            _refuse_too_many(len(counts))
        return counts, matched, overridden


def row_keys(block: TableBlock) -> pa.Array:
    """What a separate table calls the block's rows."""
    return tidy_ids(block.column(block.id_col)) if block.id_col else pa.array(block.numbers + 1)


def count_labels(labels: pa.Array) -> Counter:
    values, counts = pc.value_counts(labels.drop_null()).flatten()
    return Counter(dict(zip(values.to_pylist(), counts.to_pylist(), strict=True)))


def first_rows(block: TableBlock, labels: pa.Array, wanted: pa.Array) -> tuple[list[Any], ...]:
    """For each wanted label, the keys of the first few rows that have it."""
    places, keys = pc.index_in(labels, wanted), row_keys(block)
    return tuple(keys.take(where(pc.equal(places, place))[:ROWS_NAMED]).to_pylist() for place in range(len(wanted)))


def describe_rows(
    names: Sequence[str], rows: Sequence[list[Any]], counts: Mapping[str, int], has_ids: bool
) -> dict[str, str]:
    noun = "id" if has_ids else "row"
    described = (name_rows(first, counts[name], noun) for name, first in zip(names, rows, strict=True))
    return dict(zip(names, described, strict=True))


def _refuse_too_many(n_classes: int) -> None:
    if n_classes > MOST_CLASSES:
        raise InputError(f"the labels have over {MOST_CLASSES:,} different values; is `label_col` the right column?")


def _refuse_minus_one(classes: pa.Array, has_gaps: bool) -> None:
    if is_text(classes.type) or pa.types.is_integer(classes.type) or pa.types.is_floating(classes.type):
        numbers = parse_numbers(classes)
        if -1 in numbers and (0 in numbers or not has_gaps):
            raise InputError(
                "some labels are -1: if that means unlabeled, pass `unlabeled=-1`; if a class, pass `unlabeled=''`"
            )
