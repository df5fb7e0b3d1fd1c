"""`--embed`, with a real sentence-embedding model, which is downloaded once."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sslspark import InputError, label
from sslspark.cli import main

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# No two share a word, so only a model of their meaning can group them.
ANIMALS = ["small puppy", "barking dogs", "sleepy kitten", "pet cat"]
MONEY = ["bank loan", "mortgage rates", "credit debt", "borrowing money"]
TABLE = pa.table({"text": [*ANIMALS, *MONEY, " "], "label": ["animal", *[None] * 6, "money", None]})
EXPECTED = ["animal"] * 4 + ["money"] * 4 + [None]


@pytest.fixture(scope="module")
def model():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MODEL)


def test_a_model_by_name_groups_texts_by_meaning():
    assert label(TABLE, "spreading", embed=MODEL, n_neighbors=2, partitions=3)["prediction"].to_pylist() == EXPECTED


def test_embed_writes_the_vectors_of_a_model_in_a_folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("saved", create_model_card=False)
    rows = ANIMALS + MONEY + ANIMALS
    pq.write_table(pa.table({"body": rows}), "in.parquet")
    assert main(["embed", "in.parquet", "--output=out.parquet", "--text-col=body", "--embed=saved"]) == 0
    np.testing.assert_allclose(pq.read_table("out.parquet")["features"].to_pylist(), model.encode(rows), atol=1e-5)


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot load the model"):
        label(TABLE, embed=tmp_path)


def test_sparks_workers_load_the_model(spark):
    frame = spark.createDataFrame(TABLE.to_pylist(), "text string, label string")
    rows = label(frame, "spreading", embed=MODEL, n_neighbors=2, partitions=1).collect()
    assert {row.text: row.prediction for row in rows} == dict(zip(TABLE["text"].to_pylist(), EXPECTED, strict=True))
