"""Which task a column of labels sets, and how its cells are read."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import is_text, plain
from sslspark.data.spelt_numbers import MARKS, read_numbers
from sslspark.data.values import is_numeric, parse_numbers, tidy
from sslspark.errors import InputError
from sslspark.params import as_list
from sslspark.supervision.marks import GAP_MARKS, may_be_mark
from sslspark.supervision.tag_lists import (
    LISTED,
    NO_TAGS,
    are_indicators,
    are_lists,
    as_text,
    is_list,
    separator_of,
    spelt_tags,
    split_tags,
)
from sslspark.supervision.tasks import CLASSES, MOST_FRACTIONS, NUMBER, TAGS

CELLS_SURVEYED = 2_000
# Among a few whole numbers, fractions that are rarer than this are slips.
STRAY_SHARE = 0.1
# Empty lists that outnumber the missing ones, and are this share of the others, mark unlabeled rows.
EMPTY_SHARE = 0.9
SENTINELS = (-1, -9, -99, -999, -9999)


class LabelSurvey(NamedTuple):
    cells: Counter  # the commonest, as text
    n_filled: int


def survey_labels(column: pa.ChunkedArray | pa.Array) -> LabelSurvey:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if isinstance(kind, pa.BaseExtensionType):  # which is refused later
        return LabelSurvey(Counter(), len(column) - column.null_count)
    labels = plain(column) if isinstance(column, pa.ChunkedArray) else column
    filled = tidy(labels).drop_null() if not is_list(labels.type) else labels.drop_null()
    if (pa.types.is_nested(labels.type) and not is_list(labels.type)) or "binary" in str(labels.type):
        return LabelSurvey(Counter(), len(filled))
    cells, counts = pc.value_counts(as_text(filled)).flatten()
    commonest = np.argsort(-counts.to_numpy(), kind="stable")[:CELLS_SURVEYED]
    pairs = zip(cells.take(commonest).to_pylist(), counts.take(commonest).to_pylist(), strict=True)
    return LabelSurvey(Counter(dict(pairs)), len(filled))


@dataclass(frozen=True)
class LabelForm:
    """It reads cells as single values: a class out of its list, a set of tags as JSON text, or a float."""

    task: str
    unlabeled: tuple[str, ...] = ()  # the cells that the user says stand for no label
    separator: str | None = ";"  # None leaves it to each cell
    empty_is_unlabeled: bool = False
    decimal_mark: str = "point"

    @classmethod
    def of(
        cls, task: str, survey: LabelSurvey, n_rows: int, unlabeled: Any, decimal_mark: str | None, infers_number: bool
    ) -> "LabelForm | None":
        """None for classes that need no reading. `task` may be auto."""
        form = cls(task, tuple(map(str, as_list(unlabeled))))
        cells = Counter({text: count for text, count in survey.cells.items() if not form._is_gap(text)})
        n_empty = sum(count for text, count in cells.items() if _is_empty(text))
        texts = [text for text in cells if not _is_empty(text)]
        is_listed = any(text.startswith(LISTED) for text in cells)
        if task != NUMBER and (task == TAGS or is_listed or (task != CLASSES and are_lists(texts))):
            if are_indicators(texts):
                raise InputError(
                    "the labels are lists of 0 and 1; give each row's tags by their names or numbers instead"
                )
            form = replace(form, separator=separator_of(texts))
            if task != TAGS and all(len(split_tags(text, separator_of(texts))) <= 1 for text in texts):
                return replace(form, task=CLASSES)
            if task == CLASSES:
                raise InputError("some rows have several labels, so they are no classes; pass `task='tags'`")
            n_filled = survey.n_filled - (survey.cells.total() - cells.total())
            are_gaps = n_filled >= n_rows or n_empty > max(n_rows - n_filled, EMPTY_SHARE * n_filled)
            said = NO_TAGS in form.unlabeled or (are_gaps and n_empty > 0 and "" not in form.unlabeled)
            return replace(form, task=TAGS, empty_is_unlabeled=said)
        if task == NUMBER or (task == "auto" and infers_number and _are_measured(cells, decimal_mark)):
            form = replace(form, task=NUMBER, decimal_mark=decimal_mark or _decimal_mark(texts))
            if unlabeled is None:
                _refuse_sentinel(cells, form)
            return form
        return None

    @property
    def reading(self) -> str:
        """What was taken for an unlabeled row."""
        if self.task != TAGS:
            return ""
        if self.empty_is_unlabeled:
            return "an empty list is taken as unlabeled; if it means a row without tags, pass `unlabeled=''`"
        return "an empty list, or none, is a row without tags, and a missing value is unlabeled"

    def kind(self, own: pa.DataType) -> pa.DataType:
        """Of one class or tag, from the column's type."""
        item = own.value_type if is_list(own) else own if self.task == TAGS else pa.string()
        item = item.value_type if pa.types.is_dictionary(item) else item
        return (
            item if pa.types.is_integer(item) or (self.task == CLASSES and not pa.types.is_null(item)) else pa.string()
        )

    def read_new(self, labels: pa.Array) -> pa.Array:
        """Some rows that a model is applied to. If none is unlabeled, those with an empty list must be."""
        if (read := self.read(labels)).null_count or "" in self.unlabeled:
            return read
        return replace(self, empty_is_unlabeled=True).read(labels)

    def read(self, labels: pa.Array) -> pa.Array:
        if self.task == NUMBER:
            return self._numbers(labels)
        if self.task == TAGS:
            return _each_distinct(as_text(labels if is_list(labels.type) else tidy(labels)), self._tag_set)
        if not is_list(labels.type):
            return _each_distinct(as_text(tidy(labels)), self._only_class)
        return only_items(labels)

    def _is_gap(self, text: str) -> bool:
        if _is_empty(text):
            return False
        bare = text.strip().removeprefix(LISTED)
        return bare in self.unlabeled or bare.removesuffix(".0") in self.unlabeled or bare.lower() in GAP_MARKS

    def _tag_set(self, text: str) -> str | None:
        if self._is_gap(text) or (self.empty_is_unlabeled and _is_empty(text)):
            return None
        return spelt_tags(split_tags(text, self.separator or separator_of([text])))

    def _only_class(self, text: str) -> str | None:
        if len(found := split_tags(text, LISTED)) > 1:
            raise InputError(f"the label {text!r} lists several, but the other rows have one class each")
        return found[0] if found else None

    def _numbers(self, labels: pa.Array) -> pa.Array:
        if not (is_text(labels.type) or is_numeric(labels.type) or pa.types.is_null(labels.type)):
            raise InputError(f"`task='number'` needs one number for a row, not {labels.type}")
        if not is_text(labels.type):
            values = np.array(parse_numbers(labels), np.float64)
        else:
            distinct = (labels := tidy(labels)).unique().drop_null()
            values = _parsed(distinct, self.decimal_mark)
            for text in distinct.filter(np.isnan(values)).to_pylist():
                if not (self._is_gap(text) or may_be_mark(text) or _is_empty(text)):
                    raise InputError(
                        f"the label {text!r} is no number; if it means unlabeled, pass `unlabeled={text!r}`"
                    )
            values = np.append(values, [np.nan])[pc.index_in(labels, distinct).fill_null(-1).to_numpy()]
        if np.isinf(values).any():
            raise InputError("a label is infinite; leave that row unlabeled")
        marked = np.isin(values, parse_numbers(pa.array(self.unlabeled, pa.string())))
        return pa.array(values + 0.0, mask=marked | np.isnan(values))  # -0.0 becomes 0.0


