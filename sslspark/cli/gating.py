"""The arguments of the quality gate, and the tables that it reads."""

import argparse
import os
import re
from typing import TYPE_CHECKING

from sslspark.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from sslspark.engine import Blocks, Engine
    from sslspark.quality.gate import Gate
    from sslspark.tables.columns import Columns

# A class's name may hold commas and equals signs, so it reaches up to the first share that ends an item.
CLASS_LIMIT = re.compile(r"(?:(.+?)=)??\s*(\d*\.?\d+)\s*(?:,|$)")


def add_gate_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "quality gate (if a limit is missed, nothing is published and the exit code is 3)"
    )
    group.add_argument("--audit-file", metavar="FILE", help="ids and true labels, or a checked `sslspark audit` sheet")
    group.add_argument("--min-accuracy", type=_share, metavar="P", help="on the audit file's rows that were not given")
    for name, meaning in (("precision", "labels that are right"), ("recall", "rows that are found")):
        group.add_argument(
            f"--min-{name}",
            type=_class_shares,
            action="extend",
            metavar="[CLASS=]P,...",
            help=f"on the same rows, the share of a class's {meaning}; P alone is for every class",
        )
    group.add_argument("--previous", metavar="OUT", help="the run to compare with (default: the existing output)")
    group.add_argument("--max-share-shift", type=_share, metavar="P", help="in any class's share of the rows")
    group.add_argument("--max-changed", type=_share, metavar="P", help="the share of its labels that may change")


def chosen_gate(arguments: argparse.Namespace) -> "Gate | None":
    limits = arguments.min_accuracy, arguments.max_share_shift, arguments.max_changed
    by_class = arguments.min_precision or [], arguments.min_recall or []
    if bool(arguments.audit_file) != (arguments.min_accuracy is not None or any(by_class)):
        raise InputError("--audit-file and --min-accuracy, --min-precision or --min-recall go together; give both")
    if not (arguments.previous or arguments.audit_file) and all(limit is None for limit in limits):
        return None
    from sslspark.quality.gate import Gate
    from sslspark.tables.answers import spelling

    precision, recall = ({label and spelling(label): least for label, least in pairs} for pairs in by_class)
    gate = Gate(*limits, precision, recall)
    if arguments.previous and not gate.compares:
        raise InputError("--previous needs a limit: --max-share-shift, --max-changed or both")
    return gate


def read_references(
    gate: "Gate", arguments: argparse.Namespace, engine: "Engine", columns: "Columns", ordered: bool
) -> "Gate":
    from sslspark.tables.storage import locate

    if arguments.audit_file and not (columns.id_col or ordered):
        raise InputError("Spark does not keep the order of this table's rows, so --audit-file needs ids (--id-col)")
    with engine.scope() as results:
        audited = locate(engine, arguments.audit_file).read_small() if arguments.audit_file else None
        gate = gate.against(audited, _previous(arguments, engine) if gate.compares else None, columns)
        results += [gate.previous] if gate.previous else []
    return gate


def _previous(arguments: argparse.Namespace, engine: "Engine") -> "Blocks[pa.Table] | None":
    """Only the job's own output may be missing, as on its first run. A mistyped name must not open the gate."""
    from sslspark.cli.outputs import is_same
    from sslspark.tables.storage import locate

    if arguments.previous and not is_same(arguments.previous, arguments.output):
        return locate(engine, arguments.previous).read()
    output = locate(engine, arguments.output)
    if os.path.isdir(arguments.output) and not os.listdir(arguments.output):  # made ready for the first run
        return None
    try:
        output.check_output(overwrite=False)
    except InputError:  # its other checks have passed already, so it exists
        return output.read()
    return None


def _class_shares(text: str) -> list[tuple[str | None, float]]:
    if not text or CLASS_LIMIT.sub("", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a share or CLASS=SHARE, such as 0.5 or fraud=0.8")
    return [(label or None, _share(share)) for label, share in CLASS_LIMIT.findall(text)]


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share from 0 to 1, such as 0.05")
    return float(text)
