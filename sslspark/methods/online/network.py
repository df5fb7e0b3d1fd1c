"""A small neural network, trained online with a semi-supervised regulariser."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sslspark.arrays import squared_norms, unit_length
from sslspark.corpus import Corpus, Rows
from sslspark.decision.novelty import squared_radius_of
from sslspark.decision.priors import stated_prior
from sslspark.graph.search import nearest
from sslspark.methods.online.base import OnlineMethod
from sslspark.methods.online.perceptron import Perceptron, disagreement, entropy_loss
from sslspark.methods.online.stream import priorities, relabelled, spread_columns
from sslspark.params import Rule, declared, integer, number, param
from sslspark.solvers.losses import cross_entropy, softmax

# In a step: one for each class, within these bounds.
FEWEST_LABELS, MOST_LABELS = 64, 256
# A stream's first rows are replayed: one more step for this many rows, on top of the fewest.
FEWEST_STEPS, ROWS_PER_REPLAY = 100, 3
# The regulariser's weight rises over these steps, so that the labels name the clusters before it hardens them.
RISING_STEPS = 100
MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.99
# The averaged network weighs step s as s to this power, over no more than the longest average.
AVERAGE_POWER, LONGEST_AVERAGE = 8, 200
STEPS_IN_A_HORIZON = 50
# Below this many labels a class, the network starts again when those that it started with are down to this share.
AMPLE_LABELS, RESTART_SHARE = 50, 0.6
SURVEY_ROWS = 1_000
NEIGHBOURHOOD = 0.02
# In standard deviations. A sentinel such as 99999999999 would otherwise swamp every step that it is in.
LARGEST_INPUT = 100


@dataclass(frozen=True)
class NetworkState:
    scale: float  # brings the points' features to a variance of about 1
    network: Perceptron
    averaged: Perceptron
    moments: tuple[Perceptron, Perceptron]  # Adam's running means of the gradient and of its square
    labelled: Rows
    others: Rows
    n_steps: int = 0
    n_replays: int = 0
    old_share: float = 1.0  # of the labels, those that the network started with
    squared_radius: float = 0.0

    @classmethod
    def untrained(cls, scale: float, widths: tuple[int, ...], seed: int, rows: Rows) -> Self:
        """With empty buffers for such `rows`."""
        network, none = Perceptron.random(widths, np.random.default_rng(seed)), rows[np.arange(0)]
        zeros = replace(network, weights=np.zeros_like(network.weights))
        return cls(scale, network, network, (zeros, zeros), none, none)

    def inputs(self, points: np.ndarray) -> np.ndarray:
        return np.clip(points * self.scale, -LARGEST_INPUT, LARGEST_INPUT)

    def values(self, points: np.ndarray) -> np.ndarray:
        return softmax(self.averaged.forward(self.inputs(points.astype(np.float64)))[-1])

    def widened(self, places: np.ndarray, n_classes: int) -> "NetworkState":
        def widen(network: Perceptron) -> Perceptron:
            *hidden, last = network.layers
            layers = [*hidden, spread_columns(last, places, n_classes)]
            return Perceptron((*network.widths[:-1], n_classes), np.concatenate([layer.ravel() for layer in layers]))

        return replace(
            self,
            network=widen(self.network),
            averaged=widen(self.averaged),
            moments=(widen(self.moments[0]), widen(self.moments[1])),
            labelled=relabelled(self.labelled, places),
            others=relabelled(self.others, places),
        )


@declared
class OnlineNetwork(OnlineMethod):
    """Adam on the labels' cross-entropy, plus `unlabeled_weight` times a mean over all rows of

        KL(p(x) || p(x + r)) + 0.3 entropy(p(x)) + KL(class shares || mean p)

    where r, of length `radius`, is the move that changes p(x) most: virtual adversarial training.

    >>> model = OnlineNetwork().partial_fit([[0.1], [0.2], [5.1], [5.2]]).partial_fit([[0.0], [5.0]], [0, 1])
    >>> model.predict([[0.3], [5.3]]).tolist()
    [0, 1]
    """

    helps = "classes are separated by sparse regions, and the rows are many or arrive as a stream"

    hidden_layer_sizes: tuple[int, ...] = param(
        (128,),
        "the units in each hidden layer",
        Rule(
            "a list of positive integers",
            lambda value: isinstance(value, list | tuple) and len(value) > 0 and all(map(integer(1).holds, value)),
        ),
    )
    unlabeled_weight: float = param(
        1.0, "the weight of the regulariser, against the labels' loss; 0 is supervised", number(0, closed=True)
    )
    radius: float = param(
        0.4,
        "how far a row may move without changing class, in typical distances to its nearest 2% of the rows",
        number(0),
    )
    learning_rate: float = param(0.01, "Adam's step size", number(0))
    batch_size: int = param(256, "rows in a step", integer(1))
    buffer_size: int = param(4_000, "the most rows kept for replay, and the most labelled rows", integer(1))
    n_replays: int = param(
        1_500, "the most steps on replayed rows, besides those on new ones; a short stream gets fewer", integer(0)
    )

    def _start(self, sample: np.ndarray, corpus: Corpus) -> NetworkState:
        widths = (sample.shape[1], *map(int, self.hidden_layer_sizes), corpus.n_classes)
        sizes = squared_norms(sample).astype(np.float64)
        # Capped, so that no outlier sets the scale.
        variance = np.minimum(sizes, np.quantile(sizes, 0.99)).mean() / sample.shape[1]
        none = Rows(np.zeros(0, np.int64), sample[:0], np.zeros(0, np.int32))
        return NetworkState.untrained(float(variance or 1) ** -0.5, widths, corpus.seed, none)

    def _update(self, state: NetworkState, points: Rows, corpus: Corpus) -> NetworkState:
        labelled, others = Rows.stack([state.labelled, points[points.labelled]]), Rows.stack([state.others, points])
        state = replace(state, squared_radius=max(state.squared_radius, squared_radius_of(points.X)))
        if len(labelled) and labelled.y.min() < labelled.y.max():
            chances = self._chances(labelled, corpus.n_classes)
            if 1 / (chances @ chances) < min(AMPLE_LABELS * corpus.n_classes, self.buffer_size):
                state = self._reconsidered(state, float(chances[len(state.labelled) :].sum()), corpus.seed)
            state = self._train(state, labelled, chances, others, len(points), corpus)
        return replace(
            state,
            labelled=self._kept(labelled, labelled.y, corpus.seed),
            others=self._kept(others, np.zeros(len(others), np.int32), corpus.seed),
        )

    def _reconsidered(self, state: NetworkState, new_share: float, seed: int) -> NetworkState:
        """Started afresh, to be trained on the buffers, once enough of the labels are new since the last start.

        A network that has settled on few labels learns the next ones by heart, and leaves their clusters be.
        """
        old_share = state.old_share * (1 - new_share)
        if old_share > RESTART_SHARE:
            return replace(state, old_share=old_share)
        fresh = NetworkState.untrained(state.scale, state.network.widths, seed, state.labelled)
        return replace(fresh, squared_radius=state.squared_radius)

    def _kept(self, rows: Rows, groups: np.ndarray, seed: int) -> Rows:
        """The rows of highest priority, taken from each group in turn so that a rare class stays."""
        order = np.lexsort([-priorities(rows.numbers, seed, self.horizon), groups])
        ranks = np.arange(len(rows)) - np.searchsorted(groups[order], groups[order])
        return rows[np.sort(order[np.argsort(ranks, kind="stable")[: self.buffer_size]])]

    def _train(
        self, state: NetworkState, labelled: Rows, chances: np.ndarray, others: Rows, n_new: int, corpus: Corpus
    ) -> NetworkState:
        """Steps that take in each of the last `n_new` other rows, filled up with replayed ones."""
        rng = np.random.default_rng([corpus.seed, state.n_steps])
        due = min(
            FEWEST_STEPS + int(min(others.numbers[-1], self.horizon or math.inf)) // ROWS_PER_REPLAY, self.n_replays
        )
        n_replays, size = max(due - state.n_replays, 0), min(self.batch_size, len(others))
        # New rows come with as many old ones, or a run of one class would push the others out.
        n_steps = math.ceil(min(2 * n_new, len(others)) / size) + n_replays
        n_steps = max(n_steps, math.ceil(STEPS_IN_A_HORIZON * n_new / (self.horizon or math.inf)))
        replayed = rng.integers(len(others), size=n_steps * size - n_new)
        batches = rng.permutation(np.append(np.arange(len(others) - n_new, len(others)), replayed)).reshape(n_steps, -1)
        labelled_batches = rng.choice(
            len(labelled), (n_steps, np.clip(corpus.n_classes, FEWEST_LABELS, MOST_LABELS)), p=chances
        )
        survey = others.X[batches.ravel()[:SURVEY_ROWS]]
        radius = self.radius * _spacing(survey) * state.scale
        shares = self._shares(survey, labelled[np.unique(rng.choice(len(labelled), SURVEY_ROWS, p=chances))], corpus)
        nudges = unit_length(rng.standard_normal((4 * size, survey.shape[1]), np.float32)) * np.float32(radius / 10)

        network, averaged, mean, squares = (
            replace(part, weights=part.weights.copy()) for part in (state.network, state.averaged, *state.moments)
        )
        for step, (batch, given) in enumerate(zip(batches, labelled_batches, strict=True), state.n_steps + 1):
            gradient = network.descent(state.inputs(labelled.X[given]), labelled.y[given], cross_entropy)[1]
            if self.unlabeled_weight:
                points, first = state.inputs(others.X[batch]), rng.integers(3 * size)
                signals = network.forward(points)
                beliefs = softmax(signals[-1])
                moved = network.adversaries(points, beliefs, nudges[first : first + size], radius)
                pull = network.gradient(signals, entropy_loss(signals[-1], given, shares)[1] / size)
                pull += network.descent(moved, beliefs, disagreement)[1]
                gradient += np.float32(self.unlabeled_weight * min(step / RISING_STEPS, 1)) * pull
            mean.weights[:] += (1 - MOMENTUM) * (gradient - mean.weights)
            squares.weights[:] += (1 - SQUARES_MOMENTUM) * (gradient**2 + 1e-20 - squares.weights)
            rate = self.learning_rate * math.sqrt(1 - SQUARES_MOMENTUM**step) / (1 - MOMENTUM**step)
            network.weights[:] -= rate * mean.weights / (np.sqrt(squares.weights) + 1e-6)
            longest = min(LONGEST_AVERAGE, (self.horizon or math.inf) / size)
            share = min(max((AVERAGE_POWER + 1) / (AVERAGE_POWER + step), 1 / longest), 1)
            averaged.weights[:] += share * (network.weights - averaged.weights)
        return replace(
            state,
            network=network,
            averaged=averaged,
            moments=(mean, squares),
            n_steps=state.n_steps + n_steps,
            n_replays=state.n_replays + n_replays,
        )

    def _chances(self, labelled: Rows, n_classes: int) -> np.ndarray:
        """Of each label's being replayed. Age counts from its class's newest, so that no class is forgotten."""
        newest = np.zeros(n_classes, np.int64)
        np.maximum.at(newest, labelled.y, labelled.numbers)
        chances = np.exp((labelled.numbers - newest[labelled.y]) / (self.horizon or math.inf))
        return chances / chances.sum()

    def _shares(self, survey: np.ndarray, labelled: Rows, corpus: Corpus) -> np.ndarray | None:
        """Unless they are stated, those of the surveyed rows' nearest labels."""
        if corpus.n_classes > self.batch_size:
            return None  # a batch could have every class's share only by being unsure of each row
        shares = stated_prior(self.class_shares, corpus)
        if self.class_shares == "estimated":
            shares = np.bincount(labelled.y[nearest(survey, labelled.X, 1)[1][:, 0]], minlength=corpus.n_classes) + 0.5
        if shares is None:
            return None
        # A class without a label yet must not be handed a cluster.
        shares = shares * (corpus.supervision.counts > 0) + 1e-9
        return shares / shares.sum()


def _spacing(points: np.ndarray) -> float:
    """The typical distance from one of these points to the furthest of its neighbours, copies aside."""
    distinct = points[np.unique(points @ np.sqrt(np.arange(2.0, points.shape[1] + 2)), return_index=True)[1]]
    return math.sqrt(np.median(nearest(distinct[::5], distinct, 2 + int(NEIGHBOURHOOD * len(distinct)))[0][:, -1]))
