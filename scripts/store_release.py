"""Store what a release's users keep: a model of each shape, graphs and sheets, with the predictions that they gave.

Run it once for each release, with that release installed: python scripts/store_release.py tests/released/VERSION
tests/persistence/test_released.py then holds every later version to these files. The rows are generated here.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import sslspark
from sslspark.cli import main
from sslspark.registry import METHODS

N_ROWS, N_LABELS, N_NEW = 150, 30, 30
CLASSES = np.array(["billing", "delivery", "returns"])
VECTORS, COLUMNS = "--features-col=features", "--feature-cols=amount,city"
COMMANDS = {
    **{method: f"--method={method} {VECTORS}" for method in METHODS},
    "auto-text": "--text-col=text",
    "auto-wide-text": "--text-col=long_text --param=n_components=16",
    "auto-columns": COLUMNS,
    "auto-text-and-columns": f"--text-col=text {COLUMNS}",
    "spreading-embedded": "--method=spreading --text-col=text --embed=sentence-transformers/all-MiniLM-L6-v2",
    "co-training-views": "--method=co-training --view=words=text --view=table=amount,city",
    "cluster-kernel-spectral": f"--method=cluster-kernel --param=kernel=spectral {VECTORS}",
    "cluster-then-label-linkage": f"--method=cluster-then-label --param=clusterer=ward {VECTORS}",
    "hmm-sequences": f"--method=hmm --sequence-col=visit --order-col=id {VECTORS}",
    "hmm-symbols": "--method=hmm --param=emissions=categorical --feature-cols=city --sequence-col=visit --order-col=id",
    "naive-bayes-text": "--method=naive-bayes --text-col=text",
    "gaussian-mixture-tails": "--method=gaussian-mixture --feature-cols=amount,spend",
}


def make_rows(n_rows: int, seed: int) -> pa.Table:
    rng, truth = np.random.default_rng(seed), np.arange(n_rows) % 3

    def texts(length: int, n_words: int) -> list[str]:
        words = rng.integers(n_words, size=(n_rows, length)) + n_words // 2 * truth[:, None]
        return [" ".join("".join(chr(97 + int(digit)) for digit in str(word)) for word in row) for row in words]

    columns = {
        "id": [f"{row:04}" for row in range(n_rows)],
        "features": list(np.abs(rng.normal(size=(n_rows, 4)) + 3 * np.eye(3, 4)[truth])),
        "text": texts(8, 30),
        "long_text": texts(20, 500),
        "amount": pa.array(rng.normal(3 * truth), mask=rng.random(n_rows) < 0.1),
        "spend": rng.standard_cauchy(n_rows) ** 3,
        "city": np.array(["Oslo", "Lima", "Pune", "Kobe"])[truth + rng.integers(2, size=n_rows)],
        "visit": np.arange(n_rows) // 10,
        "truth": CLASSES[truth],
    }
    return pa.table(columns)


def run(command: str) -> None:
    if main(command.split()):
        raise SystemExit(f"failed: {command}")


def store_estimators(corpus: pa.Table) -> None:
    X, y = np.array(corpus["features"].to_pylist()), np.array(corpus["label"].to_pylist())
    frame = corpus.select(["spend", "visit"]).to_pandas()
    learner, stream = LogisticRegression(), sslspark.OnlineManifoldRegularization()
    on_text = sslspark.SelfTraining(estimator=make_pipeline(TfidfVectorizer(), learner))
    others_empty = sp.csr_matrix(X * np.isin(y, [None, "billing"])[:, None])
    fitted = {
        "estimator": sslspark.AutoLabeler().fit(X, y),
        "estimator-frame": sslspark.LabelSpreading().fit(frame, y),
        "estimator-learner": sslspark.SelfTraining(estimator=learner).fit(X, y),
        "estimator-raw-text": on_text.fit(corpus["text"].to_pylist(), y),
        "estimator-clusterer": sslspark.ClusterThenLabel(clusterer=KMeans(3), estimator=learner).fit(X, y),
        "estimator-one-class": sslspark.SelfTraining().fit(others_empty, y),
        "estimator-stream": stream.partial_fit(X[:50], y[:50]),
    }
    for name, estimator in fitted.items():
        estimator.save(f"models/{name}")


def store_pipeline(corpus: pa.Table) -> None:
    from pyspark.ml import Pipeline
    from pyspark.sql import SparkSession

    from sslspark.spark import LabelSpreading

    with SparkSession.builder.master("local[1]").getOrCreate() as session:
        frame = session.createDataFrame(corpus.select(["features", "label"]))
        stage = LabelSpreading(nNeighbors=7, predictionCol="topic")
        stage.save("spark/stage")
        Pipeline(stages=[stage]).fit(frame).save("spark/pipeline")
    for checksum in Path("spark").rglob(".*.crc"):
        checksum.unlink()


def store_sheets(corpus: pa.Table) -> None:
    """Filled in from the generated truth."""
    truth = dict(zip(corpus["id"].to_pylist(), corpus["truth"].to_pylist(), strict=True))
    run(f"label corpus.parquet {COLUMNS} --output=labelled.parquet --summary=summary.json")
    run("audit labelled.parquet --sample=60 --show-cols=text --output=audit.csv")
    run(f"suggest corpus.parquet {COLUMNS} --budget=20 --show-cols=text --output=suggest.csv")
    for name in ("audit.csv", "suggest.csv"):
        sheet = pd.read_csv(name, dtype=str)
        sheet["label"] = sheet["id"].str.lstrip("'").map(truth)
        if "correct" in sheet:
            right = sheet["label"] == sheet["prediction"]
            sheet["correct"], sheet["label"] = np.where(right, "yes", "no"), sheet["label"].mask(right)
        sheet.to_csv(name.replace(".", "-filled."), index=False)


def store(folder: Path) -> None:
    folder.mkdir(parents=True)
    os.chdir(folder)
    corpus = make_rows(N_ROWS, 0)
    corpus = corpus.append_column("label", pa.array(corpus["truth"].to_numpy(), mask=np.arange(N_ROWS) >= N_LABELS))
    pq.write_table(corpus, "corpus.parquet")
    pq.write_table(make_rows(N_NEW, 1), "new.parquet")
    label = "label corpus.parquet --output=scratch.parquet --overwrite"
    for name, flags in COMMANDS.items():
        run(f"{label} {flags} --save-model=models/{name}")
    store_estimators(corpus)
    predictions = []
    for model in sorted(Path("models").iterdir()):
        run(f"predict {model} new.parquet --output=scratch.parquet --overwrite")
        table = pq.read_table("scratch.parquet", columns=["id", "prediction", "confidence"])
        predictions.append(table.add_column(0, "model", [[model.name] * N_NEW]))
    for name, flags in (("vectors", VECTORS), ("text", "--text-col=text"), ("columns", COLUMNS)):
        run(f"{label} --method=spreading {flags} --save-graph=graphs/{name}")
        table = pq.read_table("scratch.parquet", columns=["id", "prediction", "confidence"])
        predictions.append(table.add_column(0, "model", [[f"graph-{name}"] * N_ROWS]))
    pq.write_table(pa.concat_tables(predictions, promote_options="permissive"), "predictions.parquet")
    Path("scratch.parquet").unlink()
    store_sheets(corpus)
    store_pipeline(corpus)


if __name__ == "__main__":
    store(Path(sys.argv[1]))
