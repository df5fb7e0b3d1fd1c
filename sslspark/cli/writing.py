"""Writing a command's table."""

import argparse
from typing import TYPE_CHECKING

from sslspark.cli.inputs import Opened
from sslspark.journal import Journal

if TYPE_CHECKING:
    import pyarrow as pa

    from sslspark.engine import Blocks


def write_output(tables: "Blocks[pa.Table]", opened: Opened, arguments: argparse.Namespace, journal: Journal) -> None:
    from sslspark.tables.formats import is_delimited
    from sslspark.tables.storage import locate
    from sslspark.tables.values import with_number_types

    with journal.stage("write"):
        if opened.is_text and not is_delimited(arguments.output):
            tables = with_number_types(tables)
        locate(tables.engine, arguments.output).write(tables, arguments.overwrite)
