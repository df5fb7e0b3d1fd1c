"""scikit-learn's `fit` and `predict`, on top of the pipeline."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from sslspark.arrays import as_matrix, even_starts
from sslspark.corpus import Corpus
from sslspark.decision.model import Fit
from sslspark.engine import Blocks, LocalEngine
from sslspark.errors import InputError
from sslspark.features.faults import refuse_faulty_columns
from sslspark.graph.conversions import graph_from_matrix
from sslspark.methods.frames import is_mixed, read_frame
from sslspark.persistence.estimators import as_table_model, table_scores
from sslspark.persistence.model import TableModel
from sslspark.pipeline import solve, solve_table
from sslspark.registry import require_task
from sslspark.scores import Scores
from sslspark.supervision.array_tasks import Encoded, array_task, without_lists
from sslspark.supervision.arrays import decode_labels, vetted_labels
from sslspark.supervision.tasks import CLASSES

FEATURES: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class Estimator(ClassifierMixin, BaseEstimator):
    blends_inputs: ClassVar[bool] = False  # an embedding with terms, text with columns, and features with edges
    takes_targets: ClassVar[bool] = False  # tags and numbers
    _table_model: TableModel | None = None  # if it was fitted on a table's columns

    def _learn(self, corpus: Corpus) -> Fit:
        """Solve for the corpus, on any engine."""
        raise NotImplementedError

    def _solution(self, corpus: Corpus) -> Fit:
        """For whichever task the corpus sets."""
        return self._learn(corpus)

    def _encoded(self, y: Any, classes: Any, other: Any) -> Encoded:
        if (task := array_task(y)) != CLASSES:
            require_task(type(self).__name__, task)
        return Encoded(*vetted_labels(column_or_1d(without_lists(y), warn=True), classes, other=other))

    def _describe(self, corpus: Corpus, scores: Blocks[Any], encoded: Encoded) -> None:
        """Set the attributes of the fitted rows."""
        self.classes_, self.scores_ = corpus.supervision.classes, Scores.stack(scores.collect())
        winners, self.confidence_ = self.scores_.winners()
        self.transduction_ = decode_labels(self.classes_, winners)

    def fit(self, X: Any, y: Any, graph: Any = None, *, classes: Any = None) -> Self:
        """Label every row. In y, -1, None or NaN marks an unlabeled row.

        A data frame may hold text, categories, dates and gaps, and is then read as `sslspark.fit` reads it.
        `graph` is a sparse matrix of weights between the rows, for a graph method to use in place of
        its own; X may then be None. `classes` lists the labels that are allowed, and so says that they are meant.
        """
        return self._fit(X, y, graph, classes=classes)

    def _fit(
        self,
        X: Any,
        y: Any,
        graph: Any = None,
        extend: Callable[[Corpus], Corpus] | None = None,
        classes: Any = None,
        other: Any = None,
    ) -> Self:
        """`extend` adds to the corpus whatever else a method's own `fit` takes."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        # A fit sets only the attributes that its labels support, and must not show an earlier fit's others.
        for name in [name for name in vars(self) if name.endswith("_") or name == "_table_model"]:
            delattr(self, name)
        found, codes, targets, _ = encoded = self._encoded(y, classes, other)
        if is_frame := is_mixed(X):
            validate_data(self, X, skip_check_array=True)
        elif X is None and graph is not None:
            X = np.empty((len(codes), 0), np.float32)
        else:
            X = as_matrix(validate_data(self, X, **FEATURES))
        check_consistent_length(X, codes)
        if hasattr(self, "feature_names_in_") and not is_frame:
            refuse_faulty_columns(X, encoded.strata, self.feature_names_in_.tolist())
        with LocalEngine() as engine:
            source = read_frame(engine, X, encoded, self.blends_inputs) if is_frame else None
            corpus = source.corpus if source else Corpus.from_arrays(engine, X, codes, found, targets)
            if graph is not None:
                corpus = replace(corpus, graph=graph_from_matrix(corpus, graph))
            corpus = extend(corpus) if extend else corpus
            solved, vocabulary = (
                solve_table(self, replace(source, corpus=corpus)) if source else (solve(self, corpus), None)
            )
            scores, self.model_, diagnostics = solved
            self._describe(corpus, scores, encoded)
        self.sparse_input_ = sp.issparse(X)
        self.seconds_ = corpus.log.seconds
        self.__dict__.update({f"{name}_": value for name, value in diagnostics.values().items()})
        if source:
            self._table_model = as_table_model(self, source, vocabulary)
        corpus.log.raise_warnings()
        return self

    @property
    def label_distributions_(self) -> np.ndarray:
        """The fitted rows' probabilities, built on request because they are rows times classes."""
        return self.scores_.distributions(len(self.classes_))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probabilities, in the order of `classes_`; uniform without evidence."""
        return self._scores(X).distributions(len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class, or -1 without evidence. The rows need not be the fitted ones."""
        winners = self._scores(X).winners()[0]
        return decode_labels(self.classes_, winners)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the model to a folder, for `sslspark.load`, `sslspark.predict`, the command line or Spark ML."""
        check_is_fitted(self, "model_")
        as_table_model(self).save(path, overwrite)

    def _scores(self, X: Any) -> Any:
        check_is_fitted(self, "model_")
        if self.model_ is None:
            raise InputError("this model was fitted on a graph without features, so it cannot place new rows")
        if self._table_model and (scores := table_scores(self._table_model, X)) is not None:
            return scores
        X = as_matrix(validate_data(self, X, reset=False, **FEATURES))
        with LocalEngine() as engine:
            starts = even_starts(X.shape[0], engine.block_count(X.shape[0]))
            parts = engine.scatter([X[start:stop] for start, stop in pairwise(starts)])
            scores = parts.map(self.model_.scores).collect()
        return type(scores[0]).stack(scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
