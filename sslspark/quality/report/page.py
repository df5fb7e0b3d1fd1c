"""The report's sections. Each says what it shows, how to read it, and what to do next."""

from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.data.answers import spelling
from sslspark.quality.bounds import safe_threshold
from sslspark.quality.coverage import coverage_points
from sslspark.quality.estimate import UNKNOWN, Estimate
from sslspark.quality.report.cards import cards
from sslspark.quality.report.charts import FAINT, PALETTE, coverage_chart, map_chart
from sslspark.quality.report.common import columns_used, suggested, warnings
from sslspark.quality.report.elements import class_label, code, long_table, note, section
from sslspark.quality.report.evidence import confusions, other_groups, sources
from sslspark.quality.report.findings import ROWS_LISTED, Findings
from sslspark.quality.report.markup import Markup, document, image, join, quoted, table, tag

SHARES_DRAWN = np.arange(1, 101) / 100
SHARES_LISTED = SHARES_DRAWN[[24, 49, 74, 89, 99]]
MAX_ERROR, PROBABILITY = 0.05, 0.95


def render(findings: Findings) -> str:
    counts = findings.counts
    given = counts.n_given
    sections = [warnings, _classes, confusions, columns_used, _choice, sources, other_groups, _coverage, _shares, _map]
    sections += [_suspects, suggested, _examples]
    return document(
        "sslspark report",
        tag("h1", f"{counts.rows:,} rows, labelled from {given:,}"),
        note(f"sslspark · {findings.method} · {len(counts.given):,} classes"),
        tag("div", *cards(findings), kind="cards"),
        *(part(findings) for part in sections),
    )


def _choice(findings: Findings) -> Markup:
    if not (choice := findings.assessment.choice):
        return join()
    return section("What was chosen", tag("p", choice), note(findings.assessment.reason or ""))


def _classes(findings: Findings) -> Markup:
    if not (estimate := findings.assessment.estimate):
        return join()
    known = {spelling(label): index for index, label in enumerate(findings.counts.given)}
    figures = [one for one in estimate.per_class() if one.rows or one.predicted or spelling(one.label) in known]
    figures.sort(key=lambda one: one.recall.high)

    def name(label: Any) -> Markup:
        return class_label(findings, known[spelling(label)]) if spelling(label) in known else quoted(label)

    rows = ([name(one.label), one.precision, one.recall, f"{one.rows:,}"] for one in figures)
    unknown = int((estimate.truth == UNKNOWN).sum())
    return section(
        "Precision and recall",
        note(
            "Precision is the share of a class's inferred labels that are right, and recall the share of its rows that "
            "are found, each with its 95% interval. The class that is most surely missed comes first."
        ),
        long_table(["class", "precision", "recall", "tested rows"], rows, "classes"),
        note(f"Recall has only limits, since {unknown:,} wrong row(s) have no true label.") if unknown else "",
    )


def _coverage(findings: Findings) -> Markup:
    title, least, kept = "Accuracy against coverage", findings.counts.min_confidence, findings.kept
    if not (estimate := findings.assessment.estimate):
        return section(title, note(f"There is no estimate, because {findings.spelt(findings.assessment.obstacle)}."))
    if not kept[0]:
        return section(title, note("No label was inferred."))
    rows = (
        [
            f"{point.threshold:.7g}",
            f"{point.coverage:.0%}",
            f"{point.accuracy:.1%} of {point.tested:,}" if point.tested else "none tested",
        ]
        for point in coverage_points(estimate, kept, SHARES_LISTED)
    )
    marked = (least, findings.counts.n_inferred / kept[0]) if least else None
    chart = coverage_chart(coverage_points(estimate, kept, SHARES_DRAWN), marked)
    tested_rows = f"{len(estimate):,} " + ("held-out labels" if estimate.held_out else "audited rows")
    return section(
        title,
        note(
            "Coverage is the share of the inferred rows that reach a confidence; its accuracy is from those of the "
            f"{tested_rows} that reach it too. Leave out the doubtful rows with ",
            code(findings, "min_confidence"),
            ".",
        ),
        tag(
            "div",
            image(chart, "The accuracy of the inferred rows, by the share of them kept"),
            table(["confidence from", "coverage", "accuracy on tested rows"], rows),
            kind="pair",
        ),
        _guarantee(findings, estimate, kept),
    )


