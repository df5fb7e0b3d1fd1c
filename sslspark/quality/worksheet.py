"""The table that `sslspark suggest` writes: rows to label, labels to check, and the labels of earlier rounds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.corpus import Corpus
from sslspark.quality.inferred import look_up
from sslspark.quality.suggestion import suggest_with
from sslspark.quality.suspects import find_suspects
from sslspark.quality.validation import held_out_for
from sslspark.tables.columns import Block, where
from sslspark.tables.corpus import TableCorpus
from sslspark.tables.labels import ROW_COLUMN, LabelSource
from sslspark.tables.sheets import MOST_SHOWN_BY_DEFAULT, columns_to_show, is_legible

if TYPE_CHECKING:
    from sslspark.methods.base import Method

OWN_COLUMNS = ("label", "note", "picked")


class Worksheet(NamedTuple):
    table: pa.Table
    n_suggested: int
    suspects: list[tuple[Any, str]]  # each one's id, and what looks wrong


def make_worksheet(source: TableCorpus, method: "Method", budget: int, shown: Sequence[str] | None) -> Worksheet:
    shown = _shown_columns(source, shown)
    suggested, at_random = suggest_with(method, source.corpus, budget)
    picked = dict(zip(suggested.tolist(), np.where(at_random, "at random", "as useful").tolist(), strict=True))
    notes = _doubted_labels(method, source.corpus)
    # Carrying these forward lets one file hold the work of every round.
    earlier = dict(source.blocks.map(_listed, source=source.label_source).sum())
    numbers = list(dict.fromkeys([*picked, *notes, *earlier]))
    table = look_up(source.blocks, np.array(numbers, np.int64), shown)
    kind = source.classes.type if len(source.classes) else pa.string()
    table = table.add_column(1, "label", pa.array(map(earlier.get, numbers), kind))
    table = table.append_column("note", pa.array(map(notes.get, numbers), pa.string()))
    table = table.append_column("picked", pa.array(map(picked.get, numbers), pa.string()))
    doubted = table[0][len(suggested) : len(suggested) + len(notes)].to_pylist()
    return Worksheet(table, len(suggested), list(zip(doubted, notes.values(), strict=True)))


def _doubted_labels(method: "Method", corpus: Corpus) -> dict[int, str]:
    if corpus.n_classes < 2 or (held_out := held_out_for(method, corpus)) is None:
        return {}
    found, names = find_suspects(held_out), corpus.classes.tolist()
    return {
        int(number): f"labelled {names[given]!r}, but looks like {names[likely]!r}"
        for number, given, likely in zip(found.numbers, found.given, found.likely, strict=True)
    }


def _listed(block: Block, source: LabelSource) -> list[tuple[int, Any]]:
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
