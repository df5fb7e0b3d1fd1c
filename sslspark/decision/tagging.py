"""From members' raw values to each tag's probability and threshold.

One logistic model serves all the tags, and each tag departs from it as far as its own labels warrant. So a tag with
two examples borrows its calibration from the others.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy import special

from sslspark.arrays import Matrix, row_sums
from sslspark.decision.estimates import Tagged
from sslspark.decision.regression import Raw
from sslspark.supervision.tasks import TAGS

# With more than a few tags, smaller probabilities are stored as zero, unless they reach their tag's threshold.
FEW_TAGS, NEGLIGIBLE = 32, 0.005
# The prior spreads of a shared weight, and of a tag's own slope and offset.
WEIGHT_SPREAD, SLOPE_SPREAD, OFFSET_SPREAD = 0.5, 0.2, 0.3
# Of pairs of a row and a tag. The others are easy negatives, for which a sample stands.
MOST_PAIRS = 60_000
THRESHOLD_ROUNDS, N_LEVELS = 20, 200
LEAST_CONFIDENCE = 1e-6
N_SHAPES = 3
# What the macro-F1 counts for beside the micro-F1.
MACRO_PART = 0.5


@dataclass(frozen=True)
class Tagger:
    """logit = slopes * (the members' standardised values and their `_shapes`) @ weights + offsets."""

    centres: np.ndarray  # (members, tags), over the corpus
    spreads: np.ndarray
    weights: np.ndarray  # of the members, and then of the shapes
    slopes: np.ndarray
    offsets: np.ndarray
    thresholds: np.ndarray
    exactness: tuple[float, float] = (1.0, 0.0)  # the slope and offset on the logit of all tags' being right

    task = TAGS

    @classmethod
    def fit(cls, held_out: Raw, truth: np.ndarray, corpus: Raw) -> "Tagger":
        """From labelled rows and a sample of the corpus. Without any of those, the first member is taken as it is."""
        values = corpus.values[:, corpus.informed] if corpus.informed.any() else corpus.values
        spreads, n_tags = values.std(axis=1), values.shape[2]
        spreads += 0.1 * spreads.mean(axis=1, keepdims=True) + 1e-6
        weights, ones = np.zeros(len(values) + N_SHAPES, np.float32), np.ones(n_tags, np.float32)
        tagger = cls(values.mean(axis=1), spreads, weights, ones, 0 * ones, ones / 2)
        if held_out.informed.any():
            tagger = tagger._calibrated(held_out.values[:, held_out.informed], truth[held_out.informed])
        tagger = replace(tagger, thresholds=best_thresholds(tagger.probabilities(values)))
        if not held_out.informed.any():
            return tagger
        own = tagger.estimates(held_out.at(held_out.informed), None)
        right = (own.tags.toarray() == truth[held_out.informed]).all(axis=1)
        return replace(tagger, exactness=_platt(special.logit(own.confidence.astype(float)), right))

    @property
    def width(self) -> int:
        return self.centres.size

    @property
    def shares(self) -> np.ndarray:
        """Each member's part in the blend. They have equal parts in the shapes."""
        own = self.weights[:-N_SHAPES] + self.weights[-N_SHAPES] / len(self.centres) + 1e-9
        return own / own.sum()

    @property
    def needed(self) -> np.ndarray:
        """The members that count for more than their part in the mean."""
        own = self.weights[:-N_SHAPES]
        return (
            np.flatnonzero(own >= 0.02 * self.weights.sum())
            if own.max() >= 0.1 * self.weights.sum()
            else np.arange(len(own))
        )

    def loss(self, raw: Raw, truth: np.ndarray) -> float:
        return float(np.square(self.probabilities(raw.values) - truth).sum())

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        if not self.weights.any() and not self.offsets.any():
            return np.clip(values[0], 0, 1)
        terms = self._terms(values)
        return special.expit(self.slopes * sum(map(np.multiply, self.weights, terms)) + self.offsets)

    def estimates(self, raw: Raw, X: Matrix) -> Tagged:
        probabilities = self.probabilities(raw.values) * raw.informed[:, None]
        chosen = probabilities >= self.thresholds
        right = np.exp(row_sums(np.log(np.maximum(np.where(chosen, probabilities, 1 - probabilities), 1e-30))))
        logits = self.exactness[0] * special.logit(np.clip(right, LEAST_CONFIDENCE, 1 - LEAST_CONFIDENCE))
        confidence = np.clip(special.expit(logits + self.exactness[1]), LEAST_CONFIDENCE, 1 - LEAST_CONFIDENCE)
        kept = chosen | (probabilities > (NEGLIGIBLE if len(self.slopes) > FEW_TAGS else 0))
        starts, places = np.append([0], np.cumsum(np.count_nonzero(kept, axis=1))), np.flatnonzero(kept)
        shape = probabilities.shape
        stored = sp.csr_matrix((probabilities.take(places), places % shape[1], starts), shape, np.float32)
        tags = sp.csr_matrix((chosen.take(places), stored.indices.copy(), starts), shape)
        tags.eliminate_zeros()
        return Tagged(stored, tags, (confidence * raw.informed).astype(np.float32))

    def _terms(self, values: np.ndarray) -> list[np.ndarray]:
        standardised = (values - self.centres[:, None]) / self.spreads[:, None]
        return [*standardised, *_shapes(values.mean(axis=0), standardised.mean(axis=0))]

    def _calibrated(self, values: np.ndarray, truth: np.ndarray) -> "Tagger":
        from scipy.optimize import minimize  # slow to import

        terms, n_tags, n_weights = self._terms(values), truth.shape[1], len(self.weights)
        (rows, tags), counts = _pairs(truth, terms[-N_SHAPES])
        design, y = np.column_stack([term[rows, tags] for term in terms]).astype(float), truth[rows, tags]
        rarity = special.logit((truth.sum(axis=0) + 0.5) / (len(truth) + 1))
        # The unknowns are in units of their prior spreads: the weights, two for the offsets' trend, and the tags' own.
        units = np.repeat([WEIGHT_SPREAD, 2, 0.3, SLOPE_SPREAD, OFFSET_SPREAD], [n_weights, 1, 1, n_tags, n_tags])
        means = np.repeat([0.5 / len(values), 0, 0, 1, 1, 0], [len(values), N_SHAPES, 1, 1, n_tags, n_tags])

        def parts(unknowns: np.ndarray) -> tuple[np.ndarray, ...]:
            weights, (level, trend), slopes, own = np.split(means + units * unknowns, np.cumsum([n_weights, 2, n_tags]))
            return weights, slopes, level + trend * rarity + own

        def cost(unknowns: np.ndarray) -> tuple[float, np.ndarray]:
            weights, slopes, offsets = parts(unknowns)
            logits = slopes[tags] * (blend := design @ weights) + offsets[tags]
            errors = counts * (special.expit(logits) - y)
            by_tag, by_slope = np.bincount(tags, errors, n_tags), np.bincount(tags, errors * blend, n_tags)
            gradient = np.concatenate(
                [(errors * slopes[tags]) @ design, [by_tag.sum(), by_tag @ rarity], by_slope, by_tag]
            )
            return counts @ (
                np.logaddexp(0, logits) - y * logits
            ) + unknowns @ unknowns / 2, units * gradient + unknowns

        # Scaled by the curvature at the start, since the shared unknowns have far more data than a tag's own.
        sizes = np.bincount(tags, y, n_tags)
        steps = (1 + units**2 * np.concatenate([np.full(n_weights + 2, 2 * y.sum()), 2 * sizes, sizes])) ** -0.5
        floors = np.where(np.arange(len(units)) < n_weights, -means / units / steps, -np.inf)
        found = minimize(
            lambda scaled: ((both := cost(steps * scaled))[0], steps * both[1]),
            np.zeros(len(units)),
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([floors, np.full(len(units), np.inf)]),
            options={"maxiter": 60, "ftol": 1e-5},
        )
        weights, slopes, offsets = (part.astype(np.float32) for part in parts(steps * found.x))
        return replace(self, weights=weights * (weights > 1e-6), slopes=slopes, offsets=offsets)


def best_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Those that maximise the expected micro-F1 plus MACRO_PART times the macro-F1 on these rows.

    Adding a tag of probability p changes an F1 of F = 2 hits / D by (2 p - F) / D. So a tag's threshold is the mean of
    half the micro-F1 and half its own F1, weighted by 1 / D and MACRO_PART / (tags * its own D).
    """
    n_tags = probabilities.shape[1]
    levels = np.minimum(np.sqrt(probabilities) * N_LEVELS, N_LEVELS - 1).astype(np.intp) + N_LEVELS * np.arange(n_tags)
    histograms = (np.bincount(levels.ravel(), part, N_LEVELS * n_tags) for part in (None, probabilities.ravel()))
    chosen, hits = (np.cumsum(one.reshape(n_tags, -1)[:, ::-1], axis=1)[:, ::-1] for one in histograms)
    scores = 2 * hits / (chosen + hits[:, :1] + 1e-9)
    own = np.arange(n_tags)

    def settled(thresholds: np.ndarray) -> tuple[float, np.ndarray]:
        for _ in range(THRESHOLD_ROUNDS):
            level = np.minimum(np.sqrt(thresholds) * N_LEVELS, N_LEVELS - 1).round().astype(np.intp)
            sizes = chosen[own, level] + hits[:, 0] + 1e-9
            micro, pulls = 2 * hits[own, level].sum() / sizes.sum(), MACRO_PART / (n_tags * sizes)
            ideal = (micro / sizes.sum() + scores[own, level] * pulls) / (1 / sizes.sum() + pulls) / 2
            thresholds = (thresholds + ideal) / 2
        return micro + MACRO_PART * scores[own, level].mean(), thresholds

    # From each tag's own best, many rare tags could settle on flooding every row.
    common = (2 * hits.sum(axis=0) / (chosen.sum(axis=0) + hits[:, 0].sum() + 1e-9)).max()
    found = map(settled, (scores.max(axis=1) / 2, np.full(n_tags, common / 2)))
    return np.maximum(max(found, key=lambda pair: pair[0])[1], 1e-3).astype(np.float32)


def _shapes(values: np.ndarray, standardised: np.ndarray) -> list[np.ndarray]:
    """Of the members' mean: its long tail compressed, its raw size, and how far it trails the row's best tag."""
    return [np.arcsinh(standardised), 4 * values, 4 * (values - values.max(axis=1, keepdims=True))]


def _pairs(truth: np.ndarray, scores: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Some rows and tags, and how many pairs each stands for."""
    rate = min(MOST_PAIRS / 2 / truth.size, 1)
    certain = (truth > 0) | (scores >= np.quantile(scores[:: truth.size // 2**18 + 1], 1 - rate))
    drawn = certain | (np.random.default_rng(0).random(truth.shape, np.float32) < rate)
    return np.nonzero(drawn), np.where(certain[drawn], 1, 1 / rate)


def _platt(logits: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """A slope and an offset, pulled toward leaving the logits as they are."""
    design, start = np.column_stack([logits, np.ones(len(logits))]), np.array([1.0, 0.0])
    fitted, pull = start, np.diag([8.0, 2.0])
    for _ in range(30):
        chances = special.expit(design @ fitted)
        curvature = design.T * np.maximum(chances * (1 - chances), 0.02) @ design + pull
        fitted = fitted - np.linalg.solve(curvature, (chances - right) @ design + pull @ (fitted - start))
    return max(float(fitted[0]), 0.05), float(fitted[1])
