"""From Arrow blocks to the corpus that a method learns from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.corpus import HURRIED_ROWS, Corpus, Rows, SupplementedRows
from sslspark.data.blocks import TableBlock, append_columns, as_blocks, where
from sslspark.data.columns import Columns, refuse_clashes, require_column
from sslspark.data.headers import header_rows, refuse_header_rows
from sslspark.data.ids import hash_ids, index_ids
from sslspark.data.order import Reordering
from sslspark.data.values import tidy
from sslspark.engine import Blocks
from sslspark.engine.blocks import add
from sslspark.errors import InputError
from sslspark.features.embedding import Recalled
from sslspark.features.featurizers import (
    Featurizer,
    VectorColumn,
    Views,
    as_vectors,
    fit_featurizer,
    parts_of,
    with_text,
)
from sslspark.features.inference import Unprocessed
from sslspark.features.names import name_examples, name_features
from sslspark.features.screening import Screening, account, screened
from sslspark.features.sequences import read_steps
from sslspark.features.supplement import Supplement, layout_of
from sslspark.graph.blocks import Edges
from sslspark.graph.conversions import graph_from_edges
from sslspark.graph.edge_table import resolve_edges
from sslspark.log import RunLog
from sslspark.scores import UNLABELED
from sslspark.supervision.forms import LabelForm, LabelSurvey, survey_labels
from sslspark.supervision.hierarchy import Hierarchy
from sslspark.supervision.reading import LabelInputs, read_labels
from sslspark.supervision.sources import LabelSource, row_keys
from sslspark.supervision.targets import Supervision
from sslspark.supervision.weak import Settled

Featurized = tuple[Featurizer, Blocks[Rows]]


@dataclass(frozen=True)
class Inputs(LabelInputs):
    """What a corpus is made of, beside its table."""

    columns: Columns = field(default_factory=Columns)
    edges: Blocks[pa.Table] | None = None
    for_labelling: bool = True  # otherwise the table needs no labels, and gets no output columns
    ordered: bool = False  # the rows come in the same order in every run, so their places can stand in for ids
    raw_text: bool = False  # the method's learner makes its own features of the text
    blends: bool = False  # the method learns from several kinds of input at once, and reads a supplement
    hurried: bool = False  # the method is to learn on a sample, and label the other rows through its model
    sorts: bool = False  # the rows' order means nothing to the method, so their ids' order can replace it

    def __post_init__(self) -> None:
        if self.hurried and self.edges is not None:
            raise InputError("`effort='fast'` learns on a sample of the rows, which would lose most of the `edges`")
        if not self.weighs and (self.columns.weak_cols or self.weak.rules or self.weak.other is not None):
            raise InputError("only the default method, auto, weighs `weak_cols`, `rules` and `other`")

    @property
    def resolve(self) -> Callable[[list[str]], Columns]:
        """From a table's column names. It holds no blocks, so it can be sent to the executors."""
        given: dict[str, Any] = {"has_labels_file": bool(self.labels), "has_edges": self.edges is not None}
        given |= {"has_rules": bool(self.weak.rules), "has_classes": self.weighs and bool(self.weak.taxonomy)}
        return partial(self.columns.resolve, **given, for_labelling=self.for_labelling, blends=self.blends)


