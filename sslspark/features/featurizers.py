"""From a table's columns to a matrix of features."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.arrays import Matrix, as_matrix
from sslspark.data.blocks import TableBlock, is_text, where
from sslspark.data.columns import Columns, Spare
from sslspark.data.values import is_numeric, parse_numbers
from sslspark.data.vectors import MOST_FEATURES, SPARSE_VECTOR, sparse_vectors
from sslspark.engine import Blocks
from sslspark.engine.shipping import Ship
from sslspark.errors import InputError
from sslspark.features.embedding import EmbeddedText
from sslspark.features.tabular import TableColumns
from sslspark.features.text import WeightedTerms
from sslspark.log import RunLog

# As PyTorch and NumPy print vectors and their numbers.
WRAPPERS = r"(?:np\.|numpy\.)?(?:tensor|array|float\d*|int\d*)\(|(?:dtype|device|grad_fn|requires_grad|shape)=.*|[][()]"
ML_VECTOR_FIELDS = [field.name for field in SPARSE_VECTOR]
UNSIZED = -1  # the length of a sparse vector that states none, as in an svmlight file


class Featurizer(Protocol):
    @property
    def n_features(self) -> int: ...

    def transform(self, block: TableBlock) -> Matrix: ...


def parts_of(featurizer: Featurizer) -> list[Any]:
    """Those that read the columns."""
    if isinstance(featurizer, Views):
        return [part for view in featurizer.parts.values() for part in parts_of(view)]
    return [featurizer.text, featurizer.table] if isinstance(featurizer, TextAndColumns) else [featurizer]


def encoder_of(featurizer: Featurizer) -> dict[str, Any] | None:
    """For a summary. Without a `model`, the text is read as terms; None is for features without text."""
    for part in parts_of(featurizer):
        if isinstance(part, EmbeddedText | WeightedTerms):
            stand_in = getattr(part, "stand_in", None)
            mapped = {"stand_in": {"rows": stand_in.n_encoded, "agreement": stand_in.agreement}} if stand_in else {}
            return {name: getattr(part, name, None) for name in ("model", "revision", "prompt")} | mapped
    return None


def ship_encoders(featurizer: Featurizer, send: Ship) -> None:
    for part in parts_of(featurizer):
        if isinstance(part, EmbeddedText):
            part.encoder.ship(send)


def with_text(featurizer: Featurizer, text: Any) -> Featurizer:
    """With another part for its text."""
    return replace(featurizer, text=text) if isinstance(featurizer, TextAndColumns) else text


def fit_featurizer(
    blocks: Blocks[TableBlock],
    columns: Columns,
    n_rows: int,
    log: RunLog,
    exact: bool = True,
    earlier: EmbeddedText | None = None,
) -> Featurizer:
    """Unless the vectors must be `exact`, a map may stand in for an encoder. An `earlier` run's encoding is kept."""
    if columns.views:
        return Views.fit(blocks, columns, n_rows, log)
    if columns.embed and not columns.text_col:
        raise InputError("`embed` found no column of text; name it with `text_col`")
    parts: list[Any] = []
    if columns.features_col:
        parts.append(VectorColumn.fit(blocks, columns.features_col))
    elif columns.text_col and columns.embed:
        parts.append(earlier or EmbeddedText.fit(blocks, columns.text_col, columns.embed, n_rows, exact))
    elif columns.text_col:
        parts.append(WeightedTerms.fit(blocks, columns.text_col, n_rows))
    if columns.feature_cols:
        parts.append(TableColumns.fit(blocks, columns, n_rows, log))
    if not parts:
        return TableColumns(())
    if useful := [part for part in parts if part.n_features]:
        return useful[0] if len(useful) == 1 else TextAndColumns(*useful)
    if isinstance(columns.feature_cols, Spare) and not columns.text_col:
        return TableColumns(())
    if columns.text_col:
        raise InputError(f"no two rows share a word in {', '.join(map(repr, columns.text_col))}; try `embed='auto'`")
    raise InputError("every feature column is constant or never repeats a category, so no rows can be compared")


