"""Text as the vectors of a sentence-embedding model, through Sentence Transformers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.arrays import Matrix, spans
from sslspark.data.blocks import TableBlock, count_true, where
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.features.text import joined_text

TEXTS_AT_ONCE = 8192
# A process has one copy of the model, whose tokenizer takes one caller at a time and whose products use every core.
_IN_USE = Lock()


@dataclass(frozen=True)
class EmbeddedText:
    """Vectors of length 1. Each process loads the model itself, so only its name or folder is stored."""

    names: tuple[str, ...]
    model: str
    n_features: int
    sparse: bool  # an empty sparse row is how a row says that it has no features

    @classmethod
    def fit(cls, blocks: Blocks[TableBlock], names: Sequence[str], model: str) -> "EmbeddedText":
        has_blanks = blocks.map(lambda block: count_true(pc.equal(joined_text(block, names), ""))).sum() > 0
        if Path(model).expanduser().is_dir():
            model = str(Path(model).expanduser().resolve())
        return cls(tuple(names), model, _encode(model, ["text"]).shape[1], has_blanks)

    def transform(self, block: TableBlock) -> Matrix:
        texts = joined_text(block, self.names).dictionary_encode()
        vectors = np.zeros((len(texts.dictionary), self.n_features), np.float32)
        filled = where(pc.not_equal(texts.dictionary, ""))
        for span in spans(len(filled), TEXTS_AT_ONCE):
            vectors[filled[span]] = _encode(self.model, texts.dictionary.take(filled[span]).to_pylist())
        rows = vectors[texts.indices.to_numpy()]
        return sp.csr_matrix(rows) if self.sparse or len(filled) < len(vectors) else rows


def _encode(model: str, texts: list[str]) -> np.ndarray:
    with _IN_USE:
        return _load(model).encode(texts, normalize_embeddings=True, show_progress_bar=False)


@lru_cache(maxsize=1)
def _load(model: str) -> Any:
    if (Path(model).is_absolute() or model.startswith((".", "~"))) and not Path(model).is_dir():
        raise InputError(f"there is no model folder {model} (`embed`); on Spark, every executor needs it")
    if not find_spec("sentence_transformers"):
        raise InputError("`embed` needs sentence-transformers; install sslspark with its [embed] extra")
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(model, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model {model!r} (`embed`): {' '.join(str(error).split())[:300]}") from error
