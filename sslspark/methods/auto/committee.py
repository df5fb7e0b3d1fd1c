"""Which members there are, and how they are fitted to a sample: once without each fold, and once with all labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, row_sums, squared_norms
from sslspark.methods.auto.members import Member, graph_opinion
from sslspark.methods.auto.mixtures import Gaussians, Multinomials
from sslspark.methods.auto.sample import Sample
from sslspark.methods.auto.supervised import fit_forest, fit_kernel, fit_logistic, fit_svm
from sslspark.methods.auto.views import TABLE_COLUMNS, View
from sslspark.methods.folds import SURVEY_ROWS
from sslspark.scores import Scores
from sslspark.solvers.losses import softmax

GRAPH = "graph"
# Each member's part in the blend before any label is held out; members that err alike share one part.
# The graph's depends on the corpus: see `_graph_prior`.
PRIOR = {
    "logistic": 0.5,
    "linear SVM": 0.5,
    "kernel": 0.5,
    "forest": 2.0,
    "adapted kernel": 1.0,
    "graph-taught mixture": 1.0,
    "self-taught mixture": 1.0,
    "naive Bayes": 2.0,
}
SUPERVISED = ("logistic", "linear SVM", "kernel", "forest")
# From about here, logistic regression on sparse features needs more steps than it gets.
SVM_LABELS = 2_000
# With more classes than this, trees are slow to grow and have too few votes to share out.
FOREST_CLASSES = 50


@dataclass(frozen=True)
class Hearing:
    """The members fitted with all the labels, and their scaled opinions as (members, rows, classes)."""

    names: list[str]
    members: dict[str, Member]  # all but the graph
    prior: np.ndarray
    spreads: np.ndarray  # what each member's opinions were divided by
    held_out: np.ndarray  # on the split's tested rows, each from the fit without its fold
    cross_fitted: np.ndarray  # the same on its surveyed rows
    surveyed: np.ndarray  # on those rows, from the fit with all the labels

    def only(self, names: Sequence[str]) -> "Hearing":
        kept = np.isin(self.names, names)
        arrays = (self.prior, self.spreads, self.held_out, self.cross_fitted, self.surveyed)
        members = {name: member for name, member in self.members.items() if name in names}
        return Hearing([name for name in self.names if name in names], members, *(array[kept] for array in arrays))


def hear(committee: "Committee | None", sample: Sample, graphs: list[Scores] | None, n_classes: int) -> Hearing:
    """`graphs` has the graph's scores without each fold, and last with all. None leaves the supervised alone."""
    y, split = sample.rows.y, sample.split

    def consult(fold: int, taught: np.ndarray, asked: np.ndarray) -> tuple[dict[str, Member], np.ndarray]:
        graph, rows = None if graphs is None else graph_opinion(graphs[fold], n_classes), np.flatnonzero(taught)
        members = committee.fit(graph, rows, y[rows]) if committee else {}
        opinions = [] if graph is None else [graph[asked]]
        opinions += [member.opinion(committee.view.at(asked)) for member in members.values()] if committee else []
        return members, np.stack([_centred(opinion) for opinion in opinions])

    asked = np.concatenate([split.surveyed, split.tested])
    members, surveyed = consult(-1, sample.rows.labelled, asked[:SURVEY_ROWS])
    spreads = np.array([_spread(opinion) for opinion in surveyed], np.float32)[:, None, None]
    opinions, folds = np.zeros((len(spreads), len(asked), n_classes), np.float32), split.folds[asked]
    for fold in range(split.n_folds) if split.n_folds > 1 else ():
        taught = sample.rows.labelled & (split.folds != fold)
        opinions[:, folds == fold] = consult(fold, taught, asked[folds == fold])[1] / spreads
    cross_fitted, held_out = np.split(opinions, [len(split.surveyed)], axis=1)
    surveyed = surveyed[:, : len(split.surveyed)]
    priors = ({} if graphs is None else {GRAPH: _graph_prior(surveyed[0])}) | {name: PRIOR[name] for name in members}
    prior = np.array(list(priors.values()))
    return Hearing(list(priors), members, prior, spreads.ravel(), held_out, cross_fitted, surveyed / spreads)


