"""Self-training."""

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from sslspark.corpus import Corpus, Rows
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.methods.frames import is_mixed
from sslspark.methods.pseudo_labelling.consensus import Consensus
from sslspark.methods.pseudo_labelling.rounds import PseudoLabelling
from sslspark.params import declared
from sslspark.scores import Scores


@declared
class SelfTraining(PseudoLabelling):
    """A supervised learner is refitted, round after round, with its own surest predictions as pseudo-labels.

    >>> import numpy as np
    >>> X = np.array([[0.0], [1.0], [2.0], [3.0], [7.0], [8.0], [9.0], [10.0]])
    >>> SelfTraining().fit(X, [0, -1, -1, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    helps = "a supervised learner, perhaps your own, is already mostly right where it is surest"

    @property
    def _reads_text(self) -> bool:
        first = self.estimator
        while isinstance(first, Pipeline | FeatureUnion):
            first = (first.steps if isinstance(first, Pipeline) else first.transformer_list)[0][1]
        return hasattr(first, "__sklearn_tags__") and not get_tags(first).input_tags.two_d_array

    def fit(self, X: Any, y: Any, graph: Any = None, *, classes: Any = None) -> Self:
        """Label every row. A learner of your own may also take strings, or a pandas frame of any columns."""
        if isinstance(self.estimator, str) or not _is_unprocessed(X, by_name=isinstance(self.estimator, Pipeline)):
            return super().fit(X, y, graph, classes=classes)
        packed = _packed(X)

        def with_rows(corpus: Corpus) -> Corpus:
            return replace(corpus, blocks=corpus.blocks.map(lambda rows: replace(rows, X=packed[rows.numbers])))

        self._fit(np.zeros((len(packed), 1)), y, graph, with_rows, classes)
        del self.n_features_in_
        return self

    def _views(self, corpus: Corpus, rows: Rows) -> tuple[list[tuple[Any, np.ndarray | None]], Diagnostics]:
        if self._reads_text and rows.X.dtype != object:
            raise InputError(
                "the learner reads raw text, but was given numbers; pass it the strings, or drop its vectorizer"
            )
        return [(self.estimator, None)], Diagnostics()

    def _scores(self, X: Any) -> Scores:
        check_is_fitted(self, "model_")
        model = cast(Consensus, self.model_)
        if model.members[0].features is None and not self._table_model:
            return model.scores(_packed(X))
        return super()._scores(X)


def _is_unprocessed(X: Any, by_name: bool) -> bool:
    """Whether X is something that only the user's learner can make features of. A pipeline reads a frame by name."""
    if sp.issparse(X) or X is None:
        return False
    if hasattr(X, "to_records"):
        return is_mixed(X) or by_name
    values = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
    return values.ndim == 1 and any(isinstance(value, str) for value in values)


def _packed(X: Any) -> np.ndarray:
    """As one column, which `unpacked` turns back."""
    if hasattr(X, "to_records"):
        return np.asarray(X.to_records(index=False))[:, None]
    if isinstance(X, str) or np.asarray(X[:1], dtype=object).ndim != 1:
        raise InputError("this model was fitted on texts, so it takes a sequence of strings")
    return np.array([text if isinstance(text, str) else "" for text in X], dtype=object)[:, None]
