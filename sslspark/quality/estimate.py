"""An accuracy with its origin, and the comparison with a model that ignores the unlabeled rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from sslspark.intervals import exact_interval
from sslspark.methods.folds import HeldOut

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Estimate:
    """Rows whose true label is known, and how their predictions fared."""

    confidence: np.ndarray
    right: np.ndarray
    origin: str  # completes "from ..."
    audited: bool = False

    @classmethod
    def of(cls, held_out: HeldOut) -> Self:
        winners, confidence = held_out.scores.winners()
        origin = f"{len(winners):,} given labels, each held out (with its duplicates) from the fit"
        return cls(confidence, winners == held_out.y, origin)

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    def above(self, threshold: float) -> Self:
        kept = self.confidence.astype(np.float64) >= threshold
        return replace(self, confidence=self.confidence[kept], right=self.right[kept])

    def interval(self, probability: float = 0.95) -> str:
        low, high = exact_interval(self.right.sum(), len(self.right), probability)
        return f"{low:.1%} to {high:.1%}"

    def __str__(self) -> str:
        return f"{self.accuracy:.1%} (95% interval {self.interval()}), from {self.origin}"


@dataclass(frozen=True)
class Gain:
    """A method against a baseline, on the same held-out labels."""

    accuracy: float
    baseline_accuracy: float
    wins: int  # rows that only the method got right
    losses: int

    @classmethod
    def of(cls, held_out: HeldOut, baseline: HeldOut) -> Self:
        _, own_rows, other_rows = np.intersect1d(held_out.numbers, baseline.numbers, return_indices=True)
        own, other = Estimate.of(held_out).right[own_rows], Estimate.of(baseline).right[other_rows]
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
