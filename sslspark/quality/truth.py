"""A run's labels against a file of true ones, which may be an audit of an earlier run."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy  # its `stats` is slow to import, and loads on first use

from sslspark.data.blocks import plain
from sslspark.data.values import convert
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.log import RunLog
from sslspark.quality.audit import with_ids
from sslspark.quality.bounds import THRESHOLDS, count_kept
from sslspark.quality.checked import DRAW_WEIGHT, Checked, Mark, answered_part, coded
from sslspark.quality.estimate import Estimate
from sslspark.quality.randomness import IMPOSSIBLE
from sslspark.quality.strata import sample_weights
from sslspark.validation.held_out import HeldOut

UNLIKELY = 1e-3
# Rows that were labelled for being doubtful are right more often than this; corrections are not.
LEAST_RIGHT = 0.25
# How far from one half the audited rows' mean rank by confidence may lie, however certain that is.
RANK_MARGIN = 0.2
# The same for the odds of a predicted class, which drift may move some way.
ODDS_MARGIN = 4
NEW_AUDIT = "draw a new sample of this run's output with `sslspark.audit_sample`"


@dataclass(frozen=True)
class Tested:
    """The file's rows that are in the input and were not given as labels."""

    published: Estimate  # a row below `min_confidence` is in no class
    withheld: np.ndarray  # those rows
    counts: dict[str, int]
    given: Counter  # all the run's rows, by the spelling of their class
    inferred: Counter
    obstacle: str | None  # why they cannot test the labels
    unexplained: float  # the weight of given rows that were taken from the file, perhaps for being wrong

    @property
    def answered(self) -> Estimate:
        return self.published[~self.withheld]


@dataclass(frozen=True)
class Truth:
    ids: pa.Array
    marks: list[Mark]
    weights: np.ndarray

    @classmethod
    def of(cls, table: pa.Table, id_name: str) -> Self:
        """From a checked sheet, where a skipped row counts, or from a plain table of ids and labels."""
        checked = Checked.of(table, id_name, "`audit_file`")
        marks = checked.marks
        if all(mark.true_class([]) is None for mark in marks):
            raise InputError(
                "`audit_file` holds no true label: it needs `label`, or `prediction` with yes under `correct`"
            )
        rows = [row for row, mark in enumerate(marks) if mark.is_answered]
        if checked.is_drawn:
            rows = list(range(len(answered_part(marks))))
        weights = np.ones(len(rows)) if checked.draw_weights is None else sample_weights(checked.draw_weights[rows])
        return cls(checked.ids.take(rows), [marks[row] for row in rows], weights)

    def test(
        self, outcomes: Blocks[pa.Table], classes: dict[str, Any], held_out: HeldOut | None, log: RunLog
    ) -> Tested:
        """`outcomes` has each row's number, id, spelt label, confidence and source. `classes` are by their spelling."""
        found = pa.concat_tables(outcomes.map(with_ids, ids=self.ids).collect())
        names, truth = coded(self.marks, classes)
        places = pc.index_in(convert(self.ids, found["id"].type), plain(found["id"])).to_pylist()
        firsts: dict[int, int] = {}
        for row, place in enumerate(places):
            if place is not None and truth[firsts.setdefault(place, row)] != truth[row]:
                raise InputError(f"`audit_file` gives the id {self.marks[row].identity!r} two different labels")
        if absent := places.count(None):
            log.warn(f"{absent:,} of the {len(places):,} ids in `audit_file` are not in the input")
        found, rows = found.take(np.array(list(firsts), np.int64)), np.array(list(firsts.values()), np.int64)
        predicted = pc.index_in(plain(found["label"]), pa.array(names, pa.large_string())).fill_null(-1).to_numpy()
        confidence = found["confidence"].to_numpy()
        everything = Estimate(confidence, predicted, truth[rows], list(names.values()), self.weights[rows])
        given = found["source"].to_numpy() == "given"  # the method was told the answer
        # Abstaining on request is no mistake, but having no evidence is.
        published, withheld = everything[~given], ((predicted < 0) & (confidence > 0))[~given]
        right = int(published.right.sum())
        counts = {"right": right, "wrong": int((~withheld).sum()) - right, "given": int(given.sum())}
        counts |= {"withheld": int(withheld.sum()), "not_in_input": absent}
        kept, learned, inferred, n_rows = outcomes.map(_survey).sum()
        if withheld.all():
            void = (
                f"no row of `audit_file` can test the labels ({counts['given']:,} were given as labels, "
                f"{counts['withheld']:,} are below `min_confidence`, {absent:,} are not in the input)"
            )
            return Tested(published, withheld, counts, learned, inferred, void, 0)

        n_given = learned.total()
        # Labels that were chosen without a look at the file fall in it by chance, and leave the rest a fair sample.
        is_source = scipy.stats.hypergeom.sf(given.sum() - 1, n_rows, n_given, len(found)) < UNLIKELY
        verdicts = np.array([self.marks[row].verdict for row in rows], float)
        is_sheet = any(mark.prediction is not None or mark.correct is not None for mark in self.marks)
        if not is_sheet and held_out:
            numbers = found["number"].to_numpy()
            is_source |= _differ(np.isin(held_out.numbers, numbers), held_out.right) is not None
            if is_source:
                verdicts = np.where(given, np.nan, everything.right)
                _, listed, tried = np.intersect1d(numbers, held_out.numbers, return_indices=True)
                verdicts[listed] = held_out.right[tried]
        sign = _chosen_by_outcome(given, verdicts, is_source) or _chosen_by_confidence(published, kept, is_sheet)
        sign = sign or (_chosen_by_class(published, list(names), inferred) if is_sheet else None)
        holds_every_label = given.sum() == n_given
        unexplained = given & np.isnan(verdicts) & (is_source and not is_sheet and not holds_every_label)
        obstacle = sign and f"`audit_file` cannot test the labels, since {sign}; {NEW_AUDIT}"
        return Tested(
            published, withheld, counts, learned, inferred, obstacle, float(everything.weights[unexplained].sum())
        )


