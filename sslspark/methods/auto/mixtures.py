"""The generative family's mixtures as members: a few rounds of EM from pseudo-labels, which leave a linear model."""

import numpy as np

from sslspark.arrays import Matrix, normalised, row_sums, squared_norms
from sslspark.methods.generative.gaussians import GaussianFamily, Gaussians, centred
from sslspark.methods.generative.multinomials import MultinomialFamily
from sslspark.methods.learners.classifiers import Linear

# The share of the mean variance that is added in every direction.
SHRINKAGE = 0.1
# The share of each class's terms that follow the whole corpus's frequencies.
BACKGROUND = 0.3


class LinearMixture:
    """One component for each class, over the fixed rows X."""

    # The logits count dependent features as independent evidence, and are this many times too large.
    overconfidence = 1.0

    def __init__(self, X: Matrix) -> None:
        self.X = X

    def fit(self, guesses: np.ndarray, rows: np.ndarray, y: np.ndarray, emphasis: float, steps: int) -> Linear:
        """From each row's guessed probabilities; the `rows` have labels y, and count `emphasis` times."""
        for step in range(steps):
            guesses = guesses.copy()
            guesses[rows] = 0
            guesses[rows, y] = emphasis
            weights = self._maximise(guesses, rows, emphasis).astype(np.float32)
            weights[-1] += np.log(guesses.sum(axis=0) + 1e-6)
            if step + 1 < steps:
                guesses = Linear(weights).probabilities(self.X)
        return Linear(weights / self.overconfidence)

    def _maximise(self, guesses: np.ndarray, rows: np.ndarray, emphasis: float) -> np.ndarray:
        """The log densities, less what the classes have in common, as weights with the intercept last."""
        raise NotImplementedError


class TiedGaussians(LinearMixture):
    overconfidence = 5.0

    def __init__(self, X: np.ndarray) -> None:
        super().__init__(X)
        precise = X.astype(np.float64)
        self._products = precise.T @ precise

    def whitener(self, guesses: np.ndarray) -> tuple[np.ndarray, float]:
        """The map under which the guessed classes are round, and the rows' total variance after it."""
        metric = self._estimate(guesses, self._products).whiteners[0]
        mean = self.X.mean(axis=0) @ metric
        return metric.astype(np.float32), float(np.vdot(metric, self._products @ metric) / len(self.X) - mean @ mean)

    def _maximise(self, guesses: np.ndarray, rows: np.ndarray, emphasis: float) -> np.ndarray:
        labelled = self.X[rows].astype(np.float64)
        fitted = self._estimate(guesses, self._products + (emphasis - 1) * (labelled.T @ labelled))
        means = fitted.means @ fitted.whiteners[0]
        return np.vstack([fitted.whiteners[0] @ means.T, squared_norms(means) / -2])

    def _estimate(self, guesses: np.ndarray, products: np.ndarray) -> Gaussians:
        statistics = guesses.sum(axis=0, dtype=np.float64) + 1e-6, (guesses.T @ self.X).astype(float), products[None]
        sizes, _, (scatter,) = centred(statistics, "tied")
        # The second term outweighs rounding where the classes have next to no variance.
        ridge = SHRINKAGE * abs(np.trace(scatter)) / len(scatter) + 1e-4 * np.trace(products) or sizes.sum()
        return GaussianFamily("tied", ridge / len(sizes) * np.eye(len(scatter)), 0).estimate(statistics)


class NaiveBayes(LinearMixture):
    def _maximise(self, guesses: np.ndarray, rows: np.ndarray, emphasis: float) -> np.ndarray:
        counts = self.X.T @ guesses + np.float32(1e-12)
        frequencies = normalised(row_sums(counts)[None])[0]
        # Every class is scaled to the same size, so that the corpus's frequencies have the same share in each.
        shares = counts * ((1 - BACKGROUND) / counts.sum(axis=0))
        log_rates = MultinomialFamily(BACKGROUND * frequencies).estimate((shares,)).log_rates
        return np.vstack([log_rates - np.log(frequencies)[:, None], np.zeros_like(log_rates[:1])])
