"""`compare`, for tags or a number."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sslspark.corpus import Corpus
from sslspark.engine import LocalEngine
from sslspark.errors import InputError
from sslspark.log import RunLog
from sslspark.methods.base import Method
from sslspark.pipeline import solve
from sslspark.quality.targets.measures import TITLES, Figure, Measured
from sslspark.quality.validation import SAMPLE_ROWS
from sslspark.validation.held_out import HeldOutTargets

SHOWN = ("micro_f1", "macro_f1", "mae", "rmse", "width")


@dataclass(frozen=True)
class TargetRanking:
    """Methods on the same held-out labels: those that stand for the corpus, or all if none does."""

    heading: str
    first: HeldOutTargets
    results: dict[str, dict[str, Figure]]
    seconds: dict[str, float]
    refusals: dict[str, str]

    @classmethod
    def of(cls, corpus: Corpus, methods: dict[str, Method], n_folds: int, whole: bool) -> "TargetRanking":
        found, seconds, refusals, total = dict[str, HeldOutTargets](), {}, {}, corpus.n_rows
        with ExitStack() as stack:
            if not whole and corpus.graph is None and not corpus.supervision.weak:
                corpus = corpus.gathered(stack.enter_context(LocalEngine()), corpus.sample(SAMPLE_ROWS, SAMPLE_ROWS))
            for name, method in methods.items():
                start = time.perf_counter()
                try:
                    with corpus.engine.scope():
                        fit = solve(method, replace(corpus, log=RunLog(), n_folds=n_folds)).diagnostics
                    if fit.held_out_targets:
                        found[name], seconds[name] = fit.held_out_targets, time.perf_counter() - start
                except InputError as error:
                    refusals[name] = str(error)
        if not found:
            raise InputError(f"none of the methods could be tested on this input: {'; '.join(refusals.values())}")
        first, tags = next(iter(found.values())), corpus.supervision.classes.tolist()
        ranked = first.numbers[first.representative | (not first.representative.any())]
        results = {name: Measured.of(one, tags, np.isin(one.numbers, ranked)).figures() for name, one in found.items()}
        heading = f"{len(ranked):,} given labels, held out in {n_folds} folds; "
        heading += f"learning from {corpus.n_rows:,} of {total:,} rows"
        return cls(heading, first, results, seconds, refusals)

    @property
    def is_estimate(self) -> bool:
        return bool(self.first.representative.any())

    def rows(self) -> list[dict[str, Any]]:
        """The first measure comes with its limits."""
        rows = []
        for name, figures in self.results.items():
            shown = [figures[measure] for measure in SHOWN if measure in figures]
            limits = {"low": shown[0].low, "high": shown[0].high} if shown else {}
            rows.append(
                {"method": name, **{one.name: one.value for one in shown}, **limits, "seconds": self.seconds[name]}
            )
        return rows

    def __str__(self) -> str:
        measures = [name for name in SHOWN if all(name in figures for figures in self.results.values())]
        cells = [["method", *(TITLES[name] for name in measures), "seconds"]]
        cells += [
            [name, *(str(figures[one]) for one in measures), f"{self.seconds[name]:.1f}"]
            for name, figures in self.results.items()
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [self.heading, *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)]
        lines += [f"  {name} not run: {cause}" for name, cause in self.refusals.items()]
        if not self.is_estimate:
            lines.append(f"These figures only rank the methods, because {self.first.reason}.")
        return "\n".join([*lines, "In brackets are 95% intervals."])
