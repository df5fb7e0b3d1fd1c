"""Labels as people come by them. Each draw takes a task and gives a table, its labels and its true classes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.data import Data, keep_labels
from sslspark import suggest
from sslspark.arrays import Matrix, squared_norms, to_dense
from sslspark.data.columns import Columns
from sslspark.engine import LocalEngine
from sslspark.log import RunLog
from sslspark.pipeline import represent
from sslspark.table_corpus import Inputs

RULES_A_CLASS, SUGGESTION_ROUNDS = 3, 2


@dataclass(frozen=True)
class Task:
    table: pa.Table  # `text`, `features` or ordinary columns
    truth: np.ndarray
    y: np.ndarray  # -1 for an unlabeled row

    @classmethod
    def load(cls, data: Data, name: str, form: str, rng: np.random.Generator, size: int = 8_000) -> "Task":
        """Some random rows of a set, as its `text`, its `features` or its `columns`."""
        table = data.table(name)
        rows = rng.permutation(len(table))[:size]
        truth = np.unique(table["label"].to_numpy()[rows], return_inverse=True)[1]
        if form == "features":
            table = pa.table({"features": list(data.load(name)[0][rows])})
        else:
            table = (table.select(["text"]) if form == "text" else table.drop_columns(["id", "label"])).take(rows)
        return cls(table, truth, np.full(len(rows), -1))

    @property
    def columns(self) -> dict[str, list[str]]:
        """The keywords that name its features."""
        return {"feature_cols": self.table.column_names} if self.table.num_columns > 1 else {}

    @property
    def n_classes(self) -> int:
        return int(self.truth.max()) + 1

    @cached_property
    def X(self) -> Matrix:
        with LocalEngine(1) as engine:
            inputs = Inputs(Columns(**self.columns), for_labelling=False, ordered=True)
            return represent(engine.scatter([self.table]), inputs, RunLog()).corpus.blocks.collect()[0].X

    def labelled(self, rows: np.ndarray) -> "Task":
        return replace(self, y=keep_labels(self.truth, rows))


def at_random(task: Task, count: int, rng: np.random.Generator) -> Task:
    return task.labelled(rng.choice(len(task.truth), count, replace=False))


def equal_per_class(task: Task, count: int, rng: np.random.Generator) -> Task:
    members = (np.flatnonzero(task.truth == label) for label in range(task.n_classes))
    return task.labelled(np.concatenate([rng.permutation(rows)[: count // task.n_classes] for rows in members]))


def suggested(task: Task, count: int, rng: np.random.Generator) -> Task:
    rows = np.empty(0, np.int64)
    for _ in range(SUGGESTION_ROUNDS):
        rows = np.append(rows, suggest(task.X, keep_labels(task.truth, rows), count // SUGGESTION_ROUNDS))
    return task.labelled(rows)


def by_keyword(task: Task, count: int, rng: np.random.Generator) -> Task:
    """Rows that one class's best few rules match get that class, rightly or not.

    A rule is a word or, without text, the top or bottom twentieth of a feature.
    """
    if "text" in task.table.column_names:
        matches = CountVectorizer(binary=True, min_df=5).fit_transform(task.table["text"].fill_null("").to_pylist())
    else:
        low, high = np.quantile(task.X, [0.05, 0.95], axis=0)
        matches = sp.csr_matrix(np.hstack([low > task.X, high < task.X]))
    hits = matches.T @ np.eye(task.n_classes)[task.truth]
    rules = np.argsort(-hits / (hits.sum(axis=1, keepdims=True) + 20), axis=0)[:RULES_A_CLASS]
    votes = np.column_stack([matches[:, own].getnnz(axis=1) > 0 for own in rules.T])
    rows = rng.permutation(np.flatnonzero(votes.sum(axis=1) == 1))[:count]
    return replace(task, y=keep_labels(votes.argmax(axis=1), rows))


def most_typical(task: Task, count: int, rng: np.random.Generator) -> Task:
    """The rows nearest to their class's mean, in the classes' true proportions."""
    rows = []
    for label in range(task.n_classes):
        members = np.flatnonzero((task.truth == label) & (squared_norms(task.X) > 0))
        own = task.X[members]
        distances = squared_norms(own) - 2 * (own @ np.asarray(own.mean(axis=0)).ravel())
        rows.append(members[np.argsort(distances)[: max(1, round(count * len(members) / len(task.truth)))]])
    return task.labelled(np.concatenate(rows))


def with_near_copies(task: Task, count: int, rng: np.random.Generator) -> Task:
    """Each labelled row comes again with its label: as a reply, or with a little noise in its numbers."""
    task = at_random(task, count, rng)
    rows = np.flatnonzero(task.y >= 0)
    copies = {}
    for name, column in zip(task.table.column_names, task.table.take(rows).columns, strict=True):
        if name == "text":
            column = pa.array([f"Re: {text}" for text in column.to_pylist()])
        elif name == "features":
            X = to_dense(task.X)
            column = pa.array(list((X[rows] + 0.05 * X.std(axis=0) * rng.normal(size=X[rows].shape)).astype(X.dtype)))
        elif not pa.types.is_string(column.type):
            noise = 0.05 * pc.stddev(task.table[name]).as_py() * rng.normal(size=len(rows))
            column = pc.add(column, np.rint(noise) if pa.types.is_integer(column.type) else noise)
        copies[name] = column
    table = pa.concat_tables([task.table, pa.table(copies).cast(task.table.schema)])
    return Task(table, np.append(task.truth, task.truth[rows]), np.append(task.y, task.y[rows]))


def a_tenth_wrong(task: Task, count: int, rng: np.random.Generator) -> Task:
    task = at_random(task, count, rng)
    wrong = rng.choice(np.flatnonzero(task.y >= 0), count // 10, replace=False)
    task.y[wrong] = (task.y[wrong] + rng.integers(1, task.n_classes, len(wrong))) % task.n_classes
    return task


def one_typo(task: Task, count: int, rng: np.random.Generator) -> Task:
    """One label names a class that does not exist, in a way that no check of its spelling can catch."""
    task = at_random(task, count, rng)
    task.y[rng.choice(np.flatnonzero(task.y >= 0))] = task.n_classes
    return task


DRAWS = [at_random, equal_per_class, suggested, by_keyword, most_typical, with_near_copies, a_tenth_wrong, one_typo]
