"""Values as bytes: what comes back, and what is refused on the way in and on the way out."""

import datetime
import decimal
import json
import zlib
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sslspark import InputError
from sslspark.corpus import Rows
from sslspark.persistence.codec import ALIGNMENT, MAGIC, PREFIX, dumps, loads
from sslspark.scores import Scores
from tests.support import blobs

X, TRUTH, _ = blobs(60)


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, -0.0, float("inf"), "\ud800é", b"\0b", ["record"]],
        {("a", 1): {2: {3}}, None: Counter("aab"), "span": (slice(1, None), range(3))},
        [np.float32(0.1), np.bool_(True), np.str_("é"), np.dtype("<u2")],
        [datetime.date(2020, 2, 29), decimal.Decimal("1.50")],
    ],
)
def test_plain_values_keep_their_types(value):
    assert repr(loads(dumps(value))) == repr(value)


@pytest.mark.parametrize(
    "array",
    [X, X.T, X[::2, 1:], X[:0], np.array(3), np.array(["a", "ßb"]), np.array([["a", None, 1]], object)],
)
def test_arrays_come_back_equal_and_writable(array):
    back = loads(dumps(array))
    np.testing.assert_array_equal(back, array, strict=True)
    assert back.flags.writeable


@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_matrix, sp.csr_array])
def test_sparse_matrices_keep_their_form(form):
    back = loads(dumps(Rows(np.arange(60), form(X * (X > 1)), TRUTH))).X
    assert type(back) is form
    np.testing.assert_array_equal(back.toarray(), X * (X > 1))


def test_arrow_values_come_back_equal():
    labels = pa.array(["a", None, "a"]).dictionary_encode()
    values = [labels, labels.type, pa.array([], pa.null()), pa.table({"x": labels}), pa.schema({"x": pa.date32()})]
    assert loads(dumps(values)) == values


def test_a_shared_array_is_stored_once_and_a_slice_without_its_parent():
    assert len(dumps([Scores(X, TRUTH), X, X])) < 1.5 * X.nbytes
    assert b"private" not in dumps([pa.array(["shown", "private"])[:1], np.array([b"shown", b"private"])[:1]])


def test_every_flipped_byte_and_every_cut_is_noticed():
    data = dumps(Scores.of(X[:2]))
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]):
            with pytest.raises(InputError):
                loads(damaged)


def stating(outline, buffer=b""):
    text = json.dumps(outline).encode()
    rest = text + bytes(-(PREFIX.size + len(text)) % ALIGNMENT) + buffer
    return PREFIX.pack(MAGIC, zlib.crc32(rest), len(text)) + rest


ONE = ["array", "<i4", [1], "C"]
SEVENS = (np.array([7], "<i4").tobytes() + bytes(ALIGNMENT - 4)) * 2 + np.array([0, 1], "<i4").tobytes()


@pytest.mark.parametrize(
    ("outline", "cause"),
    [
        (["record", "fractions:Fraction", {}], "not one of this release's record types"),
        (["record", "sslspark.arrays:stack_rows", {}], "not one of this release's record types"),
        (["record", "sslspark.__main__:main", {}], "not one of this release's record types"),
        (["record", "sslspark.scores:Scores", {"newer": 1}], "newer"),
        (["array", "<f8", [10**6, 10**6], "C"], "bytes that are not there"),
        (["array", "O", [1], "C"], "claims the type"),
        (["objects", [10**12]], "reshape"),
        (["sparse", [1, 2], False, False, ONE, ONE, ["array", "<i4", [2], "C"]], "must be < 2"),
    ],
)
def test_an_outline_that_lies_is_refused(outline, cause):
    with pytest.raises(InputError, match=cause):
        loads(stating(outline, SEVENS))


@pytest.mark.parametrize("column", [pa.array([0] * 999), pa.array(["a"]).dictionary_encode()])
def test_compressed_arrow_data_is_not_unpacked(column):
    table, sink = pa.table({"": column}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
        stream.write(table)
    data = sink.getvalue().to_pybytes()
    with pytest.raises(InputError, match="could unpack to any size"):
        loads(stating(["arrow", "table", len(data)], data))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "learner",
    [
        make_pipeline(StandardScaler(), FunctionTransformer(np.tanh), SVC()),
        RandomForestClassifier(3),
        HistGradientBoostingClassifier(max_iter=2),
        KNeighborsClassifier(),
        MLPClassifier(4, max_iter=3),
        SGDClassifier(),
        CalibratedClassifierCV(LinearSVC(), cv=2),
    ],
)
def test_fitted_learners_predict_as_before(learner):
    [back] = loads(dumps([learner.fit(X, TRUTH)]))
    np.testing.assert_array_equal(back.predict(X), learner.predict(X))


class Homemade(LogisticRegression):
    pass


@pytest.mark.parametrize(
    ("learner", "name"),
    [(Homemade(), "Homemade"), (make_pipeline(FunctionTransformer(lambda rows: rows), SVC()), "<lambda>")],
)
def test_code_is_neither_stored_nor_loaded(learner, name):
    with pytest.raises(InputError, match=f"cannot be stored safely.*{name}"):
        dumps(learner)
    stored = skops.io.dumps(learner)
    with pytest.raises(InputError, match=f"would run.*{name}"):
        loads(stating(["learner", len(stored)], stored))


def test_a_tree_that_points_outside_itself_is_refused():
    learner = DecisionTreeClassifier().fit(X, TRUTH)
    learner.tree_.children_left[0] = 10**6
    with pytest.raises(InputError, match="points outside itself"):
        loads(dumps(learner))
