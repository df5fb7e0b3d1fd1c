"""Ensembles of decision trees. scikit-learn grows them, and they are kept as arrays that any release can read."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from sslspark.arrays import Matrix, membership, reciprocal, row_sums, scale_rows, spans, to_dense
from sslspark.methods.learners.fitting import ABSENT
from sslspark.solvers.losses import per_class, softmax

# Each tree draws its own rows, up to this many, so a forest uses every label and stays of bounded size.
TREE_ROWS = 10_000
BOOSTING = {"min_samples_leaf": 4, "max_features": 0.5, "l2_regularization": 1.0, "early_stopping": False}
# Rows times trees that walk together stay in the processor's cache.
WALKS_AT_ONCE, LEVELS_AT_ONCE = 1 << 15, 4
SKETCH_COLUMNS = 16

Nodes = tuple[Any, Any, Any, Any]  # the fields of `Trees`


@dataclass(frozen=True)
class Trees:
    """Decision trees in one table of nodes."""

    roots: np.ndarray
    columns: np.ndarray  # negative at a leaf
    thresholds: np.ndarray
    children: np.ndarray  # (nodes, 2): where a row goes if it is at most the threshold, and if it is above

    def leaves(self, X: np.ndarray) -> np.ndarray:
        """(trees, rows). A leaf leads to itself, so that finished walks need only be dropped now and then."""
        inner, values = self.columns >= 0, np.ascontiguousarray(X.T).ravel()
        offsets = np.maximum(self.columns, 0).astype(np.intp) * len(X)
        children = np.where(inner[:, None], self.children, np.arange(len(inner))[:, None]).astype(np.intp).ravel()
        leaves = np.empty(len(self.roots) * len(X), np.intp)
        for span in spans(len(leaves), WALKS_AT_ONCE):
            walks = np.arange(span.start, span.stop)
            trees, rows = np.divmod(walks, len(X))
            nodes = self.roots.take(trees)
            while len(walks):
                for _ in range(LEVELS_AT_ONCE):
                    above = values.take(offsets.take(nodes) + rows) > self.thresholds.take(nodes)
                    nodes = children.take(2 * nodes + above)
                leaves[walks], going = nodes, np.flatnonzero(inner.take(nodes))
                walks, rows, nodes = walks.take(going), rows.take(going), nodes.take(going)
        return leaves.reshape(len(self.roots), len(X))


@dataclass(frozen=True)
class Forest(Trees):
    """A class's probability is its share of the trees' votes."""

    votes: np.ndarray  # each node's class
    width: int  # the classes

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        cells = self.votes.take(self.leaves(inputs)) + np.arange(len(inputs)) * self.width
        tally = np.bincount(cells.ravel(), minlength=len(inputs) * self.width)
        return (tally.reshape(len(inputs), self.width) / len(self.roots)).astype(np.float32)


@dataclass(frozen=True)
class Boosted(Trees):
    """The trees take turns at adding to the logits of the `present` classes; two classes share one logit."""

    values: np.ndarray  # of each node
    baseline: np.ndarray
    present: np.ndarray
    width: int

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        logits, n_logits = np.full((len(inputs), self.width), ABSENT, np.float32), len(self.baseline)
        for span in spans(len(inputs), 32 * WALKS_AT_ONCE // len(self.roots)):
            steps = self.values.take(self.leaves(inputs[span])).reshape(-1, n_logits, span.stop - span.start)
            logits[span, self.present] = per_class((steps.sum(axis=0).T + self.baseline) / (1 + (n_logits == 1)))
        return softmax(logits)


@dataclass(frozen=True)
class Summed(Trees):
    """Regression: the sum of the leaves' values."""

    values: Matrix  # (nodes, targets)

    def predicted(self, X: np.ndarray) -> np.ndarray:
        leaves = self.leaves(X).T
        starts = np.arange(len(X) + 1) * len(self.roots)
        reached = sp.csr_matrix((np.ones(leaves.size, np.float32), leaves.ravel(), starts), (len(X), len(self.columns)))
        return to_dense(reached @ self.values)


def fit_forest(
    X: np.ndarray, y: np.ndarray, n_classes: int, n_trees: int, seed: int, draws: float = 1.0, **settings: Any
) -> tuple[Forest, np.ndarray]:
    """And each column's importance. A tree draws each row `draws` times on average."""
    from sklearn.tree import DecisionTreeClassifier  # slow to import, and only drivers get here

    present = np.unique(y)
    trees = _grown(DecisionTreeClassifier, X, y, n_trees, seed, draws, settings)
    votes = np.concatenate([present[tree.value[:, 0].argmax(axis=1)] for tree in trees]).astype(np.int32)
    gains = [tree.compute_feature_importances(normalize=False) for tree in trees]
    return Forest(*_nodes_of(trees), votes, n_classes), np.sum(gains, axis=0)


