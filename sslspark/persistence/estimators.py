"""Between a fitted scikit-learn estimator and the model that every interface saves."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from sslspark.arrays import spans, to_dense
from sslspark.data.blocks import plain
from sslspark.data.columns import Columns, find_column
from sslspark.data.values import marker_of
from sslspark.decision.vocabulary import Vocabulary
from sslspark.engine.blocks import BLOCK_ROWS
from sslspark.errors import InputError
from sslspark.features.featurizers import Featurizer, VectorColumn
from sslspark.features.inference import NamedNumbers, Unprocessed
from sslspark.persistence.model import TableModel, describe
from sslspark.registry import method_class
from sslspark.supervision.forms import LabelForm
from sslspark.supervision.task_labels import NO_CLASSES
from sslspark.supervision.tasks import CLASSES, NUMBER, TAGS
from sslspark.table_corpus import TableCorpus


def as_table_model(
    estimator: Any, source: TableCorpus | None = None, vocabulary: Vocabulary | None = None
) -> TableModel:
    """`source` is the table that it has just been fitted on, if any."""
    loaded, task = estimator._table_model, vars(estimator).get("task_", CLASSES)
    classes = NO_CLASSES if task == NUMBER else pa.array(estimator.classes_.tolist())
    # Learning on from a stream may have added classes.
    if loaded and loaded.classes.to_pylist() == classes.to_pylist():
        return replace(loaded, model=estimator.model_)
    origin, labels = source or loaded, plain(pa.chunked_array([classes]))
    featurizer, columns = (origin.featurizer, origin.columns) if origin else _inputs_of(estimator)
    kind = {TAGS: pa.list_(classes.type), NUMBER: pa.float64()}.get(task, classes.type)
    described = labels, kind, marker_of(-1, labels.type), {} if origin else _attributes(estimator)
    model = TableModel(*describe(estimator), estimator.model_, featurizer, columns, *described)
    form = None if task == CLASSES else LabelForm(task)
    return replace(model, vocabulary=vocabulary, supplement=origin.supplement if origin else None, form=form)


def as_estimator(saved: TableModel, kind: Any = None) -> Any:
    estimator = (kind or method_class(saved.method))(**saved.parameters)
    from_table = {
        "classes_": np.array(saved.classes.to_pylist()),
        "n_features_in_": saved.featurizer.n_features,
        "_table_model": saved,
    }
    estimator.__dict__.update(saved.attributes or from_table, model_=saved.model)
    if saved.task != CLASSES:
        estimator.task_ = saved.task
    if saved.task == TAGS and saved.model:
        estimator.thresholds_ = cast(Any, saved.model).decider.thresholds
    return estimator


def table_scores(saved: TableModel, X: Any) -> Any:
    """The scores of rows in the form of the table that was fitted, or None if X is the features themselves."""
    names = saved.columns.features
    headers = list(map(str, getattr(X, "column_names", getattr(X, "columns", []))))
    if isinstance(saved.featurizer, VectorColumn) and not saved.supplement and not find_column(headers, names[0]):
        return None
    if headers:
        own = dict(zip(headers, getattr(X, "column_names", X.columns), strict=True))
        found = saved.find_columns(headers)
        columns = {name: X[own[found[name]]] for name in saved.needed}
    else:
        rows = np.asarray(to_dense(X), None if hasattr(X, "dtype") else object)
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.shape[1:] != (len(names),):
            raise InputError(f"the model reads the columns {names}; pass a table that has them, or an array of them")
        columns = dict(zip(names, rows.T, strict=True))
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    parts = spans(len(table), len(table) if saved.sequential else BLOCK_ROWS)
    scores = [saved.scores(saved.block(table[part], part.start)) for part in [*parts] or [slice(0, 0)]]
    return type(scores[0]).stack(scores)


def _inputs_of(estimator: Any) -> tuple[Featurizer, Columns]:
    columns = Columns(id_col="id")
    if hasattr(estimator, "feature_names_in_"):
        names = estimator.feature_names_in_.tolist()
        return NamedNumbers(tuple(names)), replace(columns, feature_cols=names)
    members = getattr(estimator.model_, "members", None)
    if members and not hasattr(estimator, "n_features_in_"):
        # The user's own learner was handed texts or a data frame, as they were.
        learner = getattr(members[0].classifier, "estimator", None)
        if names := list(getattr(learner, "feature_names_in_", [])):
            return Unprocessed(tuple(names), as_records=True), replace(columns, feature_cols=names)
        return Unprocessed(("text",), as_records=False), replace(columns, text_col=["text"])
    n_features, sparse = getattr(estimator, "n_features_in_", 0), getattr(estimator, "sparse_input_", False)
    return VectorColumn("features", n_features, sparse), replace(columns, features_col="features")


def _attributes(estimator: Any) -> dict[str, Any]:
    """The fitted attributes that describe the whole fit or its classes, and none that describes the fitted rows."""
    by_class = {len(getattr(estimator, "classes_", ()))}
    return {
        name: value
        for name, value in vars(estimator).items()
        if name.endswith("_")
        and (np.isscalar(value) or name == "feature_names_in_" or set(getattr(value, "shape", ())) == by_class)
    }
