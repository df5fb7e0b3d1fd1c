"""The members of the blend: when each is used, and what it counts for at first."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from sslspark.errors import InputError
from sslspark.methods.auto.model import Member
from sslspark.methods.auto.training import Fold, Training
from sslspark.methods.learners.classifiers import MOST_WEIGHTS
from sslspark.methods.learners.fitting import logistic, svm
from sslspark.methods.learners.lookup import lookup

GRAPH, FOREST, REFINED, DISTILLED = "graph", "forest", "learned metric", "distilled"
LOGISTIC_C, COLUMNS_C = 30.0, 0.5
SVM = {"C": 0.5, "dual": True, "tol": 0.1}
# Beyond this many classes, boosting gets too few rounds to learn anything that the forests have not.
BOOSTED_CLASSES = 30
NEEDS = {"lookup": "columns of categories", "naive Bayes": "counts of terms"}


class Candidate(NamedTuple):
    prior: float  # its part in the blend before any label is held out; members that err alike share one part
    fit: Callable[[Any], Member]  # to a Fold
    can_read: Callable[[Training], Any] = lambda _: True
    is_usual: Callable[[Training], Any] = lambda _: True
    needs_graph: bool = False
    reads_columns: bool = False
    is_threaded: bool = True  # its folds are fitted side by side; trees and other libraries have threads of their own


def _linear_svm(fold: Fold) -> Member:
    reads = "features" if fold.training.inputs.terms is None else "terms"
    return fold.linear(reads, svm, random_state=fold.seed, **SVM)


def _of_columns(prior: float, fit: Callable[[Any], Member], is_usual: Callable[[Training], Any] = bool) -> Candidate:
    return Candidate(prior, fit, lambda on: on.table, is_usual, reads_columns=True, is_threaded=False)


CANDIDATES = {
    "logistic": Candidate(
        0.5, lambda fold: fold.linear("features", logistic, C=LOGISTIC_C), is_usual=lambda on: not on.is_sparse
    ),
    "linear SVM": Candidate(0.5, _linear_svm, is_usual=lambda on: on.inputs.terms is not None),
    "kernel": Candidate(0.5, Fold.kernel),
    "lookup": Candidate(
        0.1,
        lambda fold: fold.linear("categories", lookup, sizes=fold.training.layout.n_categories),
        lambda on: on.layout.n_categories,
        lambda on: sum(on.layout.n_categories) * on.n_classes <= 4 * MOST_WEIGHTS,
    ),
    FOREST: _of_columns(3.0, Fold.forest),
    "extra trees": _of_columns(2.0, Fold.extra_trees),
    "boosting": _of_columns(1.0, Fold.boosting, lambda on: on.n_classes <= BOOSTED_CLASSES),
    "column kernel": _of_columns(0.5, Fold.column_kernel),
    "column logistic": _of_columns(2.0, lambda fold: fold.linear("columns", logistic, C=COLUMNS_C)),
    "adapted kernel": Candidate(1.0, Fold.adapted_kernel, lambda on: on.coarse, needs_graph=True),
    "graph-taught mixture": Candidate(
        1.0, lambda fold: fold.graph_taught(fold.training.coarse), lambda on: on.coarse, needs_graph=True
    ),
    "self-taught mixture": Candidate(1.0, lambda fold: fold.self_taught(fold.training.fine), lambda on: on.fine),
    "naive Bayes": Candidate(
        2.0, lambda fold: fold.naive_bayes(fold.training.counts), lambda on: on.counts, needs_graph=True
    ),
    REFINED: Candidate(15.0, Fold.refined, lambda on: on.fine, needs_graph=True),
}
OF_COLUMNS = tuple(name for name, candidate in CANDIDATES.items() if candidate.reads_columns)
# These cost a product for each row. The others search, or walk down trees.
LINEAR = (
    "logistic",
    "linear SVM",
    "lookup",
    "column logistic",
    "graph-taught mixture",
    "self-taught mixture",
    "naive Bayes",
)
SUPERVISED = ("logistic", "linear SVM", "kernel", "lookup", *OF_COLUMNS)


def usual_members(training: Training, names: Iterable[str]) -> dict[str, Candidate]:
    """With priors that suit the features."""

    def suited(name: str, one: Candidate) -> Candidate:
        factor = 1 if name in SUPERVISED else training.trust_in_clusters
        if name == REFINED:  # the graph has every row as a neighbour, and this only the sample's
            factor *= min(2 * training.coverage, 1) ** 0.5
        return one._replace(prior=one.prior * (training.trust_in_columns if one.reads_columns else factor))

    usual = (name for name in names if CANDIDATES[name].can_read(training) and CANDIDATES[name].is_usual(training))
    return {name: suited(name, CANDIDATES[name]) for name in usual}


def listed_members(training: Training, members: Iterable[Any]) -> dict[str, Candidate]:
    """From names and scikit-learn classifiers. The graph is no candidate, since it is solved on the whole corpus."""
    listed: dict[str, Candidate] = {}
    for member in members:
        if not isinstance(member, str):
            name = type(member).__name__
            name += f" {len(listed) + 1}" * (name in listed)
            listed[name] = Candidate(1, partial(Fold.wrapped, estimator=member), is_threaded=False)
        elif member != GRAPH:
            listed[member] = CANDIDATES[member]
            if not CANDIDATES[member].can_read(training):
                needs = NEEDS.get(member, "dense features or a table's columns")
                raise InputError(
                    f"the member {member!r} cannot read these features, as it needs {needs}; leave it out of members"
                )
    return listed
