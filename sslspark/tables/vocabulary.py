"""Less confidence for a text whose words the corpus hardly uses.

A text's features have length 1 however few of its words are known, so no method can see this for itself.
"""

from dataclasses import dataclass

import numpy as np

from sslspark.arrays import groups
from sslspark.corpus import UNLABELED, Corpus
from sslspark.engine import Blocks
from sslspark.methods.fading import LEAST_TRUST, faded
from sslspark.scores import Scores
from sslspark.tables.columns import Block
from sslspark.tables.features import Featurizer, TextAndColumns, Views
from sslspark.tables.text import WeightedTerms

SAMPLE_ROWS = 20_000
UNUSUAL_SHARE = 0.1
FEWEST_LABELS = 3
# Beside other features, the text accounts for only a part of the confidence.
LEAST_TRUST_BESIDE_OTHERS = 0.5


@dataclass(frozen=True)
class Vocabulary:
    terms: WeightedTerms
    usual: np.ndarray  # for each class, the commonness below which a text of it is unusual
    least_trust: float

    @classmethod
    def fit(cls, featurizer: Featurizer, blocks: Blocks[Block], corpus: Corpus) -> "Vocabulary | None":
        """None if the features hold no terms."""
        if (terms := _terms_in(featurizer)) is None:
            return None
        parts = blocks.map(_survey, corpus.labels, terms=terms, rate=SAMPLE_ROWS / corpus.n_rows).collect()
        commonness, y, sampled = map(np.concatenate, zip(*parts, strict=True))
        if not (sampled := sampled & ~np.isnan(commonness)).any():
            return None
        usual = np.full(corpus.n_classes, np.quantile(commonness[sampled], UNUSUAL_SHARE))
        # A small class may have words of its own, such as another language's.
        labelled = np.flatnonzero((y != UNLABELED) & ~np.isnan(commonness))
        for code, rows in groups(y[labelled]):
            if len(rows) >= FEWEST_LABELS:
                usual[code] = min(usual[code], np.quantile(commonness[labelled[rows]], 2 * UNUSUAL_SHARE))
        return cls(terms, usual, LEAST_TRUST if terms is featurizer else LEAST_TRUST_BESIDE_OTHERS)

    def temper(self, block: Block, scores: Scores) -> Scores:
        """Probabilities that fade toward no opinion as a text's commonness falls below the usual."""
        usual = self.usual[scores.winners()[0]]
        shares = np.nan_to_num(self.terms.commonness(block) / np.where(usual > 0, usual, np.nan), nan=1)
        trust = np.clip(shares**2, self.least_trust, 1) * scores.has_evidence
        return Scores(faded(scores.values, trust.astype(scores.values.dtype)), scores.classes)


def _terms_in(featurizer: Featurizer) -> WeightedTerms | None:
    if isinstance(featurizer, Views):
        return next(filter(None, map(_terms_in, featurizer.parts.values())), None)
    text = featurizer.text if isinstance(featurizer, TextAndColumns) else featurizer
    return text if isinstance(text, WeightedTerms) else None


def _survey(block: Block, y: np.ndarray, terms: WeightedTerms, rate: float) -> tuple[np.ndarray, ...]:
    """The commonness and label of the labelled rows and of a random sample, and which are in that sample."""
    sample = block.sample(rate)
    rows = np.union1d(sample, np.flatnonzero(y != UNLABELED))
    return terms.commonness(Block(block.table.select(terms.names).take(rows), 0)), y[rows], np.isin(rows, sample)
