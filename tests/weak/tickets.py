"""A made-up corpus of support tickets, and made-up guesses."""

import numpy as np
import pyarrow as pa

TOPICS = {
    "refund": "refund money back return reimburse credit chargeback repay",
    "invoice": "invoice bill statement receipt vat amount total overdue",
    "crash": "crash freeze error stack hang restart bug glitch",
    "login": "login password account locked reset username token signin",
}
NAMES = np.array(list(TOPICS))
TAXONOMY = [{"name": name, "parent": "billing" if index < 2 else "technical"} for index, name in enumerate(TOPICS)]
FILLERS = "please help today again thanks hello since morning really urgent".split()  # noqa: SIM905
RULES = {"refund": "reimburse", "invoice": "receipt", "crash": "freeze", "login": "password"}


def tickets(n_rows=600, topics=TOPICS, seed=0):
    """A table of ids and texts, and each row's topic."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(list(topics), n_rows)
    words = (rng.permutation([*rng.choice(topics[name].split(), 3), *rng.choice(FILLERS, 3)]) for name in truth)
    return pa.table({"id": 1000 + np.arange(n_rows), "text": list(map(" ".join, words))}), truth


def with_labels(table, truth, count):
    return table.append_column("label", pa.array(truth, mask=np.arange(len(truth)) >= count))


def guesses(truth, right, coverage, seed=0):
    """Integer classes, with -1 for no guess."""
    rng, n_classes = np.random.default_rng(seed), truth.max() + 1
    wrong = (truth + rng.integers(1, n_classes, len(truth))) % n_classes
    return np.where(rng.random(len(truth)) < coverage, np.where(rng.random(len(truth)) < right, truth, wrong), -1)


def accuracy(table, truth):
    return (np.array(table["prediction"].to_pylist()) == truth).mean()
