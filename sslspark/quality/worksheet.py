"""The table of `sslspark.suggest_rows`: rows to label, labels to check, and the labels of earlier rounds."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.data.blocks import TableBlock, where
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.io.sheets import MOST_SHOWN_BY_DEFAULT, columns_to_show, is_legible, with_class_list
from sslspark.quality.inferred import look_up
from sslspark.quality.others import Others
from sslspark.quality.suggestion import suggest_with
from sslspark.quality.suspects import find_suspects
from sslspark.quality.targets import account
from sslspark.scores import Scores
from sslspark.supervision.listed import ROW_COLUMN
from sslspark.supervision.sources import LabelSource
from sslspark.supervision.tag_lists import typed_text
from sslspark.supervision.tasks import NUMBER, TAGS
from sslspark.table_corpus import TableCorpus
from sslspark.validation.held_out import HeldOut, HeldOutTargets

OWN_COLUMNS = ("label", "note", "picked")


def make_worksheet(
    source: TableCorpus,
    scores: Blocks[Scores] | None,
    held_out: HeldOut | HeldOutTargets | None,
    others: Others | None,
    budget: int,
    shown: Any,
) -> pa.Table:
    """From a fit's `scores` and out-of-fold predictions, if the labels allowed one."""
    if not (source.columns.id_col or source.inputs.ordered):
        raise InputError("Spark does not keep the order of this table's rows, so they need ids (`id_col`)")
    shown = _shown_columns(source, shown)
    groups = others.groups if others else []
    # One row of each group, then a second, in up to half the budget.
    firsts = [(group.numbers[rank], group) for rank in range(2) for group in groups][: (budget + 1) // 2]
    notes = {number: f"typical of {group} that fit no class" for number, group in firsts}
    suggested, at_random = suggest_with(source.corpus, budget, scores, list(notes))
    picked = dict(zip(suggested.tolist(), np.where(at_random, "at random", "as useful").tolist(), strict=True))
    notes, names = {number: note for number, note in notes.items() if number in picked}, source.classes.to_pylist()
    if isinstance(held_out, HeldOutTargets):
        for suspect in account.find_suspects(held_out, names):
            likely = f"{suspect.likely:.4g}" if isinstance(suspect.likely, float) else repr(suspect.likely)
            notes[suspect.number] = f"labelled {suspect.label!r}, but looks like {likely}"
    elif found := held_out and find_suspects(held_out):
        for number, given, likely in zip(found.numbers.tolist(), found.given, found.likely, strict=True):
            notes[number] = f"labelled {names[given]!r}, but looks like {names[likely]!r}"
    # Carrying these forward lets one file hold the work of every round.
    earlier = dict(source.blocks.map(_listed, source=source.label_source).sum())
    numbers = list(dict.fromkeys([*picked, *notes, *earlier]))
    table = look_up(source.blocks, np.array(numbers, np.int64), shown)
    kind = source.classes.type if len(source.classes) else pa.string()
    if (task := source.supervision.task) == TAGS:
        earlier, kind = {number: typed_text(json.loads(tags)) for number, tags in earlier.items()}, pa.string()
    kind = pa.float64() if task == NUMBER else kind
    table = table.add_column(1, "label", pa.array(map(earlier.get, numbers), kind))
    table = table.append_column("note", pa.array(map(notes.get, numbers), pa.string()))
    table = table.append_column("picked", pa.array(map(picked.get, numbers), pa.string()))
    return with_class_list(table, source.inputs.weak.allowed)


def _listed(block: TableBlock, source: LabelSource) -> list[tuple[int, Any]]:
    labels = source.listed_labels(block)
    return list(zip(block.numbers[where(labels.is_valid())].tolist(), labels.drop_null().to_pylist(), strict=True))


def _shown_columns(source: TableCorpus, asked: Sequence[str] | None) -> list[str]:
    columns = source.columns
    taken = {name.casefold() for name in (*OWN_COLUMNS, columns.id_col or ROW_COLUMN, columns.label_col or "")}
    if asked:
        return columns_to_show(source.schema.names, asked, taken)
    plain = [field.name for field in source.schema if is_legible(field.type) and field.name != columns.features_col]
    ordered = dict.fromkeys([*(columns.text_col or []), *plain])
    return [name for name in ordered if name.strip().casefold() not in taken][:MOST_SHOWN_BY_DEFAULT]
