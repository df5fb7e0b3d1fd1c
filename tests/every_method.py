"""Running one test on every registered method."""

import numpy as np
import pytest
from sklearn.utils import get_tags

from sslspark.registry import METHODS, method_class
from tests.support import blobs

CLASSES = list(map(method_class, METHODS))


def every_method_but(**reasons):
    """Each exempt class is named with its reason."""
    assert reasons.keys() <= {method.__name__ for method in CLASSES}
    return pytest.mark.parametrize("method", [method for method in CLASSES if method.__name__ not in reasons])


every_method = every_method_but()


def blobs_for(method, *arguments, **settings):
    """Blobs, without negative values for a method that reads counts."""
    X, truth, y = blobs(*arguments, **settings)
    return np.maximum(X + 1, 0) if get_tags(method()).input_tags.positive_only else X, truth, y
