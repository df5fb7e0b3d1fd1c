"""Whether the printed estimate and the confidence come true, with labels as people draw them."""

import contextlib
import io
import json
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from benchmarks import draws as people
from benchmarks.data import Data, accuracy
from benchmarks.draws import Task
from benchmarks.measure import print_header, print_row, timed
from sslspark.cli import main

SETS = {
    "text": ["trec", "stackoverflow", "reuters_r8", "text/ag_news"],
    "features": ["usps", "letter", "shuttle", "20newsgroups", "trec"],
    "columns": ["tables/adult", "tables/spambase", "tables/covertype"],
}
# No constant was chosen with these in view.
OTHER_SETS = {
    "text": ["banking77", "20newsgroups", "text/sst2", "text/thucnews_zh", "text/trec50"],
    "features": ["stackoverflow", "reuters_r8"],
    "columns": ["tables/telco_churn", "tables/credit_default", "tables/nursery"],
}
LABELS = (100, 300, 1000)
CONFIDENT = 0.9


class Outcome(NamedTuple):
    predicted: np.ndarray  # for the unlabeled rows, like the next two
    confidence: np.ndarray
    truth: np.ndarray
    estimate: dict | None

    @property
    def accuracy(self) -> float:
        return float((self.predicted == self.truth).mean())

    @property
    def confident(self) -> np.ndarray:
        """Whether each confident row is right."""
        return (self.predicted == self.truth)[self.confidence > CONFIDENT]


def draws(data: Data) -> None:
    """twelve sets, with 100, 300 and 1,000 labels, through the command line; in percent"""
    _measure_draws(data, SETS)


def other_draws(data: Data) -> None:
    """the same on ten sets that were not used in choosing the tests' limits"""
    _measure_draws(data, OTHER_SETS)


def typo(data: Data) -> None:
    """3,000 rows with 800 labels, and the same with one label of a class that does not exist; five draws"""
    print_header("data", "accuracy", "largest change", "most rows in the false class")
    for form, names in SETS.items():
        for name in names:
            task = Task.load(data, name, form, np.random.default_rng(0), 3_000)
            outcomes = [
                [_label(draw(task, 800, np.random.default_rng(trial))) for draw in (people.at_random, people.one_typo)]
                for trial in range(5)
            ]
            change = max((100 * (slipped.accuracy - clean.accuracy) for clean, slipped in outcomes), key=abs)
            taken = max(int((slipped.predicted == task.n_classes).sum()) for _, slipped in outcomes)
            print_row(f"{name} ({form})", 100 * np.mean([clean.accuracy for clean, _ in outcomes]), change, taken)


