"""The map that stands in for the encoder, against encoders whose vectors are known."""

import numpy as np
import pyarrow as pa
import pytest

import sslspark
from sslspark.arrays import unit_length
from sslspark.data.ids import hash_ids
from sslspark.features.encoder import Encoder

RNG = np.random.default_rng(0)
WORDS = ["".join(letters) for letters in RNG.choice(list("abcdefghij"), (200, 7))]
TRUTH = np.arange(4000) % 2
TEXTS = [" ".join(RNG.choice(WORDS[80 * label : 80 * label + 120], 8, replace=False)) for label in TRUTH]
TABLE = pa.table({"text": TEXTS, "label": pa.array(TRUTH, mask=np.arange(4000) >= 40)})
MEANINGS = dict(zip(WORDS, RNG.normal(size=(200, 16)) + np.linspace(-1, 1, 200)[:, None], strict=True))


def sum_of_words(text):
    return sum(MEANINGS.get(word, np.ones(16)) for word in text.split())


def unrelated_to_words(text):
    return np.random.default_rng(hash_ids(pa.array([text]))).normal(size=16)


@pytest.fixture
def encoded(monkeypatch):
    """Installs an encoder, and gives the list of the texts that it reads."""
    monkeypatch.setattr("sslspark.features.embedding.LARGE_ROWS", 1000)
    monkeypatch.setattr("sslspark.features.embedding.suited_model", lambda _: "sentence-transformers/all-MiniLM-L6-v2")
    monkeypatch.setattr("sslspark.features.stand_in.FEWEST_ROWS", 600)

    def install(vector_of):
        def encode(self, texts, prompt):
            read.extend(texts)
            return unit_length(np.float32(list(map(vector_of, texts))))

        read = []
        monkeypatch.setattr(Encoder, "encode", encode)
        return read

    return install


def test_the_encoder_reads_a_sample_and_the_doubtful_rows(encoded, tmp_path):
    read = encoded(sum_of_words)
    run = sslspark.fit(TABLE, "self-training", embed="auto", save_model=tmp_path / "model")
    assert len(read) < 1500
    assert run.summary["encoder"]["stand_in"] == {"rows": 1100, "agreement": pytest.approx(1, abs=0.02)}
    assert (run.table["prediction"].to_numpy() == TRUTH).mean() > 0.95
    read.clear()
    again = sslspark.predict(tmp_path / "model", pa.table({"text": [*TEXTS[40:60], "unheard of", ""]}))
    assert again["prediction"][:20].to_pylist() == run.table["prediction"][40:60].to_pylist()
    assert "unheard of" in read
    assert again["label_source"][-1].as_py() == "none"


def test_a_map_that_fails_its_check_is_not_used(encoded):
    read = encoded(unrelated_to_words)
    assert "stand_in" not in sslspark.fit(TABLE, "self-training", embed="auto").summary["encoder"]
    assert set(TEXTS) <= set(read)


def test_a_named_model_and_the_embed_command_read_every_row(encoded):
    read = encoded(sum_of_words)
    sslspark.label(TABLE, "self-training", embed="sentence-transformers/all-MiniLM-L6-v2")
    sslspark.embed(TABLE, embed="auto")
    assert read.count(TEXTS[-1]) == 2
    assert len(read) >= 8000


def test_stages_keep_a_map_until_the_words_or_the_language_have_drifted(encoded, tmp_path, monkeypatch):
    def day(texts):
        summary = sslspark.fit(
            TABLE.set_column(0, "text", [texts]), "self-training", embed="auto", stages=tmp_path
        ).summary
        return summary["stages"]["features"].partition(":")[0]

    encoded(lambda text: sum_of_words(text.replace("z", "")))
    assert day(TEXTS) == "computed"
    assert day([*TEXTS[1:], TEXTS[0] + " " + WORDS[0]]) == "updated"
    drifted = [" ".join("z" * (row % 3 == 0) + word for word in text.split()) for row, text in enumerate(TEXTS)]
    assert day(drifted) == "computed"
    monkeypatch.setattr("sslspark.features.embedding.suited_model", lambda _: "Xenova/all-MiniLM-L6-v2")
    assert day(drifted[::-1]) == "computed"