class Committee:
    """Fits the members that suit a sample's features, sharing what does not depend on the labels."""

    def __init__(self, view: View, anchors: np.ndarray, n_classes: int, seed: int) -> None:
        self.view, self.anchors, self.n_classes, self.seed = view, anchors, n_classes, seed
        points, features = view
        self.many_texts = sp.issparse(features) and anchors.sum() >= SVM_LABELS
        self.rate = _rate(_variance(points))
        self.coarse = None if sp.issparse(points) else Gaussians(points, on_points=True)
        self.fine = self.coarse if sp.issparse(features) else Gaussians(features, on_points=False)
        counts = sp.issparse(features) and features.data.min(initial=0) >= 0
        self.terms = Multinomials(features, on_points=False) if counts else None

    def fit(self, graph: np.ndarray | None, rows: np.ndarray, y: np.ndarray) -> dict[str, Member]:
        """From the graph's opinion of the sample, and the labels y of its `rows`."""
        few, n_classes = self.anchors[rows], self.n_classes
        points, features = self.view.at(rows[few])
        members: dict[str, Member] = {}
        if self.many_texts:
            members["linear SVM"] = fit_svm(self.view.features[rows], y, n_classes, self.seed)
        else:
            members["logistic"] = fit_logistic(self.view.features[rows], y, n_classes)
        members["kernel"] = fit_kernel(points, y[few], n_classes, on_points=True, rate=self.rate)
        if not sp.issparse(features) and features.shape[1] <= TABLE_COLUMNS and n_classes <= FOREST_CLASSES:
            members["forest"] = fit_forest(features, y[few], n_classes, self.seed)
        if graph is None:
            return members
        own = members["kernel"].opinion(self.view)
        joint = _standardised(graph) + _standardised(own)
        if self.coarse:
            metric, variance = self.coarse.whitener(_winners(joint))
            members["adapted kernel"] = fit_kernel(
                points, y[few], n_classes, on_points=True, rate=_rate(variance), metric=metric
            )
            members["graph-taught mixture"] = self.coarse.fit(_winners(graph + 1e-3 * own), rows, y, 5, steps=1)
        if self.fine:
            members["self-taught mixture"] = self.fine.fit(softmax(2 * _standardised(own)), rows, y, 10, steps=8)
        if self.terms:
            members["naive Bayes"] = self.terms.fit(softmax(1.5 * joint), rows, y, 5, steps=3)
        return members


def _graph_prior(opinion: np.ndarray) -> float:
    """A graph that leaves few rows in doubt has found real gaps between the classes, which takes no label to see.

    Its part is about 3 when a third of the rows are close calls, and outweighs all the others when a tenth are.
    """
    if len(opinion) == 0:
        return 3.0
    margins = np.diff(np.partition(opinion, -2, axis=1)[:, -2:])
    doubtful = (margins <= np.quantile(margins, 0.75) / 4).mean()
    return float(0.3 / (doubtful + 0.02) ** 2)


def _spread(centred: np.ndarray) -> float:
    """The scale at which a member's favourite class typically leads by log(classes), and so is about even odds."""
    return max(float(centred.max(axis=1).mean()), 1e-3) / float(np.log(centred.shape[1]))


def _centred(opinion: np.ndarray) -> np.ndarray:
    return opinion - row_sums(opinion)[:, None] / opinion.shape[1]


def _standardised(opinion: np.ndarray) -> np.ndarray:
    centred = _centred(opinion)
    return centred / max(float(centred.std()), 1e-3)


def _winners(opinion: np.ndarray) -> np.ndarray:
    return (opinion.argmax(axis=1)[:, None] == np.arange(opinion.shape[1])).astype(np.float32)


def _variance(X: Matrix) -> float:
    return float(squared_norms(X).mean() - np.square(X.mean(axis=0)).sum())


def _rate(variance: float) -> float:
    """Two typical rows, whose squared distance is twice the variance, have a similarity of 1 / e."""
    return 0.5 / max(variance, 1e-12)
