"""What is known about the quality of a run's labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sslspark.corpus import Corpus
from sslspark.decision.predictions import Outputs
from sslspark.diagnostics import Diagnostics
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.intervals import exact_interval
from sslspark.methods.base import Method
from sslspark.quality.estimate import Estimate, Gain
from sslspark.quality.validation import open_trial
from sslspark.scores import UNLABELED, Scores
from sslspark.table_corpus import TableCorpus
from sslspark.validation.held_out import HeldOut

TOO_FEW = "too few labels could be held out"
NO_LABELS = "no row has a trusted label of its class"
NOT_TRIED = "only the default method holds labels out, unless there is a `report`"
AUDITS = (100, 400)


@dataclass(frozen=True)
class Counts:
    rows: int
    given: dict[Any, int]  # by class
    labelled: dict[Any, int]  # given or inferred
    min_confidence: float
    abstained: int  # rows that have evidence, but too little
    coarse: int = 0  # rows that got only a parent

    @classmethod
    def of(cls, source: TableCorpus, scores: Blocks[Scores], outputs: Outputs) -> Self:
        def count(own: Scores) -> tuple[np.ndarray, Any, Any]:
            winners, confidence = outputs.decide(own, hierarchy)
            abstained, coarse = np.count_nonzero(confidence[winners == UNLABELED]), (winners < UNLABELED).sum()
            return np.bincount(winners[winners >= 0], minlength=len(classes)), abstained, coarse

        classes, hierarchy = source.classes.to_pylist(), source.hierarchy
        labelled, abstained, coarse = scores.map(count).sum()
        by_class = (dict(zip(classes, part.tolist(), strict=True)) for part in (source.supervision.counts, labelled))
        return cls(
            source.corpus.n_rows, next(by_class), next(by_class), outputs.min_confidence, int(abstained), int(coarse)
        )

    @property
    def n_given(self) -> int:
        return sum(self.given.values())

    @property
    def n_inferred(self) -> int:
        return sum(self.labelled.values()) + self.coarse - self.n_given

    @property
    def without_label(self) -> int:
        return self.rows - self.n_given - self.n_inferred


@dataclass(frozen=True)
class Assessment:
    classes: Sequence[Any]
    members: dict[str, float]  # of a blend, with their weights
    reason: str | None  # for that blend
    held_out: HeldOut | None
    baseline: HeldOut | None  # from the given labels alone
    untested: str  # a clause on why there is no `held_out`, if there is none
    sampled: int | None = None  # rows that the folds learned from, if not all
    audit: Estimate | None = None

    @classmethod
    def of(cls, fit: Diagnostics, classes: Sequence[Any], has_labels: bool = True) -> Self:
        untested = (TOO_FEW if fit.members else NOT_TRIED) if has_labels else NO_LABELS
        return cls(classes, fit.members or {}, fit.reason, fit.held_out, fit.baseline_held_out, untested)

    @cached_property
    def estimate(self) -> Estimate | None:
        if self.audit or not self.held_out or not (estimate := Estimate.of(self.held_out, self.classes)):
            return self.audit
        origin = estimate.origin + " and from the choice of blend" * bool(self.members)
        if self.sampled:
            origin += f", on a sample of {self.sampled:,} rows"
        if others := len(self.held_out.y) - len(estimate):
            origin += f"; {others:,} more do not count, because {self.held_out.reason}"
        return replace(estimate, origin=origin)

    @property
    def obstacle(self) -> str:
        """A clause on why the given labels yield no figure about the corpus, where they yield none."""
        return (self.held_out and self.held_out.reason) or self.untested

    @property
    def no_estimate(self) -> str | None:
        """Why there is none, and how to get one."""
        if self.estimate:
            return None
        if self.obstacle == NO_LABELS:
            # The widest that an audit's 95% interval can be, which is at an accuracy of a half.
            few, more = (f"{100 * (exact_interval(rows // 2, rows, 0.95)[1] - 0.5):.0f}" for rows in AUDITS)
            return (
                f"{NO_LABELS}; {AUDITS[0]} rows checked with `sslspark.audit_sample` would give the accuracy to within "
                f"{few} points, and {AUDITS[1]} to within {more}"
            )
        labelling = ", or label more rows at random" * (self.obstacle != NOT_TRIED)
        return f"{self.obstacle}; to get an estimate, check a sample with `sslspark.audit_sample`{labelling}"

    @property
    def gain(self) -> Gain | None:
        return Gain.of(self.held_out, self.baseline) if self.held_out and self.baseline else None

    @property
    def choice(self) -> str:
        ranked = sorted(self.members.items(), key=lambda member: -member[1])
        total = sum(self.members.values())
        return ", ".join(f"{name} {weight / total:.0%}" for name, weight in ranked if weight > total / 200)

    def lines(self, min_confidence: float) -> dict[str, str]:
        """For the closing summary."""
        lines = {"chose": self.choice, "because": self.reason}
        if estimate := self.estimate:
            lines |= {"accuracy": str(estimate), **estimate.caveats()}
            if min_confidence and (kept := estimate.above(min_confidence)):
                lines["kept"] = (
                    f"{kept.accuracy:.1%} ({kept.span()}), on the {len(kept):,} that reach {min_confidence:g}"
                )
        else:
            lines["accuracy"] = f"no estimate: {self.no_estimate}"
        if gain := self.gain:
            lines["gain"] = f"{gain} against a model of the labelled rows alone, on the held-out labels"
        return {name: text for name, text in lines.items() if text}


def cross_validated(assessment: Assessment, method: Method, corpus: Corpus, baseline: bool = True) -> Assessment:
    """For a method that left none of its own."""
    if assessment.held_out or corpus.supervision.weak:
        return assessment
    try:
        with open_trial(corpus, whole=method._names_rows) as trial:
            alone = trial.baseline() if baseline else None
            sampled = trial.corpus.n_rows if trial.corpus.n_rows < corpus.n_rows else None
            held_out = trial.held_out(method)
            return replace(assessment, held_out=held_out, baseline=alone, sampled=sampled, untested=TOO_FEW)
    except InputError as error:
        corpus.log.warn(f"there are no held-out labels, since the method refused a fold: {error}")
        return replace(assessment, untested="the method refused to fit with some of the labels held out")
