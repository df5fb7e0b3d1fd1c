"""Columns that would mislead as features: the row's place or identity, and the label in another form."""

import math
import re
from typing import NamedTuple

import numpy as np

from sslspark.arrays import Matrix, hash_uniform, membership, row_sums, to_dense
from sslspark.errors import InputError
from sslspark.scores import UNLABELED

UNLABELED_ROWS, LABELLED_ROWS = 4_000, 2_000
IMPROBABLE = 1e-5
# A link with the labels must beat this many shuffles of them, and their mean by this many standard deviations,
# and more the more columns are tried.
SHUFFLES, DEVIATIONS, N_BINS = 200, 4, 5
FEWEST_ROWS, MANY_VALUES = 20, 100
CODE_DIGITS = 6
NEIGHBOURS = 10  # values over which a column's density is measured
# A column may agree with a few labels by being a good feature. It takes this much agreement to be a copy.
COPY_BITS, COPY_LABELS, BITS_WITH_A_HINT = 36, 30, 8
ID_WORDS = {"id", "uid", "uuid", "guid", "pk", "rowid", "rownum"}
COUNTER_WORDS = {*ID_WORDS, "key", "no", "nr", "num", "number", "idx", "index", "row", "serial", "seq"}
TIME_WORDS = {
    *("time", "timestamp", "ts", "date", "datetime", "epoch", "year", "month", "week", "day", "hour", "seconds"),
    *("at", "created", "updated", "when"),
}
LABEL_WORDS = {"label", "labels", "target", "truth"}
UNIX_TIMES = (1.1e9, 2.2e9)  # 2004 to 2039, in seconds

POSITION = "it counts the rows"
IDENTITY = "it is an id"
COPY = "it is a copy of the label"
LABELLED_ONLY = "it is filled on the labelled rows alone"
BUNCHED = "the labelled rows keep to one stretch of its dates"
UNRELATED = "the labels show no link with it"
MARKS_LABELLED = "it tells the labelled rows from the others"
NESTED = "it holds no single values"


class ScreenedRows(NamedTuple):
    """Some rows of a table, in its order."""

    numbers: np.ndarray
    y: np.ndarray  # a number for each class, or UNLABELED
    label_name: str = "label"
    places: np.ndarray | None = None  # where they were stored, if the table has been sorted since


def screened_rows(numbers: np.ndarray, y: np.ndarray, n_rows: int, n_labelled: int) -> np.ndarray:
    """The positions of the rows to judge by. There are enough for chance to repeat some values of a dense column."""
    labelled = LABELLED_ROWS / max(n_labelled, 1)
    unlabeled = max(UNLABELED_ROWS, 10 * math.sqrt(n_rows)) / max(n_rows - n_labelled, 1)
    return np.flatnonzero(hash_uniform(numbers, 0) < np.where(y == UNLABELED, unlabeled, labelled))


def fault_of(name: str, values: np.ndarray, sample: ScreenedRows, is_number: bool, named: bool) -> str | None:
    """Why a column is no feature, if it is none. `values` are its numbers, or codes of its categories; NaN is a gap."""
    words = _words(name)
    return (_identity(words, values, sample, named) if is_number else None) or _leak(words, values, sample)


