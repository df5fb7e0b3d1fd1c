"""What a fit returns."""

import os
import weakref
from dataclasses import replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa

from sslspark.api.display import class_table, summary_text
from sslspark.api.signature import takes
from sslspark.api.summary import Summary
from sslspark.api.workspace import Workspace
from sslspark.data.blocks import append_columns
from sslspark.data.columns import OUTPUT_COLUMNS, Columns, listed_columns
from sslspark.decision.predictions import Outputs
from sslspark.engine import Blocks
from sslspark.errors import GateError, InputError, Status
from sslspark.features.featurizers import encoder_of
from sslspark.io.frames import from_arrow
from sslspark.io.overlaps import is_same
from sslspark.io.storage import is_name, locate
from sslspark.log import RunLog
from sslspark.methods.base import Method
from sslspark.options import OPTIONS, Options
from sslspark.persistence.estimators import as_estimator
from sslspark.pipeline import Labelled, seeded
from sslspark.quality.assessment import NOT_TRIED, Assessment, Counts, cross_validated
from sslspark.quality.audit import Audit, OtherOutputError
from sslspark.quality.causes.explanation import explained
from sslspark.quality.gate import Gate
from sslspark.quality.inferred import look_up, numbers_of
from sslspark.quality.limits import Check
from sslspark.quality.others import find_others
from sslspark.quality.previous import published
from sslspark.quality.report import Report
from sslspark.quality.suspects import Suspects, find_suspects
from sslspark.quality.targets.measures import Figure, figure_table
from sslspark.quality.worksheet import make_worksheet
from sslspark.table_corpus import TableCorpus

SOURCE_COLUMNS = pa.schema(
    {"source": pa.string(), "coverage": pa.float64(), "used": pa.bool_(), "label": pa.string(), "votes": pa.int64()}
    | {"conflicts": pa.float64(), "reliability": pa.float64(), "checked": pa.int64(), "right": pa.int64()}
)


