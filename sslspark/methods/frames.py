"""A data frame that is no matrix of numbers, for the estimators: it is read as `sslspark.fit` reads a table."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from sslspark.data.columns import Columns, find_column
from sslspark.data.values import is_numeric
from sslspark.engine import Engine
from sslspark.io.frames import library_of, split_table, to_arrow
from sslspark.log import RunLog
from sslspark.params import as_list
from sslspark.pipeline import represent
from sslspark.scores import UNLABELED
from sslspark.supervision.array_tasks import Encoded
from sslspark.table_corpus import Inputs, TableCorpus

CODES = "y (as codes)"


def is_mixed(X: Any) -> bool:
    """Whether it is a frame with text, categories, dates or gaps."""
    if library_of(X) == "pandas":
        return any(dtype.kind not in "biuf" for dtype in X.dtypes) or bool(X.isna().to_numpy().any())
    if library_of(X) != "polars" and not isinstance(X, pa.Table):
        return False
    return any(column.null_count or not is_numeric(column.type) for column in to_arrow(X).columns)


def read_frame(engine: Engine, X: Any, labels: Encoded, blends: bool) -> TableCorpus:
    table = to_arrow(X)
    # An estimator knows rows by their place, so ids may repeat, as after resampling. They are no feature.
    table = table.drop_columns(as_list(find_column(table.column_names, "id")))
    table = table.append_column(CODES, pa.array(labels.strata, mask=labels.codes == UNLABELED))
    inputs = Inputs(Columns(label_col=CODES), for_labelling=False, ordered=True, blends=blends, accept_labels=True)
    source = represent(split_table(engine, table), inputs, RunLog())
    corpus = replace(source.corpus, supervision=replace(source.corpus.supervision, classes=labels.classes))
    if labels.targets is not None:
        parts = {"counts": labels.counts, "targets": labels.targets}
        corpus = corpus.relabelled(lambda rows: labels.codes[rows.numbers], **parts)
    return replace(source, corpus=corpus, columns=replace(source.columns, label_col=None))
