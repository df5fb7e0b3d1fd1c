"""The closing summary of a run."""

import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sslspark.errors import without_credentials
from sslspark.journal import Journal

if TYPE_CHECKING:
    from sslspark.quality.estimate import ClassFigures
    from sslspark.quality.limits import Check

CLASSES_SHOWN = 20
COLUMNS_SHOWN = 15
LINE_WIDTH = 110
VERDICTS = {True: "passed", False: "FAILED", None: "skipped"}


def print_summary(title: str, summary: dict[str, Any], journal: Journal, checks: "Sequence[Check]" = ()) -> None:
    facts, given, predicted = journal.facts, summary["given"], summary["predicted"]
    n_given, without_label = sum(given.values()), summary["without_label"]
    lines = {
        "rows": f"{summary['rows']:,}: {n_given:,} given, {summary['rows'] - n_given - without_label:,} inferred, "
        f"{without_label:,} without a label"
    }
    if summary["min_confidence"]:
        lines["rows"] += f" ({summary['abstained']:,} below the confidence of {summary['min_confidence']:g})"
    if columns := facts.get("columns"):
        lines.update(_column_lines(columns["used"], columns["left_out"]))
    if "n_edges" in facts:
        recall = f", estimated recall {facts['recall']:.3f}" if "recall" in facts else ""
        lines["graph"] = f"{facts['n_edges']:,} edges{recall}"
    if "converged" in facts:
        outcome = "converged" if facts["converged"] else "NOT converged"
        residual = f", residual {facts['residuals'][-1]:.1e}" if facts.get("residuals") else ""
        place = {"local": "", "spark": ", distributed"}[facts.get("solved_on", "local")]
        lines["solver"] = f"{outcome} after {facts['n_iter']} iterations{residual}{place}"
    lines.update(summary["assessment"].lines(summary["min_confidence"]))
    if journal.stored:
        lines["stages"] = "; ".join(f"{stage} {outcome}" for stage, outcome in journal.stored.items())
    for check in checks:
        lines[f"gate: {check.name}"] = f"{VERDICTS[check.passed]}: {check.finding}"
    if guarded := facts.get("guarded_cells"):
        lines["guarded"] = (
            f"{guarded:,} cell(s) that a spreadsheet would run were written after an apostrophe; "
            "--verbatim writes them as they are"
        )
    lines["seconds"] = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in journal.seconds.items())

    print_facts(title, lines)
    estimate = summary["assessment"].estimate
    counts = {label: {"given": given[label], "labelled": predicted[label]} for label in predicted}
    print_classes(counts, estimate.per_class() if estimate else [])
    print_warnings(journal)


def print_classes(counts: dict[Any, dict[str, int]], figures: "Sequence[ClassFigures]") -> None:
    """The classes that are largest by their last count, with the figures of those that have any."""
    from sslspark.tables.answers import spelling

    sizes = {label: list(columns.values())[-1] for label, columns in counts.items()}
    largest = set(sorted(sizes, key=lambda label: -sizes[label])[:CLASSES_SHOWN])
    names = {label: repr(str(label))[1:-1][:40] for label in sizes if label in largest}
    width = max(len("class"), *map(len, names.values()))
    shares = {spelling(one.label): f"   {one.precision!s:20} {one.recall}" for one in figures}
    headings = "".join(f" {heading:>11}" for heading in next(iter(counts.values())))
    print(f"  {'class':{width}}{headings}" + f"   {'precision':20} recall" * bool(figures))
    for label, name in names.items():
        cells = "".join(f" {count:11,}" for count in counts[label].values())
        print(f"  {name:{width}}{cells}{shares.get(spelling(label), '')}")
    if len(sizes) > len(names):
        rest = sum(size for label, size in sizes.items() if label not in largest)
        print(f"  and {len(sizes) - len(names):,} smaller classes, with {rest:,} rows")


def _column_lines(used: Sequence[str], left_out: dict[str, str]) -> dict[str, str]:
    def listed(items: Sequence[str], separator: str) -> str:
        more = len(items) - COLUMNS_SHOWN
        return separator.join(items[:COLUMNS_SHOWN]) + f" and {more:,} more" * (more > 0)

    reasons = [f"{name} ({reason})" for name, reason in left_out.items()]
    return {name: text for name, text in (("columns", listed(used, ", ")), ("left out", listed(reasons, "; "))) if text}


def print_facts(title: str, lines: dict[str, str]) -> None:
    print(title)
    width = max(8, *map(len, lines))
    for name, text in lines.items():
        print(f"  {name:{width}}", f"\n  {'':{width}} ".join(textwrap.wrap(text, LINE_WIDTH, break_on_hyphens=False)))


def print_warnings(journal: Journal) -> None:
    for warning in journal.warnings:
        print(f"sslspark: warning: {without_credentials(str(warning))}", file=sys.stderr)
