"""Must-link and cannot-link pairs, with the labels, as groups of rows and conflicts between groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, connected_components

from sslspark.arrays import Matrix
from sslspark.errors import InputError
from sslspark.params import Rule, one_of, param
from sslspark.scores import UNLABELED

LONGEST_NAMED = 12


def pairs_param(meaning: str) -> Any:
    return param(
        None, f"pairs of rows, counted from 0, {meaning}", one_of(None), Rule("a list of pairs of integers", _are_pairs)
    )


@dataclass(frozen=True)
class Constraints:
    """The rows of a group go to one cluster. Group c holds the rows labelled c, and goes to cluster c."""

    rows: np.ndarray  # those under any constraint, ascending
    groups: np.ndarray  # of each of these rows
    conflicts: Matrix  # (groups, groups), symmetric CSR: 1 between groups that must be apart
    classes: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, classes: np.ndarray, must_link: Any, cannot_link: Any) -> "Constraints":
        """Raises InputError, with the chain of pairs, if two rows must be both together and apart."""
        must, cannot = _checked(must_link, "must_link", len(y)), _checked(cannot_link, "cannot_link", len(y))
        labelled, n_classes = np.flatnonzero(y != UNLABELED), len(classes)
        rows = np.unique(np.concatenate([must.ravel(), cannot.ravel(), labelled]))
        # The classes are the first vertices, so their components come first as well.
        must, cannot, labelled_at = (n_classes + np.searchsorted(rows, part) for part in (must, cannot, labelled))
        links = adjacency(np.vstack([must, np.column_stack([labelled_at, y[labelled]])]), n_classes + len(rows))
        n_groups, groups = connected_components(links, directed=False)

        def named(vertices: list[int]) -> str:
            steps = [f"row {rows[v - n_classes]}" if v >= n_classes else f"label {classes[v]}" for v in vertices]
            return abridged(steps, " = ")

        for second in np.flatnonzero(groups[:n_classes] != np.arange(n_classes))[:1]:
            first = int(groups[second])
            raise InputError(
                f"must_link joins the classes {classes[first]} and {classes[second]}: "
                f"{named(chain(links, first, second))} (rows count from 0)"
            )
        for first, second in cannot[groups[cannot[:, 0]] == groups[cannot[:, 1]]][:1]:
            pair = f"cannot_link pair ({rows[first - n_classes]}, {rows[second - n_classes]})"
            if first == second:
                raise InputError(f"{pair} parts a row from itself")
            raise InputError(f"{pair} is contradicted by {named(chain(links, first, second))} (rows count from 0)")
        return cls(rows, groups[n_classes:], adjacency(groups[cannot], n_groups), classes)

    def name(self, group: int) -> str:
        if group < len(self.classes):
            return f"label {self.classes[group]}"
        return abridged([f"row {row}" for row in self.rows[self.groups == group]], " = ", 4)


def adjacency(pairs: np.ndarray, size: int) -> Matrix:
    one_way = sp.csr_matrix((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), (size, size))
    return sp.csr_matrix(one_way + one_way.T, dtype=np.float64)


def chain(graph: Matrix, start: int, end: int) -> list[int]:
    """The vertices of a shortest path."""
    towards_end, path = breadth_first_order(graph, end)[1], [start]
    while path[-1] != end:
        path.append(int(towards_end[path[-1]]))
    return path


def abridged(names: list[str], separator: str, most: int = LONGEST_NAMED) -> str:
    if len(names) > most + 1:
        names = [*names[: most // 2], f"({len(names) - most:,} more)", *names[-(most // 2) :]]
    return separator.join(names)


def _checked(pairs: Any, name: str, n_rows: int) -> np.ndarray:
    pairs = np.asarray([] if pairs is None else pairs, np.int64).reshape(-1, 2)
    for first, second in pairs[((pairs < 0) | (pairs >= n_rows)).any(axis=1)][:1]:
        raise InputError(f"{name} pair ({first}, {second}) is outside the rows, which count from 0 to {n_rows - 1}")
    return pairs


def _are_pairs(value: Any) -> bool:
    try:
        pairs = np.asarray(value)
    except ValueError:  # ragged
        return False
    return pairs.shape in ((0,), (0, 2)) or (pairs.ndim == 2 and pairs.shape[1] == 2 and pairs.dtype.kind in "iu")
