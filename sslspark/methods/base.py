"""What every method shares: a fit on any engine, and scikit-learn's interface on top of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from sslspark.arrays import as_matrix, even_starts
from sslspark.corpus import UNLABELED, Corpus
from sslspark.engine import LocalEngine
from sslspark.errors import InputError
from sslspark.graph.given import graph_from_matrix
from sslspark.methods.conflicts import report_conflicts
from sslspark.methods.fit import Fit
from sslspark.params import Rule, check_parameters, integer, one_of, param
from sslspark.scores import Scores
from sslspark.vetting.columns import refuse_faulty_columns
from sslspark.vetting.labels import ARGUMENTS, ROWS_NAMED, LabelRules, listed_classes, name_rows, refuse

UNLABELED_TEXT = ["-1", "-1.0", ""]
FEATURES: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


@dataclass(kw_only=True, eq=False, repr=False)
class Method(ClassifierMixin, BaseEstimator):
    """A method declares its parameters with `param` and implements `_learn`."""

    helps: ClassVar[str]
    distributed: ClassVar[bool] = True
    takes_graph: ClassVar[bool] = False
    takes_sequences: ClassVar[bool] = False

    random_state: Any = param(
        0,
        "the seed",
        integer(0),
        one_of(None),
        Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState)),
    )

    def _learn(self, corpus: Corpus) -> Fit:
        raise NotImplementedError

    def learn(self, corpus: Corpus) -> Fit:
        """Fit on any engine. The scores are probabilities, and a given label has probability 1."""
        check_parameters(self)
        corpus.require_labels()
        name = type(self).__name__
        if corpus.engine.distributed and not self.distributed:
            raise InputError(f"{name} runs on the local engine only")
        if corpus.graph is not None and not self.takes_graph:
            raise InputError(f"{name} learns from features, not from a given graph")
        corpus = self.seeded(corpus)
        with corpus.engine.scope() as results, corpus.journal.stage("solve"):
            report_conflicts(corpus)
            scores, model = self._learn(corpus)
            results.append(scores.map(Scores.settled, corpus.labels).keep())
        return Fit(results[0], model)

    def seeded(self, corpus: Corpus) -> Corpus:
        seed = self.random_state
        seed = int(seed) % 2**31 if isinstance(seed, Integral) else int(check_random_state(seed).randint(2**31))
        return replace(corpus, seed=seed)

    def fit(self, X: Any, y: Any, graph: Any = None, *, classes: Any = None) -> Self:
        """Label every row. In y, -1, None or NaN marks an unlabeled row.

        `graph` is a sparse matrix of weights between the rows, for a graph method to use in place of
        its own; X may then be None. `classes` lists the labels that are allowed, and so says that they are meant.
        """
        return self._fit(X, y, graph, classes=classes)

    def _fit(
        self, X: Any, y: Any, graph: Any = None, extend: Callable[[Corpus], Corpus] | None = None, classes: Any = None
    ) -> Self:
        """`extend` adds to the corpus whatever else a method's own `fit` takes."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        self._forget()
        self.classes_, codes = vetted_labels(column_or_1d(y, warn=True), classes)
        if X is None and graph is not None:
            X = np.empty((len(codes), 0), np.float32)
        else:
            X = as_matrix(validate_data(self, X, **FEATURES))
        check_consistent_length(X, codes)
        if hasattr(self, "feature_names_in_"):
            refuse_faulty_columns(X, codes, self.feature_names_in_.tolist())
        self.sparse_input_ = sp.issparse(X)
        with LocalEngine() as engine:
            corpus = Corpus.from_arrays(engine, X, codes, self.classes_)
            if graph is not None:
                corpus = replace(corpus, graph=graph_from_matrix(corpus, graph))
            scores, self.model_ = self.learn(extend(corpus) if extend else corpus)
            self.scores_ = Scores.stack(scores.collect())
        winners, self.confidence_ = self.scores_.winners()
        self.transduction_ = decode_labels(self.classes_, winners)
        self.seconds_ = corpus.journal.seconds
        for fact, value in corpus.journal.facts.items():
            setattr(self, f"{fact}_", value)
        corpus.journal.raise_warnings()
        return self

    def _forget(self) -> None:
        """A fit sets only the attributes that its labels support, and must not show an earlier fit's others."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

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
        """Write the model to a folder, for `sslspark.load`, `sslspark predict` or Spark ML."""
        from sslspark.saving.estimators import as_table_model

        check_is_fitted(self, "model_")
        as_table_model(self).save(path, overwrite)

    def _scores(self, X: Any) -> Scores:
        check_is_fitted(self, "model_")
        if self.model_ is None:
            raise InputError("this model was fitted on a graph without features, so it cannot place new rows")
        if hasattr(self, "table_model_"):  # loaded, and fitted on a table's columns
            from sslspark.saving.estimators import table_scores

            if (scores := table_scores(self.table_model_, X)) is not None:
                return scores
        X = as_matrix(validate_data(self, X, reset=False, **FEATURES))
        with LocalEngine() as engine:
            starts = even_starts(X.shape[0], engine.block_count(X.shape[0]))
            parts = engine.scatter([X[start:stop] for start, stop in pairwise(starts)])
            return Scores.stack(parts.map(self.model_.scores).collect())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def encode_labels(y: np.ndarray, known: Iterable[Any] = ()) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's index into them. A mark such as #N/A is a class only if it is `known` as one."""
    if y.dtype.kind in "biuf":
        labelled = (y == y) & (y != -1)
    else:  # NumPy turns NaN and -1 into text when they stand in a list of strings
        texts, places = np.unique(y.astype(str), return_inverse=True)
        marks = {*UNLABELED_TEXT, *LabelRules().gap_marks(known)}
        labelled = np.array([text.strip().lower() not in marks for text in texts.tolist()], bool)[places]
    if y.dtype == object:
        labelled &= np.array([label is not None for label in y], bool)
    given = np.array(y[labelled].tolist()) if y.dtype == object else y[labelled]
    # Repeated, because scikit-learn suspects a regression when most labels are distinct, as scarce ones are.
    check_classification_targets(np.tile(given, 2))
    classes, indices = np.unique(given, return_inverse=True)
    codes = np.full(len(y), UNLABELED, np.int32)
    codes[labelled] = indices
    return classes.astype(y.dtype), codes


