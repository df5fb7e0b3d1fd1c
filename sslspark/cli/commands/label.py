"""Label every row of a table that has few labels."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sslspark.cli.arguments import (
    add_engine_arguments,
    add_method_arguments,
    add_prediction_arguments,
    chosen_method,
    require_output,
)
from sslspark.cli.gating import add_gate_arguments, chosen_gate, read_references
from sslspark.cli.inputs import add_input_arguments, open_input
from sslspark.cli.outputs import SHARED, WRITTEN, refuse_overlaps
from sslspark.cli.summary import print_summary
from sslspark.cli.writing import add_verbatim_argument, write_output
from sslspark.errors import InputError, without_credentials

if TYPE_CHECKING:
    from sslspark.cli.record import Record
    from sslspark.workflows.labelling import ReportRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    group = parser.add_argument_group("output")
    group.add_argument(
        "--output",
        metavar="OUT",
        help="a .parquet, .csv, .tsv or .jsonl file; on Spark, a folder of parts, a URL or table:NAME",
    )
    group.add_argument(
        "--overwrite",
        action="store_true",
        help="replace OUT, the model and the report, once the new result is complete",
    )
    add_prediction_arguments(group)
    add_verbatim_argument(group)
    group.add_argument("--save-model", metavar="DIR", help="a model that labels new rows, for `sslspark predict`")
    group = parser.add_argument_group("scheduled runs")
    group.add_argument("--summary", metavar="FILE.json", help="what the run did, written however it ends")
    group.add_argument("--stages", metavar="DIR", help="keep the finished stages here, and restart from those that fit")
    group.add_argument("--save-graph", metavar="DIR", help="keep the neighbour graph here, and reuse it while it fits")
    add_gate_arguments(parser)
    group = parser.add_argument_group("report")
    group.add_argument("--report", metavar="FILE.html", help="one offline page on how far to trust the labels")
    group.add_argument("--report-cols", metavar="A,B", help="columns to show for its rows (default: only their ids)")
    group.add_argument(
        "--checked", metavar="SHEET", help="a checked `sslspark audit` of these labels, for its accuracy"
    )
    add_method_arguments(parser)
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from sslspark.cli.record import Record

    record = Record(arguments)
    refuse_overlaps(arguments, ["summary"])
    with record.written_to(arguments.summary):
        _label(arguments, record)
    print("wrote", without_credentials(" and ".join(record.published)))


def _label(arguments: argparse.Namespace, record: "Record") -> None:
    from sslspark.saving.model import check_saving
    from sslspark.workflows.labelling import Job, label_tables

    require_output(arguments)
    refuse_overlaps(arguments, [*WRITTEN, *SHARED])
    job = Job(
        chosen_method(arguments),
        probabilities=arguments.probabilities,
        min_confidence=arguments.min_confidence,
        report=_report_request(arguments),
        stages=arguments.stages,
        save_graph=arguments.save_graph,
    )
    gate, journal = chosen_gate(arguments), record.journal
    record.parameters = job.method.get_params(deep=False)
    with open_input(arguments, journal, arguments.output) as opened:
        tables, record.engine = opened.tables, opened.tables.engine
        if arguments.save_model:
            check_saving(arguments.save_model, job.method, arguments.overwrite, has_features=not arguments.edges)
        if gate:
            with journal.stage("gate"):
                columns = opened.inputs.resolve(tables.map(lambda table: table.column_names).collect()[0])
                gate = read_references(gate, arguments, tables.engine, columns, opened.inputs.ordered)
        labelled = label_tables(tables, replace(job, inputs=opened.inputs), journal)
        record.summary = labelled.summary
        if gate:
            with journal.stage("gate"):
                record.checks = gate.check(tables, labelled.added, columns, journal)
        try:
            if gate:
                gate.enforce(record.checks)
            write_output(labelled.beside(tables), opened, arguments, journal)
            record.published.append(arguments.output)
            for name, result in ((arguments.save_model, labelled.model), (arguments.report, labelled.report)):
                if name and result:
                    with journal.stage("write"):
                        result.save(name, arguments.overwrite)
                    record.published.append(name)
        finally:  # the counts and warnings help most when the gate fails
            print_summary(
                f"{arguments.method} on the {tables.engine.name} engine", labelled.summary, journal, record.checks
            )


def _report_request(arguments: argparse.Namespace) -> "ReportRequest | None":
    if not arguments.report:
        if arguments.report_cols or arguments.checked:
            raise InputError("--report-cols and --checked are for the report; give --report too")
        return None
    from sslspark.quality.report import check_report
    from sslspark.tables.files import read_table
    from sslspark.workflows.labelling import ReportRequest

    check_report(arguments.report, arguments.overwrite)
    return ReportRequest(arguments.report_cols, read_table(Path(arguments.checked)) if arguments.checked else None)
