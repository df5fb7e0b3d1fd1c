"""A model of tags or a number: a method's raw values, and the calibration that all methods share."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from sslspark.arrays import Matrix, chunks
from sslspark.corpus import Rows
from sslspark.data.layout import features_of
from sslspark.decision.estimates import Estimates
from sslspark.decision.model import Model


class Raw(NamedTuple):
    values: np.ndarray  # (members, rows, tags or 1), roughly on the targets' own scale
    informed: np.ndarray  # which rows have any evidence

    def at(self, rows: np.ndarray | slice) -> "Raw":
        return Raw(self.values[:, rows], self.informed[rows])


class Regressor(Protocol):
    def raw(self, inputs: Any, *aligned: Any) -> Raw: ...


class Decider(Protocol):
    @property
    def task(self) -> str: ...

    @property
    def width(self) -> int: ...

    def estimates(self, raw: Raw, X: Matrix) -> Any: ...


@dataclass(frozen=True)
class Calibrated(Model):
    regressor: Regressor
    decider: Decider

    def chunks(self, X: Matrix) -> list[slice]:
        return chunks(X.shape[0], max(self.decider.width, 256))

    def scores(self, X: Any, *aligned: Any, **options: Any) -> Any:
        """As `Estimates`."""
        parts = ((X[span], *(part[span] for part in aligned)) for span in self.chunks(X))
        return Estimates.stack(
            [self.decider.estimates(self.regressor.raw(*part), features_of(part[0])) for part in parts]
        )

    def fitted_scores(self, rows: Rows, *aligned: Any) -> Any:
        return self.scores(rows.inputs, *aligned)