def fit_averaging(
    X: np.ndarray, targets: np.ndarray, n_trees: int, seed: int, draws: float = 3.0, **settings: Any
) -> Summed:
    """A tree gives its leaf's mean, so `predicted` is `n_trees` times the forest's. Many targets get a sketch."""
    from sklearn.tree import DecisionTreeRegressor  # slow to import

    sketch, is_wide = targets, targets.shape[1] > SKETCH_COLUMNS
    if is_wide:
        sketch = targets @ np.random.default_rng(seed).normal(size=(targets.shape[1], SKETCH_COLUMNS))
    trees = _grown(DecisionTreeRegressor, X, sketch, n_trees, seed, draws, settings)
    if not is_wide:
        return Summed(*_nodes_of(trees), np.concatenate([tree.value[:, :, 0] for tree in trees], dtype=np.float32))
    bare = Trees(*_nodes_of(trees))
    members = membership(bare.leaves(X).ravel(), len(bare.columns)).T.tocsr()
    means = scale_rows(members, reciprocal(row_sums(members))) @ sp.vstack([sp.csr_matrix(targets)] * n_trees)
    return Summed(*_nodes_of(trees), sp.csr_matrix(means, dtype=np.float32))


def fit_boosted_number(X: np.ndarray, y: np.ndarray, seed: int, **settings: Any) -> Summed:
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

    nodes, values, model = _boosted(HistGradientBoostingRegressor, X, y, seed, settings)
    return Summed(*nodes, (values + model._baseline_prediction.item() / len(nodes[0]))[:, None])


def fit_boosted(X: np.ndarray, y: np.ndarray, n_classes: int, seed: int, **settings: Any) -> Boosted:
    """The labels y hold two classes or more."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    nodes, values, model = _boosted(HistGradientBoostingClassifier, X, y, seed, settings)
    return Boosted(*nodes, values, model._baseline_prediction.ravel(), model.classes_, n_classes)


def _grown(kind: Any, X: np.ndarray, y: np.ndarray, count: int, seed: int, draws: float, settings: dict) -> list[Any]:
    """One by one, since on so few rows scikit-learn's forests take longer to set up than to grow."""
    from sklearn import config_context

    random, X = np.random.RandomState(seed), np.asfortranarray(X, np.float32)

    def grown() -> Any:
        weights = random.poisson(draws, len(y)).astype(float)
        weights[random.randint(len(y))] += 1  # so that no tree is empty
        weights[random.permutation(np.flatnonzero(weights))[TREE_ROWS:]] = 0
        return kind(random_state=random, **settings).fit(X, y, weights, check_input=False).tree_

    with config_context(skip_parameter_validation=True), warnings.catch_warnings(action="ignore"):  # of many classes
        return [grown() for _ in range(count)]


def _boosted(kind: Any, X: np.ndarray, y: np.ndarray, seed: int, settings: dict) -> tuple[Nodes, np.ndarray, Any]:
    """The nodes, their values and scikit-learn's model."""
    # On so few rows, threads spend longer waiting for each other than working.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore"):
        model = kind(random_state=seed, **BOOSTING, **settings).fit(X, y)
    trees = [tree.nodes for stage in model._predictors for tree in stage]  # it has no public form of them
    columns = (np.where(tree["is_leaf"], -1, tree["feature_idx"]) for tree in trees)
    nodes = _joined(
        [(own, tree["num_threshold"], tree["left"], tree["right"]) for own, tree in zip(columns, trees, strict=True)]
    )
    return nodes, np.concatenate([tree["value"] for tree in trees]).astype(np.float32), model


def _nodes_of(trees: Sequence[Any]) -> Nodes:
    return _joined([(tree.feature, tree.threshold, tree.children_left, tree.children_right) for tree in trees])


def _joined(trees: Sequence[tuple[np.ndarray, ...]]) -> Nodes:
    """From each tree's columns, thresholds, and left and right children, to the fields of `Trees`."""
    sizes = np.array([len(tree[0]) for tree in trees])
    roots, (columns, thresholds, *sides) = np.cumsum(sizes) - sizes, map(np.concatenate, zip(*trees, strict=True))
    children = np.column_stack(sides) + np.repeat(roots, sizes)[:, None]
    return roots, columns.astype(np.int32), thresholds, children.astype(np.int32)
