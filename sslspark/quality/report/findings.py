"""Everything that a report shows. Its size does not depend on the number of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import to_dense
from sslspark.corpus import Corpus, Rows, Sampler
from sslspark.data.blocks import plain
from sslspark.data.columns import BECAUSE
from sslspark.engine import Blocks
from sslspark.features.projection import Projection
from sslspark.pipeline import Labelled
from sslspark.quality.assessment import Assessment, Counts
from sslspark.quality.audit import Audit
from sslspark.quality.causes.explanation import explained
from sslspark.quality.inferred import look_up, tickets
from sslspark.quality.others import Others
from sslspark.quality.suggestion import most_useful
from sslspark.quality.suspects import Suspects, find_suspects
from sslspark.scores import Scores

CLASSES_SHOWN = 20
ROWS_LISTED = 15
EXAMPLES = 3
MAP_ROWS, MAP_LABELS = 1_200, 200
FEWEST_MAP_ROWS = 10


@dataclass(frozen=True)
class Map:
    points: np.ndarray
    winners: np.ndarray  # a class's index, or UNLABELED
    confidence: np.ndarray
    given: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What a report shows whatever the task."""

    method: str
    columns: dict[str, Any] | None  # those that were used, and why others were left out
    suggested: np.ndarray
    headings: list[str]  # of the id and the columns that were asked for
    cells: dict[int, tuple]  # under those headings, by row number
    warnings: list[str]
    spelt: Callable[[str], str] = str  # puts a message's keywords as the caller knows them


@dataclass(frozen=True, kw_only=True)
class Findings(Facts):
    counts: Counts
    assessment: Assessment
    kept: np.ndarray  # rows that reach each of bounds.THRESHOLDS
    largest: list[int]  # the classes that are shown
    map: Map | None
    examples: list[tuple[pa.Table, pa.Table]]  # for each class shown: rows at random, and the least confident
    because: dict[int, str | None]  # for those rows, by number
    sources: list[dict[str, Any]]
    others: Others | None
    suspects: Suspects | None


def gather(
    method: str,
    labelled: Labelled,
    audit: Audit,
    counts: Counts,
    assessment: Assessment,
    others: Others | None,
    shown: Sequence[str],
    explains: bool,
) -> Findings:
    source, scores, corpus = labelled.source, labelled.scores, labelled.source.corpus
    inferred = np.array(list(counts.labelled.values())) - corpus.supervision.counts
    largest = np.lexsort([-corpus.supervision.counts, -inferred])[:CLASSES_SHOWN]
    pick = partial(_examples, classes=source.classes.take(largest), least=counts.min_confidence, seed=corpus.seed)
    candidates = audit.inferred.rows.map(lambda rows: _merged(pick(rows)))
    examples = pick(candidates.reduce(lambda *parts: _merged(pick(pa.concat_tables(parts)))))
    suspects = find_suspects(assessment.held_out) if assessment.held_out else None
    budget = min(ROWS_LISTED, corpus.n_rows - corpus.n_labelled)
    suggested = np.asarray(most_useful(corpus, budget, scores) if budget else [], np.int64)

    # Terms are pieces of the rows, which a report shows only if it is asked to.
    sampled, with_terms = _merged(examples)["number"].to_numpy(), explains or set(source.columns.features) <= set(shown)
    because = pa.concat_tables(explained(labelled, sampled, with_terms).collect())[BECAUSE].to_pylist()
    listed = [
        suggested,
        sampled,
        *(np.array(group.numbers) for group in (others.groups if others else [])),
        *([suspects.numbers[:ROWS_LISTED]] if suspects else []),
    ]
    numbers = np.concatenate(listed)
    rows = look_up(source.blocks, numbers, shown)
    cells = dict(zip(numbers.tolist(), zip(*(column.to_pylist() for column in rows.columns), strict=True), strict=True))
    return Findings(
        method=method,
        counts=counts,
        assessment=assessment,
        kept=audit.inferred.kept,
        columns=source.column_account,
        largest=largest.tolist(),
        map=_map(corpus, scores),
        examples=examples,
        because=dict(zip(sampled.tolist(), because, strict=True)),
        sources=labelled.diagnostics.sources or [],
        others=others,
        suspects=suspects,
        suggested=suggested,
        headings=rows.column_names,
        cells=cells,
        warnings=list(map(str, corpus.log.warnings)),
    )


def _examples(rows: pa.Table, classes: pa.Array, least: float, seed: int) -> list[tuple[pa.Table, pa.Table]]:
    codes = pc.index_in(plain(rows["prediction"]), classes).fill_null(-1).to_numpy()
    confidence, luck = rows["confidence"].to_numpy(), tickets(rows, seed)
    examples = []
    for code in range(len(classes)):
        members = np.flatnonzero((codes == code) & (confidence >= least))
        members = members[np.argsort(luck[members])]
        doubtful = members[np.argsort(confidence[members], kind="stable")]
        examples.append((rows.take(members[:EXAMPLES]), rows.take(doubtful[:EXAMPLES])))
    return examples


def _merged(examples: list[tuple[pa.Table, pa.Table]]) -> pa.Table:
    rows = pa.concat_tables(part for pair in examples for part in pair)
    return rows.take(np.unique(rows["number"].to_numpy(), return_index=True)[1])


def _map(corpus: Corpus, scores: Blocks[Scores]) -> Map | None:
    from sklearn.manifold import TSNE

    if corpus.n_features == 0:
        return None
    parts = corpus.blocks.map(_scored_sample, scores, sampler=corpus.sampler(MAP_ROWS, MAP_LABELS)).collect()
    rows = Rows.stack([part[0] for part in parts])
    winners, confidence = (np.concatenate([part[index] for part in parts]) for index in (1, 2))
    points, placed = Projection.from_sample(rows.X, "auto", "auto", corpus.seed).transform(rows.X)
    points = to_dense(points)[placed]
    if len(np.unique(points, axis=0)) < FEWEST_MAP_ROWS:
        return None
    start = "pca" if points.shape[1] > 1 else "random"
    flat = TSNE(perplexity=min(30, len(points) / 4), max_iter=500, init=start, random_state=corpus.seed)
    return Map(flat.fit_transform(points), winners[placed], confidence[placed], rows.labelled[placed])


def _scored_sample(rows: Rows, scores: Scores, sampler: Sampler) -> tuple[Rows, np.ndarray, np.ndarray]:
    picks = sampler.picks(rows)
    return rows[picks], *scores[picks].winners()
