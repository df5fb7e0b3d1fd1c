"""Raw text and ordinary columns as features."""

import math
import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from sslspark import InputError, label
from sslspark.arrays import stack_rows, to_dense
from sslspark.cli import main
from sslspark.data.columns import Columns
from sslspark.engine import LocalEngine
from sslspark.features import terms
from sslspark.io.frames import split_table
from sslspark.log import RunLog
from sslspark.pipeline import represent
from sslspark.table_corpus import Inputs
from tests.support import CONNECT, SPARK, hide

TRUTH = np.arange(120) % 2
LABELS = pa.array(TRUTH, mask=hide(TRUTH, 3) < 0)
TOPICS = {
    "latin": (" ", "goal match team player coach season", "bank loan price market trade stock"),
    "cyrillic": (" ", "футбол команда тренер мяч победа чемпион", "кредит деньги цена биржа доход налог"),
    "devanagari": (" ", "खेल टीम मैच गेंद जीत कप्तान", "बैंक पैसा कीमत बाज़ार ऋण व्यापार"),
    "han": ("", "足球 比赛 教练 冠军 运动 选手", "银行 贷款 价格 市场 股票 经济"),
    "thai": ("", "ฟุตบอล กีฬา ทีม แข่ง ชนะ โค้ช", "ธนาคาร เงิน ราคา ตลาด หุ้น ภาษี"),
    "emoji": ("", "⚽ 🏀 🏈 🎾 🏐 🏓", "💰 💵 💳 🏦 📈 📉"),
}


def texts(script="latin"):
    space, *topics = TOPICS[script]
    rng = np.random.default_rng(0)
    return [space.join(rng.choice(topics[topic].split(), 5)) for topic in TRUTH]


def features(table, engine=None, **columns):
    with engine or LocalEngine(3) as engine:
        inputs = Inputs(Columns(**columns), for_labelling=False)
        corpus = represent(split_table(engine, table), inputs, RunLog()).corpus
        return to_dense(stack_rows([rows.X for rows in corpus.blocks.collect()]))


def predictions(table, **options):
    return label(pa.table({**table, "label": LABELS}), "spreading", **options)["prediction"].to_pylist()


@pytest.mark.parametrize("script", TOPICS)
def test_text_is_found_without_a_flag_in_any_script(script):
    assert predictions({"text": texts(script), "other": ["x"] * 120}, partitions=3) == TRUTH.tolist()


def test_weights_follow_the_documented_formula(monkeypatch):
    monkeypatch.setattr(terms, "CHARACTERS_AT_ONCE", 100)
    rows = [*texts(), "Players, PLAYED; \uff47\uff4f\uff41\uff4c\0once", "stop pots", "spot stop"]
    words = ["".join(c if c.isalnum() else " " for c in unicodedata.normalize("NFKC", row).lower()) for row in rows]
    bags = [Counter(term for word in row.split() for term in (word, word[:5] + "*")) for row in words]
    held = Counter(term for bag in bags for term in bag)
    idf = {term: math.log((len(rows) + 1) / count) for term, count in held.items() if count > 1}
    expected = np.array([[(1 + math.log(bag[t])) * idf[t] if bag[t] else 0 for t in idf] for bag in bags])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    found = features({"text": rows})
    assert found.shape == expected.shape
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-5)


@given(st.lists(st.text(), min_size=1, max_size=5))
def test_a_texts_terms_do_not_depend_on_its_neighbours(rows):
    def bags(some):
        ((hashes, counts),) = terms.count_terms(pa.array(some, pa.large_string()))
        return [dict(zip(hashes[row.indices], row.data, strict=True)) for row in counts]

    assert bags(rows) == [bags([row])[0] for row in rows]


@pytest.mark.parametrize("method", ["auto", "spreading"])
@pytest.mark.parametrize("n_rare", [0, 600])
def test_empty_text_gets_no_label(method, n_rare):
    rows = [
        f"{text} {' '.join(f'{word}x' for word in range(row, n_rare, 60))}" for row, text in enumerate(texts()[:60])
    ]
    table = pa.table({"text": [*rows, *rows, None, "", " \n", "?!"], "label": [*LABELS.to_pylist(), *[None] * 3, 1]})
    result = label(table, method, partitions=2)
    assert result["prediction"].to_pylist()[-4:] == [None, None, None, 1]
    assert result["confidence"].to_pylist()[-4:] == [0, 0, 0, 1]
    assert result["prediction"][:120].null_count == 0


def test_several_text_columns_are_read_together():
    title = [text if row % 4 < 2 else None for row, text in enumerate(texts())]
    body = [None if first else text for first, text in zip(title, texts(), strict=True)]
    frame = pd.DataFrame({"title": title, "body": body, "label": LABELS.to_pandas()})
    assert label(frame, text_col=["title", "body"])["prediction"].tolist() == TRUTH.tolist()


def test_text_and_columns_each_tell_classes_apart():
    size = np.arange(120) // 60
    truth = 2 * size + TRUTH
    table = pa.table({"text": texts(), "size": 1000 * size, "label": pa.array(truth, mask=hide(truth, 4) < 0)})
    found = label(table, "spreading", text_col="text", feature_cols="size")["prediction"]
    assert found.to_pylist() == truth.tolist()


