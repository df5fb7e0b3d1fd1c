"""A linear map from a text's terms to its embedding, which stands in for the encoder on most rows of a large corpus."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.arrays import Matrix, commonest_columns, hash_uniform, scale_rows, spans, squared_norms, unit_length
from sslspark.data.blocks import TableBlock, where
from sslspark.data.text import joined_text
from sslspark.engine import Blocks
from sslspark.features.terms import common_words
from sslspark.features.text import WeightedTerms
from sslspark.solvers.linear import conjugate_steps

# The encoder reads this share of the rows, within these limits, and these multiples while the map falls short.
SAMPLE_SHARE, FEWEST_ROWS, MOST_ROWS, GROWTH = 0.04, 5_000, 20_000, (1, 1.5, 2)
CHECKED_ROWS = 500
# The mean cosine between the map's vectors and the encoder's on held-out rows, each less the mean vector. Here the
# map costs under a point of accuracy, and at 0.8 about two.
LEAST_AGREEMENT = 0.88
# So that chance alone does not discard a map that has just passed.
SLACK = 0.01
# The rows about which the map has least to say go to the encoder.
DOUBTFUL_SHARE = 0.02
# Single words are quick to encode, and teach the map those that the sample lacks. They count for less than a text.
WORDS, WORD_WEIGHT, WORD_LENGTH = 8_000, 0.5, 0.3
MOST_TERMS, RIDGE = 24_000, 0.3


@dataclass(frozen=True)
class StandIn:
    terms: WeightedTerms
    weights: np.ndarray  # (terms, features)
    mean: np.ndarray
    least_size: float  # a text whose vector is no further than this from the mean, squared, is doubtful
    agreement: float
    n_encoded: int

    @classmethod
    def fit(
        cls, blocks: Blocks[TableBlock], names: Sequence[str], n_rows: int, encode: Callable[[pa.Array], np.ndarray]
    ) -> "StandIn | None":
        """None if no affordable sample gives a map that agrees with the encoder."""
        size = int(np.clip(SAMPLE_SHARE * n_rows, FEWEST_ROWS, MOST_ROWS))
        rate = (size * GROWTH[-1] + CHECKED_ROWS) / n_rows
        drawn = _drawn(blocks, names, rate)
        texts = drawn.take(where(pc.not_equal(drawn, ""))).unique()
        if 2 * len(texts) < len(drawn) or len(texts) <= 2 * CHECKED_ROWS:  # so many copies leave little to encode
            return None
        texts = texts.take(np.argsort(hash_uniform(np.arange(len(texts)), 0)))
        if not (terms := WeightedTerms.fit(blocks, names, n_rows)).n_features:
            return None
        words, vectors = common_words(texts, WORDS), encode(texts[: CHECKED_ROWS + size])
        taught = words, encode(words)
        for factor in GROWTH:
            if len(more := texts[len(vectors) : CHECKED_ROWS + int(size * factor)]):
                vectors = np.vstack([vectors, encode(more)])
            if (found := cls._checked(terms, texts[: len(vectors)], vectors, *taught)).agreement >= LEAST_AGREEMENT:
                return found
        return None

    @classmethod
    def _checked(
        cls, terms: WeightedTerms, texts: pa.Array, vectors: np.ndarray, words: pa.Array, word_vectors: np.ndarray
    ) -> "StandIn":
        """Fitted by ridge regression to all but the first texts, and checked on those."""
        known = commonest_columns(sp.vstack([terms.of(texts), terms.of(words)], "csr"), MOST_TERMS)
        terms, mean = replace(terms, terms=terms.terms[known], weights=terms.weights[known]), vectors.mean(axis=0)
        X: Matrix = sp.vstack([terms.of(texts[CHECKED_ROWS:]), WORD_WEIGHT * terms.of(words)], "csr")
        targets = np.vstack([vectors[CHECKED_ROWS:] - mean, WORD_LENGTH * (word_vectors - word_vectors.mean(axis=0))])
        weights = _ridge(X, targets)
        mapped = terms.of(texts[:CHECKED_ROWS]) @ weights
        least = np.quantile(squared_norms(mapped), DOUBTFUL_SHARE)
        return cls(terms, weights, mean, float(least), _agreement(mapped, vectors[:CHECKED_ROWS] - mean), len(texts))

    def checked_again(
        self, blocks: Blocks[TableBlock], n_rows: int, encode: Callable[[pa.Array], np.ndarray]
    ) -> "StandIn | None":
        """On a sample of a later corpus. None if that has drifted from the words that the map knows."""
        drawn = _drawn(blocks, self.terms.names, CHECKED_ROWS / n_rows)
        if len(texts := drawn.take(where(pc.not_equal(drawn, "")))) == 0:
            return None
        agreement = _agreement(self.terms.of(texts) @ self.weights, encode(texts) - self.mean)
        return replace(self, agreement=agreement) if agreement >= LEAST_AGREEMENT - SLACK else None

    def vectors(self, texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Of length 1, and which of them are doubtful."""
        X, vectors = self.terms.of(texts), np.empty((len(texts), len(self.mean)), np.float32)
        doubtful = np.empty(len(texts), bool)
        for span in spans(len(texts), 1024):
            mapped = X[span] @ self.weights
            vectors[span], doubtful[span] = unit_length(mapped + self.mean), squared_norms(mapped) <= self.least_size
        return vectors, doubtful


def _drawn(blocks: Blocks[TableBlock], names: Sequence[str], rate: float) -> pa.Array:
    return pa.concat_arrays(blocks.map(lambda block: joined_text(block, names).take(block.sample(rate))).collect())


def _agreement(mapped: np.ndarray, encoded: np.ndarray) -> float:
    return float(np.vdot(unit_length(mapped), unit_length(encoded))) / len(mapped)


def _ridge(X: Matrix, targets: np.ndarray) -> np.ndarray:
    """Common and rare terms are first brought to one scale, so that a few steps serve both."""
    scales = ((squared_norms(X.T) + RIDGE) ** -0.5).astype(np.float32)
    transposed, penalties = scale_rows(X.T.tocsr(), scales), RIDGE * scales[:, None] ** 2
    X = transposed.T.tocsr()
    return scales[:, None] * conjugate_steps(lambda v: transposed @ (X @ v) + penalties * v, transposed @ targets)