@dataclass(frozen=True)
class TextAndColumns:
    """Side by side. The text has length 1, and the columns are shrunk to vary about as much between them."""

    text: "WeightedTerms | EmbeddedText | VectorColumn"
    table: TableColumns

    @property
    def n_features(self) -> int:
        return self.text.n_features + self.table.n_features

    def transform(self, block: TableBlock) -> Matrix:
        text, table = self.text.transform(block), self.table.transform(block) * len(self.table.columns) ** -0.5
        if sp.issparse(text):
            return sp.hstack([text, sp.csr_matrix(table)], format="csr")
        return np.hstack([text, table])


@dataclass(frozen=True)
class Views:
    """Groups of columns side by side, each made into features on its own."""

    parts: dict[str, Featurizer]

    @classmethod
    def fit(cls, blocks: Blocks[TableBlock], columns: Columns, n_rows: int, log: RunLog) -> "Views":
        schema = blocks.map(lambda block: block.table.schema).first()
        parts = {}
        for view, names in columns.views.items():
            texts = [name for name in names if name in (columns.text_col or [])]
            others = [name for name in names if name not in texts]
            own = replace(columns, text_col=texts, feature_cols=others, views=None)
            if len(names) == 1 and pa.types.is_nested(schema.field(names[0]).type):
                own = Columns(features_col=names[0])
            try:
                parts[view] = fit_featurizer(blocks, own, n_rows, log)
            except InputError as error:
                raise InputError(f"in the view {view!r}, whose text must be named in `text_col`, {error}") from error
        return cls(parts)

    @property
    def n_features(self) -> int:
        return sum(part.n_features for part in self.parts.values())

    @property
    def spans(self) -> dict[str, slice]:
        starts = [0, *accumulate(part.n_features for part in self.parts.values())]
        return {view: slice(*bounds) for view, bounds in zip(self.parts, pairwise(starts), strict=True)}

    def transform(self, block: TableBlock) -> Matrix:
        parts = [part.transform(block) for part in self.parts.values()]
        return sp.hstack(list(map(sp.csr_matrix, parts)), "csr") if any(map(sp.issparse, parts)) else np.hstack(parts)


