"""`audit_sample` and `audit`."""

from dataclasses import dataclass
from typing import Any

from sslspark.api.display import as_text, class_table
from sslspark.api.signature import takes
from sslspark.api.workspace import Workspace
from sslspark.errors import InputError
from sslspark.io.frames import from_arrow
from sslspark.io.sheets import check_sheet, with_class_list, write_sheet
from sslspark.log import RunLog
from sslspark.options import Options
from sslspark.quality.audit import Audit
from sslspark.quality.bounds import rows_needed, safe_threshold
from sslspark.quality.estimate import UNKNOWN, Estimate
from sslspark.quality.targets.audit import TargetAudit, task_of_output
from sslspark.quality.targets.measures import Figure, figure_table
from sslspark.supervision.tasks import CLASSES
from sslspark.supervision.weak import WeakSources


@dataclass(frozen=True, repr=False)
class AuditResult:
    """What a checked sample shows about a table's inferred labels.

    Attributes
    ----------
    accuracy, interval
        Of the inferred rows, with the `probability` that was asked for. For tags it is the share of rows whose whole
        set is right, and for a number the share that lie in their interval.
    measures
        A table of the task's measures, with their limits.
    threshold
        The `min_confidence` that keeps the error within `max_error`, or None if the sample shows none.
    per_class
        A table of each class's precision and recall, with their limits.
    """

    accuracy: float
    interval: tuple[float, float]
    threshold: float | None
    per_class: Any
    text: str
    measures: Any

    def __repr__(self) -> str:
        return self.text


@takes("audit_sample", "sample")
def audit_sample(table: Any, *, options: Options, log: RunLog) -> Any:
    """A sheet of random inferred rows of a labelled table, for a person to check.

    From the top, put yes or no under `correct`, or the right label under `label`. Then pass it to `audit`.
    """
    if options.output:
        check_sheet(options.output, options.overwrite)
    with Workspace(table, options, log, sized=False) as workspace:
        audited = _audit_of(workspace, options)
        sheet = audited.sheet(options.sample, options.seed, options.show_cols)
        listed = WeakSources(workspace.taxonomy()).allowed
    sheet = with_class_list(sheet, listed)
    if options.output:
        labels = audited.inferred.labels if isinstance(audited, Audit) else []
        write_sheet(sheet, options.output, options.overwrite, [*(listed or []), *labels])
    return from_arrow(sheet, table)


@takes("audit", "checked")
def audit(table: Any, *, options: Options, log: RunLog) -> AuditResult:
    """Bound the error of a labelled table, from a sheet of `audit_sample` that has been checked."""
    if options.checked is None:
        raise InputError("give the sheet of `sslspark.audit_sample`, filled in, as `checked`")
    with Workspace(table, options, log, sized=False) as workspace:
        checked = workspace.small(options.checked)
        if isinstance(audited := _audit_of(workspace, options), TargetAudit):
            return _of_targets(audited, checked, table, options)
        estimate, inferred = audited.estimate(checked, log, options.seed), audited.inferred
    probability, limits = options.probability, (options.max_error, options.probability)
    threshold = safe_threshold(estimate.confidence, estimate.right, inferred.kept, *limits, estimate.weights)
    figures, sizes = estimate.per_class(probability), dict(zip(inferred.labels, inferred.counts.tolist(), strict=True))
    counts = {one.label: {"checked": one.predicted, "inferred": sizes.get(one.label, 0)} for one in figures}
    text = as_text(estimate.origin, _bounds(estimate, threshold, len(inferred), *limits), counts, figures)
    per_class = from_arrow(class_table(figures), table)
    figure = Figure("accuracy", estimate.accuracy, *estimate.interval(probability))
    least, measures = threshold.confidence if threshold else None, from_arrow(figure_table([figure]), table)
    return AuditResult(figure.value, (figure.low, figure.high), least, per_class, text, measures)


def _audit_of(workspace: Workspace, options: Options) -> Audit | TargetAudit:
    tables, columns = workspace.read(), (options.id_col, options.output_prefix)
    task = task_of_output(tables, options.output_prefix)
    return Audit.of(tables, *columns) if task == CLASSES else TargetAudit.of(task, tables, *columns)


def _of_targets(audited: TargetAudit, checked: Any, table: Any, options: Options) -> AuditResult:
    measured, probability, least = audited.measured(checked, options.seed), options.probability, None
    figures, lines, per_tag = measured.figures(probability), measured.lines(probability), measured.per_tag(probability)
    if measured.has_tags:
        confidence, promise = measured.estimates.confidence, f"at most {options.max_error:.0%} of the sets wrong"
        threshold = safe_threshold(confidence, measured.right, audited.kept, options.max_error, probability)
        least = threshold.confidence if threshold else None
        lines["threshold"] = (
            f"`min_confidence={least:.7g}` keeps {promise}" if threshold else f"none is shown to keep {promise}"
        )
    text = as_text(lines.pop("tested on"), lines, {one.label: {"checked": one.rows} for one in per_tag}, per_tag)
    per_class, measures = (
        from_arrow(part, table) for part in (class_table(per_tag), figure_table([*figures.values()]))
    )
    _, right, low, high = figures.get("accuracy") or figures.get("coverage") or Figure("", *[float("nan")] * 3)
    return AuditResult(right, (low, high), least, per_class, text, measures)


def _bounds(
    estimate: Estimate, threshold: Any, n_inferred: int, max_error: float, probability: float
) -> dict[str, str]:
    right, rate, chance = estimate.right, f"{100 * max_error:g}%", f"{100 * probability:g}%"
    kind = "weighted by class; " if estimate.is_weighted else "exact "
    unweighted = ", before weighting" * estimate.is_weighted
    lines = {
        "checked": f"{len(right):,}: {right.sum():,} right, {(~right).sum():,} wrong{unweighted}",
        "accuracy": f"{estimate.accuracy:.1%} ({kind}{chance} interval {estimate.span(probability)})",
        **estimate.caveats(probability),
    }
    if threshold:
        lines["threshold"] = f"`min_confidence={threshold.confidence:.7g}`"
        lines["keeps"] = f"{threshold.kept:,} inferred rows ({threshold.kept / n_inferred:.1%})"
        lines["error"] = (
            f"at most {rate} of those, with probability {chance} "
            f"({threshold.wrong:,} of the {threshold.checked:,} checked were wrong{unweighted})"
        )
    else:
        needed = round(rows_needed(max_error, 1 - probability) / estimate.weights.mean())
        few = len(right) < needed
        advice = f"that takes at least {needed:,} checked rows" if few else "check more rows or add labels"
        lines["threshold"] = f"none is shown to keep the error at most {rate} with probability {chance}; {advice}"
    if unknown := (estimate.truth == UNKNOWN).sum():
        lines["recall"] = f"has only limits until the {unknown:,} wrong row(s) without a `label` get their right one"
    return lines
