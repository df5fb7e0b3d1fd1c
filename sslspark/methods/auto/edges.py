"""A corpus with both features and edges of the user's own: each row's features, averaged over its neighbours too."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, reciprocal, scale_rows, to_dense, unit_length
from sslspark.corpus import Corpus, Rows, SupplementedRows
from sslspark.data.layout import Layout
from sslspark.features.maps import rbf_kernel, total_variance
from sslspark.features.projection import (
    DENSE_SAMPLE_ROWS,
    FEWEST_COMPONENTS,
    MOST_COMPONENTS,
    SPARSE_SAMPLE_ROWS,
    Projection,
)
from sslspark.graph.smoothing import smoothed
from sslspark.methods.auto.representation import Representation
from sslspark.supervision.targets import Targets

# Features that are never negative, and zero more often than this, are taken for counts.
EMPTY_SHARE = 0.5
# The parts that a row's own features may get, beside the smoothed ones; and the labels and the ridge that choose one.
OWN_PARTS, JUDGES, RIDGE = (0, 0.25, 0.5, 0.75, 1), 1_000, 0.3


def with_smoothed_features(corpus: Corpus) -> Corpus:
    """Its features are the smoothed components and the own ones, weighed on the labels, and then a table's columns."""
    assert corpus.graph
    sample = corpus.sample(SPARSE_SAMPLE_ROWS if corpus.layout.n_terms else DENSE_SAMPLE_ROWS, DENSE_SAMPLE_ROWS).inputs
    outer = Representation.fit(corpus.layout, sample, corpus.seed)
    components = _components(outer.vectors(sample), bool(corpus.layout.n_columns), corpus.seed)
    own = corpus.blocks.map(lambda rows: components(outer.vectors(rows.inputs))).keep()
    pairs = own.map(_paired, smoothed(corpus.graph, own)).keep()
    sampler = corpus.sampler(0, JUDGES)
    parts = corpus.blocks.map(lambda rows, pair: sampler(Rows(rows.numbers, pair, rows.y)), pairs).collect()
    scales = _scales(Rows.stack(parts), corpus.supervision.targets)
    has_gaps = pairs.map(lambda pair: int((~pair.any(axis=1)).sum())).sum() > 0
    width = int(np.count_nonzero(scales))
    layout = Layout(outer.layout.n_columns, 0, outer.layout.n_categories)

    def joined(rows: Rows, pair: np.ndarray) -> Rows:
        X = pair[:, scales > 0] * scales[scales > 0]
        X = np.hstack([X, to_dense(outer.columns(rows.X))]) if layout.n_columns else X
        X = sp.csr_matrix(X) if has_gaps else X  # an empty sparse row is one without features
        if isinstance(rows, SupplementedRows) and layout.n_categories:
            return SupplementedRows(rows.numbers, X, rows.y, outer.categories(rows.supplement))
        return Rows(rows.numbers, X, rows.y)

    blocks = corpus.blocks.map(joined, pairs).keep()
    inner = replace(corpus, blocks=blocks, n_features=width + (layout.n_columns or 0), layout=layout)
    projection = Projection.fit(inner.dataset, "euclidean", "auto")
    return replace(inner, placement=(projection, projection.place_all(inner)))


def _components(sample: Matrix, has_columns: bool, seed: int) -> Callable[[Matrix], np.ndarray]:
    """To centred principal components, and a last column that is 1 for a row with features."""
    values = sp.csr_matrix(sample).data
    are_counts = values.min(initial=1) > 0 and 0 < len(values) < (1 - EMPTY_SHARE) * np.prod(sample.shape)
    if are_counts := are_counts and sample.shape[1] > FEWEST_COMPONENTS and not has_columns:
        projection = Projection.of_terms(unit_length(_roots(sample)), MOST_COMPONENTS, seed)
    else:
        projection = Projection.from_rows(sample, "auto", "auto", seed)

    def components(X: Matrix, centre: np.ndarray | float) -> np.ndarray:
        points, placed = projection.transform(_roots(X) if are_counts else X)
        return np.column_stack([(to_dense(points) - centre) * placed[:, None], placed])

    sums = components(sample, 0).sum(axis=0)
    return partial(components, centre=sums[:-1] / max(sums[-1], 1))


def _roots(X: Matrix) -> Matrix:
    """Square roots make the noise of small and large counts alike."""
    return abs(sp.csr_matrix(X)).sqrt()


def _paired(own: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The smoothed components beside the own. In many dimensions only their directions count, as averaging shortens."""
    halves = scale_rows(sums[:, :-1], reciprocal(sums[:, -1])), own[:, :-1]
    return np.hstack([unit_length(half) if half.shape[1] > FEWEST_COMPONENTS else half for half in halves])


def _scales(labelled: Rows, given: Targets | None) -> np.ndarray:
    """For each column. The own half gets the least part that predicts the labels within chance of the best one."""
    targets, halves = labelled.y[:, None] == np.unique(labelled.y), np.hsplit(labelled.X, 2)
    targets = targets if given is None else to_dense(given.values[labelled.y])
    units = np.repeat([total_variance(half) ** -0.5 for half in halves], halves[0].shape[1])
    options = [
        (units * np.sqrt(np.repeat([1 - part, part], halves[0].shape[1]))).astype(np.float32) for part in OWN_PARTS
    ]
    errors = []
    for X in (labelled.X * scales for scales in options):
        inverse = np.linalg.inv(rbf_kernel(X, X, 0.5) + RIDGE * np.eye(len(X)))
        left_out = inverse @ (targets - targets.mean(axis=0)) / np.diag(inverse)[:, None]  # each row's residual
        errors.append(np.square(left_out).sum(axis=1))
    excess = np.array(errors) - min(errors, key=np.sum)
    return options[int(np.argmax(excess.mean(axis=1) <= excess.std(axis=1) / len(targets) ** 0.5))]
