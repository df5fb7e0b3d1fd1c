"""A random sample of inferred labels goes out as a sheet, and comes back as an estimate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.answers import spelling
from sslspark.data.blocks import TableBlock, as_blocks, count_true, plain
from sslspark.data.columns import BECAUSE, NUMBER_COLUMNS, OUTPUT_COLUMNS, find_column, require_column
from sslspark.data.values import convert
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.io.sheets import MOST_SHOWN_BY_DEFAULT, columns_to_show, is_legible
from sslspark.log import RunLog
from sslspark.quality.checked import ANSWER_COLUMNS, DRAW, DRAW_WEIGHT, Checked, Mark, answered_part, coded
from sslspark.quality.estimate import Estimate
from sslspark.quality.inferred import Inferred, class_codes, inferred_rows, labels_of, look_up
from sslspark.quality.randomness import are_only_mistakes, first_left_out, sign_of_selection
from sslspark.quality.strata import sample_weights
from sslspark.supervision.listed import ROW_COLUMN
from sslspark.supervision.sources import row_keys

# Checked rows are looked for among this many times as many of the output's own draw.
DRAWS_SEARCHED = 20


class OtherOutputError(InputError):
    """The checked rows or their predictions are not this output's."""


@dataclass(frozen=True)
class Audit:
    """Of a table that `sslspark.label` wrote. Its given labels and its rows without one are no part of it."""

    blocks: Blocks[TableBlock]
    names: list[str]
    id_col: str | None
    prefix: str
    inferred: Inferred

    @classmethod
    def of(cls, tables: Blocks[pa.Table], id_col: str | None = None, prefix: str = "") -> Self:
        shapes = tables.map(lambda table: (table.num_rows, table.column_names)).collect()
        starts, names = np.cumsum([0, *(size for size, _ in shapes)]), shapes[0][1]
        if not find_column(names, prefix + "label_source"):
            raise InputError(
                f"there is no column {prefix + 'label_source'!r}; audit an output of `sslspark.label`, "
                "with the `output_prefix` that it was given"
            )
        id_col = find_column(names, id_col or "id", bool(id_col), "`id_col`")
        blocks = as_blocks(tables, starts, id_col)
        inferred = Inferred.of(blocks.map(inferred_rows, prefix=prefix).keep(), labels_of(blocks, prefix))
        return cls(blocks, names, id_col, prefix, inferred)

    def sheet(self, size: int, seed: int = 0, shown: Sequence[str] | None = None) -> pa.Table:
        """The rows to check. Their confidence is left out, since it would sway whoever checks them."""
        if not (inferred := self.inferred):
            raise InputError("no row has an inferred label, so there is nothing to audit")
        drawn = inferred.draw(size, seed)
        sheet = rows_to_check(self.blocks, drawn["number"].to_numpy(), self.names, self.id_col, self.prefix, shown)
        blank = pa.nulls(len(drawn), pa.string())
        for name, column in zip(ANSWER_COLUMNS, (drawn["prediction"], blank, blank), strict=True):
            sheet = sheet.append_column(name, column)
        if inferred.is_stratified:
            sheet = sheet.append_column(DRAW_WEIGHT, [inferred.weights[class_codes(drawn, inferred.spellings)]])
        return sheet

    def narrowed(self, sheet: pa.Table, least: float) -> Self:
        """To the rows of the `least` confidence, if the sheet has no others, as when only those were written."""
        if least and (self._match(self._read(sheet).ids)["confidence"].to_numpy() >= least).all():
            return replace(self, inferred=self.inferred.above(least))
        return self

    def estimate(self, sheet: pa.Table, log: RunLog, seed: int = 0) -> Estimate:
        """From a sheet that was checked from the top, to its end or not."""
        checked = self._read(sheet)
        rows, inferred = self._match(checked.ids), self.inferred
        marks = answered_part(list(map(_completed, checked.marks, rows["prediction"].to_pylist())))
        if not marks:
            raise InputError("no row is checked yet: put yes or no under `correct`, or the right label under `label`")
        if skipped := sum(not mark.is_answered for mark in marks):
            log.warn(f"{skipped:,} skipped row(s) count as wrong, since people tend to skip the hard ones")
        rows = rows[: len(marks)]
        names, truth = coded(marks, {spelling(label): label for label in inferred.labels})
        predicted = class_codes(rows, inferred.spellings)
        weights = self._draw_weights(rows, predicted == truth, checked.draw_weights is not None, seed)
        origin = f"an audit of {len(marks):,} random rows among the {len(inferred):,} inferred"
        origin += ", stratified by class" * bool(np.ptp(weights))
        confidence = rows["confidence"].to_numpy()
        return Estimate(confidence, predicted, truth, list(names.values()), sample_weights(weights), origin, True)

    def _read(self, sheet: pa.Table) -> Checked:
        return Checked.of(sheet, self.id_col or ROW_COLUMN, "`checked`")

    def _draw_weights(self, rows: pa.Table, right: np.ndarray, has_weights: bool, seed: int) -> np.ndarray:
        """Those that the rows were drawn with. Rows that were not drawn at random are refused."""
        inferred, codes = self.inferred, class_codes(rows, self.inferred.spellings)
        places = pc.index_in(plain(rows["number"]), plain(inferred.draw(DRAWS_SEARCHED * len(rows), seed)["number"]))
        weights, sign = inferred.weights if has_weights else np.full(len(inferred.labels), len(inferred)), None
        if places.null_count == 0:
            if places.to_numpy().max() < len(rows):
                return inferred.weights[codes]
            if missing := first_left_out(places.to_numpy(), codes, inferred):
                sign = f"they are part of its draw, without draw {missing}"
        if not sign and are_only_mistakes(right, rows["confidence"].to_numpy()):
            sign = "every one is a mistake"
        if not (sign := sign or sign_of_selection(rows, inferred, weights)):
            return weights[codes]
        raise InputError(
            f"the checked rows are no random sample of this output: {sign}; "
            "check a sheet from `sslspark.audit_sample` from the top, and keep its columns"
        )

    def _match(self, ids: pa.Array) -> pa.Table:
        """The inferred row for each id."""
        found = pa.concat_tables(self.inferred.rows.map(with_ids, ids=ids).collect())
        known = plain(found["id"])
        if len(known.unique()) < len(known):
            raise InputError(f"column {self.id_col!r} repeats an id; name a unique one with `id_col`")
        places = pc.index_in(convert(ids, known.type), known).to_pylist()
        if None in places and (given := self.blocks.map(_count_given, ids=ids, prefix=self.prefix).sum()):
            raise InputError(
                f"the fit has learned from {given:,} of the {len(ids):,} checked rows, so they cannot test it; "
                "draw a new sample of its output with `sslspark.audit_sample`"
            )
        seen: set[int] = set()
        for identity, place in zip(ids.to_pylist(), places, strict=True):
            if place is None:
                raise OtherOutputError(f"the checked row {identity!r} is not among this output's inferred rows")
            if place in seen:
                raise InputError(f"the row {identity!r} is in the checked file twice")
            seen.add(place)
        return found.take(places)


