"""Label switching: guess every unlabeled row's label, fit, and swap the pairs of guesses that lower the loss.

Swaps keep each class's count, which is this optimiser's balance constraint.
"""

import numpy as np

from sslspark.arrays import groups
from sslspark.solvers.losses import hinge_values, per_class
from sslspark.solvers.objective import Descent, Objective, Term, has_settled

ITERATIONS_BETWEEN_SWAPS = 30


def switch_labels(
    labelled: Objective,
    unlabeled: Term,
    shares: np.ndarray,
    smoothing: float,
    start: np.ndarray,
    tol: float,
    max_iter: int,
) -> Descent:
    """`unlabeled` has the hinge loss; its labels are guessed here."""

    def costs(weights: np.ndarray) -> np.ndarray:
        scores = per_class(unlabeled.scores(weights, labelled.centre))
        return hinge_values(scores, smoothing)[0] - hinge_values(-scores, smoothing)[0]

    weights = start
    objectives: list[float] = []
    prices = costs(weights)
    guesses = fill_classes(prices, shares)
    for _ in range(max_iter):
        guesses = swap_pairs(prices, guesses)
        objective = labelled.plus(unlabeled._replace(y=guesses))
        weights, values, _ = descent = objective.descend(weights, tol / 10, ITERATIONS_BETWEEN_SWAPS)
        objectives = [*(objectives or values[:1]), values[-1]]
        if has_settled(objectives, tol):
            return Descent(weights, objectives, not descent.is_stuck)
        prices = costs(weights)
    return Descent(weights, objectives, False)


def fill_classes(costs: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """A class for each row, in these shares: rows apply to their cheapest class with room, the cheapest first."""
    room = np.diff(np.round(np.cumsum(shares) * len(costs)).astype(int), prepend=0)
    guesses = np.full(len(costs), -1)
    while len(waiting := np.flatnonzero(guesses < 0)):
        for label, places in groups(np.where(room > 0, costs[waiting], np.inf).argmin(axis=1)):
            rows = waiting[places]
            admitted = rows[np.argsort(costs[rows, label], kind="stable")[: room[label]]]
            guesses[admitted] = label
            room[label] -= len(admitted)
    return guesses


def swap_pairs(costs: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Between each two classes, swap as many pairs of rows as lower the total cost."""
    members, guesses = dict(groups(guesses)), guesses.copy()
    best_gains = np.full((costs.shape[1],) * 2, -np.inf)
    for label, rows in members.items():
        best_gains[label] = (costs[rows, label, None] - costs[rows]).max(axis=0)

    def keenest(home: int, away: int) -> tuple[np.ndarray, np.ndarray]:
        gains = costs[members[home], home] - costs[members[home], away]
        order = np.argsort(-gains, kind="stable")[: len(members[away])]
        return order, gains[order]

    for first, second in np.argwhere(np.triu(best_gains + best_gains.T > 0)):
        (leaving, gains), (coming, other_gains) = keenest(first, second), keenest(second, first)
        worthwhile = gains + other_gains > 0
        leaving, coming = leaving[worthwhile], coming[worthwhile]
        members[first][leaving], members[second][coming] = members[second][coming], members[first][leaving]
    for label, rows in members.items():
        guesses[rows] = label
    return guesses
