"""`compare`."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.metrics import f1_score

from sslspark.api.signature import chosen_method, takes
from sslspark.api.target_ranking import TargetRanking
from sslspark.api.workspace import Workspace
from sslspark.errors import InputError
from sslspark.io.frames import from_arrow
from sslspark.log import RunLog
from sslspark.options import Options
from sslspark.params import as_list
from sslspark.pipeline import represent, seeded
from sslspark.quality.estimate import Gain
from sslspark.quality.validation import open_trial
from sslspark.registry import METHODS, TASK_METHODS
from sslspark.validation.held_out import HeldOut

# One or two of each family, all of which scale.
SHORTLIST = ("auto", "spreading", "poisson", "self-training", "gaussian-mixture", "tsvm")
BASELINE = "labels alone"


@dataclass(frozen=True)
class Ranking:
    """Methods on the same held-out labels: those that stand for the corpus, or all if none does."""

    heading: str
    first: HeldOut  # with its own verdict on which labels those are
    results: dict[str, HeldOut]
    seconds: dict[str, float]
    refusals: dict[str, str]

    @property
    def is_estimate(self) -> bool:
        return bool(self.first.representative.any())

    def rows(self) -> list[dict[str, Any]]:
        rows, best = [], max(self.results.values(), key=lambda held_out: held_out.accuracy)
        for name, held_out in self.results.items():
            y, winners = held_out.y[held_out.representative], held_out.scores[held_out.representative].winners()[0]
            figures = {"agreement": held_out.accuracy}
            if self.is_estimate:
                figures = dict(zip(("accuracy", "low", "high"), (held_out.accuracy, *held_out.interval()), strict=True))
            figures |= {
                "macro_f1": f1_score(y, winners, labels=np.unique(y), average="macro"),
                "seconds": self.seconds[name],
            }
            gain, behind = self._gain(name), Gain.of(best, held_out)
            verdicts = {"gain": gain and gain.points / 100, "near_best": bool(behind and not behind.is_clear)}
            rows.append({"method": name, **figures, **verdicts})
        return rows

    def __str__(self) -> str:
        rows, first, count = self.rows(), self.first, self.first.representative.sum()
        width, lines = max(map(len, self.results | self.refusals)), [self.heading]
        line = f"  {{:{width}}} {{:>9}}  {{}}{{:>8}} {{:>8}}  {{}}".format
        if not count:
            lines.append(
                f"These figures are not the corpus's accuracy, because {first.reason}. They only rank the methods."
            )
        elif count < len(first.y):
            lines.append(f"The figures are from {count:,} of them. The others do not count, because {first.reason}.")
        headings = ("accuracy", f"{'95% interval':17}") if count else ("agreement", "")
        lines.append(
            line("method", *headings, "macro-F1", "seconds", f"against {BASELINE}" * (BASELINE in self.results))
        )
        for row, (name, held_out) in zip(rows, self.results.items(), strict=True):
            span = "{low:.1%} to {high:.1%}".format(**row).ljust(17) if count else ""
            cells = f"{held_out.accuracy:.1%}", span, f"{row['macro_f1']:.1%}", f"{row['seconds']:.1f}"
            lines.append(line(name, *cells, self._gain(name) or "").rstrip())
        lines += [f"  {name:{width}} not run: {cause}" for name, cause in self.refusals.items()]
        best = max(self.results, key=lambda name: self.results[name].accuracy)
        close = [row["method"] for row in rows if row["near_best"] and row["method"] != best]
        lines.append(f"best: {best}" + f"; within chance of it: {', '.join(close)}" * bool(close))
        advice = "For the corpus's accuracy, check a sample with `sslspark.audit_sample`, or label more rows at random."
        if count:
            commonest = np.bincount(first.y[first.representative]).max() / count
            advice = (
                f"Always guessing the commonest class gets {commonest:.1%}. "
                "The best of several estimates is optimistic; `sslspark.audit` gives an unbiased one."
            )
        return "\n".join([*lines, advice])

    def _gain(self, name: str) -> Gain | None:
        has_baseline = BASELINE in self.results and name != BASELINE
        return Gain.of(self.results[name], self.results[BASELINE]) if has_baseline else None


@takes("compare", "methods")
def compare(table: Any, *, options: Options, log: RunLog) -> Any:
    """Try methods side by side on held-out given labels. `methods` may hold names and estimators.

    Gives a table with each method's `accuracy` and its 95% limits `low` and `high`, its `macro_f1` and `seconds`, its
    `gain` over the labels alone, and whether it is `near_best`, that is within chance of it. If the labels are no
    sample of the corpus, there is only their `agreement`, which ranks the methods. Tags have `micro_f1`
    and `macro_f1` instead, and a number `mae`, `rmse` and the intervals' `width`.
    """
    ranking = _rank(table, options=options, log=log)
    for name, cause in ranking.refusals.items():
        log.warn(f"{name} was not run: {cause}")
    if not ranking.is_estimate:
        log.warn(f"these figures are not the corpus's accuracy, because {ranking.first.reason}")
    return from_arrow(pa.Table.from_pylist(ranking.rows()), table)


def _rank(table: Any, *, options: Options, log: RunLog) -> Ranking | TargetRanking:
    listed = [*METHODS] if options.methods == "all" else options.methods or SHORTLIST
    listed = map(str.strip, listed.split(",")) if isinstance(listed, str) else as_list(listed)
    methods = {str(method): chosen_method(method, {}, options) for method in listed}
    results, seconds, refusals = dict[str, HeldOut](), {}, {}
    with Workspace(table, options, log) as workspace, log.stage("compare"):
        sorts = all(method._intake["sorts"] for method in methods.values())
        corpus = seeded(represent(*workspace.read_corpus(blends=True, sorts=sorts), log).corpus, options.seed)
        if corpus.supervision.targets is not None:
            methods = methods if options.methods else {name: chosen_method(name, {}, options) for name in TASK_METHODS}
            return TargetRanking.of(corpus, methods, options.folds, options.whole)
        with open_trial(corpus, options.folds, options.whole) as trial:
            if trial.n_tested == 0:
                raise InputError("no label can be held out, since no class has two distinct labelled rows")
            for name in (BASELINE, *methods):
                start = time.perf_counter()
                try:  # the baseline needs features, and enough labels to blend its members
                    if held_out := trial.held_out(methods[name]) if name in methods else trial.baseline():
                        results[name], seconds[name] = held_out, time.perf_counter() - start
                except InputError as error:
                    refusals[name] = str(error)
    if not results.keys() - {BASELINE}:
        raise InputError(f"none of the methods could run on this input: {'; '.join(refusals.values())}")
    heading = (
        f"{trial.n_tested:,} of {corpus.n_labelled:,} given labels, held out in {options.folds} folds; "
        f"learning from {trial.corpus.n_rows:,} of {corpus.n_rows:,} rows"
    )
    first = next(iter(results.values()))
    ranked = first.numbers[first.representative | (not first.representative.any())]
    results = {name: replace(one, representative=np.isin(one.numbers, ranked)) for name, one in results.items()}
    return Ranking(heading, first, results, seconds, refusals)


rank = takes("compare")(_rank)
