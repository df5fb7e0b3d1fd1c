"""The rows that weak evidence is learned on, with their votes, their neighbours and a kernel's basis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, hash_uniform, reciprocal, scale_rows, spans, squared_norms, stack_rows
from sslspark.corpus import Corpus, Rows, Sampler
from sslspark.decision.novelty import squared_radius_of
from sslspark.features.maps import rbf_kernel, total_variance
from sslspark.features.projection import Projection
from sslspark.graph.search import nearest
from sslspark.methods.auto.inputs import MemberInputs, detail_map
from sslspark.methods.weak.model import KernelModel, WeakReader
from sslspark.supervision.targets import WeakEvidence

MOST_ROWS, FEWEST_ROWS, MOST_SCORES = 20_000, 4_000, 1 << 22
# Where votes are scarce in a large corpus, up to this share of the sample is voted rows, and no kind is left out.
VOTED_SHARE, FEWEST_VOTES = 0.6, 30
NEIGHBOURS, LANDMARKS = 10, 1_000
ALPHA, STEPS = 0.95, 20
# What a row counts for in the regression. One without evidence of its own only repeats what the others taught.
TRUSTED, VOTED, SILENT = 3.0, 1.0, 0.1
RIDGE, JITTER, LINEAR_PART = 0.3, 0.02, 0.5


@dataclass(frozen=True)
class WeakSample:
    rows: Rows
    votes: Matrix
    reader: WeakReader
    inputs: MemberInputs
    drawn: np.ndarray  # which were drawn whatever their votes, and so stand for the corpus
    weights: np.ndarray  # a column: what each row counts for

    @classmethod
    def draw(cls, corpus: Corpus, weak: WeakEvidence) -> "WeakSample":
        size = int(np.clip(MOST_SCORES // corpus.n_classes, FEWEST_ROWS, MOST_ROWS))
        n_voted = weak.votes.map(lambda votes: int(np.count_nonzero(votes.getnnz(axis=1)))).sum()
        voted_rate = VOTED_SHARE * size / max(n_voted, 1)
        rates = np.maximum(voted_rate, min(FEWEST_VOTES, size / max(len(weak.kinds), 1)) / np.maximum(weak.counts, 1))
        n_drawn = size if corpus.n_rows <= size else int(size - min(n_voted, VOTED_SHARE * size))
        sampler = corpus.sampler(n_drawn, size // 2)
        parts = corpus.blocks.map(_drawn, weak.votes, sampler=sampler, rates=rates).collect()
        rows, votes = Rows.stack([part[0] for part in parts]), stack_rows([part[1] for part in parts])
        projection, detail = corpus.projected[0], detail_map(rows.X, corpus.n_classes, corpus.seed)
        if sp.issparse(projection.transform(rows.X[:1])[0]):
            projection = Projection.from_rows(rows.X, "auto", "auto", corpus.seed)
        inputs = MemberInputs.of(projection, detail, rows.X)
        is_voted = (votes.getnnz(axis=1) > 0) | (weak.names is not None)
        weights = np.where(rows.labelled, TRUSTED, np.where(is_voted, VOTED, SILENT)) * inputs.placed
        drawn = np.isin(np.arange(len(rows)), sampler.picks(rows))
        reader = WeakReader(projection, detail, squared_radius_of(inputs.points))
        return cls(rows, votes, reader, inputs, drawn, weights.astype(np.float32)[:, None])

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def placed(self) -> np.ndarray:
        return self.inputs.placed

    @property
    def informed(self) -> np.ndarray:
        return self.placed | (self.votes.getnnz(axis=1) > 0)

    @cached_property
    def walk(self) -> Matrix:
        """Averages over each row's neighbours."""
        points, rows = self.inputs.points[self.placed], np.flatnonzero(self.placed)
        points = self.reader.projection.directions(points)
        others = nearest(points, points, min(NEIGHBOURS, int(len(rows) ** 0.5)) + 1)[1]
        pairs = np.repeat(rows, others.shape[1]), rows[others.ravel()]
        links = sp.csr_matrix(((pairs[0] != pairs[1]).astype(np.float32), pairs), (len(self), len(self)))
        links += links.T
        return scale_rows(links, reciprocal(links @ np.ones(len(self), np.float32)))

    def spread(self, rows: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
        """Label spreading from these rows, each in one of the columns."""
        values = np.zeros((len(self), width), np.float32)
        values[rows, columns] = 1
        for _ in range(STEPS):
            values = self.walk @ values
            values *= ALPHA
            values[rows, columns] += 1 - ALPHA
        return self.walk @ (self.walk @ values)

    @cached_property
    def regression(self) -> "Regression":
        return Regression(self)


class Regression:
    """Weighted ridge regression on an RBF kernel and on dense features, factored once for any number of targets."""

    def __init__(self, sample: WeakSample) -> None:
        (points, features, *_), self.weights = sample.inputs, sample.weights
        draws = hash_uniform(sample.rows.numbers, 1 << 42) + (self.weights[:, 0] < VOTED)
        self.landmarks, self.gamma = points[np.argsort(draws)[:LANDMARKS]], 0.75 / total_variance(points)
        self.n_features, count = features.shape[1], len(self.landmarks)
        linear = [] if sp.issparse(features) else [LINEAR_PART * features]
        kernel = rbf_kernel(points, self.landmarks, self.gamma)
        design = np.hstack([kernel, *linear, np.ones((len(points), 1))], dtype=np.float32)
        gram = np.diag(np.where(np.arange(design.shape[1]) < count, JITTER, RIDGE))
        precise = self.landmarks.astype(np.float64)
        gram[:count, :count] += RIDGE * rbf_kernel(precise, precise, self.gamma)
        for span in spans(len(design), 4096):  # the kernel's columns are too alike for single precision
            part = design[span] * np.sqrt(self.weights[span], dtype=np.float64)
            gram += part.T @ part
        self.whitener = np.linalg.inv(np.linalg.cholesky(gram)).T.astype(np.float32)
        self.basis = design @ self.whitener
        self.leverages = np.minimum(squared_norms(self.basis)[:, None] * self.weights, 0.99)

    def fit(self, targets: np.ndarray) -> tuple[np.ndarray, KernelModel]:
        """The fitted values, and the model."""
        coordinates = self.basis.T @ (targets * self.weights)
        on_kernel, slopes = np.split(self.whitener @ coordinates, [len(self.landmarks)])
        linear = np.zeros((self.n_features + 1, targets.shape[1]), np.float32)
        linear[: len(slopes) - 1], linear[-1] = LINEAR_PART * slopes[:-1], slopes[-1]
        return self.basis @ coordinates, KernelModel(self.landmarks, self.gamma, on_kernel, linear)

    def left_out(self, fitted: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """What each row would get from a fit without it."""
        return (fitted - self.leverages * targets) / (1 - self.leverages)


def _drawn(rows: Rows, votes: Matrix, sampler: Sampler, rates: np.ndarray) -> tuple[Rows, Matrix]:
    draws = np.repeat(hash_uniform(rows.numbers, sampler.seed), np.diff(votes.indptr))
    voted = np.searchsorted(votes.indptr, np.flatnonzero(draws < rates[votes.indices]), "right") - 1
    picks = np.union1d(sampler.picks(rows), voted)
    return rows[picks], votes[picks]
