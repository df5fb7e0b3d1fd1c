"""A sheet that a person has checked, as the audit and the gate read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from sslspark.data.answers import read_answer, spelling
from sslspark.data.blocks import plain
from sslspark.data.columns import find_column, require_column
from sslspark.data.values import convert, parse_numbers, tidy, tidy_ids
from sslspark.errors import InputError
from sslspark.io.sheets import restore
from sslspark.quality.estimate import UNKNOWN

DRAW, DRAW_WEIGHT = "draw", "draw_weight"
ANSWER_COLUMNS = ("prediction", "correct", "label")


class Mark(NamedTuple):
    """One row's cells, each None if it is empty."""

    identity: Any
    prediction: Any
    correct: bool | None
    label: Any

    @property
    def is_answered(self) -> bool:
        return self.correct is not None or self.label is not None

    @property
    def verdict(self) -> bool | None:
        if self.label is None or self.prediction is None:
            return self.correct
        return spelling(self.label) == spelling(self.prediction)

    def true_class(self, classes: Sequence[str]) -> str | None:
        """Its spelling, if the row settles it. Of two classes, "no" to one is "yes" to the other."""
        if self.label is not None:
            return spelling(self.label)
        if self.prediction is None or self.correct is None:
            return None
        if self.correct:
            return spelling(self.prediction)
        others = set(classes) - {spelling(self.prediction)} if len(classes) == 2 else set()
        return others.pop() if len(others) == 1 else None


@dataclass(frozen=True)
class Checked:
    """In the order of the draw, if it has one."""

    ids: pa.Array
    marks: list[Mark]
    is_drawn: bool
    draw_weights: np.ndarray | None  # only a stratified sample has them

    @classmethod
    def of(cls, sheet: pa.Table, id_name: str, keyword: str) -> Self:
        sheet = _in_drawn_order(restore(sheet))
        ids = tidy_ids(plain(sheet[require_column(sheet.column_names, id_name, f"in {keyword}")]))
        cells = zip(ids.to_pylist(), *(_cells(sheet, name) for name in ANSWER_COLUMNS), strict=True)
        marks = [
            Mark(identity, prediction, None if correct is None else read_answer(identity, correct), label)
            for identity, prediction, correct, label in cells
        ]
        weights = None
        if name := find_column(sheet.column_names, DRAW_WEIGHT):
            weights = parse_numbers(plain(sheet[name])).astype(np.float64)
            for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 1)))[:1]:
                raise InputError(f"row {marks[row].identity!r} has lost its `{DRAW_WEIGHT}`; put it back as it was")
        return cls(ids, marks, bool(find_column(sheet.column_names, DRAW)), weights)


def answered_part(marks: Sequence[Mark]) -> list[Mark]:
    """Up to the last answer. Rows that were skipped before it count as wrong, which is no estimate if they abound."""
    part = list(marks[: max((row + 1 for row, mark in enumerate(marks) if mark.is_answered), default=0)])
    skipped = sum(not mark.is_answered for mark in part)
    if skipped > len(part) / 2 or (skipped and all(mark.verdict is False for mark in part if mark.is_answered)):
        raise InputError(
            f"only {len(part) - skipped:,} of the checked file's first {len(part):,} rows have an answer, so they are "
            "no random sample; check every row from the top, with yes under `correct` for those that are right"
        )
    return part


def coded(marks: Sequence[Mark], names: dict[str, Any]) -> tuple[dict[str, Any], np.ndarray]:
    """The classes by their spelling, with any that only the marks name; and each row's true one, or UNKNOWN."""
    names = dict(names)
    for mark in marks:
        if (name := mark.prediction if mark.label is None and mark.correct else mark.label) is not None:
            names.setdefault(spelling(name), name)
    classes, codes = list(names), {name: code for code, name in enumerate(names)}
    return names, np.array([codes.get(mark.true_class(classes) or "", UNKNOWN) for mark in marks], np.int64)


def _in_drawn_order(sheet: pa.Table) -> pa.Table:
    if sheet.num_rows == 0:
        raise InputError("the checked file has no rows")
    if not (name := find_column(sheet.column_names, DRAW)):
        return sheet
    draws = convert(tidy(plain(sheet[name])), pa.int64()).fill_null(0).to_numpy()
    for missing in np.setdiff1d(np.arange(1, len(draws) + 1), draws)[:1]:
        raise InputError(f"the checked file lacks draw {missing}; with rows added or deleted, the sample is not random")
    return sheet.take(np.argsort(draws))


def _cells(sheet: pa.Table, wanted: str) -> list[Any]:
    name = find_column(sheet.column_names, wanted)
    return tidy(plain(sheet[name])).to_pylist() if name else [None] * sheet.num_rows
