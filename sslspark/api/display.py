"""Results as text, for a terminal or a notebook."""

import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.api.summary import Summary
from sslspark.data.answers import spelling
from sslspark.quality.assessment import Assessment, Counts
from sslspark.quality.estimate import ClassFigures
from sslspark.quality.targets.account import TargetAccount

CLASSES_SHOWN = 20
COLUMNS_SHOWN, SOURCES_SHOWN, GROUPS_SHOWN = 15, 5, 3
LINE_WIDTH = 110
VERDICTS = {True: "passed", False: "FAILED", None: "skipped"}


def summary_text(title: str, summary: Summary, counts: Counts, assessment: Assessment) -> str:
    fit, lines = summary.diagnostics, _opening(summary, counts)
    if counts.min_confidence:
        lines["rows"] += f" ({counts.abstained:,} below the confidence of {counts.min_confidence:g})"
    if counts.coarse:
        lines["rows"] += f"; {counts.coarse:,} of the inferred got only a parent"
    lines |= assessment.lines(counts.min_confidence)
    if not counts.n_given:
        lines["confidence"] = (
            "ranks the rows, but is not calibrated without trusted labels; an audit finds a sound threshold"
        )
    sources = sorted(fit.sources or [], key=lambda account: -account["votes"])
    lines |= {f"source {rank}": _source_line(account) for rank, account in enumerate(sources[:SOURCES_SHOWN], 1)}
    if hidden := len(sources[SOURCES_SHOWN:]):
        lines["sources"] = f"{hidden:,} more are in the `report` and the `summary`"
    if fit.n_doubted:
        lines["doubted"] = f"{fit.n_doubted:,} given label(s) look wrong; they were kept, but taught no other row"
    if others := summary.others:
        groups = "; ".join(map(str, others.groups[:GROUPS_SHOWN]))
        lines["no class"] = f"{others.rows:,} rows" + f", whose largest groups have {groups}" * bool(groups)
    lines |= _ending(summary)
    by_class = {label: {"given": counts.given[label], "labelled": count} for label, count in counts.labelled.items()}
    return as_text(title, lines, by_class, assessment.estimate.per_class() if assessment.estimate else [])


def targets_text(title: str, summary: Summary, account: TargetAccount) -> str:
    """For tags or a number."""
    lines, measured = _opening(summary, account), account.measured
    lines["task"] = (
        f"{len(account.tags):,} tags, and {account.n_untagged:,} rows without any" if account.tags else "a number"
    )
    lines["reading"] = account.reading
    lines["chose"] = ", ".join(f"{name} {share:.0%}" for name, share in (summary.diagnostics.members or {}).items())
    lines |= measured.lines() if measured else {"error": f"no estimate: {account.no_estimate}"}
    counts = zip(account.tags, account.given.tolist(), account.labelled.tolist(), strict=True)
    by_tag = {tag: {"given": given, "labelled": labelled} for tag, given, labelled in counts}
    return as_text(title, lines | _ending(summary), by_tag, measured.per_tag() if measured else [])


def _opening(summary: Summary, counts: Counts | TargetAccount) -> dict[str, str]:
    fit, columns = summary.diagnostics, summary.columns or {}
    lines = {
        "rows": f"{counts.rows:,}: {counts.n_given:,} given, {counts.n_inferred:,} inferred, "
        f"{counts.without_label:,} without a label",
        "columns": _listed([f"{name} ({role})" for name, role in columns["roles"].items()], ", "),
        "left out": _listed([f"{name} ({reason})" for name, reason in columns["left_out"].items()], "; "),
    }
    if summary.encoder:
        lines["text"] = (
            summary.encoder["model"] or "read as terms; `embed='auto'` is often more accurate on short texts"
        )
        if stand_in := summary.encoder.get("stand_in"):
            lines["text"] += (
                ", which read {rows:,} rows and the doubtful ones; a map from their terms served the rest, at a "
                "cosine of {agreement:.2f} on held-out rows"
            ).format(**stand_in)
    if fit.n_sampled:
        lines["sample"] = f"the model learned from {fit.n_sampled:,} rows, and labelled every row by itself"
    if fit.n_edges is not None:
        lines["graph"] = f"{fit.n_edges:,} edges" + (f", estimated recall {fit.recall:.3f}" if fit.recall else "")
    if fit.converged is not None:
        lines["solver"] = f"{'converged' if fit.converged else 'NOT converged'} after {fit.n_iter} iterations"
        lines["solver"] += f", residual {fit.residuals[-1]:.1e}" if fit.residuals else ""
        lines["solver"] += ", distributed" * (fit.solved_on == "spark")
    return lines


