"""Label spreading from features to labels, on one machine and on Spark."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from pyspark.ml.feature import BucketedRandomProjectionLSH
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from sklearn.neighbors import NearestNeighbors

from benchmarks.data import DRAWS, SUITE, TRIALS, Data, accuracy, as_table, per_class, suite_labels
from benchmarks.measure import in_new_process, print_header, print_row, timed
from benchmarks.sessions import spark_session
from sslspark import LabelSpreading
from sslspark.arrays import scale_rows
from sslspark.corpus import Corpus
from sslspark.data.dataset import Dataset, Vectors
from sslspark.engine import Engine, LocalEngine
from sslspark.engine.session import engine_for
from sslspark.features.projection import Projection
from sslspark.graph.blocks import Graph
from sslspark.graph.build import GraphSettings
from sslspark.graph.keys import number_of
from sslspark.graph.neighbours import find_neighbours
from sslspark.log import RunLog
from sslspark.persistence.cache import NO_CACHE
from sslspark.pipeline import connect
from sslspark.scores import Scores

AGREEMENT = 0.995
# The default here, 0.999, would flatter us: plain iterations grow tenfold with it, and ours threefold.
SOLVE_ALPHA = 0.99


def spreading(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return LabelSpreading().fit(X, y).transduction_


def images(data: Data) -> None:
    """70,000 x 784, 10 labels a class; median seconds and mean accuracy over the draws"""
    from benchmarks import peers

    X, truth = data.load("mnist")
    print_header("method", "draws", "seconds", "times ours", "accuracy", "ours on those draws")
    own_seconds, own_accuracies = None, None
    runs = (
        (spreading, 5),
        (peers.projected_then_faiss_then_poisson, 5),
        (peers.faiss_then_poisson, 5),
        (peers.graphlearning_poisson, 2),
        (peers.scikit_learn_spreading, 2),
    )
    for work, draws in runs:
        labels = [per_class(truth, 10, trial) for trial in range(draws)]
        seconds, predictions = zip(*(timed(work, X, y) for y in labels), strict=True)
        accuracies = [accuracy(found, truth, y) for found, y in zip(predictions, labels, strict=True)]
        own_seconds, own_accuracies = own_seconds or np.median(seconds), own_accuracies or accuracies
        speed = np.median(seconds), np.median(seconds) / own_seconds
        print_row(work.__name__, draws, *speed, np.mean(accuracies), np.mean(own_accuracies[:draws]))


def million(data: Data) -> None:
    """1,000,000 x 128 on one machine, each method in a new process"""
    from benchmarks import peers

    feature_bytes = data.million()[0].nbytes
    print_header("method", "seconds", "times ours", "accuracy", "peak memory / features")
    ours = None
    for work in (spreading, peers.projected_then_faiss_then_poisson, peers.faiss_then_poisson):
        (seconds, right), peak = in_new_process(_label_million, work, data)
        ours = ours or seconds
        print_row(work.__name__, seconds, seconds / ours, right, peak / feature_bytes)


def parquet(data: Data) -> None:
    """the million rows through the whole `sslspark label` command, start-up included"""
    source, local = data.million_parquet(), None
    print_header("engine", "seconds", "times local", "accuracy")
    for flags in (["--engine", "local"], ["--master", "local[2]"]):
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "out.parquet"
            command = [sys.executable, "-m", "sslspark", "label", source, "--output", output, "--method=spreading"]
            seconds, _ = timed(subprocess.run, [*command, *flags], check=True, capture_output=True)
            result = pq.read_table(output, columns=["prediction", "truth", "label"])
        local = local or seconds
        print_row(flags[1], seconds, seconds / local, accuracy(*(c.fill_null(-1).to_numpy() for c in result.columns)))


def solve(data: Data) -> None:
    """the million rows' solve on Spark local[2], until 99.5% of the labels are the converged ones"""
    X, truth = data.million()
    y, method = per_class(truth, 10), LabelSpreading(alpha=SOLVE_ALPHA, solve="distributed")
    with LocalEngine() as local, spark_session("local[2]") as session, engine_for(session) as engine:
        corpus = Corpus.from_arrays(local, X, y, np.arange(10))
        graph = connect(method, corpus, NO_CACHE).graph
        converged = _winners(LabelSpreading(alpha=SOLVE_ALPHA, tol=1e-5), corpus, graph)
        weights = _weights(graph, len(y))

        corpus, graph = Corpus.from_arrays(engine, X[:, :0], y, np.arange(10)), graph.moved_to(engine)
        # The rounds that it takes are counted without Spark, whose arithmetic is the same.
        rounds = 1
        rehearsal = Corpus.from_arrays(local, X[:, :0], y, np.arange(10)), graph.moved_to(local)
        while (_winners(method.set_params(max_iter=rounds), *rehearsal) == converged).mean() < AGREEMENT:
            rounds += max(1, rounds // 8)
        seconds, winners = timed(_winners, method, corpus, graph)

        needed = _plain_iterations(weights, y, SOLVE_ALPHA, converged)
        each = _join_seconds(session, weights, y, SOLVE_ALPHA)
    print_header("solver", "iterations", "seconds", "times ours", "labels as converged, %")
    print_row("ours", rounds, seconds, 1.0, 100 * (winners == converged).mean())
    print_row(f"join and group-by, {each:.1f} s each", needed, each * needed, each * needed / seconds, 100 * AGREEMENT)


def recall(data: Data) -> None:
    """10 neighbours in all the features on Spark in 16 partitions, against exact search for 1,000 rows"""
    print_header("data", "seconds", "recall", "its own estimate")
    with spark_session("local[2]") as session:
        for name, (X, _) in {"million": data.million(), "stackoverflow": data.load("stackoverflow")}.items():
            with engine_for(session, 16) as engine:
                seconds, (neighbours, estimate) = timed(_neighbours, engine, X)
            print_row(name, seconds, f"{_recall(X, neighbours):.3f}", f"{estimate:.3f}")


def lsh(data: Data) -> None:
    """the 10-neighbour graph of 20,000 of the million rows on Spark local[2]"""
    X = data.million()[0][:20_000]
    print_header("search", "seconds", "times ours", "recall")
    with spark_session("local[2]") as session, engine_for(session) as engine:
        _neighbours(engine, X[:500])  # both meet a warm Spark
        _lsh_neighbours(session, X[:500])
        ours, (neighbours, _) = timed(_neighbours, engine, X)
        print_row("ours", ours, 1.0, f"{_recall(X, neighbours):.3f}")
        seconds, neighbours = timed(_lsh_neighbours, session, X)
        print_row("Spark ML's LSH join", seconds, seconds / ours, f"{_recall(X, neighbours):.3f}")


def suite(data: Data) -> None:
    """LabelSpreading's accuracy with its defaults"""
    print_header("data", *DRAWS)
    figures = []
    for name in SUITE:
        X, truth = data.load(name)
        labels = [[suite_labels(truth, draw, trial) for trial in range(TRIALS)] for draw in DRAWS]
        figures.append([np.mean([accuracy(spreading(X, y), truth, y) for y in trials]) for trials in labels])
        print_row(name, *figures[-1])
    print(f"\nmean of the 18 tasks: {np.mean(figures):.2f}")


def _label_million(work: Callable, data: Data) -> tuple[float, float]:
    X, truth = data.million()
    y = per_class(truth, 10)
    seconds, predicted = timed(work, X, y)
    return seconds, accuracy(predicted, truth, y)


def _winners(method: LabelSpreading, corpus: Corpus, graph: Graph) -> np.ndarray:
    scores, _ = method._propagate(replace(corpus, graph=graph))
    return np.concatenate(scores.map(lambda part: Scores.winners(part)[0]).collect())


def _weights(graph: Graph, size: int) -> sp.csr_matrix:
    """S = D^-1/2 W D^-1/2, as one matrix."""
    blocks = graph.blocks.collect()
    parts = []
    for index, block in enumerate(blocks):
        inner = block.inner.tocoo()
        parts.append((inner.data, block.numbers[inner.row], block.numbers[inner.col]))
        for peer, rows in block.peers:
            # A peer's boundary lists the vertices that it shares with each of its own peers in turn.
            other = blocks[peer]
            sizes = {third: len(np.unique(other.outer[span].indices)) for third, span in other.peers}
            start = sum(count for third, count in sizes.items() if third < index)
            outer = block.outer[rows].tocoo()
            parts.append((outer.data, other.numbers[other.boundary[start + outer.row]], block.numbers[outer.col]))
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    weights = sp.csr_matrix((values, (rows, columns)), shape=(size, size))
    scale = np.asarray(weights.sum(axis=1)).ravel() ** -0.5
    return scale_rows(scale_rows(weights, scale).T, scale)


def _plain_iterations(weights: sp.csr_matrix, y: np.ndarray, alpha: float, converged: np.ndarray) -> int:
    given = (y[:, None] == np.arange(10)).astype(np.float32)
    scores, count = given, 0
    while (scores.argmax(axis=1) == converged).mean() < AGREEMENT:
        for _ in range(10):
            scores = np.float32(alpha) * (weights @ scores) + given
        count += 10
    return count


def _join_seconds(session: SparkSession, weights: sp.csr_matrix, y: np.ndarray, alpha: float) -> float:
    """The mean of three iterations once every row has a score, with the edges cached by their join key."""
    session.conf.set("spark.sql.shuffle.partitions", 8)
    names, edges = [f"f{label}" for label in range(10)], weights.tocoo()
    given = (y[:, None] == np.arange(10)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(pa.table({"dst": edges.row, "id": edges.col, "weight": edges.data}), f"{folder}/edges")
        pq.write_table(
            pa.table({"id": np.arange(len(y), dtype=np.int32), **dict(zip(names, given.T, strict=True))}), f"{folder}/y"
        )
        links = session.read.parquet(f"{folder}/edges").repartition("id").cache()
        links.count()
        scores = session.read.parquet(f"{folder}/y").localCheckpoint()
        seeds = scores.filter(F.greatest(*names) > 0).localCheckpoint()

        def iterate(scores: DataFrame) -> DataFrame:
            sent = [(alpha * F.col("weight") * F.col(name)).alias(name) for name in names]
            messages = links.join(scores, "id").select(F.col("dst").alias("id"), *sent).union(seeds)
            return messages.groupBy("id").agg(*(F.sum(name).alias(name) for name in names)).localCheckpoint()

        times = []
        for _ in range(4):
            seconds, scores = timed(iterate, scores)
            times.append(seconds)
    return float(np.mean(times[1:]))


def _neighbours(engine: Engine, X: np.ndarray) -> tuple[np.ndarray, float]:
    dataset, neighbours = Dataset.scatter(engine, Vectors(np.arange(len(X)), X)), np.empty((len(X), 10), np.int64)
    points = Projection.fit(dataset, "auto", None).place_all(dataset)
    cells, recall = find_neighbours(points, 10, GraphSettings.min_recall, RunLog())
    for cell in cells.collect():
        neighbours[number_of(cell.keys)] = number_of(cell.others)
    return neighbours, recall


def _lsh_neighbours(session: SparkSession, X: np.ndarray) -> np.ndarray:
    nothing = np.zeros(len(X), np.int64)
    rows = session.createDataFrame(as_table(X, nothing, nothing)).select("id", array_to_vector("features").alias("x"))
    rows = rows.repartition(4).localCheckpoint()
    reach = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X[:200])[0][:, -1]
    # One table of narrow buckets is the join at its quickest. More or wider ones find more, far more slowly.
    hashing = BucketedRandomProjectionLSH(
        inputCol="x", outputCol="hashes", bucketLength=float(np.median(reach)) / 12, numHashTables=1, seed=0
    )
    pairs = hashing.fit(rows).approxSimilarityJoin(rows, rows, float(np.quantile(reach, 0.99)), "distance")
    pairs = pairs.select(F.col("datasetA.id").alias("row"), F.col("datasetB.id").alias("other"), "distance")
    ranked = pairs.filter("row != other").withColumn(
        "rank", F.row_number().over(Window.partitionBy("row").orderBy("distance"))
    )
    found = ranked.filter("rank <= 10").toArrow()
    neighbours = np.full((len(X), 10), -1)
    neighbours[found["row"].to_numpy(), found["rank"].to_numpy() - 1] = found["other"].to_numpy()
    return neighbours


def _recall(X: np.ndarray, neighbours: np.ndarray) -> float:
    rows = np.random.default_rng(1).choice(len(X), 1000, replace=False)
    exact = NearestNeighbors(n_neighbors=11, algorithm="brute").fit(X).kneighbors(X[rows])[1]
    hits = [np.isin(true[true != row][:10], neighbours[row]) for row, true in zip(rows, exact, strict=True)]
    return float(np.mean(hits))


CASES = [images, million, parquet, solve, recall, lsh, suite]
