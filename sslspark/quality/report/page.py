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
from sslspark.quality.report.findings import CLASSES_SHOWN, ROWS_LISTED, Findings
from sslspark.quality.report.markup import Markup, document, image, join, quoted, table, tag

SHARES_DRAWN = np.arange(1, 101) / 100
SHARES_LISTED = SHARES_DRAWN[[24, 49, 74, 89, 99]]
MAX_ERROR, PROBABILITY = 0.05, 0.95
COLUMNS_LISTED = 50


def render(findings: Findings) -> str:
    counts = findings.counts
    given = counts.n_given
    sections = (_warnings, _classes, _columns, _choice, _coverage, _shares, _map, _suspects, _suggested, _examples)
    return document(
        "sslspark report",
        tag("h1", f"{counts.rows:,} rows, labelled from {given:,}"),
        _note(f"sslspark · {findings.method} · {len(counts.given):,} classes"),
        tag("div", *cards(findings), kind="cards"),
        *(section(findings) for section in sections),
    )


def _warnings(findings: Findings) -> Markup:
    lines = (tag("p", findings.spelt(warning)) for warning in findings.warnings)
    return tag("section", tag("h2", "Warnings"), *lines, kind="warning") if findings.warnings else join()


def _choice(findings: Findings) -> Markup:
    if not (choice := findings.assessment.choice):
        return join()
    return _section("What was chosen", tag("p", choice), _note(findings.assessment.reason or ""))


def _columns(findings: Findings) -> Markup:
    if not (columns := findings.columns) or not any(columns.values()):
        return join()
    used, left_out = columns["used"], list(columns["left_out"].items())
    names = Markup(", ".join(map(quoted, used[:COLUMNS_LISTED])))
    rows = ([quoted(name), reason] for name, reason in left_out[:COLUMNS_LISTED])
    more_used, more_left = (max(len(part) - COLUMNS_LISTED, 0) for part in (used, left_out))
    return _section(
        "Columns",
        tag("p", "Used: ", names, f" and {more_used:,} more" * bool(more_used), ".") if used else "",
        table(["left out", "because"], rows) if left_out else "",
        _note(f"{more_left:,} more were left out.") if more_left else "",
    )


def _classes(findings: Findings) -> Markup:
    if not (estimate := findings.assessment.estimate):
        return join()
    known = {spelling(label): index for index, label in enumerate(findings.counts.given)}
    figures = [one for one in estimate.per_class() if one.rows or one.predicted or spelling(one.label) in known]
    figures.sort(key=lambda one: one.recall.high)

    def name(label: Any) -> Markup:
        return _class_name(findings, known[spelling(label)]) if spelling(label) in known else quoted(label)

    rows = ([name(one.label), one.precision, one.recall, f"{one.rows:,}"] for one in figures[:CLASSES_SHOWN])
    hidden, unknown = len(figures) - CLASSES_SHOWN, int((estimate.truth == UNKNOWN).sum())
    return _section(
        "Precision and recall",
        _note(
            "Precision is the share of a class's inferred labels that are right, and recall the share of its rows that "
            "are found, each with its 95% interval. The class that is most surely missed comes first."
        ),
        table(["class", "precision", "recall", "tested rows"], rows),
        _note(f"{hidden:,} more classes are in the JSON summary.") if hidden > 0 else "",
        _note(f"Recall has only limits, since {unknown:,} wrong row(s) have no true label.") if unknown else "",
    )


