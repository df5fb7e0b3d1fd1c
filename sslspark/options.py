"""Every keyword of the Python functions, declared once. The flags, and Spark ML's Params, derive from these.

Messages name a keyword in backticks, as `id_col` or `overwrite=True`, which `as_flags` spells for the command line.
"""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, TypeVar, cast

from sslspark.params import Rule, as_list, integer, number, one_of, param, parameters

NONE, SWITCH, SHARE = one_of(None), one_of(True, False), number(0, 1, closed=True)
BY_CLASS = Rule(
    "a share from 0 to 1, or a mapping from class to share",
    lambda value: all(map(SHARE.holds, value.values() if isinstance(value, Mapping) else [value])),
)
T = TypeVar("T")
COMMAND_NAMES = {"suggest_rows": "suggest", "audit_sample": "audit"}


@dataclass(frozen=True, kw_only=True)
class Options:
    label_col: Any = param(None, "the labels; null or empty means unlabeled (default: label)", metavar="NAME")
    id_col: Any = param(None, "unique row ids (default: id, if there is one)", metavar="NAME")
    feature_cols: Any = param(
        None, "numbers and categories (default: the rest, each in the role that its values suggest)", metavar="A,B,C"
    )
    text_col: Any = param(None, "one or more columns of raw text (default: text)", metavar="A,B")
    embed: Any = param(None, "a sentence encoder for the text: auto, a name or a folder", metavar="auto|MODEL")
    keep_cols: Any = param(None, "features to use even if they look like an id or the label", metavar="A,B")
    decimal_mark: Any = param(
        None, "where 1,234 could be either", one_of("point", "comma", None), metavar="point|comma"
    )
    date_order: Any = param(
        None, "where 01/02/2026 could be either", one_of("dmy", "mdy", "ymd", None), metavar="dmy|mdy|ymd"
    )
    features_col: Any = param(None, "a column of vectors (default: features)", metavar="NAME")
    views: Any = param(None, "the columns of each view, by its name", metavar="NAME=A,B")
    sequence_col: Any = param(None, "which sequence each row is a step of", metavar="NAME")
    order_col: Any = param(None, "the order of a sequence's steps", metavar="NAME")

    encoding: Any = param(
        None, "of text files that are not Unicode, such as cp1252 (default: detected)", metavar="NAME"
    )
    sheet: Any = param(None, "the input workbook's sheet (default: its only one with data)", metavar="NAME")
    header: Any = param(None, "the columns' names, if the input has no header; yes if it has one", metavar="A,B,C")

    task: str = param(
        "auto",
        "a class for each row, several tags, or a number; auto takes lists as tags, and fractions as a number",
        one_of("auto", "classes", "tags", "number"),
        metavar="auto|classes|tags|number",
    )
    coverage: Any = param(
        None, "the share of numbers to lie in their intervals (default: 0.9)", number(0, 1), NONE, metavar="P"
    )
    labels: Any = param(None, "tables of ids and labels, or checked sheets; a later one wins", metavar="FILE")
    classes: Any = param(
        None, "their names, with any description and parent; any other label is refused", metavar="FILE"
    )
    weak_cols: Any = param(None, "columns of fallible votes, such as guesses; null abstains", metavar="A,B,RULE_*")
    rules: Any = param(None, "a table of label and keyword or regex, which vote on the text", metavar="FILE")
    other: Any = param(None, "the label for rows that fit no class", metavar="NAME")
    unlabeled: Any = param(None, "one or more labels that mean unlabeled, such as -1", metavar="VALUE")
    accept_labels: bool = param(False, "labels that look like mistakes are meant", SWITCH)
    edges: Any = param(None, "your own graph: a table of src, dst and an optional weight", metavar="FILE")

    probabilities: bool = param(False, "add a probability column for each class", SWITCH)
    explain: bool = param(False, "add a column `because`: the rows, votes and terms behind a prediction", SWITCH)
    min_confidence: float = param(0.0, "leave less confident rows without a label", SHARE, metavar="P")
    output_prefix: str = param("", "put before the new columns' names", metavar="TEXT")
    output: Any = param(None, "the file to write; on Spark, also a folder of parts, a URL or table:NAME", metavar="OUT")
    overwrite: bool = param(False, "replace what exists, once the new result is complete", SWITCH)
    verbatim: bool = param(False, "in CSV and TSV, put no apostrophe before a cell such as =1+1", SWITCH)
    save_model: Any = param(None, "a folder for the model, which labels new rows", metavar="DIR")

    report: Any = param(None, "one offline page on how far to trust the labels", metavar="FILE.html")
    report_cols: Any = param(None, "columns to show for the report's rows (default: only their ids)", metavar="A,B")
    checked: Any = param(None, "a checked audit sheet of these labels, for their accuracy", metavar="SHEET")
    summary: Any = param(None, "a file for what the run did, written however it ends", metavar="FILE.json")
    stages: Any = param(None, "keep the finished stages here, and restart from those that fit", metavar="DIR")
    save_graph: Any = param(None, "keep the neighbour graph here, and reuse it while it fits", metavar="DIR")
    steady: bool = param(False, "keep each row's label from `previous`, unless the evidence has clearly moved", SWITCH)

    audit_file: Any = param(None, "ids and true labels, or a checked audit sheet", metavar="FILE")
    min_accuracy: Any = param(None, "on the rows of `audit_file` that were not given", SHARE, NONE, metavar="P")
    min_precision: Any = param(
        None, "on those rows, for every class or for some", BY_CLASS, NONE, metavar="[CLASS=]P,..."
    )
    min_recall: Any = param(None, "likewise", BY_CLASS, NONE, metavar="[CLASS=]P,...")
    min_f1: Any = param(None, "for tags, the micro-F1 on those rows", SHARE, NONE, metavar="P")
    max_mae: Any = param(
        None, "for a number, the mean absolute error on them", number(0, closed=True), NONE, metavar="X"
    )
    min_coverage: Any = param(None, "and the share of them that lie in their intervals", SHARE, NONE, metavar="P")
    previous: Any = param(None, "the run to compare with (default: the existing output)", metavar="OUT")
    max_share_shift: Any = param(None, "in any class's share of the rows", SHARE, NONE, metavar="P")
    max_changed: Any = param(None, "the share of its labels that may change", SHARE, NONE, metavar="P")
    max_other: Any = param(None, "the share of the rows that may fit no class", SHARE, NONE, metavar="P")

    budget: int = param(100, "rows to choose; label them, then ask again", integer(1, 5_000), metavar="N")
    sample: int = param(400, "rows to draw", integer(1), metavar="N")
    show_cols: Any = param(None, "columns to judge a row by (default: the first 20 plain ones)", metavar="A,B")
    max_error: float = param(0.05, "among the rows that the threshold keeps", number(0, 1), metavar="RATE")
    probability: float = param(0.95, "that each statement holds", number(0.5, 1), metavar="P")
    methods: Any = param(None, "those to compare, or all (default: one or two of each family)", metavar="A,B")
    folds: int = param(5, "fits of each method", integer(2), metavar="N")
    whole: bool = param(False, "learn from every row, not from a sample of 20,000 unlabeled ones", SWITCH)

    effort: str = param(
        "full",
        "fast learns on a sample, and streams every row through the model in bounded memory",
        one_of("full", "fast"),
        metavar="full|fast",
    )
    seed: Any = param(0, "the same seed and input give the same result", metavar="N")
    engine: str = param(
        "auto",
        "auto is Spark for a Spark DataFrame, URL or catalog table, under spark-submit, with `master`, "
        "or if a file would not fit in memory",
        one_of("auto", "local", "spark"),
        metavar="auto|local|spark",
    )
    master: Any = param(None, "a Spark master, or sc://HOST for Spark Connect", metavar="URL")
    partitions: Any = param(None, "blocks of rows (default: from the data)", integer(1), NONE, metavar="N")

    command_line: dict[str, Any] | None = param(None, "every argument, if the caller is the command line")

    def spelt(self, message: str) -> str:
        return as_flags(message) if self.command_line else message

    def part(self, kind: type[T]) -> T:
        """A dataclass, with those of its fields that are among these."""
        return kind(**{one.name: getattr(self, one.name) for one in fields(cast(Any, kind)) if one.name in OPTIONS})


