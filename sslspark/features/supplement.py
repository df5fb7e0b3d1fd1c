"""What the default method reads beside the features: more of a text's terms, and every category of a column."""

from dataclasses import dataclass

import scipy.sparse as sp

from sslspark.arrays import Matrix
from sslspark.data.blocks import TableBlock
from sslspark.data.columns import Columns
from sslspark.data.layout import Layout
from sslspark.engine import Blocks
from sslspark.features.embedding import EmbeddedText
from sslspark.features.featurizers import Featurizer, VectorColumn, Views, parts_of
from sslspark.features.tabular import CategoryColumn, TableColumns, all_categories
from sslspark.features.text import WeightedTerms


@dataclass(frozen=True)
class Supplement:
    terms: tuple[WeightedTerms, ...]
    categories: tuple[CategoryColumn, ...]

    @classmethod
    def fit(
        cls, blocks: Blocks[TableBlock], columns: Columns, featurizer: Featurizer, n_rows: int, grams: bool = True
    ) -> "Supplement | None":
        """`grams` take longer than all the rest."""
        if isinstance(featurizer, Views):
            return None
        parts, texts = parts_of(featurizer), columns.text_col or []
        kinds = [False] * bool(columns.embed or columns.features_col) + [True] * grams if texts else []
        terms = tuple(one for kind in kinds if (one := WeightedTerms.fit(blocks, texts, n_rows, kind)).n_features)
        table = (column for part in parts if isinstance(part, TableColumns) for column in part.columns)
        names = [column.name for column in table if isinstance(column, CategoryColumn)]
        supplement = cls(terms, all_categories(blocks, names, n_rows))
        return supplement if supplement.terms or names else None

    def transform(self, block: TableBlock) -> Matrix:
        terms = [part.transform(block) for part in self.terms]
        return sp.hstack([*terms, *(column.indicators(block) for column in self.categories)], "csr")


def layout_of(featurizer: Featurizer, supplement: Supplement | None) -> Layout:
    n_columns: int | None = sum(part.n_features for part in parts_of(featurizer) if isinstance(part, TableColumns))
    if isinstance(featurizer, Views) or (isinstance(featurizer, VectorColumn) and not supplement):
        n_columns = None
    if supplement is None:
        return Layout(n_columns)
    n_terms, sizes = (
        sum(part.n_features for part in supplement.terms),
        (one.n_features for one in supplement.categories),
    )
    return Layout(n_columns, n_terms, tuple(sizes), isinstance(parts_of(featurizer)[0], EmbeddedText | VectorColumn))