@dataclass(frozen=True)
class LabelledTable:
    """A table whose ids and labels have been read, and whose columns have been screened."""

    inputs: Inputs
    blocks: Blocks[TableBlock]
    starts: np.ndarray
    schema: pa.Schema
    columns: Columns
    screening: Screening
    keys: Blocks[np.ndarray] | None
    edges: Blocks[Edges] | None  # the user's own, between row numbers
    classes: pa.Array
    label_source: LabelSource
    supervision: Supervision
    settled: Settled | None  # if there is more than trusted labels
    form: LabelForm | None
    stored: Blocks[pa.Table]  # the rows as they came
    reordering: Reordering | None  # from those to the `blocks`, if their order differs

    @classmethod
    def read(cls, tables: Blocks[pa.Table], inputs: Inputs, log: RunLog) -> "LabelledTable":
        # Most passes need only the ids and labels, which are far lighter than the features.
        light = tables.map(_ids_and_labels, resolve=inputs.resolve).keep()
        shapes = light.map(lambda part: (part[0].num_rows, *part[1:])).collect()
        starts, (_, schema, columns, *_) = np.cumsum([0, *(shape[0] for shape in shapes)]), shapes[0]
        for start, (*_, repeated, _) in zip(starts, shapes, strict=False):
            refuse_header_rows(start + repeated, schema.names)
        if starts[-1] == 0:
            raise InputError("the table has no rows")
        if columns.has_steps and not (columns.order_col or inputs.ordered):
            raise InputError("Spark does not keep the order of this table's rows; name it with `order_col`")
        ids = as_blocks(light.map(lambda part: part[0]), starts, columns.id_col)
        header, keys, edges = TableBlock(schema.empty_table(), 0, columns.id_col), None, None
        stored, reordering = tables, None
        if columns.id_col:
            directory = index_ids(ids, columns.id_col)
            # The rows of any other table are already in an order that follows from their values.
            if inputs.sorts and inputs.ordered and (reordering := Reordering.of(ids, starts)):
                tables = reordering.sorted(tables)
                ids = as_blocks(reordering.sorted(light.map(lambda part: part[0])), starts, columns.id_col)
                directory = index_ids(ids, columns.id_col) if inputs.edges else directory
            keys = ids.map(_id_hashes)
            edges = inputs.edges and resolve_edges(inputs.edges, directory, header.column(columns.id_col).type)
        elif inputs.labels and not inputs.ordered:
            require_column(schema.names, "id", "`id_col`")
        blocks, n_rows = as_blocks(tables, starts, columns.id_col), int(starts[-1])
        survey = LabelSurvey(*reduce(add, (shape[-1] for shape in shapes)))
        labels = read_labels(ids, blocks, header, survey, n_rows, columns, inputs, log)
        places = reordering.places if reordering else None
        columns, screening = screened(blocks, labels.supervision, columns, n_rows, log, places)
        parts = schema, columns, screening, keys, edges, *labels, stored, reordering
        return cls(inputs, blocks, starts, *parts)

    def extended(self, added: Blocks[pa.Table]) -> Blocks[pa.Table]:
        """The rows as they came, with columns that are aligned with the `blocks`."""
        return self.stored.map(append_columns, self.reordering.restored(added) if self.reordering else added)

    @property
    def hierarchy(self) -> Hierarchy | None:
        return self.settled.hierarchy if self.settled else None

    def featurize(self, log: RunLog, recalled: Blocks[tuple] | None = None, text: Any = None) -> Featurized:
        """An earlier run's featurizer of `text` comes with the vectors that it gave to some of these rows."""
        columns, n_rows, labels = self.columns, int(self.starts[-1]), self.supervision.labels
        if self.inputs.raw_text:
            fitted = _raw_text(columns)
        else:
            fitted = fit_featurizer(self.blocks, columns, n_rows, log, exact=False, earlier=text)
        rows = self.blocks.map(_featurized, labels, *filter(None, [recalled]), featurizer=fitted)
        # Vectors that are read in place, from a table with little else, need no second copy.
        is_in_place = (
            isinstance(fitted, VectorColumn)
            and not (self.blocks.engine.in_memory or self.edges or (self.inputs.blends and columns.text_col))
            and self.blocks.map(_is_mostly_floats, name=fitted.name).first()
        )
        return fitted, rows if is_in_place else rows.keep()

    def joined(self, featurizer: Featurizer, rows: Blocks[Rows], log: RunLog) -> "TableCorpus":
        supervision, supplement, n_rows = self.supervision, None, int(self.starts[-1])
        grams = not (self.inputs.hurried and n_rows > HURRIED_ROWS)
        if self.inputs.blends and (supplement := Supplement.fit(self.blocks, self.columns, featurizer, n_rows, grams)):
            plain, rows = rows, rows.map(_supplemented, self.blocks, supplement=supplement).keep()
            plain.release()
        if self.settled and supervision.weak:
            wordings = self.settled.wordings
            names, examples = name_features(featurizer, wordings), name_examples(featurizer, supplement, wordings)
            supervision = replace(supervision, weak=replace(supervision.weak, names=names, examples=examples))
        corpus = Corpus(
            blocks=rows,
            starts=self.starts,
            n_features=featurizer.n_features,
            layout=layout_of(featurizer, supplement),
            views=featurizer.spans if isinstance(featurizer, Views) else {},
            steps=self.blocks.map(read_steps, columns=self.columns).keep() if self.columns.has_steps else None,
            keys=self.keys,
            places=self.reordering.places if self.reordering else None,
            supervision=supervision,
            log=log,
            hurried=self.inputs.hurried,
        )
        if self.edges:
            with log.stage("graph"):
                corpus = replace(corpus, graph=graph_from_edges(corpus, self.edges))
        return TableCorpus(**vars(self), featurizer=featurizer, supplement=supplement, corpus=corpus)


