"""The gate's limits on accuracy, precision and recall."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sslspark.data.answers import spelling
from sslspark.quality.estimate import SIGNIFICANCE, ClassFigures, class_record
from sslspark.quality.truth import NEW_AUDIT, Tested

# By the spelling of a class; None stands for every class that is not named.
ClassLimits = dict[str | None, float]
# With fewer rows outside the commonest class, even a good model may fail to beat guessing it.
FEWEST_MISSES = 5
# Labels of one class only are plainly a guess if the given labels promise this many rows of the others.
FEWEST_EXPECTED = 20


@dataclass(frozen=True)
class Check:
    name: str
    limit: float
    passed: bool | None  # None if it was skipped
    finding: str
    value: float | None = None
    counts: dict[str, Any] = field(default_factory=dict)


def check_accuracy(tested: Tested, least: float, precision: ClassLimits, recall: ClassLimits) -> Check:
    """It also fails labels that miss a class or only guess, unless limits on classes say what is wanted."""
    if tested.obstacle:
        return Check("accuracy", least, False, tested.obstacle, None, tested.counts)
    answered, figures = tested.answered, tested.published.per_class()
    accuracy, guess = answered.accuracy, answered.guess
    given, inferred, faults = tested.given, tested.inferred, []
    if accuracy >= least > answered.weights[answered.right].sum() / (answered.weights.sum() + tested.unexplained):
        faults.append(
            f"the fit has learned from {tested.counts['given']:,} more, which may be the ones that were wrong; "
            f"if they were not chosen for that, take them out of `audit_file`, or else {NEW_AUDIT}"
        )
    free = [one for one in figures if _limit_for(one, recall) is None]
    if unfound := [one for one in free if _is_never_found(one, len(figures), given, inferred)]:
        worst = max(unfound, key=lambda one: one.rows)
        faults.append(
            f"none of the {worst.rows:,} audited rows of {worst.label!r} is found (`min_recall=0` allows that)"
        )
    elif not (precision or recall) and not answered.beats_guessing:
        promised = inferred.total() * (1 - given[next(iter(inferred), None)] / given.total())
        if guess.misses >= FEWEST_MISSES or (len(inferred) == 1 and promised >= FEWEST_EXPECTED):
            faults.append("that is no better than guessing (`min_recall` or `min_precision` judges by class instead)")
    finding = (
        f"the accuracy on {len(answered):,} audited rows is {accuracy:.2%} (`min_accuracy={least:g}`), and {guess}"
    )
    if faults:
        finding += f", but {', and '.join(faults)}"
    elif weakest := tested.published.neglected:
        finding += f"; the recall of {weakest.label!r} is {weakest.recall}"
    counts = {**tested.counts, "interval": list(answered.interval()), **class_record(guess, figures)}
    return Check("accuracy", least, accuracy >= least and not faults, finding, accuracy, counts)


def check_classes(name: str, tested: Tested, limits: ClassLimits) -> Check:
    """`name` is precision or recall. The class that is nearest to its limit, or furthest below it, decides."""
    highest, figures = max(limits.values()), tested.published.per_class()
    if tested.obstacle:
        return Check(name, highest, False, tested.obstacle, None, tested.counts)
    for label in sorted(limits.keys() - {None, *(spelling(one.label) for one in figures)}, key=str):
        return Check(
            name, limits[label], False, f"`min_{name}` names {label!r}, which is no class", None, tested.counts
        )
    counts = {**tested.counts, **class_record(tested.answered.guess, figures)}
    judged = []
    for one in figures:
        if (least := _limit_for(one, limits)) is None:
            continue
        if rows := one.rows if name == "recall" else one.predicted:
            value = getattr(one, name).value
            judged.append((tested.published.least_recall(one.label) if np.isnan(value) else value, least, rows, one))
        elif least and spelling(one.label) in limits:
            finding = f"no audited row shows the {name} of {one.label!r} (`min_{name}={least:g}`)"
            return Check(name, least, False, finding, None, counts)
    if not judged:
        return Check(name, highest, highest == 0, f"no audited row shows a class's {name}", None, counts)
    value, least, rows, one = min(judged, key=lambda verdict: verdict[0] - verdict[1])
    floor = "at least " * bool(np.isnan(getattr(one, name).value))
    finding = f"the {name} of {one.label!r} is {floor}{value:.2%}, on {rows:,} audited rows (`min_{name}={least:g}`)"
    return Check(name, least, value >= least - 1e-12, finding, value, counts)


def _limit_for(figures: ClassFigures, limits: ClassLimits) -> float | None:
    return limits.get(spelling(figures.label), limits.get(None))


def _is_never_found(figures: ClassFigures, n_classes: int, given: Counter, inferred: Counter) -> bool:
    """For certain, if the run gives the class to no row; or in more rows than a coin would miss, for any class."""
    if figures.found or not figures.rows:
        return False
    name = spelling(figures.label)
    return bool(given[name] and not inferred[name]) or 0.5**figures.rows * (n_classes - 1) < SIGNIFICANCE
