"""The main job on any engine: Arrow blocks with few labels in, a prediction for every row out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from sslspark.corpus import UNLABELED
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.journal import Journal
from sslspark.quality.assessment import Assessment
from sslspark.saving.model import TableModel
from sslspark.scores import Scores
from sslspark.tables.columns import listed_columns, refuse_clashes
from sslspark.tables.corpus import Inputs, TableCorpus, read_corpus
from sslspark.tables.memory import refuse_beyond_memory
from sslspark.tables.predictions import (
    append_columns,
    check_min_confidence,
    decide,
    new_columns,
    output_names,
    output_schema,
)
from sslspark.tables.vocabulary import Vocabulary

if TYPE_CHECKING:  # Spark's workers import this module, and have no use for scikit-learn
    from sslspark.methods.base import Method
    from sslspark.quality.report import Report


@dataclass(frozen=True)
class ReportRequest:
    columns: Sequence[str] | None = None  # to show beside each row's id
    checked: pa.Table | None = None  # an audit of the same labels

    def resolve(self, names: Sequence[str]) -> list[str]:
        return listed_columns(names, self.columns or [], "--report-cols")


@dataclass(frozen=True)
class Job:
    method: "Method"
    inputs: Inputs = field(default_factory=Inputs)
    probabilities: bool = False
    min_confidence: float = 0.0
    report: ReportRequest | None = None
    stages: str | Path | None = None  # a folder for the finished stages
    save_graph: str | Path | None = None  # a folder for the graph alone

    def __post_init__(self) -> None:
        check_min_confidence(self.min_confidence)


@dataclass(frozen=True)
class Labelled:
    added: Blocks[pa.Table]  # the new columns, aligned with the input's blocks
    schema: pa.Schema  # of `added`
    summary: dict[str, Any]
    model: TableModel
    report: "Report | None" = None

    def beside(self, tables: Blocks[pa.Table]) -> Blocks[pa.Table]:
        return tables.map(append_columns, self.added)


def label_tables(tables: Blocks[pa.Table], job: Job, journal: Journal) -> Labelled:
    raw_text = getattr(job.method, "reads_text", False)
    if raw_text and (job.report or job.stages):
        raise InputError("a report and saved stages need the rows' features, which a learner of raw text keeps inside")
    if job.inputs.columns.has_steps and not job.method.takes_sequences:
        raise InputError(f"{type(job.method).__name__} has no use for --sequence-col or --order-col; --method hmm has")
    stages = None
    if job.stages or job.save_graph:
        from sslspark.stages.runner import Stages

        stages = Stages(tables.engine, journal, job.stages, job.save_graph)
    with tables.engine.scope() as results:
        with journal.stage("features"):
            source = read_corpus(tables, replace(job.inputs, raw_text=raw_text), journal, stages)
        corpus, classes, kind = source.corpus, source.classes, source.label_type
        names = output_names(source.columns.output_prefix, classes if job.probabilities else classes[:0])
        refuse_clashes(source.schema.names, names)
        if job.probabilities and not tables.engine.distributed:
            refuse_beyond_memory(4 * corpus.n_rows * corpus.n_classes, "--probabilities")
        shown = job.report.resolve(source.schema.names) if job.report else []
        if job.report and not (source.columns.id_col or job.inputs.ordered):
            journal.warn("the report names rows by their place, which Spark does not keep; name an id with --id-col")
        scores, model = stages.solve(job.method, corpus, source.edges) if stages else job.method.learn(corpus)
        with journal.stage("solve"):
            if vocabulary := Vocabulary.fit(source.featurizer, source.blocks, corpus):
                scores = source.blocks.map(vocabulary.temper, scores).map(Scores.settled, corpus.labels).keep()
            added = scores.map(
                new_columns, corpus.labels, classes=classes, kind=kind, names=names, least=job.min_confidence
            ).keep()
            results.append(added)
            predicted, abstained = scores.map(_count, n_classes=corpus.n_classes, least=job.min_confidence).sum()
        summary = {
            "rows": corpus.n_rows,
            "given": dict(zip(classes.to_pylist(), corpus.label_counts.tolist(), strict=True)),
            "predicted": dict(zip(classes.to_pylist(), predicted.tolist(), strict=True)),
            "without_label": corpus.n_rows - int(predicted.sum()),
            "min_confidence": job.min_confidence,
            "abstained": abstained,
            "assessment": Assessment.of(journal.facts, classes.to_pylist()),
        }
        report = None
        if job.report:
            with journal.stage("report"):
                summary["assessment"], report = _report(job.method, job.report.checked, shown, source, scores, summary)
    saved = TableModel.of(job.method, model, source, vocabulary)
    return Labelled(added, output_schema(names, kind), summary, saved, report)


def _report(
    method: "Method",
    checked: pa.Table | None,
    shown: list[str],
    source: TableCorpus,
    scores: Blocks[Scores],
    summary: dict[str, Any],
) -> "tuple[Assessment, Report]":
    from sslspark.quality.audit import Audit, OtherOutputError
    from sslspark.quality.report import Report, findings, page

    # A report weighs thresholds, so it looks at the labels before any is applied.
    classes, id_col, prefix = source.classes, source.columns.id_col, source.columns.output_prefix
    names = output_names(prefix, classes[:0])
    added = scores.map(new_columns, source.corpus.labels, classes=classes, kind=classes.type, names=names, least=0)
    ids = source.blocks.map(lambda block: block.table.select([id_col] if id_col else []))
    audit = Audit.of(ids.map(append_columns, added).keep(), id_col, prefix)
    assessment, journal = summary["assessment"], source.corpus.journal
    if checked is not None:
        try:
            narrowed = audit.narrowed(checked, summary["min_confidence"])
            audit, assessment = narrowed, replace(assessment, audit=narrowed.estimate(checked, journal))
        except OtherOutputError as error:
            journal.warn(f"the report leaves out the audit: {error}")
    assessment = findings.with_folds(assessment, method, source.corpus)
    found = findings.gather(type(method).__name__, source, scores, audit, {**summary, "assessment": assessment}, shown)
    return assessment, Report(page.render(found))


def _count(scores: Scores, n_classes: int, least: float) -> tuple[np.ndarray, int]:
    """The rows in each class, and those that have evidence but too little."""
    winners, confidence = decide(scores, least)
    decided = winners != UNLABELED
    return np.bincount(winners[decided], minlength=n_classes), int(np.count_nonzero(confidence[~decided]))
