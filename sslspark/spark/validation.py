"""Folds and scores for Spark's CrossValidator, on data that is mostly unlabeled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from types import SimpleNamespace
from typing import Any, ClassVar

import pyarrow as pa
from pyspark.ml.evaluation import Evaluator
from pyspark.sql import DataFrame

from sslspark.data.blocks import plain
from sslspark.data.columns import find_column, listed_columns, require_column
from sslspark.data.values import convert, tidy
from sslspark.errors import InputError
from sslspark.io.frames import to_arrow
from sslspark.params import as_list, integer, one_of, param, parameters
from sslspark.quality.checked import Mark
from sslspark.quality.targets.audit import measure
from sslspark.spark.params import LABELLING, NAME, attributes
from sslspark.spark.persistence import Stored
from sslspark.spark.transform import quoted
from sslspark.supervision.forms import LabelForm
from sslspark.supervision.rules import LabelRules
from sslspark.supervision.tasks import TAGS

NO_LABELS = "there is no labelled row to score; make the folds with sslspark.spark.with_folds"


@dataclass(kw_only=True)
class Scoring:
    prediction_col: str = param("model_prediction", "a prediction that does not copy the given label", NAME)
    metric_name: str = param(
        "accuracy", "the measure", one_of("accuracy", "balancedAccuracy", "macroF1", "microF1", "mae", "rmse")
    )


class LabelledEvaluator(Stored, Evaluator):
    """Scores the model's own predictions on the labelled rows alone. A row that got no label counts as wrong."""

    declared: ClassVar = [*LABELLING, *parameters(Scoring)]
    vars().update(attributes(declared))

    def _evaluate(self, dataset: DataFrame) -> float:
        scoring = SimpleNamespace(**self._values(self.declared))
        label = quoted(require_column(dataset.columns, scoring.label_col, "labelCol"))
        guess = quoted(require_column(dataset.columns, scoring.prediction_col, "predictionCol"))
        if scoring.metric_name in ("mae", "rmse"):
            return _error(
                dataset.where(_is_labelled(dataset, label, scoring.unlabeled)), label, guess, scoring.metric_name
            )
        if dataset.select(guess).dtypes[0][1].startswith("array"):
            return _of_tags(dataset, label, guess, scoring.metric_name)
        rows = dataset.where(_is_labelled(dataset, label, scoring.unlabeled))
        pairs = rows.selectExpr(f"{label} as label", f"{guess} as guess").groupBy("label", "guess").count().collect()
        if not pairs:
            raise InputError(NO_LABELS)
        labels, guesses, counts = zip(*pairs, strict=True)
        truths, answers = _as_labels(labels), _as_labels(guesses)
        if answers.null_count < len(answers):
            answers = convert(answers, truths.type)
        given, guessed, right = Counter[Any](), Counter[Any](), Counter[Any]()
        for truth, answer, count in zip(truths.to_pylist(), answers.to_pylist(), counts, strict=True):
            given[truth] += count
            guessed[answer] += count
            right[truth] += count * (truth == answer)
        return {
            "accuracy": right.total() / given.total(),
            "microF1": right.total() / given.total(),
            "balancedAccuracy": fmean(right[name] / given[name] for name in given),
            "macroF1": fmean(2 * right[name] / (given[name] + guessed[name]) for name in given),
        }[scoring.metric_name]

    def isLargerBetter(self) -> bool:
        return self.getOrDefault("metricName") not in ("mae", "rmse")


def _error(rows: DataFrame, label: str, guess: str, metric: str) -> float:
    error = f"abs(double({label}) - {guess})"
    if (
        value := rows.selectExpr(f"avg({error})" if metric == "mae" else f"sqrt(avg(pow({error}, 2)))").collect()[0][0]
    ) is None:
        raise InputError(NO_LABELS)
    return value


def _of_tags(dataset: DataFrame, label: str, guess: str, metric: str) -> float:
    if metric not in (names := {"accuracy": "accuracy", "microF1": "micro_f1", "macroF1": "macro_f1"}):
        raise InputError(f"tags have no {metric}; choose from {', '.join(names)}")
    rows = dataset.where(f"{label} is not null").selectExpr(f"{label} as label", f"{guess} as prediction")
    if len(pairs := to_arrow(rows)) == 0:
        raise InputError(NO_LABELS)
    found = pa.table(
        {"prediction": LabelForm(TAGS).read(plain(pairs[1])), "confidence": pairs[1].is_valid().cast("double")}
    )
    marks = [Mark(None, None, None, truth) for truth in pairs[0].to_pylist()]
    figure = measure(found, marks, TAGS, "", "labelCol").figures().get(names[metric])
    return figure.value if figure else 0.0


def with_folds(
    dataset: DataFrame,
    numFolds: int = 3,
    *,
    labelCol: str = "label",
    foldCol: str = "fold",
    groupCols: Sequence[str] | None = None,
    unlabeled: Any = None,
    seed: int = 0,
) -> DataFrame:
    """With a column for CrossValidator's `foldCol`, which spreads each class's labels evenly over the folds.

    Rows of a class that agree in `groupCols` share a fold, so that a copy never vouches for its original. The default
    is `features`, or else `text`, or else every column but the label and `id`.
    """
    if not (integer(2).holds(numFolds) and integer(0).holds(seed)):
        raise InputError(f"numFolds must be an integer from 2 and seed one from 0, not {numFolds!r} and {seed!r}")
    names = dataset.columns
    if find_column(names, foldCol):
        raise InputError(f"there is already a column {foldCol!r}; name another with foldCol")
    label = require_column(names, labelCol, "labelCol")
    usual = find_column(names, "features") or find_column(names, "text")
    rest = [name for name in names if name not in (label, find_column(names, "id"))]
    grouped = listed_columns(names, groupCols or ([usual] if usual else rest), "groupCols")
    label, group = quoted(label), f"xxhash64({seed}, {', '.join(map(quoted, grouped))})"
    # Each class starts at another fold, so that small classes do not all fill the first.
    turn = f"dense_rank() over (partition by {label} order by {group}) + pmod(xxhash64({label}), {numFolds})"
    labelled = _is_labelled(dataset, label, unlabeled)
    parts = [
        dataset.where(condition).selectExpr("*", f"int(pmod({number}, {numFolds})) as {quoted(foldCol)}")
        for condition, number in ((labelled, turn), (f"not ({labelled})", group))
    ]
    return parts[0].union(parts[1])


def _as_labels(values: Sequence[Any]) -> pa.Array:
    return tidy(plain(pa.chunked_array([pa.array(values)])))


def _is_labelled(dataset: DataFrame, label: str, unlabeled: Any) -> str:
    """A condition in SQL. The spellings are written in hexadecimal, so that no label can be read as code."""
    marks = [str(mark).removesuffix(".0") + end for mark in as_list(unlabeled) if mark != "" for end in ("", ".0")]
    is_float = dataset.select(label).dtypes[0][1] in ("float", "double")
    gaps = ["", *["nan"] * is_float, *LabelRules.of(unlabeled=unlabeled).gap_marks()]
    text = f"regexp_replace(string({label}), r'^\\s+|\\s+$', '')"
    unmarked = f"{text} not in ({_literals(['', *marks])}) and lower({text}) not in ({_literals(gaps)})"
    return f"{label} is not null and {unmarked}"


def _literals(texts: Sequence[str]) -> str:
    return ", ".join(f"string(X'{text.encode().hex()}')" for text in texts)
