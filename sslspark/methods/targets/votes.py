"""Tags from fallible evidence: rules, columns of votes, and the tags' names.

A vote says that a row has a tag, and its absence says little. So a student learns from the features which rows get
each tag's votes, as from positive and unlabeled rows (Elkan and Noto, 2008). Its verdict is one more member of the
blend, and without trusted labels the only one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy import special

from sslspark.arrays import Matrix, membership, stack_rows, to_dense
from sslspark.corpus import Corpus, Rows
from sslspark.data.layout import Supplemented, features_of
from sslspark.decision.model import Fit
from sslspark.decision.regression import Raw
from sslspark.decision.tagging import Tagger
from sslspark.methods.auto.inputs import MemberInputs, Reader
from sslspark.methods.targets.blend import TargetBlend
from sslspark.methods.targets.fitting import Regression, fit_targets
from sslspark.methods.targets.kernels import LinearMap, fit_ridge
from sslspark.methods.targets.sample import TargetSample
from sslspark.supervision.targets import NAMES, WeakEvidence
from sslspark.validation.held_out import FEWEST_HELD_OUT

STUDENT_ROWS, MOST_VALUES, PENALTY, CALIBRATION_ROWS = 20_000, 1 << 23, 3.0, 4_000
# A name votes on the rows that are this many standard deviations more like it than others are.
NAME_LIMIT, NAME_SLOPE, NAME_WEIGHT = 3.0, 3.0, 0.8
# The part of a row's own votes in the verdict, beside the student's.
VOTES_PART = 0.5
TRIGGER_PRECISION = 0.85
FEWEST_SUREST, RECALLS = 10, (0.5, 0.95)
NAMES_OF_MEMBERS = ("taught by votes", "votes")


@dataclass(frozen=True)
class Ballot:
    """From a row's votes and features to the weight of evidence for each tag, from 0 to 1."""

    weights: Matrix  # CSR, (kinds, tags)
    names: Matrix | None  # CSR, (tags, features)
    centres: np.ndarray | None = None  # of the rows' likeness to each name
    spreads: np.ndarray | None = None

    def likeness(self, X: Matrix) -> np.ndarray:
        assert self.names is not None
        return to_dense(X @ self.names.T)

    def of(self, X: Matrix, votes: Matrix) -> np.ndarray:
        voted = np.minimum(to_dense(votes @ self.weights), 1)
        if self.names is None:
            return voted
        named = special.expit(NAME_SLOPE * ((self.likeness(X) - self.centres) / self.spreads - NAME_LIMIT))
        return np.maximum(voted, NAME_WEIGHT * named, dtype=np.float32)


@dataclass(frozen=True)
class Taught:
    reader: Reader
    ballot: Ballot
    student: LinearMap
    calibration: Tagger  # to the chance of a vote
    recalls: np.ndarray  # for each tag, the share of its rows that get a vote
    trusted: TargetBlend | None = None
    kept: tuple[int, ...] = (0, 1)  # of its own two members

    @property
    def names(self) -> list[str]:
        return [*(NAMES_OF_MEMBERS[index] for index in self.kept), *(self.trusted.names if self.trusted else ())]

    def only(self, kept: np.ndarray) -> "Taught":
        others = kept[kept >= len(NAMES_OF_MEMBERS)] - len(NAMES_OF_MEMBERS)
        trusted = self.trusted.only(others) if self.trusted and len(others) else None
        return replace(self, trusted=trusted, kept=tuple(kept[: len(kept) - len(others)].tolist()))

    def raw(self, inputs: Any, *aligned: Any) -> Raw:
        """It takes the rows' votes."""
        read = self.reader.inputs(inputs)
        votes = (
            aligned[0] if aligned else sp.csr_matrix((len(read.placed), self.ballot.weights.shape[0]), dtype=np.float32)
        )
        voted, chances = self.ballot.of(features_of(inputs), votes), self.student.predicted(_dense(read))
        chances = np.minimum(self.calibration.probabilities(chances[None]), self.recalls)
        upheld, missed = chances / self.recalls, (1 - self.recalls) / self.recalls * chances / (1 - chances)
        verdict = voted * (VOTES_PART + (1 - VOTES_PART) * upheld) + (1 - voted) * missed
        values = np.stack([verdict, voted], dtype=np.float32)[list(self.kept)]
        informed = read.placed | (votes.getnnz(axis=1) > 0)
        if self.trusted is None:
            return Raw(values, informed)
        others = self.trusted.raw(inputs)
        return Raw(np.concatenate([values, others.values]), informed | others.informed)


def fit_with_votes(
    corpus: Corpus, members: Callable[[Corpus, TargetSample], Iterator[Regression]], coverage: float
) -> Fit:
    weak = corpus.supervision.weak
    assert weak
    taught, sources = _taught(corpus, weak)
    if corpus.n_labelled < FEWEST_HELD_OUT:  # too few to weigh anything by
        numbers, y = corpus.given()
        corpus = replace(corpus.without(numbers, y), log=corpus.log)

    def regressions(corpus: Corpus, sample: TargetSample) -> Iterator[Regression]:
        if len(sample.teaching) == 0:
            yield Regression(taught, weak.votes)
            return
        for fit in members(corpus, sample):
            costly = tuple(index + len(NAMES_OF_MEMBERS) for index in fit.costly)
            yield Regression(replace(taught, trusted=fit.regressor), weak.votes, costly=costly)

    fit = fit_targets(corpus, regressions, coverage, refits_graph=False)
    return fit._replace(diagnostics=replace(fit.diagnostics, sources=sources))


