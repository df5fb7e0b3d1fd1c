"""This family's classifiers: formulas that score any point, and so label the fitted rows too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from sslspark.arrays import Matrix, chunks, reciprocal, scale_rows
from sslspark.corpus import Corpus, Rows
from sslspark.data.layout import features_of
from sslspark.decision.novelty import squared_radius_of
from sslspark.decision.priors import class_weights
from sslspark.decision.regression import Raw
from sslspark.errors import InputError
from sslspark.features.maps import FeatureMap
from sslspark.features.projection import Projection
from sslspark.methods.cluster.anchors import Anchors
from sslspark.methods.cluster.kernels import ProductKernel
from sslspark.methods.learners.classifiers import Classifier, Learned
from sslspark.scores import Scores

SAMPLE_ROWS = 5_000
# Turns margins into probabilities. Softer ones would overstate a rare class's share of the corpus.
SHARPNESS = 6.0


@dataclass(frozen=True)
class AnchorVotes:
    """Its values are not normalised, since each class's total is divided out first."""

    anchors: Anchors
    votes: np.ndarray  # (anchors, classes)

    @property
    def width(self) -> int:
        return int(self.votes.shape[1])

    def probabilities(self, inputs: Matrix) -> np.ndarray:
        return self.anchors.weights(inputs) @ self.votes


@dataclass(frozen=True)
class AnchorMeans:
    """For tags or a number. The last votes are of a column of ones, by which the others become a mean of the labels."""

    projection: Projection
    votes: AnchorVotes

    def raw(self, inputs: Any, *aligned: Any) -> Raw:
        points, placed = self.projection.transform(features_of(inputs))
        sums = self.votes.probabilities(points)
        return Raw(scale_rows(sums[:, :-1], reciprocal(sums[:, -1]))[None], placed & (sums[:, -1] > 0))


@dataclass(frozen=True)
class SupportVectors:
    kernel: ProductKernel
    points: Matrix
    features: Matrix
    coefficients: np.ndarray  # (support vectors, classes), each class against the rest
    intercepts: np.ndarray

    @property
    def width(self) -> int:
        return int(max(*self.coefficients.shape, self.features.shape[1]))

    def probabilities(self, inputs: Matrix) -> np.ndarray:
        margins = self.kernel.between(inputs, self.points, self.features) @ self.coefficients + self.intercepts
        return softmax(SHARPNESS * margins, axis=1)


def with_prior(corpus: Corpus, classifier: Classifier, sample: Rows, prior: Any) -> Learned:
    """A model whose class prior and radius come from a sample of the corpus's points."""
    parts = chunks(len(sample), classifier.width)
    scores = Scores.stack([Scores.of(classifier.probabilities(sample.X[span])) for span in parts])
    # The sample holds more than its share of the labelled rows.
    kinds = (sample.labelled, corpus.n_labelled), (~sample.labelled, corpus.n_rows - corpus.n_labelled)
    mass = sum(scores[chosen].class_totals(corpus.n_classes) * count / max(chosen.sum(), 1) for chosen, count in kinds)
    weights = class_weights(prior, corpus, np.asarray(mass), scores[~sample.labelled])
    return Learned(FeatureMap(corpus.projected[0].in_double()), classifier, squared_radius_of(sample.X), weights)


def survey(points: Corpus, most_labelled: int = SAMPLE_ROWS) -> Rows:
    """The sample that `with_prior` needs."""
    sample = points.sample(SAMPLE_ROWS, most_labelled)
    n_classes = len(np.unique(sample.y[sample.labelled]))
    if n_classes < (2 if points.n_labelled <= most_labelled else 1):
        raise InputError("fewer than two classes have a labelled row with features; the others are empty or all zero")
    return sample
