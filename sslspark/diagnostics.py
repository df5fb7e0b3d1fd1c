"""What a fit reports about itself. An estimator has each value that is set as an attribute, such as `n_iter_`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sslspark.validation.held_out import HeldOut, HeldOutTargets


def _reported(meaning: str) -> Any:
    return field(default=None, metadata={"meaning": meaning})


@dataclass(frozen=True, kw_only=True)
class Diagnostics:
    recall: float | None = _reported("the neighbour search's recall, estimated on a sample")
    n_edges: int | None = _reported("edges of the graph")
    n_vertices: int | None = _reported("rows in the graph")
    n_sampled: int | None = _reported("rows that the model learned from, if it labelled the others from a sample")
    n_pieces: int | None = _reported("connected pieces of the graph")
    n_anchors: int | None = _reported("anchors of the graph")
    n_clusters: int | None = _reported("clusters in each run")
    n_unlabeled_clusters: int | None = _reported("those among them that hold no label")
    n_steps: int | None = _reported("steps of the random walk")
    alpha: float | None = _reported("how far labels travelled")
    truncated: bool | None = _reported("whether only each row's best few classes were carried")
    solved_on: str | None = _reported("the engine that solved the system")
    converged: bool | None = _reported("whether the solver reached `tol`")
    n_iter: int | None = _reported("iterations of the solver")
    n_passes: int | None = _reported("passes over a corpus that was larger than the sample")
    residuals: Sequence[float] | None = _reported("the relative residual after each iteration")
    objectives: Sequence[float] | None = _reported("the objective at each iteration")
    corpus_objectives: Sequence[float] | None = _reported("the same for each pass over the corpus")
    cut_weight: float | None = _reported("the weight of the edges between classes")
    eigenvalues: np.ndarray | None = _reported("the lowest of the graph's Laplacian")
    eigenvectors: np.ndarray | None = _reported("theirs, as columns")
    shares: np.ndarray | None = _reported("the class prior that was used")
    length: float | None = _reported("the count that every row was scaled to")
    initial: np.ndarray | None = _reported("each state's probability at a sequence's start")
    transitions: np.ndarray | None = _reported("(from, to): the probabilities of the next state")
    labels: np.ndarray | None = _reported("each row's cluster")
    inertia: float | None = _reported("the weighted sum of squared distances to the centres")
    inertias: np.ndarray | None = _reported("the same after each round")
    views: dict[str, np.ndarray] | None = _reported("each view's features")
    n_taught: Sequence[int] | None = _reported("rows with a pseudo-label after each round")
    members: dict[str, float] | None = _reported("each member's share of the blend")
    reason: str | None = _reported("why the blend was chosen")
    n_doubted: int | None = _reported("given labels that look so wrong that no other row learned from them")
    sources: list[dict[str, Any]] | None = _reported("each weak source's coverage, conflicts and reliability")
    held_out: HeldOut | None = _reported("out-of-fold predictions for the given labels, and their `accuracy`")
    baseline_held_out: HeldOut | None = _reported("the same for a model of the labelled rows alone")
    thresholds: np.ndarray | None = _reported("for tags, the probability from which each is given")
    held_out_targets: HeldOutTargets | None = _reported("for tags or a number, out-of-fold predictions for the labels")

    def values(self) -> dict[str, Any]:
        """Those that are set."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def __or__(self, other: "Diagnostics") -> "Diagnostics":
        return replace(self, **other.values())
