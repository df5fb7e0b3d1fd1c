"""Identical rows that were given different labels."""

import numpy as np

from sslspark.arrays import row_hashes
from sslspark.corpus import Corpus, Rows


def report_conflicts(corpus: Corpus) -> None:
    if corpus.n_features == 0 or corpus.graph is not None or corpus.steps is not None:
        return
    if corpus.supervision.targets is not None:  # tags and numbers may well differ between copies
        return
    parts = corpus.blocks.map(_labelled_fingerprints, *filter(None, [corpus.places])).collect()
    fingerprints, y, numbers = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(fingerprints, kind="stable")
    clashes = np.flatnonzero((np.diff(fingerprints[order]) == 0) & (np.diff(y[order]) != 0))
    if len(clashes):
        first, second = order[clashes[0]], order[clashes[0] + 1]
        corpus.log.warn(
            f"{len(np.unique(fingerprints[order[clashes]]))} set(s) of identical rows have conflicting labels, "
            f"all of which are kept: row {numbers[first] + 1} is {corpus.supervision.classes[y[first]]} "
            f"and row {numbers[second] + 1} is {corpus.supervision.classes[y[second]]} (counting from 1)"
        )


def _labelled_fingerprints(rows: Rows, places: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    labelled = rows[rows.labelled]
    return row_hashes(labelled.X), labelled.y, labelled.numbers if places is None else places[rows.labelled]
