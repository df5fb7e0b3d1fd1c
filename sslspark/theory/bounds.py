"""Sample sizes that suffice to learn from a finite family of classifiers which holds a perfect one."""

import math
from typing import Any, NamedTuple

import numpy as np

from sslspark.errors import InputError
from sslspark.params import integer, number, require


class SampleSizes(NamedTuple):
    labelled: int
    unlabeled: int


def supervised_sample_size(n_functions: int, epsilon: float, delta: float) -> int:
    """(ln n_functions + ln 1/delta) / epsilon labelled rows.

    With that many, and probability at least 1 - delta, every function that fits them has error at most epsilon.

    >>> supervised_sample_size(2**100, 0.1, 0.05)
    724
    """
    require(integer(1), n_functions=n_functions)
    require(number(0, 1), epsilon=epsilon, delta=delta)
    return math.ceil((math.log(n_functions) - math.log(delta)) / epsilon)


def semi_supervised_sample_sizes(n_functions: int, n_compatible: int, epsilon: float, delta: float) -> SampleSizes:
    """The doubly realisable bound of Balcan and Blum: unlabeled rows shrink the family, and labels choose within it.

    `n_compatible` functions have a true incompatibility of at most epsilon. With probability at least 1 - delta,
    every function that fits the labels and is compatible with all the unlabeled rows has error at most epsilon.

    >>> semi_supervised_sample_sizes(2**100, 4, 0.1, 0.05)
    SampleSizes(labelled=51, unlabeled=731)
    """
    require(integer(1), n_functions=n_functions, n_compatible=n_compatible)
    require(number(0, 1), delta=delta)
    if n_compatible > n_functions:
        raise InputError("n_compatible counts some of the n_functions, so it cannot be the larger")
    return SampleSizes(*(supervised_sample_size(count, epsilon, delta / 2) for count in (n_compatible, n_functions)))


def margin_incompatibility(values: Any, margin: float) -> np.ndarray:
    """1 where a decision value lies strictly inside the margin, and 0 elsewhere.

    Its mean over unlabeled rows is a function's unlabeled error.

    >>> margin_incompatibility([-2.0, 0.3, 1.0], 1.0).tolist()
    [0.0, 1.0, 0.0]
    """
    require(number(0, closed=True), margin=margin)
    values = np.asarray(values, float)
    if np.isnan(values).any():
        raise InputError("values holds NaN")
    return (np.abs(values) < margin).astype(float)
