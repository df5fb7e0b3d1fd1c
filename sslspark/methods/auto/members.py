"""Fitted members, as plain arrays.

A member's opinion is one score for each row and class. Opinions are bounded, so that no member can
outvote the others on a row merely by being sure of itself.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sslspark.arrays import Matrix, spans, squared_norms, to_dense
from sslspark.graph.search import DISTANCES_AT_ONCE
from sslspark.methods.auto.views import View
from sslspark.scores import Scores
from sslspark.solvers.losses import softmax


class Member(Protocol):
    def opinion(self, view: View) -> np.ndarray: ...


def graph_opinion(scores: Scores, n_classes: int) -> np.ndarray:
    return np.sqrt(scores.distributions(n_classes), dtype=np.float32)


@dataclass(frozen=True)
class Linear:
    """The square roots of softmax(x @ weights + bias)."""

    on_points: bool
    weights: np.ndarray
    bias: np.ndarray

    def logits(self, view: View) -> np.ndarray:
        return (view.points if self.on_points else view.features) @ self.weights + self.bias

    def opinion(self, view: View) -> np.ndarray:
        return np.sqrt(softmax(self.logits(view)))


@dataclass(frozen=True)
class Kernel:
    """A sum of Gaussian bumps at the anchors, in the coordinates x @ metric."""

    on_points: bool
    metric: np.ndarray | None
    rate: float
    anchors: Matrix
    weights: np.ndarray
    bias: np.ndarray

    def opinion(self, view: View) -> np.ndarray:
        X = view.points if self.on_points else view.features
        X = X if self.metric is None else X @ self.metric
        parts = list(spans(X.shape[0], DISTANCES_AT_ONCE // self.anchors.shape[0])) or [slice(0)]
        return np.concatenate([bumps(X[span], self.anchors, self.rate) @ self.weights for span in parts]) + self.bias


def bumps(X: Matrix, anchors: Matrix, rate: float) -> np.ndarray:
    """exp(-rate |x - anchor|^2) for each row and anchor."""
    exponents = to_dense(X @ (anchors.T * (2 * rate)))
    exponents -= rate * squared_norms(anchors)
    exponents -= rate * squared_norms(X)[:, None]
    return np.exp(np.clip(exponents, -40, 0, out=exponents), out=exponents)


@dataclass(frozen=True)
class Forest:
    """Decision trees in one table of nodes. The opinion is the square root of each class's share of the votes."""

    roots: np.ndarray
    columns: np.ndarray  # negative at a leaf
    thresholds: np.ndarray
    children: np.ndarray  # (nodes, 2): where a row goes if it is at most the threshold, and if it is above
    votes: np.ndarray  # each node's class
    n_classes: int

    def opinion(self, view: View) -> np.ndarray:
        n_rows, n_columns = view.features.shape
        values, children = view.features.ravel(), self.children.ravel()
        rows, nodes = np.repeat(np.arange(n_rows), len(self.roots)), np.tile(self.roots, n_rows)
        walking = np.flatnonzero(self.columns[nodes] >= 0)
        while len(walking):
            here = nodes[walking]
            above = values[rows[walking] * n_columns + self.columns[here]] > self.thresholds[here]
            nodes[walking] = there = children[2 * here + above]
            walking = walking[self.columns[there] >= 0]
        tally = np.bincount(rows * self.n_classes + self.votes[nodes], minlength=n_rows * self.n_classes)
        return np.sqrt(tally.reshape(n_rows, self.n_classes) / len(self.roots), dtype=np.float32)
