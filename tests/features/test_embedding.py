"""`--embed`, with a real sentence-embedding model, which is downloaded once."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sslspark import InputError, fit, label, predict
from sslspark.cli import main
from sslspark.features.embedding import ENGLISH, MULTILINGUAL, suited_model
from sslspark.features.encoder import Encoder, _fetched
from sslspark.persistence.model import TableModel
from tests.runs import texts
from tests.support import CONNECT, SPARK

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# No two share a word, so only a model of their meaning can group them.
ANIMALS = ["small puppy", "barking dogs", "sleepy kitten", "pet cat"]
MONEY = ["bank loan", "mortgage rates", "credit debt", "borrowing money"]
TABLE = pa.table({"text": [*ANIMALS, *MONEY, " "], "label": ["animal", *[None] * 6, "money", None]})
EXPECTED = ["animal"] * 4 + ["money"] * 4 + [None]


def test_a_model_by_name_groups_texts_by_meaning():
    assert label(TABLE, "spreading", embed=MODEL, n_neighbors=2, partitions=3)["prediction"].to_pylist() == EXPECTED


@pytest.mark.long
def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot load the model"):
        label(TABLE, embed=tmp_path)


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(_fetched(Encoder(MODEL), "*"), tmp_path / "saved"))


def test_the_vectors_are_those_of_an_independent_export(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    rows = [*ANIMALS, *MONEY, "a long text about money " * 80, *ANIMALS]
    pq.write_table(pa.table({"body": rows}), "in.parquet")
    assert main(["embed", "in.parquet", "--output=out.parquet", "--text-col=body", "--embed=saved"]) == 0
    ours = np.array(pq.read_table("out.parquet")["features"].to_pylist())
    exported = Encoder.fetch("Xenova/all-MiniLM-L6-v2").encode(rows, "")
    np.testing.assert_allclose(ours[:8], exported[:8], atol=1e-5)
    assert ours[8] @ exported[8] > 0.9  # they cut a long text at other lengths
    np.testing.assert_array_equal(ours[:4], ours[9:])


def test_a_vector_does_not_depend_on_the_other_texts():
    encoder = Encoder.fetch(MODEL)
    np.testing.assert_allclose(encoder.encode(ANIMALS + MONEY, "")[:1], encoder.encode(ANIMALS[:1], ""), atol=1e-6)


def test_auto_records_its_encoder_and_needs_no_pytorch(tmp_path):
    code = (
        "import sys, sslspark, tests.features.test_embedding as t;"
        f"sslspark.fit(t.TABLE, embed='auto', save_model={str(tmp_path / 'model')!r});"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
    featurizer = TableModel.load(tmp_path / "model").featurizer
    assert (featurizer.model, featurizer.prompt) == (MODEL, "") and re.fullmatch("[0-9a-f]{40}", featurizer.revision)
    assert predict(tmp_path / "model", pa.table({"text": ["hound"]}))["prediction"].to_pylist() == ["animal"]


@pytest.mark.parametrize(
    ("texts", "model"),
    [
        (["where is my card", "NullPointerException in my servlet", "thx c u 2moro", "I want a refund"], ENGLISH),
        (["donde esta mi tarjeta", "quiero cancelar el pedido", "no funciona"], MULTILINGUAL),
        (["where is my card", "I want a refund", "Ich möchte mein Konto löschen"], MULTILINGUAL),
        (["大秦铁路底部启动"], MULTILINGUAL),
    ],
)
def test_auto_follows_the_language(texts, model):
    assert suited_model(texts) == model


def test_a_model_folder_that_changed_is_refused(folder):
    fit(TABLE, embed=folder).model.save(folder.parent / "model")
    (folder / "tokenizer.json").write_text((folder / "tokenizer.json").read_text() + " ")
    code = f"predict {folder.parent / 'model'} {folder.parent / 'new.csv'} --output={folder.parent / 'out.csv'}"
    (folder.parent / "new.csv").write_text("text\nhound\n")
    done = subprocess.run([sys.executable, "-m", "sslspark", *code.split()], capture_output=True, text=True)
    assert done.returncode == 2 and "has changed since the fit" in done.stderr


def test_class_names_alone_label_by_meaning():
    run = fit(TABLE.select(["text"]), embed="auto", classes={"animal": "pets", "money": None})
    assert run.table["prediction"].to_pylist() == EXPECTED
    assert "most like this class's name" in run.explain([1])["because"][0].as_py()


def test_a_run_on_terms_mentions_the_encoder():
    assert repr(fit(texts()[0])).count("embed='auto'") == 1
    assert "embed=" not in repr(fit(TABLE, embed="auto"))


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_the_executors_get_the_model_from_the_driver(kind, folder, request, monkeypatch):
    """The folder is gone by the time that they encode."""
    session, ship = request.getfixturevalue(kind), Encoder.ship
    monkeypatch.setattr(Encoder, "ship", lambda *arguments: (ship(*arguments), shutil.rmtree(folder)))
    frame = session.createDataFrame(TABLE.to_pylist(), "text string, label string")
    rows = label(frame, "spreading", embed=folder, n_neighbors=2, partitions=1).collect()
    assert {row.text: row.prediction for row in rows} == dict(zip(TABLE["text"].to_pylist(), EXPECTED, strict=True))
