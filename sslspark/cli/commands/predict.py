"""Label new rows with a saved model."""

import argparse
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from sslspark.cli.arguments import add_engine_arguments, add_label_arguments, add_prediction_arguments, is_undecided
from sslspark.cli.inputs import add_step_arguments, open_input
from sslspark.cli.outputs import refuse_overlaps
from sslspark.cli.writing import add_verbatim_argument, write_output
from sslspark.errors import InputError, without_credentials
from sslspark.journal import Journal

if TYPE_CHECKING:
    from sslspark.saving.model import Request, TableModel

ROLES = ("label_col", "id_col", "features_col", "sequence_col", "order_col")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder from --save-model, an estimator or Spark ML")
    parser.add_argument(
        "input", metavar="INPUT", help="a file, a folder of files, a URL that Spark reads, or table:NAME"
    )
    parser.set_defaults(labels=None, edges=None)
    group = parser.add_argument_group("output")
    group.add_argument("--output", metavar="OUT", required=True, help="as for `sslspark label`")
    group.add_argument("--overwrite", action="store_true", help="replace OUT, once the new result is complete")
    add_prediction_arguments(group)
    add_verbatim_argument(group)
    group = parser.add_argument_group("columns, where they differ from those that the model was fitted on")
    group.add_argument("--label-col", metavar="NAME", help="labels to keep; the input need not have any")
    add_label_arguments(group)
    group.add_argument("--id-col", metavar="NAME", help="names a row in a message")
    group.add_argument("--features-col", metavar="NAME", help="the vectors, for a model that was fitted on vectors")
    group.add_argument("--feature-cols", metavar="A,B,C", help="or one column for each of their values, in order")
    add_step_arguments(group)
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from sslspark.saving.model import Request
    from sslspark.tables.storage import is_url

    request = Request(arguments.probabilities, arguments.min_confidence, arguments.output_prefix)
    refuse_overlaps(arguments, ["output"])
    remote = any(map(is_url, (arguments.model, arguments.input, arguments.output)))
    journal = Journal()
    if not remote and not arguments.master and (arguments.engine == "local" or is_undecided(arguments)):
        counts = _locally(arguments, request, journal)
    else:
        counts = _on_spark(arguments, request, journal)
    print(
        f"wrote {without_credentials(arguments.output)}, with {counts.total():,} rows: {counts['given']:,} given, "
        f"{counts['inferred']:,} inferred, {counts['none']:,} without a label"
    )
    if n_guarded := journal.facts.get("guarded_cells"):
        print(f"guarded {n_guarded:,} cell(s) that a spreadsheet would run with an apostrophe; --verbatim omits it")


def _locally(arguments: argparse.Namespace, request: "Request", journal: Journal) -> Counter:
    from sslspark.tables.formats import find_pieces
    from sslspark.workflows.predicting import predict_file

    model, path = _load(arguments), Path(arguments.input)
    pieces = find_pieces(path)
    _require_named(arguments, pieces[0].schema.names)
    return predict_file(
        model, request, path, pieces, Path(arguments.output), arguments.overwrite, arguments.verbatim, journal
    )


def _on_spark(arguments: argparse.Namespace, request: "Request", journal: Journal) -> Counter:
    from sslspark.tables.storage import is_url
    from sslspark.workflows.predicting import predict_blocks

    if arguments.engine == "local" and is_url(arguments.model):
        raise InputError(f"{arguments.model} is a URL, which needs --engine spark")
    arguments.engine = "spark" if arguments.engine == "auto" else arguments.engine
    # A model on this machine is checked before Spark starts.
    model = None if is_url(arguments.model) else _load(arguments)
    with open_input(arguments, journal, arguments.output) as opened:
        _require_named(arguments, opened.tables.map(lambda table: table.column_names).collect()[0])
        tables, counts = predict_blocks(model or _load(arguments), request, opened.tables, opened.inputs.ordered)
        write_output(tables, opened, arguments, journal)
    return counts


def _load(arguments: argparse.Namespace) -> "TableModel":
    from sslspark.saving.model import TableModel

    listed = arguments.feature_cols and arguments.feature_cols.split(",")
    roles = {role: getattr(arguments, role) for role in ROLES}
    return TableModel.load(arguments.model).with_columns(
        arguments.unlabeled, arguments.accept_labels, feature_cols=listed, **roles
    )


def _require_named(arguments: argparse.Namespace, names: list[str]) -> None:
    """A model does without labels and ids, but a name that was typed must not be a slip."""
    from sslspark.tables.columns import require_column

    for role in ROLES:
        if name := getattr(arguments, role):
            require_column(names, name, "--" + role.replace("_", "-"))
