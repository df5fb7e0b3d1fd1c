"""From Arrow blocks to the corpus that a method learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from sslspark.corpus import UNLABELED, Corpus, Rows
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.graph.blocks import Edges
from sslspark.graph.given import graph_from_edges
from sslspark.journal import Journal
from sslspark.tables.columns import Block, Columns, refuse_clashes, require_column, where
from sslspark.tables.features import Featurizer, Views, as_vectors, fit_featurizer
from sslspark.tables.fresh import Unprocessed
from sslspark.tables.headers import header_rows, refuse_header_rows
from sslspark.tables.ids import hash_ids, index_ids, resolve_edges
from sslspark.tables.labels import LabelSource, row_keys
from sslspark.tables.screening import account, screened
from sslspark.tables.sequences import read_steps
from sslspark.tables.values import tidy
from sslspark.vetting.labels import LabelRules

if TYPE_CHECKING:
    from sslspark.stages.runner import Features, Stages


@dataclass(frozen=True)
class Inputs:
    """What a corpus is made of, beside its table."""

    columns: Columns = field(default_factory=Columns)
    unlabeled: Any = None
    labels: Sequence[pa.Table] = ()  # of ids and labels; a later one wins
    edges: Blocks[pa.Table] | None = None
    for_labelling: bool = True  # otherwise the table needs no labels, and gets no output columns
    ordered: bool = False  # the rows come in the same order in every run, so their places can stand in for ids
    raw_text: bool = False  # the method's learner makes its own features of the text
    classes: Sequence[Any] | None = None  # the only labels that are allowed
    accept_labels: bool = False  # labels that look like mistakes are meant

    @property
    def sources(self) -> dict[str, bool]:
        given = {"has_labels_file": bool(self.labels), "has_edges": self.edges is not None}
        return {**given, "for_labelling": self.for_labelling}

    def resolve(self, names: list[str]) -> Columns:
        return self.columns.resolve(names, **self.sources)


@dataclass(frozen=True)
class TableCorpus:
    corpus: Corpus
    blocks: Blocks[Block]  # the table, aligned with the corpus
    schema: pa.Schema
    columns: Columns
    featurizer: Featurizer
    classes: pa.Array
    label_source: LabelSource
    edges: Blocks[Edges] | None  # the user's own, between row numbers

    @property
    def label_type(self) -> pa.DataType:
        return self.label_source.kind


def read_corpus(
    tables: Blocks[pa.Table], inputs: Inputs, journal: Journal, stages: "Stages | None" = None
) -> TableCorpus:
    # Most passes need only the ids and labels, which are far lighter than the features.
    light = tables.map(_ids_and_labels, columns=inputs.columns, **inputs.sources).keep()
    shapes = light.map(lambda part: (part[0].num_rows, *part[1:])).collect()
    starts, (_, schema, columns, _) = np.cumsum([0, *(shape[0] for shape in shapes)]), shapes[0]
    for start, (*_, repeated) in zip(starts, shapes, strict=False):
        refuse_header_rows(start + repeated, schema.names)
    if starts[-1] == 0:
        raise InputError("the table has no rows")
    keys = _as_blocks(light.map(lambda part: part[0]), starts, columns)
    header = Block(schema.empty_table(), 0, columns.id_col)

    directory = index_ids(keys, columns.id_col) if columns.id_col else None
    if inputs.labels and not inputs.ordered:
        require_column(schema.names, columns.id_col or "id", "--id-col")
    rules = LabelRules.of(inputs.classes, inputs.accept_labels, inputs.unlabeled)
    source = LabelSource.of(header, columns, inputs.unlabeled, inputs.labels, rules).spelt_like(keys)
    classes, counts = source.survey(keys, starts[-1], inputs.unlabeled is not None, journal)
    labels = keys.map(source.codes, classes=classes).keep()
    blocks = _as_blocks(tables, starts, columns)
    columns, faults = screened(blocks, labels, columns, int(starts[-1]), int(counts.sum()), journal)

    def featurize() -> "Features":
        fitted = _raw_text(columns) if inputs.raw_text else fit_featurizer(blocks, columns, int(starts[-1]), journal)
        return fitted, blocks.map(lambda block, y: Rows(block.numbers, fitted.transform(block), y), labels).keep()

    featurizer, rows = stages.features(blocks, labels, starts, columns, featurize) if stages else featurize()
    journal.facts["columns"] = account(columns, featurizer, faults)
    class_names = np.array(classes.to_pylist())
    corpus = Corpus(rows, labels, starts, featurizer.n_features, class_names, counts, journal=journal, stages=stages)
    if columns.id_col:
        corpus = replace(corpus, keys=keys.map(_id_hashes))
    if isinstance(featurizer, Views):
        corpus = replace(corpus, views=featurizer.spans)
    if columns.has_steps:
        if not (columns.order_col or inputs.ordered):
            raise InputError("Spark does not keep the order of this table's rows; name it with --order-col")
        corpus = replace(corpus, steps=blocks.map(read_steps, columns=columns).keep())
    edges = None
    if inputs.edges is not None and directory is not None:
        with journal.stage("graph"):
            edges = resolve_edges(inputs.edges, directory, header.column(str(columns.id_col)).type)
            corpus = replace(corpus, graph=graph_from_edges(corpus, edges))
    return TableCorpus(corpus, blocks, schema, columns, featurizer, classes, source, edges)


def add_features(tables: Blocks[pa.Table], columns: Columns, journal: Journal) -> tuple[Blocks[pa.Table], int]:
    """The tables with a column of the vectors that `read_corpus` would make, and the vectors' length."""
    sizes, names = zip(*tables.map(lambda table: (table.num_rows, table.column_names)).collect(), strict=True)
    name = columns.output_prefix + "features"
    refuse_clashes(names[0], [name])
    columns = columns.resolve(names[0], has_labels_file=False, has_edges=False, for_labelling=False)
    blocks = _as_blocks(tables, np.cumsum([0, *sizes]), columns)
    labels = blocks.map(_label_hashes, name=columns.label_col).keep()
    n_labelled = labels.map(lambda y: int(np.count_nonzero(y != UNLABELED))).sum()
    columns, faults = screened(blocks, labels, columns, sum(sizes), n_labelled, journal)
    featurizer = fit_featurizer(blocks, columns, sum(sizes), journal)
    journal.facts["columns"] = account(columns, featurizer, faults)
    extended = blocks.map(lambda block: block.table.append_column(name, as_vectors(featurizer.transform(block))))
    return extended.keep(), featurizer.n_features


