"""Limits that a run's labels must meet before they are published."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import groups
from sslspark.engine import Blocks
from sslspark.errors import GateError, InputError
from sslspark.intervals import exact_interval
from sslspark.journal import Journal
from sslspark.quality.audit import spelling, true_labels
from sslspark.tables.columns import OUTPUT_COLUMNS, Block, Columns, count_true, find_column, plain, require_column
from sslspark.tables.ids import hash_ids
from sslspark.tables.labels import ROW_COLUMN, row_keys
from sslspark.tables.values import convert, tidy


@dataclass(frozen=True)
class Check:
    name: str
    limit: float
    passed: bool | None  # None if it was skipped
    finding: str
    value: float | None = None
    counts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Gate:
    """The limits, each None unless it is set, and what they are measured against."""

    min_accuracy: float | None = None
    max_share_shift: float | None = None
    max_changed: float | None = None
    truth: tuple[pa.Array, list[str | None]] | None = None
    previous: Blocks[pa.Table] | None = None  # labels, and ids if rows are to be matched

    @property
    def compares(self) -> bool:
        return self.max_share_shift is not None or self.max_changed is not None

    def against(self, audited: pa.Table | None, previous: Blocks[pa.Table] | None, columns: Columns) -> Self:
        """Take what the checks need, and refuse now what they could not use after the long work."""
        truth = None
        if audited is not None:
            name = columns.id_col or ROW_COLUMN
            truth = true_labels(
                audited, "id" if columns.id_col and not find_column(audited.column_names, name) else name
            )
        matches = self.max_changed is not None
        if matches and not columns.id_col:
            raise InputError("--max-changed matches rows by id; name a column of ids with --id-col")
        if previous is not None:
            id_col = columns.id_col if matches else None
            previous = previous.map(_published, id_col=id_col, prefix=columns.output_prefix).keep()
        return replace(self, truth=truth, previous=previous)

    def check(
        self, tables: Blocks[pa.Table], added: Blocks[pa.Table], columns: Columns, journal: Journal
    ) -> list[Check]:
        """`added` holds the run's new columns, aligned with the input's `tables`."""
        checks = []
        with tables.engine.scope():
            starts = np.cumsum([0, *added.map(len).collect()])
            rows = tables.map(_outcomes, added, added.indices(), starts=starts, id_col=columns.id_col).keep()
            if self.min_accuracy is not None and self.truth is not None:
                checks.append(_accuracy(rows, *self.truth, self.min_accuracy, journal))
            for name, limit, compare in (
                ("share_shift", self.max_share_shift, _share_shift),
                ("changed", self.max_changed, _changed),
            ):
                if limit is not None and self.previous is None:
                    checks.append(Check(name, limit, None, "there is no previous run to compare with"))
                    journal.warn(f"--max-{name.replace('_', '-')} was skipped, as {checks[-1].finding}")
                elif limit is not None and self.previous is not None:
                    checks.append(compare(rows, self.previous, limit))
        return checks

    @staticmethod
    def enforce(checks: list[Check]) -> None:
        if failed := [check.finding for check in checks if check.passed is False]:
            raise GateError(f"the quality gate failed, so nothing was published: {'; '.join(failed)}")


def _accuracy(rows: Blocks[pa.Table], ids: pa.Array, labels: list[str | None], least: float, journal: Journal) -> Check:
    found = pa.concat_tables(rows.map(_audited, ids=ids).collect())
    places = pc.index_in(convert(ids, found["id"].type), plain(found["id"])).to_pylist()
    truth: dict[int, str | None] = {}
    for identity, place, label in zip(ids.to_pylist(), places, labels, strict=True):
        if place is not None and truth.setdefault(place, label) != label:
            raise InputError(f"--audit-file gives the id {identity!r} two different labels")
    counts = dict.fromkeys(["right", "wrong", "given", "withheld"], 0) | {"not_in_input": places.count(None)}
    for place, row in enumerate(found.to_pylist()):
        if row["source"] == "given":  # the method was told the answer
            counts["given"] += 1
        elif row["label"] is None:  # abstaining on request is no mistake, but having no evidence is
            counts["withheld" if row["confidence"] else "wrong"] += 1
        else:
            counts["right" if row["label"] == truth[place] else "wrong"] += 1
    if counts["not_in_input"]:
        journal.warn(f"{counts['not_in_input']:,} of the {len(ids):,} ids in --audit-file are not in the input")
    if not (counted := counts["right"] + counts["wrong"]):
        finding = (
            f"no row of --audit-file can test the labels ({counts['given']:,} were given as labels, "
            f"{counts['withheld']:,} are below --min-confidence, {counts['not_in_input']:,} are not in the input)"
        )
        return Check("accuracy", least, False, finding, None, counts)
    accuracy, interval = counts["right"] / counted, exact_interval(counts["right"], counted).tolist()
    finding = f"the accuracy on {counted:,} audited rows is {accuracy:.2%} (--min-accuracy {least:g})"
    return Check("accuracy", least, accuracy >= least, finding, accuracy, {**counts, "interval": interval})


def _share_shift(rows: Blocks[pa.Table], previous: Blocks[pa.Table], most: float) -> Check:
    now, before = (tables.map(_label_counts).sum() for tables in (rows, previous))
    n_now, n_before = now.total(), before.total()
    # In whole numbers, so that a shift of exactly the limit passes.
    gaps = {label: abs(now[label] * n_before - before[label] * n_now) for label in sorted(now | before, key=str)}
    label = max(gaps, key=lambda label: gaps[label])
    shift = gaps[label] / (n_now * n_before)
    finding = (
        f"the share of {'rows without a label' if label is None else repr(label)} went from "
        f"{before[label] / n_before:.2%} to {now[label] / n_now:.2%} (--max-share-shift {most:g})"
    )
    return Check("share_shift", most, shift <= most, finding, shift, {"rows": n_now, "previous_rows": n_before})


def _changed(rows: Blocks[pa.Table], previous: Blocks[pa.Table], most: float) -> Check:
    kind = rows.map(lambda table: table["id"].type).collect()[0]
    now, before = (tables.map(_by_id, kind=kind, count=rows.count).exchange(rows.count) for tables in (rows, previous))
    compared, changed = now.map(_count_changes, before).sum()
    counts = {"compared": compared, "changed": changed}
    if compared == 0:
        return Check("changed", most, False, "no id that the previous run labelled is in the input", None, counts)
    share = changed / compared
    finding = (
        f"{changed:,} of {compared:,} labels ({share:.2%}) changed since the previous run (--max-changed {most:g})"
    )
    return Check("changed", most, share <= most, finding, share, counts)


def _spelt(column: pa.ChunkedArray) -> pa.Array:
    """Labels as text that is the same whichever format stored them."""
    encoded = tidy(plain(column).cast(pa.large_string())).dictionary_encode()
    return pa.array(map(spelling, encoded.dictionary.to_pylist()), pa.large_string()).take(encoded.indices)


def _outcomes(table: pa.Table, added: pa.Table, index: int, starts: np.ndarray, id_col: str | None) -> pa.Table:
    ids = row_keys(Block(table, starts[index], id_col))
    return pa.table({"id": ids, "label": _spelt(added[0]), "confidence": added[1], "source": added[2]})


def _published(table: pa.Table, id_col: str | None, prefix: str) -> pa.Table:
    def column(name: str) -> pa.ChunkedArray:
        return table[require_column(table.column_names, name, "in the previous output")]

    ids = {"id": tidy(plain(column(id_col)))} if id_col else {}
    return pa.table({**ids, "label": _spelt(column(prefix + OUTPUT_COLUMNS[0]))})


def _audited(rows: pa.Table, ids: pa.Array) -> pa.Table:
    return rows.filter(pc.is_in(rows["id"], convert(ids, rows["id"].type)))


def _label_counts(rows: pa.Table) -> Counter:
    labels, counts = pc.value_counts(rows["label"]).flatten()
    return Counter(dict(zip(labels.to_pylist(), counts.to_pylist(), strict=True)))


def _by_id(rows: pa.Table, kind: pa.DataType, count: int) -> Iterator[tuple[int, pa.Table]]:
    """Each row, for the block that the hash of its id picks."""
    ids = convert(plain(rows["id"]), kind)
    if rows := pa.table({"id": ids, "label": rows["label"]}).filter(ids.is_valid()):
        for target, chosen in groups((hash_ids(plain(rows["id"])) % np.uint64(count)).astype(np.int64)):
            yield target, rows.take(chosen)


def _count_changes(arrived: list[pa.Table], earlier: list[pa.Table]) -> tuple[int, int]:
    """Of the rows that had a label and are still there, how many there are and how many lost or changed it."""
    if not (arrived and earlier):
        return 0, 0
    now, before = pa.concat_tables(arrived), pa.concat_tables(earlier).drop_null()
    places = pc.index_in(plain(before["id"]), plain(now["id"]))
    compared = len(places) - places.null_count
    return compared, compared - count_true(pc.equal(plain(now["label"]).take(places), plain(before["label"])))
