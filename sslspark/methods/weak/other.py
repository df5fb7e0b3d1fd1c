"""Which rows belong to no class, learned from rows that do and from the corpus, as from positives and unlabeled rows.

Two measures say how unlike the classes a row is. Held-out members of the classes show what is usual, and where the
corpus has more rows than they would explain, the excess is of no class.
"""

import numpy as np
from scipy import special

from sslspark.arrays import membership, reciprocal, unit_length
from sslspark.errors import InputError
from sslspark.methods.weak.members import Members
from sslspark.methods.weak.model import Rejector
from sslspark.methods.weak.sample import WeakSample
from sslspark.validation.folds import testable_rows

FEWEST_MEMBERS = 4
# The part of the likeness to the nearest class in a row's remoteness, beside the log of the labels' reach. A lone class
# is a small part of the corpus, whose far tail the log would stress; there the root is taken, and the parts are equal.
LIKENESS_PART = 0.5
# The prior on each measure's slope and limit, in standard deviations of the members: the means, and their spreads.
PRIOR, PRIOR_SPREADS = np.array([np.log(3), np.log(3), 2.5, 2.4]), np.array([0.4, 0.4, 0.7, 0.7])
QUANTILE_STEPS = 10


def fit_rejector(
    sample: WeakSample, members: Members, folds: np.ndarray, n_folds: int, other: int
) -> tuple[Rejector, np.ndarray]:
    """And each row's measures from the fit without its fold."""
    rows, y = members.rows, np.unique(members.y, return_inverse=True)[1]
    own_folds = folds[rows]
    tested = testable_rows(y, own_folds) & (own_folds < n_folds) if len(y) else np.zeros(0, bool)
    if tested.sum() < FEWEST_MEMBERS:
        raise InputError(
            f"`other` needs at least {FEWEST_MEMBERS} distinct rows with a label or a vote, two of them in one "
            "class, to show how far a class's own rows vary"
        )
    n_classes, vectors, walk = y.max() + 1, Rejector.vectors(sample.inputs), sample.walk
    smoothed = walk[rows] @ (walk @ vectors)
    variances = vectors.var(axis=0)
    whitening = reciprocal(np.sqrt(variances + 3 * variances.mean()))
    reached = sample.spread(rows, own_folds * n_classes + y, (n_folds + 1) * n_classes)
    reached = reached.reshape(len(sample), n_folds + 1, n_classes)

    def reach(fold: int) -> np.ndarray:
        """How much of each class's labels arrives at each row, without those of one fold."""
        counts = np.bincount(y[own_folds != fold], minlength=n_classes).astype(np.float32)
        arrived = reached.sum(axis=1) - (reached[:, fold] if fold >= 0 else 0)
        return np.log(np.maximum(arrived, 0) * reciprocal(counts) * len(sample) + np.float32(0.01))

    usual = np.zeros(len(y))
    for fold in range(n_folds):
        usual[own_folds == fold] = reach(fold)[rows, y][own_folds == fold]
    measures = np.zeros((len(sample), 2))
    for fold in (*range(n_folds), -1):
        used = own_folds != fold
        sizes = np.bincount(y[used], minlength=n_classes).astype(np.float32)
        means = (membership(y[used], n_classes).T.multiply(reciprocal(sizes)[:, None])).tocsr()[sizes > 0]
        centres = np.asarray(means @ smoothed[used], np.float32)
        directions = unit_length((centres + means @ vectors[rows[used]]) * whitening).astype(np.float32)
        likeness = (vectors * whitening) @ directions.T
        # A large class spreads its labels thinly, which must not make all its rows look remote.
        offsets = _class_offsets(usual[used & tested], y[used & tested], n_classes)
        nearness = (reach(fold) - offsets)[:, sizes > 0].max(axis=1)
        nearness, part = (nearness, LIKENESS_PART) if n_classes > 1 else (np.exp(nearness / 2), 1)
        remoteness = -_standardised(nearness) - part * _standardised(likeness.max(axis=1))
        fitted, model = sample.regression.fit(remoteness[:, None].astype(np.float32))
        asked = np.flatnonzero(folds == fold)
        if len(asked):
            measures[asked] = np.column_stack([Rejector.distances(sample.inputs.at(asked), centres), fitted[asked]])
    guesses = members.guesses.copy()
    guesses[rows] = members.y
    corpus = np.union1d(np.flatnonzero(sample.placed & sample.drawn & ~sample.rows.labelled), rows[tested])
    limits = _thresholds(measures[corpus], guesses[corpus], np.isin(corpus, rows[tested]))
    return Rejector(other, centres, model, *limits), measures


def _class_offsets(values: np.ndarray, y: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's mean less the overall one, shrunk by the share of their differences that is chance."""
    counts = np.bincount(y, minlength=n_classes)
    if (n_present := np.count_nonzero(counts)) < 2:
        return np.zeros(n_classes, np.float32)
    means = np.bincount(y, values, n_classes) / np.maximum(counts, 1)
    within = np.square(values - means[y]).sum() / max(len(y) - n_present, 1)
    between = max(means[counts > 0].var(ddof=1) - (within / counts[counts > 0]).mean(), 0)
    kept = between * counts / (between * counts + within + 1e-12)
    return ((means - means[counts > 0].mean()) * kept).astype(np.float32)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / max(float(values.std()), 1e-6)


def _thresholds(measures: np.ndarray, y: np.ndarray, is_member: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and limits under which the members are the likeliest sample of those rows that are in a class.

    Each is compared only with the rows that are likeliest in its own class y, as classes are labelled at unlike rates.
    """
    from scipy.optimize import minimize  # slow to import

    # A member stands for its class's rows, and together they count for their effective number.
    weights = (np.bincount(y)[y] / np.maximum(np.bincount(y, is_member), 1)[y])[is_member]
    weights *= weights.sum() / (weights @ weights)
    members = np.repeat(measures[is_member], np.ceil(QUANTILE_STEPS * weights).astype(int), axis=0)
    centre, high = np.quantile(members, [0.5, 0.9], axis=0)
    scale = np.maximum(((high - centre) / special.ndtri(0.9) + members.std(axis=0)) / 2, 1e-3)
    measures = (measures - centre) / scale

    def cost(values: np.ndarray) -> float:
        logs = special.log_expit(np.exp(values[:2]) * (values[2:] - measures)).sum(axis=1)
        totals, stray = np.log(np.bincount(y, np.exp(logs)) + 1e-300), (values - PRIOR) / PRIOR_SPREADS
        return weights @ (totals[y] - logs)[is_member] + stray @ stray / 2

    bounds = PRIOR[:, None] + np.outer(PRIOR_SPREADS, [-5, 5])
    values = minimize(cost, PRIOR, method="L-BFGS-B", bounds=bounds).x
    return np.exp(values[:2]) / scale, centre + values[2:] * scale
