"""Large corpora whose neighbours are hard to find: against the closest peer, the last release, and yesterday's run."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression

from benchmarks import large
from benchmarks.commands import Labelling, run_label
from benchmarks.data import Data, accuracy, as_table, per_class
from benchmarks.measure import in_new_process, print_header, print_row, timed
from benchmarks.released import released_source
from sslspark import AutoLabeler
from sslspark.features.embedding import ENGLISH

MILLION = 1_000_000
GROWTH, DAILY_LABELS = 1.05, 50


def hard_million(data: Data) -> None:
    """the mixed million, from memory; the peer is FAISS's NN-descent and GraphLearning's Poisson in our projection"""
    _race(data, ["stackoverflow"])


def other_millions(data: Data) -> None:
    """the same recipe on two other sets, of which only small samples were in view when the defaults were chosen"""
    _race(data, ["20newsgroups", "trec"])


def vectors(data: Data) -> None:
    """the mixed million, from Parquet to Parquet"""
    _against_release(data, large.mixed_vectors(data, MILLION), ["--effort=fast"])


def raw_text(data: Data) -> None:
    """the mixed million as raw text, from Parquet to Parquet"""
    _against_release(data, large.mixed_texts(data, MILLION), ["--effort=fast"])


def digits(data: Data) -> None:
    """70,000 images three times, and then the warped million, from Parquet to Parquet"""
    X, truth = data.load("mnist")
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(as_table(X, per_class(truth, 10), truth), path := Path(folder, "images.parquet"))
        for _ in range(3):  # so short a run varies by a fifth
            _against_release(data, path)
    _against_release(data, data.million_parquet(), ["--effort=fast"])


def on_spark(data: Data) -> None:
    """the mixed million, from Parquet to Parquet, on one machine and on Spark local[2]"""
    _show(
        {
            name: run_label(large.mixed_vectors(data, MILLION), *flags)
            for name, *flags in (["local"], ["Spark", "--master=local[2]"])
        }
    )


def beyond_memory(data: Data) -> None:
    """ten million x 128 on one machine"""
    _show({"fast": run_label(large.digits(data, 10 * MILLION), "--effort=fast")})


def embedding(data: Data) -> None:
    """200,000 texts of the mixed million; Sentence Transformers is timed on 3,000, and its vectors are the encoder's"""
    from sentence_transformers import SentenceTransformer

    corpus = large.mixed_texts(data, 200_000)
    runs = {
        "embed=auto": run_label(corpus, "--embed=auto"),
        "every row encoded": run_label(corpus, f"--embed={ENGLISH}"),
    }
    _show(runs)
    print(runs["embed=auto"].summary["encoder"])
    table, model = pq.read_table(corpus), SentenceTransformer(ENGLISH)
    y, truth = table["label"].fill_null(-1).to_numpy(), table["truth"].to_numpy()
    rows = np.argsort(y < 0, kind="stable")[:3_000]
    seconds, X = timed(model.encode, table["text"].take(rows).to_pylist())
    y, seconds = y[rows], seconds * len(table) / len(rows)
    found = LogisticRegression(alpha=0.1, max_iter=1000).fit(X[y >= 0], y[y >= 0]).predict(X)
    print_row("Sentence Transformers", seconds, seconds / runs["embed=auto"].seconds, accuracy(found, truth[rows], y))


def next_day(data: Data) -> None:
    """the mixed million with `--stages`, then 5% more rows and 50 more labels"""
    _days(data, MILLION, 1)


def twenty_days(data: Data) -> None:
    """the same for 20 days, from 160,000 rows"""
    _days(data, 160_000, 20)


def _days(data: Data, n_rows: int, n_days: int) -> None:
    sizes = (n_rows * GROWTH ** np.arange(n_days + 1)).round().astype(int)
    X, truth = data.mixed(n_rows=sizes[-1])
    y, rng, runs = np.full(len(X), -1), np.random.default_rng(1), []
    y[:n_rows] = per_class(truth[:n_rows], 10)
    with tempfile.TemporaryDirectory() as folder:
        corpus, output, stages = (Path(folder, name) for name in ("in.parquet", "out.parquet", "stages"))
        for day, size in enumerate(sizes):
            added = rng.choice(size, DAILY_LABELS * (day > 0))
            y[added] = truth[added]
            pq.write_table(as_table(X[:size], y[:size], truth[:size]), corpus, large.GROUP_ROWS, use_dictionary=False)
            runs.append(run_label(corpus, f"--stages={stages}", "--overwrite", "--steady", output=output))
        last = {"first day": runs[0], "last day": runs[-1], "without steady": run_label(corpus, f"--stages={stages}")}
        last["a fresh run"] = run_label(corpus)
    _show(last)
    changed = {
        name: round(100 * float(np.mean(run.predictions[: sizes[-2]] != runs[-2].predictions)), 2)
        for name, run in list(last.items())[1:]
    }
    print(f"labels changed since the day before, %: {changed}\ngraph {runs[-1].summary['stages']['graph']}")


def _race(data: Data, names: list[str]) -> None:
    print_header(
        "data", "seconds", "accuracy", "peak over the features", "peer's seconds", "its accuracy", "times ours"
    )
    for name in names:
        ((seconds, ours, size), peak), ((peer, theirs, _), _) = (
            in_new_process(_fit, data, name, who) for who in (0, 1)
        )
        print_row(name, seconds, ours, peak / size, peer, theirs, peer / seconds)


def _fit(data: Data, name: str, is_peer: Any) -> tuple[float, float, int]:
    X, truth = data.mixed(name)
    y = per_class(truth, 10)
    if is_peer:
        from benchmarks import peers

        seconds, found = timed(peers.projected_then_faiss_then_poisson, X, y)
    else:
        seconds, found = timed(lambda: AutoLabeler().fit(X, y).transduction_)
    return seconds, accuracy(found, truth, y), X.nbytes


def _against_release(data: Data, corpus: Path, *settings: list[str]) -> None:
    runs = {" ".join(flags) or "default": run_label(corpus, *flags) for flags in ([], *settings)}
    _show(runs | {"the last release": run_label(corpus, source=released_source(data))})


def _show(runs: dict[str, Labelling]) -> None:
    print_header("run", "seconds", "times the first's", "accuracy", "peak, GB", "stages")
    for name, run in runs.items():
        stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in run.summary["seconds"].items())
        print_row(
            name, run.seconds, run.seconds / next(iter(runs.values())).seconds, run.accuracy, run.gigabytes, stages
        )


CASES = [
    hard_million,
    other_millions,
    vectors,
    raw_text,
    digits,
    on_spark,
    beyond_memory,
    embedding,
    next_day,
    twenty_days,
]
