"""Coordinates in which distances follow the corpus's manifold, for any row: a diffusion map of an anchor graph."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh

from sslspark.arrays import reciprocal, row_sums
from sslspark.methods.cluster.anchors import LLOYD_ROUNDS, Anchors
from sslspark.solvers.kmeans import kmeans

ROWS_AN_ANCHOR, NEAREST = 5, 4
MOST_ANCHORS, FEWER_ANCHORS, FEW_DIMENSIONS = 4_000, 1_200, 16
# Modes are weighted by 1 / (their eigenvalue + that of this one), so that loosely joined pieces do not take over.
N_MODES, SOFTENING_MODE = 48, 5
FEWEST_ROWS = 20 * ROWS_AN_ANCHOR


@dataclass(frozen=True)
class Diffusion:
    anchors: Anchors
    coordinates: np.ndarray  # of each anchor

    @classmethod
    def fit(cls, points: np.ndarray, seed: int) -> "Diffusion":
        # In few dimensions a manifold may be tightly folded, and anchors are cheap.
        count = (
            len(points) // ROWS_AN_ANCHOR if points.shape[1] <= FEW_DIMENSIONS else len(points) // (2 * ROWS_AN_ANCHOR)
        )
        most = MOST_ANCHORS if points.shape[1] <= FEW_DIMENSIONS else FEWER_ANCHORS
        anchors = Anchors(kmeans(points, min(count, most), seed, LLOYD_ROUNDS), NEAREST)
        weights = anchors.weights(points).astype(np.float64)
        scale = np.sqrt(reciprocal(row_sums(weights.T)))
        walk = sp.diags(scale) @ (weights.T @ weights) @ sp.diags(scale)
        if (size := len(anchors)) <= FEWER_ANCHORS:
            values, vectors = scipy.linalg.eigh(walk.toarray(), subset_by_index=(max(size - N_MODES, 0), size - 1))
        else:
            values, vectors = eigsh(
                walk.tocsc(), N_MODES, sigma=1 + 1e-6, v0=np.random.default_rng(seed).random(size), tol=1e-4
            )
        gaps = np.maximum(1 - values[::-1], 0)
        softening = gaps[min(SOFTENING_MODE, len(gaps) - 1)] + 1e-2 * gaps[-1] + 1e-9
        coordinates = scale[:, None] * vectors[:, ::-1] * softening / (gaps + softening) * np.sqrt(len(points))
        return cls(anchors, (coordinates - coordinates.mean(axis=0)).astype(np.float32))

    def of(self, points: np.ndarray) -> np.ndarray:
        return self.anchors.weights(points) @ self.coordinates
