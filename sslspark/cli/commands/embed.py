"""Add a `features` column of vectors to a table, so that later runs need not compute them."""

import argparse

from sslspark.cli.arguments import add_engine_arguments, require_output
from sslspark.cli.inputs import add_input_arguments, open_input
from sslspark.cli.outputs import refuse_overlaps
from sslspark.cli.summary import print_warnings
from sslspark.cli.writing import write_output
from sslspark.errors import InputError
from sslspark.journal import Journal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, only_features=True)
    group = parser.add_argument_group("output")
    group.add_argument("--output", metavar="OUT", help="a .parquet file; on Spark, a folder of parts")
    group.add_argument("--overwrite", action="store_true", help="replace OUT, once the new result is complete")
    group.add_argument("--output-prefix", default="", metavar="TEXT", help="put before the new column's name")
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from sslspark.tables.corpus import add_features
    from sslspark.tables.formats import is_delimited
    from sslspark.tables.storage import is_url, locate

    require_output(arguments)
    if is_delimited(arguments.output):
        raise InputError(f"cannot write vectors to {arguments.output}: name the output .parquet")
    journal = Journal()
    refuse_overlaps(arguments, ["output"])
    if is_url(arguments.output) and arguments.engine == "auto":
        arguments.engine = "spark"
    with open_input(arguments, journal) as opened:
        refuse_overlaps(arguments, ["output"], engine := opened.tables.engine)
        locate(engine, arguments.output).check_output(arguments.overwrite, embedding=True)
        with journal.stage("features"):
            tables, n_features = add_features(opened.tables, opened.inputs.columns, journal)
        write_output(tables, opened, arguments, journal)
    print_warnings(journal)
    print(f"wrote {arguments.output}, with {n_features:,} features in the column '{arguments.output_prefix}features'")
