"""The labelled rows that bear most on a row: the nearest of its class, or on a given graph those that reach it."""

from dataclasses import replace

import numpy as np

from sslspark.arrays import Matrix, groups
from sslspark.corpus import Corpus, Rows
from sslspark.engine import Blocks
from sslspark.features.projection import Projection
from sslspark.graph.search import nearest
from sslspark.log import RunLog
from sslspark.methods.propagation.spreading import LabelSpreading
from sslspark.pipeline import solve
from sslspark.scores import UNLABELED, Scores

MOST_NAMED, MOST_LABELLED = 3, 20_000


def labelled_causes(corpus: Corpus, predictions: Blocks[np.ndarray]) -> tuple[np.ndarray, Blocks[np.ndarray]]:
    """The numbers of some labelled rows; and for each row with a prediction, a few indices into them, or -1."""
    if corpus.n_labelled and corpus.has_own_graph:
        numbers, y = corpus.given()
        # With a class for each label, spreading tells how much of each arrives.
        apart = replace(corpus, log=RunLog()).relabelled(
            lambda rows: np.where(rows.labelled, np.searchsorted(numbers, rows.numbers), UNLABELED),
            classes=numbers,
            counts=np.ones(len(numbers), int),
        )
        return numbers, solve(LabelSpreading(class_shares=None, truncate=True), apart).scores.map(
            _reaching, predictions, y=y
        )
    given = corpus.sample(0, MOST_LABELLED)
    if not len(given) or given.X.dtype.kind in "OV":
        return given.numbers, predictions.map(lambda own: np.full((len(own), MOST_NAMED), -1))
    projection = Projection.fit(corpus.dataset, "auto", "auto")
    given = projection.place(given)
    return given.numbers, corpus.blocks.map(_nearest, predictions, projection=projection, points=given.X, y=given.y)


def _nearest(rows: Rows, predictions: np.ndarray, projection: Projection, points: Matrix, y: np.ndarray) -> np.ndarray:
    found, asked = np.full((len(rows), MOST_NAMED), -1), np.flatnonzero(predictions != UNLABELED)
    own, placed = projection.transform(rows.X[asked])
    asked, own = asked[placed], own[placed]
    for code, chosen in groups(predictions[asked]):
        members = np.flatnonzero(y == code)
        places = nearest(own[chosen], points[members], MOST_NAMED)[1]
        found[asked[chosen], : places.shape[1]] = members[places]
    return found


def _reaching(scores: Scores, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
    values = scores.values * (y[scores.row_classes] == predictions[:, None])
    order = np.argsort(-values, axis=1, kind="stable")[:, :MOST_NAMED]
    return np.where(np.take_along_axis(values, order, 1) > 0, np.take_along_axis(scores.row_classes, order, 1), -1)
