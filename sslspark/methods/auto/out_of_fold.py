"""The members' out-of-fold scores: they are fitted to a sample once without each fold, and once with all the labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sslspark.engine import LocalEngine
from sslspark.methods.auto.members import GRAPH, Candidate
from sslspark.methods.auto.model import graph_scores
from sslspark.methods.auto.sample import Sample
from sslspark.methods.auto.training import Fold, Training, centred_scores
from sslspark.scores import Scores

# A member's scale is measured on this many rows.
SCALING_ROWS = 1_000


@dataclass(frozen=True)
class OutOfFold:
    """Some members' scaled scores, as (members, rows, classes)."""

    names: list[str]
    prior: np.ndarray
    spreads: np.ndarray  # what each member's scores were divided by
    held_out: np.ndarray  # on the split's tested rows, each from the fit without its fold
    cross_fitted: np.ndarray  # the same on its surveyed rows
    surveyed: np.ndarray  # on those rows, from the fit with all the labels

    def only(self, names: Sequence[str]) -> "OutOfFold":
        kept, (_, *arrays) = np.isin(self.names, names), vars(self).values()
        return OutOfFold([name for name in self.names if name in names], *(array[kept] for array in arrays))

    def __add__(self, other: "OutOfFold") -> "OutOfFold":
        names, *arrays = zip(vars(self).values(), vars(other).values(), strict=True)
        return OutOfFold([*names[0], *names[1]], *map(np.concatenate, arrays))


class Folds:
    """A sample's labels without each fold, and last all of them."""

    def __init__(self, training: Training | None, sample: Sample, graphs: list[Scores], n_classes: int) -> None:
        """`graphs` has the graph's scores in that order, unless no member needs it."""
        self._split, self._n_classes, labelled = sample.split, n_classes, sample.rows.labelled
        self._trust = training.trust_in_clusters if training else 1
        self.tested_labels = sample.rows.y[self._split.tested]
        self.numbers = [*range(self._split.n_folds if self._split.n_folds > 1 else 0), -1]
        self._graphs = {fold: graph_scores(graphs[fold], n_classes) for fold in self.numbers if graphs}
        self.fits = {
            fold: Fold(training, self._graphs.get(fold), np.flatnonzero(labelled & (self._split.folds != fold)))
            for fold in self.numbers
            if training
        }

    def graph(self) -> OutOfFold:
        scored = self.scored([GRAPH], [0], lambda fold, rows: [self._graphs[fold][rows]])
        return replace(scored, prior=np.array([self._trust * _graph_prior(scored.surveyed[0])]))

    def members(self, candidates: dict[str, Candidate]) -> OutOfFold:
        def scores(fold: int, rows: np.ndarray) -> list[np.ndarray]:
            return self.fits[fold].scores([self.fits[fold].member(one.fit) for one in candidates.values()], rows)

        if fits := [one.fit for one in candidates.values() if one.is_threaded]:
            with LocalEngine() as engine:
                engine.scatter(list(self.fits.values())).map(lambda fold: list(map(fold.member, fits))).collect()
        return self.scored(list(candidates), [one.prior for one in candidates.values()], scores)

    def scored(
        self, names: list[str], prior: list[float], scores_of: Callable[[int, np.ndarray], list[np.ndarray]]
    ) -> OutOfFold:
        def centred(fold: int, rows: np.ndarray) -> np.ndarray:
            return np.stack(list(map(centred_scores, scores_of(fold, rows))))

        split = self._split
        asked = np.concatenate([split.surveyed, split.tested])
        surveyed = centred(-1, asked[:SCALING_ROWS])
        spreads = np.array(list(map(_spread, surveyed)), np.float32)[:, None, None]
        scores, folds = np.zeros((len(names), len(asked), self._n_classes), np.float32), split.folds[asked]
        for fold in self.numbers[:-1]:
            scores[:, folds == fold] = centred(fold, asked[folds == fold]) / spreads
        cross_fitted, held_out = np.split(scores, [len(split.surveyed)], axis=1)
        surveyed = surveyed[:, : len(split.surveyed)] / spreads
        return OutOfFold(names, np.array(prior, float), spreads.ravel(), held_out, cross_fitted, surveyed)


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
