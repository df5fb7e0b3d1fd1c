"""The members of the default method."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import sslspark
from sslspark import AutoLabeler, InputError
from sslspark.methods.auto.members import CANDIDATES, GRAPH, REFINED
from tests.support import blobs, documents, hide


@pytest.mark.parametrize("name", [name for name in (GRAPH, *CANDIDATES) if name not in ("lookup", REFINED)])
def test_each_member_learns_alone(name):
    X, truth, _ = documents(600) if name == "naive Bayes" else blobs(600)
    model = AutoLabeler(members=[name]).fit(X, hide(truth, 10))
    assert model.members_ == {name: 1}
    assert (model.transduction_ == truth).mean() > 0.95
    assert (model.predict(X) == truth).mean() > 0.95


def test_a_classifier_as_the_only_member_gives_its_own_labels_and_is_saved(tmp_path):
    X, truth, _ = blobs(600, gap=2)
    y, own = hide(truth, 30), KNeighborsClassifier(1)
    model = AutoLabeler(members=[own], class_shares=None).fit(X, y)
    assert not hasattr(model, "n_edges_")
    assert (model.transduction_ == own.fit(X[y >= 0], y[y >= 0]).predict(X)).mean() > 0.99
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(sslspark.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_only_the_listed_members_are_blended():
    X, truth, _ = blobs(600, gap=2)
    model = AutoLabeler(members=["logistic", "forest", KNeighborsClassifier(9)]).fit(X, hide(truth, 30))
    assert model.members_.keys() <= {"logistic", "forest", "KNeighborsClassifier"}
    assert len(model.members_) > 1


def test_a_member_that_cannot_read_the_features_is_refused():
    X, _, y = documents(200)
    with pytest.raises(InputError, match="'forest' cannot read these features, as it needs dense"):
        AutoLabeler(members=["forest"]).fit(X, y)
