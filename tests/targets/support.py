"""Small corpora with tags and with numbers."""

import numpy as np
import pyarrow as pa

NAMES = np.array(["east", "north", "outer"])


def plane(n_rows=600, seed=0):
    """Points, each one's tags as indicators, and a smooth number."""
    X = np.random.default_rng(seed).uniform(-1, 1, (n_rows, 2))
    return X, np.column_stack([X > 0.2, np.hypot(*X.T) > 0.9]).astype(int), 3 * X[:, 0] + X[:, 1] ** 2


def lists(indicators):
    return [NAMES[row > 0].tolist() for row in indicators]


def table_of(X, labels, n_given=120):
    cells = [label if row < n_given else None for row, label in enumerate(labels)]
    return pa.table({"id": np.arange(len(X)), "x": X[:, 0], "y": X[:, 1], "label": cells})


X, INDICATORS, NUMBERS = plane()
TRUTH = {"tags": lists(INDICATORS), "number": NUMBERS.tolist()}
TABLES = {task: table_of(X, labels) for task, labels in TRUTH.items()}


def quality(task, predictions):
    """On the unlabeled rows: the share of sets that are right, or R^2."""
    predictions, truth = list(predictions)[120:], TRUTH[task][120:]
    if task == "tags":
        return np.mean([list(own) == true for own, true in zip(predictions, truth, strict=True)])
    return 1 - np.mean(np.square(np.subtract(predictions, truth))) / np.var(truth)
