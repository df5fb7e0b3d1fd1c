"""`fit`, `label` and `suggest_rows`."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

from sslspark.api.result import Result, open_gate, read_previous
from sslspark.api.signature import chosen_method, takes
from sslspark.api.summary import Summary
from sslspark.api.target_result import TargetResult
from sslspark.api.workspace import Workspace
from sslspark.data.columns import BECAUSE, listed_columns, refuse_clashes
from sslspark.decision.predictions import Outputs
from sslspark.errors import GateError, InputError
from sslspark.io.frames import from_arrow
from sslspark.io.overlaps import refuse_overlaps
from sslspark.io.sheets import check_sheet, write_sheet
from sslspark.io.storage import is_name
from sslspark.log import RunLog
from sslspark.methods.base import Method
from sslspark.options import Options, keywords_of
from sslspark.persistence.cache import StageCache
from sslspark.persistence.model import NO_FEATURES, check_saving
from sslspark.persistence.stages import prepared
from sslspark.pipeline import label_tables, represent, seeded, solve
from sslspark.quality.assessment import Assessment, cross_validated
from sslspark.quality.causes.explanation import with_explanations
from sslspark.quality.gate import NEEDS_OTHER, Gate
from sslspark.quality.others import find_others
from sslspark.quality.previous import held_steady
from sslspark.quality.report import Report, check_report
from sslspark.quality.worksheet import make_worksheet
from sslspark.registry import DEFAULT_METHOD
from sslspark.supervision.tasks import CLASSES, NUMBER


@takes("label")
def fit(table: Any, method: str | Method = DEFAULT_METHOD, *, options: Options, log: RunLog, params: dict) -> Result:
    """Label every row of a table that has few labels, and say how far to trust the result.

    The table is a pandas, Polars, Arrow or Spark one, or the name of a file, folder, URL or catalog table; so is each
    further table among the keywords. `method` is a name or an estimator, and any other keyword is its parameter.

    >>> import pyarrow as pa
    >>> table = pa.table({"x": [0.0, 0.1, 0.2, 5.0, 5.1, 5.2], "label": ["a", None, None, None, None, "b"]})
    >>> run = fit(table, n_neighbors=2)
    >>> run.table["prediction"].to_pylist(), run.summary["counts"]["inferred"]
    (['a', 'a', 'a', 'b', 'b', 'b'], 4)
    """
    return _fit(table, method, params, options, log)[0]


@takes("label")
def label(table: Any, method: str | Method = DEFAULT_METHOD, *, options: Options, log: RunLog, params: dict) -> Any:
    """As `fit`, but gives only the table, with `prediction`, `confidence` and `label_source` added to every row.

    With `report=True` it gives the pair (table, report).
    """
    run, report = _fit(table, method, params, options, log)
    with run:
        return (run.table, report) if options.report is True else run.table


@takes("suggest")
def suggest_rows(
    table: Any, method: str | Method = DEFAULT_METHOD, *, options: Options, log: RunLog, params: dict
) -> Any:
    """A sheet of the rows most worth labelling. Fill in its `label`, and pass it to `fit` as `labels`.

    The table may have no labels yet. The sheet also lists given labels that look wrong, and carries those of `labels`.
    """
    if options.output:
        check_sheet(options.output, options.overwrite)
    estimator, scores, others = chosen_method(method, params, options), None, None
    held_out: Any = None
    with Workspace(table, options, log) as workspace:
        source = represent(*workspace.read_corpus(for_labelling=False, **estimator._intake), log)
        source = replace(source, corpus=seeded(source.corpus, estimator.random_state))
        if source.supervision.can_teach and source.supervision.task != CLASSES:
            scores, _, diagnostics = solve(estimator, source.corpus)
            held_out = diagnostics.held_out_targets
        elif source.supervision.can_teach:
            scores, _, diagnostics = solve(estimator, source.corpus)
            held_out = cross_validated(
                Assessment.of(diagnostics, []), estimator, source.corpus, baseline=False
            ).held_out
            others = find_others(source, scores)
        sheet = make_worksheet(source, scores, held_out, others, options.budget, options.show_cols)
    if options.output:
        offered = (source.inputs.weak.allowed or source.classes.to_pylist()) * (source.supervision.task != NUMBER)
        write_sheet(sheet, options.output, options.overwrite, offered)
    return from_arrow(sheet, table)


def _fit(
    table: Any, method: Any, params: dict[str, Any], options: Options, log: RunLog
) -> tuple[Result, Report | None]:
    if isinstance(options.min_recall, Real) and options.audit_file is None and not options.command_line:
        # The gate has nothing to measure a recall on, so it is the neighbour search's.
        params, options = {"min_recall": options.min_recall} | params, replace(options, min_recall=None)
    settings = options.command_line or {name: getattr(options, name) for name in keywords_of("label")}
    summary = Summary(options, log, {"input": table, "method": method, **settings})
    refuse_overlaps({**settings, "input": table}, ["summary"])
    with summary.written(), ExitStack() as stack:
        estimator = chosen_method(method, params, options)
        summary.parameters = estimator.get_params(deep=False)
        refuse_overlaps({**settings, "input": table}, ["report"])
        _refuse_early(estimator, options)
        workspace = stack.enter_context(Workspace(table, options, log))
        summary.engine = workspace.engine
        if options.output:
            workspace.check_output(options.output, options.overwrite)
        if options.save_model:
            has_features = options.edges is None or estimator.blends_inputs
            check_saving(options.save_model, estimator, options.overwrite, has_features)
        tables, inputs = workspace.read_corpus(raw_text=estimator._reads_text, **estimator._intake)
        columns = inputs.resolve(names := tables.map(lambda part: part.column_names).first())
        if options.save_model and not columns.features:
            raise InputError(NO_FEATURES)
        listed_columns(names, options.report_cols or [], "`report_cols`")
        refuse_clashes(names, [options.output_prefix + BECAUSE] * options.explain)
        checked = None if options.checked is None else workspace.small(options.checked)
        previous = read_previous(workspace, columns, options)
        gate = open_gate(workspace, columns, options, previous)
        if options.steady and not previous:
            log.warn("`steady` was skipped, as there is no previous run")
        hold = (
            partial(held_steady, previous=previous, least=options.min_confidence)
            if options.steady and previous
            else None
        )
        cache = StageCache(log, *(prepared(name, workspace.engine) for name in (options.stages, options.save_graph)))
        vet = partial(_refuse_for_task, options, gate)
        labelled = label_tables(tables, inputs, estimator, options.part(Outputs), log, cache, hold, vet)
        if options.explain:
            with log.stage("explain"):
                labelled = with_explanations(labelled, options.output_prefix + BECAUSE)
        run = (Result if labelled.source.supervision.task == CLASSES else TargetResult)(
            workspace, estimator, labelled, summary
        )
        stack.pop_all()
        stack.push(lambda kind, *_: run.close() if kind not in (None, GateError) else None)
        report = run.report(options.report_cols, checked) if options.report else None
        if gate:
            run._enforce(gate, log)
        if options.output:
            run.write(options.output, options.overwrite, options.verbatim)
        for name, part in ((options.save_model, labelled.model), (options.report, report)):
            if is_name(name) and part:
                with log.stage("write"):
                    part.save(name, options.overwrite)
                summary.published.append(str(name))
    return run, report


def _refuse_early(method: Method, options: Options) -> None:
    Gate.of(options)
    if options.max_other is not None and options.other is None:
        raise InputError(NEEDS_OTHER)
    if options.report:
        check_report(options.report if is_name(options.report) else None, options.overwrite)
    elif options.report_cols or options.checked is not None:
        raise InputError("`report_cols` and `checked` are for the report; give `report` too")
    if method._reads_text and (options.report or options.stages):
        raise InputError("a report and saved stages need the rows' features, which a learner of raw text keeps inside")
    if (options.sequence_col or options.order_col) and not method.takes_sequences:
        raise InputError(f"{type(method).__name__} has no use for `sequence_col` or `order_col`; the method hmm has")


def _refuse_for_task(options: Options, gate: Gate | None, task: str) -> None:
    if gate:
        gate.require(task)
    if task != CLASSES and (options.steady or options.explain):
        raise InputError("`steady` and `explain` are for classes, not for tags or a number")
    if task != NUMBER and options.coverage is not None:
        raise InputError("`coverage` is of a number's intervals; if the labels are numbers, pass `task='number'`")
