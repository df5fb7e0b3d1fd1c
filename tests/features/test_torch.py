"""Against Sentence Transformers, which `make test-torch` installs."""

import numpy as np
import pyarrow as pa
import pytest
from sentence_transformers import SentenceTransformer

import sslspark
from sslspark.features.embedding import ENGLISH, MULTILINGUAL

TEXTS = ["Where is my card?", "Ich möchte mein Konto löschen", "铁路运输", "a long text " * 300, "x"]


@pytest.mark.parametrize(
    ("model", "prompt"),
    [
        (ENGLISH, None),
        (MULTILINGUAL, None),
        ("intfloat/e5-small-v2", "query: "),
        ("sentence-transformers/all-mpnet-base-v2", None),  # no BERT
    ],
)
def test_the_vectors_are_those_of_sentence_transformers(model, prompt):
    vectors = sslspark.embed(pa.table({"text": TEXTS}), embed=model)["features"].to_pylist()
    expected = SentenceTransformer(model).encode(TEXTS, prompt=prompt, normalize_embeddings=True)
    np.testing.assert_allclose(vectors, expected, atol=1e-4)


def test_a_folder_that_it_saved_is_read(tmp_path):
    (model := SentenceTransformer(ENGLISH)).save(str(tmp_path), create_model_card=False)
    vectors = sslspark.embed(pa.table({"text": TEXTS}), embed=tmp_path)["features"].to_pylist()
    np.testing.assert_allclose(vectors, model.encode(TEXTS), atol=1e-4)
