"""An online method's model: all that it needs to label a row, and to go on learning."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from sslspark.arrays import Matrix, chunks, hash_uniform, squared_norms
from sslspark.corpus import Rows
from sslspark.decision.model import Evidence, Model
from sslspark.decision.novelty import novelty_beyond
from sslspark.errors import InputError
from sslspark.features.projection import Projection
from sslspark.scores import UNLABELED


class State(Protocol):
    """What a method has learnt. Its size does not grow with the stream."""

    @property
    def squared_radius(self) -> float: ...

    def values(self, points: np.ndarray) -> np.ndarray:
        """Each point's non-negative evidence for each class."""

    def widened(self, places: np.ndarray, n_classes: int) -> "State":
        """With room for new classes, among which the known ones are at `places`."""


@dataclass(frozen=True)
class Stream(Model):
    projection: Projection
    state: State
    n_rows: int
    label_counts: np.ndarray
    seed: int
    opening: Rows | None  # the rows so far, while they are too few to settle the space

    def chunks(self, X: Matrix) -> list[slice]:
        if len(self.label_counts) == 0:
            raise InputError("no row has had a label yet; give partial_fit a label, or its classes")
        return chunks(X.shape[0], max(len(self.label_counts), 128))

    def evidence(self, X: Matrix, *_: Any, precision: type = np.float64) -> Evidence:
        points, placed = self.projection.transform(X)
        novelty = novelty_beyond(self.state.squared_radius, squared_norms(points), placed)
        return Evidence(self.state.values(points) * (self.label_counts > 0), novelty)

    def widened(self, places: np.ndarray, n_classes: int) -> Self:
        if n_classes == len(places):
            return self
        return replace(
            self,
            state=self.state.widened(places, n_classes),
            label_counts=spread_columns(self.label_counts, places, n_classes),
            opening=None if self.opening is None else relabelled(self.opening, places),
        )


def priorities(numbers: np.ndarray, seed: int, horizon: int | None) -> np.ndarray:
    """The rows with the highest are a random sample of the stream, weighted by exp(-age / horizon)."""
    gumbel = -np.log(-np.log(np.maximum(hash_uniform(numbers, seed + 2), 1e-300)))
    return gumbel + numbers / (horizon or np.inf)


def spread_columns(values: np.ndarray, places: np.ndarray, width: int) -> np.ndarray:
    """The last axis moved to `places` among zeros."""
    wider = np.zeros((*values.shape[:-1], width), values.dtype)
    wider[..., places] = values
    return wider


def relabelled(rows: Rows, places: np.ndarray) -> Rows:
    return replace(rows, y=np.append(places, [UNLABELED])[rows.y])