def _id_hashes(block: Block) -> np.ndarray:
    """Of the ids as text, so that they are the same whichever format stored them."""
    ids = row_keys(block)
    return hash_ids(ids.cast(pa.large_string()) if pa.types.is_integer(ids.type) else ids)


def _label_hashes(block: Block, name: str | None) -> np.ndarray:
    """In place of classes, for a command that takes the labels as they come."""
    hashes = np.full(len(block), UNLABELED)
    if name and not pa.types.is_nested(block.table[name].type):
        labels = tidy(block.column(name))
        if len(rows := where(labels.is_valid())):
            hashes[rows] = hash_ids(labels.take(rows)) >> np.uint64(1)
    return hashes


def _raw_text(columns: Columns) -> Featurizer:
    if not columns.text_col or columns.feature_cols or columns.embed or columns.views:
        raise InputError("the learner reads raw text; name it with --text-col, and give no other features")
    return Unprocessed(tuple(columns.text_col), as_records=False)


def _ids_and_labels(
    table: pa.Table, columns: Columns, **flags: bool
) -> tuple[pa.Table, pa.Schema, Columns, np.ndarray]:
    """And the places of any repeated header lines."""
    columns = columns.resolve(table.column_names, **flags)
    names = list({columns.id_col, columns.label_col} - {None})
    # A table without columns would lose its length on the way to another process.
    light = table.select(names) if names else pa.table({"": pa.nulls(len(table))})
    return light, table.schema, columns, header_rows(table, columns.label_col, columns.id_col)


def _as_blocks(tables: Blocks[pa.Table], starts: np.ndarray, columns: Columns) -> Blocks[Block]:
    return tables.map(lambda table, index: Block(table, starts[index], columns.id_col), tables.indices())
