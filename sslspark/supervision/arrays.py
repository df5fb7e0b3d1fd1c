"""Labels as scikit-learn passes them: one array, in which -1, None or NaN marks an unlabeled row."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from sslspark.scores import UNLABELED
from sslspark.supervision.rules import ARRAY_REMEDIES, ROWS_NAMED, LabelRules, listed_classes, name_rows, refuse

UNLABELED_TEXT = ["-1", "-1.0", ""]


def encode_labels(y: np.ndarray, known: Iterable[Any] = ()) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's index into them. A mark such as #N/A is a class only if it is `known` as one."""
    if y.dtype.kind in "biuf":
        labelled = (y == y) & (y != -1)
    else:  # NumPy turns NaN and -1 into text when they stand in a list of strings
        texts, places = np.unique(y.astype(str), return_inverse=True)
        marks = {*UNLABELED_TEXT, *LabelRules().gap_marks(known)}
        labelled = np.array([text.strip().lower() not in marks for text in texts.tolist()], bool)[places]
    if y.dtype == object:
        labelled &= np.array([label is not None for label in y], bool)
    given = np.array(y[labelled].tolist()) if y.dtype == object else y[labelled]
    # Repeated, because scikit-learn suspects a regression when most labels are distinct, as scarce ones are.
    check_classification_targets(np.tile(given, 2))
    classes, indices = np.unique(given, return_inverse=True)
    codes = np.full(len(y), UNLABELED, np.int32)
    codes[labelled] = indices
    return classes.astype(y.dtype), codes


def vetted_labels(y: np.ndarray, classes: Any = None, known: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """As `encode_labels`, refusing labels that look like mistakes, or are not among the `classes` if these are given.

    For a part of a stream, `known` lists the classes so far, and only the others are questioned.
    """
    rules = LabelRules.of(None if classes is None else listed_classes(classes))
    found, codes = encode_labels(y, (rules.classes or ()) if known is None else known)
    names = list(map(str, found.tolist()))
    n_unlabeled, *sizes = np.bincount(codes + 1, minlength=len(names) + 1).tolist()
    counts = dict(zip(names, sizes, strict=True))
    if known is not None and len(known):
        clashes = rules.new_clashes(sorted(counts.keys() - set(map(str, known))), map(str, known))
    else:
        clashes = rules.clashes(counts, n_unlabeled)

    def rows(wanted: list[str]) -> dict[str, str]:
        places = {name: np.flatnonzero(codes == names.index(name))[:ROWS_NAMED].tolist() for name in wanted}
        return {name: name_rows(first, counts[name], "position") for name, first in places.items()}

    refuse(clashes, rows, ARRAY_REMEDIES)
    return found, codes


def decode_labels(classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The labels for these indices, and -1 for UNLABELED."""
    if (codes != UNLABELED).all():
        return classes[codes]
    return np.append(classes if classes.dtype.kind in "if" else classes.astype(object), -1)[codes]