def copies_number(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether a column equals the labels, which are NaN where there is none."""
    given = ~np.isnan(labels)
    return len(np.unique(labels[given])) >= NEIGHBOURS and bool(np.isclose(values[given], labels[given]).mean() > 0.95)


def fault_of_dates(seconds: np.ndarray, sample: ScreenedRows) -> str | None:
    """Nothing that the labels of one period teach about dates holds in another."""
    filled = np.isfinite(seconds)
    return BUNCHED if _is_bunched(seconds[filled], sample.y[filled]) else None


def marks_labelled(values: np.ndarray, y: np.ndarray, gaps_only: bool) -> bool:
    """Whether the value that most unlabeled rows have is far rarer on the labelled ones, as with a reviewer's notes."""
    distinct, codes = np.unique(values, return_inverse=True)
    if (y != UNLABELED).sum() < FEWEST_ROWS / 2 or (y == UNLABELED).sum() < FEWEST_ROWS:
        return False
    usual = np.bincount(codes[y == UNLABELED]).argmax()
    excess = np.mean(codes[y == UNLABELED] == usual) - np.mean(codes[y != UNLABELED] == usual)
    return bool(excess > 0.5 and (np.isnan(distinct[usual]) or not gaps_only))


def indicators(values: np.ndarray, is_number: bool) -> Matrix:
    """Of each row's value, or of its range among many numbers."""
    if is_number and len(np.unique(filled := values[values == values])) > len(values) ** 0.5:
        edges = np.quantile(filled.astype(float), np.arange(1, N_BINS) / N_BINS, method="lower")
        values = np.where(values == values, np.searchsorted(edges, values), -1)
    distinct, codes = np.unique(values, return_inverse=True)
    return membership(codes, len(distinct))


def is_related(X: Matrix, y: np.ndarray, n_tried: int) -> bool:
    """Whether rows that share one of the indicators X share their class y more often than by chance."""
    y, random, sizes = np.unique(y, return_inverse=True)[1], np.random.default_rng(0), row_sums(X.T)

    def agreement(labels: np.ndarray) -> float:
        counts = membership(labels, y.max() + 1).T.tocsr() @ X
        return float((counts.data**2 / sizes[counts.indices]).sum(dtype=float))

    own, chance = agreement(y), np.array([agreement(random.permutation(y)) for _ in range(SHUFFLES)])
    limit = max(chance.max(), chance.mean() + (DEVIATIONS + math.log(n_tried)) * chance.std())
    return bool(own > limit * (1 + 1e-6))


def refuse_faulty_columns(X: Matrix, y: np.ndarray, names: list[str]) -> None:
    """For a data frame that is given to an estimator, which uses every column."""
    rows = screened_rows(np.arange(len(y)), y, len(y), int(np.count_nonzero(y != UNLABELED)))
    sample, some = ScreenedRows(rows, y[rows]), X[rows]
    columns = (to_dense(some[:, [place]]).ravel().astype(np.float64) for place in range(len(names)))
    faults = ((name, fault_of(name, values, sample, True, True)) for name, values in zip(names, columns, strict=True))
    if found := [f"column {name!r} is no feature, as {fault}" for name, fault in faults if fault]:
        raise InputError(f"{'; '.join(found)}. Drop it from X, or insist by passing X.to_numpy()")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def _identity(words: list[str], values: np.ndarray, sample: ScreenedRows, named: bool) -> str | None:
    filled = values == values
    x, numbers, y = values[filled], sample.numbers[filled], sample.y[filled]
    distinct = np.unique(x)
    if len(distinct) < max(FEWEST_ROWS, len(values) / 10) or np.isinf(distinct).any():
        return None
    is_whole = bool((distinct % 1 == 0).all()) and max(-float(distinct[0]), float(distinct[-1])) < 2**63
    is_unique = len(distinct) >= 0.99 * len(x)
    if is_whole and words[-1] in ID_WORDS and (is_unique or len(distinct) >= MANY_VALUES):
        return IDENTITY
    if named and _is_time(words, distinct):
        return None
    is_bunched = _is_bunched(x, y)
    stored = numbers if sample.places is None else sample.places[filled]
    if _counts_rows(x, numbers) or _counts_rows(x[np.argsort(stored)], np.sort(stored)):
        # Even steps with a fraction may be a grid of measurements, which harms only if the labels keep to one end.
        return POSITION if is_whole or is_bunched or not named else None
    if not is_whole:
        return None
    if _avoids_repeats(distinct.astype(np.int64), len(x) - len(distinct)):
        return IDENTITY
    # Sparse ids repeat no more than measurements do, so it takes their name or their even spread to tell.
    if is_unique and words[-1] in COUNTER_WORDS:
        return IDENTITY
    if len(distinct) < max(len(x), MANY_VALUES) or not _is_even(x[y == UNLABELED]):
        return None
    is_code = len(str(int(distinct[0]))) == len(str(int(distinct[-1]))) >= CODE_DIGITS or (x == distinct).all()
    return IDENTITY if is_bunched or ((is_code or not named) and _is_unrelated(x, y)) else None


def _is_time(words: list[str], distinct: np.ndarray) -> bool:
    in_range = (
        distinct[0] > UNIX_TIMES[0] * unit and distinct[-1] < UNIX_TIMES[1] * unit for unit in 1e3 ** np.arange(4)
    )
    is_unix = any(in_range) and np.median(np.diff(distinct)) > 1 and words[-1] not in COUNTER_WORDS
    return bool(TIME_WORDS & set(words) or is_unix)


def _counts_rows(x: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether nearly every row adds the same step. The count may start again, as where files were joined."""
    steps = np.diff(x if x.dtype.kind == "f" else x.astype(np.int64)) / np.diff(numbers)
    usual = np.median(steps)
    same = np.isclose(steps, usual, rtol=1e-4, atol=0).mean()
    return bool(usual != 0 and same >= (0.9 if len(np.unique(x)) == len(x) else 0.98))


def _avoids_repeats(distinct: np.ndarray, n_repeats: int) -> bool:
    """Whether values drawn independently, as densely as these lie, would repeat far more often."""
    places = (distinct - distinct[0]) / np.gcd.reduce(np.diff(distinct))
    density = NEIGHBOURS / np.maximum(np.abs(places[NEIGHBOURS:] - places[:-NEIGHBOURS]), NEIGHBOURS)
    expected = len(distinct) * np.mean(1 + np.expm1(-density) / density)
    return bool(expected - 5 * n_repeats > -math.log(IMPROBABLE))


def _is_even(x: np.ndarray) -> bool:
    """By Kolmogorov's distance from a uniform distribution."""
    ordered = np.sort(x).astype(np.float64)
    if len(x) < FEWEST_ROWS or ordered[0] == ordered[-1]:
        return False
    shares = (ordered - ordered[0]) / (ordered[-1] - ordered[0])
    return bool(np.abs(shares - np.linspace(0, 1, len(x))).max() < max(1.8 / math.sqrt(len(x)), 0.02))


def _is_bunched(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the labelled rows keep to a stretch of the column that holds under half of the others."""
    labelled, others = x[y != UNLABELED], x[y == UNLABELED]
    if len(labelled) < 5 or len(others) == 0:
        return False
    low, high = np.quantile(labelled, [0.05, 0.95])
    share = np.mean((others >= low) & (others <= high))
    return bool(share < 0.5 and share ** len(labelled) < IMPROBABLE)


def _is_unrelated(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether there are labels enough to say that the classes neither differ in rank nor come in runs."""
    labels = y[y != UNLABELED][np.argsort(x[y != UNLABELED])]
    if (n := len(labels)) < 2 * FEWEST_ROWS:
        return False
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    kruskal = 12 / (n * (n + 1)) * (np.bincount(classes, np.arange(n) - (n - 1) / 2) ** 2 / counts).sum()
    chance = (counts * (counts - 1)).sum() / (n * (n - 1))
    in_runs = np.mean(labels[1:] == labels[:-1]) > chance + 2.5 * math.sqrt(chance * (1 - chance) / n)
    return bool(kruskal <= len(counts) - 1 + 3 * math.sqrt(2 * (len(counts) - 1)) and not in_runs)


def _leak(words: list[str], values: np.ndarray, sample: ScreenedRows) -> str | None:
    labelled = sample.y != UNLABELED
    if not labelled.any():
        return None
    codes = np.unique(values, return_inverse=True)[1]  # gaps count as one value
    own, others = codes[labelled], codes[~labelled]
    is_hollow = False
    if len(others):
        blank = np.bincount(others).argmax()
        n_own, n_others = int((own != blank).sum()), int((others != blank).sum())
        is_hollow = n_own == len(own) and n_others <= len(others) / 2 and bool(np.isnan(values[codes == blank][0]))
        if n_own >= max(len(own) / 10, 4 * n_others) and n_others <= len(others) / 100:
            chance = math.log(math.comb(n_own + n_others, n_others)) + n_own * math.log(labelled.mean())
            if chance < math.log(IMPROBABLE):
                return LABELLED_ONLY
    y = sample.y[labelled]
    if words[-1] in LABEL_WORDS or words[0] in LABEL_WORDS or words[:-1] == _words(sample.label_name):
        # Some labels may have been corrected since the copy was made.
        return COPY if _copied_bits(own, y, 0.05) >= BITS_WITH_A_HINT else None
    bits = _copied_bits(own, y, 0)
    return COPY if (bits >= COPY_BITS and len(y) >= COPY_LABELS) or (is_hollow and bits >= BITS_WITH_A_HINT) else None


def _copied_bits(codes: np.ndarray, y: np.ndarray, tolerance: float) -> float:
    """How unlikely it is by chance that each class has a value of its own, as these do; 0 if they do not."""
    _, classes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    if np.count_nonzero(np.bincount(codes)) > len(sizes) + tolerance * len(y):
        return 0
    pairs, counts = np.unique(codes * len(sizes) + classes, return_counts=True)
    for side in np.divmod(pairs, len(sizes)):
        largest = np.zeros(side.max() + 1)
        np.maximum.at(largest, side, counts)
        if largest.sum() < (1 - tolerance) * len(y):
            return 0
    arrangements = math.lgamma(len(y) + 1) - sum(math.lgamma(size + 1) for size in sizes)
    return (arrangements - math.lgamma(len(sizes) + 1)) / math.log(2)
