"""What a method is told about the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sslspark.arrays import Matrix
from sslspark.engine import Blocks
from sslspark.errors import InputError

NAMES, COARSE = "class names", "coarse labels"


@dataclass(frozen=True)
class VoteKinds:
    """A kind of vote is one source's vote for one class, or for all those under one parent."""

    sources: tuple[str, ...]
    source: np.ndarray  # each kind's, as an index
    labels: tuple[str, ...]  # what each votes for
    classes: np.ndarray  # (kinds, classes): the same, as a mask

    def __len__(self) -> int:
        return len(self.source)

    def of_source(self, name: str) -> np.ndarray:
        return np.array([source == name for source in self.sources], bool)[self.source]

    @property
    def trusted(self) -> np.ndarray:
        """Coarse labels cannot be overruled."""
        return self.of_source(COARSE)


@dataclass(frozen=True)
class WeakEvidence:
    """What is known beside the trusted labels. It may have no votes at all."""

    kinds: VoteKinds
    votes: Blocks[Matrix]  # aligned with the dataset: CSR, (rows, kinds)
    counts: np.ndarray  # votes of each kind
    other: int | None = None  # the class of the rows that fit no other
    names: Matrix | None = None  # (classes, features): each one's name and description, or zeros
    examples: Any = None  # the same as the inputs of rows with those texts, if rows are nothing but text


@dataclass(frozen=True)
class Supervision:
    classes: np.ndarray
    labels: Blocks[np.ndarray]  # trusted, and aligned with the dataset: an index into the classes, or UNLABELED
    counts: np.ndarray  # given labels in each class
    weak: WeakEvidence | None = None

    @property
    def is_only_weak(self) -> bool:
        """Whether the trusted labels, which alone are spread over a graph, are too few to tell classes apart."""
        return bool(self.weak and np.count_nonzero(self.counts) < 2)

    def require_classes(self) -> None:
        if len(self.classes) == 0:
            raise InputError(
                "no row has a label; label a few rows of each class first, or start from `weak_cols`, or for text "
                "from `classes` or `rules`"
            )
        if len(self.classes) == 1:
            raise InputError(
                f"the labels hold only one class ({self.classes[0]}); at least two are needed, or `other` for the rest"
            )
