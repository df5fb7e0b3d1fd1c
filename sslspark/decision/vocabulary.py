"""Less confidence for a text whose words the corpus hardly uses.

A text's features have length 1 however few of its words are known, so no method can see this for itself.
"""

from dataclasses import dataclass

import numpy as np

from sslspark.arrays import groups, normalised
from sslspark.corpus import Corpus
from sslspark.data.blocks import TableBlock
from sslspark.decision.novelty import MOST_NOVELTY, faded
from sslspark.engine import Blocks
from sslspark.features.featurizers import Featurizer, parts_of
from sslspark.features.text import WeightedTerms
from sslspark.scores import UNLABELED, Scores

SAMPLE_ROWS = 20_000
UNUSUAL_SHARE = 0.1
FEWEST_LABELS = 3
# Beside other features, the text accounts for only a part of the confidence.
MOST_NOVELTY_BESIDE_OTHERS = 0.5


@dataclass(frozen=True)
class Vocabulary:
    terms: WeightedTerms
    usual: np.ndarray  # for each class, the commonness below which a text of it is unusual
    most_novelty: float
    keeps_zeros: bool = False  # they stand for classes that are ruled out, as by a coarse label

    @classmethod
    def fit(cls, featurizer: Featurizer, blocks: Blocks[TableBlock], corpus: Corpus) -> "Vocabulary | None":
        """None if the features hold no terms."""
        if not (terms := next((part for part in parts_of(featurizer) if isinstance(part, WeightedTerms)), None)):
            return None
        parts = blocks.map(_survey, corpus.supervision.labels, terms=terms, rate=SAMPLE_ROWS / corpus.n_rows).collect()
        commonness, y, drawn = map(np.concatenate, zip(*parts, strict=True))
        if not (drawn := drawn & ~np.isnan(commonness)).any():
            return None
        usual = np.full(corpus.n_classes, np.quantile(commonness[drawn], UNUSUAL_SHARE))
        # A small class may have words of its own, such as another language's.
        labelled = np.flatnonzero((y != UNLABELED) & ~np.isnan(commonness))
        for code, rows in groups(y[labelled]):
            if len(rows) >= FEWEST_LABELS:
                usual[code] = min(usual[code], np.quantile(commonness[labelled[rows]], 2 * UNUSUAL_SHARE))
        most = MOST_NOVELTY if terms is featurizer else MOST_NOVELTY_BESIDE_OTHERS
        return cls(terms, usual, most, keeps_zeros=corpus.supervision.weak is not None)

    def temper(self, block: TableBlock, scores: Scores) -> Scores:
        """Probabilities that fade toward uniform as a text's commonness falls below the usual."""
        usual = self.usual[scores.winners()[0]]
        shares = np.nan_to_num(self.terms.commonness(block) / np.where(usual > 0, usual, np.nan), nan=1)
        novelty = np.where(scores.has_evidence, np.clip(1 - shares**2, 0, self.most_novelty), 1)
        values = faded(scores.values, novelty)
        return Scores(normalised(values * (scores.values > 0)) if self.keeps_zeros else values, scores.classes)


def _survey(block: TableBlock, y: np.ndarray, terms: WeightedTerms, rate: float) -> tuple[np.ndarray, ...]:
    """The commonness and label of the labelled rows and of a random sample, and which are in that sample."""
    sample = block.sample(rate)
    rows = np.union1d(sample, np.flatnonzero(y != UNLABELED))
    return terms.commonness(TableBlock(block.table.select(terms.names).take(rows), 0)), y[rows], np.isin(rows, sample)
