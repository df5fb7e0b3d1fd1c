"""A user's scikit-learn learner as bytes, through skops, which builds only the types that it is told to trust."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import skops.io
from sklearn.tree._tree import Tree

from sslspark.errors import InputError

# Beyond skops's own list: the inert parts of scikit-learn's common classifiers and pipelines.
TRUSTED = [
    "numpy.dtype",
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._univariate_selection.chi2",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
]


def dump_learner(learner: Any) -> bytes:
    name = getattr(learner, "__name__", type(learner).__name__)
    try:
        data = skops.io.dumps(learner)
        foreign = _foreign(data)
    except Exception as error:  # a user's object may fail in any way when asked for its state
        raise InputError(f"{name} cannot be stored safely: {' '.join(str(error).split())[:200]}") from error
    if foreign:
        raise InputError(
            f"{name} cannot be stored safely, because loading it would run {foreign}; "
            "build it from scikit-learn's own classes, without functions of your own"
        )
    return data


def load_learner(data: bytes) -> Any:
    if any(entry.compress_type != zipfile.ZIP_STORED for entry in zipfile.ZipFile(io.BytesIO(data)).infolist()):
        raise ValueError("a learner is compressed, and could unpack to any size")
    if foreign := _foreign(data):
        raise InputError(f"loading the stored learner would run {foreign}, which is not trusted")
    learner = skops.io.loads(data, trusted=TRUSTED)
    for part in _parts(learner, set()):
        if isinstance(part, Tree):
            _check_tree(part)
    return learner


def _foreign(data: bytes) -> str:
    return ", ".join(name for name in skops.io.get_untrusted_types(data=data) if name not in TRUSTED)


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    if isinstance(value, np.ndarray):
        value = list(value.flat) if value.dtype == object else []
    if not isinstance(value, list | tuple):
        value = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    for part in value:
        yield from _parts(part, seen)


def _check_tree(tree: Tree) -> None:
    """scikit-learn follows a tree's indices without checking them."""
    if not 0 < tree.node_count <= tree.capacity:
        raise ValueError("a decision tree claims nodes that it lacks")
    forks = np.flatnonzero(tree.children_left != -1)
    children, features = np.stack([tree.children_left, tree.children_right])[:, forks], tree.feature[forks]
    if ((children <= forks) | (children >= tree.node_count) | (features < 0) | (features >= tree.n_features)).any():
        raise ValueError("a decision tree points outside itself")
