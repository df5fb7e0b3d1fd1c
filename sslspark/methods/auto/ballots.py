"""The work on each block when neighbours vote. It needs none of the libraries that fit the blend."""

import numpy as np

from sslspark.arrays import Matrix, chunks, normalised
from sslspark.corpus import Rows
from sslspark.decision.novelty import faded
from sslspark.graph.walks import VALUES_KEPT
from sslspark.methods.auto.model import Blended, graph_scores
from sslspark.methods.calibration import Blend
from sslspark.scores import CLASSES_KEPT, Scores

# Surer rows get more of a say.
SHARPNESS = 2


def own_evidence(rows: Rows, spread: Scores, model: Blended) -> tuple[Scores, np.ndarray]:
    """The probabilities, and apart from them the novelty."""
    parts = (model.evidence(rows.inputs[span], spread[span]) for span in model.chunks(rows.X))
    scores, novelty = zip(*((Scores.of(part.values), part.novelty) for part in parts), strict=True)
    return Scores.stack(scores), np.concatenate(novelty, dtype=np.float32)


def ballots_of(scores: Scores, y: np.ndarray, n_classes: int) -> Matrix:
    sharp = Scores(scores.values**SHARPNESS, scores.classes).clamped(y)
    return sharp.values if n_classes <= CLASSES_KEPT else sharp.best(VALUES_KEPT).matrix(n_classes)


def sharpened(tallies: np.ndarray) -> np.ndarray:
    return normalised(tallies**SHARPNESS)


def with_votes(own: tuple[Scores, np.ndarray], votes: Scores, blend: Blend) -> Scores:
    (scores, novelty), n_classes = own, len(blend.bias)

    def joined(span: slice) -> Scores:
        members = np.stack([graph_scores(part[span], n_classes) for part in (votes, scores)])
        return Scores.of(faded(blend.probabilities(members), novelty[span]))

    return Scores.stack(list(map(joined, chunks(len(votes), 4 * n_classes))))
