"""Predictions in Spark ML's form. This runs on the workers, which need not import pyspark.ml for it."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from sslspark.decision.estimates import Tagged
from sslspark.decision.predictions import Outputs
from sslspark.features.featurizers import ML_VECTOR_FIELDS, as_vectors
from sslspark.persistence.model import TableModel
from sslspark.persistence.whole_sequences import sorted_sequences
from sslspark.scores import CLASSES_KEPT, UNLABELED, Scores
from sslspark.supervision.tasks import CLASSES, NUMBER


def ml_batches(
    model: TableModel,
    names: list[str],
    wanted: list[str],
    least: float,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """Each batch, followed by the `wanted` ones of `_columns`."""
    tables: Iterable[pa.Table] = (pa.Table.from_batches([batch]).rename_columns(names) for batch in batches)
    for table in sorted_sequences(tables, model) if model.sequential else tables:
        columns = _columns(model, table, least)
        added = [columns[name] for name in wanted]
        yield from pa.table([*table.columns, *added], schema.names).cast(schema).to_batches()


def _columns(model: TableModel, table: pa.Table, least: float) -> dict[str, pa.Array]:
    """Those that `label` adds, and the probabilities; then the model's own prediction and probabilities."""
    block, outputs = model.block(table), Outputs(min_confidence=least)
    own = model.scores(block)
    clamped, codes, classes = model.clamped(block, own)
    schema = outputs.schema([], classes, classes.type if model.task == CLASSES else model.label_type, model.task)
    decided = outputs.columns(clamped, codes, classes, schema, model.hierarchy)
    columns = dict(zip(schema.names, decided.columns, strict=True))
    columns["model_prediction"] = Outputs().columns(own, np.full(len(block), UNLABELED), classes, schema)[0]
    if model.task != NUMBER:
        vectors = partial(_vectors if model.task == CLASSES else _tag_vectors, n_classes=len(model.classes))
        columns |= {"probability": vectors(clamped), "raw_prediction": vectors(own)}
    return columns


def _tag_vectors(estimates: Tagged, n_classes: int) -> pa.Array:
    rows = sp.csr_matrix(estimates.probabilities[:, :n_classes], dtype=np.float64)
    return _typed(as_vectors(rows.sorted_indices()).flatten())


def _vectors(scores: Scores, n_classes: int) -> pa.Array:
    """Dense, and uniform without evidence. With many classes, sparse, and empty without evidence."""
    # A given label that the model does not know has no place in the vector.
    known = scores.row_classes < n_classes
    starts = np.append(0, np.cumsum(known.sum(axis=1)))
    rows = sp.csr_matrix(
        (scores.values[known], scores.row_classes[known], starts), (len(scores), n_classes), np.float64
    )
    if n_classes > CLASSES_KEPT:
        rows.eliminate_zeros()
        return _typed(as_vectors(rows.sorted_indices()).flatten())
    dense = rows.toarray()
    dense[~dense.any(axis=1)] = 1
    n_rows, values = len(dense), as_vectors(dense / dense.sum(axis=1, keepdims=True))
    absent = pa.nulls(n_rows, pa.int32()), pa.nulls(n_rows, pa.list_(pa.int32()))
    return _typed([pa.array(np.ones(n_rows, np.int8)), *absent, values])


def _typed(parts: list[pa.Array]) -> pa.Array:
    """Spark's `type` field is never null, and older versions of Arrow cannot cast a field to that."""
    fields = [pa.field(name, part.type, name != "type") for name, part in zip(ML_VECTOR_FIELDS, parts, strict=True)]
    return pa.StructArray.from_arrays(parts, fields=fields)
