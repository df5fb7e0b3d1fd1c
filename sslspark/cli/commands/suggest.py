"""Choose the rows most worth labelling, as a file to fill in and pass back with --labels."""

import argparse
from dataclasses import replace

from sslspark.cli.arguments import add_engine_arguments, add_method_arguments, chosen_method, require_output
from sslspark.cli.inputs import add_input_arguments, open_input
from sslspark.cli.summary import print_warnings
from sslspark.errors import InputError
from sslspark.journal import Journal
from sslspark.vetting.labels import as_list

SUSPECTS_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--budget", type=int, default=100, metavar="N", help="rows to choose (default: %(default)s)")
    group.add_argument("--output", metavar="SHEET", help="the .csv, .tsv or .parquet file to fill in")
    group.add_argument("--show-cols", metavar="A,B", help="columns to judge a row by (default: the first plain ones)")
    group.add_argument("--overwrite", action="store_true", help="replace SHEET")
    add_method_arguments(parser)
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from sslspark.quality.suggestion import check_budget
    from sslspark.quality.worksheet import make_worksheet
    from sslspark.tables.corpus import read_corpus
    from sslspark.tables.sheets import check_sheet, write_sheet

    require_output(arguments)
    check_budget(arguments.budget)
    check_sheet(arguments.output, arguments.overwrite)
    method, journal = chosen_method(arguments), Journal()
    with open_input(arguments, journal, arguments.output) as opened:
        with journal.stage("features"):
            source = read_corpus(opened.tables, replace(opened.inputs, for_labelling=False), journal)
        if not (source.columns.id_col or opened.inputs.ordered):
            raise InputError("rows read from a URL have no fixed order, so they need ids (--id-col)")
        sheet = make_worksheet(source, method, arguments.budget, arguments.show_cols)
    write_sheet(sheet.table, arguments.output, arguments.overwrite)

    print(f"wrote {arguments.output}: {sheet.n_suggested:,} rows to label, the most useful first")
    if sheet.suspects:
        print(f"given labels that look wrong, listed after them: {len(sheet.suspects):,}")
        for identity, note in sheet.suspects[:SUSPECTS_SHOWN]:
            print(f"  {identity!r}: {note}")
    if arguments.labels:
        print(f"It also holds the labels of {' and '.join(as_list(arguments.labels))}, so it is all that you need.")
    print(f"Fill in `label`, then pass --labels {arguments.output} to `sslspark label` or `sslspark suggest`.")
    print_warnings(journal)