def _guarantee(findings: Findings, estimate: Estimate, kept: np.ndarray) -> Markup:
    if estimate.held_out:
        return note("These are estimates. For a guarantee, run ", code(findings, "sslspark.audit_sample"), ".")
    promise = f"the error at most {MAX_ERROR:.0%} with probability {PROBABILITY:.0%}"
    if threshold := safe_threshold(estimate.confidence, estimate.right, kept, MAX_ERROR, PROBABILITY, estimate.weights):
        flag = code(findings, f"min_confidence={threshold.confidence:.7g}")
        return tag("p", flag, f" keeps {threshold.kept / kept[0]:.1%} of the inferred rows, and {promise}.")
    return tag("p", f"The audit shows no threshold to keep {promise}.")


def _shares(findings: Findings) -> Markup:
    given, labelled = (np.array(list(part.values())) for part in (findings.counts.given, findings.counts.labelled))
    counts = np.array([given, labelled - given])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    widths = 55 * shares / max(shares.max(), 1e-9)

    def cell(part: int, index: int, colour: str) -> Markup:
        bar = tag("span", kind="bar", style=f"width:{widths[part, index]:.1f}%;background:{colour}")
        count = tag("span", f"({counts[part, index]:,})", kind="note")
        return tag("div", bar, f"{shares[part, index]:.1%} ", count, kind="share")

    colours = dict(zip(findings.largest, PALETTE, strict=False))
    order = np.lexsort([-counts[0], -counts[1]]).tolist()
    rows = ([class_label(findings, i), cell(1, i, colours.get(i, FAINT)), cell(0, i, FAINT)] for i in order)
    return section(
        "Class shares",
        note("If the given labels were drawn at random, the two columns should be alike."),
        long_table(["class", "inferred", "given"], rows, "classes"),
    )


def _map(findings: Findings) -> Markup:
    if not (sample := findings.map):
        return section("Map", note("A map needs features, and at least ten distinct rows."))
    chart = map_chart(sample, findings.largest, findings.counts.min_confidence)
    legend = tag("div", *(tag("div", class_label(findings, index)) for index in findings.largest), kind="legend")
    return section(
        "Map",
        note(
            f"{len(sample.points):,} sampled rows, with similar ones close together (t-SNE). Diamonds are given "
            "labels; pale grey is another class, or none. A cluster without a diamond deserves a label."
        ),
        tag("div", image(chart, "A map of sampled rows, coloured by class"), legend, kind="pair"),
    )


def _examples(findings: Findings) -> Markup:
    def cell(rows: pa.Table) -> Markup:
        lines = []
        for number, confidence in zip(rows["number"].to_pylist(), rows["confidence"].to_pylist(), strict=True):
            identity, *values = findings.cells[number]
            head = join(quoted(identity), tag("span", f" ({confidence:.2f}) ", kind="note"))
            because = tag("div", quoted(why), kind="note") if (why := findings.because[number]) else ""
            lines.append(tag("div", head, *(join(quoted(value), " ") for value in values), because, kind="example"))
        return join(*lines)

    pairs, (key, *shown) = zip(findings.largest, findings.examples, strict=True), findings.headings
    hint = join(" To see their text and its telling terms, name its column with ", code(findings, "report_cols"), ".")
    return section(
        "Example rows",
        note(
            "Inferred rows by ", quoted(key), ", with their confidence and what lies behind it.", "" if shown else hint
        ),
        table(["class", "at random", "least confident"], ([class_label(findings, i), *map(cell, p)] for i, p in pairs)),
    )


def _suspects(findings: Findings) -> Markup:
    title, suspects = "Given labels that look wrong", findings.suspects
    if not suspects:
        untested = f"None could be tested, because {findings.assessment.untested}."
        return section(title, note(untested if suspects is None else "No held-out row is firmly in another class."))
    rows = (
        [
            *map(quoted, findings.cells[suspects.numbers[place]]),
            class_label(findings, suspects.given[place]),
            class_label(findings, suspects.likely[place]),
            f"{suspects.confidence[place]:.2f}",
        ]
        for place in range(min(len(suspects), ROWS_LISTED))
    )
    return section(
        title,
        note("With its own label hidden, each of these rows falls in another class. They were kept as given."),
        table([*findings.headings, "given", "looks like", "confidence"], rows),
        note(f"These are the most doubtful of {len(suspects):,}.") if len(suspects) > ROWS_LISTED else "",
    )