def rare(data: Data) -> None:
    """one class against the rest, cut to 2% of the unlabeled rows, with 50 labels of each; ten draws"""
    print_header("data", "rows called positive", "precision", "recall", "confident positives", "of those, right")
    sets = [("tables/adult", "columns", 1), ("tables/spambase", "columns", 1), ("tables/mammography", "columns", 0)]
    sets += [("text/ag_news", "text", 3), ("usps", "features", 5), ("mnist", "features", 4), ("trec", "features", 4)]
    everything = []
    for name, form, positive in sets:
        task, outcomes = Task.load(data, name, form, np.random.default_rng(0), 12_000), []
        for rng in map(np.random.default_rng, range(20, 30)):
            negatives, positives = np.flatnonzero(task.truth != positive), np.flatnonzero(task.truth == positive)
            rows = np.sort(np.append(negatives, rng.permutation(positives)[: 50 + len(negatives) // 49]))
            cut = Task(task.table.take(rows), (task.truth[rows] == positive).astype(int), task.y[rows])
            outcomes.append(_label(people.equal_per_class(cut, 100, rng)))
        _print_positives(name, outcomes)
        everything += outcomes
    _print_positives("all", everything)


def many_labels(data: Data) -> None:
    """50,000 of wordnet's glosses with 40,000 labels, against TF-IDF and LinearSVC"""
    rng = np.random.default_rng(0)
    task = people.at_random(Task.load(data, "wordnet_glosses", "text", rng, 50_000), 40_000, rng)

    def linear_svc() -> np.ndarray:
        X = TfidfVectorizer(sublinear_tf=True).fit_transform(task.table["text"].to_pylist())
        return LinearSVC().fit(X[task.y >= 0], task.y[task.y >= 0]).predict(X)

    (seconds, ours), (their_seconds, theirs) = timed(_label, task), timed(linear_svc)
    counts, true_counts = (
        np.bincount(labels, minlength=task.n_classes) for labels in (ours.predicted + 1, ours.truth + 1)
    )
    print_header("method", "accuracy", "estimate", "most rows beyond a class's true count", "seconds")
    print_row("auto", 100 * ours.accuracy, 100 * ours.estimate["value"], (counts - true_counts)[1:].max(), seconds)
    print_row("LinearSVC", accuracy(theirs, task.truth, task.y), "", "", their_seconds)


def _measure_draws(data: Data, sets: dict[str, list[str]]) -> None:
    outcomes = defaultdict(lambda: defaultdict(list))
    for form, name in ((form, name) for form, names in sets.items() for name in names):
        for count in LABELS:
            rng = np.random.default_rng(count)
            task = Task.load(data, name, form, rng)
            for draw in people.DRAWS:
                drawn = draw(task, count, rng)
                if len(set(drawn.y.tolist()) - {-1}) > 1:  # no threshold makes a rule of a table of categories
                    outcomes[draw.__name__][f"{name} ({form})"].append(_label(drawn))
    measures = "accuracy", "runs with an interval", "it holds", "its width", "confident rows", "of those, right"
    print_header("labels", *measures, "on the worst set")
    for draw, by_set in outcomes.items():
        runs = [outcome for some in by_set.values() for outcome in some]
        intervals = [(*run.estimate["interval"], run.accuracy) for run in runs if run.estimate]
        confident = {name: np.concatenate([run.confident for run in some]) for name, some in by_set.items()}
        worst = min((100 * right.mean(), name) for name, right in confident.items() if len(right) >= 100)
        print_row(
            draw.replace("_", " "),
            100 * np.mean([run.accuracy for run in runs]),
            f"{len(intervals)} of {len(runs)}",
            sum(low <= truth <= high for low, high, truth in intervals),
            100 * np.mean([high - low for low, high, _ in intervals]) if intervals else "",
            100 * np.mean([len(run.confident) / len(run.truth) for run in runs]),
            100 * np.concatenate(list(confident.values())).mean(),
            "{:.0f}, {}".format(*worst),
        )


def _print_positives(name: str, outcomes: list[Outcome]) -> None:
    predicted, confidence, truth = (np.concatenate([run[part] for run in outcomes]) for part in range(3))
    called, confident = truth[predicted == 1], truth[(predicted == 1) & (confidence > CONFIDENT)]
    shares = (100 * part.mean() if len(part) else "" for part in (called, predicted[truth == 1] == 1, confident))
    print_row(name, len(called), next(shares), next(shares), len(confident), next(shares))


def _label(task: Task) -> Outcome:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        source, output, summary = (str(Path(folder, name)) for name in ("in.parquet", "out.parquet", "run.json"))
        pq.write_table(task.table.append_column("label", pa.array(task.y, mask=task.y < 0)), source)
        flags = [f"--feature-cols={','.join(names)}" for names in task.columns.values()]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(errors := io.StringIO()):
            if main(["label", source, "--output", output, "--summary", summary, *flags]):
                raise RuntimeError(errors.getvalue())
        table, estimate = pq.read_table(output), json.loads(Path(summary).read_text())["estimated_accuracy"]
    hidden = task.y < 0
    predicted, confidence = table["prediction"].fill_null(-1).to_numpy(), table["confidence"].to_numpy()
    return Outcome(predicted[hidden], confidence[hidden], task.truth[hidden], estimate)


CASES = [draws, other_draws, typo, rare, many_labels]