def _coverage(findings: Findings) -> Markup:
    title, least, kept = "Accuracy against coverage", findings.counts.min_confidence, findings.kept
    if not (estimate := findings.assessment.estimate):
        return _section(title, _note(f"There is no estimate, because {findings.spelt(findings.assessment.obstacle)}."))
    if not kept[0]:
        return _section(title, _note("No label was inferred."))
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
    return _section(
        title,
        _note(
            "Coverage is the share of the inferred rows that reach a confidence; its accuracy is from those of the "
            f"{tested_rows} that reach it too. Leave out the doubtful rows with ",
            _code(findings, "min_confidence"),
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
        return _note("These are estimates. For a guarantee, run ", _code(findings, "sslspark.audit_sample"), ".")
    promise = f"the error at most {MAX_ERROR:.0%} with probability {PROBABILITY:.0%}"
    if threshold := safe_threshold(estimate.confidence, estimate.right, kept, MAX_ERROR, PROBABILITY, estimate.weights):
        flag = _code(findings, f"min_confidence={threshold.confidence:.7g}")
        return tag("p", flag, f" keeps {threshold.kept / kept[0]:.1%} of the inferred rows, and {promise}.")
    return tag("p", f"The audit shows no threshold to keep {promise}.")


def _shares(findings: Findings) -> Markup:
    given, labelled = (np.array(list(part.values())) for part in (findings.counts.given, findings.counts.labelled))
    counts = np.array([given, labelled - given])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    widths = 55 * shares / shares[:, findings.largest].max()

    def cell(part: int, index: int, colour: str) -> Markup:
        bar = tag("span", kind="bar", style=f"width:{widths[part, index]:.1f}%;background:{colour}")
        count = tag("span", f"({counts[part, index]:,})", kind="note")
        return tag("div", bar, f"{shares[part, index]:.1%} ", count, kind="share")

    rows = (
        [_class_name(findings, index), cell(1, index, colour), cell(0, index, FAINT)]
        for index, colour in zip(findings.largest, PALETTE, strict=False)
    )
    hidden = len(given) - len(findings.largest)
    rest = f"{hidden:,} smaller classes hold {1 - shares[1, findings.largest].sum():.1%} of the inferred labels."
    return _section(
        "Class shares",
        _note("If the given labels were drawn at random, the two columns should be alike."),
        table(["class", "inferred", "given"], rows),
        _note(rest) if hidden and counts[1].any() else "",
    )


def _map(findings: Findings) -> Markup:
    if not (sample := findings.map):
        return _section("Map", _note("A map needs features, and at least ten distinct rows."))
    chart = map_chart(sample, findings.largest, findings.counts.min_confidence)
    legend = tag("div", *(tag("div", _class_name(findings, index)) for index in findings.largest), kind="legend")
    return _section(
        "Map",
        _note(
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
            if values:
                lines.append(tag("div", head, *(join(quoted(value), " ") for value in values), kind="example"))
            else:
                lines.append(tag("span", head, kind="brief"))
        return join(*lines)

    pairs, (key, *shown) = zip(findings.largest, findings.examples, strict=True), findings.headings
    hint = join(" To see their text, name its column with ", _code(findings, "report_cols"), ".")
    return _section(
        "Example rows",
        _note("Inferred rows by ", quoted(key), ", with their confidence.", "" if shown else hint),
        table(["class", "at random", "least confident"], ([_class_name(findings, i), *map(cell, p)] for i, p in pairs)),
    )


def _suspects(findings: Findings) -> Markup:
    title, suspects = "Given labels that look wrong", findings.suspects
    if not suspects:
        untested = f"None could be tested, because {findings.assessment.untested}."
        return _section(title, _note(untested if suspects is None else "No held-out row is firmly in another class."))
    rows = (
        [
            *map(quoted, findings.cells[suspects.numbers[place]]),
            _class_name(findings, suspects.given[place]),
            _class_name(findings, suspects.likely[place]),
            f"{suspects.confidence[place]:.2f}",
        ]
        for place in range(min(len(suspects), ROWS_LISTED))
    )
    return _section(
        title,
        _note("With its own label hidden, each of these rows falls firmly in another class. They were kept as given."),
        table([*findings.headings, "given", "looks like", "confidence"], rows),
        _note(f"These are the most doubtful of {len(suspects):,}.") if len(suspects) > ROWS_LISTED else "",
    )


def _suggested(findings: Findings) -> Markup:
    title, rows = "What to label next", [list(map(quoted, findings.cells[number])) for number in findings.suggested]
    if not rows:
        return _section(title, _note("Every row has a given label."))
    ids = tag("p", findings.headings[0], ": ", Markup(", ".join(row[0] for row in rows)))
    return _section(
        title,
        _note("The rows most worth a label. ", _code(findings, "sslspark.suggest_rows"), " makes a sheet of them."),
        table(findings.headings, rows) if findings.headings[1:] else ids,
    )


def _class_name(findings: Findings, index: int) -> Markup:
    colour = PALETTE[findings.largest.index(index)] if index in findings.largest else FAINT
    swatch = tag("span", kind="swatch", style=f"background:{colour}")
    return tag("span", swatch, quoted(list(findings.counts.given)[index]), kind="name")


def _section(title: str, *content: Any) -> Markup:
    return tag("section", tag("h2", title), *content)


def _note(*content: Any) -> Markup:
    return tag("p", *content, kind="note")


def _code(findings: Findings, mention: str) -> Markup:
    return tag("code", findings.spelt(f"`{mention}`").strip("`"))
