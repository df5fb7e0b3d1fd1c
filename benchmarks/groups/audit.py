"""The audit's bound, over simulated audits of the default method's labels."""

import numpy as np
from scipy.special import bdtr

from benchmarks.data import SUITE, TRIALS, Data, suite_labels
from benchmarks.measure import print_header, print_row
from sslspark import AutoLabeler
from sslspark.intervals import exact_interval
from sslspark.quality.bounds import count_kept, safe_threshold
from sslspark.quality.estimate import Estimate
from sslspark.quality.strata import draw_weights, sample_weights

AUDITS, CHECKED = 1000, 1000
RARE_ROWS = 20_000
MAX_ERROR, PROBABILITY = 0.05, 0.95
HEADINGS = (
    "accuracy",
    "interval holds %",
    "bound holds %",
    "uncorrected search holds %",
    "rows kept %: mean",
    "5th percentile",
    "with every label known",
)


def mnist(data: Data) -> None:
    """1,000 audits of 1,000 rows for each random draw of labels; error at most 5%, with probability 95%"""
    X, truth = data.load("mnist")
    print_header("draw", *HEADINGS)
    for trial in range(TRIALS):
        print_row(trial, *simulate(*_outcomes(X, truth, trial)))


def suite(data: Data) -> None:
    """The same audits on every set, for its first random draw"""
    print_header("set", *HEADINGS)
    for name in SUITE:
        print_row(name, *simulate(*_outcomes(*data.load(name), 0)))


def worst(data: Data) -> None:
    """Made-up rows whose error is just over the bound at every threshold, so that any threshold found is wrong"""
    wrong = np.diff(np.ceil(np.arange(70_001) * (MAX_ERROR + 1e-4))) > 0
    print_header(*HEADINGS)
    print_row(*simulate(np.linspace(1, 0, len(wrong)), ~wrong))


def rare(data: Data) -> None:
    """1,000 stratified audits of made-up rows with a rare class; the error is just over the bound in the last three"""
    print_header("found, false, missed", "checked", "holds %: accuracy", "precision", "recall", "bound")
    for counts in [(15, 10, 190), (250, 50, 50), (100, 1005, 0), (300, 0, 1005), (300, 500, 505)]:
        for checked in (50, 400, 2000):
            print_row(", ".join(map(str, counts)), checked, *_stratified(counts, checked))


def _stratified(counts: tuple[int, int, int], checked: int) -> list[float]:
    rng, (found, false, missed) = np.random.default_rng(0), counts
    pairs = np.repeat([[1, 1], [0, 1], [1, 0], [0, 0]], [*counts, RARE_ROWS - sum(counts)], axis=0)
    truth, predicted = rng.permutation(pairs).T
    confidence, right, outcomes = np.linspace(1, 0, RARE_ROWS), truth == predicted, []
    true = right.mean(), found / (found + false), found / (found + missed)
    weights, kept = draw_weights(np.bincount(predicted))[predicted], count_kept(confidence)
    for _ in range(AUDITS):
        rows = np.argpartition(rng.random(RARE_ROWS) * weights, checked)[:checked]
        shares = sample_weights(weights[rows])
        estimate = Estimate(confidence[rows], predicted[rows], truth[rows], [0, 1], shares, stratified=True)
        figures = estimate.per_class(PROBABILITY)[1]
        low, high = np.transpose([estimate.interval(PROBABILITY), figures.precision[1:], figures.recall[1:]])
        threshold = safe_threshold(confidence[rows], right[rows], kept, MAX_ERROR, PROBABILITY, shares)
        bound_holds = not threshold or (~right[confidence >= threshold.confidence]).mean() <= MAX_ERROR
        outcomes.append([*((low <= true) & (true <= high)), bound_holds])
    return (100 * np.mean(outcomes, axis=0)).tolist()


def simulate(confidence: np.ndarray, right: np.ndarray) -> list[float]:
    """The figures under HEADINGS. An audit that finds no threshold keeps no row, and breaks no promise."""
    order = np.argsort(-confidence, kind="stable")
    confidence, right = confidence[order], right[order]
    errors = np.append(0, np.cumsum(~right) / np.arange(1, len(right) + 1))  # by the number of rows kept
    rng, kept, outcomes = np.random.default_rng(0), count_kept(confidence), []
    for _ in range(AUDITS):
        sample = np.sort(rng.choice(len(right), CHECKED, replace=False))
        low, high = exact_interval(right[sample].sum(), CHECKED, PROBABILITY)
        threshold = safe_threshold(confidence[sample], right[sample], kept, MAX_ERROR, PROBABILITY)
        ours = np.count_nonzero(confidence >= threshold.confidence) if threshold else 0
        passes = bdtr(np.cumsum(~right[sample]), np.arange(1, CHECKED + 1), MAX_ERROR) <= 1 - PROBABILITY
        uncorrected = sample[passes].max(initial=-1) + 1
        holds = low <= right.mean() <= high, errors[ours] <= MAX_ERROR, errors[uncorrected] <= MAX_ERROR
        outcomes.append([*holds, ours / len(right)])
    ideal = np.flatnonzero(errors <= MAX_ERROR)[-1] / len(right)
    figures = right.mean(), *np.mean(outcomes, axis=0), np.percentile(np.array(outcomes)[:, -1], 5), ideal
    return [100 * float(figure) for figure in figures]


def _outcomes(X: np.ndarray, truth: np.ndarray, trial: int) -> tuple[np.ndarray, np.ndarray]:
    y = suite_labels(truth, "random", trial)
    fitted = AutoLabeler().fit(X, y)
    return fitted.confidence_[y < 0].astype(np.float64), (fitted.transduction_ == truth)[y < 0]


CASES = [mnist, worst, rare, suite]
