"""Several tags for a row, and numbers, from 200 and 2,000 random labels."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer, OneHotEncoder, StandardScaler

import sslspark
from benchmarks import large
from benchmarks.commands import run_command
from benchmarks.data import TRIALS, Data
from benchmarks.measure import calibration_error, print_header, print_row, timed

COUNTS = (200, 2_000)
PENALTIES, FOLDS = (0.003, 0.03, 0.3, 3, 30, 300), 3


def tags(data: Data) -> None:
    """one matrix for both, TF-IDF or standardised columns; the peer is given its better thresholds for each measure"""
    for count in COUNTS:
        print(f"\n{count:,} labels\n")
        print_header(
            "data",
            "micro-F1",
            "macro-F1",
            "peer's micro",
            "macro",
            "calibration error",
            "estimated micro-F1",
            "seconds",
            "peer's",
        )
        figures = []
        for name in ("reuters21578", "goemotions", "yeast"):
            X, truth = tag_set(data, name)
            figures.append(np.mean([_on_tags(X, truth, _drawn(len(truth), count, n)) for n in range(TRIALS)], axis=0))
            print_row(name, *figures[-1])
        print_row("mean", *np.mean(figures, axis=0))


def numbers(data: Data) -> None:
    """the columns as they are; errors are ours over the best peer's, which is chosen for each measure in hindsight"""
    for count in COUNTS:
        print(f"\n{count:,} labels\n")
        print_header("data", "RMSE", "best peer", "MAE", "best peer", "coverage", "seconds", "forest's")
        for name, (frame, truth) in number_sets(data):
            trials = [_on_numbers(frame, truth, _drawn(len(truth), count, trial)) for trial in range(TRIALS)]
            errors, *others = (np.mean(part, axis=0) for part in zip(*trials, strict=True))
            best = errors[1:].argmin(axis=0)
            cells = [(errors[0, kind] / errors[1 + best[kind], kind], [*_peers(0)][best[kind]]) for kind in (0, 1)]
            print_row(name, *cells[0], *cells[1], *others)


def million(data: Data) -> None:
    """the mixed million with 2,000 labels, from Parquet to Parquet on one machine"""
    _million(data)


def million_on_spark(data: Data) -> None:
    """the same on Spark local[2]"""
    _million(data, "--master=local[2]")


def tag_set(data: Data, name: str) -> tuple[Any, np.ndarray]:
    table = data.table(f"tags/{name}")
    truth = MultiLabelBinarizer().fit_transform(table["labels"].to_pylist())
    if "text" in table.column_names:
        return TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32).fit_transform(
            table["text"].to_pylist()
        ), truth
    return StandardScaler().fit_transform(
        table.drop_columns(["id", "labels"]).to_pandas().select_dtypes("number")
    ), truth


def number_sets(data: Data) -> Iterator[tuple[str, tuple[Any, np.ndarray]]]:
    for name in ("california_housing", "diamonds"):
        frame = data.table(f"numbers/{name}").drop_columns("id").to_pandas()
        yield name, (frame, frame.pop("target").to_numpy(float))
    yield "manifold", _spiral()