@dataclass(frozen=True)
class VectorColumn:
    """Lists of numbers, Spark ML vectors, or text such as "[0.5, 1]". Values are used as they are."""

    name: str
    n_features: int
    sparse: bool

    @classmethod
    def fit(cls, blocks: Blocks[TableBlock], name: str) -> "VectorColumn":
        shapes = blocks.map(_vector_shapes, name=name).sum()
        # The commonest length, so that a ragged first row is the one to be named.
        lengths, counts = np.unique(np.concatenate([lengths for lengths, _, _ in shapes]), return_counts=True)
        if (n_features := int(lengths[counts.argmax()])) == UNSIZED:
            n_features = max(reach for _, _, reach in shapes)
        if n_features <= 0:
            raise InputError(f"column {name!r} holds mostly empty or missing vectors")
        if n_features > MOST_FEATURES:
            raise InputError(f"column {name!r} holds vectors of length {n_features:,}; the limit is {MOST_FEATURES:,}")
        return cls(name, n_features, any(sparse for _, sparse, _ in shapes))

    def transform(self, block: TableBlock) -> Matrix:
        column = block.column(self.name)
        block.refuse(where(column.is_null()), self.name, "has no vector")
        lists = _value_lists(column, self.name)
        lengths = _lengths(column, lists)
        wrong = np.flatnonzero((lengths != self.n_features) & (lengths != UNSIZED))
        if is_text(column.type):
            self._refuse_words(block, lists)
        block.refuse(wrong, self.name, f"has a vector whose length is not {self.n_features}")
        starts = np.concatenate([[0], np.cumsum(pc.list_value_length(lists).to_numpy(), dtype=np.int64)])
        values = parse_numbers(lists.flatten())
        if not np.isfinite(values.min(initial=0)) or not np.isfinite(values.max(initial=0)):
            rows = np.searchsorted(starts, np.flatnonzero(~np.isfinite(values))[:1], side="right") - 1
            block.refuse(rows, self.name, "has a value that is missing, infinite or not a number")
        # Rows of either form get the fitted one, since an empty sparse row has no features.
        if not _is_sparse(column).any():
            X = values.reshape(len(block), self.n_features)
            return sp.csr_matrix(X) if self.sparse else X
        # Dense ML vectors may stand among the sparse ones.
        indices = np.arange(len(values)) - np.repeat(starts[:-1], np.diff(starts))
        indices[np.repeat(_is_sparse(column), np.diff(starts))] = pc.struct_field(column, [2]).flatten().to_numpy()
        # SciPy trusts the indices. In a vector without a size, one that the fit never saw says nothing.
        outside = np.flatnonzero((indices < 0) | (indices >= self.n_features))
        rows = np.searchsorted(starts, outside, side="right") - 1
        block.refuse(rows[lengths[rows] != UNSIZED], self.name, "has an index outside its vector")
        if len(outside):
            values, indices = np.delete(values, outside), np.delete(indices, outside)
            starts -= np.searchsorted(outside, starts)
        X = as_matrix(sp.csr_matrix((values, indices, starts), shape=(len(block), self.n_features)))
        return X if self.sparse else X.toarray()

    def _refuse_words(self, block: TableBlock, lists: pa.Array) -> None:
        items = lists.flatten()
        for place in np.flatnonzero(np.isnan(parse_numbers(items)) & (pc.binary_length(items).to_numpy() > 0))[:1]:
            row, word = pc.list_parent_indices(lists)[place].as_py(), items[place].as_py()[:40]
            cause = "so it was saved cut short" if word in ("...", "\u2026") else "which is missing or not a number"
            text = block.column(self.name)[row].as_py()
            block.refuse(np.array([row]), self.name, f"has {word!r}, {cause}: {text[:60]!r}" + "..." * (len(text) > 60))


def as_vectors(X: Matrix) -> pa.Array:
    """A column that `VectorColumn` reads back as X: lists, or for sparse rows the layout of Spark ML's vectors."""
    n_rows, width = X.shape
    if not sp.issparse(X):
        return pa.LargeListArray.from_arrays(np.arange(n_rows + 1) * width, X.ravel())
    return sparse_vectors(X, width)


def _is_ml_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == ML_VECTOR_FIELDS


def _is_sparse(column: pa.Array) -> np.ndarray:
    if not _is_ml_vector(column.type):
        return np.zeros(len(column), bool)
    return pc.struct_field(column, [0]).fill_null(1).to_numpy() == 0


def _value_lists(column: pa.Array, name: str) -> pa.Array:
    if _is_ml_vector(column.type):
        return pc.struct_field(column, [3])
    if is_text(column.type):
        if pc.any(pc.match_substring(column, "(")).as_py():
            column = pc.replace_substring_regex(column, WRAPPERS, " ")
        return pc.ascii_split_whitespace(pc.ascii_trim(pc.replace_substring(column, ",", " "), "[]() \t\r\n"))
    if hasattr(column.type, "value_field") and is_numeric(column.type.value_type):
        return column
    raise InputError(f"column {name!r} holds {column.type}, not vectors; for single numbers use `feature_cols`")


def _lengths(column: pa.Array, lists: pa.Array) -> np.ndarray:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if _is_ml_vector(column.type):
        return np.where(_is_sparse(column), pc.struct_field(column, [1]).fill_null(UNSIZED).to_numpy(), lengths)
    return lengths


def _vector_shapes(block: TableBlock, name: str) -> list[tuple[np.ndarray, bool, int]]:
    """Some lengths, whether any vector is sparse, and the length that the indices need."""
    column = block.column(name)
    sparse = bool(_is_sparse(column).any())
    reach = (pc.max(pc.struct_field(column, [2]).flatten()).as_py() or 0) + 1 if sparse else 0
    return [(_lengths(column[:100], _value_lists(column[:100], name)), sparse, reach)]
