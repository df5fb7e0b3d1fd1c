"""The representations of a row that the members read."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, commonest_columns, squared_norms, to_dense
from sslspark.corpus import Corpus
from sslspark.data.layout import features_of
from sslspark.features.maps import FeatureMap
from sslspark.features.projection import DENSE_SAMPLE_ROWS, Projection, is_wide
from sslspark.methods.auto.columns import ColumnMap, table_likeness
from sslspark.methods.auto.representation import Representation
from sslspark.methods.learners.classifiers import MOST_WEIGHTS

# On a large corpus the further directions repay the time that they take to fit.
MOST_FEATURES, LARGE_CORPUS_FEATURES = 256, 512
# The largest column's spread over a typical one's: from where units begin to differ, to where they surely do.
UNLIKE_UNITS = (3, 5)


class MemberInputs(NamedTuple):
    points: Matrix  # few directions, and so little noise
    features: Matrix  # most of the detail, at a mean squared length of 1
    placed: np.ndarray  # which rows have these two
    terms: Matrix | None = None
    categories: Matrix | None = None
    columns: np.ndarray | None = None

    @classmethod
    def of(cls, projection: Projection, detail: FeatureMap, X: Matrix) -> "MemberInputs":
        (points, placed), features = projection.transform(X), detail.of(detail.projection.transform(X)[0])
        return cls(points, features, placed, features if sp.issparse(features) else None)

    def at(self, chosen: np.ndarray | slice) -> "MemberInputs":
        return MemberInputs._make(None if part is None else part[chosen] for part in self)


@dataclass(frozen=True)
class Reader:
    """From features to the members' inputs. The projection and the detail are of the representation's vectors."""

    projection: Projection
    detail: FeatureMap
    representation: Representation = Representation()
    terms: FeatureMap | None = None  # of a supplement's
    columns: ColumnMap | None = None  # once the labels have chosen them

    @classmethod
    def fit(cls, corpus: Corpus, X: Any) -> "Reader":
        """On a sample's inputs."""
        own, projection = Representation.fit(corpus.layout, X, corpus.seed), corpus.projected[0]
        vectors = own.vectors(X)
        # On a large corpus of text, distances between the words alone serve as well, for a fraction of the work.
        if not (own.is_plain or (corpus.connector and own.extends_terms and is_wide(features_of(X)))):
            projection = Projection.from_rows(vectors, "auto", "auto", corpus.seed)
        terms = _commonest(own.terms(X.supplement), corpus.n_classes) if own.term_axes else None
        width = LARGE_CORPUS_FEATURES if corpus.connector else MOST_FEATURES
        return cls(projection, detail_map(vectors, corpus.n_classes, corpus.seed, width), own, terms)

    def inputs(self, X: Any) -> MemberInputs:
        own = self.representation
        inputs = MemberInputs.of(self.projection, self.detail, own.vectors(X))
        if self.terms:
            inputs = inputs._replace(terms=self.terms.of(own.terms(X.supplement)))
        if own.layout.n_categories:
            inputs = inputs._replace(categories=own.categories(X.supplement))
        return inputs._replace(columns=self.columns.of(own.columns(features_of(X)))) if self.columns else inputs


def detail_map(X: Matrix, n_classes: int, seed: int, width: int = MOST_FEATURES) -> FeatureMap:
    """To the commonest columns of wide sparse rows, or else to many principal components."""
    few = X[:: X.shape[0] // DENSE_SAMPLE_ROWS + 1]
    if is_wide(X):
        detail = _commonest(X, n_classes)
    else:
        projection = Projection.from_sample(to_dense(few), "euclidean", width, seed)
        detail = FeatureMap(projection, None, _column_scales(projection.transform(few)[0]))
    length = float(np.sqrt(squared_norms(detail.of(detail.projection.transform(few)[0])).mean()))
    return replace(detail, basis=np.asarray(detail.basis / (length or 1), np.float32))


def _commonest(terms: Matrix, n_classes: int) -> FeatureMap:
    return FeatureMap(Projection(cosine=False), commonest_columns(terms, MOST_WEIGHTS // n_classes))


def _column_scales(X: np.ndarray) -> np.ndarray:
    """Toward equal spreads, as far as X seems a table in different units, which the graph takes as they come."""
    spreads = X.std(axis=0)
    if not (varying := spreads > 1e-6 * spreads.max()).any():
        return np.ones(1, np.float32)
    unlike = np.interp(spreads.max() / np.median(spreads[varying]), UNLIKE_UNITS, (0, 1))
    return np.where(varying, spreads, spreads.max()) ** -np.float32(unlike * table_likeness(X.shape[1]))
