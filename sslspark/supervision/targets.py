"""What a method is told about the rows."""

from dataclasses import dataclass

import numpy as np

from sslspark.engine import Blocks
from sslspark.errors import InputError


@dataclass(frozen=True)
class Supervision:
    classes: np.ndarray
    labels: Blocks[np.ndarray]  # aligned with the dataset: an index into the classes, or UNLABELED
    counts: np.ndarray  # given labels in each class

    def require_classes(self) -> None:
        if len(self.classes) == 0:
            raise InputError("no row has a label; label a few rows of each class first")
        if len(self.classes) == 1:
            raise InputError(f"the labels hold only one class ({self.classes[0]}); at least two are needed")