def only_items(lists: pa.Array) -> pa.Array:
    """Lists of at most one label, as annotation tools export classes."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    for row in np.flatnonzero(lengths > 1)[:1]:
        raise InputError(f"the label {lists[row].as_py()!r} lists several, but the other rows have one class each")
    return lists.flatten().take(pa.array(np.cumsum(lengths) - 1, mask=lengths == 0))


def _each_distinct(texts: pa.Array, read: Callable[[str], str | None]) -> pa.Array:
    distinct = texts.unique().drop_null()
    return pa.array(map(read, distinct.to_pylist()), pa.large_string()).take(pc.index_in(texts, distinct))


def _is_empty(text: str) -> bool:
    return text.strip() in (LISTED, NO_TAGS, "{}")


def _parsed(texts: pa.Array, decimal_mark: str) -> np.ndarray:
    plain = np.array(parse_numbers(texts), np.float64)
    if decimal_mark == "point" and not np.isnan(plain).any():
        return plain
    return read_numbers(pc.utf8_lower(texts), decimal_mark)


def _readings(texts: Collection[str], marks: Sequence[str]) -> dict[str, np.ndarray]:
    """By each decimal mark under which all the texts are numbers, or marks for no label."""
    cells, gaps = pa.array(texts, pa.large_string()), np.array(list(map(may_be_mark, texts)), bool)
    readings = {mark: _parsed(cells, mark) for mark in marks}
    return {mark: values for mark, values in readings.items() if (~np.isnan(values) | gaps).all()}


def _decimal_mark(texts: Collection[str]) -> str:
    if not any("," in text for text in texts):
        return "point"
    readings = _readings(texts, list(MARKS))
    if len(readings) > 1:
        example = next(text for text in texts if "," in text)
        raise InputError(
            f"the label {example!r} could have a decimal comma or a grouping one; say which with `decimal_mark`"
        )
    return next(iter(readings), "point")


def _are_measured(cells: Counter, decimal_mark: str | None) -> bool:
    """Numbers with fractions, unless those are strays, or 038.9, or 1.1 beside 1.10, show them to be codes."""
    if not cells or not any(map(str.isdigit, max(cells, key=lambda text: not may_be_mark(text)))):
        return False
    if not (readings := _readings(list(cells), [decimal_mark] if decimal_mark else list(MARKS))):
        return False
    values, counts = next(iter(readings.values())), np.array(list(cells.values()))
    known, is_fraction = ~np.isnan(values), np.nan_to_num(values) % 1 != 0
    if any(re.match(r"0\d", text) for text in cells):
        return False
    n_distinct = len(np.unique(values[known]))
    if len(np.unique(values[is_fraction])) < is_fraction.sum() <= MOST_FRACTIONS or not is_fraction.any():
        return False
    return bool(
        n_distinct > MOST_FRACTIONS or counts[is_fraction].sum() >= STRAY_SHARE * counts[known & (values != -1)].sum()
    )


def _refuse_sentinel(cells: Counter, form: LabelForm) -> None:
    for text, count in cells.most_common(1):
        if count > cells.total() / 2 and (value := _parsed(pa.array([text]), form.decimal_mark)[0]) in SENTINELS:
            raise InputError(
                f"most labels are {value:g}: if that means unlabeled, pass `unlabeled={value:g}`; "
                "if a value, pass `unlabeled=''`"
            )