def _taught(corpus: Corpus, weak: WeakEvidence) -> tuple[Taught, list[dict[str, Any]]]:
    """Nothing here reads a trusted label, so those can test it."""
    sampler = corpus.sampler(
        size := min(STUDENT_ROWS, MOST_VALUES // corpus.n_classes), size * corpus.n_labelled / corpus.n_rows
    )
    parts = corpus.blocks.map(lambda rows, votes: (sampler(rows), votes[sampler.picks(rows)]), weak.votes).collect()
    rows, votes = Rows.stack([part[0] for part in parts]), stack_rows([part[1] for part in parts])
    reader, kinds = Reader.fit(replace(corpus, connector=None), rows.inputs), weak.kinds
    tags = kinds.classes.argmax(axis=1) if len(kinds) else np.zeros(0, int)
    # Columns that vote on the same tag share one vote, while a single rule is enough.
    is_column = np.isin(kinds.source, [i for i, name in enumerate(kinds.sources) if name in _columns(weak)])
    shares = np.where(is_column, 1 / np.maximum(np.bincount(tags, is_column, corpus.n_classes), 1)[tags], 1)
    ballot = Ballot(_weights(shares, tags, corpus.n_classes), weak.names)
    if weak.names is not None:
        likeness = ballot.likeness(rows.X)
        ballot = replace(ballot, centres=likeness.mean(axis=0), spreads=likeness.std(axis=0) + np.float32(1e-9))
    targets, halves = ballot.of(rows.X, votes), np.arange(len(rows)) % 2 == 0
    X, held_out = _dense(reader.inputs(_without_triggers(rows.inputs, votes[:, ~is_column]))), np.empty_like(targets)
    for own in (halves, ~halves):
        held_out[own] = fit_ridge(X[~own], targets[~own], PENALTY).predicted(X[own])
    raw = Raw(held_out[None], np.ones(len(rows), bool))
    calibration = Tagger.fit(raw, (targets >= 0.5).astype(np.float32), raw)
    chances = calibration.probabilities(raw.values)
    # A kind of vote counts as far as the features predict it, beside the best kind for its tag.
    upheld = (np.asarray(votes.multiply(chances[:, tags]).sum(axis=0)).ravel() + 1) / (votes.getnnz(axis=0) + 2)
    np.maximum.at(best := np.zeros(corpus.n_classes), tags, upheld)
    reliabilities = np.minimum(2 * upheld / best[tags], 1)
    ballot = replace(ballot, weights=_weights(shares * reliabilities, tags, corpus.n_classes))
    taught = Taught(reader, ballot, fit_ridge(X, targets, PENALTY), calibration, _recalls(targets, held_out))
    return taught, _accounts(weak, votes, reliabilities)


def _columns(weak: WeakEvidence) -> list[str]:
    return [name for name in weak.kinds.sources if name != NAMES and not name.startswith(("keyword ", "regex "))]


def _dense(inputs: MemberInputs) -> Matrix:
    return inputs.points if sp.issparse(inputs.features) else inputs.features


def _without_triggers(inputs: Any, votes: Matrix) -> Any:
    """Without the terms that come with a rule's vote. A student that read them would learn nothing else."""
    if isinstance(inputs, Supplemented):
        return Supplemented(*(_without_triggers(part, votes) for part in (inputs.X, inputs.supplement)))
    if not sp.issparse(inputs):
        return inputs
    both, read = sp.coo_matrix(inputs.sign().T @ votes), np.ones(inputs.shape[1], bool)
    read[both.row[both.data >= TRIGGER_PRECISION * inputs.getnnz(axis=0)[both.row]]] = False
    return sp.csr_matrix((inputs.data * read[inputs.indices], inputs.indices, inputs.indptr), inputs.shape)


def _recalls(votes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The share of votes among the rows that the student is surest of, which all but certainly have the tag."""
    tops = np.maximum(votes.sum(axis=0) / 2, FEWEST_SUREST).astype(int).clip(max=len(votes))
    ranked = np.cumsum(np.take_along_axis(votes, np.argsort(-scores, axis=0), axis=0), axis=0)
    return np.clip(ranked[tops - 1, np.arange(len(tops))] / tops, *RECALLS).astype(np.float32)


def _weights(values: np.ndarray, tags: np.ndarray, n_tags: int) -> Matrix:
    return sp.csr_matrix((values.astype(np.float32), (np.arange(len(tags)), tags)), (len(tags), n_tags))


def _accounts(weak: WeakEvidence, votes: Matrix, reliabilities: np.ndarray) -> list[dict[str, Any]]:
    kinds = weak.kinds
    coverage = (votes @ membership(kinds.source, len(kinds.sources))).getnnz(axis=0) / votes.shape[0]
    return [
        {
            "source": name,
            "coverage": float(coverage[index]),
            "used": True,
            "votes": int(weak.counts[own].sum()),
            "classes": [
                {
                    "label": kinds.labels[kind],
                    "votes": int(weak.counts[kind]),
                    "reliability": float(reliabilities[kind]),
                }
                for kind in own
            ],
        }
        for index, name in enumerate(kinds.sources)
        for own in [np.flatnonzero(kinds.source == index)]
    ]
