"""Text as the vectors of a sentence encoder, and which encoder `auto` stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.arrays import Matrix, even_starts, spans, to_dense
from sslspark.data.blocks import TableBlock, count_true
from sslspark.data.text import joined_text
from sslspark.engine import Blocks, Engine
from sslspark.errors import InputError
from sslspark.features.encoder import NEEDS_EXTRA, Encoder
from sslspark.features.stand_in import StandIn

TEXTS_AT_ONCE = 8192
LARGE_ROWS = 100_000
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
    stand_in: StandIn | None = None

    @classmethod
    def fit(
        cls, blocks: Blocks[TableBlock], names: Sequence[str], model: str, n_rows: int, exact: bool = True
    ) -> "EmbeddedText":
        """Unless it must be `exact`, the encoder of `auto` reads only a part of a large corpus."""
        n_blanks, sample = blocks.map(_survey, names=names, rate=LANGUAGE_SAMPLE / n_rows).sum()
        encoder = Encoder.fetch(suited_model(sample) if model == "auto" else model)
        n_features = encoder.encode(["text"], encoder.prompt).shape[1]
        encoder.ship(blocks.engine.ship)
        fitted = cls(tuple(names), encoder.model, n_features, n_blanks > 0, encoder.revision, encoder.prompt)
        if exact or model != "auto" or n_rows <= LARGE_ROWS:
            return fitted
        return replace(fitted, stand_in=StandIn.fit(blocks, names, n_rows, partial(fitted._shared_out, blocks.engine)))

    @property
    def encoder(self) -> Encoder:
        return Encoder(self.model, self.revision)

    def carried_to(self, blocks: Blocks[TableBlock], model: str, n_rows: int) -> "EmbeddedText | None":
        """For a later corpus, whose rows are to get the vectors that the fitted ones would; or None."""
        today = self.fit(blocks, self.names, model, n_rows)
        if today.encoder != self.encoder:
            return None
        if not self.stand_in:
            return today
        stand_in = self.stand_in.checked_again(blocks, n_rows, partial(self._shared_out, blocks.engine))
        return replace(today, stand_in=stand_in) if stand_in else None

    def transform(self, block: TableBlock) -> Matrix:
        texts = joined_text(block, self.names).dictionary_encode()
        distinct = texts.dictionary
        filled = pc.not_equal(distinct, "").to_numpy(zero_copy_only=False)
        if self.stand_in:
            vectors, doubtful = self.stand_in.vectors(distinct)
            vectors[~filled] = 0
        else:
            vectors, doubtful = np.zeros((len(distinct), self.n_features), np.float32), filled
        chosen = np.flatnonzero(filled & doubtful)
        vectors[chosen] = self._encoded(distinct.take(chosen))
        rows = vectors[texts.indices.to_numpy()]
        return rows if filled.all() and not self.sparse else sp.csr_matrix(rows)

    def _encoded(self, texts: pa.Array) -> np.ndarray:
        vectors = np.empty((len(texts), self.n_features), np.float32)
        for span in spans(len(texts), TEXTS_AT_ONCE):
            vectors[span] = self.encoder.encode(texts[span].to_pylist(), self.prompt)
        return vectors

    def _shared_out(self, engine: Engine, texts: pa.Array) -> np.ndarray:
        """On a cluster, each core encodes some."""
        starts = even_starts(len(texts), engine.cores if engine.distributed else 1)
        with engine.scope():
            parts = engine.scatter([texts.take(np.arange(start, stop)) for start, stop in pairwise(starts)])
            return np.concatenate(parts.map(self._encoded).collect())


class Recalled:
    """One block's featurizer of text, which already has the vectors of the `known` rows."""

    def __init__(self, text: EmbeddedText, known: np.ndarray, vectors: Matrix) -> None:
        self.text, self.known, self.vectors = text, known, vectors

    @property
    def n_features(self) -> int:
        return self.text.n_features

    def transform(self, block: TableBlock) -> Matrix:
        rows = np.empty((len(block), self.n_features), np.float32)
        rows[self.known] = to_dense(self.vectors)
        if len(fresh := np.flatnonzero(~self.known)):
            rows[fresh] = to_dense(self.text.transform(TableBlock(block.table.select(self.text.names).take(fresh), 0)))
        return sp.csr_matrix(rows) if self.text.sparse else rows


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
