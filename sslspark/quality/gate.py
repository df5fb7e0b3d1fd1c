"""Limits that a run's labels must meet before they are published."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.answers import spelling
from sslspark.data.blocks import TableBlock, count_true, plain
from sslspark.data.columns import Columns, find_column
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.log import RunLog
from sslspark.options import Options
from sslspark.params import as_list
from sslspark.pipeline import Labelled
from sslspark.quality.limits import Check, ClassLimits, check_accuracy, check_classes
from sslspark.quality.others import Others
from sslspark.quality.previous import beside_previous, spelt_labels
from sslspark.quality.truth import Truth, label_counts
from sslspark.supervision.listed import ROW_COLUMN
from sslspark.supervision.sources import row_keys
from sslspark.supervision.tasks import CLASSES, NUMBER, TAGS

NEEDS_OTHER = "`max_other` limits the rows that fit no class; name their label with `other`"
Comparer = Callable[[Blocks[pa.Table], float], Check]  # with the previous run, under a limit
TASKS_OF_LIMITS = {
    **dict.fromkeys(("min_accuracy", "min_precision", "min_recall"), (CLASSES, TAGS)),
    "max_other": (CLASSES,),
    "min_f1": (TAGS,),
    **dict.fromkeys(("max_mae", "min_coverage"), (NUMBER,)),
}


@dataclass(frozen=True)
class Gate:
    """The limits, each None or empty unless it is set, and what they are measured against."""

    min_accuracy: float | None = None
    max_share_shift: float | None = None
    max_changed: float | None = None
    min_precision: ClassLimits = field(default_factory=dict)
    min_recall: ClassLimits = field(default_factory=dict)
    max_other: float | None = None
    min_f1: float | None = None
    max_mae: float | None = None
    min_coverage: float | None = None
    truth: Truth | None = None
    previous: Blocks[pa.Table] | None = None  # labels, and ids if rows are to be matched

    @classmethod
    def of(cls, options: Options) -> Self | None:
        limits = options.min_accuracy, options.max_share_shift, options.max_changed
        precision, recall = map(_by_class, (options.min_precision, options.min_recall))
        others = options.min_f1, options.max_mae, options.min_coverage
        has_limit = any(limit is not None for limit in (options.min_accuracy, *others)) or bool(precision or recall)
        if (options.audit_file is not None) != has_limit:
            raise InputError(
                "`audit_file` and `min_accuracy`, `min_precision` or `min_recall` go together, as it does with "
                "`min_f1`, `max_mae` or `min_coverage`; give both"
            )
        gate = cls(*limits, precision, recall, options.max_other, *others)
        if options.previous is not None and not (gate.compares or options.steady):
            raise InputError("`previous` needs `steady`, or a limit: `max_share_shift`, `max_changed` or both")
        return gate if gate.compares or options.audit_file is not None or gate.max_other is not None else None

    @property
    def compares(self) -> bool:
        return self.max_share_shift is not None or self.max_changed is not None

    def require(self, task: str) -> None:
        """Refuse a limit that this task has no measure for."""
        for name, tasks in TASKS_OF_LIMITS.items():
            if getattr(self, name) not in (None, {}) and task not in tasks:
                own = ", ".join(f"`{name}`" for name, tasks in TASKS_OF_LIMITS.items() if task in tasks)
                raise InputError(f"`{name}` is no limit for `task={task!r}`, which takes {own}")

    def against(self, audited: pa.Table | None, previous: Blocks[pa.Table] | None, columns: Columns) -> Self:
        """Take what the checks need, and refuse now what they could not use after the long work."""
        truth = None
        if audited is not None:
            name = columns.id_col or ROW_COLUMN
            truth = Truth.of(audited, "id" if columns.id_col and not find_column(audited.column_names, name) else name)
        return replace(self, truth=truth, previous=previous)

    def against_previous(self, share_shift: Comparer, changed: Comparer, log: RunLog) -> Iterator[Check]:
        for name, limit, compare in (
            ("share_shift", self.max_share_shift, share_shift),
            ("changed", self.max_changed, changed),
        ):
            if limit is not None and self.previous is None:
                yield (skipped := Check(name, limit, None, "there is no previous run to compare with"))
                log.warn(f"`max_{name}` was skipped, as {skipped.finding}")
            elif limit is not None and self.previous is not None:
                yield compare(self.previous, limit)

    def check(self, labelled: Labelled, log: RunLog, others: Others | None = None) -> list[Check]:
        added, held_out, checks = labelled.added, labelled.diagnostics.held_out, []
        with added.engine.scope():
            rows = labelled.source.blocks.map(_outcomes, added).keep()
            if self.truth is not None:
                tested = self.truth.test(rows, dict(sorted(added.map(_classes).sum())), held_out, log)
                precision, recall = self.min_precision, self.min_recall
                if self.min_accuracy is not None:
                    checks.append(check_accuracy(tested, self.min_accuracy, precision, recall))
                by_class = (("precision", precision), ("recall", recall))
                checks += [check_classes(name, tested, limits) for name, limits in by_class if limits]
            checks += self.against_previous(partial(_share_shift, rows), partial(_changed, rows), log)
        if self.max_other is not None:
            checks.append(_other_share(others, labelled.source.corpus.n_rows, self.max_other))
        return checks


def _by_class(limits: Any) -> ClassLimits:
    pairs = limits.items() if isinstance(limits, Mapping) else [(None, limit) for limit in as_list(limits)]
    return {None if label is None else spelling(label): least for label, least in pairs}


def _other_share(others: Others | None, n_rows: int, most: float) -> Check:
    if others is None:
        raise InputError(NEEDS_OTHER)
    share = others.rows / n_rows
    finding = f"{others.rows:,} rows ({share:.2%}) fit no class (`max_other={most:g}`)"
    finding += f"; the largest group of them has {others.groups[0]}" if others.groups else ""
    return Check("other", most, share <= most, finding, share, {"rows": n_rows, "other": others.rows})


def _share_shift(rows: Blocks[pa.Table], previous: Blocks[pa.Table], most: float) -> Check:
    now, before = (tables.map(label_counts).sum() for tables in (rows, previous))
    n_now, n_before = now.total(), before.total()
    # In whole numbers, so that a shift of exactly the limit passes.
    gaps = {label: abs(now[label] * n_before - before[label] * n_now) for label in sorted(now | before, key=str)}
    label = max(gaps, key=lambda label: gaps[label])
    shift = gaps[label] / (n_now * n_before)
    finding = (
        f"the share of {'rows without a label' if label is None else repr(label)} went from "
        f"{before[label] / n_before:.2%} to {now[label] / n_now:.2%} (`max_share_shift={most:g}`)"
    )
    return Check("share_shift", most, shift <= most, finding, shift, {"rows": n_now, "previous_rows": n_before})


def _changed(rows: Blocks[pa.Table], previous: Blocks[pa.Table], most: float) -> Check:
    labels = rows.map(lambda table: table.select(["id", "label"]))
    return change_check(*beside_previous(labels, previous).map(_count_changes).sum(), most)


def change_check(compared: int, changed: int, most: float) -> Check:
    counts = {"compared": compared, "changed": changed}
    if compared == 0:
        return Check("changed", most, False, "no id that the previous run labelled is in the input", None, counts)
    share = changed / compared
    finding = (
        f"{changed:,} of {compared:,} labels ({share:.2%}) changed since the previous run (`max_changed={most:g}`)"
    )
    return Check("changed", most, share <= most, finding, share, counts)


def _outcomes(block: TableBlock, added: pa.Table) -> pa.Table:
    columns = {"label": spelt_labels(added[0]), "confidence": added[1], "source": added[2]}
    return pa.table({"number": block.numbers, "id": row_keys(block), **columns})


def _classes(added: pa.Table) -> Counter:
    """Each class's spelling and value."""
    distinct = pa.chunked_array([plain(added[0]).unique().drop_null()])
    return Counter(zip(spelt_labels(distinct).to_pylist(), distinct.to_pylist(), strict=True))


def _count_changes(rows: pa.Table) -> tuple[int, int]:
    """Of the rows that had a label and are still there, how many there are and how many lost or changed it."""
    compared = len(rows) - rows["previous"].null_count
    return compared, compared - count_true(pc.equal(plain(rows["label"]), plain(rows["previous"])))