def _ending(summary: Summary) -> dict[str, str]:
    log, lines = summary.log, {}
    lines["stages"] = "; ".join(f"{stage} {outcome}" for stage, outcome in log.stored.items())
    lines |= {f"gate: {check.name}": f"{VERDICTS[check.passed]}: {check.finding}" for check in summary.checks}
    lines["guarded"] = guarded_note(summary.guarded_cells)
    lines["seconds"] = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in log.seconds.items())
    return lines


def _source_line(account: dict[str, Any]) -> str:
    line = "".join(filter(str.isprintable, account["source"][:60])) + ": "
    line += "covers {coverage:.1%} of the rows, {conflicts:.0%} in conflict, {reliability:.0%} upheld".format(**account)
    line += ", right on {right:,} of {checked:,} trusted labels".format(**account) * bool(account["checked"])
    return line + "; left out as noise" * (not account["used"])


def guarded_note(count: int | None) -> str:
    note = f"{count or 0:,} cell(s) that a spreadsheet would run, with an apostrophe"
    return f"{note}; `verbatim=True` writes them as they are" if count else ""


def as_text(title: str, lines: dict[str, str], counts: dict[Any, dict[str, int]], figures: list[ClassFigures]) -> str:
    """The lines that have any text, and the classes that are largest by their last count."""
    lines = {name: text for name, text in lines.items() if text}
    width, wrap = max(8, *map(len, lines)), partial(textwrap.wrap, width=LINE_WIDTH, break_on_hyphens=False)
    facts = (f"  {name:{width}} " + f"\n  {'':{width}} ".join(wrap(text)) for name, text in lines.items())
    return "\n".join([title, *facts, *(_class_lines(counts, figures) if counts else ())])


def class_table(figures: list[ClassFigures]) -> pa.Table:
    """Each class's precision and recall with their limits, and how many tested rows are in it."""
    columns: dict[str, Any] = {"label": [one.label for one in figures]}
    for name in ("precision", "recall"):
        shares = np.reshape([getattr(one, name) for one in figures], (-1, 3)).T
        columns |= {name + end: part for end, part in zip(("", "_low", "_high"), shares, strict=True)}
    return pa.table(columns | {"rows": pa.array([one.rows for one in figures], pa.int64())})


def _class_lines(counts: dict[Any, dict[str, int]], figures: list[ClassFigures]) -> Iterator[str]:
    sizes = {label: list(columns.values())[-1] for label, columns in counts.items()}
    largest = set(sorted(sizes, key=lambda label: -sizes[label])[:CLASSES_SHOWN])
    names = {label: repr(str(label))[1:-1][:40] for label in sizes if label in largest}
    width = max(len("class"), *map(len, names.values()))
    shares = {spelling(one.label): f"   {one.precision!s:20} {one.recall}" for one in figures}
    headings = "".join(f" {heading:>11}" for heading in next(iter(counts.values())))
    yield f"  {'class':{width}}{headings}" + f"   {'precision':20} recall" * bool(figures)
    for label, name in names.items():
        cells = "".join(f" {count:11,}" for count in counts[label].values())
        yield f"  {name:{width}}{cells}{shares.get(spelling(label), '')}"
    if len(sizes) > len(names):
        rest = sum(size for label, size in sizes.items() if label not in largest)
        yield f"  and {len(sizes) - len(names):,} smaller classes, with {rest:,} rows"


def _listed(items: Sequence[str], separator: str) -> str:
    more = len(items) - COLUMNS_SHOWN
    return separator.join(items[:COLUMNS_SHOWN]) + f" and {more:,} more" * (more > 0)