def vetted_labels(y: np.ndarray, classes: Any = None, known: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """As `encode_labels`, refusing labels that look like mistakes, or are not among the `classes` if these are given.

    For a part of a stream, `known` lists the classes so far, and only the others are questioned.
    """
    rules = LabelRules.of(None if classes is None else listed_classes(classes))
    found, codes = encode_labels(y, (rules.classes or ()) if known is None else known)
    names = list(map(str, found.tolist()))
    n_unlabeled, *sizes = np.bincount(codes + 1, minlength=len(names) + 1).tolist()
    counts = dict(zip(names, sizes, strict=True))
    if known is not None and len(known):
        clashes = rules.new_clashes(sorted(counts.keys() - set(map(str, known))), map(str, known))
    else:
        clashes = rules.clashes(counts, n_unlabeled)

    def rows(wanted: list[str]) -> dict[str, str]:
        places = {name: np.flatnonzero(codes == names.index(name))[:ROWS_NAMED].tolist() for name in wanted}
        return {name: name_rows(first, counts[name], "position") for name, first in places.items()}

    refuse(clashes, rows, ARGUMENTS)
    return found, codes


def decode_labels(classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The labels for these indices, and -1 for UNLABELED."""
    if (codes != UNLABELED).all():
        return classes[codes]
    return np.append(classes if classes.dtype.kind in "if" else classes.astype(object), -1)[codes]
