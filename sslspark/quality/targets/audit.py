"""A random sample of inferred tags or numbers goes out as a sheet, and comes back as measures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.arrays import hash_uniform
from sslspark.data.answers import spelling
from sslspark.data.blocks import TableBlock, as_blocks, plain
from sslspark.data.columns import NUMBER_COLUMNS, OUTPUT_COLUMNS, find_column, require_column
from sslspark.data.ids import hash_ids
from sslspark.data.values import convert, parse_numbers
from sslspark.decision.estimates import Bounded, Tagged
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.quality.audit import OtherOutputError, rows_to_check
from sslspark.quality.bounds import count_kept
from sslspark.quality.checked import DRAW, Checked, Mark
from sslspark.quality.targets.measures import Measured
from sslspark.supervision.forms import LabelForm, survey_labels
from sslspark.supervision.listed import ROW_COLUMN
from sslspark.supervision.sources import row_keys
from sslspark.supervision.tag_lists import are_lists, is_list, spelt_tags, typed_text
from sslspark.supervision.task_labels import tag_sets_of, targets_of
from sslspark.supervision.tasks import CLASSES, NUMBER, TAGS


def task_of_output(tables: Blocks[pa.Table], prefix: str) -> str:
    def judged(table: pa.Table) -> list[str]:
        names = table.column_names
        if all(find_column(names, prefix + name) for name in NUMBER_COLUMNS) and not find_column(
            names, prefix + "confidence"
        ):
            return [NUMBER]
        if not (name := find_column(names, prefix + OUTPUT_COLUMNS[0])):
            return []
        return [TAGS] if is_list(table[name].type) or are_lists(survey_labels(plain(table[name])).cells) else []

    return next(iter(tables.map(judged).sum()), CLASSES)


def outcomes(block: TableBlock, added: pa.Table, task: str, prefix: str = "") -> pa.Table:
    """Each row's number, id and added columns, with tags as a `LabelForm` reads them."""
    names = NUMBER_COLUMNS if task == NUMBER else OUTPUT_COLUMNS
    found = {name: plain(added[require_column(added.column_names, prefix + name, "`output_prefix`")]) for name in names}
    numeric = {name: parse_numbers(found[name]).astype(np.float64) for name in names[1:-1]}
    return pa.table(
        {
            "number": block.numbers,
            "id": row_keys(block),
            **found,
            **numeric,
            names[0]: LabelForm(task).read(found[names[0]]),
        }
    )


def measure(rows: pa.Table, marks: Sequence[Mark], task: str, origin: str, keyword: str) -> Measured:
    """From `outcomes`, and what a person wrote for each."""
    for mark in marks:
        if mark.label is None and not (mark.correct and mark.prediction is not None):
            raise InputError(
                f"row {mark.identity!r} of {keyword} has no `label`; give every row its right one from the top"
                + ", or yes under `correct`" * (task == TAGS)
            )
    cells = pa.array([mark.prediction if mark.label is None else mark.label for mark in marks])
    form = LabelForm.of(task, survey_labels(cells), 2 * len(cells) + 1, "", None, True)
    if not form or (truth := replace(form, separator=None).read(cells)).null_count:
        raise InputError(f"a `label` in {keyword} is a mark for no label; give every row its right one")
    if task == NUMBER:
        prediction, lower, upper = (rows[name].to_numpy() for name in NUMBER_COLUMNS[:-1])
        limits = np.nan_to_num(lower, nan=-np.inf), np.nan_to_num(upper, nan=np.inf)
        unknown = np.where(np.isnan(prediction), np.nan, 0)
        return Measured(
            truth.to_numpy()[:, None], Bounded(prediction, *(limit + unknown for limit in limits)), [], origin
        )
    predicted = plain(rows["prediction"]).fill_null("[]")
    known = {spelling(tag): tag for tags in tag_sets_of(predicted) for tag in tags}
    respelt = (spelt_tags([known.setdefault(spelling(tag), tag) for tag in tags]) for tags in tag_sets_of(truth))
    labels = pa.concat_arrays([pa.array(respelt, predicted.type), predicted])
    targets, tags = targets_of(TAGS, labels, pa.array([], pa.large_string()))
    found, confidence = sp.csr_matrix(targets.values[len(rows) :]), rows["confidence"].to_numpy()
    return Measured(
        targets.values[: len(rows)], Tagged(found, found.astype(bool), confidence), tags.to_pylist(), origin
    )


