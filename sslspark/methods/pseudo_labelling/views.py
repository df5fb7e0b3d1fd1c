"""Which columns each view holds: as the user named them, or split from the data."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np

from sslspark.arrays import Matrix, to_dense
from sslspark.corpus import Corpus
from sslspark.errors import InputError
from sslspark.features.projection import is_wide
from sslspark.params import Rule, one_of, param

# With fewer values in a row, a view can seldom tell the classes apart on its own.
FEWEST_VALUES = 16
# No view can spare a column that stands out with this share of the variance, as leading principal components do.
VITAL_SHARE = 0.01


def views_param() -> Any:
    return param(
        None,
        "each view's features; None takes a table's named views, or else splits the features in two",
        Rule("a mapping from each view's name to its indices or a slice", lambda value: isinstance(value, Mapping)),
        one_of(None),
    )


def resolve_views(named: Mapping[str, Any] | None, corpus: Corpus, X: Matrix) -> dict[str, np.ndarray]:
    """Each view's columns, given a sample of the corpus."""
    named = corpus.views or None if named is None else named
    if named is None:
        views = dict(zip(("first", "second"), _split(X), strict=True))
    elif len(named) < 2:
        raise InputError(f"at least two views are needed, not {len(named)}; for one, use self-training")
    else:
        views = {name: _columns(name, chosen, corpus.n_features) for name, chosen in named.items()}
    return views


def _columns(name: str, chosen: Any, n_features: int) -> np.ndarray:
    try:
        columns = np.arange(n_features)[chosen if isinstance(chosen, slice) else np.asarray(chosen)]
    except (IndexError, TypeError, ValueError):
        columns = np.arange(0)
    if columns.ndim != 1 or len(columns) == 0:
        raise InputError(f"the view {name!r} must be some indices, or a slice, of the {n_features:,} features")
    return columns


def _split(X: Matrix) -> list[np.ndarray]:
    """Columns are dealt out in turn, the strongest first, so that the two views are equally strong.

    A view that would leave a row too few values, as with a narrow table or short texts, also gets some of the other's.
    """
    if is_wide(X):
        strengths = values = np.bincount(X.indices, minlength=X.shape[1]) / X.shape[0]
    else:
        strengths, values = np.var(to_dense(X), axis=0, dtype=np.float64), np.ones(X.shape[1])
    order = np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths) or None]
    vital = strengths > strengths.sum() * max(VITAL_SHARE, 2 / len(order))
    views = []
    for own, other in permutations([order[::2], order[1::2]]):
        before = values[own].sum() + np.cumsum(values[other]) - values[other]
        views.append(np.sort(np.append(own, other[(before < FEWEST_VALUES) | vital[other]])))
    return views
