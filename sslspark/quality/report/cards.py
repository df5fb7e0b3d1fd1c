"""The figures at the top of the report."""

import numpy as np

from sslspark.quality.estimate import ClassFigures, Estimate
from sslspark.quality.report.elements import card
from sslspark.quality.report.findings import Findings
from sslspark.quality.report.markup import Markup, join, quoted

ACCURACY = "Estimated accuracy"


def cards(findings: Findings) -> list[Markup]:
    """A class that is missed comes before an accuracy that would hide it."""
    if not (estimate := findings.assessment.estimate):
        reason = findings.spelt(f"There is no estimate, because {findings.assessment.no_estimate}.")
        leading = [card(ACCURACY, "Unknown", reason)]
    else:
        leading = [_recall_card(estimate.neglected)] if estimate.neglected else []
        leading.append(_accuracy_card(findings, estimate))
    return [*leading, _gain_card(findings), _rows_card(findings)]


def _recall_card(figures: ClassFigures) -> Markup:
    recall = figures.recall
    figure = f"At most {recall.high:.0%}" if np.isnan(recall.value) else f"{recall.value:.0%}"
    detail = (
        f"Its recall, with a 95% interval of {recall.low:.0%} to {recall.high:.0%}, from {figures.rows:,} tested "
        f"row(s) of the class. Its precision is {figures.precision}."
    )
    return card(join("Rows of ", quoted(figures.label), " that are found"), figure, detail)


def _accuracy_card(findings: Findings, estimate: Estimate) -> Markup:
    figure, guess = f"{estimate.accuracy:.1%}", estimate.guess
    detail = f"95% interval {estimate.span()}, from {estimate.origin}."
    if not estimate.beats_guessing:
        figure, detail = "Not shown to beat guessing", f"It is {figure}: {detail}"
    floor = "at least " * guess.is_floor
    parts = [detail, " Always guessing ", quoted(guess.label), f" gets {floor}{guess.accuracy:.1%}."]
    if estimate.held_out and (lone := list(findings.counts.given.values()).count(1)):
        parts.append(f" The estimate cannot speak for the {lone:,} class(es) with a single label.")
    if findings.kept[0] > findings.counts.n_inferred:
        parts.append(" Rows below the confidence threshold are included.")
    return card(ACCURACY, figure, *parts)


def _gain_card(findings: Findings) -> Markup:
    question, assessment = "Did the unlabeled rows help?", findings.assessment
    if not (gain := assessment.gain):
        if assessment.held_out and assessment.held_out.representative.any():
            return card(question, "Unknown", "There is no model of the labelled rows alone to compare with.")
        return card(question, "Unknown", f"The given labels cannot tell, because {assessment.obstacle}.")
    answer = ("Yes" if gain.points > 0 else "No") if gain.is_clear else "Not clearly"
    detail = (
        f"{gain}: {gain.accuracy:.1%} on held-out labels, against {gain.baseline_accuracy:.1%} for a model of the "
        f"labelled rows alone. It won on {gain.wins:,} rows and lost on {gain.losses:,}."
    )
    return card(question, answer, detail)


def _rows_card(findings: Findings) -> Markup:
    counts = findings.counts
    detail = f"Beside {counts.n_given:,} given, and {counts.without_label:,} left without one"
    if counts.min_confidence:
        detail += f" ({counts.abstained:,} for a confidence below {counts.min_confidence:g})"
    return card("Labels inferred", f"{findings.counts.n_inferred:,}", detail + ".")
