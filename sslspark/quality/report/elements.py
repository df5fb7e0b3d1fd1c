"""What the report's sections are made of."""

from collections.abc import Iterable, Sequence
from typing import Any

from sslspark.quality.report.charts import FAINT, PALETTE
from sslspark.quality.report.findings import CLASSES_SHOWN, Facts, Findings
from sslspark.quality.report.markup import Markup, join, quoted, table, tag


def class_label(findings: Findings, index: int) -> Markup:
    colour = PALETTE[findings.largest.index(index)] if index in findings.largest else FAINT
    swatch = tag("span", kind="swatch", style=f"background:{colour}")
    return tag("span", swatch, quoted(findings.assessment.classes[index]), kind="name")


def card(heading: str, figure: str, *detail: Any) -> Markup:
    return tag("div", heading, tag("b", figure), tag("p", *detail), kind="card")


def section(title: str, *content: Any) -> Markup:
    return tag("section", tag("h2", title), *content)


def note(*content: Any) -> Markup:
    return tag("p", *content, kind="note")


def code(findings: Facts, mention: str) -> Markup:
    return tag("code", findings.spelt(f"`{mention}`").strip("`"))


def long_table(headings: Sequence[Any], rows: Iterable[Sequence[Any]], what: str) -> Markup:
    """All but its first rows are folded away."""
    listed = list(rows)
    first, rest = table(headings, listed[:CLASSES_SHOWN]), listed[CLASSES_SHOWN:]
    return join(
        first, tag("details", tag("summary", f"{len(rest):,} more {what}"), table(headings, rest)) if rest else ""
    )
