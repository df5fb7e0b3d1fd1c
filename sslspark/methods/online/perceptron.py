"""A multi-layer perceptron in NumPy, and the gradient of its semi-supervised loss."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sslspark.arrays import row_sums, unit_length
from sslspark.solvers.losses import Loss, entropy, log_softmax, share_divergence, softmax

# Against the loss for disagreeing with a perturbed row.
ENTROPY_WEIGHT, SHARES_WEIGHT = 0.3, 1.0


@dataclass(frozen=True)
class Perceptron:
    """Rectified layers of these `widths`, from the features to the classes, with all their weights in one vector."""

    widths: tuple[int, ...]
    weights: np.ndarray

    @classmethod
    def random(cls, widths: tuple[int, ...], rng: np.random.Generator) -> "Perceptron":
        """For points of length about 1. The last layer starts at zero, so no class is favoured."""
        network = cls(widths, np.zeros(sum((left + 1) * right for left, right in pairwise(widths)), np.float32))
        for layer in network.layers[:-1]:
            layer[:-1] = rng.normal(0, np.sqrt(2 / (len(layer) - 1)), layer[:-1].shape)
        return network

    @property
    def layers(self) -> list[np.ndarray]:
        """Views of the weights. Each one's last row is its bias."""
        layers, start = [], 0
        for left, right in pairwise(self.widths):
            layers.append(self.weights[start : start + (left + 1) * right].reshape(left + 1, right))
            start += (left + 1) * right
        return layers

    def forward(self, points: np.ndarray) -> list[np.ndarray]:
        """Each layer's input, and then the classes' scores."""
        signals = [points]
        for depth, layer in enumerate(self.layers, 2):
            signals.append(signals[-1] @ layer[:-1])
            signals[-1] += layer[-1]
            if depth < len(self.widths):
                np.maximum(signals[-1], 0, out=signals[-1])
        return signals

    def slopes(self, signals: list[np.ndarray], last: np.ndarray) -> list[np.ndarray]:
        """A loss's slopes at each layer's output, from those at the last."""
        slopes = [last]
        for layer, signal in zip(self.layers[:0:-1], signals[-2:0:-1], strict=True):
            slopes.insert(0, slopes[0] @ layer[:-1].T)
            slopes[0] *= signal > 0
        return slopes

    def gradient(self, signals: list[np.ndarray], last: np.ndarray) -> np.ndarray:
        gradient = Perceptron(self.widths, np.empty_like(self.weights))
        for layer, signal, slope in zip(gradient.layers, signals, self.slopes(signals, last), strict=False):
            layer[:-1], layer[-1] = signal.T @ slope, row_sums(slope.T)
        return gradient.weights

    def descent(self, points: np.ndarray, y: np.ndarray, loss: Loss) -> tuple[float, np.ndarray]:
        """The mean loss on these points, and its gradient."""
        signals = self.forward(points)
        value, slopes = loss(signals[-1], y)
        return value / len(points), self.gradient(signals, slopes / len(points))

    def adversaries(self, points: np.ndarray, beliefs: np.ndarray, nudges: np.ndarray, radius: float) -> np.ndarray:
        """The points moved by `radius` the way that most changes `beliefs`: a power iteration from `nudges`."""
        signals = self.forward(points + nudges)
        # Sure rows have slopes too small to square.
        slopes = softmax(signals[-1]) - beliefs
        slopes /= np.abs(slopes).max(axis=1, keepdims=True) + np.float32(1e-30)
        return points + np.float32(radius) * unit_length(self.slopes(signals, slopes)[0] @ self.layers[0][:-1].T)


def disagreement(scores: np.ndarray, beliefs: np.ndarray) -> tuple[float, np.ndarray]:
    """The cross-entropy from fixed probabilities, which is their KL divergence less a constant."""
    logs = log_softmax(scores)
    return -float((beliefs * logs).sum(dtype=np.float64)), np.exp(np.maximum(logs, -40)) - beliefs


def entropy_loss(scores: np.ndarray, y: np.ndarray, shares: np.ndarray | None) -> tuple[float, np.ndarray]:
    """Low when each row is sure of its class, and the classes have their shares."""
    value, slopes = entropy(scores, y)
    spread, pulls = (0.0, 0.0) if shares is None else share_divergence(scores, y, shares)
    return ENTROPY_WEIGHT * value + SHARES_WEIGHT * spread, ENTROPY_WEIGHT * slopes + SHARES_WEIGHT * pulls
