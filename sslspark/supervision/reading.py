"""A table's supervision: its labels and those of separate tables, as classes, tags or numbers, and any votes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import TableBlock, is_text, plain
from sslspark.data.columns import Columns
from sslspark.data.values import tidy
from sslspark.engine import Blocks
from sslspark.engine.blocks import add
from sslspark.errors import InputError
from sslspark.log import RunLog
from sslspark.registry import require_task
from sslspark.supervision.exports import as_listed
from sslspark.supervision.forms import LabelForm, LabelSurvey, survey_labels
from sslspark.supervision.listed import listed_parts
from sslspark.supervision.rules import LabelRules, class_name, some_names
from sslspark.supervision.sources import LabelSource
from sslspark.supervision.tag_lists import is_list, separator_of, spelt_tags
from sslspark.supervision.targets import Supervision
from sslspark.supervision.task_labels import NO_CLASSES, refuse_many_tags, tag_sets_of, targets_of, vetted_tags
from sslspark.supervision.tasks import CLASSES, NUMBER, TAGS, are_codes
from sslspark.supervision.weak import Settled, WeakSources

Part = tuple[pa.Array, pa.ChunkedArray]  # a separate table's ids and labels


@dataclass(frozen=True, kw_only=True)
class LabelInputs:
    """What the user gives and says about the labels, and what the method can take."""

    unlabeled: Any = None
    labels: Sequence[pa.Table] = ()  # of ids and labels; a later one wins
    weak: WeakSources = field(default_factory=WeakSources)
    weighs: bool = False  # the method weighs such sources; otherwise the classes only say which labels are allowed
    accept_labels: bool = False  # labels that look like mistakes are meant
    task: str = "auto"
    only_classes: str | None = None  # the method's name, if it takes no other task


class Labels(NamedTuple):
    classes: pa.Array  # or the tags
    source: LabelSource
    supervision: Supervision
    settled: Settled | None  # if there is more than trusted labels
    form: LabelForm | None


def read_labels(
    ids: Blocks[TableBlock],
    blocks: Blocks[TableBlock],
    header: TableBlock,
    survey: LabelSurvey,
    n_rows: int,
    columns: Columns,
    inputs: LabelInputs,
    log: RunLog,
) -> Labels:
    """`ids` are the `blocks` with only their ids, labels and votes. The `survey` is of the table's own labels."""
    parts, weak = (
        list(listed_parts([as_listed(table, blocks, columns, log) for table in inputs.labels], columns)),
        inputs.weak,
    )
    rules = LabelRules.of(weak.allowed, inputs.accept_labels, inputs.unlabeled, weak.other)
    untyped, unlabeled = weak.label_type(header.table.schema, columns), inputs.unlabeled
    form, kind = _form(header, survey, parts, n_rows, columns, inputs)
    task = form.task if form else CLASSES
    if form:
        parts, form = (
            [_read_part(*part, form) for part in parts],
            replace(form, separator=separator_of(survey.cells)) if survey.cells else form,
        )
        header, ids = _read(header, form, columns.label_col), ids.map(_read, form=form, name=columns.label_col).keep()
    if task == CLASSES:
        source = LabelSource.of(header, columns, unlabeled, parts, rules, untyped).spelt_like(ids)
    else:  # the form has already taken out the marks for no label
        exact, untyped = LabelRules(marks_are_classes=True), pa.float64() if task == NUMBER else pa.large_string()
        source = replace(LabelSource.of(header, columns, None, parts, exact, untyped), task=task)
    given, counts = source.survey(ids, n_rows, unlabeled is not None, log)
    if task == CLASSES:
        settled = _settled(inputs, weak, ids, columns, given, log)
        distinct = classes = settled.classes if settled else given
        counts, targets = np.append(counts, [0])[pc.index_in(classes, given).fill_null(-1).to_numpy()], None
    else:
        assert form
        settled, classes = _settled_tags(form, kind, given, counts, rules, inputs, ids, columns, log)
        distinct, targets = given, targets_of(task, given, classes)[0]
        source = replace(source, kind=pa.list_(kind) if task == TAGS else pa.float64())
    votes = settled and blocks.map(lambda block, own: settled.voters.cast(block, source.read(own)[0]), ids)
    labels, evidence = (
        ids.map(source.codes, classes=distinct).keep(),
        settled.evidence(votes, log) if settled and votes else None,
    )
    supervision = Supervision(np.array(classes.to_pylist()), labels, counts, evidence, targets)
    return Labels(classes, source if task == CLASSES else replace(source, rules=rules), supervision, settled, form)


