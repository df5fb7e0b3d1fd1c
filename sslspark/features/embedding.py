"""Text as the vectors of a sentence encoder, and which encoder `auto` stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.arrays import Matrix, spans
from sslspark.data.blocks import TableBlock, count_true, where
from sslspark.data.text import joined_text
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.features.encoder import NEEDS_EXTRA, Encoder

TEXTS_AT_ONCE = 8192
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LANGUAGE_SAMPLE, LANGUAGE_CHARACTERS = 400, 400
# Names and code make some English texts look foreign, so a corpus is only taken to be with this share of them.
FOREIGN_SHARE, LEAST_ENGLISH = 0.15, 0.05


@dataclass(frozen=True)
class EmbeddedText:
    """Vectors of length 1. The encoder itself is not stored, only its name and revision."""

    names: tuple[str, ...]
    model: str
    n_features: int
    sparse: bool  # an empty sparse row is how a row says that it has no features
    revision: str | None = None
    prompt: str = ""

    @classmethod
    def fit(cls, blocks: Blocks[TableBlock], names: Sequence[str], model: str, n_rows: int) -> "EmbeddedText":
        n_blanks, sample = blocks.map(_survey, names=names, rate=LANGUAGE_SAMPLE / n_rows).sum()
        encoder = Encoder.fetch(suited_model(sample) if model == "auto" else model)
        n_features = encoder.encode(["text"], encoder.prompt).shape[1]
        encoder.ship(blocks.engine.ship)
        return cls(tuple(names), encoder.model, n_features, n_blanks > 0, encoder.revision, encoder.prompt)

    @property
    def encoder(self) -> Encoder:
        return Encoder(self.model, self.revision)

    def transform(self, block: TableBlock) -> Matrix:
        texts = joined_text(block, self.names).dictionary_encode()
        vectors = np.zeros((len(texts.dictionary), self.n_features), np.float32)
        filled = where(pc.not_equal(texts.dictionary, ""))
        for span in spans(len(filled), TEXTS_AT_ONCE):
            vectors[filled[span]] = self.encoder.encode(texts.dictionary.take(filled[span]).to_pylist(), self.prompt)
        rows = vectors[texts.indices.to_numpy()]
        return sp.csr_matrix(rows) if self.sparse or len(filled) < len(vectors) else rows


def suited_model(texts: Sequence[str]) -> str:
    return MULTILINGUAL if foreign_share(texts) > FOREIGN_SHARE else ENGLISH


def foreign_share(texts: Sequence[str]) -> float:
    """Of the texts, those that are surely not English."""
    if not find_spec("py3langid"):
        raise InputError(NEEDS_EXTRA)
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    rankings = (dict(identifier.rank(text.lower())) for text in texts)
    return sum(odds["en"] < LEAST_ENGLISH * max(odds.values()) for odds in rankings) / max(len(texts), 1)


def _survey(block: TableBlock, names: Sequence[str], rate: float) -> tuple[int, list[str]]:
    """How many texts are blank, and the beginnings of a sample of the others."""
    texts = joined_text(block, names)
    sample = pc.utf8_slice_codeunits(texts.take(block.sample(rate)), 0, LANGUAGE_CHARACTERS)
    return count_true(pc.equal(texts, "")), list(filter(None, sample.to_pylist()))
