"""Fitting members to a sample: what all the fits share, and each kind of member for one set of labels."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, hash_uniform, normalised, row_sums
from sslspark.corpus import Corpus, Rows
from sslspark.decision.priors import is_drawn_by_class, likely_prior
from sslspark.features.maps import column_variances, total_variance
from sslspark.features.projection import is_wide
from sslspark.methods.auto.columns import FEWEST_COLUMNS, ColumnMap, Table, table_likeness
from sslspark.methods.auto.inputs import MemberInputs, Reader
from sslspark.methods.auto.mixtures import LinearMixture, NaiveBayes, TiedGaussians
from sslspark.methods.auto.model import Member
from sslspark.methods.auto.refinement import Refiner
from sslspark.methods.calibration import Blend
from sslspark.methods.learners.classifiers import Constant
from sslspark.methods.learners.fitting import RIDGE, fit_linear, ridge
from sslspark.methods.learners.kernel_ridge import kernel_ridge
from sslspark.methods.learners.trees import fit_boosted, fit_forest
from sslspark.methods.learners.wrapped import Learner
from sslspark.solvers.losses import softmax

POOL_ROWS = 12_000
# With this many labels for each class, the teacher's shares and even ones count the same.
EVEN_LABELS = 8
# A table's clusters mostly follow its categories, not its classes.
TABLE_CLUSTERS = 0.15
# Columns beside a text usually say less than it does.
BESIDE_TEXT = 0.3
# A kernel's cost grows as the cube of its landmarks. On columns, the trees supply the detail.
MOST_LANDMARKS, TABLE_LANDMARKS = 4_000, 1_200
N_TREES, FEWEST_TREES = 64, 12
# Boosting grows a tree for each class in each round, and up to this many in all.
BOOSTED_TREES, MOST_ROUNDS = 600, 150
COLUMN_RIDGE, COLUMN_POWER = 0.2, 0.75
PSEUDO_LABEL_WEIGHT = 0.03


class Training:
    """A sample's inputs, and what the members' fits to it share whichever labels they are given."""

    def __init__(self, corpus: Corpus, rows: Rows) -> None:
        self.rows, self.n_classes, self.seed, self.layout = rows, corpus.n_classes, corpus.seed, corpus.layout
        self.is_drawn_by_class = is_drawn_by_class(corpus.supervision.counts)
        self.coverage = len(rows) / corpus.n_rows if corpus.graph else 1.0  # of the graph's rows
        self.reader = Reader.fit(corpus, rows.inputs)
        self.inputs = inputs = self.reader.inputs(rows.inputs)
        self.is_sparse, self.gamma = sp.issparse(inputs.features), _gamma(total_variance(inputs.points))
        self.coarse = None if sp.issparse(inputs.points) else TiedGaussians(inputs.points)
        self.fine = self.coarse if self.is_sparse else TiedGaussians(inputs.features)
        self.dense = "points" if self.is_sparse else "features"  # what `fine` reads
        has_counts = inputs.terms is not None and inputs.terms.data.min(initial=0) >= 0
        self.counts = NaiveBayes(inputs.terms) if has_counts else None
        columns, self.table, self.table_likeness = self.reader.representation.columns(rows.X), None, 0.0
        if columns is not None and (self.layout.n_columns or not is_wide(columns)):
            self.table = Table(columns, rows.labelled)
            self.table_likeness = 1 if self.layout.n_columns else table_likeness(columns.shape[1])

    @property
    def is_table(self) -> bool:
        """Whether the features are known to be a table's columns, and nothing else."""
        return bool(self.layout.n_columns) and self.reader.representation.is_plain

    @property
    def trust_in_clusters(self) -> float:
        """The factor on the prior of a member that learns from unlabeled rows."""
        return TABLE_CLUSTERS if self.is_table else 1

    @property
    def trust_in_columns(self) -> float:
        """The same for a member that reads single columns."""
        return self.table_likeness * (1 if self.reader.representation.n_leading is None else BESIDE_TEXT)

    @cached_property
    def pool(self) -> np.ndarray:
        """The rows whose pseudo-labels are refined. They hold all the labelled ones, unless those are many."""
        placed, labelled = np.flatnonzero(self.inputs.placed), self.rows.labelled
        draws = hash_uniform(self.rows.numbers, self.seed + 2) * np.where(labelled, labelled.sum() / POOL_ROWS, 1)
        return np.sort(placed[np.argsort(draws[placed])[:POOL_ROWS]])

    @cached_property
    def refiner(self) -> Refiner:
        return Refiner(getattr(self.inputs, self.dense)[self.pool])


