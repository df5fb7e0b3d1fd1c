"""A fitted model together with the way from a table's columns to its features, and back to labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.data.blocks import TableBlock, append_columns, is_text, where
from sslspark.data.columns import Columns, find_column, require_column
from sslspark.data.headers import header_rows, refuse_header_rows
from sslspark.data.layout import Supplemented
from sslspark.data.values import convert, marker_of, without_marks
from sslspark.decision.estimates import Bounded, Tagged
from sslspark.decision.model import Model
from sslspark.decision.predictions import Outputs
from sslspark.decision.vocabulary import Vocabulary
from sslspark.errors import InputError
from sslspark.features.featurizers import Featurizer, VectorColumn
from sslspark.features.inference import NamedNumbers, given_labels
from sslspark.features.sequences import read_steps
from sslspark.features.supplement import Supplement
from sslspark.params import as_list, parameters
from sslspark.persistence.codec import dumps
from sslspark.persistence.location import folder_at
from sslspark.persistence.store import Folder, check_free, read_folder, write_folder
from sslspark.registry import CLASS_NAMES, METHODS
from sslspark.scores import UNLABELED, Scores
from sslspark.supervision.forms import LabelForm
from sslspark.supervision.hierarchy import Hierarchy
from sslspark.supervision.rules import LabelRules
from sslspark.supervision.tag_lists import NO_TAGS, is_list
from sslspark.supervision.task_labels import targets_of, vet_new_tags
from sslspark.supervision.tasks import CLASSES, NUMBER, TAGS
from sslspark.supervision.voters import Voters
from sslspark.table_corpus import TableCorpus

NO_FEATURES = "a model fitted on a graph without features cannot place new rows, so there is none to save"


@dataclass(frozen=True)
class TableModel:
    method: str  # as `method` names it
    parameters: dict[str, Any]
    model: Model | None
    featurizer: Featurizer
    columns: Columns
    classes: pa.Array
    label_type: pa.DataType
    marker: pa.Array  # the values that stand for no label
    attributes: dict[str, Any] = field(default_factory=dict)  # of the scikit-learn estimator, if one was fitted
    rules: LabelRules = LabelRules()
    vocabulary: Vocabulary | None = None
    voters: Voters | None = None
    hierarchy: Hierarchy | None = None
    supplement: Supplement | None = None
    form: LabelForm | None = None  # how a cell is read, unless it is a plain class

    @classmethod
    def of(cls, method: Any, model: Model | None, source: TableCorpus, vocabulary: Vocabulary | None) -> "TableModel":
        given = source.label_source
        return cls(
            *describe(method),
            model,
            source.featurizer,
            source.columns,
            source.classes,
            given.kind,
            given.marker,
            rules=given.rules,
            vocabulary=vocabulary,
            voters=source.settled.voters if source.settled else None,
            hierarchy=source.hierarchy,
            supplement=source.supplement,
            form=source.form,
        )

    @classmethod
    def load(cls, path: str | Path | Folder) -> "TableModel":
        folder = folder_at(path)
        return cls.inside(read_folder(folder), folder)

    @classmethod
    def inside(cls, content: dict[str, Any], folder: Folder) -> "TableModel":
        model = content.get("model")
        if not isinstance(model, cls):
            raise InputError(f"{folder.name} holds the settings of a Spark ML stage, not a fitted model")
        if model.method not in METHODS:
            raise InputError(f"the model {folder.name} is of the unknown method {model.method!r}; upgrade sslspark")
        return model

    def save(self, path: str | Path | Folder, overwrite: bool = False, **beside: Any) -> None:
        if self.model is None:
            raise InputError(NO_FEATURES)
        spark_class = f"sslspark.spark.{_class_name(self.method)}Model"
        write_folder(folder_at(path), {"model": self, **beside}, spark_class, overwrite)

    @property
    def task(self) -> str:
        return self.form.task if self.form else CLASSES

    @property
    def sequential(self) -> bool:
        """Whether a row's label depends on the rest of its sequence, so that sequences must be given whole."""
        return self.columns.has_steps and getattr(self.model, "takes_steps", False)

    @property
    def needed(self) -> list[str]:
        steps = [self.columns.sequence_col, self.columns.order_col] * self.sequential
        return list(dict.fromkeys([*self.columns.features, *(self.columns.rule_cols or []), *filter(None, steps)]))

    @property
    def label_col(self) -> str | None:
        """Where a table may have labels of its own, even if the fit took its labels from elsewhere."""
        name = self.columns.label_col or "label"
        return None if find_column(self.columns.features, name) else name

    def added_schema(self, schema: pa.Schema, outputs: Outputs) -> pa.Schema:
        """The columns to add to such a table. It is refused if it lacks a feature, or has one of their names."""
        self.find_columns(schema.names)
        return outputs.schema(schema.names, self.classes, self.typed_like(schema).label_type, self.task)

    def predict(self, table: pa.Table, outputs: Outputs | None = None, start: int = 0) -> pa.Table:
        """The table with the columns that `sslspark.label` adds. `start` rows came before it."""
        outputs = outputs or Outputs()
        added = self.added_schema(table.schema, outputs)
        block = self.block(table, start)
        scores, codes, classes = self.typed_like(table.schema).clamped(block, self.scores(block))
        return append_columns(table, outputs.columns(scores, codes, classes, added, self.hierarchy))

    def find_columns(self, names: Sequence[str]) -> dict[str, str]:
        """How a table spells each column that the model reads. It may lack the labels, the ids and the votes."""
        found = {name: require_column(names, name, "the model reads it") for name in self.needed}
        wanted = self.label_col, self.columns.id_col, *(self.columns.weak_cols or [])
        optional = {name: find_column(names, name) for name in wanted if name}
        return found | {name: spelt for name, spelt in optional.items() if spelt}

    def block(self, table: pa.Table, start: int = 0) -> TableBlock:
        found = self.find_columns(table.column_names)
        repeated = header_rows(table, found.get(self.label_col or ""), found.get(self.columns.id_col or ""))
        refuse_header_rows(start + repeated, table.column_names)
        own = table.select(list(found.values())).rename_columns(list(found))
        return TableBlock(own, start, self.columns.id_col if self.columns.id_col in found else None)

    def scores(self, block: TableBlock) -> Any:
        """The model's own probabilities, whatever labels the rows have, unless those are coarse."""
        if self.model is None:
            raise InputError(NO_FEATURES)
        if len(block) == 0:
            empty = sp.csr_matrix((0, len(self.classes)), dtype=np.float32)
            none = {TAGS: Tagged.certain(empty), NUMBER: Bounded.certain(np.zeros((0, 1)))}
            return none.get(self.task, Scores.blank(0, len(self.classes)))
        steps = [read_steps(block, self.columns)] if self.sequential else []
        votes = [self.voters.cast(block, self._labels(block))] if self.voters else []
        X = self.featurizer.transform(block)
        inputs = Supplemented(X, self.supplement.transform(block)) if self.supplement else X
        scores = self.model.scores(inputs, *steps, *votes)
        if self.task != CLASSES:
            return scores
        return self.vocabulary.temper(block, scores.normalised()) if self.vocabulary else scores.normalised()

    def clamped(self, block: TableBlock, scores: Any) -> tuple[Any, np.ndarray, pa.Array]:
        """The scores with the block's own labels made certain, and then as `given`."""
        if self.task == CLASSES:
            codes, classes = self.given(block)
            return scores.clamped(codes), codes, classes
        distinct = (labels := self._labels(block)).unique().drop_null()
        codes = (
            pc.index_in(labels, distinct).fill_null(UNLABELED).to_numpy()
            if len(distinct)
            else np.full(len(block), UNLABELED)
        )
        if self.task == TAGS:
            vet_new_tags(distinct, self.classes, self.rules)
        targets, tags = targets_of(self.task, distinct, self.classes)
        return scores.clamped(codes, targets.values), codes, tags

    def given(self, block: TableBlock) -> tuple[np.ndarray, pa.Array]:
        """Each row's given label as an index into the classes, and the classes, followed by any that are new."""
        labels = self._labels(block)
        if self.hierarchy:
            labels = without_marks(labels, self.hierarchy.parents.cast(labels.type))
        new = labels.take(where(pc.and_not(labels.is_valid(), pc.is_in(labels, self.classes))))
        classes = pa.concat_arrays([self.classes, new.unique()])
        return pc.index_in(labels, classes).fill_null(UNLABELED).to_numpy(), classes

    def _labels(self, block: TableBlock) -> pa.Array:
        if (name := self.label_col) is None or name not in block.table.column_names:
            return pa.nulls(len(block), self.classes.type)
        if self.form and self.task != CLASSES:
            return self.form.read_new(block.column(name))
        if is_list(block.table[name].type) or (self.form and is_text(block.table[name].type)):
            only = (self.form or LabelForm(CLASSES)).read(block.column(name))
            block = replace(block, table=block.table.set_column(block.table.column_names.index(name), name, only))
        return given_labels(block, name, self.classes, self.marker, self.rules)

    def with_columns(self, unlabeled: Any = None, accept_labels: bool = False, **columns: Any) -> "TableModel":
        """For tables that name a part differently, by the fields of `Columns`, or mark unlabeled rows otherwise."""
        named = {part: name for part, name in columns.items() if name is not None}
        changed = replace(self, columns=replace(self.columns, **named))
        if unlabeled is not None and self.form and self.task != CLASSES:
            marks = tuple(map(str, as_list(unlabeled)))
            said = NO_TAGS in marks or (self.form.empty_is_unlabeled and "" not in marks)
            changed = replace(changed, form=replace(self.form, unlabeled=marks, empty_is_unlabeled=said))
        elif unlabeled is not None:
            # As text where it must be, since a CSV file may mark a gap among numbers by a word.
            marker = marker_of(unlabeled, self.classes.type)
            if not all(len(marker_of(mark, self.classes.type)) for mark in as_list(unlabeled) if mark != ""):
                marker = marker_of(unlabeled, pa.large_string())
            rules = replace(self.rules, marks_are_classes=LabelRules.of(unlabeled=unlabeled).marks_are_classes)
            changed = replace(changed, marker=marker, rules=rules)
        if accept_labels:
            changed = replace(changed, rules=replace(changed.rules, accept=True))
        if not (sources := named.keys() & {"features_col", "feature_cols"}):
            return changed
        if not isinstance(self.featurizer, VectorColumn | NamedNumbers):
            raise InputError(f"the model reads the columns {self.columns.features}, so rename the input's to these")
        if len(sources) > 1:
            raise InputError("give only one of `features_col` and `feature_cols`")
        width, names = self.featurizer.n_features, named.get("feature_cols")
        if names is not None and len(names) != width:
            raise InputError(f"the model has {width:,} features, but `feature_cols` names {len(names):,}")
        vectors = VectorColumn(named.get("features_col", ""), width, getattr(self.featurizer, "sparse", False))
        roles = replace(changed.columns, features_col=named.get("features_col"), feature_cols=names)
        return replace(changed, featurizer=NamedNumbers(tuple(names)) if names else vectors, columns=roles)

    def typed_like(self, schema: pa.Schema) -> "TableModel":
        """Predicting in the type of the table's labels, if they are numbers that can spell every class."""
        name = self.label_col and find_column(schema.names, self.label_col)
        kind = schema.field(name).type if name and self.task == CLASSES else self.label_type
        if kind == self.label_type or self.hierarchy or not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
            return self
        classes = convert(self.classes, kind)
        if len(classes.drop_null().unique()) < len(classes):
            return self
        return replace(self, classes=classes, label_type=kind)


def describe(method: Any) -> tuple[str, dict[str, Any]]:
    """The method's name and parameters. A class that is not registered goes by its own name."""
    kind, names = type(method), {f"sslspark.methods.{path}": name for name, path in METHODS.items()}
    name = names.get(f"{kind.__module__}.{kind.__name__}", kind.__name__)
    return name, {part.name: getattr(method, part.name) for part in parameters(method)}


def check_saving(path: str | Path, method: Any, overwrite: bool, has_features: bool = True) -> None:
    """Refuse, before any work, a model that could not be saved at the end."""
    if not has_features:
        raise InputError(NO_FEATURES)
    name, settings = describe(method)
    _class_name(name)
    dumps(settings)
    check_free(folder_at(path), overwrite)


def _class_name(method: str) -> str:
    if method not in METHODS:
        raise InputError(f"{method} cannot be stored safely, because it is not one of sslspark's own methods")
    return CLASS_NAMES[method]