def f1_scores(found: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Micro and macro, in percent, over every tag of the corpus."""
    hits, sizes = 2 * (found * truth).sum(axis=0), found.sum(axis=0) + truth.sum(axis=0)
    return 100 * hits.sum() / sizes.sum(), 100 * np.mean(hits / np.maximum(sizes, 1))


def _spiral(n_rows: int = 20_000) -> tuple[Any, np.ndarray]:
    """A sheet rolled up in six turns and set in ten noisy dimensions. The target varies smoothly along the sheet."""
    rng = np.random.default_rng(0)
    along, across = rng.random((2, n_rows))
    angle = 2 * np.pi * np.sqrt(4 + 60 * along)
    sheet = np.column_stack([angle * np.cos(angle), angle * np.sin(angle), 30 * across])
    X = sheet @ np.linalg.qr(rng.normal(size=(10, 3)))[0].T + rng.normal(0, 0.2, (n_rows, 10))
    truth = np.sin(6 * np.pi * along) + across + rng.normal(0, 0.02, n_rows)
    return pa.table(list(X.T), [f"x{column}" for column in range(10)]).to_pandas(), truth


def _drawn(n_rows: int, count: int, trial: int) -> np.ndarray:
    return np.isin(np.arange(n_rows), np.random.default_rng(trial).choice(n_rows, count, replace=False))


def _on_tags(X: Any, truth: np.ndarray, given: np.ndarray) -> list[float]:
    seconds, model = timed(sslspark.AutoLabeler().fit, X, np.where(given[:, None], truth, -1))
    chances, rest = model.label_distributions_[~given], truth[~given]
    likely, held_out = chances > 0.05, model.held_out_targets_
    peer_seconds, peers = timed(_one_against_rest, X[given], truth[given], X[~given])
    return [
        *f1_scores(model.transduction_[~given], rest),
        *np.max([f1_scores(found, rest) for found in peers], axis=0),
        calibration_error(chances[likely], rest[likely]),
        f1_scores(held_out.estimates.tags.toarray(), held_out.truth.toarray())[0],
        seconds,
        peer_seconds,
    ]


def _one_against_rest(X: Any, truth: np.ndarray, rest: Any) -> list[np.ndarray]:
    """With the penalty and the thresholds that do best out of fold: one threshold for all tags, and one for each."""

    def chances(penalty: float, X: Any, truth: np.ndarray, asked: Any) -> np.ndarray:
        used = np.unique(X.indices) if sp.issparse(X) else slice(None)
        X, asked, model = X[:, used], asked[:, used], LogisticRegression(alpha=penalty, solver="liblinear")
        with warnings.catch_warnings(action="ignore"):
            columns = [
                model.fit(X, y).predict_proba(asked)[:, 1] if np.ptp(y) else np.full(asked.shape[0], y[0])
                for y in truth.T
            ]
        return np.column_stack(columns)

    def best(scores: np.ndarray, y: np.ndarray) -> tuple[float, float]:
        order = np.argsort(-scores, axis=None)
        f1 = 2 * np.cumsum(y.ravel()[order]) / (np.arange(1, y.size + 1) + y.sum())
        return f1.max(), scores.ravel()[order][f1.argmax() : f1.argmax() + 2].mean()

    folds, options = np.arange(len(truth)) % FOLDS, []
    for penalty in PENALTIES[:4] if sp.issparse(X) else PENALTIES[2:]:
        held_out = np.empty(truth.shape)
        for own in (folds == fold for fold in range(FOLDS)):
            held_out[own] = chances(penalty, X[~own], truth[~own], X[own])
        options.append((*best(held_out, truth), penalty, held_out))
    _, common, penalty, held_out = max(options, key=lambda option: option[0])
    each = [best(scores, y)[1] if y.sum() >= 3 else common for scores, y in zip(held_out.T, truth.T, strict=True)]
    found = chances(penalty, X, truth, rest)
    return [found >= common, found >= each]


def _peers(count: int) -> dict[str, Any]:
    return {
        "ridge": RidgeCV(np.geomspace(1e-3, 1e3, 13)),
        "forest": RandomForestRegressor(random_state=0, n_jobs=-1),
        "boosting": HistGradientBoostingRegressor(min_samples_leaf=5 if count < 1_000 else 20, random_state=0),
    }


def _on_numbers(frame: Any, truth: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, float, float, float]:
    seconds, table = timed(sslspark.label, frame.assign(label=np.where(given, truth, np.nan)), task="number")
    scaled = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    X = make_column_transformer(
        (scaled, make_column_selector(dtype_include="number")), remainder=OneHotEncoder(sparse_output=False)
    ).fit_transform(frame)
    fits = [
        timed(lambda peer: peer.fit(X[given], truth[given]).predict(X), one) for one in _peers(given.sum()).values()
    ]
    errors = (np.array([table["prediction"], *(found for _, found in fits)]) - truth)[:, ~given]
    covered = ((table["lower"] <= truth) & (truth <= table["upper"]))[~given].mean()
    return (
        np.column_stack([np.sqrt(np.mean(errors**2, axis=1)), np.abs(errors).mean(axis=1)]),
        100 * covered,
        seconds,
        fits[1][0],
    )


def _million(data: Data, *flags: str) -> None:
    print_header("labels", "seconds", "peak of the driver, GB", "times the classes' seconds", "and memory")
    with tempfile.TemporaryDirectory() as folder:
        for pair in (("100 classes", "100 tags"), ("2 classes", "a number")):
            runs = []
            for name in pair:
                pq.write_table(_million_labels(data, name), labels := Path(folder, "labels.parquet"))
                command = ["label", large.unlabelled(data), f"--labels={labels}", f"--output={folder}/out.parquet"]
                runs.append(run_command(*command, "--overwrite", *flags))
                print_row(name, *runs[-1], *np.divide(runs[-1], runs[0]))


def _million_labels(data: Data, name: str) -> pa.Table:
    """From the rows' likeness to 100 of them: the nearest, the three nearest, and the likeness to the first."""
    column = next(pq.ParquetFile(large.unlabelled(data)).iter_batches(2_100))["features"]
    X = column.flatten().to_numpy().reshape(len(column), -1)
    likeness = X[:2_000] @ X[2_000:].T
    ranked, first = np.argsort(-likeness, axis=1), likeness[:, 0].astype(float)
    labels = {"100 classes": ranked[:, 0], "100 tags": ranked[:, :3].tolist(), "2 classes": first > np.median(first)}
    return pa.table({"id": np.arange(2_000), "label": labels.get(name, first)})


CASES = [tags, numbers, million, million_on_spark]
