"""The report's sections on confusions, weak sources and rows of no class."""

from collections import Counter
from typing import Any

from sslspark.quality.report.elements import code, long_table, note, section
from sslspark.quality.report.findings import Findings
from sslspark.quality.report.markup import Markup, join, quoted, table, tag

MOST_IN_A_GRID, MOST_PAIRS, MOST_SOURCE_ROWS = 12, 200, 2_000


def confusions(findings: Findings) -> Markup:
    if not (estimate := findings.assessment.estimate):
        return join()
    known = (estimate.truth >= 0) & (estimate.predicted >= 0)
    pairs = Counter(zip(estimate.truth[known].tolist(), estimate.predicted[known].tolist(), strict=True))
    codes, names = sorted({code for pair in pairs for code in pair}), list(map(quoted, estimate.classes))
    if not pairs:
        return join()
    drawn = " Rare classes were drawn more often." * estimate.is_weighted
    if len(codes) > MOST_IN_A_GRID:
        mistakes = [(pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1]][:MOST_PAIRS]
        rows = [[names[true], names[predicted], f"{count:,}"] for (true, predicted), count in mistakes]
        listed = long_table(["class", "taken for", "tested rows"], rows, "pairs") if rows else ""
        return section("Confusions", note(f"The commonest mistakes on the {known.sum():,} tested rows.{drawn}"), listed)

    def cell(true: int, predicted: int) -> Markup:
        return tag(
            "span", f"{pairs[true, predicted]:,}" if pairs[true, predicted] else "", kind="hit" * (true == predicted)
        )

    return section(
        "Confusions",
        note(f"Tested rows, by their class (down) and their prediction (across).{drawn}"),
        table(["", *(names[one] for one in codes)], ([names[i], *(cell(i, j) for j in codes)] for i in codes)),
    )


def sources(findings: Findings) -> Markup:
    if not findings.sources:
        return join()

    def cells(figures: dict[str, Any]) -> list[str]:
        checked = "{right:,} of {checked:,}".format(**figures) * bool(figures["checked"])
        return [f"{figures['votes']:,}", f"{figures['conflicts']:.0%}", f"{figures['reliability']:.0%}", checked]

    whole, by_class = [], []
    for account in sorted(findings.sources, key=lambda account: -account["votes"]):
        name, classes = (
            join(quoted(account["source"]), " (left out as noise)" * (not account["used"])),
            account["classes"],
        )
        label = quoted(classes[0]["label"]) if len(classes) == 1 else f"{len(classes):,} labels"
        whole.append([name, label, f"{account['coverage']:.1%}", *cells(account)])
        by_class += [[name, quoted(one["label"]), *cells(one)] for one in classes if len(classes) > 1]
    headings = ["votes", "in conflict", "upheld", "right on trusted labels"]
    folded = table(["source", "votes for", *headings], by_class[:MOST_SOURCE_ROWS])
    return section(
        "Sources",
        note(
            "Coverage is the share of the rows that a source votes on. A vote is in conflict if another on its row "
            "differs. Upheld is the mean probability that the result gives to the source's votes: the fit's own view "
            "of its reliability, which only trusted labels or an audit can confirm."
        ),
        long_table(["source", "votes for", "coverage", *headings], whole, "sources"),
        tag("details", tag("summary", "By class"), folded) if by_class else "",
    )


def other_groups(findings: Findings) -> Markup:
    if not (others := findings.others):
        return join()

    def example(number: int) -> Markup:
        return tag("div", *(join(quoted(value), " ") for value in findings.cells[number]), kind="example")

    rows = [[f"{one.rows:,}", quoted(", ".join(one.terms)), join(*map(example, one.numbers))] for one in others.groups]
    advice = join(
        " Each group may be a class that is missing; ", code(findings, "sslspark.suggest_rows"), " lists them first."
    )
    return section(
        "Rows that fit no class",
        note(
            f"{others.rows:,} rows are likeliest to be ",
            quoted(others.label),
            ".",
            advice if rows else " They form no group.",
        ),
        table(["rows, about", "typical terms", "examples"], rows) if rows else "",
    )
