"""One fixed random order of a corpus's rows, which tells a fit which of its labels were drawn at random.

`suggest` takes its random rows from the top of this order. So the labelled rows at the top are a random sample,
whichever file, column or array brought their labels back, and whichever other rows are labelled.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy import special

from sslspark.arrays import hash_uniform
from sslspark.corpus import Corpus, Rows
from sslspark.data.dataset import lowest_rows
from sslspark.engine import Blocks

SEED = 2**41  # no method's, so that the order is independent of every sample that a method learns from
MOST_ROWS = 20_000
# The run of labelled rows goes on past a skipped row if more than this many labelled ones follow it.
SKIP_COST = 2
BY_CHANCE = 1e-4
ENTRY = [("key", np.float64), ("number", np.int64), ("labelled", bool)]


class RandomRows(NamedTuple):
    numbers: np.ndarray  # labelled
    n_skipped: int  # rows among them that were left without a label


def next_at_random(corpus: Corpus, count: int) -> np.ndarray:
    """The numbers of the first unlabeled rows."""
    numbers, labelled = _order(corpus, corpus.blocks, min(corpus.n_labelled, MOST_ROWS) + count, by_id=True)
    return numbers[~labelled][:count]


def labelled_at_random(corpus: Corpus, may_be_empty: bool = True) -> RandomRows:
    """The labelled rows at the top of the order, if they are too many to be there by chance."""
    rows = corpus.blocks if may_be_empty else corpus.bare  # only sparse rows can be
    count, rate = min(2 * corpus.n_labelled, MOST_ROWS), corpus.n_labelled / corpus.n_rows
    # Rows may have been suggested from an array, and labelled in a table that has ids.
    orders = (_order(corpus, rows, count, by_id) for by_id in {False, corpus.keys is not None})
    return max((_leading(*order, rate) for order in orders), key=lambda found: len(found.numbers))


def _order(corpus: Corpus, rows: Blocks[Rows], count: int, by_id: bool) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the first rows, and which are labelled. The order follows their ids, or else their places."""
    keys = (by_id and corpus.keys) or corpus.places
    entries = lowest_rows(rows.map(_entries, *filter(None, [keys])), count)
    return entries["number"], entries["labelled"]


def _leading(numbers: np.ndarray, labelled: np.ndarray, rate: float) -> RandomRows:
    length = int(np.append(0, np.cumsum(np.where(labelled, 1, -SKIP_COST))).argmax())
    found = numbers[:length][labelled[:length]]
    if len(found) == 0 or special.bdtrc(len(found) - 1, length, rate) > BY_CHANCE:
        return RandomRows(found[:0], 0)
    return RandomRows(found, length - len(found))


def _entries(rows: Rows, keys: np.ndarray | None = None) -> np.ndarray:
    draws = hash_uniform(rows.numbers if keys is None else keys, SEED)
    entries = np.rec.fromarrays([draws, rows.numbers, rows.labelled], ENTRY)
    # An empty row cannot be labelled, by a person or by a fit.
    return entries[rows.X.getnnz(axis=1) > 0] if sp.issparse(rows.X) else entries
