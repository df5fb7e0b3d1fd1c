"""Made-up outputs whose true labels are known, and a person who checks their sheets."""

import numpy as np
import pyarrow as pa

CLASSES = np.array(["common", "rare", "other"])


def output_of(predicted, confidence, given=None):
    source = np.where(np.zeros(len(predicted), bool) if given is None else given, "given", "inferred")
    columns = {"prediction": CLASSES[predicted], "confidence": confidence, "label_source": source}
    return pa.table({"id": np.arange(len(predicted)), **columns})


def skewed(n_rows=20_000, found=60, false=40, missed=240):
    """The true classes, the predicted ones and the confidences, where the rare class is mostly missed."""
    rng = np.random.default_rng(0)
    pairs = np.repeat([[1, 1], [0, 1], [1, 0], [0, 0]], [found, false, missed, n_rows - found - false - missed], 0)
    truth, predicted = rng.permutation(pairs).T
    return truth, predicted, np.where(truth == predicted, rng.beta(8, 1, n_rows), rng.beta(3, 2, n_rows))


def answered(sheet, truth, labels=True):
    """With yes or no for every row, and the true label beside each no. `truth` is by id."""
    true = truth[sheet["id"].to_numpy()]
    right = true == np.array(sheet["prediction"].to_pylist())
    sheet = sheet.drop_columns([name for name in ("correct", "label") if name in sheet.column_names])
    sheet = sheet.append_column("correct", [np.where(right, "yes", "no")])
    return sheet.append_column("label", pa.array(true, mask=right | (not labels)))