@pytest.mark.parametrize("as_text", [False, True])
def test_numbers_are_scaled_categories_encoded_and_gaps_marked(as_text):
    table = {
        "n": [1.0, None, 3.0, math.nan, 5.0, 7.0],
        "colour": ["red", "blue", "red", None, None, "rare"],
        "flag": [True, False] * 3,
        "day": pa.array([0, 0, 0, 4, 4, 4], pa.date32()),
        "constant": [7] * 6,
        "nothing": pa.nulls(6),
    }
    if as_text:
        table = {name: column.cast(pa.string()) for name, column in zip(table, pa.table(table).columns, strict=True)}
        table["n"] = ["1", "NA", " 3.0", "", "5e0", "7"]
    expected = [
        np.array([-3, 0, -1, 0, 1, 3]) / 5**0.5,
        [0, 1, 0, 1, 0, 0],
        [0, 0, 0, 1, 1, 0],
        [1, 0, 1, 0, 0, 0],
        [1, -1] * 3,
        [-1, -1, -1, 1, 1, 1],
    ]
    np.testing.assert_allclose(features(table, feature_cols=list(table)).T, expected, atol=1e-6)


def test_a_categorical_column_of_numbers_is_categories():
    found = features({"zip": pa.array([1, 1, 2, 2, 900, 900]).dictionary_encode()}, feature_cols="zip")
    assert found.tolist() == np.repeat(np.eye(3), 2, axis=0).tolist()


def test_gaps_in_columns_that_nobody_named_are_reported():
    with pytest.warns(UserWarning, match="'a' has 1 missing"):
        assert predictions({"a": [None, *TRUTH[1:] * 1.0], "b": TRUTH, "c": TRUTH}) == TRUTH.tolist()


def test_free_text_among_the_columns_is_pointed_out():
    with pytest.warns(UserWarning, match="'name'.*text_col"):
        predictions({"a": TRUTH, "name": [f"person {row}" for row in range(120)]}, feature_cols="a,name")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"a": [*range(119), math.inf]}, {}, "'a' has an infinite value in row 120"),
        ({"a": ["1"] * 119 + ["-Infinity"]}, {"feature_cols": "a"}, "'a' has an infinite value in row 120"),
        ({"a": [*map(str, range(119)), "1,5"]}, {"feature_cols": "a"}, "'a' holds numbers, but has '1,5' in row 120"),
        ({"a": [[1]] * 120}, {"feature_cols": "a"}, "not single values"),
        ({"a": ["x"] * 120}, {"feature_cols": "a"}, "constant"),
        ({"a": [["x"]] * 120}, {"text_col": "a"}, "not text"),
        ({"text": [None] * 120}, {}, "no two rows share a word"),
        ({"a": TRUTH}, {"text_col": "body"}, "no column 'body'.*text_col"),
        ({"a": TRUTH}, {"text_col": "label"}, "cannot also be a feature"),
        ({"a": TRUTH}, {"text_col": "a", "features_col": "a"}, "only one of"),
        ({"a": TRUTH}, {"embed": "model"}, "no column of text"),
        ({"text": texts()}, {"embed": "./absent"}, "no model folder"),
    ],
)
def test_unusable_columns_are_refused_by_name(table, options, message):
    with pytest.raises(InputError, match=message):
        predictions(table, **options)


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_spark_makes_the_same_features(kind, open_engine):
    table = {"text": texts("han"), "n": [None, *range(119)], "colour": ["red", "blue", None] * 40}
    columns = {"text_col": "text", "feature_cols": "n,colour"}
    np.testing.assert_allclose(features(table, open_engine(kind, 2), **columns), features(table, **columns), atol=1e-6)


@pytest.mark.parametrize("engine", ["local", SPARK])
def test_embed_writes_the_vectors_that_label_would_use(engine, tmp_path, monkeypatch, request):
    if engine == "spark":
        request.getfixturevalue("spark")
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"id": range(121), "text": [*texts(), ""]}).to_csv("in.csv", index=False)
    assert main(f"embed in.csv --output out.parquet --engine {engine} --partitions 2".split()) == 0
    written = pq.read_table("out.parquet")
    assert written.column_names == ["id", "text", "features"]
    np.testing.assert_array_equal(features(written.select(["features"])), features(written.select(["text"])))
    assert main(["embed", "out.parquet", "--output", "again.parquet"]) == 2
    assert main(["embed", "in.csv", "--output", "out.csv"]) == 2


def test_grams_are_the_runs_of_three_characters_in_the_opening():
    texts = ["Who's  THERE?", "", "é", "naïve café, naïve", "x" * 99 + " beyond"]
    ((_, counts),) = terms.count_grams(pa.array(texts))
    words = [re.findall(r"[^\W_]+", text[:100].lower()) for text in texts]
    expected = CountVectorizer(analyzer="char", ngram_range=(3, 3)).fit_transform(f" {' '.join(one)} " for one in words)
    np.testing.assert_array_equal((counts @ counts.T).toarray(), (expected @ expected.T).toarray())
