"""What a method is told about the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy import special

from sslspark.arrays import Matrix, normalised, to_dense
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.scores import UNLABELED
from sslspark.supervision.tasks import CLASSES, TAGS

NAMES, COARSE = "class names", "coarse labels"
PROFILED_TAGS, UNTAGGED = 7, 0.3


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
class Targets:
    """What each distinct label stands for, where labels are sets of tags or numbers."""

    task: str
    values: Matrix  # CSR (labels, tags), or (labels, 1)

    @classmethod
    def of_tags(cls, sets: Sequence[Sequence[int]], n_tags: int) -> "Targets":
        starts, tags = np.cumsum([0, *map(len, sets)]), np.fromiter(chain(*map(sorted, sets)), np.int32)
        return cls(TAGS, sp.csr_matrix((np.ones(len(tags), np.float32), tags, starts), (len(sets), n_tags)))

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def profile(self, values: Matrix, counts: np.ndarray) -> np.ndarray:
        """Rows of such values as shares of a few strata, so that what was made for classes can compare them.

        The strata are quartiles, or the commonest tags and their absence. `counts` are of each distinct label.
        """
        if self.task == TAGS:
            commonest = np.argsort(-(counts @ self.values), kind="stable")[:PROFILED_TAGS][::-1]
            return normalised(np.column_stack([to_dense(values[:, commonest]), np.full(values.shape[0], UNTAGGED)]))
        order = np.argsort(self.values[:, 0])
        ranks = np.interp(values, self.values[order, 0], (np.cumsum(counts[order]) - counts[order] / 2) / counts.sum())
        return np.nan_to_num(special.comb(3, range(4)) * ranks ** np.arange(4) * (1 - ranks) ** np.arange(3, -1, -1))

    def strata(self, counts: np.ndarray) -> np.ndarray:
        """Each distinct label's, and last UNLABELED."""
        return np.append(self.profile(self.values, counts).argmax(axis=1) if len(self) else [], [UNLABELED]).astype(int)


@dataclass(frozen=True)
class Supervision:
    classes: np.ndarray  # or the tags; a number has one, in name only
    labels: Blocks[np.ndarray]  # trusted, and aligned with the dataset: an index into the counts, or UNLABELED
    counts: np.ndarray  # given labels in each class, or of each of the targets
    weak: WeakEvidence | None = None
    targets: Targets | None = None

    @property
    def task(self) -> str:
        return CLASSES if self.targets is None else self.targets.task

    @property
    def is_only_weak(self) -> bool:
        """Whether the trusted labels, which alone are spread over a graph, are too few to tell classes apart."""
        return bool(self.weak and np.count_nonzero(self.counts) < 2)

    @property
    def can_teach(self) -> bool:
        """Whether there is enough for a fit."""
        if self.targets is None:
            return len(self.classes) > 1
        return len(self.classes) > 0 and (self.counts.sum() > 1 or self.weak is not None)

    def require_classes(self) -> None:
        if self.targets is not None:
            if self.counts.sum() < 2 and not self.weak:
                raise InputError(f"{self.counts.sum()} sample(s) have a label, and at least two are needed")
            if len(self.classes) == 0:
                raise InputError("no row has a tag; label a few rows that have some")
            return
        if len(self.classes) == 0:
            raise InputError(
                "no row has a label; label a few rows of each class first, or start from `weak_cols`, or for text "
                "from `classes` or `rules`"
            )
        if len(self.classes) == 1:
            raise InputError(
                f"the labels hold only one class ({self.classes[0]}); at least two are needed, or `other` for the rest"
            )
