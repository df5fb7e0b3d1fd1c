"""What each word or value does for a class, measured by taking parts away and asking the model again.

The fall in the log-odds of a row's prediction is regressed on the parts that were dropped, as in LIME (Ribeiro, Singh
and Guestrin, 2016). One regression serves all the rows, so that a corpus costs little more than a sample of it.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from scipy import special
from scipy.sparse.linalg import lsqr

from sslspark.arrays import hash64, spans
from sslspark.data.blocks import TableBlock
from sslspark.persistence.model import TableModel
from sslspark.quality.causes.parts import Splitter, best_of_rows
from sslspark.scores import Scores

COPIES, FEWEST_COPIES_A_ROW, MOST_COPIES_A_ROW = 3_000, 2, 100
DROPPED_SHARE, DAMPING = 0.4, 1.0
# Probabilities are read to this precision.
FLOOR = 1e-3
# A part is named if it raises the log-odds by this much, and by this share of what the row's strongest part does.
LEAST_EFFECT, LEAST_SHARE, MOST_NAMED = 0.03, 0.2, 3
ROWS_AT_ONCE = 8_192


@dataclass(frozen=True)
class Effects:
    splitter: Splitter
    keys: np.ndarray  # ascending: of a part and a class together
    values: np.ndarray

    @classmethod
    def measure(
        cls, model: TableModel, splitter: Splitter, rows: pa.Table, y: np.ndarray, donors: pa.Table
    ) -> "Effects":
        """On these rows, whose predictions are y."""
        repeats = int(np.clip(COPIES // len(rows), FEWEST_COPIES_A_ROW, MOST_COPIES_A_ROW))
        origins = np.repeat(np.arange(len(rows)), repeats)
        block, copies, keys = splitter.thinned(rows.take(origins), donors, DROPPED_SHARE)
        whole = splitter.thinned(rows, donors, 0)[0]
        falls = _log_odds(model, whole, y)[origins] - _log_odds(model, block, y[origins])
        keys, columns = np.unique(_for_class(keys, y[origins][copies]), return_inverse=True)
        dropped = sp.csr_matrix((np.ones(len(copies), bool), (copies, columns)), (len(origins), len(keys)))
        return cls(
            splitter, keys, lsqr(dropped.astype(float), falls, DAMPING, iter_lim=200)[0] if len(keys) else falls[:0]
        )

    def strongest(self, table: pa.Table, y: np.ndarray) -> pa.Array:
        """For each row, a list of the parts that do most for its class y."""
        lists = (self._strongest(table[span], y[span]) for span in spans(len(table), ROWS_AT_ONCE))
        return pa.concat_arrays([pa.array([], pa.list_(pa.large_string())), *lists])

    def _strongest(self, table: pa.Table, y: np.ndarray) -> pa.Array:
        found = []
        for parts in self.splitter.parts(table):
            keys = _for_class(parts.keys, y[parts.rows])
            places = np.searchsorted(self.keys, keys)
            effects = np.append(self.values, [0])[places] * (np.append(self.keys, np.uint64(0))[places] == keys)
            chosen = np.flatnonzero(
                (effects > LEAST_EFFECT) & pc.not_equal(parts.shown, "").to_numpy(zero_copy_only=False)
            )
            found.append((parts.rows[chosen], keys[chosen], effects[chosen], parts.shown.take(chosen)))
        rows, keys, effects = (np.concatenate([part[index] for part in found]) for index in range(3))
        best = np.zeros(len(table))
        np.maximum.at(best, rows, effects)
        once = np.unique(keys ^ hash64(rows), return_index=True)[1]
        once = once[effects[once] >= LEAST_SHARE * best[rows[once]]]
        shown = pa.concat_arrays([part[3] for part in found]).take(once)
        return best_of_rows(rows[once], effects[once], shown, len(table), MOST_NAMED)


def _for_class(keys: np.ndarray, y: np.ndarray) -> np.ndarray:
    return hash64(keys + y.astype(np.uint64))


def _log_odds(model: TableModel, block: TableBlock, y: np.ndarray) -> np.ndarray:
    parts = (model.scores(TableBlock(block.table[span], 0)) for span in spans(len(block), ROWS_AT_ONCE))
    scores = Scores.stack(list(parts))
    own = np.where(
        scores.has_evidence, (scores.values * (scores.row_classes == y[:, None])).sum(axis=1), 1 / len(model.classes)
    )
    return special.logit(FLOOR + (1 - 2 * FLOOR) * np.minimum(own, 1, dtype=float))
