"""From scores on a graph's vertices to scores for the corpus's rows, and a model for new ones."""

from typing import Any

import numpy as np

from sslspark.arrays import stack_rows
from sslspark.corpus import Corpus, Rows, Sampler
from sslspark.data.dataset import by_block
from sslspark.decision.landmarks import VOTERS, Landmarks
from sslspark.decision.priors import class_weights
from sslspark.engine import Blocks
from sslspark.graph.search import nearest
from sslspark.scores import UNLABELED, Scores

# Each unreached row meets every landmark, so when there are many, as with half a corpus of copies, fewer vote.
ADOPTION_PAIRS, FEWEST_ADOPTERS = 1 << 28, 4_000


def unpermute(corpus: Corpus, numbered: Blocks[tuple[np.ndarray, Scores]]) -> Blocks[Scores]:
    """From row numbers and their scores, in any blocks, to the corpus's blocks. A row that is in none gets zeros."""
    outboxes = numbered.map(lambda part, starts: by_block(part[0], part[1], starts), starts=corpus.starts)
    inboxes = outboxes.exchange(corpus.blocks.count)
    arranged = inboxes.map(_arrange, inboxes.indices(), starts=corpus.starts, n_classes=corpus.n_classes)
    return arranged.keep() if numbered.engine is corpus.engine else corpus.engine.scatter(arranged.collect())


def transduced(
    corpus: Corpus, scores: Blocks[Scores], prior: Any, adopt: bool
) -> tuple[Blocks[Scores], Landmarks | None]:
    """Apply the class prior, choose landmarks, and with `adopt` let them score rows that no label reached."""
    # Without features the points are the rows themselves, which then have no columns.
    space, points = corpus.placement or (None, corpus)
    size = Landmarks.sample_size(points.n_features, corpus.n_classes)
    rows, sampler = points.blocks, corpus.sampler(size, size)
    mass, unreached, samples = rows.map(
        _survey, scores, rows.indices(), starts=corpus.starts, sampler=sampler, n_classes=corpus.n_classes
    ).sum()
    sample, own = Rows.stack([part[0] for part in samples]), Scores.stack([part[1] for part in samples])
    weights = class_weights(prior, corpus, mass, own[sample.y == UNLABELED])
    scores = scores.map(Scores.weighted, class_weights=weights)
    if space is None:
        return scores, None
    votes = own.weighted(weights).clamped(sample.y) if corpus.supervision.targets is None else own
    model = adopters = Landmarks.of(space, sample.X, votes, corpus.n_classes)
    if adopt and unreached:
        if (step := model.votes.shape[0] // max(FEWEST_ADOPTERS, ADOPTION_PAIRS // unreached)) > 1:
            kept = (np.arange(len(sample)) % step == 0) | sample.labelled
            adopters = Landmarks.of(space, sample.X[kept], votes[kept], corpus.n_classes)
        scores = scores.map(_adopt, rows, rows.indices(), starts=corpus.starts, model=adopters)
    return scores, model


def _arrange(inbox: list[tuple[np.ndarray, Scores]], index: int, starts: np.ndarray, n_classes: int) -> Scores:
    size = starts[index + 1] - starts[index]
    if not inbox:
        return Scores.blank(size, n_classes)
    numbers, parts = zip(*inbox, strict=True)
    sources = np.full(size, -1)
    sources[stack_rows(numbers) - starts[index]] = np.arange(sum(map(len, numbers)))
    return Scores.stack([*parts, Scores.blank(1, n_classes)])[sources]


def _survey(
    rows: Rows, scores: Scores, index: int, starts: np.ndarray, sampler: Sampler, n_classes: int
) -> tuple[np.ndarray, int, list[tuple[Rows, Scores]]]:
    picked = sampler.picks(rows)
    sample = rows[picked], scores[rows.numbers[picked] - starts[index]]
    return scores.class_totals(n_classes), int((~scores.has_evidence).sum()), [sample]


def _adopt(scores: Scores, points: Rows, index: int, starts: np.ndarray, model: Landmarks) -> Scores:
    """A tight clump, such as copies of one row, links only to itself however close it is to the rest."""
    places = points.numbers - starts[index]
    orphans = np.flatnonzero(~scores.has_evidence[places])
    X = points.X[orphans]
    votes = [model.vote(*nearest(X[span], model.points, VOTERS)) for span in model.chunks(X)]
    near = np.concatenate([novelty == 0 for _, novelty in votes])
    return scores.replaced(places[orphans[near]], Scores.stack([Scores.of(values) for values, _ in votes])[near])
