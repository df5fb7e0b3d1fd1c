"""The members' out-of-fold scores: they are fitted to a sample once without each fold, and once with all the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sslspark.methods.auto.members import GRAPH, Candidate, Fold, centred_scores
from sslspark.methods.auto.model import Member, graph_scores
from sslspark.methods.auto.sample import Sample
from sslspark.methods.online.network import SURVEY_ROWS
from sslspark.scores import Scores


@dataclass(frozen=True)
class OutOfFold:
    """The members fitted with all the labels, and their scaled scores as (members, rows, classes)."""

    names: list[str]
    members: dict[str, Member]  # all but the graph
    prior: np.ndarray
    spreads: np.ndarray  # what each member's scores were divided by
    held_out: np.ndarray  # on the split's tested rows, each from the fit without its fold
    cross_fitted: np.ndarray  # the same on its surveyed rows
    surveyed: np.ndarray  # on those rows, from the fit with all the labels

    @classmethod
    def of(
        cls, candidates: dict[str, Candidate], training: Any, sample: Sample, graphs: list[Scores], n_classes: int
    ) -> "OutOfFold":
        """`graphs` has the graph's scores without each fold, and last with all, unless no member needs it."""
        y, split = sample.rows.y, sample.split

        def fit(fold: int, used: np.ndarray, asked: np.ndarray) -> tuple[dict[str, Member], np.ndarray]:
            graph, rows = graph_scores(graphs[fold], n_classes) if graphs else None, np.flatnonzero(used)
            fits = training and Fold(training, graph, rows, y[rows])
            members = {name: candidate.fit(fits) for name, candidate in candidates.items()}
            scores = [] if graph is None else [graph[asked]]
            scores += [member.scores(training.inputs.at(asked)) for member in members.values()]
            return members, np.stack(list(map(centred_scores, scores)))

        asked = np.concatenate([split.surveyed, split.tested])
        members, surveyed = fit(-1, sample.rows.labelled, asked[:SURVEY_ROWS])
        spreads = np.array(list(map(_spread, surveyed)), np.float32)[:, None, None]
        scores, folds = np.zeros((len(spreads), len(asked), n_classes), np.float32), split.folds[asked]
        for fold in range(split.n_folds) if split.n_folds > 1 else ():
            used = sample.rows.labelled & (split.folds != fold)
            scores[:, folds == fold] = fit(fold, used, asked[folds == fold])[1] / spreads
        cross_fitted, held_out = np.split(scores, [len(split.surveyed)], axis=1)
        surveyed = surveyed[:, : len(split.surveyed)]
        priors = {GRAPH: _graph_prior(surveyed[0])} if graphs else {}
        priors |= {name: candidate.prior for name, candidate in candidates.items()}
        prior = np.array(list(priors.values()), float)
        return cls(list(priors), members, prior, spreads.ravel(), held_out, cross_fitted, surveyed / spreads)

    def only(self, names: Sequence[str]) -> "OutOfFold":
        kept = np.isin(self.names, names)
        arrays = (self.prior, self.spreads, self.held_out, self.cross_fitted, self.surveyed)
        members = {name: member for name, member in self.members.items() if name in names}
        return OutOfFold([name for name in self.names if name in names], members, *(array[kept] for array in arrays))


def _graph_prior(scores: np.ndarray) -> float:
    """A graph that leaves few rows in doubt has found real gaps between the classes, which takes no label to see.

    Its part is about 3 when a third of the rows are close calls, and outweighs all the others when a tenth are.
    """
    if len(scores) == 0:
        return 3.0
    margins = np.diff(np.partition(scores, -2, axis=1)[:, -2:])
    doubtful = (margins <= np.quantile(margins, 0.75) / 4).mean()
    return float(0.3 / (doubtful + 0.02) ** 2)


def _spread(centred: np.ndarray) -> float:
    """The scale at which a member's favourite class typically leads by log(classes), and so is about even odds."""
    return max(float(centred.max(axis=1).mean()), 1e-3) / float(np.log(centred.shape[1]))
