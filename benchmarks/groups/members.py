"""Whether another method would improve AutoLabeler, if its opinion were added to the blend."""

import warnings

import numpy as np

from benchmarks.data import DRAWS, SUITE, Data, accuracy, suite_labels
from benchmarks.measure import print_header, print_row, timed
from sslspark import AutoLabeler
from sslspark.methods.base import make_method

CANDIDATES = ["eigenmaps", "self-training", "multiview", "gaussian-mixture", "online-network", "cluster-then-label"]
WEIGHTS = (0.5, 1.5)


def suite(data: Data) -> None:
    """one trial of the 18 tasks: the change in mean accuracy when a weight times sqrt(p) is added to auto's logits"""
    warnings.simplefilter("ignore")
    gains, costs = [], []
    for name in SUITE:
        X, truth = data.load(name)
        for y in (suite_labels(truth, draw, 0) for draw in DRAWS):
            seconds, auto = timed(AutoLabeler().fit, X, y)
            logits, own = np.log(auto.label_distributions_ + 1e-12), accuracy(auto.transduction_, truth, y)
            times, fits = zip(*(timed(make_method(method, {}).fit, X, y) for method in CANDIDATES), strict=True)
            blends = [[logits + weight * np.sqrt(fit.label_distributions_) for weight in WEIGHTS] for fit in fits]
            gains.append([[accuracy(auto.classes_[b.argmax(axis=1)], truth, y) - own for b in each] for each in blends])
            costs.append(np.array(times) / seconds)
    print_header("candidate", *(f"gain at weight {weight}" for weight in WEIGHTS), "one fit's time over auto's")
    for method, gain, cost in zip(CANDIDATES, np.mean(gains, axis=0), np.median(costs, axis=0), strict=True):
        print_row(method, *gain, cost)


CASES = [suite]
