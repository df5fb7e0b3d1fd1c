"""Gaussian components, whose covariances have an inverse-Wishart prior."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sslspark.arrays import reciprocal, spans, squared_norms

# Shares of the rows' mean variance, and of a component's weight, that keep every covariance invertible.
FLOOR = 1e-6
# A component's scatter skips the rows that give it less than this share of their weight, which is most rows.
NEGLIGIBLE = 1e-7
CACHED_VALUES = 1 << 18


@dataclass(frozen=True)
class Gaussians:
    """A row x is (x - mean) @ whitener standard deviations from a component."""

    means: np.ndarray  # (components, d)
    whiteners: np.ndarray  # (components, d, d), one shared (1, d, d), or the diagonals (components, d)
    log_heights: np.ndarray  # each log density at its mean
    log_prior: float

    def logs(self, X: np.ndarray) -> np.ndarray:
        if self.whiteners.ndim == 2:
            X, precisions = X.astype(np.float64), self.whiteners**2
            distances = precisions @ (X * X).T - (2 * precisions * self.means) @ X.T
            distances += squared_norms(self.means * self.whiteners)[:, None]
        elif len(self.whiteners) == 1:
            X, means = X @ self.whiteners[0], self.means @ self.whiteners[0]
            distances = (-2 * means) @ X.T + squared_norms(X)
            distances += squared_norms(means)[:, None]
        else:
            distances = self._own_distances(X)
        return self.log_heights[:, None] - distances / 2

    def _own_distances(self, X: np.ndarray) -> np.ndarray:
        """One product whitens the rows for all components; a row of ones makes it subtract the means."""
        count, d = self.means.shape
        maps = np.concatenate([self.whiteners, -self.means[:, None] @ self.whiteners], axis=1)
        maps = maps.transpose(0, 2, 1).reshape(count * d, d + 1).astype(X.dtype)
        distances = np.empty((count, len(X)), X.dtype)
        for span in spans(len(X), max(256, CACHED_VALUES // len(maps))):
            rows = np.vstack([X[span].T, np.ones(span.stop - span.start, X.dtype)])
            white = (maps @ rows).reshape(count, d, -1)
            distances[:, span] = np.einsum("kdn,kdn->kn", white, white)
        return distances


@dataclass(frozen=True)
class GaussianFamily:
    """Each component behaves as if it also held `count` rows with this `scatter` about its mean."""

    kind: str  # full, tied, diag or spherical
    scatter: np.ndarray
    count: float

    @classmethod
    def toward(cls, kind: str, target: np.ndarray, shrinkage: float, size: float, variance: float) -> Self:
        """A component of weight `size` has the share `shrinkage` of its covariance from `target`."""
        count = size * shrinkage / (1 - shrinkage)
        return cls(kind, count * target + FLOOR * size * variance * np.eye(len(target)), count + FLOOR * size)

    def statistics(self, X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        return moments(X, weights, self.kind)

    def estimate(self, statistics: tuple[np.ndarray, ...]) -> Gaussians:
        sizes, means, scatters = centred(statistics, self.kind)
        d = means.shape[1]
        if self.kind in ("full", "tied"):
            sharers = len(sizes) // len(scatters)
            counts = (sizes + self.count).reshape(-1, sharers).sum(axis=1)
            covariances = (scatters + sharers * self.scatter) / counts[:, None, None]
            # SciPy's triangular inverse has a BLAS of its own, whose threads would contend with NumPy's.
            whiteners = np.linalg.inv(np.linalg.cholesky(covariances).transpose(0, 2, 1))
            scales = np.einsum("kdd->kd", whiteners)
            misfit = sharers * np.vdot(self.scatter @ whiteners, whiteners) if self.count else 0
        else:
            variances = (scatters + np.diag(self.scatter)) / (sizes + self.count)[:, None]
            if self.kind == "spherical":
                variances[:] = variances.mean(axis=1, keepdims=True)
            whiteners = scales = variances**-0.5
            misfit = (np.diag(self.scatter) / variances).sum()
        log_scales = np.broadcast_to(np.log(scales).sum(axis=1), sizes.shape)
        log_prior = float(self.count * log_scales.sum() - misfit / 2)
        return Gaussians(means, np.ascontiguousarray(whiteners), log_scales - d / 2 * np.log(2 * np.pi), log_prior)


def moments(X: np.ndarray, weights: np.ndarray, kind: str) -> tuple[np.ndarray, ...]:
    """Each component's weight, and its sums of rows and of their products, as far as `kind` needs them."""
    X, totals = X.astype(np.float64), weights.sum(axis=0)
    if kind == "full":
        weights = np.where(weights > NEGLIGIBLE * totals, weights, 0)
        members = map(np.flatnonzero, weights)
        products = np.stack([_products(X[rows], own[rows]) for own, rows in zip(weights, members, strict=True)])
    else:
        products = _products(X, totals)[None] if kind == "tied" else weights @ (X * X)
    return weights.sum(axis=1), weights @ X, products


def centred(statistics: tuple[np.ndarray, ...], kind: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From `moments`: the weights, the means, and the scatter about them."""
    sizes, sums, products = statistics
    means = sums * reciprocal(sizes)[:, None]
    if kind == "full":
        return sizes, means, products - sums[:, :, None] * means[:, None]
    return sizes, means, products - (sums.T @ means if kind == "tied" else sums * means)


def _products(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # As an array times its own transpose, which BLAS does in half the work.
    scaled = X * np.sqrt(weights)[:, None]
    return scaled.T @ scaled