class Teacher(NamedTuple):
    """A blend of the graph and some members, whose pseudo-labels another member learns from."""

    fits: tuple[Callable[["Fold"], Member], ...]
    blend: Blend
    labels_tell_shares: bool  # they seem a random draw


class Fold:
    """Fits members to the labels y of some of the sample's `rows`. `graph` has the graph's scores from those labels."""

    teacher: Any = None  # a Teacher, once the other members have been weighed

    def __init__(self, training: Training, graph: Any, rows: np.ndarray) -> None:
        self.training, self.graph, self.rows, self.y = training, graph, rows, training.rows.y[rows]
        self.n_classes, self.seed = training.n_classes, training.seed
        self._members: dict[Callable[[Fold], Member], Member] = {}

    def member(self, fit: Callable[["Fold"], Member]) -> Member:
        if fit not in self._members:
            self._members[fit] = fit(self)
        return self._members[fit]

    def scores(self, members: list[Member], rows: np.ndarray | slice) -> list[np.ndarray]:
        inputs = self._inputs(*(member.reads for member in members)).at(rows)
        return [member.scores(inputs) for member in members]

    def reader(self, members: tuple[Member, ...]) -> Reader:
        reader, read = self.training.reader, {member.reads for member in members}
        return replace(reader, columns=self._columns[0]) if "columns" in read else reader

    def linear(self, reads: str, learner: Callable[..., np.ndarray], **options: Any) -> Member:
        return Member(reads, fit_linear(learner, self._labelled(reads), self.y, self.n_classes, **options))

    def wrapped(self, estimator: Any) -> Member:
        learner = Learner(estimator, None, 0.0, self.n_classes, self.seed)
        return Member("features", learner.fit(self._labelled("features"), self.y, np.ones(len(self.y))))

    def kernel(self) -> Member:
        return self._kernel("points", self.training.gamma)

    def adapted_kernel(self) -> Member:
        assert self.training.coarse
        metric, variance = self.training.coarse.whitener(_winners(self._joint))
        return self._kernel("points", _gamma(variance), metric)

    def graph_taught(self, mixture: LinearMixture) -> Member:
        return Member("points", mixture.fit(_winners(self.graph + 1e-3 * self._own), self.rows, self.y, 5, steps=1))

    def self_taught(self, mixture: LinearMixture) -> Member:
        guesses = softmax(2 * _standardised(self._own))
        return Member(self.training.dense, mixture.fit(guesses, self.rows, self.y, 10, steps=8))

    def naive_bayes(self, mixture: LinearMixture) -> Member:
        return Member("terms", mixture.fit(softmax(1.5 * self._joint), self.rows, self.y, 5, steps=3))

    def forest(self) -> Member:
        return Member("columns", self._forest[0])

    def extra_trees(self) -> Member:
        """Few labels are noisy enough to need resampling; of many, each tree is better for seeing nearly all."""
        draws = max(np.log10(len(self.y)) - 1, 1)
        return Member("columns", self._grown(N_TREES, 0.7, draws=draws, splitter="random")[0])

    def boosting(self) -> Member:
        present = np.bincount(self.y, minlength=self.n_classes) > 0
        if present.sum() == 1:
            return Member("columns", Constant(present.astype(np.float32)))
        # Few labels bear neither many rounds nor large trees.
        rounds = int(np.clip(BOOSTED_TREES / present.sum(), 1, min(3 * len(self.y) ** 0.5, MOST_ROUNDS)))
        rate, leaves = min(0.1 * (MOST_ROUNDS / rounds) ** 0.25, 0.3), int(np.clip(len(self.y) ** 0.36, 4, 31))
        settings = {"max_iter": rounds, "learning_rate": rate, "max_leaf_nodes": leaves}
        return Member("columns", fit_boosted(self._labelled("columns"), self.y, self.n_classes, self.seed, **settings))

    def column_kernel(self) -> Member:
        """In distances that follow the columns that the forest found important."""
        variances, importances = column_variances(self._columns[1][self.training.pool]), self._forest[1]
        scales = (importances / (importances.max() or 1)) ** COLUMN_POWER / np.sqrt(np.maximum(variances, 0.05))
        return self._kernel("columns", _gamma(variances @ scales**2), np.diag(scales).astype(np.float32), COLUMN_RIDGE)

    def refined(self) -> Member:
        labels_tell_shares, pool = self.teacher.labels_tell_shares, self.training.pool
        _, places, own = np.intersect1d(pool, self.rows, return_indices=True)
        teacher, counts = self._taught(self.teacher, pool), np.bincount(self.y, minlength=self.n_classes)
        shares = likely_prior(counts) if labels_tell_shares else None
        if labels_tell_shares and self.training.is_drawn_by_class:
            # Such counts say nothing. The fewer the labels, the more of the teacher's unevenness is its own error.
            shares = normalised(teacher.mean(axis=0)[None] ** (counts.mean() / (counts.mean() + EVEN_LABELS)))[0]
        refined = self.training.refiner.fit(teacher, places, self.y[own], shares)
        return Member(self.training.dense, refined)

    def distilled(self, teacher: Teacher, spared: np.ndarray) -> Member:
        """A ridge regression on the teacher's labels, but for those of the `spared` rows, on which it is judged."""
        training = self.training
        guesses = self._taught(teacher, slice(None)) * training.inputs.placed[:, None]
        y, weights = guesses.argmax(axis=1), PSEUDO_LABEL_WEIGHT * guesses.max(axis=1) ** 2
        weights[spared], weights[self.rows], y[self.rows] = 0, 5 * PSEUDO_LABEL_WEIGHT, self.y
        return Member("features", fit_linear(ridge, training.inputs.features, y, self.n_classes, weights=weights))

    def _taught(self, teacher: Teacher, rows: np.ndarray | slice) -> np.ndarray:
        scores = self.scores(list(map(self.member, teacher.fits)), rows)
        return teacher.blend.probabilities(np.stack([self.graph[rows], *scores]))

    def _inputs(self, *read: str) -> MemberInputs:
        inputs = self.training.inputs
        return inputs._replace(columns=self._columns[1]) if "columns" in read else inputs

    def _labelled(self, reads: str) -> Matrix:
        return getattr(self._inputs(reads), reads)[self.rows]

    def _kernel(self, reads: str, gamma: float, metric: np.ndarray | None = None, penalty: float = RIDGE) -> Member:
        X = self._labelled(reads) if metric is None else self._labelled(reads) @ metric
        count = TABLE_LANDMARKS if self.training.is_table or reads == "columns" else MOST_LANDMARKS
        return Member(reads, *kernel_ridge(X, self.y, self.n_classes, gamma, penalty, count), gamma, metric)

    def _grown(self, n_trees: int, share: float, **settings: Any) -> tuple[Any, np.ndarray]:
        """A split tries this share of the columns, as if there were a few dozen at most."""
        X = self._labelled("columns")
        tried = math.ceil(share * min(X.shape[1], FEWEST_COLUMNS))
        return fit_forest(X, self.y, self.n_classes, n_trees, self.seed, max_features=tried, **settings)

    @cached_property
    def _forest(self) -> tuple[Any, np.ndarray]:
        """Where the features hardly seem a table, it is only there to find out."""
        n_trees = round(FEWEST_TREES + (N_TREES - FEWEST_TREES) * self.training.table_likeness)
        return self._grown(n_trees, 0.25)

    @cached_property
    def _columns(self) -> tuple[ColumnMap, np.ndarray]:
        assert self.training.table
        return self.training.table.chosen(self.rows, self.y)

    @cached_property
    def _own(self) -> np.ndarray:
        return self.member(Fold.kernel).scores(self.training.inputs)

    @cached_property
    def _joint(self) -> np.ndarray:
        return _standardised(self.graph) + _standardised(self._own)


def centred_scores(scores: np.ndarray) -> np.ndarray:
    return scores - row_sums(scores)[:, None] / scores.shape[1]


def _standardised(scores: np.ndarray) -> np.ndarray:
    centred = centred_scores(scores)
    return centred / max(float(centred.std()), 1e-3)


def _winners(scores: np.ndarray) -> np.ndarray:
    return (scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])).astype(np.float32)


def _gamma(variance: float) -> float:
    """Two typical rows, whose squared distance is twice the variance, have a similarity of 1 / e."""
    return 0.5 / max(float(variance), 1e-12)
