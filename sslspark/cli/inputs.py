"""The arguments that name a command's table and its columns."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sslspark.cli.arguments import Repeatable, add_label_arguments, chosen_engine, is_undecided
from sslspark.cli.outputs import refuse_overlaps
from sslspark.errors import InputError
from sslspark.journal import Journal
from sslspark.vetting.labels import as_list

if TYPE_CHECKING:
    import pyarrow as pa

    from sslspark.engine import Blocks, Engine
    from sslspark.tables.columns import Columns
    from sslspark.tables.corpus import Inputs
    from sslspark.tables.formats import Piece


class Opened(NamedTuple):
    tables: "Blocks[pa.Table]"
    inputs: "Inputs"
    is_text: bool  # every value was read as text


def add_input_arguments(parser: argparse.ArgumentParser, only_features: bool = False) -> None:
    parser.add_argument(
        "input", nargs="?", metavar="INPUT", help="a file, a folder of files, a URL that Spark reads, or table:NAME"
    )
    parser.add_argument("--config", metavar="JOB.toml", help="a job file of these settings; flags override it")
    group = parser.add_argument_group("columns")
    group.add_argument("--label-col", metavar="NAME", help="null or empty means unlabeled (default: label)")
    group.add_argument("--id-col", metavar="NAME", help="unique row ids (default: id, if there is one)")
    group.add_argument("--feature-cols", metavar="A,B,C", help="numbers and categories (default: the rest, if numeric)")
    group.add_argument("--text-col", metavar="A,B", help="one or more columns of raw text (default: text)")
    group.add_argument("--embed", metavar="MODEL", help="a sentence-embedding model for the text, by name or folder")
    group.add_argument("--keep-cols", metavar="A,B", help="features to use even if they look like an id or the label")
    group.add_argument("--decimal-mark", metavar="point|comma", help="for columns where 1,234 could be either")
    group.add_argument("--date-order", metavar="dmy|mdy|ymd", help="for columns where 01/02/2026 could be either")
    if only_features:
        parser.set_defaults(labels=None, unlabeled=None, edges=None)
        return
    group.add_argument(
        "--labels",
        action=Repeatable,
        metavar="FILE",
        help="a table of ids and labels, or a checked audit, added to the input's own; repeatable, and later files win",
    )
    group.add_argument("--classes", metavar="FILE", help="a table of the classes' names; any other label is refused")
    add_label_arguments(group)
    group.add_argument("--features-col", metavar="NAME", help="a column of vectors (default: features)")
    group.add_argument(
        "--view", dest="views", action="append", metavar="NAME=A,B", help="the columns of one view; give it for each"
    )
    add_step_arguments(group)
    group.add_argument("--edges", metavar="FILE", help="your own graph: src, dst and an optional weight")


def add_step_arguments(group: "argparse._ArgumentGroup") -> None:
    group.add_argument("--sequence-col", metavar="NAME", help="which sequence each row is a step of")
    group.add_argument("--order-col", metavar="NAME", help="the order of a sequence's steps")


@contextmanager
def open_input(arguments: argparse.Namespace, journal: Journal, output: str | None = None) -> Iterator[Opened]:
    """Start the engine and read the tables, once it is known that `output` may be written."""
    from sslspark.tables.columns import Columns
    from sslspark.tables.corpus import Inputs
    from sslspark.tables.formats import find_pieces
    from sslspark.tables.listed import class_names
    from sslspark.tables.storage import is_url, locate

    if not arguments.input:
        raise InputError("give an INPUT, as an argument or in the job file")
    label_files, classes_file = list(filter(None, as_list(arguments.labels))), vars(arguments).get("classes")
    sources = [name for name in (arguments.input, *label_files, classes_file, arguments.edges) if name]
    columns = Columns(**{part.name: vars(arguments)[part.name] for part in fields(Columns) if part.name in arguments})
    needs_spark = any(map(is_url, [*sources, output or ""]))
    pieces: Sequence[Piece] = ()
    if is_undecided(arguments) and not needs_spark:
        pieces = find_pieces(Path(arguments.input))
        needs_spark = _too_large(pieces, columns, arguments, journal)
    with chosen_engine(arguments, needs_spark) as engine:
        if output:
            refuse_overlaps(arguments, ["output"], engine)
            locate(engine, output).check_output(arguments.overwrite)
        with journal.stage("read"):
            labels = [_read_sheet(engine, name) for name in label_files]
            classes = class_names(_read_sheet(engine, classes_file), columns.label_col) if classes_file else None
            edges = locate(engine, arguments.edges).read() if arguments.edges else None
            source = locate(engine, arguments.input, pieces)
            tables = source.read(columns.label_col)
        said = {"classes": classes, "accept_labels": vars(arguments).get("accept_labels", False)}
        inputs = Inputs(columns, arguments.unlabeled, labels, edges, ordered=not is_url(arguments.input), **said)
        yield Opened(tables, inputs, source.holds_text())


def _read_sheet(engine: "Engine", name: str) -> "pa.Table":
    from sslspark.tables.sheets import restore
    from sslspark.tables.storage import locate

    sheet = locate(engine, name)
    return restore(sheet.read_small()) if sheet.holds_text() else sheet.read_small()


def _too_large(pieces: "Sequence[Piece]", columns: "Columns", arguments: argparse.Namespace, journal: Journal) -> bool:
    """Whether the input needs Spark to fit in memory. It is refused if Spark cannot help."""
    from sslspark.tables.memory import available_memory, rlimit_room, shortage
    from sslspark.tables.sizing import local_bytes

    columns = columns.resolve(pieces[0].schema.names, True, bool(arguments.edges), for_labelling=False)
    if (needed := local_bytes(pieces, columns)) <= (room := available_memory()):
        return False
    cause = shortage(needed, room, f"a local run on {arguments.input}")
    if needed > rlimit_room():  # Java reserves gigabytes of addresses, so it would not start either
        raise InputError(f"{cause} under ulimit; raise the limit, or give a cluster with --master")
    if not find_spec("pyspark"):
        raise InputError(f"{cause}; install sslspark with its [spark] extra, or try anyway with --engine local")
    journal.warn(f"{cause}, so it runs on Spark")
    return True
