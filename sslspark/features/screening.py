"""From a sample of the feature columns: which are left out for their `faults`, and which `roles` the others have."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import Matrix
from sslspark.data.blocks import TableBlock, is_text, plain
from sslspark.data.columns import Columns, Remaining, Spare, listed_columns
from sslspark.data.notations import read_spelt
from sslspark.data.spelt_numbers import MARKS
from sslspark.data.values import is_numeric, parse_numbers, tidy
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.features.faults import (
    COPY,
    MARKS_LABELLED,
    NESTED,
    UNRELATED,
    ScreenedRows,
    copies_number,
    fault_of,
    fault_of_dates,
    indicators,
    is_related,
    marks_labelled,
    screened_rows,
)
from sslspark.features.featurizers import Featurizer, VectorColumn, parts_of
from sslspark.features.roles import dates_of, is_prose
from sslspark.features.tabular import CATEGORY_LENGTH, CategoryColumn, NumberColumn, TableColumns
from sslspark.features.terms import count_terms
from sslspark.log import RunLog
from sslspark.scores import UNLABELED
from sslspark.supervision.targets import Supervision
from sslspark.supervision.tasks import NUMBER

UNVARYING = "it is constant, or never repeats a category"
ROLES = {NumberColumn: "number", CategoryColumn: "category", VectorColumn: "vector"}


class Screening(NamedTuple):
    faults: dict[str, str]  # why each column was left out
    dates: list[str]


def screened(
    blocks: Blocks[TableBlock],
    supervision: Supervision,
    columns: Columns,
    n_rows: int,
    log: RunLog,
    places: Blocks[np.ndarray] | None = None,
) -> tuple[Columns, Screening]:
    """The columns without those that would mislead. Of those that nobody named, the ones of text get that role."""
    kept = listed_columns(columns.features, columns.keep_cols or [], "`keep_cols`")
    if columns.features in ([], [columns.features_col], list(columns.text_col or [])[:1]):
        return columns, Screening({}, [])
    labels, n_labelled, targets = supervision.labels, int(supervision.counts.sum()), supervision.targets
    parts = blocks.map(_sample, labels, names=columns.features, n_rows=n_rows, n_labelled=n_labelled).collect()
    numbers, y, tables = zip(*parts, strict=True)
    sample = ScreenedRows(np.concatenate(numbers), np.concatenate(y), columns.label_col or "label")
    measured = None
    if targets is not None:
        measured = np.append(targets.values, [np.nan])[sample.y] if targets.task == NUMBER else None
        sample = sample._replace(y=targets.strata(supervision.counts)[sample.y])
    if places:
        stored = blocks.map(
            lambda block, own, chosen: own[np.isin(block.numbers, chosen)], places, chosen=sample.numbers
        )
        sample = sample._replace(places=np.concatenate(stored.collect()))
    whole = pa.concat_tables(tables)
    table = {name: plain(whole[name]) for name in whole.column_names}
    dates = {name: found for name, column in table.items() if (found := dates_of(column)) is not None}
    unnamed = columns.feature_cols if isinstance(columns.feature_cols, Remaining) else []
    spare = [name for name in unnamed if isinstance(unnamed, Spare) and name not in kept]
    prose = [name for name in unnamed if name in table and is_prose(table[name])]

    def fault_in(name: str) -> str | None:
        values, is_number = _values(table[name])
        if measured is not None and is_number and copies_number(values, measured):
            return COPY
        if fault := fault_of(name, values, sample, is_number, name not in unnamed):
            return fault
        if name in dates and name in unnamed:
            fault, values, is_number = fault_of_dates(dates[name], sample), dates[name], True
        if (name in spare or (name in unnamed and not is_number)) and marks_labelled(values, sample.y, not spare):
            return MARKS_LABELLED
        if fault or name not in spare:
            return fault
        labelled = np.flatnonzero(sample.y != UNLABELED)
        X = _terms(table[name].take(labelled)) if name in prose else indicators(values[labelled], is_number)
        if not (len(labelled) and is_related(X, sample.y[labelled], len(spare))):
            return UNRELATED
        return None if name in prose else _unreadable(blocks, columns, name, n_rows)

    judged = spare if isinstance(unnamed, Spare) else [name for name in table if name not in kept]
    faults = {name: fault for name in judged if (fault := fault_in(name) if name in table else NESTED)}
    for group in () if spare else (columns.views or {"": columns.features}).values():
        if faults.keys() >= set(group):
            reasons = "; ".join(f"{name!r} is left out, as {faults[name]}" for name in group)
            raise InputError(f"no feature column remains: {reasons}. Name others, or insist with `keep_cols`")
    for name, fault in faults.items():
        if name not in spare:
            log.warn(f"column {name!r} is left out, as {fault}; to use it, name it in `keep_cols`")
    texts = [name for name in prose if name not in faults]
    columns = _without(columns, [*faults, *texts])
    return replace(columns, text_col=[*(columns.text_col or []), *texts]) if texts else columns, Screening(
        faults, list(dates)
    )


def account(columns: Columns, featurizer: Featurizer, screening: Screening) -> dict[str, object]:
    """Which columns the features come from and in what role, and why the others play no part."""
    read = (one for part in parts_of(featurizer) for one in getattr(part, "columns", [part]))
    roles = {one.name: ROLES[type(one)] for one in read if type(one) in ROLES}
    roles |= {name: "date" for name in screening.dates if roles.get(name) == "number"}
    roles |= dict.fromkeys(columns.text_col or [], "text")
    used = [name for name in columns.features if name in roles]
    left_out = screening.faults | {name: UNVARYING for name in columns.features if name not in roles}
    return {"used": used, "roles": {name: roles[name] for name in used}, "left_out": left_out}


def _terms(texts: pa.Array) -> Matrix:
    return next(count_terms(texts.fill_null("")))[1].sign()  # so few and so short that they are one run


def _unreadable(blocks: Blocks[TableBlock], columns: Columns, name: str, n_rows: int) -> str | None:
    """A column that nobody asked for must not stop the run."""
    try:
        alone = TableColumns.fit(blocks, replace(columns, feature_cols=Spare([name])), n_rows, RunLog())
        blocks.map(alone.transform).map(len).collect()
    except InputError as error:
        return str(error)
    return None


def _without(columns: Columns, names: list[str]) -> Columns:
    def rest(listed: list[str] | None) -> list[str] | None:
        return listed and type(listed)(name for name in listed if name not in names)

    views = columns.views and {view: rest(listed) for view, listed in columns.views.items()}
    return replace(columns, feature_cols=rest(columns.feature_cols), text_col=rest(columns.text_col), views=views)  # type: ignore[arg-type]


def _sample(
    block: TableBlock, y: np.ndarray, names: list[str], n_rows: int, n_labelled: int
) -> tuple[np.ndarray, np.ndarray, pa.Table]:
    rows, columns = screened_rows(block.numbers, y, n_rows, n_labelled), {}
    for name in names:
        kind = block.table[name].type
        if not (pa.types.is_nested(kind) or "binary" in str(kind)):
            column = plain(block.table[name].take(rows))
            # Dates, and numbers that were declared as categories, are compared as text.
            if not is_numeric(kind):
                column = pc.utf8_slice_codeunits(column.cast(pa.large_string()), 0, CATEGORY_LENGTH)
            columns[name] = column
    return block.numbers[rows], y[rows], pa.table(columns)


def _values(column: pa.Array) -> tuple[np.ndarray, bool]:
    """A column's numbers, or else codes of its categories; and whether they are numbers."""
    if is_text(column.type):
        try:
            column = column.cast(pa.int64())
        except pa.ArrowInvalid:
            return _text_values(column)
    # A float would merge long ids.
    is_exact = pa.types.is_integer(column.type) and column.null_count == 0
    return column.to_numpy() if is_exact else parse_numbers(column).astype(np.float64), True


def _text_values(column: pa.Array) -> tuple[np.ndarray, bool]:
    values = parse_numbers(column)
    if np.count_nonzero(np.isnan(values)) == column.null_count:
        return values, True
    for mark in MARKS:
        values, gaps = read_spelt(column, mark)
        if (np.isnan(values) == gaps).all():
            return values, True
    return np.where(gaps, np.nan, parse_numbers(tidy(column).dictionary_encode().indices)), False
