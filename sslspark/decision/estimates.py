"""Each row's tags or number, and how sure that is. These stand where classes have their `Scores`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from sslspark.arrays import Matrix, row_sums, scale_rows, stack_rows
from sslspark.scores import UNLABELED


@dataclass(frozen=True)
class Estimates:
    """Every field has one entry for each row."""

    def __len__(self) -> int:
        return len(self.has_evidence)

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(*(part[chosen] for part in vars(self).values()))

    @staticmethod
    def stack(parts: Sequence[Any]) -> Any:
        kind = type(parts[0])
        return kind(*(stack_rows([getattr(part, one.name) for part in parts]) for one in fields(kind)))

    @classmethod
    def certain(cls, values: Matrix) -> Self:
        """Of given labels, from their targets."""
        raise NotImplementedError

    @property
    def has_evidence(self) -> np.ndarray:
        raise NotImplementedError

    @property
    def expected(self) -> Matrix:
        """In the form of the targets."""
        raise NotImplementedError

    @property
    def doubt(self) -> np.ndarray:
        """What a label on each row would be worth, in any unit."""
        raise NotImplementedError

    def columns(self, classes: pa.Array, kind: pa.DataType, least: float) -> tuple[list[pa.Array], np.ndarray]:
        """The prediction and what goes with it; and which rows have none."""
        raise NotImplementedError

    def clamped(self, y: np.ndarray, targets: Matrix) -> Self:
        """With the labelled rows certain of their label, which is a row of the targets."""
        if len(labelled := np.flatnonzero(y != UNLABELED)) == 0:
            return self
        sources = np.arange(len(y))
        sources[labelled] = len(y) + np.arange(len(labelled))
        return self.stack([self.widened(targets.shape[1]), self.certain(targets[y[labelled]])])[sources]

    def widened(self, width: int) -> Self:
        return self


@dataclass(frozen=True)
class Tagged(Estimates):
    probabilities: Matrix  # CSR, without the negligible ones
    tags: Matrix  # CSR: those that reach their threshold
    confidence: np.ndarray  # that they are exactly the row's; 0 without evidence

    @classmethod
    def certain(cls, values: Matrix) -> Self:
        return cls(values, values.astype(bool), np.ones(values.shape[0], np.float32))

    @property
    def has_evidence(self) -> np.ndarray:
        return self.confidence > 0

    @property
    def expected(self) -> Matrix:
        return self.probabilities

    @property
    def doubt(self) -> np.ndarray:
        """The square of the tags' summed variances."""
        variances = self.probabilities - self.probabilities.power(2)
        return np.where(self.has_evidence, row_sums(variances) ** 2, 1)

    def kept(self, least: float) -> Matrix:
        """The tags of the rows of at least this confidence."""
        return scale_rows(self.tags.astype(np.float32), self.confidence.astype(np.float64) >= least)

    def columns(self, classes: pa.Array, kind: pa.DataType, least: float) -> tuple[list[pa.Array], np.ndarray]:
        confidence, tags = self.confidence.astype(np.float64), self.kept(least)
        unknown = ~self.has_evidence | (confidence < least)
        lists = pa.ListArray.from_arrays(tags.indptr.astype(np.int32), classes.take(tags.indices).cast(kind.value_type))
        return [lists.take(pa.array(np.arange(len(unknown)), mask=unknown)), pa.array(confidence)], unknown

    def widened(self, width: int) -> Self:
        parts = (self.probabilities, self.tags)
        probabilities, tags = (sp.csr_matrix((one.data, one.indices, one.indptr), (len(self), width)) for one in parts)
        return type(self)(probabilities, tags, self.confidence)


@dataclass(frozen=True)
class Bounded(Estimates):
    """NaN without evidence. The limits are infinite if the labels are too few for any."""

    prediction: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def certain(cls, values: Matrix) -> Self:
        return cls(*[values[:, 0]] * 3)

    @property
    def has_evidence(self) -> np.ndarray:
        return ~np.isnan(self.prediction)

    @property
    def expected(self) -> Matrix:
        return self.prediction[:, None]

    @property
    def doubt(self) -> np.ndarray:
        widths = self.upper - self.lower
        return np.where(np.isfinite(widths), widths, widths[np.isfinite(widths)].max(initial=0) or 1)

    def columns(self, classes: pa.Array, kind: pa.DataType, least: float) -> tuple[list[pa.Array], np.ndarray]:
        return [pa.array(part, mask=~np.isfinite(part)) for part in vars(self).values()], ~self.has_evidence