def _form(
    header: TableBlock, survey: LabelSurvey, parts: list[Part], n_rows: int, columns: Columns, inputs: LabelInputs
) -> tuple[LabelForm | None, pa.DataType]:
    """And the type of a tag."""
    own = [header.table[columns.label_col].type] * bool(survey.n_filled) if columns.label_col else []
    kind = next(iter([*own, *(labels.type for _, labels in parts if labels.null_count < len(labels))]), pa.null())
    for _, labels in parts:
        survey = LabelSurvey(*add(survey, survey_labels(labels)))
    weak, task = inputs.weak, inputs.task
    if task == "auto" and any(_lists_names(header.table[name].type) for name in columns.weak_cols or []):
        task = TAGS
    cells = set(map(class_name, survey.cells))
    if task == "auto" and (
        (inputs.accept_labels and is_text(kind)) or cells & set(map(class_name, weak.allowed or ()))
    ):
        task = CLASSES  # whatever the cells look like
    is_categorical = pa.types.is_dictionary(kind) or (is_text(kind) and are_codes(survey.cells))
    has_classes = (
        inputs.only_classes
        or inputs.accept_labels
        or weak.taxonomy
        or weak.rules
        or columns.weak_cols
        or is_categorical
    )
    form = LabelForm.of(task, survey, n_rows, inputs.unlabeled, columns.decimal_mark, not has_classes)
    if form and form.task != CLASSES:
        require_task(inputs.only_classes, form.task)
    return form, form.kind(kind) if form else kind


def _lists_names(kind: pa.DataType) -> bool:
    return is_list(kind) and not pa.types.is_floating(kind.value_type)


def _read(block: TableBlock, form: LabelForm, name: str | None) -> TableBlock:
    if name is None:
        return block
    place = block.table.column_names.index(name)
    return replace(block, table=block.table.set_column(place, name, form.read(block.column(name))))


def _read_part(ids: pa.Array, labels: pa.ChunkedArray, form: LabelForm) -> Part:
    """A table may list a row's tags on several lines."""
    read = form.read(plain(labels))
    if form.task == TAGS and len(tidy(ids).unique()) < len(ids):
        merged: dict[Any, set[str]] = {}
        for identity, tags in zip(ids.filter(read.is_valid()).to_pylist(), tag_sets_of(read.drop_null()), strict=True):
            merged.setdefault(identity, set()).update(tags)
        ids, read = pa.array(merged, ids.type), pa.array((spelt_tags(sorted(t)) for t in merged.values()), read.type)
    return ids, pa.chunked_array([read])


def _settled_tags(
    form: LabelForm,
    kind: pa.DataType,
    given: pa.Array,
    counts: np.ndarray,
    rules: LabelRules,
    inputs: LabelInputs,
    ids: Blocks[TableBlock],
    columns: Columns,
    log: RunLog,
) -> tuple[Settled | None, pa.Array]:
    weak = inputs.weak
    if weak.other is not None:
        raise InputError("`other` is for classes; with tags, a row that fits none gets an empty list")
    if form.task == NUMBER:
        if weak.taxonomy or weak.rules or columns.weak_cols:
            raise InputError("`classes`, `rules` and `weak_cols` are for classes and tags, not for `task='number'`")
        return None, NO_CLASSES
    if form.empty_is_unlabeled and "[]" not in form.unlabeled:
        log.warn(form.reading)
    tags = vetted_tags(given, counts, plain(pa.chunked_array([], kind)).type, rules)
    flat = replace(weak, taxonomy=weak.taxonomy and replace(weak.taxonomy, parents={}), are_tags=True)
    settled = _settled(inputs, flat, ids, columns, tags, log)
    refuse_many_tags(len(tags := settled.classes if settled else tags))
    return settled, tags


def _settled(
    inputs: LabelInputs, weak: WeakSources, ids: Blocks[TableBlock], columns: Columns, given: pa.Array, log: RunLog
) -> Settled | None:
    settled = None
    if inputs.weighs and (weak.taxonomy or weak.rules or weak.other is not None or columns.weak_cols):
        settled = weak.settle(ids, columns, given, log)
    if weak.taxonomy:
        found = set(map(class_name, (settled.classes if settled else given).to_pylist()))
        if coarse := sorted(found & weak.taxonomy.families.keys()):
            raise InputError(f"only the default method learns from coarse labels, such as {coarse[0]!r}")
        if unused := [name for name in weak.taxonomy.leaves if name not in found]:
            log.warn(
                f"{len(unused):,} of the classes have no labelled row, so no row will get them: "
                f"{some_names(sorted(unused))}"
            )
    return None if settled is None or settled.is_plain else settled
