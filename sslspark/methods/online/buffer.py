"""A fixed number of points that stand for a whole stream, with the graph and the labels that it gave them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix
from sslspark.corpus import Rows
from sslspark.graph.search import nearest
from sslspark.methods.cluster.anchors import Anchors


@dataclass(frozen=True)
class Buffer:
    """With Z the weights that the rows so far gave to their nearest points, it holds Z'Z and Z'Y."""

    anchors: Anchors
    priorities: np.ndarray
    labelled: np.ndarray  # which points began as labelled rows
    members: np.ndarray  # the rows of which each point is the mean
    overlap: Matrix  # Z'Z
    votes: np.ndarray  # Z'Y

    @classmethod
    def empty(cls, n_features: int, n_classes: int, n_neighbors: int) -> Self:
        anchors, none = Anchors(np.zeros((0, n_features), np.float32), n_neighbors), np.zeros(0)
        return cls(anchors, none, none > 0, none, sp.csr_matrix((0, 0)), np.zeros((0, n_classes)))

    @property
    def mass(self) -> np.ndarray:
        """Z's column sums."""
        return np.asarray(self.overlap.sum(axis=1)).ravel()

    def renewed(self, rows: Rows, priorities: np.ndarray, size: int) -> "tuple[Buffer, np.ndarray]":
        """With the `size` points of highest priority, old or new; and which old ones stay, in the first places.

        The labelled rows together weigh as much as all the rows, as they do in the risk. A point
        that leaves hands its edges and its labels to the nearest one.
        """
        n_old = len(self.anchors)
        priorities, labelled = np.append(self.priorities, priorities), np.append(self.labelled, rows.labelled)
        scarcity = (self.overlap.sum() + len(rows)) / max(self.votes.sum() + rows.labelled.sum(), 1)
        chosen = np.sort(np.argsort(-priorities - labelled * np.log(scarcity))[:size])
        staying, entering = chosen[chosen < n_old], chosen[chosen >= n_old] - n_old
        if len(staying) == n_old and len(entering) == 0:
            return self, staying
        points = np.vstack([self.anchors.points[staying], rows.X[entering]])
        heirs = np.full(n_old, -1)
        heirs[staying] = np.arange(len(staying))
        heirs[heirs < 0] = nearest(self.anchors.points[heirs < 0], points, 1)[1][:, 0]
        handing = sp.csr_matrix((np.ones(n_old), (heirs, np.arange(n_old))), (len(points), n_old))
        return Buffer(
            replace(self.anchors, points=points),
            priorities[chosen],
            labelled[chosen],
            np.append(self.members[staying], np.zeros(len(entering))),
            sp.csr_matrix(handing @ self.overlap @ handing.T),
            handing @ self.votes,
        ), staying

    def absorbed(self, rows: Rows, fading: float) -> Self:
        """With the past weighted by `fading`, these rows' edges and labels added, and a step of online k-means."""
        weights = self.anchors.weights(rows.X)
        closest = weights.indices[weights.indptr[:-1]]  # before the conversion sorts them
        weights = weights.astype(np.float64)
        labelled, n_rows = np.flatnonzero(rows.labelled), len(rows)
        given = sp.csr_matrix((np.ones(len(labelled)), (labelled, rows.y[labelled])), (n_rows, self.votes.shape[1]))
        members = fading * self.members + np.bincount(closest, minlength=len(self.anchors))
        steps = sp.csc_matrix((1 / members[closest], closest, np.arange(n_rows + 1)), (len(members), n_rows))
        points = self.anchors.points + steps.astype(np.float32) @ (rows.X - self.anchors.points[closest])
        return replace(
            self,
            anchors=replace(self.anchors, points=points),
            members=members,
            overlap=sp.csr_matrix(fading * self.overlap + weights.T @ weights),
            votes=fading * self.votes + (weights.T @ given).toarray(),
        )
