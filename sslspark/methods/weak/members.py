"""Rows of the sample that show how far the classes' own rows vary."""

from typing import NamedTuple

import numpy as np

from sslspark.arrays import groups, hash_uniform, membership
from sslspark.methods.weak.model import Weighed
from sslspark.methods.weak.screening import Screened
from sslspark.methods.weak.teacher import Lesson
from sslspark.scores import UNLABELED
from sslspark.supervision.targets import WeakEvidence

MEMBERS_A_CLASS, FEWEST_MEMBERS, SPREADING_STEPS = 10, 100, 5


class Members(NamedTuple):
    rows: np.ndarray
    y: np.ndarray
    guesses: np.ndarray  # every row's likeliest class, were there no others


def class_members(screened: Screened, weak: WeakEvidence, lesson: Lesson | None, model: Weighed, seed: int) -> Members:
    """The trusted labels; and for a class with under two, rows around those whose own evidence was upheld."""
    sample, n_classes, everyone = screened.sample, len(model.bias), np.arange(len(screened.sample))
    own = screened.named + sample.votes @ (weak.kinds.classes & ~screened.noisy[:, None])
    guesses = (lesson.posterior if lesson else own).argmax(axis=1)
    upheld = (own[everyone, guesses] >= own.max(axis=1)) & (np.ptp(own, axis=1) > 0)
    if not lesson:  # the rows most like a lone name are too alike to stand for its class
        upheld &= sample.votes.getnnz(axis=1) > 0
    # Rows that hold a rule's keyword are more alike than their class is, so their neighbours stand in for them.
    reach = membership(np.where(upheld, guesses, -1), n_classes).toarray()
    for _ in range(SPREADING_STEPS):
        reach = sample.walk @ reach
    guesses, y = guesses if lesson else reach.argmax(axis=1), np.where(sample.placed, sample.rows.y, UNLABELED)
    reach, counts = reach[everyone, guesses], np.bincount(y[y != UNLABELED], minlength=n_classes)
    free = np.flatnonzero((reach > 0) & (y == UNLABELED) & (counts[guesses] < 2))
    free = free[np.argsort(hash_uniform(sample.rows.numbers[free], seed + 1) / reach[free])]
    for code, places in groups(guesses[free]):
        y[free[places[: max(MEMBERS_A_CLASS, FEWEST_MEMBERS // (n_classes - 1))]]] = code
    rows = np.flatnonzero((y != UNLABELED) & (y != weak.other))
    if not lesson and model.blend:
        guesses = model.known[model.blend.scores(sample.rows.inputs).winners()[0]]
    elif not lesson:  # there is one class
        guesses = np.full(len(y), y[rows].max(initial=0))
    return Members(rows, y[rows], guesses)
