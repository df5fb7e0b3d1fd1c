"""What is known about a run's tags or numbers."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from sslspark.arrays import to_dense
from sslspark.decision.estimates import Bounded, Tagged
from sslspark.pipeline import Labelled
from sslspark.quality.targets.measures import Measured
from sslspark.scores import UNLABELED
from sslspark.supervision.tag_lists import typed_text
from sslspark.validation.held_out import HeldOutTargets

# A given tag is suspect if its opposite is this probable, and a number if it lies this many half-widths away.
SURE, FAR = 0.98, 3.0


class Suspect(NamedTuple):
    number: int
    label: Any
    likely: Any
    severity: float


@dataclass(frozen=True)
class TargetAccount:
    task: str
    rows: int
    n_given: int
    n_inferred: int
    n_abstained: int
    n_untagged: int
    tags: list[Any]  # empty for a number
    given: np.ndarray  # rows with each tag
    labelled: np.ndarray
    reading: str
    held_out: HeldOutTargets | None
    measured: Measured | None

    @classmethod
    def of(cls, labelled: Labelled, least: float) -> Self:
        source, held_out = labelled.source, labelled.diagnostics.held_out_targets
        supervision = source.corpus.supervision
        assert supervision.targets is not None and source.form
        *counts, by_tag = labelled.scores.map(_count, supervision.labels, least=least).sum()
        tags = source.classes.to_pylist() if len(by_tag) else []
        given = (supervision.counts @ supervision.targets.values).astype(int)[: len(tags)] if tags else by_tag
        measured = Measured.of(held_out, tags) if held_out and held_out.representative.any() else None
        sizes = source.corpus.n_rows, source.corpus.n_labelled, *map(int, counts)
        return cls(supervision.task, *sizes, tags, given, by_tag, source.form.reading, held_out, measured)  # type: ignore[call-arg, arg-type]

    @property
    def without_label(self) -> int:
        return self.rows - self.n_given - self.n_inferred

    @property
    def no_estimate(self) -> str | None:
        if self.measured:
            return None
        untested = "too few labels could be held out" if self.n_given else "no row has a trusted label"
        reason = (self.held_out and self.held_out.reason) or untested
        return (
            f"{reason}; to get an estimate, check a sample with `sslspark.audit_sample`, or label more rows at random"
        )

    def record(self, thresholds: np.ndarray | None) -> dict[str, Any]:
        """For the summary."""
        tags = zip(self.tags, self.given, self.labelled, [] if thresholds is None else thresholds, strict=True)
        counts = {"rows": self.rows, "given": self.n_given, "inferred": self.n_inferred}
        counts |= {"without_label": self.without_label, "below_min_confidence": self.n_abstained}
        classes = [dict(zip(("label", "given", "labelled", "threshold"), tag, strict=True)) for tag in tags]
        return {
            "task": self.task,
            "reading": self.reading or None,
            "counts": {**counts, "without_tags": self.n_untagged, "classes": classes},
            "measures": self.measured.record() if self.measured else None,
            "no_estimate": self.no_estimate,
        }


def find_suspects(held_out: HeldOutTargets | None, tags: list[Any]) -> list[Suspect]:
    """Given labels that a fit without them firmly contradicts, the worst first. Tags are as a person types them."""
    if held_out is None:
        return []
    own, truth = held_out.estimates, to_dense(held_out.truth)
    if isinstance(own, Bounded):
        with np.errstate(all="ignore"):
            severity = np.nan_to_num(2 * np.abs(truth[:, 0] - own.prediction) / (own.upper - own.lower))
        rows = np.flatnonzero(severity > FAR)
        pairs = [(float(truth[row, 0]), float(own.prediction[row])) for row in rows]
    else:
        severity, chosen = np.abs(truth - own.probabilities.toarray()), own.tags.toarray()
        # A fit always misses a tag that it has hardly seen.
        recalls = (chosen * truth).sum(axis=0) / np.maximum(truth.sum(axis=0), 1)
        severity = (severity * (recalls > 0.8)).max(axis=1) * own.has_evidence
        rows, names = np.flatnonzero(severity > SURE), np.array(list(map(str, tags)))
        pairs = [tuple(typed_text(names[part[row] > 0].tolist()) for part in (truth, chosen)) for row in rows]  # type: ignore[misc]
    found = (
        Suspect(int(held_out.numbers[row]), *pair, float(severity[row])) for row, pair in zip(rows, pairs, strict=True)
    )
    return sorted(found, key=lambda suspect: -suspect.severity)


def _count(estimates: Tagged | Bounded, y: np.ndarray, least: float) -> tuple[int, int, int, np.ndarray]:
    inferred = estimates.has_evidence & (y == UNLABELED)
    if isinstance(estimates, Bounded):
        return int(inferred.sum()), 0, 0, np.zeros(0, int)
    sure, tags = estimates.has_evidence & (estimates.confidence.astype(np.float64) >= least), estimates.kept(least)
    untagged = sure & (tags.getnnz(axis=1) == 0)
    return int((inferred & sure).sum()), int((inferred & ~sure).sum()), int(untagged.sum()), tags.getnnz(axis=0)
