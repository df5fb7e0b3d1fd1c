"""The classes' names and descriptions, as features that a row's can be compared with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from sslspark.arrays import Matrix, scale_rows, unit_length
from sslspark.data.blocks import TableBlock
from sslspark.data.layout import Supplemented
from sslspark.features.embedding import EmbeddedText
from sslspark.features.featurizers import Featurizer, parts_of
from sslspark.features.supplement import Supplement
from sslspark.features.text import WeightedTerms

# An encoder reads a bare word less as a topic than it does a sentence.
TEMPLATES = ("{}", "This is about {}.", "Topic: {}")


def name_features(featurizer: Featurizer, wordings: Sequence[str]) -> Matrix | None:
    """CSR, with a row for each class; it is empty for one without a wording. None if the features hold no text."""
    parts, named = parts_of(featurizer), np.array(list(map(bool, wordings)), bool)
    text = next((part for part in parts if isinstance(part, EmbeddedText | WeightedTerms)), None)
    if text is None or not named.any():
        return None

    reader = _exact(text)

    def features(template: str) -> Matrix:
        return sp.csr_matrix(reader.transform(_block([template.format(wording) for wording in wordings], text.names)))

    if isinstance(text, WeightedTerms):
        own = features("{}")
    else:
        vectors = unit_length(sum(map(features, TEMPLATES))).toarray()
        # What all the names share says nothing about the class.
        own = sp.csr_matrix(unit_length(vectors - vectors[named].mean(axis=0) * (named.sum() > 1)))
    own = scale_rows(own, named)
    start = sum(part.n_features for part in parts[: [part is text for part in parts].index(True)])
    return sp.csr_matrix((own.data, own.indices + start, own.indptr), (len(named), featurizer.n_features))


def name_examples(featurizer: Featurizer, supplement: Supplement | None, wordings: Sequence[str]) -> Any:
    """The inputs of a row for each class, whose text is its wording. None unless rows are nothing but text."""
    if not isinstance(featurizer, EmbeddedText | WeightedTerms) or not any(wordings):
        return None
    # An empty text would make an encoder's rows sparse, unlike the corpus's.
    block = _block([wording or "." for wording in wordings], featurizer.names)
    X = _exact(featurizer).transform(block)
    return Supplemented(X, supplement.transform(block)) if supplement else X


def _exact(text: EmbeddedText | WeightedTerms) -> EmbeddedText | WeightedTerms:
    """The corpus may never use a name's words."""
    return replace(text, stand_in=None) if isinstance(text, EmbeddedText) else text


def _block(texts: list[str], names: Sequence[str]) -> TableBlock:
    columns = [pa.array(texts), *[pa.nulls(len(texts), pa.string())] * (len(names) - 1)]
    return TableBlock(pa.table(columns, list(names)), 0)