@dataclass(frozen=True)
class TableCorpus(LabelledTable):
    featurizer: Featurizer
    supplement: Supplement | None
    corpus: Corpus  # aligned with the table's blocks

    @property
    def column_account(self) -> dict[str, Any]:
        return account(self.columns, self.featurizer, self.screening)


def add_features(tables: Blocks[pa.Table], columns: Columns, log: RunLog) -> tuple[Blocks[pa.Table], int]:
    """The tables with a column of the vectors that a fit would make, and the vectors' length."""
    sizes, names = zip(*tables.map(lambda table: (table.num_rows, table.column_names)).collect(), strict=True)
    name = columns.output_prefix + "features"
    refuse_clashes(names[0], [name])
    columns = columns.resolve(names[0], has_labels_file=False, has_edges=False, for_labelling=False)
    blocks = as_blocks(tables, np.cumsum([0, *sizes]), columns.id_col)
    labels = blocks.map(_label_hashes, name=columns.label_col).keep()
    n_labelled = labels.map(lambda y: int(np.count_nonzero(y != UNLABELED))).sum()
    columns, _ = screened(blocks, Supervision(np.zeros(1), labels, np.array([n_labelled])), columns, sum(sizes), log)
    featurizer = fit_featurizer(blocks, columns, sum(sizes), log)
    extended = blocks.map(lambda block: block.table.append_column(name, as_vectors(featurizer.transform(block))))
    return extended.keep(), featurizer.n_features


def _featurized(block: TableBlock, y: np.ndarray, recalled: tuple | None = None, *, featurizer: Featurizer) -> Rows:
    if recalled:
        featurizer = with_text(featurizer, Recalled(parts_of(featurizer)[0], *recalled))
    return Rows(block.numbers, featurizer.transform(block), y)


def _is_mostly_floats(block: TableBlock, name: str) -> bool:
    column = block.table[name]
    return getattr(column.type, "value_type", None) == pa.float32() and column.nbytes > 0.8 * block.table.nbytes


def _supplemented(rows: Rows, block: TableBlock, supplement: Supplement) -> Rows:
    return SupplementedRows(rows.numbers, rows.X, rows.y, supplement.transform(block))


def _id_hashes(block: TableBlock) -> np.ndarray:
    """Of the ids as text, so that they are the same whichever format stored them."""
    ids = row_keys(block)
    return hash_ids(ids.cast(pa.large_string()) if pa.types.is_integer(ids.type) else ids)


def _label_hashes(block: TableBlock, name: str | None) -> np.ndarray:
    """In place of classes, for a command that takes the labels as they come."""
    hashes = np.full(len(block), UNLABELED)
    if name and not pa.types.is_nested(block.table[name].type):
        labels = tidy(block.column(name))
        if len(rows := where(labels.is_valid())):
            hashes[rows] = hash_ids(labels.take(rows)) >> np.uint64(1)
    return hashes


def _raw_text(columns: Columns) -> Featurizer:
    if not columns.text_col or columns.feature_cols or columns.embed or columns.views:
        raise InputError("the learner reads raw text; name it with `text_col`, and give no other features")
    return Unprocessed(tuple(columns.text_col), as_records=False)


def _ids_and_labels(
    table: pa.Table, resolve: Callable[[list[str]], Columns]
) -> tuple[pa.Table, pa.Schema, Columns, np.ndarray, LabelSurvey]:
    """And the places of any repeated header lines, and what the labels are like."""
    columns = resolve(table.column_names)
    names = list({columns.id_col, columns.label_col, *(columns.weak_cols or [])} - {None})
    # A table without columns would lose its length on the way to another process.
    light = table.select(names) if names else pa.table({"": pa.nulls(len(table))})
    survey = survey_labels(table[columns.label_col] if columns.label_col else pa.nulls(0))
    return light, table.schema, columns, header_rows(table, columns.label_col, columns.id_col), survey
