"""A model of bounded size for a transductive method: a sample of rows that vote with their scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, chunks, normalised
from sslspark.decision.model import Evidence, Model
from sslspark.decision.novelty import MOST_NOVELTY
from sslspark.features.projection import Projection
from sslspark.graph.index import PointIndex
from sslspark.graph.search import EXACT_ROWS, nearest
from sslspark.scores import CLASSES_KEPT, Scores

# The landmarks' coordinates and scores come to about this many values, whatever the corpus's size.
LANDMARK_VALUES = 1 << 23
FEWEST_LANDMARKS = 20_000
VOTERS = 8
# A voter's weight falls as this power of its squared distance.
FALL_OFF = 4
# How far votes carry, in units of the distance within which 99% of landmarks have their own voters.
RANGE = 2
SPACING_SAMPLE = 200


@dataclass(frozen=True)
class Landmarks(Model):
    projection: Projection
    points: Matrix
    votes: Matrix  # CSR, (landmarks, classes)
    squared_range: float  # a row with no landmark within this squared distance is unlike the corpus
    fall_off: float = FALL_OFF

    @staticmethod
    def sample_size(n_features: int, n_classes: int) -> int:
        return max(FEWEST_LANDMARKS, LANDMARK_VALUES // (max(n_features, 16) + min(n_classes, CLASSES_KEPT)))

    @classmethod
    def of(cls, projection: Projection, points: Matrix, probabilities: Scores, n_classes: int) -> "Landmarks":
        informed = probabilities.has_evidence
        points, probabilities = points[informed], probabilities[informed]
        spacing = nearest(points[:: len(probabilities) // SPACING_SAMPLE + 1], points, VOTERS + 1)[0]
        squared_range = RANGE**2 * float(np.quantile(spacing[:, -1], 0.99)) if spacing.size else 0.0
        # Directions are never far apart in that sense, but those over 60 degrees apart are unrelated.
        squared_range = min(squared_range, 1.0) if projection.cosine else squared_range
        return cls(projection, points, probabilities.matrix(n_classes), squared_range)

    def chunks(self, X: Matrix) -> list[slice]:
        return chunks(X.shape[0], self.votes.shape[1])

    def evidence(self, X: Matrix, *_: Any, precision: type = np.float64) -> Evidence:
        points, placed = self.projection.transform(X)
        few = sp.issparse(self.points) or len(self.points) <= EXACT_ROWS
        found = nearest(points, self.points, VOTERS) if few else self._index.nearest(points, VOTERS)
        values, novelty = self.vote(*found)
        return Evidence(values, np.where(placed, novelty, 1))

    @property
    def width(self) -> int:
        return self.votes.shape[1]

    def probabilities(self, inputs: Matrix) -> np.ndarray:
        """As a classifier, which has no notion of a row unlike the corpus."""
        return normalised(self.evidence(inputs).values)

    @cached_property
    def _index(self) -> PointIndex:
        """Built on first use, because most fits never predict."""
        return PointIndex(self.points)

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "_index"}

    def vote(self, distances: np.ndarray, voters: np.ndarray) -> Evidence:
        """From some points' nearest landmarks."""
        distances = distances.astype(np.float64) + 1e-6 * self.squared_range + 1e-30
        gap = distances.min(axis=1, initial=np.inf)
        weights, starts = (
            normalised((gap[:, None] / distances) ** self.fall_off),
            np.arange(len(gap) + 1) * voters.shape[1],
        )
        ballots = sp.csr_matrix((weights.ravel(), voters.ravel(), starts), (len(gap), self.votes.shape[0]))
        tally = (ballots @ self.votes).toarray().astype(np.float32)
        return Evidence(tally, np.clip(1 - self.squared_range / gap, 0, MOST_NOVELTY))
