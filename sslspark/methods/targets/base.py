"""A method that also takes tags and numbers, and its face to scikit-learn."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from sslspark.arrays import to_dense
from sslspark.corpus import Corpus
from sslspark.decision.estimates import Estimates, Tagged
from sslspark.decision.model import Fit
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.methods.base import Method
from sslspark.methods.targets.fitting import Regression, fit_targets
from sslspark.methods.targets.sample import TargetSample
from sslspark.options import OPTIONS
from sslspark.params import check_parameters, declared, number, param
from sslspark.supervision.array_tasks import Encoded, array_task, encode_targets, tag_lists, without_lists
from sslspark.supervision.arrays import vetted_labels
from sslspark.supervision.tasks import CLASSES, NUMBER, TAGS

ATTRIBUTES = {
    "task_": "classes, tags or number",
    "thresholds_": "for tags, the probability from which each is given",
    "lower_": "for a number, the lower limit of each fitted row's interval",
    "upper_": "and the upper one",
}


@declared
class Multitask(Method):
    """A subclass gives `_regressions`. The folds, the calibration and the intervals are the same for all."""

    takes_targets = True

    task: str = param("auto", OPTIONS["task"].meaning, *OPTIONS["task"].rules)
    coverage: float = param(0.9, "for a number, the share of rows that their intervals are to cover", number(0, 1))

    @classmethod
    def _attributes(cls) -> dict[str, str]:
        own = ATTRIBUTES | {"held_out_targets_": "for tags or a number, out-of-fold predictions for the given labels"}
        return super()._attributes() | (own if cls.takes_targets else {})

    def _regressions(self, corpus: Corpus, sample: TargetSample) -> Iterator[Regression]:
        """One for each of the sample's `trainings`, in their order."""
        raise NotImplementedError

    def _solution(self, corpus: Corpus) -> Fit:
        if corpus.supervision.targets is None:
            return self._learn(corpus)
        if vars(self).get("class_shares", "estimated") not in ("estimated", None):
            raise InputError("class_shares is for classes, not for tags or a number")
        return self._learn_targets(corpus)

    def _learn_targets(self, corpus: Corpus) -> Fit:
        return fit_targets(corpus, self._regressions, self.coverage)

    @property
    def _task(self) -> str:
        """As far as it is known."""
        return vars(self).get("task_", self.task)

    def _encoded(self, y: Any, classes: Any, other: Any) -> Encoded:
        if not self.takes_targets:
            return super()._encoded(y, classes, other)
        check_parameters(self)
        if (task := array_task(y) if self.task == "auto" else self.task) == CLASSES:
            return Encoded(*vetted_labels(column_or_1d(without_lists(y), warn=True), classes, other=other))
        return encode_targets(column_or_1d(y, warn=True) if task == NUMBER else y, task, classes)

    def _describe(self, corpus: Corpus, scores: Blocks[Any], encoded: Encoded) -> None:
        if self.takes_targets:
            self.task_ = corpus.supervision.task
        if corpus.supervision.targets is None:
            return super()._describe(corpus, scores, encoded)
        self.scores_ = estimates = Estimates.stack(scores.collect())
        if isinstance(estimates, Tagged):
            self.classes_, self.indicators_ = corpus.supervision.classes, encoded.is_matrix
            self.confidence_ = estimates.confidence
        else:
            self.lower_, self.upper_ = estimates.lower, estimates.upper
        self.transduction_ = self._predictions(estimates)

    @property
    def label_distributions_(self) -> np.ndarray:
        """The fitted rows' probabilities, built on request because they are rows times classes."""
        if self._task == NUMBER:
            raise AttributeError("a number has no probabilities; see lower_ and upper_")
        return to_dense(self.scores_.expected) if self._task == TAGS else super().label_distributions_  # type: ignore[attr-defined]

    @available_if(lambda self: self._task != NUMBER)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probabilities, in the order of `classes_`. Those of classes add up to 1; a tag's is its own."""
        return to_dense(self._scores(X).expected).astype(float) if self._task == TAGS else super().predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class, or -1 without evidence; its tags, in the form that y had; or its number, or NaN."""
        return self._predictions(self._scores(X)) if self._task in (TAGS, NUMBER) else super().predict(X)

    @available_if(lambda self: self._task == NUMBER)
    def predict_interval(self, X: Any) -> np.ndarray:
        """Each row's lower and upper limit, as two columns."""
        estimates = self._scores(X)
        return np.column_stack([estimates.lower, estimates.upper])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class, or whole set of tags, is right; or for a number, R^2."""
        predicted = self.predict(X)
        if self._task == TAGS and predicted.ndim == 1:
            right = [
                own is not None and set(map(str, own)) == set(truth)
                for own, truth in zip(predicted, tag_lists(y), strict=True)
            ]
            return float(np.average(right, weights=sample_weight))
        return (r2_score if self._task == NUMBER else accuracy_score)(y, predicted, sample_weight=sample_weight)

    def _predictions(self, estimates: Any) -> np.ndarray:
        if not isinstance(estimates, Tagged):
            return estimates.prediction
        if vars(self).get("indicators_"):
            return estimates.tags.toarray().astype(int)
        tags = pa.array(self.classes_.tolist())
        return np.fromiter(estimates.columns(tags, pa.list_(tags.type), 0)[0][0].to_pylist(), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.takes_targets
        if self._task == NUMBER:
            tags.estimator_type, tags.classifier_tags, tags.regressor_tags = "regressor", None, RegressorTags()
        return tags