def rows_to_check(
    blocks: Blocks[TableBlock],
    numbers: np.ndarray,
    names: list[str],
    id_col: str | None,
    prefix: str,
    shown: Sequence[str] | None,
) -> pa.Table:
    """Their draw, their id and the columns to judge them by."""
    taken = {DRAW, DRAW_WEIGHT, *ANSWER_COLUMNS, (id_col or ROW_COLUMN).casefold()}
    if shown is not None:
        rows = look_up(blocks, numbers, columns_to_show(names, shown, taken))
    else:
        added = OUTPUT_COLUMNS if find_column(names, prefix + OUTPUT_COLUMNS[1]) else NUMBER_COLUMNS
        taken |= {"features", *((prefix + name).casefold() for name in (*added, BECAUSE))}
        free = (name for name in names if name.strip().casefold() not in taken)
        rows = look_up(blocks, numbers, [name for name in free if not name.startswith(f"{prefix}probability_")])
        filled = [field for field in rows.schema if rows[field.name].null_count < len(rows)]
        rows = rows.select([field.name for field in filled if is_legible(field.type)][: 1 + MOST_SHOWN_BY_DEFAULT])
    return rows.add_column(0, DRAW, [np.arange(1, len(numbers) + 1)])


def with_ids(rows: pa.Table, ids: pa.Array) -> pa.Table:
    return rows.filter(pc.is_in(rows["id"], convert(ids, rows["id"].type)))


def _count_given(block: TableBlock, ids: pa.Array, prefix: str) -> int:
    source = block.column(require_column(block.table.column_names, prefix + "label_source", "`output_prefix`"))
    return count_true(pc.equal(with_ids(pa.table({"id": row_keys(block), "source": source}), ids)["source"], "given"))


def _completed(mark: Mark, prediction: Any) -> Mark:
    """With the output's prediction, which the sheet must agree with."""
    if mark.prediction is not None and spelling(mark.prediction) != spelling(prediction):
        raise OtherOutputError(
            f"the checked file has the prediction {mark.prediction!r} for row {mark.identity!r}, but this output has "
            f"{prediction!r}; audit the output that the sample came from, and put corrections under `label`"
        )
    mark = mark._replace(prediction=prediction)
    if mark.correct not in (None, mark.verdict):
        answer = "yes" if mark.correct else "no"
        raise InputError(
            f"row {mark.identity!r} has {answer} under `correct`, which its label {mark.label!r} contradicts"
        )
    return mark