OPTIONS = {option.name: option for option in parameters(Options)}
_FEATURES = "label_col id_col feature_cols text_col embed keep_cols decimal_mark date_order"
_FILES = {"files": "encoding sheet header"}
_CORPUS = {
    **_FILES,
    "columns": f"{_FEATURES} features_col views sequence_col order_col",
    "labels": "task labels classes unlabeled accept_labels edges",
}
_WEAK = {"fallible evidence, which the default method weighs": "weak_cols rules other"}
_PREDICTIONS = "output overwrite probabilities min_confidence output_prefix verbatim"
_ENGINE = {"engine": "engine master partitions"}
GATE = "audit_file min_accuracy min_precision min_recall min_f1 max_mae min_coverage"
GATE += " previous max_share_shift max_changed max_other"
# Each verb's keywords, under their headings.
KEYWORDS = {
    "label": {
        **_CORPUS,
        **_WEAK,
        "output": f"{_PREDICTIONS} coverage explain save_model",
        "report": "report report_cols checked",
        "scheduled runs": "summary stages save_graph steady",
        "quality gate (if a limit is missed, nothing is published and the exit code is 3)": GATE,
        "method": "effort seed",
        **_ENGINE,
    },
    "demo": {"method": "seed", **_ENGINE},
    "gate": {"quality gate": GATE},
    "predict": {
        **_FILES,
        "output": _PREDICTIONS,
        "columns, where they differ from those that the model was fitted on": "label_col unlabeled accept_labels "
        "id_col features_col feature_cols sequence_col order_col",
        **_ENGINE,
    },
    "suggest": {**_CORPUS, **_WEAK, "output": "budget output show_cols overwrite", "method": "seed", **_ENGINE},
    "audit_sample": {
        "columns": "id_col output_prefix",
        "sample": "output sample show_cols classes seed overwrite",
        **_ENGINE,
    },
    "audit": {
        "columns": "id_col output_prefix",
        "checked sheet": "checked encoding max_error probability seed",
        **_ENGINE,
    },
    "compare": {**_CORPUS, "comparison": "methods folds whole seed", **_ENGINE},
    "embed": {**_FILES, "columns": _FEATURES, "output": "output overwrite output_prefix", **_ENGINE},
}


def keywords_of(verb: str) -> list[str]:
    return " ".join(KEYWORDS[verb].values()).split()


def flag_of(name: str) -> str:
    return "--view" if name == "views" else "--" + name.replace("_", "-")


def as_flags(text: str) -> str:
    """
    >>> as_flags("see `id_col`, `overwrite=True`, `unlabeled=['?', 'none']` and `sslspark.audit_sample`")
    "see --id-col, --overwrite, --unlabeled '?' --unlabeled none and `sslspark audit`"
    """
    text = re.sub(r"`sslspark\.(\w+)`", lambda call: f"`sslspark {COMMAND_NAMES.get(call[1], call[1])}`", text)
    return re.sub(rf"`({'|'.join(OPTIONS)})(?:=([^`]*))?`", _as_flag, text)


def _as_flag(mention: re.Match) -> str:
    flag = flag_of(mention[1])
    with suppress(ValueError, SyntaxError):  # a user's own text may look like a mention
        values = as_list(ast.literal_eval(mention[2] or "True"))
        spelt = (text if re.fullmatch(r"-?[\w/.]+", text) else repr(text) for text in map(str, values))
        return flag if values[0] is True else " ".join(f"{flag} {text}" for text in spelt)
    return mention[0]
