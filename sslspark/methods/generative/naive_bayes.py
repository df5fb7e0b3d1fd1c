"""A mixture of multinomials, one for each class."""

from dataclasses import replace
from typing import Any

import numpy as np

from sslspark.corpus import Corpus, Rows
from sslspark.methods.generative.base import MixtureMethod
from sslspark.methods.generative.em import Weights, likelihoods
from sslspark.methods.generative.mixture import memberships
from sslspark.methods.generative.multinomials import MultinomialFamily
from sslspark.methods.generative.readers import Terms
from sslspark.params import declared, number, one_of, param

WARM_ROUNDS = 4
# The automatic length leaves rows this far, on average, from no opinion toward certainty.
SURENESS = 0.8
SURVEY_VALUES = 1 << 16
LOG_LENGTHS = 0.0, 10.0
BISECTIONS = 10


@declared
class NaiveBayesEM(MixtureMethod):
    """Multinomial naive Bayes that also learns each class's terms from the unlabeled rows.

    Without unlabeled rows it is scikit-learn's MultinomialNB.

    >>> counts = [[3, 0, 0, 0], [2, 2, 0, 0], [0, 3, 0, 0], [0, 0, 3, 0], [0, 0, 2, 2], [0, 0, 0, 3]]
    >>> NaiveBayesEM().fit(counts, [0, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    helps = "the rows are texts or other counts, and the classes are their topics"
    reports = f"{MixtureMethod.reports} length"
    gaussian = False

    alpha: float | str = param(
        "auto",
        "the count added to every term in every class; auto adds counts in proportion to the corpus's own, "
        "or 1 without unlabeled rows",
        number(0),
        one_of("auto"),
    )
    length: float | str | None = param(
        "auto",
        "every row is scaled to this many counts; None leaves them; auto keeps EM from being sure too soon, "
        "and is None without unlabeled rows or if alpha is a number",
        number(0),
        one_of("auto", None),
    )

    def _reader(self, corpus: Corpus, sample: Rows) -> tuple[Terms, np.ndarray]:
        return Terms.fit(corpus, self._length(corpus) is not None, keep_unused=self._alpha(corpus) != "auto")

    def _start(
        self, corpus: Corpus, rows: Rows, weights: Weights, surveyed: np.ndarray
    ) -> tuple[MultinomialFamily, np.ndarray]:
        alpha, length, n_classes = self._alpha(corpus), self._length(corpus), corpus.n_classes
        responsibilities, own = memberships(rows.y, n_classes), weights.of(rows.y)
        for _ in range(WARM_ROUNDS if length == "auto" else 1):
            family = self._family(alpha, length, surveyed, rows, responsibilities * own)
            logs = family.estimate(family.statistics(rows.X, responsibilities * own)).logs(rows.X)
            if length == "auto":
                family = replace(family, length=_sure_length(logs[:, :: logs.size // SURVEY_VALUES + 1]))
                logs *= family.length
            sizes = responsibilities @ own
            responsibilities = likelihoods(logs + np.log(sizes + sizes.mean())[:, None], rows.y, n_classes)[0]
            responsibilities /= responsibilities.sum(axis=0)
        length = family.length if length == "auto" else length
        return self._family(alpha, length, surveyed, rows, responsibilities * own), responsibilities

    def _family(
        self, alpha: Any, length: Any, frequencies: np.ndarray, rows: Rows, weights: np.ndarray
    ) -> MultinomialFamily:
        length = 1.0 if length in ("auto", None) else float(length)
        if alpha != "auto":
            return MultinomialFamily(np.full(len(frequencies), alpha / length), length)
        return replace(MultinomialFamily.like_corpus(frequencies, rows.X, weights), length=length)

    def _alpha(self, corpus: Corpus) -> float | str:
        return 1.0 if self.alpha == "auto" and not self._weighing(corpus, self.gaussian).unlabeled else self.alpha

    def _length(self, corpus: Corpus) -> float | str | None:
        return None if self.length == "auto" and self._alpha(corpus) != "auto" else self.length

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        # As for MultinomialNB: a row's direction is all that counts, and that does not separate arbitrary blobs.
        tags.classifier_tags.poor_score = True
        return tags


def _sure_length(logs: np.ndarray) -> float:
    """From log-likelihoods for each count. Terms are not independent, so true lengths make every row certain."""
    n_classes, (low, high) = len(logs), LOG_LENGTHS
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        confidence = np.mean(1 / likelihoods(logs * np.exp(middle), None, n_classes)[0].sum(axis=0))
        low, high = (middle, high) if confidence < SURENESS + (1 - SURENESS) / n_classes else (low, middle)
    return float(np.exp(high))
