"""Coordinates in which distances follow the corpus's manifold, for any row: a diffusion map of an anchor graph."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from sslspark.methods.cluster.anchors import LLOYD_ROUNDS, Anchors, normalised_walk
from sslspark.solvers.kmeans import kmeans

ROWS_AN_ANCHOR, MOST_ANCHORS, NEAREST = 10, 1_200, 4
# Modes are weighted by 1 / (their eigenvalue + that of this one), so that loosely joined pieces do not take over.
N_MODES, SOFTENING_MODE = 48, 5
FEWEST_ROWS = 10 * ROWS_AN_ANCHOR


@dataclass(frozen=True)
class Diffusion:
    anchors: Anchors
    coordinates: np.ndarray  # of each anchor

    @classmethod
    def fit(cls, points: np.ndarray, seed: int) -> "Diffusion":
        anchors = Anchors(kmeans(points, min(len(points) // ROWS_AN_ANCHOR, MOST_ANCHORS), seed, LLOYD_ROUNDS), NEAREST)
        weights = anchors.weights(points).astype(np.float64)
        walk, scale = normalised_walk(weights.T @ weights)
        values, vectors = scipy.linalg.eigh(walk, subset_by_index=(max(len(walk) - N_MODES, 0), len(walk) - 1))
        gaps = np.maximum(1 - values[::-1], 0)
        softening = gaps[min(SOFTENING_MODE, len(gaps) - 1)] + 1e-2 * gaps[-1] + 1e-9
        coordinates = scale[:, None] * vectors[:, ::-1] * softening / (gaps + softening) * np.sqrt(len(points))
        return cls(anchors, (coordinates - coordinates.mean(axis=0)).astype(np.float32))

    def of(self, points: np.ndarray) -> np.ndarray:
        return self.anchors.weights(points) @ self.coordinates
