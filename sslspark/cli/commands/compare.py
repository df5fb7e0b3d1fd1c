"""Try methods side by side on held-out given labels."""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from sslspark.cli.arguments import add_engine_arguments
from sslspark.cli.inputs import add_input_arguments, open_input
from sslspark.cli.summary import print_warnings
from sslspark.errors import InputError
from sslspark.journal import Journal
from sslspark.methods import METHODS, make_method

if TYPE_CHECKING:
    from sslspark.methods.base import Method
    from sslspark.methods.held_out import HeldOut
    from sslspark.quality.validation import Trial

# One or two of each family, all of which scale.
SHORTLIST = ("auto", "spreading", "poisson", "self-training", "gaussian-mixture", "tsvm")
BASELINE = "labels alone"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    group = parser.add_argument_group("comparison")
    group.add_argument(
        "--methods",
        default=",".join(name for name in SHORTLIST if name in METHODS),
        metavar="A,B",
        help="names from `sslspark methods`, or all (default: %(default)s)",
    )
    group.add_argument("--folds", type=int, default=5, metavar="N", help="fits of each method (default: %(default)s)")
    group.add_argument(
        "--whole", action="store_true", help="learn from every row, not from a sample of 20,000 unlabeled ones"
    )
    group.add_argument("--seed", type=int, default=0, help="of the sample, the folds and the methods")
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from sslspark.quality.validation import open_trial
    from sslspark.tables.corpus import read_corpus

    if arguments.folds < 2:
        raise InputError(f"--folds must be at least 2, not {arguments.folds}")
    names = list(METHODS) if arguments.methods == "all" else [name.strip() for name in arguments.methods.split(",")]
    methods = {name: make_method(name, {"random_state": arguments.seed}) for name in names}
    journal = Journal()
    with open_input(arguments, journal) as opened:
        corpus = replace(read_corpus(opened.tables, opened.inputs, journal).corpus, seed=arguments.seed % 2**31)
        with open_trial(corpus, arguments.folds, arguments.whole) as trial:
            if trial.n_tested == 0:
                raise InputError("no label can be held out, since no class has two distinct labelled rows")
            print(
                f"{trial.n_tested:,} of {corpus.n_labelled:,} given labels, held out in {arguments.folds} folds; "
                f"learning from {trial.corpus.n_rows:,} of {corpus.n_rows:,} rows"
            )
            _print_table(trial, methods)
    print_warnings(journal)


def _print_table(trial: "Trial", methods: "dict[str, Method]") -> None:
    import numpy as np

    from sslspark.quality.estimate import Gain

    tests: dict[str, Callable[[], HeldOut | None]] = {BASELINE: trial.baseline}
    tests |= {name: partial(trial.held_out, method) for name, method in methods.items()}
    width = max(map(len, tests))
    row = f"  {{:{width}}} {{:>9}}  {{}}{{:>8}} {{:>8}}  {{}}".format
    results: dict[str, HeldOut] = {}
    first = None
    for name, test in tests.items():
        start = time.perf_counter()
        try:
            held_out = test()
        except InputError as error:
            print(f"  {name:{width}} not run: {error}")
            continue
        if held_out is None:  # the baseline needs features, and enough labels to blend its members
            continue
        seconds, is_first, first = time.perf_counter() - start, first is None, first or held_out
        # Every method is ranked on the same rows: those that stand for the corpus, or all if none does.
        estimates = bool(first.representative.any())
        ranked = np.isin(held_out.numbers, first.numbers[first.representative]) | (not estimates)
        results[name] = held_out = replace(held_out, representative=ranked)
        if is_first:
            _print_scope(first)
            headings = ("accuracy", f"{'95% interval':17}") if estimates else ("agreement", "")
            print(row("method", *headings, "macro-F1", "seconds", f"against {BASELINE}" * (BASELINE in results)))
        span = "{:.1%} to {:.1%}".format(*held_out.interval()).ljust(17) if estimates else ""
        gain = Gain.of(held_out, results[BASELINE]) if BASELINE in results and name != BASELINE else ""
        cells = f"{held_out.accuracy:.1%}", span, f"{_macro_f1(held_out):.1%}", f"{seconds:.1f}", gain
        print(row(name, *cells).rstrip(), flush=True)
    if not results.keys() - {BASELINE}:
        raise InputError("none of the methods could run on this input")
    best = max(results, key=lambda name: results[name].accuracy)
    gains = {name: Gain.of(results[best], results[name]) for name in results if name != best}
    close = [name for name, gain in gains.items() if gain and not gain.is_clear]
    print(f"best: {best}" + f"; within chance of it: {', '.join(close)}" * bool(close))
    if not estimates:
        print("For the corpus's accuracy, check a sample with `sslspark audit`, or label more rows at random.")
        return
    counts = Counter(results[best].y[results[best].representative].tolist())
    print(
        f"Always guessing the commonest class gets {max(counts.values()) / counts.total():.1%}. "
        "The best of several estimates is optimistic; `sslspark audit` gives an unbiased one."
    )


def _print_scope(held_out: "HeldOut") -> None:
    if not (count := held_out.representative.sum()):
        print(f"These figures are not the corpus's accuracy, because {held_out.reason}. They only rank the methods.")
    elif count < len(held_out.y):
        print(f"The figures are from {count:,} of them. The others do not count, because {held_out.reason}.")


def _macro_f1(held_out: "HeldOut") -> float:
    from sklearn.metrics import f1_score

    y, winners = held_out.y[held_out.representative], held_out.scores[held_out.representative].winners()[0]
    return f1_score(y, winners, labels=sorted(set(y)), average="macro")
