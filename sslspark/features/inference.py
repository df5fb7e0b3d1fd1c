"""Tables that a model has not seen, whose columns may come in other forms than those it was fitted on."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import Matrix
from sslspark.data.blocks import TableBlock, is_text, where
from sslspark.data.text import joined_text
from sslspark.data.values import convert, is_numeric, marker_of, parse_numbers, tidy, without_marks
from sslspark.supervision.rules import PREDICT_REMEDIES, LabelRules, refuse
from sslspark.supervision.sources import count_labels, describe_rows, first_rows


@dataclass(frozen=True)
class NamedNumbers:
    """The columns of the data frame that an estimator was fitted on, used as they are."""

    names: tuple[str, ...]

    @property
    def n_features(self) -> int:
        return len(self.names)

    def transform(self, block: TableBlock) -> Matrix:
        return np.column_stack([self._numbers(block, name) for name in self.names])

    @staticmethod
    def _numbers(block: TableBlock, name: str) -> np.ndarray:
        column = block.column(name)
        readable = is_numeric(column.type) or is_text(column.type)
        values = parse_numbers(column) if readable else np.full(len(block), np.nan)
        block.refuse(np.flatnonzero(~np.isfinite(values)), name, "is missing, infinite or not a number")
        return values


@dataclass(frozen=True)
class Unprocessed:
    """For a learner that makes its own features: one column of texts, or of a data frame's records."""

    names: tuple[str, ...]
    as_records: bool
    n_features: int = 1

    def transform(self, block: TableBlock) -> Matrix:
        if self.as_records:
            return np.asarray(block.table.select(self.names).to_pandas().to_records(index=False))[:, None]
        return joined_text(block, self.names).to_numpy(zero_copy_only=False)[:, None]


def given_labels(block: TableBlock, name: str, classes: pa.Array, marker: pa.Array, rules: LabelRules) -> pa.Array:
    """The column's labels in the type of the classes, and null for the unlabeled rows."""
    own = tidy(block.column(name))
    if pa.types.is_nested(own.type):
        block.refuse(where(own.is_valid()), name, f"holds {own.type}, not a label")
    if own.null_count == len(own):
        return pa.nulls(len(own), classes.type)
    own = without_marks(own, convert(marker, own.type).drop_null(), rules.gap_marks(classes.to_pylist()))
    labels = convert(own, classes.type)
    for row in where(pc.and_(own.is_valid(), labels.is_null()))[:1]:
        problem = f"has {own[row].as_py()!r}, a label that is no {classes.type}, as the model's classes are,"
        block.refuse(np.array([row]), name, problem)
    labels = without_marks(labels, convert(marker, classes.type).drop_null())
    minus_one = pc.and_not(pc.is_in(labels, marker_of(-1, classes.type)), pc.is_in(labels, classes))
    block.refuse(where(minus_one), name, "has -1, which is no class (if it means unlabeled, pass `unlabeled=-1`),")
    _vet_new(block, labels, classes, rules)
    return labels


def _vet_new(block: TableBlock, labels: pa.Array, classes: pa.Array, rules: LabelRules) -> None:
    counts = count_labels(without_marks(labels, classes))
    new = {str(label): label for label in counts}

    def rows(names: list[str]) -> dict[str, str]:
        first = first_rows(block, labels, pa.array([new[name] for name in names], labels.type))
        return describe_rows(names, first, {name: counts[new[name]] for name in names}, bool(block.id_col))

    refuse(rules.new_clashes(new, map(str, classes.to_pylist())), rows, PREDICT_REMEDIES)
