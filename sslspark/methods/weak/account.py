"""What became of each source's votes, over the whole corpus."""

from typing import Any

import numpy as np

from sslspark.arrays import Matrix, chunks, groups, membership
from sslspark.corpus import Corpus
from sslspark.engine import Blocks
from sslspark.scores import UNLABELED, Scores
from sslspark.supervision.targets import VoteKinds, WeakEvidence


def source_accounts(
    corpus: Corpus, weak: WeakEvidence, scores: Blocks[Scores], noisy: np.ndarray
) -> list[dict[str, Any]]:
    """For each source that voted, and for each label that it voted for: the figures that docs/weak.md explains."""
    kinds, accounts = weak.kinds, []
    if not weak.counts.any():
        return []
    tallies, covered = weak.votes.map(_tally, scores, corpus.supervision.labels, kinds=kinds).sum()

    def figures(chosen: np.ndarray) -> dict[str, Any]:
        votes, conflicts, upheld, checked, right = tallies[:, chosen].sum(axis=1).tolist()
        shares = {"conflicts": conflicts / votes, "reliability": upheld / votes}
        return {"votes": round(votes), **shares, "checked": round(checked), "right": round(right)}

    for source, own in groups(kinds.source):
        if len(own := own[weak.counts[own] > 0]):
            head = {"source": kinds.sources[source], "coverage": float(covered[source] / corpus.n_rows)}
            classes = [{"label": kinds.labels[kind], **figures(np.array([kind]))} for kind in own]
            accounts.append(head | figures(own) | {"used": not noisy[own].all(), "classes": classes})
    return accounts


def _tally(votes: Matrix, scores: Scores, y: np.ndarray, kinds: VoteKinds) -> tuple[np.ndarray, np.ndarray]:
    """Five sums for each kind of vote, and the rows that each source covers."""
    masks, sums = kinds.classes.astype(np.float32), np.zeros((5, len(kinds)))
    for span in chunks(len(y), masks.shape[1]):
        own, labels = votes[span], y[span]
        by_kind, support = own.T.tocsr(), own @ masks
        agreed = (support == own.getnnz(axis=1)[:, None]).any(axis=1)
        given = (labels[:, None] == np.arange(masks.shape[1])).astype(np.float32)
        probabilities = scores[span].clamped(labels).matrix(masks.shape[1]).toarray()
        sums += [
            by_kind.getnnz(axis=1),
            by_kind @ ~agreed,
            ((by_kind @ probabilities) * masks).sum(axis=1),
            by_kind @ (labels != UNLABELED),
            ((by_kind @ given) * masks).sum(axis=1),
        ]
    return sums, (votes @ membership(kinds.source, len(kinds.sources))).getnnz(axis=0)
