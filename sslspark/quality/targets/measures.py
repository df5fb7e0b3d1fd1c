"""Predicted tags or numbers against true ones, with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from sslspark.arrays import Matrix, row_sums
from sslspark.decision.estimates import Bounded, Tagged
from sslspark.intervals import exact_interval
from sslspark.quality.estimate import ClassFigures, Share
from sslspark.validation.held_out import HeldOutTargets

RESAMPLES = 500
TITLES = {
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "precision": "precision",
    "recall": "recall",
    "accuracy": "whole set right",
    "mae": "mean error",
    "rmse": "root mean square error",
    "r2": "R²",
    "coverage": "in their interval",
    "width": "mean width",
}
IN_UNITS = ("mae", "rmse", "r2", "width")


class Figure(NamedTuple):
    name: str
    value: float
    low: float
    high: float

    def text(self, value: float) -> str:
        if self.name not in IN_UNITS:
            return f"{value:.1%}"
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.3g}"

    def __str__(self) -> str:
        return f"{self.text(self.value)} ({self.text(self.low)} to {self.text(self.high)})"


@dataclass(frozen=True)
class Measured:
    """Tested rows. One without evidence has no tags; for a number, it only counts as outside its interval."""

    truth: Matrix
    estimates: Any  # Tagged or Bounded
    tags: Sequence[Any]
    origin: str = ""  # completes "from ..."

    @classmethod
    def of(cls, held_out: HeldOutTargets, tags: Sequence[Any], chosen: np.ndarray | None = None) -> Self:
        """Of the representative rows, unless others are `chosen`."""
        rows = np.flatnonzero(held_out.representative if chosen is None else chosen)
        origin = f"{len(rows):,} given labels, each held out (with its near-copies) from the fit"
        if others := len(held_out.numbers) - len(rows):
            origin += f"; {others:,} more do not count, because {held_out.reason}"
        return cls(held_out.truth[rows], held_out.estimates[rows], tags, origin)

    def __len__(self) -> int:
        return len(self.estimates)

    @property
    def has_tags(self) -> bool:
        return isinstance(self.estimates, Tagged)

    @property
    def right(self) -> np.ndarray:
        """Whose set of tags is exactly right, or whose number lies in its interval."""
        own = self.estimates
        if isinstance(own, Bounded):
            return (own.lower <= self.truth[:, 0]) & (self.truth[:, 0] <= own.upper)
        return ((own.tags != self.truth.astype(bool)).getnnz(axis=1) == 0) & own.has_evidence

    def figures(self, probability: float = 0.95) -> dict[str, Figure]:
        """The share that is right has an exact interval, and the others one from resampling the rows."""
        count, tails = len(self), [(1 - probability) / 2, (1 + probability) / 2]
        random = np.random.default_rng(0)
        weights = np.vstack([np.ones(count), random.multinomial(count, np.full(count, 1 / count), RESAMPLES)])
        with np.errstate(all="ignore"):
            resampled = self._of_tags(weights) if self.has_tags else self._of_numbers(weights)
        figures = {
            name: Figure(name, float(values[0]), *np.quantile(values[np.isfinite(values)], tails).tolist())
            for name, values in resampled.items()
            if np.isfinite(values[0])
        }
        if self.has_tags or np.isfinite(self.estimates.upper).any():
            name, hits = "accuracy" if self.has_tags else "coverage", int(self.right.sum())
            figures[name] = Figure(name, hits / count, *exact_interval(hits, count, probability).tolist())
        return figures

    def lines(self, probability: float = 0.95) -> dict[str, str]:
        lines = {TITLES[name]: str(figure) for name, figure in self.figures(probability).items()}
        return lines | {"tested on": f"{self.origin}. In brackets are {100 * probability:g}% intervals"}

    def record(self) -> dict[str, Any]:
        """For the summary."""
        figures = {name: {"value": one.value, "interval": one[2:]} for name, one in self.figures().items()}
        return {"rows": len(self), "from": self.origin, **figures}

    def per_tag(self, probability: float = 0.95) -> list[ClassFigures]:
        if not self.has_tags:
            return []

        def share(hits: int, trials: int) -> Share:
            return Share(hits / trials if trials else np.nan, *exact_interval(hits, trials, probability).tolist())

        counts = (part.getnnz(axis=0).tolist() for part in (self.truth, self.estimates.tags, self._hits))
        return [
            ClassFigures(tag, share(found, predicted), share(found, rows), rows, predicted, found)
            for tag, rows, predicted, found in zip(self.tags, *counts, strict=True)
        ]

    @property
    def _hits(self) -> Matrix:
        return self.truth.multiply(self.estimates.tags).tocsr()

    def _of_tags(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        hits, true, found = (weights @ part.astype(float) for part in (self._hits, self.truth, self.estimates.tags))
        return {
            "micro_f1": 2 * row_sums(hits) / row_sums(true + found),
            "macro_f1": row_sums(np.nan_to_num(2 * hits / (true + found))) / np.count_nonzero(true + found, axis=1),
            "precision": row_sums(hits) / row_sums(found),
            "recall": row_sums(hits) / row_sums(true),
        }

    def _of_numbers(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        own, y = self.estimates[known := self.estimates.has_evidence], self.truth[known, 0]
        weights = weights[:, known] / row_sums(weights[:, known])[:, None]
        squares, y = weights @ (own.prediction - y) ** 2, y - y[:1].sum()
        return {
            "mae": weights @ np.abs(own.prediction - self.truth[known, 0]),
            "rmse": np.sqrt(squares),
            "r2": 1 - squares / (weights @ y**2 - (weights @ y) ** 2),
            "width": weights @ (own.upper - own.lower),
        }


def figure_table(figures: Sequence[Figure]) -> pa.Table:
    names, *values = zip(*figures, strict=True) if figures else [[]] * 4
    columns = [pa.array(names, pa.string()), *(pa.array(part, pa.float64()) for part in values)]
    return pa.table(columns, ["measure", "value", "low", "high"])
