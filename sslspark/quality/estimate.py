"""What rows of known class say about the predictions, and the comparison with a model of the labels alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from sslspark.intervals import exact_interval
from sslspark.validation.held_out import HeldOut

SIGNIFICANCE = 0.05
UNKNOWN = -1
# From this accuracy up, a reader takes every class to be served well.
REASSURING = 0.8


class Share(NamedTuple):
    value: float  # NaN if the rows do not settle it
    low: float
    high: float

    def __str__(self) -> str:
        if (self.low, self.high) == (0, 1):
            return "unknown"
        return f"{'?' if np.isnan(self.value) else f'{self.value:.0%}'} ({self.low:.0%} to {self.high:.0%})"


class ClassFigures(NamedTuple):
    label: Any
    precision: Share
    recall: Share
    rows: int  # tested rows that belong to the class
    predicted: int  # tested rows that were put in it
    found: int  # both


class Guess(NamedTuple):
    """Giving every row the commonest class."""

    label: Any
    accuracy: float
    misses: int  # tested rows
    is_floor: bool  # some rows of unknown class may be in it too

    def __str__(self) -> str:
        return f"always guessing {self.label!r} gets {'at least ' * self.is_floor}{self.accuracy:.1%}"


@dataclass(frozen=True)
class Estimate:
    """Tested rows, and how their predictions fared. Classes are indices in `classes`.

    An interval counts the rows in units of the largest weight, so that a class that was drawn more often than the
    rest adds no certainty about the rest. With equal weights it is Clopper and Pearson's.
    """

    confidence: np.ndarray
    predicted: np.ndarray  # negative for a row without a label
    truth: np.ndarray  # UNKNOWN for a row that is only known, or taken, to be wrong
    classes: Sequence[Any]
    weights: np.ndarray  # how much of the corpus each row stands for; the largest is 1
    origin: str = ""  # completes "from ..."
    stratified: bool = False  # the weights follow from these very predictions
    held_out: HeldOut | None = None  # whose representative rows these are

    @classmethod
    def of(cls, held_out: HeldOut, classes: Sequence[Any]) -> Self | None:
        if not (chosen := held_out.representative).any():
            return None
        winners, confidence = held_out.scores[chosen].winners()
        origin = f"{len(winners):,} given labels, each held out (with its near-copies) from the fit"
        return cls(confidence, winners, held_out.y[chosen], classes, np.ones(len(winners)), origin, held_out=held_out)

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        """The rows of a mask."""
        held_out = self.held_out
        if held_out:
            representative = held_out.representative.copy()
            representative[held_out.representative] = chosen
            held_out = replace(held_out, representative=representative)
        rows = {name: getattr(self, name)[chosen] for name in ("confidence", "predicted", "truth", "weights")}
        return replace(self, **rows, held_out=held_out)

    def above(self, threshold: float) -> Self:
        return self[self.confidence.astype(np.float64) >= threshold]

    @property
    def right(self) -> np.ndarray:
        return (self.predicted == self.truth) & (self.truth != UNKNOWN)

    @property
    def accuracy(self) -> float:
        return float(np.average(self.right, weights=self.weights))

    @property
    def is_weighted(self) -> bool:
        return bool((self.weights < 1).any())

    def interval(self, probability: float = 0.95) -> tuple[float, float]:
        if self.held_out:
            return self.held_out.interval(probability)
        hits, misses = self.weights[self.right].sum(), self.weights[~self.right].sum()
        low, high = exact_interval(hits, hits + misses, probability)
        return float(low), float(high)

    def span(self, probability: float = 0.95) -> str:
        return "{:.1%} to {:.1%}".format(*self.interval(probability))

    def per_class(self, probability: float = 0.95) -> list[ClassFigures]:
        right, unknown, weights = self.right, self.truth == UNKNOWN, self.weights
        hits = self._totals(self.predicted, weights * right)
        false, missed = (self._totals(codes, weights * ~right) for codes in (self.predicted, self.truth))
        # A wrong row of unknown class may belong to any class but the one that it was put in.
        perhaps = np.maximum(weights[unknown].sum() - self._totals(self.predicted, weights * unknown), 0).round(9)
        own = np.ones(len(self.classes))
        if self.stratified:
            own[self.predicted] = weights
        precision = _shares(hits, false, own, own, probability)
        least, most = (_shares(hits, misses, own, 1, probability) for misses in (missed + perhaps, missed))
        recall = np.column_stack([np.where(perhaps > 0, np.nan, most[:, 0]), least[:, 1], most[:, 2]])
        counts = np.array([self._totals(codes) for codes in (self.truth, self.predicted, self.truth[right])]).T
        rows = zip(self.classes, precision.tolist(), recall.tolist(), counts.tolist(), strict=True)
        return [ClassFigures(label, Share(*first), Share(*second), *rest) for label, first, second, rest in rows]

    @property
    def guess(self) -> Guess:
        totals = self._totals(self.truth, self.weights)
        best = int(totals.argmax())
        accuracy = float(np.average(self.truth == best, weights=self.weights))
        is_floor = bool(((self.truth == UNKNOWN) & (self.predicted != best)).any())
        return Guess(self.classes[best], accuracy, int((self.truth != best).sum()), is_floor)

    @property
    def beats_guessing(self) -> bool:
        return self.accuracy > self.guess.accuracy + 1e-12

    @cached_property
    def neglected(self) -> ClassFigures | None:
        """The class that is missed most, if the accuracy hides that."""
        accuracy, skewed = self.accuracy, self.guess.accuracy >= REASSURING
        hidden = [
            figures
            for figures in self.per_class()
            if figures.recall.high < accuracy / 2 or (skewed and figures.recall.value < REASSURING * accuracy)
        ]
        return min(hidden, key=lambda figures: figures.recall.high) if hidden and accuracy >= REASSURING else None

    def least_recall(self, label: Any) -> float:
        """If every wrong row of unknown class that could be in this one is."""
        code = self.classes.index(label)
        possible = (self.truth == code) | ((self.truth == UNKNOWN) & (self.predicted != code))
        return self[possible].accuracy

    def caveats(self, probability: float = 0.95) -> dict[str, str]:
        """The lines of a summary that put the accuracy in proportion."""
        lines = {"guessing": str(self.guess) + ", so the accuracy shows no skill" * (not self.beats_guessing)}
        if self.neglected:
            weakest = self.per_class(probability)[self.classes.index(self.neglected.label)]
            lines["missed"] = (
                f"{weakest.label!r} has a recall of {weakest.recall}; its precision is {weakest.precision}"
            )
        return lines

    def __str__(self) -> str:
        return f"{self.accuracy:.1%} (95% interval {self.span()}), from {self.origin}"

    def _totals(self, codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(codes + 1, weights, len(self.classes) + 1)[1:]


def class_record(guess: Guess, figures: list[ClassFigures]) -> dict[str, Any]:
    """For the JSON summary."""
    classes = [
        {"label": one.label, "rows": one.rows, "predicted": one.predicted, "found": one.found}
        | {"precision": one.precision.value, "precision_interval": one.precision[1:]}
        | {"recall": one.recall.value, "recall_interval": one.recall[1:]}
        for one in figures
    ]
    return {"commonest": {"label": guess.label, "accuracy": guess.accuracy}, "classes": classes}


def _shares(hits: np.ndarray, misses: np.ndarray, hit_unit: Any, miss_unit: Any, probability: float) -> np.ndarray:
    """Rows of a share and its limits, which are found for the counts in their units and then weighted back."""
    counted = hits / hit_unit
    limits = exact_interval(counted, counted + misses / miss_unit, probability)
    limits = limits * hit_unit / (limits * hit_unit + (1 - limits) * miss_unit)
    shares = np.divide(hits, hits + misses, np.full(len(hits), np.nan), where=hits + misses > 0)
    return np.column_stack([shares, *limits])


@dataclass(frozen=True)
class Gain:
    """A method against a baseline, on the same held-out labels."""

    accuracy: float
    baseline_accuracy: float
    wins: int  # rows that only the method got right
    losses: int

    @classmethod
    def of(cls, held_out: HeldOut, baseline: HeldOut) -> Self | None:
        """On the method's representative rows; None if the baseline was tested on none of them."""
        chosen = held_out.representative
        _, own_rows, other_rows = np.intersect1d(held_out.numbers[chosen], baseline.numbers, return_indices=True)
        if len(own_rows) == 0:
            return None
        own, other = held_out.right[chosen][own_rows], baseline.right[other_rows]
        return cls(float(own.mean()), float(other.mean()), int((own & ~other).sum()), int((other & ~own).sum()))

    @property
    def points(self) -> float:
        return 100 * (self.accuracy - self.baseline_accuracy)

    @property
    def is_clear(self) -> bool:
        """By McNemar's exact test."""
        return bool(2 * special.bdtr(min(self.wins, self.losses), self.wins + self.losses, 0.5) <= SIGNIFICANCE)

    def __str__(self) -> str:
        return f"{self.points:+.1f} points" + ("" if self.is_clear else " (within chance)")