class Result:
    """A labelled table, how far to trust it, and what can be done next. Its tables are of the kind that was fitted.

    It holds the corpus's features until it is closed, leaves a `with` statement or is no longer referred to.

    Attributes
    ----------
    table
        The input with `prediction`, `confidence` and `label_source`.
    model
        A fitted estimator, to `save` or to pass to `sslspark.predict`.
    summary
        The dictionary that `summary="FILE.json"` writes.
    accuracy, interval
        The estimate for the inferred rows and its 95% interval; None if the labels allow none.
    measures
        A table of the task's estimates with their 95% limits, such as the F1 of tags or the error of a number.
    per_class
        Each class's precision and recall, with their 95% limits.
    suspects
        Given labels that look wrong, the most doubtful first.
    sources
        For each weak source and each label that it voted for: its votes, conflicts and reliability.
    """

    def __init__(self, workspace: Workspace, method: Method, labelled: Labelled, summary: Summary):
        self._workspace, self._method, self._labelled = workspace, method, labelled
        self._log, self._summary = summary.log, summary
        summary.columns, summary.diagnostics = labelled.source.column_account, labelled.diagnostics
        summary.encoder = encoder_of(labelled.source.featurizer)
        self._assess()
        self.close = weakref.finalize(self, workspace.__exit__, None, None, None)

    def _assess(self) -> None:
        labelled, summary = self._labelled, self._summary
        self._counts = summary.counts = Counts.of(labelled.source, labelled.scores, summary.options.part(Outputs))
        classes = labelled.source.classes.to_pylist()
        summary.assessment = Assessment.of(labelled.diagnostics, classes, self._counts.n_given > 0)
        summary.others = find_others(labelled.source, labelled.scores)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return summary_text(self._title, self._summary, self._counts, self._assessment)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    @cached_property
    def table(self) -> Any:
        typed_like = None if self._source.form else self._source.columns.label_col
        return self._workspace.extended(self._rows, self._labelled.schema, typed_like)

    @cached_property
    def model(self) -> Method:
        return as_estimator(self._labelled.model, type(self._method))

    @property
    def summary(self) -> dict[str, Any]:
        failed = any(check.passed is False for check in self._summary.checks)
        return self._summary.content(Status.GATE_FAILED if failed else Status.SUCCEEDED)

    @property
    def accuracy(self) -> float | None:
        return figure.value if (figure := self._figures().get("accuracy")) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return (figure.low, figure.high) if (figure := self._figures().get("accuracy")) else None

    @property
    def measures(self) -> Any:
        return from_arrow(figure_table(list(self._figures().values())), self._workspace.table)

    @property
    def per_class(self) -> Any:
        estimate = self._validated().estimate
        return from_arrow(class_table(estimate.per_class() if estimate else []), self._workspace.table)

    @property
    def suspects(self) -> Any:
        held_out, source = self._validated().held_out, self._source
        found = find_suspects(held_out) if held_out else Suspects(*np.zeros((4, 0), int))
        labels = {"label": source.classes.take(found.given), "likely": source.classes.take(found.likely)}
        added = pa.table({**labels, "confidence": found.confidence.astype(float)})
        return from_arrow(append_columns(look_up(source.blocks, found.numbers, []), added), self._workspace.table)

    @property
    def sources(self) -> Any:
        rows = [
            {name: account[name] for name in ("source", "coverage", "used")} | figures
            for account in self._labelled.diagnostics.sources or []
            for figures in account["classes"]
        ]
        return from_arrow(pa.Table.from_pylist(rows, SOURCE_COLUMNS), self._workspace.table)

    def report(self, report_cols: Any = None, checked: Any = None) -> Report:
        """One page, which a notebook displays and its `save` writes. `checked` is an audit sheet of these labels."""
        from sslspark.quality.report import findings, page  # matplotlib is slow to import

        source, scores, log = self._source, self._labelled.scores, self._log
        shown = listed_columns(source.schema.names, report_cols or [], "`report_cols`")
        if not (source.columns.id_col or source.inputs.ordered):
            log.warn("the report names rows by their place, which Spark does not keep; name an id with `id_col`")
        with log.stage("report"), source.corpus.engine.scope():
            # A report weighs thresholds, so it looks at the labels before any is applied.
            outputs, id_col = Outputs(output_prefix=source.columns.output_prefix), source.columns.id_col
            schema = outputs.schema([], source.classes, source.classes.type)
            added = scores.map(outputs.columns, source.supervision.labels, classes=source.classes, schema=schema)
            ids = source.blocks.map(lambda block: block.table.select([id_col] if id_col else []))
            rows, least = ids.map(append_columns, added).keep(), self._counts.min_confidence
            audit = drawn = Audit.of(rows, id_col, outputs.output_prefix)
            if checked is not None and source.reordering:  # the sheet was drawn from the rows in their stored order
                drawn = Audit.of(source.reordering.restored(rows), id_col, outputs.output_prefix)
            if checked is not None:
                try:
                    sheet = self._workspace.small(checked)
                    estimate = drawn.narrowed(sheet, least).estimate(sheet, log)
                    self._summary.assessment = replace(self._assessment, audit=estimate)
                    audit = audit.narrowed(sheet, least)
                except OtherOutputError as error:
                    log.warn(f"the report leaves out the audit: {error}")
            name = type(self._method).__name__
            found = findings.gather(
                name,
                self._labelled,
                audit,
                self._counts,
                self._validated(),
                self._summary.others,
                shown,
                self._summary.options.explain,
            )
            return Report(page.render(replace(found, spelt=self._summary.options.spelt)))

    def suggest(self, budget: int = 100, show_cols: Any = None) -> Any:
        """As `sslspark.suggest_rows`, without another fit."""
        OPTIONS["budget"].checked(budget, "`budget`")
        source = replace(self._source, corpus=seeded(self._source.corpus, self._method.random_state))
        sheet = make_worksheet(source, self._labelled.scores, self._held_out(), self._summary.others, budget, show_cols)
        return from_arrow(sheet, self._workspace.table)

    def explain(self, ids: Any) -> Any:
        """What lies behind the predictions for these rows, which without ids are counted from 1.

        Each gets lists of the `labelled_rows`, the `votes`, and the `terms` or columns' values that do most for its
        likeliest class, and all of it in words under `because`.
        """
        source, labelled = self._source, self._labelled
        numbers = numbers_of(source.blocks, ids)
        distinct, places = np.unique(numbers, return_inverse=True)
        with source.corpus.engine.scope():
            outcomes = source.blocks.map(
                lambda block, added: added.select([0, 1]).filter(np.isin(block.numbers, distinct)), labelled.added
            )
            found = pa.concat_tables(outcomes.map(append_columns, explained(labelled, distinct)).collect())
        return from_arrow(
            append_columns(look_up(source.blocks, numbers, []), found.take(places)), self._workspace.table
        )

    @takes("gate")
    def check(self, *, options: Options, log: RunLog) -> Any:
        """Apply the quality gate: raises `GateError` if a limit is missed, or gives the checks as a table."""
        workspace, columns = self._workspace, self._source.columns
        if not (gate := open_gate(workspace, columns, options, read_previous(workspace, columns, options))):
            raise InputError("give a limit, such as `min_accuracy` with `audit_file`")
        self._enforce(gate, log)
        names = ("name", "limit", "value", "passed", "finding")
        checks = {name: [getattr(check, name) for check in self._summary.checks] for name in names}
        return from_arrow(pa.table(checks), self._workspace.table)

    def write(self, output: str | Path, overwrite: bool = False, verbatim: bool = False) -> None:
        """To a file; on Spark, also to a folder of parts, a URL or table:NAME. Nothing changes until it is whole."""
        self._workspace.check_output(output, overwrite)
        options = Options(overwrite=overwrite, verbatim=verbatim)
        self._summary.guarded_cells = self._workspace.write(self._rows, output, options)
        self._summary.published.append(str(output))

    @property
    def _rows(self) -> Blocks[pa.Table]:
        return self._source.extended(self._labelled.added)

    @property
    def _assessment(self) -> Assessment:
        return cast(Assessment, self._summary.assessment)

    @property
    def _title(self) -> str:
        return f"{self._labelled.model.method} on the {self._workspace.engine.name} engine"

    def _figures(self) -> dict[str, Figure]:
        estimate = self._validated().estimate
        return {"accuracy": Figure("accuracy", estimate.accuracy, *estimate.interval())} if estimate else {}

    def _held_out(self) -> Any:
        return self._validated().held_out

    def _checks(self, gate: Gate, log: RunLog) -> list[Check]:
        return gate.check(self._labelled, log, self._summary.others)

    def _validated(self) -> Assessment:
        """A method that left no out-of-fold predictions is cross-validated when they are first needed."""
        if self._assessment.untested == NOT_TRIED:
            self._summary.assessment = cross_validated(self._assessment, self._method, self._source.corpus)
        return self._assessment

    @property
    def _source(self) -> TableCorpus:
        if not self.close.alive:
            raise InputError("this result is closed; fit again")
        return self._labelled.source

    def _enforce(self, gate: Gate, log: RunLog) -> None:
        gate.require(self._source.supervision.task)
        with self._log.stage("gate"):
            self._summary.checks = self._checks(gate, log)
        if failed := dict.fromkeys(check.finding for check in self._summary.checks if check.passed is False):
            error = GateError(f"the quality gate failed, so nothing was published: {'; '.join(failed)}")
            error.result = self
            raise error


