"""Telling checked rows that were selected from a random sample of the inferred ones."""

import numpy as np
import pyarrow as pa
from scipy import special

from sslspark.quality.inferred import Inferred, class_codes
from sslspark.quality.strata import inclusion

IMPOSSIBLE = 1e-7  # a chance too small to believe
TRAITS = {"confidence": ("least confident", "most confident"), "number": ("first", "last")}


def sign_of_selection(sample: pa.Table, inferred: Inferred, weights: np.ndarray) -> str | None:
    """A clause on what sets the rows apart from those that are drawn with each class's draw `weights`, if anything.

    Each class's count, and each order statistic of the confidences and of the places in the table, gets a binomial
    test. They share one risk, so a random sample is taken for a selection less than once in a million times.
    """
    size = len(sample)
    chances = inclusion(inferred.counts, weights, size) / size
    signs = []
    shares = np.minimum(chances * inferred.counts, 1)
    counts = np.bincount(class_codes(sample, inferred.spellings), minlength=len(shares))
    tails = np.minimum(_at_least(counts, size, shares), _at_least(size - counts, size, 1 - shares))
    code = tails.argmin()
    clause = f"{counts[code]:,} of the {size:,} are predicted to be {inferred.labels[code]!r}"
    signs.append((2 * len(tails) * tails[code], f"{clause}, where about {size * shares[code]:,.0f} would be"))

    values = {trait: np.sort(sample[trait].to_numpy()) for trait in TRAITS}
    reach = inferred.rows.map(_reach, values=values, spellings=inferred.spellings, chances=chances).sum()
    ranks = np.arange(1, size + 1)
    for ends, masses in zip(TRAITS.values(), reach, strict=True):
        for end, mass in zip(ends, np.clip(masses, 0, 1), strict=True):
            place = (tails := _at_least(ranks, size, mass)).argmin()
            clause = f"{ranks[place]:,} of the {size:,} are among its {end} {100 * mass[place]:.2g}%"
            signs.append((2 * size * tails[place], clause))
    chance, clause = min(signs, key=lambda sign: sign[0])
    return clause if chance < IMPOSSIBLE else None


def first_left_out(places: np.ndarray, codes: np.ndarray, inferred: Inferred) -> int | None:
    """The first draw that is missing, if rows at these `places` of the draw come too early to be another sample."""
    missing = np.setdiff1d(np.arange(places.min(), places.max()), places)
    chance = inclusion(inferred.counts, inferred.weights, places.max() + 1)[codes].prod()
    return int(missing[0]) + 1 if len(missing) and chance < IMPOSSIBLE else None


def are_only_mistakes(right: np.ndarray, confidence: np.ndarray) -> bool:
    """Whether none is right, though even a coin would have been by now."""
    return not right.any() and (1 - np.minimum(confidence, 0.5)).prod() < IMPOSSIBLE


def _at_least(count: np.ndarray, trials: int, chance: np.ndarray) -> np.ndarray:
    return special.bdtrc(count - 1, trials, chance)


def _reach(rows: pa.Table, values: dict[str, np.ndarray], spellings: pa.Array, chances: np.ndarray) -> np.ndarray:
    """By trait and from each end, the chance of drawing a row of this block as far out as each of the values."""
    own, reach = chances[class_codes(rows, spellings)], []
    for trait, ordered in values.items():
        for sign in (1, -1):
            bins = np.searchsorted((sign * ordered)[::sign], sign * rows[trait].to_numpy())
            reach.append(np.bincount(bins, own, len(ordered) + 1)[:-1].cumsum())
    return np.reshape(reach, (len(values), 2, -1))
