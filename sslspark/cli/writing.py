"""Writing a command's table."""

import argparse
from typing import TYPE_CHECKING

from sslspark.cli.inputs import Opened
from sslspark.journal import Journal

if TYPE_CHECKING:
    import pyarrow as pa

    from sslspark.engine import Blocks


def add_verbatim_argument(group: "argparse._ArgumentGroup") -> None:
    group.add_argument(
        "--verbatim", action="store_true", help="in CSV and TSV, put no apostrophe before a cell such as =1+1"
    )


def write_output(tables: "Blocks[pa.Table]", opened: Opened, arguments: argparse.Namespace, journal: Journal) -> None:
    from sslspark.tables.formats import is_delimited
    from sslspark.tables.storage import locate
    from sslspark.tables.values import with_number_types

    with journal.stage("write"):
        if not is_delimited(arguments.output):
            tables = with_number_types(tables) if opened.is_text else tables
        elif not arguments.verbatim:
            tables, journal.facts["guarded_cells"] = _guarded(tables)
        locate(tables.engine, arguments.output).write(tables, arguments.overwrite, arguments.command == "embed")


def _guarded(tables: "Blocks[pa.Table]") -> "tuple[Blocks[pa.Table], int]":
    from sslspark.tables.formats.guards import count_formulas, guarded

    count = tables.map(lambda table, index: count_formulas(table, with_header=index == 0), tables.indices()).sum()
    return tables.map(guarded) if count else tables, count