def open_gate(
    workspace: Workspace, columns: Columns, options: Options, previous: Blocks[pa.Table] | None
) -> Gate | None:
    """With the tables that it measures against."""
    if not (gate := Gate.of(options)):
        return None
    if options.audit_file is not None and not (columns.id_col or workspace.ordered):
        raise InputError("Spark does not keep the order of this table's rows, so `audit_file` needs ids (`id_col`)")
    with workspace.log.stage("gate"):
        return gate.against(
            None if options.audit_file is None else workspace.small(options.audit_file), previous, columns
        )


def read_previous(workspace: Workspace, columns: Columns, options: Options) -> Blocks[pa.Table] | None:
    """The previous run's labels, if there was one and an option needs them."""
    matching = "`steady`" if options.steady else "`max_changed`" if options.max_changed is not None else None
    if not matching and options.max_share_shift is None:
        return None
    if matching and not columns.id_col:
        raise InputError(f"{matching} matches rows by id; name a column of ids with `id_col`")
    id_col, prefix = columns.id_col if matching else None, columns.output_prefix
    with workspace.log.stage("read"), workspace.engine.scope() as results:
        if (tables := _previous(workspace, options, [id_col, prefix + OUTPUT_COLUMNS[0]])) is None:
            return None
        results.append(tables.map(published, id_col=id_col, prefix=prefix).keep())
    return results[0]


def _previous(workspace: Workspace, options: Options, names: list[Any]) -> Blocks[pa.Table] | None:
    """Only the job's own output may be missing, as on its first run. A mistyped name must not open the gate."""
    previous, output = options.previous, options.output
    if previous is not None and not (output and is_name(previous) and is_same(str(previous), str(output))):
        return workspace.blocks(previous, names)
    if not output:
        raise InputError("`steady`, `max_share_shift` and `max_changed` need the run to compare with, as `previous`")
    if os.path.isdir(output) and not os.listdir(output):  # made ready for the first run
        return None
    try:
        locate(workspace.engine, str(output)).check_output(overwrite=False)
    except InputError:  # its other checks have passed already, so it exists
        return workspace.blocks(output, names)
    return None
