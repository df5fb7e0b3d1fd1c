"""The report of a run with tags or a number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sslspark.diagnostics import Diagnostics
from sslspark.intervals import exact_interval
from sslspark.pipeline import Labelled
from sslspark.quality.inferred import look_up
from sslspark.quality.report.charts import calibration_chart, errors_chart
from sslspark.quality.report.common import columns_used, suggested, warnings
from sslspark.quality.report.elements import card, long_table, note, section
from sslspark.quality.report.findings import ROWS_LISTED, Facts
from sslspark.quality.report.markup import Markup, document, image, join, quoted, table, tag
from sslspark.quality.suggestion import most_useful
from sslspark.quality.targets.account import Suspect, TargetAccount, find_suspects
from sslspark.quality.targets.measures import TITLES, Measured

HEADLINES = ("micro_f1", "macro_f1", "mae", "coverage")
PROBABILITY_EDGES = [0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 1.01]
POINTS_DRAWN = 1_500


@dataclass(frozen=True, kw_only=True)
class TargetFindings(Facts):
    account: TargetAccount
    fit: Diagnostics
    suspects: list[Suspect]


def render(
    method: str, labelled: Labelled, account: TargetAccount, shown: Sequence[str], spelt: Callable[[str], str]
) -> str:
    source, corpus = labelled.source, labelled.source.corpus
    budget = min(ROWS_LISTED, corpus.n_rows - corpus.n_labelled)
    useful = np.asarray(most_useful(corpus, budget, labelled.scores) if budget else [], np.int64)
    suspects = find_suspects(account.held_out, account.tags)
    numbers = np.append(useful, [suspect.number for suspect in suspects[:ROWS_LISTED]]).astype(np.int64)
    rows = look_up(source.blocks, numbers, shown)
    findings = TargetFindings(
        method=method,
        columns=source.column_account,
        suggested=useful,
        headings=rows.column_names,
        cells=dict(zip(numbers.tolist(), zip(*(part.to_pylist() for part in rows.columns), strict=True), strict=True)),
        warnings=list(map(str, corpus.log.warnings)),
        spelt=spelt,
        account=account,
        fit=labelled.diagnostics,
        suspects=suspects,
    )
    sections = [warnings, _measures, _tags, _calibration, columns_used, _choice, _sources, _suspects, suggested]
    return document(
        "sslspark report",
        tag("h1", f"{account.rows:,} rows, labelled from {account.n_given:,}"),
        note(f"sslspark · {method} · ", f"{len(account.tags):,} tags" if account.tags else "a number"),
        tag("div", *_cards(findings), kind="cards"),
        *(part(findings) for part in sections),
    )


def _cards(findings: TargetFindings) -> list[Markup]:
    account = findings.account
    figures = account.measured.figures() if account.measured else {}
    cards = [
        card(
            TITLES[name][0].upper() + TITLES[name][1:],
            one.text(one.value),
            f"95% interval {one.text(one.low)} to {one.text(one.high)}.",
        )
        for name in HEADLINES
        if (one := figures.get(name))
    ]
    cards = cards or [
        card("Estimated error", "Unknown", findings.spelt(f"There is no estimate, because {account.no_estimate}."))
    ]
    detail = f"Beside {account.n_given:,} given, and {account.without_label:,} left without one."
    return [*cards, card("Labels inferred", f"{account.n_inferred:,}", detail)]


def _measures(findings: TargetFindings) -> Markup:
    if not (measured := findings.account.measured):
        return join()
    rows = table(["measure", "value (95% interval)"], ([TITLES[name], one] for name, one in measured.figures().items()))
    origin = note(f"From {findings.spelt(measured.origin)}.")
    if measured.has_tags:
        return section(
            "Measures", origin, rows, note("Macro-F1 is over the tags that the tested rows have or were given.")
        )
    drawn = np.flatnonzero(measured.estimates.has_evidence)[:: len(measured) // POINTS_DRAWN + 1]
    chart = errors_chart(measured.truth[drawn, 0], measured.estimates.prediction[drawn], measured.right[drawn])
    return section(
        "Measures", origin, tag("div", image(chart, "True numbers against predicted ones"), rows, kind="pair")
    )


def _tags(findings: TargetFindings) -> Markup:
    account, thresholds = findings.account, findings.fit.thresholds
    if thresholds is None:
        return join()
    figures = {str(one.label): one for one in (account.measured.per_tag() if account.measured else [])}

    def row(index: int) -> list[Any]:
        one, counts = figures.get(str(account.tags[index])), (account.given[index], account.labelled[index])
        shares = (one.precision, one.recall) if one else ("unknown",) * 2
        return [quoted(account.tags[index]), *(f"{count:,}" for count in counts), f"{thresholds[index]:.2f}", *shares]

    rows = map(row, np.argsort(-account.labelled, kind="stable").tolist())
    return section(
        "Tags",
        note("A row gets a tag whose probability reaches its threshold. ", f"{account.n_untagged:,} rows got none."),
        long_table(["tag", "given", "labelled", "threshold", "precision", "recall"], rows, "tags"),
        note("In the given labels, ", findings.spelt(account.reading), "."),
    )


def _calibration(findings: TargetFindings) -> Markup:
    held_out = findings.account.held_out
    if not (held_out and findings.account.tags and held_out.representative.any()):
        return join()
    measured = Measured.of(held_out, findings.account.tags)
    stated, right = measured.estimates.probabilities.toarray().ravel(), measured.truth.toarray().ravel()
    bins = np.searchsorted(PROBABILITY_EDGES, stated)
    counts, sums, hits = (np.bincount(bins, part, len(PROBABILITY_EDGES))[1:] for part in (None, stated, right))
    if not (used := counts > 0).any():
        return join()
    chart = calibration_chart(
        sums[used] / counts[used], hits[used] / counts[used], exact_interval(hits[used], counts[used])
    )
    return section(
        "Calibration",
        note("On held-out labels, with 95% intervals. Near the diagonal, the probabilities can be taken as they are."),
        image(chart, "How often a tag is right, by its stated probability"),
    )


def _choice(findings: TargetFindings) -> Markup:
    members = ", ".join(f"{name} {share:.0%}" for name, share in (findings.fit.members or {}).items())
    return section("What was chosen", tag("p", members)) if members else join()


def _sources(findings: TargetFindings) -> Markup:
    rows = [
        [quoted(source["source"]), quoted(one["label"]), f"{one['votes']:,}", f"{one['reliability']:.0%}"]
        for source in findings.fit.sources or []
        for one in source["classes"]
    ]
    hint = note("A vote has full weight if the rows' features predict it at least half as well as the tag's best.")
    return section("Votes", hint, long_table(["source", "tag", "votes", "weight"], rows, "kinds")) if rows else join()


def _suspects(findings: TargetFindings) -> Markup:
    title, suspects = "Given labels that look wrong", findings.suspects
    if not suspects:
        return section(
            title,
            note("No held-out label is firmly contradicted." if findings.account.held_out else "None could be tested."),
        )
    rows = (
        [
            *map(quoted, findings.cells[one.number]),
            quoted(one.label),
            quoted(f"{one.likely:.4g}" if isinstance(one.likely, float) else one.likely),
        ]
        for one in suspects[:ROWS_LISTED]
    )
    return section(
        title,
        note(
            f"With its own label hidden, each of {len(suspects):,} rows looks very different. They were kept as given."
        ),
        table([*findings.headings, "given", "looks like"], rows),
    )
