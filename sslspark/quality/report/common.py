"""The sections that every task's report has."""

from sslspark.quality.report.elements import code, note, section
from sslspark.quality.report.findings import Facts
from sslspark.quality.report.markup import Markup, join, quoted, table, tag

COLUMNS_LISTED = 50


def warnings(findings: Facts) -> Markup:
    lines = (tag("p", findings.spelt(warning)) for warning in findings.warnings)
    return tag("section", tag("h2", "Warnings"), *lines, kind="warning") if findings.warnings else join()


def columns_used(findings: Facts) -> Markup:
    if not (columns := findings.columns) or not any(columns.values()):
        return join()
    used, left_out = columns["used"], list(columns["left_out"].items())
    names = Markup(", ".join(f"{quoted(name)} ({columns['roles'][name]})" for name in used[:COLUMNS_LISTED]))
    rows = ([quoted(name), reason] for name, reason in left_out[:COLUMNS_LISTED])
    more_used, more_left = (max(len(part) - COLUMNS_LISTED, 0) for part in (used, left_out))
    return section(
        "Columns",
        tag("p", "Used: ", names, f" and {more_used:,} more" * bool(more_used), ".") if used else "",
        table(["left out", "because"], rows) if left_out else "",
        note(f"{more_left:,} more were left out.") if more_left else "",
    )


def suggested(findings: Facts) -> Markup:
    title, rows = "What to label next", [list(map(quoted, findings.cells[number])) for number in findings.suggested]
    if not rows:
        return section(title, note("Every row has a given label."))
    ids = tag("p", findings.headings[0], ": ", Markup(", ".join(row[0] for row in rows)))
    return section(
        title,
        note("The rows most worth a label. ", code(findings, "sslspark.suggest_rows"), " makes a sheet of them."),
        table(findings.headings, rows) if findings.headings[1:] else ids,
    )
