"""Manifold regularisation on a stream, through a buffer of fixed size."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.linalg

from sslspark.arrays import reciprocal, row_sums, spans
from sslspark.corpus import Corpus, Rows
from sslspark.decision.novelty import squared_radius_of
from sslspark.decision.priors import class_weights
from sslspark.methods.online.base import OnlineMethod
from sslspark.methods.online.buffer import Buffer
from sslspark.methods.online.stream import priorities, spread_columns
from sslspark.params import declared, integer, number, one_of, param
from sslspark.scores import Scores

USUAL_BUFFER, LARGEST_BUFFER = 1_000, 8_000
POINTS_PER_CLASS = 4
BATCH_ROWS = 2_000
# The classifier is brought up to date once this share of the rows, or of the labels, is new to it.
STALE = 0.1
# By default the graph holds an average point this many times as firmly as one label does.
GRAPH_WEIGHT = 3.0
AMBIENT_SHARE = 0.02
# Once a drifting stream's labels have faded below this weight, the classifier is only carried along.
FAINTEST_LABELS = 1e-100


@dataclass(frozen=True)
class Expansion:
    """The classifier f(x) = z(x) @ coefficients, where z(x) are x's kernel weights on the buffer."""

    buffer: Buffer
    latest: np.ndarray  # (points, classes)
    averaged: np.ndarray  # the mean of `latest` over the stream
    use_average: bool
    class_weights: np.ndarray
    squared_radius: float = 0.0
    new_rows: float = 0.0  # since `latest` was solved for
    new_labels: float = 0.0

    def values(self, points: np.ndarray) -> np.ndarray:
        return self.decisions(points, self.averaged if self.use_average else self.latest) * self.class_weights

    def decisions(self, points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        if len(coefficients) == 0:
            return np.zeros((len(points), coefficients.shape[1]))
        return self.buffer.anchors.weights(points) @ coefficients

    def moved_to(self, buffer: Buffer, staying: np.ndarray) -> Self:
        """On a renewed buffer, whose new points start with the classifier's value at them."""
        if buffer is self.buffer:
            return self
        both = np.hstack([self.latest, self.averaged])
        both = np.vstack([both[staying], self.decisions(buffer.anchors.points[len(staying) :], both)])
        latest, averaged = np.hsplit(both, 2)
        return replace(self, buffer=buffer, latest=latest, averaged=averaged)

    def widened(self, places: np.ndarray, n_classes: int) -> Self:
        votes, latest, averaged, weights = (
            spread_columns(values, places, n_classes)
            for values in (self.buffer.votes, self.latest, self.averaged, self.class_weights)
        )
        buffer = replace(self.buffer, votes=votes)
        return replace(self, buffer=buffer, latest=latest, averaged=averaged, class_weights=weights)


@declared
class OnlineManifoldRegularization(OnlineMethod):
    """Follows the minimiser of the mean of the instantaneous risks

        J_t = sum_i z_i(x_t) (T/l [y_t given] |a_i - y_t|^2 + ambient_weight |a_i|^2 + smoothness |a_i - f(x_t)|^2)

    where f(x) = sum_i z_i(x) a_i over the buffer's points. They are quadratic, so the buffer holds their sum.

    >>> model = OnlineManifoldRegularization(n_neighbors=2)
    >>> model = model.partial_fit([[0.1], [0.2], [5.1], [5.2]]).partial_fit([[0.0], [5.0]], [0, 1])
    >>> model.predict([[0.3], [5.3]]).tolist()
    [0, 1]
    """

    helps = "similar rows share a label, and they arrive as a stream that may drift or is too long to keep"

    buffer_size: int | str = param(
        "auto",
        "points that stand for the stream; auto is 1,000, or 4 for each class",
        integer(2, LARGEST_BUFFER),
        one_of("auto"),
    )
    n_neighbors: int = param(5, "buffer points that each row is joined to", integer(2))
    smoothness: float | str = param(
        "auto",
        "how smooth the classifier is along the graph; auto is 3 times the buffer's points for each label",
        number(0, closed=True),
        one_of("auto"),
    )
    ambient_weight: float | str = param(
        "auto", "how fast a label's pull dies away; auto is 0.02 of smoothness's auto", number(0), one_of("auto")
    )
    average: bool = param(
        False, "predict with the mean of the classifiers so far, rather than the latest", one_of(True, False)
    )

    def _size(self, n_classes: int) -> int:
        if isinstance(self.buffer_size, str):
            return int(np.clip(POINTS_PER_CLASS * n_classes, USUAL_BUFFER, LARGEST_BUFFER))
        return self.buffer_size

    def _start(self, sample: np.ndarray, corpus: Corpus) -> Expansion:
        buffer = Buffer.empty(sample.shape[1], corpus.n_classes, self.n_neighbors)
        return Expansion(buffer, buffer.votes, buffer.votes, self.average, np.ones(corpus.n_classes))

    def _update(self, state: Expansion, points: Rows, corpus: Corpus) -> Expansion:
        size, horizon = self._size(corpus.n_classes), self.horizon or math.inf
        state = replace(
            state, use_average=self.average, squared_radius=max(state.squared_radius, squared_radius_of(points.X))
        )
        for span in spans(len(points), max(BATCH_ROWS, size)):
            rows = points[span]
            state = state.moved_to(
                *state.buffer.renewed(rows, priorities(rows.numbers, corpus.seed, self.horizon), size)
            )
            buffer = state.buffer.absorbed(rows, math.exp(-len(rows) / horizon))
            n_rows, n_labels = buffer.overlap.sum(), buffer.votes.sum()
            new_rows, new_labels = state.new_rows + len(rows), state.new_labels + int(rows.labelled.sum())
            state = replace(state, buffer=buffer, new_rows=new_rows, new_labels=new_labels)
            last = span.stop == len(points) > len(rows)
            if n_labels > FAINTEST_LABELS and (last or new_rows >= STALE * n_rows or new_labels >= STALE * n_labels):
                state = replace(state, latest=self._leader(buffer), new_rows=0.0, new_labels=0.0)
            state = replace(
                state, averaged=state.averaged + (state.latest - state.averaged) * min(len(rows) / n_rows, 1)
            )
        if not state.latest.any():
            return state
        coefficients = state.averaged if self.average else state.latest
        weights = class_weights(self.class_shares, corpus, state.buffer.mass @ coefficients, Scores.of(coefficients))
        return replace(state, class_weights=weights)

    def _leader(self, buffer: Buffer) -> np.ndarray:
        """The coefficients that minimise the risk so far."""
        mass, n_labels = buffer.mass, buffer.votes.sum()
        usual = GRAPH_WEIGHT * len(mass) / max(n_labels, 1)
        graph = usual if isinstance(self.smoothness, str) else self.smoothness
        ambient = AMBIENT_SHARE * usual if isinstance(self.ambient_weight, str) else self.ambient_weight
        targets = buffer.votes * (mass.sum() / n_labels)
        # Scaled to a unit diagonal, since the points of a forgotten past have next to no mass.
        scale = np.sqrt(reciprocal(row_sums(targets) + (ambient + graph) * mass))
        system = buffer.overlap.multiply(-graph * scale).multiply(scale[:, None]).toarray()
        system[np.diag_indices_from(system)] += 1
        # No entry off the diagonal is positive, so the result is never negative, and zero where no label reaches.
        factor = scipy.linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
        return scale[:, None] * scipy.linalg.cho_solve(factor, scale[:, None] * targets, check_finite=False)