@dataclass(frozen=True)
class TargetAudit:
    """Of a table that `sslspark.label` wrote. Only its inferred rows are part of it."""

    task: str
    blocks: Blocks[TableBlock]
    names: list[str]
    id_col: str | None
    prefix: str
    inferred: Blocks[pa.Table]  # their `outcomes`

    @classmethod
    def of(cls, task: str, tables: Blocks[pa.Table], id_col: str | None, prefix: str) -> Self:
        sizes, names = zip(*tables.map(lambda table: (table.num_rows, table.column_names)).collect(), strict=True)
        id_col = find_column(names[0], id_col or "id", bool(id_col), "`id_col`")
        blocks = as_blocks(tables, np.cumsum([0, *sizes]), id_col)
        rows = blocks.map(lambda block: outcomes(block, block.table, task, prefix))
        return cls(task, blocks, names[0], id_col, prefix, rows.map(_inferred).keep())

    @property
    def kept(self) -> np.ndarray:
        """For tags, the rows that reach each of bounds.THRESHOLDS."""
        return self.inferred.map(lambda rows: count_kept(rows["confidence"].to_numpy())).sum()

    def sheet(self, size: int, seed: int = 0, shown: Sequence[str] | None = None) -> pa.Table:
        """A predicted number is left out, since it would sway whoever finds the true one."""
        if len(drawn := self._draw(size, seed)) == 0:
            raise InputError("no row has an inferred label, so there is nothing to audit")
        sheet = rows_to_check(self.blocks, drawn["number"].to_numpy(), self.names, self.id_col, self.prefix, shown)
        blank = pa.nulls(len(drawn), pa.string())
        if self.task == TAGS:
            predictions = pa.array(map(typed_text, tag_sets_of(plain(drawn["prediction"]))), pa.string())
            sheet = sheet.append_column("prediction", predictions).append_column("correct", blank)
        return sheet.append_column("label", blank)

    def measured(self, sheet: pa.Table, seed: int = 0) -> Measured:
        """From a sheet that was checked from the top, to its end or not."""
        checked = Checked.of(sheet, self.id_col or ROW_COLUMN, "`checked`")
        if not (count := max((row + 1 for row, mark in enumerate(checked.marks) if mark.is_answered), default=0)):
            raise InputError(
                "no row is checked yet: fill in `label`" + ", or put yes under `correct`" * (self.task == TAGS)
            )
        drawn = self._draw(count, seed)
        places = pc.index_in(convert(checked.ids[:count], drawn["id"].type), plain(drawn["id"]))
        if places.null_count or len(places.unique()) < count:
            raise OtherOutputError(
                f"the checked rows are not the first {count:,} of this output's draw, so they are no random sample; "
                f"check a sheet from `sslspark.audit_sample` from the top, keep its column `{DRAW}`, "
                "and give the same `seed`"
            )
        origin = f"an audit of {count:,} random rows among the {self.inferred.map(len).sum():,} inferred"
        return measure(drawn.take(places), checked.marks[:count], self.task, origin, "`checked`")

    def _draw(self, size: int, seed: int) -> pa.Table:
        """A fit that has learned from other rows gets an independent draw."""
        seed = (seed + self.inferred.map(len).sum()) % 2**31 + 2**40
        first = partial(_first_drawn, size=size, seed=seed)
        return self.inferred.map(first).reduce(lambda *parts: first(pa.concat_tables(parts)))


def _inferred(rows: pa.Table) -> pa.Table:
    return rows.filter(pc.equal(rows["label_source"], "inferred"))


def _first_drawn(rows: pa.Table, size: int, seed: int) -> pa.Table:
    if len(rows) == 0:
        return rows
    tickets = hash_uniform(hash_ids(plain(rows["id"]).cast(pa.large_string())), seed)
    return rows.take(np.argsort(tickets, kind="stable")[:size])
