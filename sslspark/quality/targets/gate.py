"""The gate's limits, for tags and numbers."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.answers import spelling
from sslspark.data.blocks import count_true, plain
from sslspark.data.values import convert, parse_numbers
from sslspark.engine import Blocks
from sslspark.log import RunLog
from sslspark.pipeline import Labelled
from sslspark.quality.audit import with_ids
from sslspark.quality.gate import Gate, change_check
from sslspark.quality.limits import Check, ClassLimits
from sslspark.quality.previous import beside_previous, spelt_labels
from sslspark.quality.targets.audit import measure, outcomes
from sslspark.quality.targets.measures import TITLES, Measured
from sslspark.quality.truth import NEW_AUDIT, UNLIKELY, Truth
from sslspark.supervision.forms import LabelForm
from sslspark.supervision.sources import count_labels
from sslspark.supervision.task_labels import tag_sets_of
from sslspark.supervision.tasks import NUMBER, TAGS

# Each limit's measure.
MEASURES = {"min_f1": "micro_f1", "min_accuracy": "accuracy", "max_mae": "mae", "min_coverage": "coverage"}


def check_targets(gate: Gate, labelled: Labelled, log: RunLog) -> list[Check]:
    source, checks = labelled.source, list[Check]()
    task, prefix = source.supervision.task, source.columns.output_prefix
    with labelled.added.engine.scope():
        if gate.truth is not None:
            rows = source.blocks.map(outcomes, labelled.added, task=task, prefix=prefix)
            checks += _audited(gate, _tested(gate.truth, rows, labelled, log))
        checks += gate.against_previous(partial(_shift, labelled), partial(_changed, labelled), log)
    return checks


def _tested(truth: Truth, rows: Blocks[pa.Table], labelled: Labelled, log: RunLog) -> Measured | str:
    """Or why the file cannot test the labels."""
    from scipy.stats import hypergeom  # slow to import

    found, corpus = pa.concat_tables(rows.map(with_ids, ids=truth.ids).collect()), labelled.source.corpus
    if absent := len(truth.ids.unique()) - len(found):
        log.warn(f"{absent:,} of the {len(truth.ids):,} ids in `audit_file` are not in the input")
    given = plain(found["label_source"]).to_numpy(zero_copy_only=False) == "given"
    is_sheet = any(mark.prediction is not None for mark in truth.marks)
    if is_sheet and hypergeom.sf(given.sum() - 1, corpus.n_rows, corpus.n_labelled, len(found)) < UNLIKELY:
        return f"the fit has learned from {given.sum():,} rows of `audit_file`, perhaps the wrong ones; {NEW_AUDIT}"
    # Abstaining on request is no mistake, but having no evidence is.
    withheld = found["prediction"].is_null().to_numpy() & (found[3].to_numpy() > 0)
    if len(found := found.filter(~given & ~withheld)) == 0:
        return (
            f"no row of `audit_file` can test the labels ({given.sum():,} were given, {absent:,} are not in the input)"
        )
    places = pc.index_in(plain(found["id"]), convert(truth.ids, found["id"].type)).to_pylist()
    return measure(found, [truth.marks[place] for place in places], corpus.supervision.task, "", "`audit_file`")


def _audited(gate: Gate, measured: Measured | str) -> Iterator[Check]:
    limits = {keyword: limit for keyword in MEASURES if (limit := getattr(gate, keyword)) is not None}
    by_tag = {name: own for name, own in (("precision", gate.min_precision), ("recall", gate.min_recall)) if own}
    if isinstance(measured, str):
        yield from (Check(keyword[4:], limit, False, measured) for keyword, limit in limits.items())
        yield from (Check(name, max(own.values()), False, measured) for name, own in by_tag.items())
        return
    figures = measured.figures()
    for keyword, limit in limits.items():
        if not (figure := figures.get(name := MEASURES[keyword])):
            yield Check(keyword[4:], limit, False, f"no audited row shows the {TITLES[name]} (`{keyword}={limit:g}`)")
            continue
        passed = figure.value <= limit if keyword.startswith("max") else figure.value >= limit
        finding = f"on {len(measured):,} audited rows, {TITLES[name]}: {figure} (`{keyword}={limit:g}`)"
        yield Check(keyword[4:], limit, passed, finding, figure.value, {"rows": len(measured), "interval": figure[2:]})
    yield from (_by_tag(name, measured, own) for name, own in by_tag.items())


def _by_tag(name: str, measured: Measured, limits: ClassLimits) -> Check:
    """The tag that is nearest to its limit, or furthest below it, decides."""
    values = {spelling(one.label): getattr(one, name).value for one in measured.per_tag()}
    judged = {tag: value for tag, value in values.items() if not np.isnan(value) and (tag in limits or None in limits)}
    for tag, least in limits.items():
        if least and (tag not in judged if tag else not judged):
            return Check(
                name, least, False, f"no audited row shows the {name} of {tag or 'a tag'!r} (`min_{name}={least:g}`)"
            )
    if not judged:
        return Check(name, 0, True, f"no audited row shows a tag's {name}")
    leasts = {tag: limits.get(tag, limits.get(None, 0)) for tag in judged}
    tag = min(judged, key=lambda tag: judged[tag] - leasts[tag])
    finding = f"the {name} of {tag!r} is {judged[tag]:.2%} (`min_{name}={leasts[tag]:g}`)"
    return Check(name, leasts[tag], judged[tag] >= leasts[tag] - 1e-12, finding, judged[tag], {"rows": len(measured)})


def _shift(labelled: Labelled, previous: Blocks[pa.Table], most: float) -> Check:
    """In the share of the rows that have a tag, or that lie below a decile of the given numbers."""
    targets, edges = labelled.source.supervision.targets, None
    if targets is not None and targets.task == NUMBER:
        edges = np.quantile(targets.values, np.arange(1, 10) / 10)
    now = labelled.added.map(lambda added: _shares(spelt_labels(added[0]), edges)).sum()
    before = previous.map(lambda table: _shares(plain(table["label"]), edges)).sum()
    shares = {name: (before[0][name] / before[1], now[0][name] / now[1]) for name in sorted(now[0] | before[0])}
    name, (old, new) = max(shares.items(), key=lambda item: abs(item[1][0] - item[1][1]), default=("rows", (0, 0)))
    finding = f"the share of {name} went from {old:.2%} to {new:.2%} (`max_share_shift={most:g}`)"
    return Check(
        "share_shift",
        most,
        abs(new - old) <= most + 1e-12,
        finding,
        abs(new - old),
        {"rows": now[1], "previous_rows": before[1]},
    )


def _shares(labels: pa.Array, edges: np.ndarray | None) -> tuple[Counter, int]:
    counts = Counter({"rows without a label": labels.null_count})
    if edges is not None:
        values = parse_numbers(labels)
        return counts + Counter({f"rows below {edge:g}": int((values < edge).sum()) for edge in edges}), len(labels)
    sets = count_labels(LabelForm(TAGS).read(labels))
    for tags, count in zip(tag_sets_of(pa.array(sets, pa.string())), sets.values(), strict=True):
        counts.update(dict.fromkeys(map(repr, tags), count))
    return counts, len(labels)


def _changed(labelled: Labelled, previous: Blocks[pa.Table], most: float) -> Check:
    """A number has changed if the previous one lies outside its interval."""
    source = labelled.source
    rows = source.blocks.map(
        outcomes, labelled.added, task=source.supervision.task, prefix=source.columns.output_prefix
    )
    compared, changed = beside_previous(rows, previous).map(_count_changes).sum()
    return change_check(compared, changed, most)


def _count_changes(rows: pa.Table) -> tuple[int, int]:
    compared, earlier = len(rows) - rows["previous"].null_count, plain(rows["previous"])
    if "lower" in rows.column_names:
        values = parse_numbers(earlier)
        lower, own, upper = (rows[name].to_numpy() for name in ("lower", "prediction", "upper"))
        return compared, compared - int(((np.fmin(lower, own) <= values) & (values <= np.fmax(upper, own))).sum())
    now, before = (LabelForm(TAGS).read(labels) for labels in (spelt_labels(rows["prediction"]), earlier))
    return compared, compared - count_true(pc.equal(now, before))
