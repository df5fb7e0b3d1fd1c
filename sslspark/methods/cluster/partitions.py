"""Clusterings that can place any row, and the model that labels a row through its clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sslspark.arrays import Matrix, chunks, groups, squared_norms
from sslspark.decision.model import Evidence, Model
from sslspark.decision.novelty import novelty_beyond
from sslspark.features.projection import Projection
from sslspark.graph.search import nearest
from sslspark.methods.learners.classifiers import Learned
from sslspark.solvers.kmeans import Clusterings


@dataclass(frozen=True)
class Centres:
    """Runs of k-means."""

    runs: Clusterings

    @property
    def count(self) -> int:
        return self.runs.k * self.runs.n_runs

    def assign(self, X: Matrix, points: Matrix) -> np.ndarray:
        """(rows, runs): each row's cluster, numbered across the runs."""
        return self.runs.assign(points) + self.runs.k * np.arange(self.runs.n_runs)


@dataclass(frozen=True)
class NearestClustered:
    """A row belongs with the nearest of the rows that were clustered."""

    points: Matrix
    clusters: np.ndarray
    count: int

    def assign(self, X: Matrix, points: Matrix) -> np.ndarray:
        # Asking for two has close points told apart in double precision.
        return self.clusters[nearest(points, self.points, 2)[1][:, :1]]


@dataclass(frozen=True)
class Predicted:
    """A fitted scikit-learn clusterer that places rows itself."""

    clusterer: Any
    count: int

    def assign(self, X: Matrix, points: Matrix) -> np.ndarray:
        clusters = self.clusterer.predict(X) if X.shape[0] else np.zeros(0, int)
        return np.where((clusters < 0) | (clusters >= self.count), self.count, clusters)[:, None]


# In each, the number `count` stands for the rows that are in no cluster.
Partition = Centres | NearestClustered | Predicted


@dataclass(frozen=True)
class LabelledClusters(Model):
    projection: Projection
    partition: Partition
    votes: np.ndarray  # (clusters + 1, classes): the probabilities of each cluster's rows
    learners: tuple[Learned, ...]
    learner_of: np.ndarray  # for each cluster, which learner stands in for its votes; -1 if none does
    squared_radius: float

    def chunks(self, X: Matrix) -> list[slice]:
        return chunks(X.shape[0], max(self.votes.shape[1], 64))

    def evidence(self, X: Matrix, *_: Any, precision: type = np.float64) -> Evidence:
        points, placed = self.projection.transform(X)
        values = np.zeros((len(placed), self.votes.shape[1]), self.votes.dtype)
        for clusters in self.partition.assign(X, points).T:
            values += self.votes[clusters]
            asking = np.flatnonzero((self.learner_of >= 0)[clusters])
            for index, chosen in groups(self.learner_of[clusters[asking]]):
                values[asking[chosen]] += probabilities(self.learners[index], X[asking[chosen]])
        return Evidence(values, novelty_beyond(self.squared_radius, squared_norms(points), placed))


def probabilities(learner: Learned, X: Matrix) -> np.ndarray:
    return np.vstack([learner.evidence(X[span]).values for span in learner.chunks(X)])
