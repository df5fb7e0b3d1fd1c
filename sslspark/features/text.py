"""Raw text as TF-IDF features, with a vocabulary learned from the corpus itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.arrays import Frequencies, Matrix, add_frequencies, row_sums, scale_rows, stack_rows, unit_length
from sslspark.data.blocks import TableBlock
from sslspark.data.text import untrimmed_text
from sslspark.engine import Blocks
from sslspark.features.terms import count_grams, count_terms

MOST_TERMS = 1 << 17
VOCABULARY_SAMPLE_ROWS = 200_000


@dataclass(frozen=True)
class WeightedTerms:
    """A term's feature is (1 + log count) log((rows + 1) / rows that hold it), and each row has length 1.

    Without the 1 that is often added to the second factor, words that are everywhere weigh nothing,
    so no language needs a list of them.
    """

    names: tuple[str, ...]
    terms: np.ndarray  # ascending hashes
    weights: np.ndarray
    n_rows: float = 0.0  # that the terms were counted in
    grams: bool = False  # runs of characters in a text's opening; a row is shorter the less of the text they cover

    @classmethod
    def fit(cls, blocks: Blocks[TableBlock], names: Sequence[str], n_rows: int, grams: bool = False) -> "WeightedTerms":
        rate = min(1, VOCABULARY_SAMPLE_ROWS / n_rows)
        terms, counts = blocks.map(_frequencies, names=names, rate=rate, grams=grams).reduce(add_frequencies)
        # A term that only one row holds relates it to no other.
        kept = np.sort(np.argsort(-counts, kind="stable")[: min(MOST_TERMS, np.count_nonzero(counts > 1))])
        counted = float(max(rate * n_rows, counts.max(initial=0)))
        # In a short text the commonest words matter too, as in 'who is' and 'where is'; so grams all weigh the same.
        weights = np.ones(len(kept)) if grams else np.log((counted + 1) / counts[kept])
        return cls(tuple(names), terms[kept], weights.astype(np.float32), counted, grams)

    @property
    def n_features(self) -> int:
        return len(self.terms)

    def transform(self, block: TableBlock) -> Matrix:
        return self.of(untrimmed_text(block, self.names))

    def of(self, texts: pa.Array) -> Matrix:
        runs = [(self._weigh(terms, counts), row_sums(counts)) for terms, counts in _counted(texts, self.grams)]
        X, totals = map(stack_rows, zip(*runs, strict=True))
        return (
            scale_rows(X, np.minimum(totals / np.maximum(pc.utf8_length(texts).to_numpy(), 1), 1) ** 2)
            if self.grams
            else X
        )

    def commonness(self, block: TableBlock) -> np.ndarray:
        """The mean, over each text's terms, of the log of the rows that hold them; NaN for a text without any."""
        parts = []
        for terms, counts in count_terms(untrimmed_text(block, self.names)):
            columns, known = self._find(terms)
            counts.data = 1 + np.log(counts.data)
            totals = row_sums(counts)
            logs = counts @ ((np.log(self.n_rows + 1) - self.weights[columns]) * known)
            parts.append(logs / np.where(totals > 0, totals, np.nan))
        return np.concatenate(parts)

    def _find(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each term's column, and whether it has one."""
        columns = np.minimum(np.searchsorted(self.terms, terms), self.n_features - 1).astype(np.int32)
        return columns, self.terms[columns] == terms

    def _weigh(self, terms: np.ndarray, counts: Matrix) -> Matrix:
        columns, known = self._find(terms)
        weights = self.weights[columns] * known
        values = (1 + np.log(counts.data)) * weights.take(counts.indices)
        shape = (counts.shape[0], self.n_features)
        features = unit_length(sp.csr_matrix((values, columns.take(counts.indices), counts.indptr), shape))
        return features if self.grams else features.tocsc().tocsr()  # the quickest way to sort the indices


def _counted(texts: pa.Array, grams: bool) -> Iterator[tuple[np.ndarray, Matrix]]:
    return count_grams(texts) if grams else count_terms(texts)


def _frequencies(block: TableBlock, names: Sequence[str], rate: float, grams: bool) -> Frequencies:
    texts = untrimmed_text(block, names)
    runs = _counted(texts.take(block.sample(rate)) if rate < 1 else texts, grams)
    return reduce(add_frequencies, ((terms, counts.getnnz(axis=0)) for terms, counts in runs))
