"""Draw a sample of inferred labels for a person to check; then, from the checked file, bound the error."""

import argparse
from typing import TYPE_CHECKING

from sslspark.cli.arguments import add_engine_arguments, chosen_engine
from sslspark.cli.outputs import refuse_overlaps
from sslspark.cli.summary import print_classes, print_facts, print_warnings
from sslspark.errors import InputError
from sslspark.journal import Journal

if TYPE_CHECKING:
    from sslspark.quality.estimate import Estimate
    from sslspark.quality.inferred import Inferred


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="LABELLED", help="an output of `sslspark label`")
    parser.add_argument("--id-col", metavar="NAME", help="unique row ids (default: id, or else the row's number)")
    parser.add_argument("--output-prefix", default="", metavar="TEXT", help="as given to `sslspark label`")
    group = parser.add_argument_group("first, draw a sample")
    group.add_argument("--output", metavar="SHEET", help="the .csv, .tsv or .parquet file to fill in")
    group.add_argument("--sample", type=int, default=400, metavar="N", help="rows to draw (default: %(default)s)")
    group.add_argument(
        "--show-cols", metavar="A,B", help="columns to judge a row by (default: the first 20 plain ones)"
    )
    group.add_argument(
        "--seed", type=int, default=0, help="with the same seed and output, a larger sample extends a smaller one"
    )
    group.add_argument("--overwrite", action="store_true", help="replace SHEET")
    group = parser.add_argument_group("then, read the checked file")
    group.add_argument("--checked", metavar="SHEET", help="with yes or no under `correct`, or the right `label`")
    group.add_argument(
        "--max-error", type=float, default=0.05, metavar="RATE", help="among the rows kept (default: %(default)s)"
    )
    group.add_argument(
        "--probability", type=float, default=0.95, metavar="P", help="that each statement holds (default: %(default)s)"
    )
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from sslspark.quality.audit import Audit
    from sslspark.tables.sheets import check_sheet, write_sheet
    from sslspark.tables.storage import is_url, locate

    _check(arguments)
    if arguments.output:
        check_sheet(arguments.output, arguments.overwrite)
    journal = Journal()
    with chosen_engine(arguments, is_url(arguments.input) or is_url(arguments.checked or "")) as engine:
        checked = locate(engine, arguments.checked).read_small() if arguments.checked else None
        audit = Audit.of(locate(engine, arguments.input).read(), arguments.id_col, arguments.output_prefix)
        if checked is not None:
            estimate = audit.estimate(checked, journal, arguments.seed)
            _print_bounds(estimate, audit.inferred, arguments.max_error, arguments.probability)
        else:
            sheet = audit.sheet(arguments.sample, arguments.seed, arguments.show_cols)
            write_sheet(sheet, arguments.output, arguments.overwrite)
            print(f"wrote {arguments.output}: {len(sheet):,} random rows of the {len(audit.inferred):,} inferred")
            if audit.inferred.is_stratified:
                print("Rare classes were drawn more often. Keep the column `draw_weight`, which allows for that.")
            print("From the top, put yes or no under `correct`, or the right label under `label`.")
            print(f"Then run this command with --checked {arguments.output} in place of --output.")
    print_warnings(journal)


def _check(arguments: argparse.Namespace) -> None:
    if bool(arguments.output) == bool(arguments.checked):
        raise InputError("give either --output, to draw a sample, or --checked, to read one that was checked")
    refuse_overlaps(arguments, ["output"])
    if arguments.sample < 1:
        raise InputError(f"--sample must be at least 1, not {arguments.sample}")
    if not 0 < arguments.max_error < 1:
        raise InputError(f"--max-error must lie between 0 and 1, such as 0.05, not {arguments.max_error:g}")
    if not 0.5 < arguments.probability < 1:
        raise InputError(f"--probability must lie between 0.5 and 1, such as 0.95, not {arguments.probability:g}")


def _print_bounds(estimate: "Estimate", inferred: "Inferred", max_error: float, probability: float) -> None:
    from sslspark.quality.bounds import rows_needed, safe_threshold
    from sslspark.quality.estimate import UNKNOWN

    right, rate, chance = estimate.right, f"{100 * max_error:g}%", f"{100 * probability:g}%"
    kind = "weighted by class; " if estimate.is_weighted else "exact "
    unweighted = ", before weighting" * estimate.is_weighted
    lines = {
        "checked": f"{len(right):,}: {right.sum():,} right, {(~right).sum():,} wrong{unweighted}",
        "accuracy": f"{estimate.accuracy:.1%} ({kind}{chance} interval {estimate.span(probability)})",
        **estimate.caveats(probability),
    }
    if threshold := safe_threshold(estimate.confidence, right, inferred.kept, max_error, probability, estimate.weights):
        lines["threshold"] = f"--min-confidence {threshold.confidence:.7g}"
        lines["keeps"] = f"{threshold.kept:,} inferred rows ({threshold.kept / len(inferred):.1%})"
        lines["error"] = (
            f"at most {rate} of those, with probability {chance} "
            f"({threshold.wrong:,} of the {threshold.checked:,} checked were wrong{unweighted})"
        )
    else:
        needed = round(rows_needed(max_error, 1 - probability) / estimate.weights.mean())
        few = len(right) < needed
        advice = f"that takes at least {needed:,} checked rows" if few else "check more rows or add labels"
        lines["threshold"] = f"none is shown to keep the error at most {rate} with probability {chance}; {advice}"
    if unknown := (estimate.truth == UNKNOWN).sum():
        lines["recall"] = f"has only limits until the {unknown:,} wrong row(s) without a `label` get their right one"
    print_facts(estimate.origin, lines)
    figures, sizes = estimate.per_class(probability), dict(zip(inferred.labels, inferred.counts.tolist(), strict=True))
    print_classes(
        {one.label: {"checked": one.predicted, "inferred": sizes.get(one.label, 0)} for one in figures}, figures
    )