def _chosen_by_outcome(given: np.ndarray, verdicts: np.ndarray, is_source: bool) -> str | None:
    """`verdicts` say which rows were right before the fit was told their labels; NaN where that is unknown."""
    if (shares := _differ(given, verdicts)) is None:
        return None
    learned, rest = shares
    if not is_source and LEAST_RIGHT < learned < rest:  # as the rows of `sslspark.most_useful` are
        return None
    return (
        f"the fit has learned from {given.sum():,} of its {len(given):,} rows, which were chosen by their outcome "
        f"({learned:.0%} of them had been right, and {rest:.0%} of the others)"
    )


def _chosen_by_confidence(tested: Estimate, kept: np.ndarray, is_sheet: bool) -> str | None:
    """A plain file may hold hard cases on purpose; they cannot open the gate."""
    if not (tested := tested[tested.predicted >= 0]):
        return None
    bins = np.searchsorted(THRESHOLDS, tested.confidence, side="right") - 1
    ranks = 1 - (kept[bins] + np.append(kept, [0])[bins + 1]) / (2 * kept[0])
    excess = np.average(ranks, weights=tested.weights) - 0.5
    # Hoeffding's bound.
    if abs(excess) < RANK_MARGIN or np.exp(-2 * tested.weights.sum() * excess**2) > IMPOSSIBLE:
        return None
    if excess < 0 and not is_sheet:
        return None
    return f"its rows are on average {'more' if excess > 0 else 'less'} confident than {0.5 + abs(excess):.0%} of all"


def _chosen_by_class(tested: Estimate, spellings: list[str], inferred: Counter) -> str | None:
    """As when a stratified sheet has lost its weights, and the rare classes' recall would be flattered."""
    if not (tested := tested[tested.predicted >= 0]):
        return None
    size, counts = tested.weights.sum(), np.bincount(tested.predicted, tested.weights, len(spellings))
    shares = np.array([inferred[name] for name in spellings]) / inferred.total()
    far = counts * (1 - shares) > ODDS_MARGIN * shares * (size - counts)
    for code in np.flatnonzero(far & (scipy.stats.binom.sf(counts - 1, np.ceil(size), shares) < IMPOSSIBLE)).tolist():
        return (
            f"{counts[code] / size:.1%} of its rows are predicted to be {tested.classes[code]!r}, against "
            f"{shares[code]:.1%} of all (if it had a column `{DRAW_WEIGHT}`, put that back)"
        )
    return None


def _differ(part: np.ndarray, verdicts: np.ndarray) -> np.ndarray | None:
    """The shares that are right within the `part` and outside it, if Fisher's test tells them apart."""
    table = np.array([[(verdicts[rows] == outcome).sum() for outcome in (1, 0)] for rows in (part, ~part)])
    return table[:, 0] / table.sum(axis=1) if scipy.stats.fisher_exact(table)[1] < UNLIKELY else None


def label_counts(rows: pa.Table) -> Counter:
    labels, counts = pc.value_counts(rows["label"]).flatten()
    return Counter(dict(zip(labels.to_pylist(), counts.to_pylist(), strict=True)))


def _survey(rows: pa.Table) -> tuple[np.ndarray, Counter, Counter, int]:
    inferred, given = (rows.filter(pc.field("source") == source) for source in ("inferred", "given"))
    return count_kept(inferred["confidence"].to_numpy()), label_counts(given), label_counts(inferred), len(rows)
