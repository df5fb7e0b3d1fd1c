"""The public data sets, the suite's label draws, and the million-row set."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse as sp
from scipy.ndimage import affine_transform

from sslspark.arrays import spans, unit_length

SUITE = ["mnist", "usps", "letter", "shuttle", "banking77", "stackoverflow", "trec", "20newsgroups", "reuters_r8"]
DRAWS = ["per_class", "random"]
TRIALS = 3


@dataclass(frozen=True)
class Data:
    folder: Path
    cache: Path

    def table(self, name: str) -> pa.Table:
        return pq.read_table(self.folder / f"{name}.parquet")

    def load(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The matrix that every method gets, and the true labels as indices."""
        table = self.table(name)
        X = table["features"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
        if name == "mnist":
            X = X / np.float32(255)
        elif name in ("letter", "shuttle"):
            X = (X - X.mean(axis=0)) / X.std(axis=0)
        return X, np.unique(table["label"].to_numpy(), return_inverse=True)[1]

    def published(self, name: str) -> tuple[Any, np.ndarray, list[np.ndarray]]:
        """A small set's features and true labels, and the given labels of its ten published splits."""
        content = scipy.io.loadmat(self.folder / "small" / f"{name}.mat")
        X, truth = content["X"], np.unique(content["y"].ravel(), return_inverse=True)[1]
        return X.tocsr() if sp.issparse(X) else X, truth, [keep_labels(truth, rows - 1) for rows in content["idxLabs"]]

    def four_digits(self) -> tuple[np.ndarray, np.ndarray]:
        X, truth = self.load("usps")
        kept = (truth >= 1) & (truth <= 4)
        return X[kept], truth[kept] - 1

    def million(self) -> tuple[np.ndarray, np.ndarray]:
        paths = [self.cache / f"million-{part}.npy" for part in ("features", "labels")]
        if not paths[1].exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            X, truth = map(np.concatenate, zip(*self.warped_copies(15), strict=True))
            order = np.random.default_rng(0).permutation(len(truth))[:1_000_000]
            np.save(paths[0], X[order])
            np.save(paths[1], truth[order])
        return np.load(paths[0]), np.load(paths[1])

    def mixed(self, name: str = "stackoverflow", n_rows: int = 1_000_000) -> tuple[np.ndarray, np.ndarray]:
        """Each row is one of the set's vectors, plus 0.8 of another of its class and 0.8 of any other."""
        X, truth = self.load(name)
        parts, mixed = mixed_rows(truth, n_rows), np.empty((n_rows, X.shape[1]), np.float32)
        for span in spans(n_rows, 4096):
            first, second, third = X[parts[:, span]]
            mixed[span] = unit_length(first + np.float32(0.8) * (second + third))
        return mixed, truth[parts[0]]

    def mixed_texts(self, name: str = "stackoverflow", n_rows: int = 1_000_000) -> tuple[pa.Array, np.ndarray]:
        """The same rows, as their three texts joined."""
        table = self.table(name)
        truth, texts = np.unique(table["label"].to_numpy(), return_inverse=True)[1], table["text"].combine_chunks()
        parts = mixed_rows(truth, n_rows)
        return pc.binary_join_element_wise(*map(texts.take, parts), pa.scalar(" ", texts.type)), truth[parts[0]]

    def million_parquet(self) -> Path:
        """With 10 labels a class in `label`, and every row's in `truth`."""
        path = self.cache / "million.parquet"
        if not path.exists():
            X, truth = self.million()
            pq.write_table(as_table(X, per_class(truth, 10), truth), path)
        return path

    def warped_copies(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Copies of mnist, each under one random affine warp, in mnist's first 128 principal components."""
        X, truth = self.load("mnist")
        rng, mean, centre = np.random.default_rng(0), X.mean(axis=0), np.full(2, 13.5)
        basis = np.linalg.eigh((X - mean).T @ (X - mean))[1][:, :-129:-1]
        pixels = np.eye(784, dtype=np.float32).reshape(-1, 28, 28)
        for _ in range(count):
            matrix, shift = np.eye(2) + rng.normal(0, 0.1, (2, 2)), rng.normal(0, 0.8, 2)
            offset = centre - matrix @ centre + shift
            warp = np.stack([affine_transform(pixel, matrix, offset, order=1).ravel() for pixel in pixels])
            yield X @ (warp @ basis) - mean @ basis, truth


def mixed_rows(truth: np.ndarray, count: int) -> np.ndarray:
    """(3, count): random rows, for each a random row of its class, and any other."""
    rng, sizes = np.random.default_rng(0), np.bincount(truth)
    first, other = rng.integers(len(truth), size=(2, count))
    places = (np.cumsum(sizes) - sizes)[truth[first]] + rng.integers(sizes[truth[first]])
    return np.stack([first, np.argsort(truth, kind="stable")[places], other])


def as_table(X: np.ndarray, y: np.ndarray, truth: np.ndarray, first_id: int = 0) -> pa.Table:
    features = pa.ListArray.from_arrays(np.arange(len(X) + 1, dtype=np.int32) * X.shape[1], X.ravel())
    ids = first_id + np.arange(len(X))
    return pa.table({"id": ids, "features": features, "label": pa.array(y, mask=y < 0), "truth": truth})


def keep_labels(truth: np.ndarray, rows: np.ndarray) -> np.ndarray:
    y = np.full(len(truth), -1)
    y[rows] = truth[rows]
    return y


def per_class(truth: np.ndarray, count: int, trial: int = 0) -> np.ndarray:
    rng = np.random.default_rng(trial)
    rows = [rng.choice(np.flatnonzero(truth == label), count, replace=False) for label in range(truth.max() + 1)]
    return keep_labels(truth, np.concatenate(rows))


def at_random(truth: np.ndarray, count: int, trial: int = 0) -> np.ndarray:
    return keep_labels(truth, np.random.default_rng(trial).choice(len(truth), count, replace=False))


def complete_draws(truth: np.ndarray, count: int, n_draws: int = 30) -> list[np.ndarray]:
    """The first random draws that hold every class."""
    draws = (at_random(truth, count, trial) for trial in itertools.count())
    return list(itertools.islice((y for y in draws if np.isin(truth, y).all()), n_draws))


def suite_labels(truth: np.ndarray, draw: str, trial: int) -> np.ndarray:
    if draw == "per_class":
        return per_class(truth, 5, trial)
    return at_random(truth, max(100, 5 * (truth.max() + 1)), trial)


def accuracy(predicted: np.ndarray, truth: np.ndarray, y: np.ndarray) -> float:
    """In percent, on the unlabeled rows. No label counts as wrong."""
    return 100 * float((predicted == truth)[y < 0].mean())
